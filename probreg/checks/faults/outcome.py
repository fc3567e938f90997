"""What one check found, and the levels that the checks share."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

ALPHA = 0.015
"""The level of each check, at which a right model raises some alarm less than one time in ten."""

LEVEL = 0.05
"""The level of a test that stands alone, or that confirms an alarm."""

LEAST_EFFECT = 0.15
"""A departure below this share of the noise raises no alarm, however many rows show it."""

FEW = 0.15
"""A larger share of the rows is no exception to the rest."""

LEAST_DF = 3
"""With fewer residual degrees of freedom than this, nothing can be checked."""

ROUNDING = 1e-12
"""A variance that is this share of another is rounding alone."""

ROUNDS = 4
"""How often two steps are taken in turn, such as fitting and weighing the rows."""

SEED = 0
"""Whatever is drawn at random is drawn from this, so that a verdict never changes."""


def are_few(count: int, n: int) -> bool:
    """Whether so many of `n` rows are exceptions. One always is."""
    return count <= max(FEW * n, 1)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    statistic: float = np.nan
    p_value: float = np.nan
    """It allows for how many rows or directions were searched. NaN if there was no test."""
    alarm: bool = False

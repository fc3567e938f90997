"""Rows that raise no alarm, but that a reader should know of before trusting a fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from probreg.arrays import Array
from probreg.checks.diagnosis import Diagnosis
from probreg.checks.faults import bad_rows
from probreg.checks.faults.noise_shape import leading_shape
from probreg.checks.faults.regression import Regression

_LEVEL = 0.05

_MOST_ROWS = 10
_MOST_SHARE = 1 / 4
"""A larger group than either of these is no exception to the rest."""


@dataclass(frozen=True)
class FarGroup:
    places: Array
    """In the checked rows, the furthest first."""
    distance: float
    """The furthest one's, in sds from the fit to the others."""
    p_value: float


def far_group(diagnosis: Diagnosis) -> FarGroup | None:
    """Find rows that are far out together where, among so few, no one of them is beyond chance."""
    if diagnosis.alarms or not diagnosis.has_enough_rows:
        return None
    full = diagnosis.full
    core = bad_rows.core_of(full, diagnosis.variables, diagnosis.rows.mean)
    furthest = _furthest_first(core)
    sizes = range(2, min(_MOST_ROWS, int(_MOST_SHARE * full.df), full.n - core.n) + 1)
    fits = [full.keeping(~np.isin(np.arange(full.n), furthest[:size])) for size in sizes]
    rest = min(fits, key=lambda fit: _p_value(full, fit), default=None)
    if not rest or _p_value(full, rest) > _LEVEL or leading_shape(rest, diagnosis.variables).alarm:
        return None
    places = np.array([place for place in _furthest_first(rest) if not rest.kept[place]])
    return FarGroup(places, distance=float(abs(rest.t[places[0]])), p_value=_p_value(full, rest))


def _furthest_first(regression: Regression) -> Array:
    return np.argsort(-np.abs(regression.t).round(6), kind="stable")


def _p_value(full: Regression, rest: Regression) -> float:
    """The F test of a mean for each row left out, times the number of groups of that size."""
    k = full.n - rest.n
    F = max(full.rss - rest.rss, 0) / k / rest.variance
    return float(special.comb(full.n, k) * special.fdtrc(k, rest.df, F))

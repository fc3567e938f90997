"""Two more things that a summary warns of: errors that are understated, and a collapsed noise."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from probreg.arrays import squares
from probreg.checks.faults.outcome import ALPHA
from probreg.checks.residuals import CheckedRows
from probreg.design.blocks import Block
from probreg.inference.estimates import Estimates, fitted_rows
from probreg.inference.linear.leverage import Residuals, mean_and_scale

_FAR_LARGER = 1.3
"""An interval that is too narrow by this ratio covers 87%."""

_FITTED_THROUGH = 0.99
"""At this leverage, the mean passes through a row whatever its response."""


class Understated(NamedTuple):
    """The coefficient whose robust standard error most exceeds the model's."""

    name: str
    ratio: float


def understated(estimates: Estimates, rows: CheckedRows) -> Understated | None:
    """Set HC3 against the model's variance, for each slope that is not a level of a wide factor.

    A coefficient is ``sum l_i e_i``. If the model is right, ``sum l_i^2 z_i^2 / sum l_i^2`` is
    about a chi-square over its ``(sum l_i^2)^2 / sum l_i^4`` degrees of freedom.
    """
    regression, span = rows.regression, rows.regression.span
    slopes = rows.dense >= estimates.design.mean.intercept
    is_determined = len(span.U) == len(slopes)  # a sample may lack a level
    if estimates.shrinkage or not (
        estimates.density.is_gaussian and slopes.any() and is_determined
    ):
        return None
    # ``U`` spans the weighted columns ``A`` off any groups, so the ``l`` are ``(U A')^-1 U``.
    A = regression.columns.dense * regression.root_weights
    shares = np.square(np.linalg.inv(span.U @ A.T)[slopes] @ span.U)
    shares /= shares.sum(axis=1, keepdims=True)
    df = 1 / squares(shares, axis=1)
    p = special.chdtrc(df, df * (shares @ regression.z**2)) * len(df)
    spare = np.where(regression.informative, 1 - regression.leverage, np.inf)
    ratios = np.where(p < ALPHA / 3, np.sqrt(shares @ (regression.e / spare) ** 2), 0)
    if ratios.max() < _FAR_LARGER:
        return None
    return Understated(estimates.names[rows.dense[slopes][ratios.argmax()]], float(ratios.max()))


def n_collapsed(estimates: Estimates, block: Block) -> int:
    """Count the rows that the noise has collapsed onto.

    The likelihood gains without limit by passing the mean through a few rows and shrinking their
    noise. The restricted likelihood does not, so it raises their sds over twice as much as others'.
    """
    if np.array_equal(estimates.optimum.theta, estimates.uncertainty.theta):
        return 0
    ratio = mean_and_scale(estimates, block)[1] / fitted_rows(estimates, block)[1]
    if not len(shrunk := np.flatnonzero(ratio > 2 * np.median(ratio))):
        return 0
    # Weighing a row `ratio^2` times as much multiplies the odds of its leverage by the same.
    h = Residuals.of(estimates, block.unlabelled(shrunk)).leverage
    raised = h * ratio[shrunk] ** 2
    return int(np.count_nonzero(raised / (raised + 1 - h) > _FITTED_THROUGH))

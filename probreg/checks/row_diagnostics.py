"""The numbers behind the diagnostic plots, a value for each row in the table's own order."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from probreg.arrays import Array
from probreg.checks.diagnosis import Diagnosis
from probreg.checks.faults.bad_rows import outlier_limit
from probreg.checks.screening import CHECKED_IN_FULL
from probreg.design.blocks import Block
from probreg.inference.estimates import Estimates, fitted_rows
from probreg.inference.linear.leverage import FULL_LEVERAGE, Residuals
from probreg.likelihood.density import Density

ROOT_OF_NORMAL = 2**0.25 * special.gamma(0.75) / np.sqrt(np.pi)
"""The mean of ``sqrt(|z|)`` for a standard normal ``z``."""

_MOST_NOTABLE = 8
_NOTABLE_DISTANCE = 0.5
"""The Cook's distance from which a row is labelled, as R draws its first contour there."""


@dataclass(frozen=True)
class RowDiagnostics:
    mean: Array
    residual: Array
    envelope: Array
    """Two sds of Gaussian noise or, for any other, the distance within which 95% of it lies."""
    standardised: Array
    """The residual's normal score, over ``sqrt(1 - h)``. NaN at a leverage of 1."""
    completed: Array
    """The same, with each censored row's drawn from beyond its limit."""
    leverage: Array
    notable: Array
    """The positions of the few rows that are bad, or that steer the fit."""


def row_diagnostics(estimates: Estimates, block: Block) -> RowDiagnostics:
    diagnosis = Diagnosis(estimates, block)
    regression, back = diagnosis.rows.regression, np.argsort(diagnosis.rows.order)
    mean, scale = fitted_rows(estimates, block)
    residual = block.y - mean
    # The checks stand a projection in for a prior's hat matrix. The plot has the true one.
    is_shrunk = estimates.shrinkage is not None
    leverage = Residuals.of(estimates, block).leverage if is_shrunk else regression.leverage[back]
    root_spare = np.sqrt(np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan))
    scores = estimates.uncertainty.density.normal_scores(residual / regression.sd[back])
    with np.errstate(all="ignore"):
        notable = diagnosis.rows.order[_notable(diagnosis)]
    return RowDiagnostics(
        mean=mean,
        residual=residual,
        envelope=_envelope_in_scales(estimates.density) * scale,
        standardised=scores / root_spare,
        completed=(regression.y / regression.sd)[back] / root_spare,
        leverage=leverage,
        notable=notable,
    )


def _envelope_in_scales(density: Density) -> float:
    return 2.0 if density.has_normal_tails else float(density.quantile(np.array(0.975)))


def _notable(diagnosis: Diagnosis) -> Array:
    """Many rows are not searched for those that hide one another, as that would slow the plot."""
    regression = diagnosis.rows.regression
    if regression.n <= CHECKED_IN_FULL:
        bad = diagnosis.bad
    else:
        bad = _above(np.abs(regression.t), outlier_limit(regression))
    steering = _above(regression.cooks_distance, _NOTABLE_DISTANCE)
    return np.append(bad, steering[~np.isin(steering, bad)])[:_MOST_NOTABLE]


def _above(values: Array, limit: float) -> Array:
    rows = np.flatnonzero(values > limit)
    return rows[np.argsort(-values[rows])]


def local_averages(x: Array, values: Array) -> tuple[Array, Array] | None:
    """Average `x` and `values` in bins of about equal counts. None if the rows are too few."""
    count = len(x).bit_length() - 2  # nearly Sturges' rule, with some rows to average in each
    if count < 2:
        return None
    edges = np.unique(np.quantile(x, np.linspace(0, 1, count + 1)[1:-1]))
    bins = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
    sizes = np.bincount(bins)
    return np.bincount(bins, x) / sizes, np.bincount(bins, values) / sizes


def plotting_positions(n: int) -> Array:
    """The normal quantile at which to draw each of `n` sorted values."""
    return np.asarray(special.ndtri((np.arange(n) + 0.5) / n))


def order_statistic_limits(ranks: Array, n: int) -> tuple[Array, Array]:
    """Return 95% limits for the values of these ranks, from 0, among `n` normal ones.

    The ``k``-th of ``n`` uniform values is ``Beta(k, n + 1 - k)``.
    """
    lower, upper = (special.betaincinv(ranks + 1, n - ranks, p) for p in (0.025, 0.975))
    return special.ndtri(lower), special.ndtri(upper)

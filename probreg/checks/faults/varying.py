"""Does the noise vary at all? One test along every variable together, whatever its distribution.

With ``z`` the standardised residuals and ``a`` their centred sizes, an alternative of ``k``
orthonormal centred columns ``Q`` scores ``c = |Q'a|^2 / mean(a^2)``. That is about chi-square on
``k`` degrees of freedom whatever the noise's distribution. The statistic is the smallest p-value of
any ``c``, and its null distribution comes from shuffling the errors.

That would be exact if the errors and the mean were known. Two steps allow for estimating them:

- Least squares absorbs a far error at a row of high leverage, and smears the rest of it over the
  other rows. So the errors are taken from a fit that far rows do not move.
- An error that enlarges a residual also moves the fitted mean there, which then seems to explain
  the noise. So that mean is one that far rows do not move, and is used only if it is well
  determined.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from probreg.arrays import Array
from probreg.checks.faults.noise_shape import Alternative, alternatives, sizes_of
from probreg.checks.faults.outcome import LEAST_DF, LEVEL, ROUNDS, SEED
from probreg.checks.faults.regression import Regression
from probreg.checks.faults.span import constant_span
from probreg.checks.faults.variables import FITTED_MEAN, Variable

_SHUFFLES = 999
_BATCH = 100

_UNSHUFFLED_FROM = 2000
"""So many rows, and a hundred for each coefficient, give chi-square scores without shuffles."""

_NU = 4
"""Far rows are discounted as under a t of these degrees of freedom."""


@dataclass(frozen=True)
class VaryingTest:
    p_value: float
    is_bound: bool = False
    """Whether no shuffle was as extreme, so that the p-value is the least that could be found."""


def varying_test(regression: Regression, variables: list[Variable], mean: Array) -> VaryingTest:
    """Test a fit of constant noise along `variables`, and along its fitted `mean`."""
    is_large = regression.n > max(_UNSHUFFLED_FROM, 100 * regression.span.rank)
    fitted = [Variable(FITTED_MEAN, mean)] if is_large else _settled_mean(regression, mean)
    variables = variables + fitted
    guarded = _with_squares(regression, variables)
    used = guarded.informative
    if guarded.df < 2:
        return VaryingTest(1.0)
    null = constant_span(int(used.sum()))
    tried = [each for variable in variables for each in alternatives(variable, null, used)]
    if not tried:
        return VaryingTest(1.0)
    if is_large:
        return VaryingTest(simes(_p_values(guarded.z[used], tried)))
    return _by_shuffles(guarded, tried)


def _settled_mean(regression: Regression, mean: Array) -> list[Variable]:
    """Return the fitted mean, unless its shape owes too much to the errors.

    With ``H`` the hat matrix, ``E[a'H e] = tr(H) cov(a, e)``, and ``a'mean`` has an sd of
    ``|mean| sd(a)``. The mean's level and scale do not count in ``tr(H)``, as no score has them.
    Skewed errors have a correlation of about a half with their sizes, and a bias of a third of an
    sd turns a level of 5% into 6.3%.
    """
    resistant = _discounting_far_rows(regression)
    mean = mean + regression.y - resistant.residuals * resistant.sd
    spread = (mean - mean[regression.kept].mean()) * regression.root_weights
    length = np.sqrt(spread @ spread / regression.variance)
    bias = (regression.span.rank - 2) / 2
    return [Variable(FITTED_MEAN, mean)] if bias <= length / 3 else []


def _discounting_far_rows(regression: Regression) -> Regression:
    """Fit t noise by EM: a row weighs ``(nu + 1) / (nu + E[error^2] / scale^2)``."""
    fit, variances = regression, np.ones(len(regression.y))
    for _ in range(ROUNDS):
        expected_squares = variances * (fit.e**2 / fit.variance + fit.span.leverage)
        variances = (_NU + expected_squares) / (_NU + 1)
        fit = replace(regression, sd=regression.sd * np.sqrt(variances))
    return fit


def _with_squares(regression: Regression, variables: list[Variable]) -> Regression:
    """Add each quantity's square, so that a plain bend is not taken for noise."""
    squares = [v.standardised**2 for v in variables if not v.groups]
    larger = regression.plus(np.array(squares)) if squares else regression
    return larger if larger.df > LEAST_DF else regression


def _p_values(z: Array, tried: list[Alternative]) -> Array:
    """Refer each ``c`` to its chi-square. The rows and then the alternatives are the last axis."""
    sizes = sizes_of(z)
    centred = sizes - sizes.mean(axis=-1, keepdims=True)
    variance = np.maximum(np.square(centred).mean(axis=-1), 1e-20 * np.square(z).mean(axis=-1))
    return np.stack([special.chdtrc(a.k, a.explained(centred) / variance) for a in tried], axis=-1)


def _by_shuffles(regression: Regression, tried: list[Alternative]) -> VaryingTest:
    """Shuffle the errors, and project each shuffle, so that it is smeared as the residuals are.

    It stops once so many are as extreme as the data that the p-value must be above the level.
    """
    used, rng = regression.informative, np.random.default_rng(SEED)
    z, spare = regression.z[used], np.sqrt(1 - regression.leverage[used])
    resistant = _discounting_far_rows(regression)
    errors = (resistant.residuals * resistant.sd / regression.sd)[used]
    observed = _p_values(z, tried).min() * (1 + 1e-9)
    done = as_extreme = 0
    while done < _SHUFFLES and as_extreme <= LEVEL * _SHUFFLES:
        shuffled = np.zeros((min(_BATCH, _SHUFFLES - done), len(used)))
        shuffled[:, used] = rng.permuted(np.tile(errors, (len(shuffled), 1)), axis=1)
        again = regression.span.residuals(shuffled)[:, used] / spare
        as_extreme += int((_p_values(again, tried).min(axis=-1) <= observed).sum())
        done += len(shuffled)
    return VaryingTest((1 + as_extreme) / (1 + done), is_bound=not as_extreme)


def simes(p_values: Array) -> float:
    """Combine p-values into one for the hypothesis that every null holds."""
    ranks = np.arange(1, len(p_values) + 1)
    return float(np.min(np.sort(p_values) * len(p_values) / ranks, initial=1.0))

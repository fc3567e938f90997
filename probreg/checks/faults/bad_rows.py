"""Find the rows that do not belong with the others, even where several hide one another.

A row is judged by the fit to the others. It is bad if it is further out than any of so many rows
should be, or if it is well out and also steers the fit.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from probreg.arrays import Array, Mask
from probreg.checks.faults.local_noise import plausible_noises, with_local_noise
from probreg.checks.faults.noise_shape import noise_shapes
from probreg.checks.faults.outcome import ALPHA, LEAST_DF, ROUNDING, ROUNDS
from probreg.checks.faults.regression import Regression
from probreg.checks.faults.variables import Variable
from probreg.likelihood import distributions

_MOST_DF = 30
"""Limits come from a t of at most these degrees of freedom, as no real noise is quite normal."""

_MOST_BAD = 0.4
"""The search for hidden bad rows starts without this share. If more seem bad, the model is."""

_CORE_FROM_DF = 12
_CORE_UP_TO_COLUMNS = 30
"""That search needs rows to spare, and costs a dozen fits."""

_SEVERAL = 4
"""Noise throws this many far rows the same way one time in eight."""

_LOW_LEVERAGE = 0.2
"""Near rows below this are put back first, as they cannot pull the fit towards a bad one."""


def tail_probability(regression: Regression, t: Array | float) -> Array:
    """The two-sided probability of a studentized residual as large."""
    return distributions.p_value(np.asarray(t), _df(regression))


def outlier_limit(regression: Regression) -> float:
    return _limit(regression, ALPHA / len(regression.y))


def limit_among(n: int) -> float:
    """The limit for an outlier among `n` rows, if they are many."""
    return float(-distributions.quantile(ALPHA / n / 2, _MOST_DF))


def _limit(regression: Regression, level: float) -> float:
    return float(-distributions.quantile(level / 2, _df(regression)))


def _df(regression: Regression) -> int:
    """A row is judged by the others, so one degree goes unless rows are left out already."""
    return max(min(regression.df - int(regression.kept.all()), _MOST_DF), 1)


def _is_well_out(regression: Regression, shrink: float) -> Mask:
    """Judge each row as if it were the only one, by `shrink` times its ``t``."""
    return np.asarray(shrink * np.abs(regression.t) > _limit(regression, ALPHA))


def _is_bad(regression: Regression, shrink: float = 1.0) -> Mask:
    is_far = shrink * np.abs(regression.t) > outlier_limit(regression)
    steers = _is_well_out(regression, shrink) & (regression.cooks_distance > 1)
    return np.asarray(is_far | steers)


def without_bad_rows(
    full: Regression, variables: list[Variable], mean: Array, excuse: Variable | None = None
) -> Regression:
    """Leave out the bad rows, but not those that are merely where the noise is large.

    The noise may change with the two likeliest `variables`, and with the `excuse`.
    """
    return _with_noisy_rows(_peeled(_grown_from_core(full, variables, mean)), variables, excuse)


def pulled_in(clean: Regression) -> Regression:
    """Return every row, with any that is beyond the limit moved onto it.

    Far rows that local noise excuses are moved too. To treat them otherwise than the bad ones
    would make constant noise with outliers seem to vary.
    """
    limit = outlier_limit(clean)
    excess = (1 - limit / np.maximum(np.abs(clean.z), limit)) * clean.residuals * clean.sd
    return replace(clean, y=clean.y - excess, kept=np.ones_like(clean.kept))


def _peeled(regression: Regression) -> Regression:
    """Leave out the worst row and look again, a few times."""
    for _ in range(ROUNDS):
        bad = regression.kept & _is_bad(regression)
        if not bad.any() or regression.df <= LEAST_DF:
            break
        worst = np.argmax(np.where(bad, np.abs(regression.t).round(6), 0))
        leave = bad & (regression.leverage < _LOW_LEVERAGE / bad.sum())  # these disturb no other
        leave[worst] = True
        regression = regression.keeping(regression.kept & ~leave)
    return regression


def _core_of(full: Regression, variables: list[Variable], mean: Array) -> Regression:
    """Fit the rows that agree best, or all of them where no search is made."""
    if full.df < _CORE_FROM_DF or len(full.columns.dense) > _CORE_UP_TO_COLUMNS:
        return full
    cores = [_concentrated(full, distance) for distance in _distances(full, variables, mean)]
    return min(cores, key=lambda core: core.rss)


def _grown_from_core(full: Regression, variables: list[Variable], mean: Array) -> Regression:
    """Add to the core every row that is not bad by its fit, in turns."""
    regression = _core_of(full, variables, mean)
    if regression is full:
        return full
    while True:
        shrink = _truncated_sd(regression.df / full.df)
        sound = ~regression.kept & ~_is_bad(regression, shrink)
        if not sound.any():
            break
        is_near = ~_is_well_out(regression, shrink)
        plainly_sound = sound & is_near & (regression.leverage < _LOW_LEVERAGE)
        put_back = plainly_sound if plainly_sound.any() else sound
        regression = full.keeping(regression.kept | put_back)
    is_exact = regression.variance < ROUNDING * full.variance  # as when most responses are equal
    return full if is_exact or regression.n < (1 - _MOST_BAD) * full.n else regression


def _distances(full: Regression, variables: list[Variable], mean: Array) -> list[Array]:
    """How far each row is from the middle: of the responses, and of the predictors."""
    distances = [_from_median(mean + full.y)]
    if quantities := [v.values for v in variables if v.factors and not v.groups]:
        distances.append(np.sum([_from_median(values) ** 2 for values in quantities], axis=0))
    return distances


def _from_median(values: Array) -> Array:
    distance = np.abs(values - np.median(values))
    return np.asarray(distance / (np.median(distance) or distance.mean() or 1))


def _concentrated(full: Regression, distance: Array) -> Regression:
    """Approach least trimmed squares: fit the nearest rows, and then those nearest that fit."""
    size = full.n - int(_MOST_BAD * full.df)
    regression = full
    for _ in range(ROUNDS):
        kept = np.zeros(full.n, dtype=bool)
        kept[np.argsort(distance.astype(np.float32), kind="stable")[:size]] = True
        regression = regression.keeping(kept)
        distance = np.abs(regression.residuals).round(9)
    return regression


def _truncated_sd(share: float) -> float:
    """The sd of the central `share` of a standard normal, by which a core understates the noise."""
    if share >= 1:
        return 1.0
    edge = special.ndtri((1 + share) / 2)
    return float(np.sqrt(special.chdtr(3, edge**2) / share))


def _is_one_sided(regression: Regression) -> bool:
    """Noise seldom throws several rows the same way, so these get no benefit of the doubt."""
    signs = np.sign(regression.t[~regression.kept])
    return len(signs) >= _SEVERAL and abs(signs.sum()) == len(signs)


def _with_noisy_rows(
    regression: Regression, variables: list[Variable], excuse: Variable | None
) -> Regression:
    """Put back the rows that are sound by the noise of the rows around them.

    The top standards of a calibration are far out by the pooled noise, and by no other.
    """
    while not regression.kept.all():
        leading = [shape.variable for shape in noise_shapes(regression, variables)[:2]]
        refit_along = with_local_noise if _is_one_sided(regression) else plausible_noises
        refits = [r for v in [*leading, excuse] if v for r in refit_along(regression, v)]
        sound = np.any([~regression.kept & ~_is_bad(refit) for refit in refits], axis=0)
        if not sound.any():
            break
        regression = regression.keeping(regression.kept | sound)
    return regression

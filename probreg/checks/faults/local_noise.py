"""A quick refit of the noise along one variable, to tell a noisy row from a bad one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from probreg.arrays import Array
from probreg.checks.faults.outcome import ALPHA, ROUNDS
from probreg.checks.faults.regression import Regression
from probreg.checks.faults.variables import Variable
from probreg.variance.vectors import Indicators

_SLOPES = np.linspace(-24, 24, 193)
"""The changes of the log variance, from one end of the variable to the other, that are tried."""

_BINS = 64
"""The variable is rounded to this many values, so that trying them all costs one pass."""

_LOG_VARIANCES = np.outer(_SLOPES, np.linspace(0, 1, _BINS + 1))
_WEIGHTS = np.exp(-_LOG_VARIANCES)

_PLAUSIBLE_DEVIANCE = 2.0
"""A slope is allowed if it fits nearly as well as the best: within what AIC charges for one."""

_EXTRAPOLATION = 0.25
"""A trend that is exponential, or in doubt, is followed this share of the range beyond the rows."""


def with_local_noise(regression: Regression, variable: Variable) -> list[Regression]:
    """Return the refits that beat the given noise, the best first."""
    if variable.groups:
        refits = [_by_group(regression, variable.groups)]
    else:
        trends = [_Trend.fitted(regression, f) for f in _features(regression, variable)]
        refits = [(trend.p_value, trend.at_best()) for trend in trends]
    return [refit for p, refit in sorted(refits, key=lambda pair: pair[0]) if p < ALPHA]


def plausible_noises(regression: Regression, variable: Variable) -> list[Regression]:
    """As `with_local_noise`, and the steepest trend that the rows allow in each direction."""
    if variable.groups:
        return with_local_noise(regression, variable)
    trends = [_Trend.fitted(regression, f) for f in _features(regression, variable)]
    best = [trend.at_best() for trend in trends if trend.p_value < ALPHA]
    return best + [refit for trend in trends for refit in trend.at_limits()]


def _features(regression: Regression, variable: Variable) -> Iterator[Array]:
    """The variable and its logarithm, running from 0 to 1 over the rows that are kept."""
    v = variable.values
    low, high = v[regression.kept].min(), v[regression.kept].max()
    if low == high:
        return
    yield _held_near((v - low) / (high - low))
    origin = 0 if v.min() > 0 else v.min() - (high - low) / 20
    yield np.log((v - origin) / (low - origin)) / np.log((high - origin) / (low - origin))


def _held_near(feature: Array) -> Array:
    return np.asarray(np.clip(feature, -_EXTRAPOLATION, 1 + _EXTRAPOLATION))


@dataclass(frozen=True)
class _Trend:
    """The model ``log v = c + slope * feature``, on top of the noise that it starts from."""

    start: Regression
    feature: Array
    deviances: Array
    """At each of `_SLOPES`, with ``c`` profiled out and a row counting as ``1 - h``."""

    @classmethod
    def fitted(cls, start: Regression, feature: Array) -> _Trend:
        codes = np.clip(np.round(feature * _BINS), 0, _BINS).astype(np.intp)
        bins, current = Indicators(codes, _BINS + 1), start
        for _ in range(ROUNDS):
            squares, counts = _sums(start, current, bins)
            deviances = _LOG_VARIANCES @ counts + counts.sum() * np.log(_WEIGHTS @ squares)
            trend = cls(start, feature, deviances)
            current = trend.at_best()
        return trend

    @property
    def p_value(self) -> float:
        return float(special.chdtrc(1, self.deviances[_SLOPES == 0][0] - self.deviances.min()))

    def at_best(self) -> Regression:
        return self._at(_SLOPES[self.deviances.argmin()], self.feature)

    def at_limits(self) -> list[Regression]:
        allowed = _SLOPES[self.deviances <= self.deviances.min() + _PLAUSIBLE_DEVIANCE]
        return [self._at(slope, _held_near(self.feature)) for slope in allowed[[0, -1]]]

    def _at(self, slope: float, feature: Array) -> Regression:
        log_variance = np.clip(slope * feature, -2 * _SLOPES[-1], 2 * _SLOPES[-1])
        return replace(self.start, sd=self.start.sd * np.exp(log_variance / 2))


def _by_group(start: Regression, groups: Indicators) -> tuple[float, Regression]:
    """Give each group its own variance, with one row's worth of the pooled one."""
    squares, counts = _sums(start, start, groups)
    variances = (squares / start.variance + 1) / (counts + 1)
    deviance = counts @ np.log(variances) + squares @ (1 / variances) / start.variance
    p = float(special.chdtrc(groups.size - 1, max(counts.sum() - deviance, 0)))
    return p, replace(start, sd=start.sd * np.sqrt(groups.dot(variances)))


def _sums(start: Regression, current: Regression, groups: Indicators) -> tuple[Array, Array]:
    """Sum the current squared residuals, in the starting sds, and their degrees of freedom."""
    squares = np.square(current.residuals * current.sd / start.sd) + start.least_variance
    return groups.total(squares * start.kept), groups.total((1 - current.leverage) * start.kept)

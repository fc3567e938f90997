"""Does the size of the residuals change in a way that the variance model does not follow?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from probreg.arrays import Array, Mask
from probreg.checks.faults.outcome import ALPHA, LEAST_DF, LEAST_EFFECT, ROUNDING, Outcome
from probreg.checks.faults.regression import Regression
from probreg.checks.faults.span import Columns, Span, grouped
from probreg.checks.faults.variables import Variable, most_promising
from probreg.variance.vectors import Indicators, Vectors

_SHARED_BY_SIZES = 0.88
"""Normal values of a small correlation ``r`` have sizes of correlation ``r^2 / (pi - 2)``."""

_LEAST_GROUP = 4
"""The mean size of a factor's levels, below which their residuals' sizes are too alike to test."""

_FAR_TOO_LARGE = 3
"""Error bars are often generous, or estimated at their upper limit. This many times is a slip."""


@dataclass(frozen=True, kw_only=True)
class NoiseShape(Outcome):
    variable: Variable | None = None
    """None where the statistic is the chi-square of known error bars."""
    effect: float = 0.0
    """How far the sizes are from the model's, as a share. It is negative for bars too large."""


def sizes_of(z: Array) -> Array:
    """Return ``|z| - mean(sign z) z``. The second term keeps skew from looking like a trend."""
    return np.asarray(np.abs(z) - np.sign(z).mean(axis=-1, keepdims=True) * z)


@dataclass(frozen=True)
class Alternative:
    """One way in which the noise may change: along orthonormal columns, or between levels."""

    basis: Array | Indicators

    @property
    def k(self) -> int:
        return self.basis.size - 1 if isinstance(self.basis, Indicators) else len(self.basis)

    def explained(self, centred: Array) -> Array:
        """The sum of squares that it explains. The last axis runs over the rows."""
        if isinstance(self.basis, Indicators):
            counts = np.bincount(self.basis.groups)
            return np.asarray(self.basis.total(centred) ** 2 @ (1 / counts))
        return np.asarray(np.square(centred @ self.basis.T).sum(axis=-1))


def alternatives(variable: Variable, null: Span, rows: Mask) -> list[Alternative]:
    """A factor's levels, or else a line and a parabola, in these `rows` and beyond the `null`.

    Those are in the ranks, so that no far row decides a test, and a logarithm changes nothing.
    """
    if variable.groups:
        found = [Alternative(grouped(variable.groups.groups[rows]))]
    else:
        v = variable.ranks[rows]
        found = [Alternative(null.beyond(np.array(powers))) for powers in ([v], [v, v**2])]
    return list({each.k: each for each in found if each.k}.values())


def noise_shapes(
    regression: Regression, variables: list[Variable], gradient: Vectors | None = None
) -> list[NoiseShape]:
    """Test each variable beside the variance model's `gradient`. Any alarms come first."""
    sizes = _Sizes.of(regression, gradient)
    found = []
    for variable in most_promising(variables, sizes.left_by_row):
        tests = list(sizes.tests(variable))
        if test := min(tests, key=lambda test: test.p_value, default=None):
            p = min(test.p_value * len(tests) * len(variables), 1.0)
            found.append(replace(test, p_value=p, alarm=p < ALPHA and test.effect > LEAST_EFFECT))
    return sorted(found, key=lambda test: (not test.alarm, test.p_value, -test.effect))


@dataclass(frozen=True)
class _Sizes:
    """The residuals' sizes, regressed on what the variance model already follows."""

    rows: Mask
    null: Span
    left: Array
    """What that regression leaves, over the mean size."""
    inflation: float
    """Residuals that share a mean are correlated, with ``sum_j r_ij^2 = h / (1 - h)``."""

    @classmethod
    def of(cls, regression: Regression, gradient: Vectors | None) -> _Sizes:
        rows = regression.informative
        sizes = sizes_of(regression.z[rows])
        null = Span.of(_followed(gradient, rows), np.ones(len(sizes)))
        return cls(
            rows=rows,
            null=null,
            left=null.residuals(sizes) / (sizes.mean() or 1),
            inflation=1 + _SHARED_BY_SIZES * (regression.n / max(regression.df, 1) - 1),
        )

    @property
    def left_by_row(self) -> Array:
        values = np.zeros(len(self.rows))
        values[self.rows] = self.left
        return values

    def tests(self, variable: Variable) -> Iterator[NoiseShape]:
        """Test each alternative by F."""
        total, n = self.left @ self.left, len(self.left)
        for alternative in alternatives(variable, self.null, self.rows):
            k, explained = alternative.k, float(alternative.explained(self.left))
            df = n - self.null.rank - k
            if df <= LEAST_DF or n < _LEAST_GROUP * (k + 1) or not ROUNDING * n < explained < total:
                continue
            s2 = (total - explained) / df
            F = float(explained / k / s2 / self.inflation)
            yield NoiseShape(
                statistic=F,
                p_value=float(special.fdtrc(k, df, F)),
                variable=variable,
                effect=float(np.sqrt(max(F - 1, 0) * k * s2 / n)),
            )


def _followed(gradient: Vectors | None, rows: Mask) -> Columns:
    ones = np.ones((1, int(rows.sum())))
    if isinstance(gradient, Indicators):
        return Columns(ones[:0], grouped(gradient.groups[rows]))
    return Columns(ones if gradient is None else np.vstack([ones, gradient.dense()[:, rows]]))


def error_bars_test(regression: Regression) -> NoiseShape:
    """Test error bars by their chi-square, in the tail that it falls in."""
    ratio = float(np.sqrt(regression.variance))
    tail = special.chdtrc if ratio > 1 else special.chdtr
    p = float(tail(regression.df, regression.rss))
    matters = not 1 / _FAR_TOO_LARGE < ratio < 1 + LEAST_EFFECT
    alarm = p < ALPHA and matters
    return NoiseShape(statistic=regression.rss, p_value=p, effect=ratio - 1, alarm=alarm)

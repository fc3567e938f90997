"""Does the mean miss something: a curve, an interaction, or the means of replicates?

Each test asks whether more columns would explain the residuals. None trusts the variance model:
noise that is larger where a column acts counts against that column.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

import numpy as np
from scipy import special

from probreg.arrays import Array, squares
from probreg.checks.columns import mixing_weights
from probreg.checks.faults.outcome import ALPHA, LEAST_EFFECT, ROUNDING, Outcome
from probreg.checks.faults.regression import Regression
from probreg.checks.faults.span import Columns, Span, grouped
from probreg.checks.faults.variables import MOST_VARIABLES, Variable, most_promising
from probreg.inference.linear.leverage import FULL_LEVERAGE

Rival = Literal["power", "knots", "interaction", "intercept", "replicates"]

_SHARES = {"power": 3, "knots": 1, "interaction": 1, "intercept": 1, "replicates": 1}
"""How the level is split between the kinds of test. A plain curve is the commonest fault."""

_MOST_INTERACTION_COLUMNS = 30
_ROWS_PER_KNOT = 8
_HIGHEST_POWER = 6


@dataclass(frozen=True, kw_only=True)
class Bend(Outcome):
    """The statistic is the usual F. The p-value is larger than that F's, as it trusts less."""

    kind: Rival = "power"
    variables: tuple[Variable, ...] = ()
    df: tuple[int, int] = (0, 0)
    effect: float = 0.0
    """The root mean square of what the mean misses, in sds of the noise."""


def bends(regression: Regression, variables: list[Variable]) -> list[Bend]:
    """Make every test, and return them with any alarms first, and then the most significant."""
    found = list(_tests(regression, variables))
    kinds = [test.kind for test in found]
    counts = {kind: kinds.count(kind) for kind in kinds}
    if "power" in counts:  # those that were screened out count too
        counts["power"] = max(counts["power"], sum(not v.groups for v in variables))
    total = sum(_SHARES[kind] for kind in counts)

    def adjusted(test: Bend) -> Bend:
        p = min(test.p_value * counts[test.kind] * total / _SHARES[test.kind], 1.0)
        return replace(test, p_value=p, alarm=p < ALPHA and test.effect > LEAST_EFFECT)

    return sorted(map(adjusted, found), key=lambda b: (not b.alarm, b.p_value, -b.effect))


def headline_bend(found: list[Bend]) -> Bend:
    """Lack of fit to replicates is the plainest evidence, so it is reported if it alarms."""
    by_replicates = [test for test in found if test.alarm and test.kind == "replicates"]
    return [*by_replicates, *found, Bend()][0]


def _tests(regression: Regression, variables: list[Variable]) -> Iterator[Bend]:
    for kind, involved, columns in _alternatives(regression, variables):
        added = regression.span.beyond(columns * regression.root_weights)
        is_estimable = kind != "interaction" or len(added) == len(columns)
        if is_estimable and 0 < len(added) < regression.df:
            yield replace(_added_columns(regression, added), kind=kind, variables=involved)
    if test := _lack_of_fit(regression):
        yield test


def _alternatives(
    regression: Regression, variables: list[Variable]
) -> Iterator[tuple[Rival, tuple[Variable, ...], Array]]:
    if not regression.has_constant:
        yield "intercept", (), np.ones((1, len(regression.y)))
    for variable in most_promising(variables, regression.e):
        if variable.groups:
            continue
        if power := _next_power(regression, variable):
            yield "power", (variable,), _power_column(regression, variable, power)[None]
        if variable.factors:
            yield "knots", (variable,), _hinges(regression, variable)
    for pair in combinations(_may_interact(variables), 2):
        if _width(pair[0]) * _width(pair[1]) <= _MOST_INTERACTION_COLUMNS:
            yield "interaction", pair, interaction_columns(*pair)


def _next_power(regression: Regression, variable: Variable) -> int | None:
    """The lowest power above the first that the mean does not have."""
    powers = range(2, _HIGHEST_POWER + 1)
    return next(
        (k for k in powers if not regression.spans(_power_column(regression, variable, k))), None
    )


def _power_column(regression: Regression, variable: Variable, power: int) -> Array:
    """Centring keeps the digits, and changes nothing if the mean has the lower powers."""
    if regression.has_constant:
        return np.asarray(variable.standardised**power)
    return np.asarray((variable.values / np.abs(variable.values).max()) ** power)


def _hinges(regression: Regression, variable: Variable) -> Array:
    """Let the slope change at some quantiles: more of them than the mean's own curve has."""
    wanted = 2 + max(len(variable.positions), len(variable.factors))
    count = min(wanted, regression.df // _ROWS_PER_KNOT)
    v = variable.standardised
    ranks = np.arange(1, count + 1) * len(v) // (count + 1)
    knots = np.unique(np.sort(v)[ranks])
    return np.asarray(np.maximum(v - knots[:, None], 0))


def _may_interact(variables: list[Variable]) -> list[Variable]:
    return [v for v in variables if v.factors and not v.is_curve][:MOST_VARIABLES]


def _width(variable: Variable) -> int:
    return variable.groups.size - 1 if variable.groups else 1


def interaction_columns(first: Variable, second: Variable) -> Array:
    A, B = (v.groups.dense()[1:] if v.groups else v.standardised[None] for v in (first, second))
    return np.asarray((A[:, None] * B).reshape(-1, A.shape[1]))


def _added_columns(regression: Regression, A: Array) -> Bend:
    """Test orthonormal columns `A`, whose coefficients are ``b = A e``.

    The covariance of ``b`` is ``s^2 I`` if the variance model is right, and in any case about
    ``A diag(E / (1 - h))^2 A'``, with ``E`` and ``h`` those of the larger fit. That is HC3, by
    which no one row can make a bend. In each direction, the larger of the two is used.
    """
    k, df = len(A), regression.df - len(A)
    b = A @ regression.e
    E = regression.e - b @ A
    s2 = (E @ E + regression.least_variance) / df
    spare = np.maximum(1 - regression.span.leverage - squares(A), 1 - FULL_LEVERAGE)
    covariance = (A * (E / spare) ** 2) @ A.T
    variances, directions = np.linalg.eigh(covariance) if k > 1 else (covariance[0], np.eye(1))
    guarded = (np.square(b @ directions) / np.maximum(variances, s2)).mean()
    F = float(b @ b / k / s2)
    return Bend(
        statistic=F,
        p_value=float(special.fdtrc(k, df, guarded)),
        df=(k, df),
        effect=_effect(F, k, regression.n),
    )


def _effect(F: float, k: int, n: int) -> float:
    """``E[F] = 1 + n effect^2 / k``, nearly, for what the mean misses in sds of the noise."""
    return float(np.sqrt(max(F - 1, 0) * k / n))


def _lack_of_fit(regression: Regression) -> Bend | None:
    """Where most rows have replicates, test the mean against each set's own, by pure error.

    The p-value lets each set have its own noise. Set ``c`` is expected to add
    ``m_c = sum (h_cell - h) E^2 / (1 - h_cell)`` to the sum of squares, and both degrees of freedom
    are Satterthwaite's for those terms.
    """
    cells = grouped(_row_fingerprints(regression.columns))
    sizes = cells.total(regression.kept.astype(float))
    pure_df = regression.n - np.count_nonzero(sizes)
    k = regression.df - pure_df
    if k < 1 or pure_df < 2 or 2 * (sizes == 1).sum() > regression.n:
        return None
    saturated = Span.of(Columns(np.empty((0, len(regression.y))), cells), regression.root_weights)
    E = saturated.residuals(regression.e)
    s2 = E @ E / pure_df
    if s2 < ROUNDING * regression.variance:  # they are copies, and show no pure error
        return None
    missed = float(np.square(regression.e - E).sum())
    F = missed / k / s2

    spare = 1 - saturated.leverage
    own = np.where(  # a row without replicates has only its residual to go by
        spare > 1 - FULL_LEVERAGE,
        E**2 / np.maximum(spare, 1 - FULL_LEVERAGE),
        regression.z**2 * regression.variance,
    )
    m = cells.total(own * (saturated.leverage - regression.span.leverage) * regression.kept)
    total = max(m.sum(), k * s2)
    numerator_df = np.clip(total**2 / (m @ m or 1), 1, k)
    error_df = np.clip(total**2 / (m**2 @ (1 / np.maximum(sizes - 1, 1)) or 1), 1, pure_df)
    return Bend(
        kind="replicates",
        statistic=F,
        p_value=float(special.fdtrc(numerator_df, error_df, missed / total)),
        df=(int(k), int(pure_df)),
        effect=_effect(F, int(k), regression.n),
    )


def _row_fingerprints(columns: Columns) -> Array:
    """Mix each row's values into one number, by the same operations in every row."""
    mixture = columns.groups.groups * np.pi if columns.groups else np.zeros(columns.dense.shape[1])
    weights = mixing_weights(np.arange(len(columns.dense)))
    for weight, column in zip(weights, columns.dense, strict=True):
        mixture = mixture + column * (weight / (np.abs(column).max() or 1))
    return mixture

"""Find the terms that would straighten a bent mean."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from probreg.arrays import Array
from probreg.checks.faults.bad_rows import without_bad_rows
from probreg.checks.faults.bend import Bend, bends, interaction_columns, next_power, power_column
from probreg.checks.faults.outcome import LEAST_DF, LEAST_EFFECT
from probreg.checks.faults.regression import Regression
from probreg.checks.faults.variables import Variable
from probreg.formula.parsing import Terms

_MOST_CHANGES = 3
_SPLINE_DF = (3, 4, 6, 8, 12)
_ROWS_PER_COLUMN = 4
"""No spline is proposed that has fewer rows than this for each of its columns."""

_MARGIN = 0.1
"""A remedy should pass the check with room to spare, and not leave a bend at this level."""

_WORTH_TRYING = 0.2
"""If only lack of fit alarms, a term is tried if its own p-value is below this."""


@dataclass(frozen=True)
class Change:
    """One change to the formula."""

    kind: Literal["power", "log", "spline", "interaction", "intercept"]
    variables: tuple[Variable, ...]
    columns: Array
    size: int = 0
    """The power, or the spline's degrees of freedom."""


@dataclass(frozen=True)
class Mending:
    changes: tuple[Change, ...]
    regression: Regression
    """With those changes."""
    suffices: bool


def mend(
    regression: Regression, variables: list[Variable], terms: Terms, mean: Array | None = None
) -> Mending:
    """Answer the most significant bend, and then the next, until none alarms.

    Given the fit's `mean`, each curve is also tried without the rows that are bad by it.
    """
    changes: list[Change] = []
    found = bends(regression, variables)
    while found and found[0].alarm and len(changes) < _MOST_CHANGES:
        done = [_names(change.variables) for change in changes]
        open_to_change = [
            b for b in found if _can_be_answered(b) and _names(b.variables) not in done
        ]
        choices = (_best_change(regression, bend, terms, mean) for bend in _leading(open_to_change))
        if (change := next(filter(None, choices), None)) is None:
            break
        changes.append(change)
        regression = regression.plus(change.columns)
        variables = [_after(change, variable) for variable in variables]
        found = bends(regression, variables)
    return Mending(tuple(changes), regression, suffices=not (found and found[0].alarm))


def _after(change: Change, variable: Variable) -> Variable:
    """A variable that has become a spline is tested as the refit's check would recover it."""
    if change.kind == "spline" and change.variables[0].name == variable.name:
        values = np.arange(1, change.size + 1) @ change.columns
        return replace(variable, values=values, positions=range(change.size))
    return variable


def _names(variables: tuple[Variable, ...]) -> list[str]:
    return [variable.name for variable in variables]


def _can_be_answered(bend: Bend) -> bool:
    has_terms = all(variable.factors for variable in bend.variables)
    return bend.kind != "replicates" and has_terms and bend.p_value < _WORTH_TRYING


def _leading(found: list[Bend]) -> list[Bend]:
    """An intercept comes first, as any curve would stand in for it."""
    return sorted(found, key=lambda bend: not (bend.alarm and bend.kind == "intercept"))


def _best_change(
    regression: Regression, bend: Bend, terms: Terms, mean: Array | None
) -> Change | None:
    """Take the simplest curve that leaves no bend along the variable, or else the closest."""
    if bend.kind == "intercept":
        return Change("intercept", (), np.ones((1, len(regression.y))))
    if bend.kind == "interaction":
        return Change("interaction", bend.variables, interaction_columns(*bend.variables))
    (variable,) = bend.variables
    tried = [
        (change, regression.plus(change.columns)) for change in _curves(regression, variable, terms)
    ]
    tried = [(change, larger) for change, larger in tried if 1 <= larger.df < regression.df]
    tried.sort(key=lambda pair: (-pair[1].df, pair[1].rss))
    for change, larger in tried:
        if larger.df < LEAST_DF or not _still_bends(larger, _after(change, variable), mean):
            return change
    return min(tried, key=lambda pair: _bic(pair[1]))[0] if tried else None


def _still_bends(regression: Regression, variable: Variable, mean: Array | None) -> bool:
    """Look as the refit's check would: a closer curve can expose a far row that hid a bend."""
    if _shows_bend(regression, variable):
        return True
    if mean is None:
        return False
    clean = without_bad_rows(regression.keeping(np.ones_like(regression.kept)), [variable], mean)
    return clean.n < regression.n and _shows_bend(clean, variable)


def _shows_bend(regression: Regression, variable: Variable) -> bool:
    found = bends(regression, [variable])
    return any(test.p_value < _MARGIN and test.effect > LEAST_EFFECT for test in found)


def _bic(regression: Regression) -> float:
    return float(regression.n * np.log(regression.rss) - regression.df * np.log(regression.n))


def _curves(regression: Regression, variable: Variable, terms: Terms) -> Iterator[Change]:
    if not variable.is_curve:
        if power := next_power(regression, variable):
            column = power_column(regression, variable, power)
            yield Change("power", (variable,), column[None], power)
        low, high = variable.values.min(), variable.values.max()
        if variable.factors[0].source is None and 0 < 2 * low < high:
            yield Change("log", (variable,), np.log(variable.values)[None])
    interacts = any(len(term) > 1 and set(term) & set(variable.factors) for term in terms.terms)
    if regression.has_constant and (variable.is_curve or not interacts):
        yield from _splines(variable, regression.n)


def _splines(variable: Variable, n: int) -> Iterator[Change]:
    """Cubic B-splines with knots at quantiles, as ``bs(x, df=...)`` makes them."""
    from scipy.interpolate import BSpline

    v, present = variable.standardised, max(len(variable.positions), len(variable.factors))
    distinct = len(np.unique(v))
    least = 2 * present if variable.is_curve else present + 1  # the new knots replace the old
    for df in sorted({*_SPLINE_DF, 2 * present}):
        knots = np.quantile(v, np.linspace(0, 1, df - 1))
        if max(least, 3) <= df <= min(n / _ROWS_PER_COLUMN, distinct - 1) and np.diff(knots).all():
            basis = BSpline.design_matrix(v, np.pad(knots, 3, mode="edge"), 3).toarray().T
            if np.linalg.matrix_rank(basis @ basis.T, hermitian=True) == len(basis):
                yield Change("spline", (variable,), basis[1:], df)

"""The predictors along which the checks look, recovered from the mean's columns."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from probreg.arrays import Array
from probreg.checks.columns import combined_columns
from probreg.checks.faults.span import grouped
from probreg.design.blocks import Block
from probreg.design.design import Design
from probreg.design.terms import TermEncoder
from probreg.formula.expression import CURVES, SMOOTH, Expression
from probreg.formula.parsing import Terms
from probreg.formula.smooths import SmoothFactor
from probreg.inference.estimates import Estimates
from probreg.variance.vectors import Indicators

FITTED_MEAN = "the fitted mean"

MOST_VARIABLES = 8
"""Only this many quantities are tested for each fault, so that wide models stay cheap."""

_HASH_BELOW = 2**40
"""Whole multipliers below this mix coded columns without rounding, so equal rows stay equal."""


@dataclass(frozen=True)
class Variable:
    """A quantity or a factor that has a term of its own in the mean, or the fitted mean itself."""

    name: str
    values: Array
    """For a spline, a function of the quantity that rises with it."""
    groups: Indicators | None = None
    """The levels, if it is a factor or has only two values."""
    factors: tuple[Expression, ...] = ()
    """The terms that are functions of it alone. `values` comes from the first."""
    positions: range = range(0)
    """Where that first term's coefficients are."""

    @cached_property
    def standardised(self) -> Array:
        centred = self.values - self.values.mean()
        return np.asarray(centred / (centred.std() or 1))

    @cached_property
    def ranks(self) -> Array:
        """From -1/2 to 1/2. Values that differ by rounding alone share one."""
        ranks = pd.Series(self.standardised.round(9)).rank().to_numpy()
        return np.asarray((ranks - 0.5) / len(ranks) - 0.5)

    @property
    def is_curve(self) -> bool:
        return bool(self.factors) and self.factors[0].function in (*CURVES, SMOOTH)

    @property
    def code(self) -> str:
        """The quantity as Python in a formula: ``x``, ``np.log(x)``, or the ``x`` of ``bs(x)``."""
        factor = self.factors[0]
        node = factor.tree.body
        if isinstance(node, ast.Call) and node.args and factor.function in (*CURVES, SMOOTH, "I"):
            node = node.args[0]
        text = factor.code_of(node)
        return text if isinstance(node, ast.Name | ast.Call) else f"({text})"


def terms_of(design: Design) -> Terms:
    """The mean's terms. A model of arrays has one for each column."""
    mean = design.mean
    if isinstance(mean, TermEncoder):
        return mean.terms
    return Terms(tuple((Expression.column(name),) for name in mean.names), mean.intercept)


def variables_of(estimates: Estimates, block: Block, order: Array) -> list[Variable]:
    """List the main effects. Terms of the same columns, such as a power series, are one."""
    by_columns: dict[tuple[str, ...], list[tuple[Expression, range]]] = {}
    for term, positions in zip(terms_of(estimates.design).terms, _spans(estimates), strict=True):
        factor = term[0]
        if isinstance(factor, SmoothFactor):  # its straight line, of which each level may have one
            lines = [s.line for s in estimates.design.mean.smooths if s.factor == factor]
            positions = range(lines[0], positions.stop, len(positions) // len(lines))
            by_columns.setdefault(factor.argument.columns, []).append((factor, positions))
        elif len(term) == 1 and positions:
            by_columns.setdefault(factor.columns, []).append((factor, positions))
    found = [_variable(estimates.design, effects, block, order) for effects in by_columns.values()]
    return [variable for variable in found if np.ptp(variable.values)]


def _spans(estimates: Estimates) -> Iterable[range]:
    mean = estimates.design.mean
    return mean.term_spans if isinstance(mean, TermEncoder) else (mean.term_columns or {}).values()


def _variable(
    design: Design, effects: list[tuple[Expression, range]], block: Block, order: Array
) -> Variable:
    effects = sorted(effects, key=lambda effect: (-len(effect[1]), len(effect[0].label)))
    factor, positions = effects[0]
    start = positions.start - design.mean.intercept
    is_factor = factor.label in getattr(design.mean, "levels", ())
    weights = np.zeros(positions.stop - positions.start)
    weights[:: positions.step] = _multipliers(factor, len(positions), is_factor=is_factor)
    values = combined_columns(block, weights, start)[order]
    columns = getattr(factor, "argument", factor).columns
    has_two_values = ((values == values.min()) | (values == values.max())).all()
    return Variable(
        name=columns[0] if len(columns) == 1 else factor.label,
        values=values,
        groups=grouped(values) if is_factor or has_two_values else None,
        factors=tuple(factor for factor, _ in effects),
        positions=positions,
    )


def _multipliers(factor: Expression, count: int, *, is_factor: bool) -> Array:
    """Say how to make one number a row of a term's columns.

    Random multipliers give each level its own. A polynomial's first column is linear, and a
    spline with rising coefficients rises.
    """
    if is_factor:
        return np.random.default_rng(0).integers(1, _HASH_BELOW, count).astype(float)
    if factor.function == "poly":
        return np.asarray(np.arange(count) == 0, dtype=float)
    return np.ones(count) if isinstance(factor, SmoothFactor) else np.arange(1.0, count + 1)


def fitted_variable(estimates: Estimates, mean: Array, variables: list[Variable]) -> list[Variable]:
    """The fitted mean, unless it is a function of one variable, and so adds nothing."""
    n_terms = len(terms_of(estimates.design).terms)
    if (len(variables) == 1 and len(variables[0].factors) == n_terms) or not np.ptp(mean):
        return []
    return [Variable(FITTED_MEAN, mean)]


def most_promising(variables: list[Variable], values: Array) -> list[Variable]:
    """Of many quantities, keep those with which, or with whose squares, `values` vary most."""
    quantities = [variable for variable in variables if not variable.groups]
    if len(quantities) <= MOST_VARIABLES:
        return variables
    centred = values - values.mean()

    def promise(variable: Variable) -> float:
        v = variable.standardised
        square = v * v
        return float((v @ centred) ** 2 + (square @ centred) ** 2 / (square @ square / len(v) - 1))

    factors = [variable for variable in variables if variable.groups]
    return sorted(quantities, key=promise, reverse=True)[:MOST_VARIABLES] + factors

"""``s(x, k=, by=)`` in a formula: reading it, and where it may stand."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from probreg import limits
from probreg.errors import DataError
from probreg.formula.expression import SMOOTH, Expression, Term

KNOTS_IN_MEAN = 20
KNOTS_IN_NOISE = 10
"""Too few knots in the mean are taken for varying noise. The rows say less of the noise's shape."""


@dataclass(frozen=True, kw_only=True)
class SmoothFactor(Expression):
    """The columns of one curve. With `by`, its term is their product with that factor's levels."""

    typed: str
    argument: Expression
    by: Expression | None

    @property
    def text(self) -> str:
        return self.typed


def read_smooth(factor: Expression, *, in_mean: bool) -> Expression:
    """Spell out the options of a call of ``s``. Any other factor is left as it is."""
    if SMOOTH not in factor.transforms:
        return factor
    if factor.function != SMOOTH or factor.transforms.count(SMOOTH) > 1:
        raise DataError(
            f"In {factor.text}, s(...) is inside an expression, but it must be a term of its own. "
            "Put the arithmetic inside it, as in s(np.log(x))."
        )
    call = factor.tree.body
    assert isinstance(call, ast.Call)
    options = {keyword.arg: keyword.value for keyword in call.keywords}
    is_quoted = isinstance(options.get("by"), ast.Constant)
    if len(call.args) != 1 or not options.keys() <= {"k", "by"} or is_quoted:
        raise DataError(
            f"{factor.text} is not usable: s takes one variable, and the options k= and by=, as in "
            "s(x, k=10, by=g). For two variables write s(x) + s(z), or see pyGAM for a surface."
        )
    k = _knots(factor, options.get("k"), KNOTS_IN_MEAN if in_mean else KNOTS_IN_NOISE)
    beyond = "extend" if in_mean else "clip"
    argument = factor.code_of(call.args[0])
    full = Expression.python(f"{SMOOTH}({argument}, k={k}, extrapolation={beyond!r})")
    return SmoothFactor(
        label=factor.label,
        columns=full.columns,
        source=full.source,
        typed=factor.text,
        argument=_factor_of(argument),
        by=_factor_of(factor.code_of(options["by"])) if "by" in options else None,
    )


def _knots(factor: Expression, given: ast.expr | None, default: int) -> int:
    match given:
        case None:
            return default
        case ast.Constant(int(k)) if 3 <= k <= limits.COEFFICIENTS:
            return k
    raise DataError(
        f"In {factor.text}, k is the number of knots. Write a whole number from 3 to "
        f"{limits.COEFFICIENTS:,}, or leave it out for {default}."
    )


def _factor_of(code: str) -> Expression:
    factor = Expression.python(code)
    is_bare = isinstance(factor.tree.body, ast.Name)
    return Expression.column(factor.columns[0]) if is_bare else factor


def place_smooths(terms: Sequence[Term], typed: Collection[object]) -> tuple[Term, ...]:
    """Check each smooth's term, and cross it with its ``by``.

    A smooth takes the place of its straight line, if that was not `typed` but came from a dot.
    """
    placed = [_with_by(term, terms) for term in terms]
    smooths = [term[0] for term in placed if isinstance(term[0], SmoothFactor)]
    lines = {(smooth.argument,) for smooth in smooths if smooth.argument not in typed}
    placed = [term for term in dict.fromkeys(placed) if term not in lines]
    for smooth in smooths:
        _refuse_second_line(smooth, placed)
    return tuple(sorted(placed, key=len))  # as formulaic orders them


def _with_by(term: Term, terms: Sequence[Term]) -> Term:
    smooth = next((factor for factor in term if isinstance(factor, SmoothFactor)), None)
    if smooth is None:
        return term
    crossed = (smooth,) if smooth.by is None else (smooth, _term_of_by(smooth, terms))
    if not set(term) <= set(crossed):
        raise DataError(
            f"{':'.join(factor.text for factor in term)} crosses a smooth with another factor, "
            "which it cannot be. For a curve in each level of a factor g, write "
            f"g + s({smooth.argument.operand}, by=g)."
        )
    return crossed


def _term_of_by(smooth: SmoothFactor, terms: Sequence[Term]) -> Expression:
    by = smooth.by
    assert by is not None
    for factor in (term[0] for term in terms if len(term) == 1):
        if factor == by or (by.whole_column and factor.whole_column == by.whole_column):
            return factor
    raise DataError(
        f"The curves of {smooth.text} are centred, so by= must name a factor that is a term too. "
        f"Write {by.text} + {smooth.text}."
    )


def _refuse_second_line(smooth: SmoothFactor, terms: Sequence[Term]) -> None:
    for first, *others in terms:
        is_line = first == smooth.argument and not others
        is_curve = isinstance(first, SmoothFactor) and first.argument == smooth.argument
        if is_line or (is_curve and first != smooth):
            raise DataError(
                f"{smooth.text} includes the straight line in {smooth.argument.text}, so "
                f"{first.text} repeats it. Keep one of the two."
            )

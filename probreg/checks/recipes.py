"""A recipe: some changes to the user's model, and some rows to leave out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from probreg.checks.faults.variables import Variable, terms_of
from probreg.design.response_scale import response_of
from probreg.design.terms import TermEncoder
from probreg.formula.expression import Expression, Term
from probreg.formula.smooths import KNOTS_IN_MEAN, SmoothFactor
from probreg.inference.estimates import Estimates
from probreg.tables.numeric_text import quoted
from probreg.variance.base import VarianceModel

Kind = Literal["scale", "log", "curve", "interaction", "intercept", "groups", "noise", "tails"]

SPLINE_DF = (4, 7)
"""The sizes of a curve that cannot choose its own: for a plain bend, and for a wave."""

_TERM_CHANGES = ("log", "curve", "interaction", "intercept")
MEAN_CHANGES = ("scale", *_TERM_CHANGES)


class Change(NamedTuple):
    """A recipe has one change at most of each kind and names."""

    kind: Kind
    names: tuple[str, ...] = ()
    """The variables that it concerns, or the column of groups."""
    form: Any = None
    """A natural spline's degrees of freedom; the variance model; the slope that varies by group."""


@dataclass(frozen=True)
class Recipe:
    changes: tuple[Change, ...] = ()
    left_out: tuple[int, ...] = ()
    """Positions among the rows that are searched."""

    def plus(self, *more: Change) -> Recipe:
        slots = {(change.kind, change.names): change for change in (*self.changes, *more)}
        return replace(self, changes=tuple(slots.values()))

    def less(self, *unwanted: Change) -> Recipe:
        return replace(self, changes=tuple(c for c in self.changes if c not in unwanted))

    def leaving_out(self, *rows: int) -> Recipe:
        return replace(self, left_out=tuple(sorted(rows)))

    def of_kind(self, *kinds: str) -> list[Change]:
        return [change for change in self.changes if change.kind in kinds]

    def find(self, kind: Kind, *names: str) -> Change | None:
        return next((c for c in self.changes if (c.kind, c.names) == (kind, names)), None)


def usual_method(model: Any) -> str:
    """The method that a model takes if none is given."""
    return str(replace(model, method=None).method)


@dataclass(frozen=True)
class Original:
    """The user's model, which turns a recipe into another model."""

    model: Any
    """A `LinearModel`. That makes fits, so it cannot be imported here."""
    estimates: Estimates
    variables: dict[str, Variable]

    def changed(self, recipe: Recipe) -> Any:
        model = self.model._with_student_noise() if recipe.find("tails") else self.model
        formula = f"{self._response(recipe)} ~ {self._terms(recipe)}"
        method = None if model.method == usual_method(model) else model.method
        variance = self.variance(recipe)
        return replace(model, formula=formula, variance=variance, intercept=True, method=method)

    def variance(self, recipe: Recipe) -> VarianceModel:
        noise = recipe.find("noise")
        variance: VarianceModel = noise.form if noise else self.estimates.variance
        return variance

    def takes_priors(self, recipe: Recipe) -> bool:
        is_gaussian = (
            self.estimates.density.is_gaussian and not self.estimates.design.censoring.columns
        )
        return is_gaussian and self.variance(recipe)._has_reml and not recipe.find("tails")

    def code(self, name: str, recipe: Recipe) -> str:
        """A quantity as Python in a formula, on the recipe's scale."""
        code = self.variables[name].code
        return f"np.log({code})" if recipe.find("log", name) else code

    def term(self, name: str, recipe: Recipe) -> str:
        """The same as a term of its own."""
        code = self.code(name, recipe)
        return f"I{code}" if code.startswith("(") else code

    def _response(self, recipe: Recipe) -> str:
        design = self.estimates.design
        if recipe.find("scale") and (response := response_of(design)):
            column = quoted(response.column)
            return column if response.transform else f"np.log({column})"
        encoder = design.response
        return str(encoder.terms) if isinstance(encoder, TermEncoder) else quoted(encoder.names[0])

    def _terms(self, recipe: Recipe) -> str:
        design = self.estimates.design
        own, sides = terms_of(design), (design.formula or "").split("~")
        is_kept = not (own.dot or recipe.of_kind(*_TERM_CHANGES, "groups"))
        if is_kept and len(sides) == 2:  # a tilde may also be in a name, or in Python
            return " ".join(sides[1].splitlines()).strip()
        terms = list(own.terms)
        for change in recipe.of_kind("interaction"):
            terms.append(tuple(self.variables[name].factors[0] for name in change.names))
        written = [self._written(term, terms, recipe) for term in terms]
        if not (own.intercept or recipe.find("intercept")):
            written.insert(0, "0")
        written += self._group_terms(recipe)
        return " + ".join(dict.fromkeys(written)) or "1"

    def _group_terms(self, recipe: Recipe) -> list[str]:
        """A slope joins the user's own term for those groups, if there is one."""
        own = self.estimates.design.groups
        written = [group.name for group in own]
        for _, (factor,), slope in recipe.of_kind("groups"):
            more = f" + {self.term(slope, recipe)}" if slope else ""
            if same := [j for j, group in enumerate(own) if group.factor == factor]:
                effects, _, labels = written[same[0]].rpartition(" | ")
                written[same[0]] = f"{effects}{more} | {labels}"
            else:
                written.append(f"(1{more} | {quoted(factor)})")
        return written

    def _written(self, term: Term, terms: list[Term], recipe: Recipe) -> str:
        if isinstance(term[0], SmoothFactor):
            return term[0].text
        return ":".join(self._factor(factor, term, terms, recipe) for factor in term)

    def _factor(self, factor: Expression, term: Term, terms: list[Term], recipe: Recipe) -> str:
        """A curve takes the place of all its variable's factors, as of a power series."""
        variable = next((v for v in self.variables.values() if factor in v.factors), None)
        if variable is None:
            return factor.text
        code, curve = self.code(variable.name, recipe), recipe.find("curve", variable.name)
        # A slope for each level would repeat the curve's own straight line, so each gets a curve.
        levels = getattr(self.estimates.design.mean, "levels", ())
        partners = [f for other in terms if {*other} & {*variable.factors} for f in other]
        is_by_level = any(partner.label in levels for partner in partners)
        if curve and (is_by_level or len(term) == 1):
            argument = code[1:-1] if code.startswith("(") else code
            if is_by_level or not self.takes_priors(recipe):
                return f"cr({argument}, df={curve.form})"
            # With a knot for most rows, a smooth of precise readings spends every one.
            is_plain = self.estimates.n_obs < 2 * KNOTS_IN_MEAN and curve.form == SPLINE_DF[0]
            return f"s({argument}, k={curve.form})" if is_plain else f"s({argument})"
        return code if recipe.find("log", variable.name) else factor.text

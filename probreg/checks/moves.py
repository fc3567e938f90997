"""The changes that are worth fitting next. The current fit's tests point to them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import mul

import numpy as np

from probreg.checks.candidates import variances_along
from probreg.checks.diagnosis import Diagnosis
from probreg.checks.faults.bend import bends
from probreg.checks.faults.outcome import LEVEL
from probreg.checks.faults.variables import Variable
from probreg.checks.recipes import SPLINE_DF, Change, Original, Recipe
from probreg.design.priors import Ridge
from probreg.design.response_scale import response_of
from probreg.errors import DataError
from probreg.tables.table import Table
from probreg.variance import ByGroup, Constant, Known, KnownPlusScatter, LogLinear
from probreg.variance.base import VarianceModel
from probreg.variance.known import error_bars

CHANGE_COST = 6
"""A change must earn this much deviance beyond BIC's price, as it is the best of several tried."""

_MOST_TRIED = 2
"""The variables, or pairs of them, that are tried at one step for each kind of change."""

_MANY_LEVELS = 20
"""An sd for each of more levels is slow to fit, so it is tried once, and not at every step."""


@dataclass(frozen=True)
class Moves:
    original: Original
    diagnosis: Diagnosis
    """Of the user's fit."""
    table: Table
    """All the fitted rows: a logarithm must exist beyond the sample too."""

    def starts(self) -> list[Recipe]:
        """The response on its other scale, with and without the logs of the predictors."""
        response = response_of(self.original.estimates.design)
        if not response or self._has_units or not self._is_positive(response.column):
            return []
        scale = Recipe().plus(Change("scale"))
        starts = [scale] if response.transform else [scale, scale.plus(*self.logs)]
        # Noise that had to be modelled on one scale may be constant on the other.
        plain = Change("noise", form=self._weighted())
        is_plain = plain.form == self.original.estimates.variance
        return starts if is_plain else [*starts, *(start.plus(plain) for start in starts)]

    @cached_property
    def logs(self) -> list[Change]:
        """The logarithm of each positive column that is in the mean as it stands."""
        if self.original.estimates.design.prior and self._has_units:
            return []
        names = [
            variable.name
            for variable in self.original.variables.values()
            if not variable.groups and [factor.source for factor in variable.factors] == [None]
        ]
        return [Change("log", (name,)) for name in names if self._is_positive(name)]

    def after(self, recipe: Recipe, current: Diagnosis) -> Iterator[Change]:
        yield from self._of_mean(recipe, current)
        yield from self._of_groups(recipe)
        yield from self.of_noise(recipe, current, is_last=False)

    def of_noise(self, recipe: Recipe, current: Diagnosis, *, is_last: bool) -> list[Change]:
        if not current.bad_are_few:  # it could only be discounting them
            return []
        variances = dict.fromkeys(self._variances(recipe, current, is_last))
        return [Change("noise", form=variance) for variance in variances]

    def one_for_each_variable(self, recipe: Recipe) -> list[Change]:
        """A log-linear noise along each of the mean's leading variables."""
        variables = [v for v in self.diagnosis.variables if v.factors][: 2 * _MOST_TRIED]
        lines = (self._line(variable, recipe) for variable in variables)
        return [Change("noise", form=self._weighted(LogLinear(line))) for line in lines]

    def _line(self, variable: Variable, recipe: Recipe) -> str:
        if variable.groups:
            return variable.factors[0].text
        return self.original.term(variable.name, recipe)

    def may_have_tails(self, current: Diagnosis) -> bool:
        """Whether Student noise is worth its slow fit. Skew would pull that off the mean."""
        is_seen = current.outcome("tails").p_value < LEVEL or len(current.bad)
        return bool(is_seen) and not current.is_lopsided

    def is_too_slow(self, recipe: Recipe) -> bool:
        """Student noise of a modelled scale takes seconds a fit, beside a factor of many levels."""
        has_both = recipe.of_kind("tails") and recipe.of_kind("noise")
        return bool(has_both) and any(map(_is_wide, self.diagnosis.variables))

    def _of_mean(self, recipe: Recipe, current: Diagnosis) -> Iterator[Change]:
        """Try the terms that would gain most in least squares, at the current weights."""
        tests = bends(current.rows.regression, current.variables)
        gains = [(test.df[0] * (test.statistic - 1), test) for test in tests]
        wanted: dict[int, dict[tuple[str, ...], None]] = {0: {}, 1: {}, 2: {}}
        for gain, test in sorted(gains, key=lambda pair: -pair[0]):
            names = tuple(variable.name for variable in test.variables)
            is_term = test.kind != "replicates" and set(names) <= set(self.original.variables)
            if is_term and gain > CHANGE_COST / 2:
                wanted[len(names)][names] = None
        if wanted[0]:
            yield Change("intercept")
        for names in self._leading(wanted[1]):
            yield from (change for change in self.logs if change.names == names)
            yield from (Change("curve", names, df) for df in SPLINE_DF)
        for names in self._leading(wanted[2]):
            yield Change("interaction", tuple(n for n in self.original.variables if n in names))

    def _leading(self, wanted: dict[tuple[str, ...], None]) -> Iterator[tuple[str, ...]]:
        return filter(self.diagnosis.bends_under_clusters, list(wanted)[:_MOST_TRIED])

    def _of_groups(self, recipe: Recipe) -> Iterator[Change]:
        """An effect for each group that the test of dependence names, and then a slope too."""
        found = self.diagnosis.dependence
        if not (found.alarm and found.column and self.original.takes_priors(recipe)):
            return
        if found.cause == "label":
            yield Change("groups", (found.column,))
        if found.cause == "slopes" or recipe.find("groups", found.column):
            quantities = [v for v in self.diagnosis.variables if v.factors and not v.groups]
            quantities.sort(key=lambda variable: variable.factors[0].label != found.slope)
            for variable in quantities[:_MOST_TRIED]:
                yield Change("groups", (found.column,), variable.name)

    def _variances(
        self, recipe: Recipe, current: Diagnosis, is_last: bool
    ) -> Iterator[VarianceModel]:
        """Heavy tails and skew flatter any variance model, so a test must see a shape too."""
        present, shapes = self.original.variance(recipe), current.noise_shapes
        known = self.original.variables
        seen = [shape for shape in shapes if shape.p_value < self._level]
        # Noise that is seen along the fitted mean alone is sought along the likeliest variables.
        named = [s.variable.name for s in shapes if s.variable and s.variable.name in known]
        variables = [known[name] for name in named[: len(seen)]]
        variables = [variable for variable in variables if is_last or not _is_wide(variable)]
        if isinstance(present, Known | KnownPlusScatter):
            groups = [v.factors[0].whole_column for v in variables[:_MOST_TRIED] if v.groups]
            for by in (None, *groups):
                yield KnownPlusScatter(present.sd, variance=present.variance, by=by)
            return
        for variance in self._along(variables, recipe):
            with suppress(DataError):  # not every pair of variance models can be multiplied
                yield self._weighted(variance)
                if _are_complementary(present, variance):
                    yield mul(present, variance)

    @property
    def _level(self) -> float:
        """In a series of lag-1 correlation ``r``, the residuals' squares have ``r^2``.

        That multiplies a chi-square, and so ``log p``, by about ``(1 + r^2) / (1 - r^2)``.
        """
        found = self.diagnosis.dependence
        r = found.statistic if found.alarm and found.cause == "neighbours" else 0
        return float(LEVEL ** ((1 + r**2) / max(1 - r**2, np.finfo(float).eps)))

    def _along(self, variables: list[Variable], recipe: Recipe) -> Iterator[VarianceModel]:
        original, design = self.original, self.original.estimates.design
        for variable in variables[:_MOST_TRIED]:
            line = self._line(variable, recipe)
            if variable.name in design.mean.columns:
                yield from variances_along(design, variable.name)
            if not variable.groups:
                yield LogLinear(line)
                yield LogLinear(
                    f"s({line})" if original.takes_priors(recipe) else f"cr({line}, df=3)"
                )
        lines = [self._line(variable, recipe) for variable in variables if not _is_wide(variable)]
        if len(lines) > 1:
            yield LogLinear(" + ".join(lines[: 2 * _MOST_TRIED]))

    def _weighted(self, *more: VarianceModel) -> VarianceModel:
        """Keep the user's weights, which no estimate can replace."""
        weights = [
            f
            for f in self.original.estimates.variance._factors
            if getattr(f, "_role", None) == "weights"
        ]
        return reduce(mul, [*weights, *more] or [Constant()])

    @property
    def _has_units(self) -> bool:
        """Whether the model states error bars or beliefs, which are in the columns' own units."""
        estimates = self.original.estimates
        has_beliefs = estimates.design.prior and not isinstance(estimates.design.prior, Ridge)
        return bool(has_beliefs or error_bars(estimates.variance))

    def _is_positive(self, column: str) -> bool:
        return bool(self.table.numbers(column).min() > 0)


def _are_complementary(*pair: VarianceModel) -> bool:
    """Whether one gives each level an sd, and the other a shape that the levels share."""
    shapes = [variance for variance in pair if not isinstance(variance, ByGroup)]
    return len(shapes) == 1 and shapes[0] != Constant() and not shapes[0]._has_priors


def _is_wide(variable: Variable) -> bool:
    return variable.groups is not None and variable.groups.size > _MANY_LEVELS

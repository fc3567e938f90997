"""The model check: seven tests, none of which waits for another's remedy.

A few bad rows can fake any other fault, or hide it. So they are found first, and the tests of the
mean and the noise are made without them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from probreg.arrays import Array
from probreg.checks.dependence import Dependence, added_p_value, curve_p_value, find_dependence
from probreg.checks.faults import bad_rows
from probreg.checks.faults.bend import Bend, bends, headline_bend, interaction_columns
from probreg.checks.faults.local_noise import with_local_noise
from probreg.checks.faults.moments import skew_test, tails_test
from probreg.checks.faults.noise_shape import NoiseShape, error_bars_test, noise_shapes
from probreg.checks.faults.outcome import LEAST_DF, LEVEL, Outcome, are_few
from probreg.checks.faults.regression import Regression
from probreg.checks.faults.variables import Variable, fitted_variable, variables_of
from probreg.checks.faults.varying import VaryingTest, varying_test
from probreg.checks.residuals import CheckedRows
from probreg.checks.screening import CHECKED_IN_FULL, sample_positions
from probreg.design.blocks import Block
from probreg.design.rows import Rows
from probreg.inference.estimates import Estimates
from probreg.inference.linear.leverage import mean_and_scale
from probreg.variance import Known, KnownPlusScatter

CHECKS = ("bend", "noise_shape", "influence", "skew", "tails", "outlier", "dependence")

_STAGES = {"bend": -2, "influence": -1, "tails": 2, "outlier": 4}
"""A fault can trip the checks of later stages. Within a stage, the smallest p-value leads."""


@dataclass(frozen=True)
class Diagnosis:
    """Each test is made when it is first asked for."""

    estimates: Estimates
    block: Block
    """The rows that are checked: all, or a sample."""
    fitted: Rows | None = None
    """All the rows, in their own order. Without them there is no test of dependence."""
    sample: Array | None = None
    """Where `block` is among those, if it is a sample."""
    names_rows: bool = True
    """False if what is said of it will outlive the rows, as in a saved file."""

    @classmethod
    def of(cls, estimates: Estimates, fitted: Rows) -> Diagnosis:
        block = fitted.block
        if len(block) <= CHECKED_IN_FULL:
            return cls(estimates, block, fitted)
        sample = sample_positions(estimates, block)
        return cls(estimates, block.unlabelled(sample), fitted, sample)

    @cached_property
    def rows(self) -> CheckedRows:
        return CheckedRows.of(self.estimates, self.block)

    @property
    def has_enough_rows(self) -> bool:
        return self.rows.regression.df >= LEAST_DF

    def outcome(self, name: str) -> Outcome:
        return getattr(self, name) if self.has_enough_rows else Outcome()

    @property
    def alarms(self) -> list[str]:
        """The headline first."""
        found = [name for name in CHECKS if self.outcome(name).alarm]
        stages = _STAGES | {"skew": 1 if self.is_lopsided else 3}
        return sorted(found, key=lambda name: (stages.get(name, 0), self.outcome(name).p_value))

    @property
    def is_lopsided(self) -> bool:
        """Skew lengthens a tail, and heavy tails lean by chance. The larger L-moment decides."""
        skew = self.outcome("skew")
        return skew.alarm and abs(skew.statistic) > self.tails.statistic

    @cached_property
    def variables(self) -> list[Variable]:
        """The mean's variables, those that move it most first, and then the fitted mean."""
        rows = self.rows
        centred = rows.mean - rows.mean.mean()
        ranked = sorted(rows.variables, key=lambda v: -np.float32(abs(v.standardised @ centred)))
        return ranked + fitted_variable(self.estimates, rows.mean, rows.variables)

    def positions(self, places: Array) -> Array:
        """Say where some of `rows` are among the fitted rows."""
        in_block = self.rows.order[places]
        return np.asarray(in_block if self.sample is None else self.sample[in_block])

    def labels(self, places: Array) -> list[object]:
        """Give the table's own labels for some of `rows`, in the table's order."""
        index = self.fitted.block.index if self.fitted else self.block.index
        return list(index[np.sort(self.positions(places))].tolist())

    # The rows

    @cached_property
    def clean(self) -> Regression:
        """The regression without the bad rows."""
        fitted, mean = self.rows.regression, self.rows.mean
        clean = bad_rows.without_bad_rows(fitted, self.variables, mean)
        if self.estimates.noise.size < 2 or self.estimates.density.discounts_outliers:
            return clean
        # A variance model can stretch to cover bad rows, so look again with the noise refitted
        # to the others. That refit is rough, so it counts only if a row is out by twice the limit.
        flat = replace(fitted, sd=np.full(fitted.n, fitted.sd.mean()))
        rest = bad_rows.without_bad_rows(flat, self.variables, mean, self._modelled_sd)
        if rest.kept.all():
            return clean
        rest = next(iter(with_local_noise(rest, self._modelled_sd)), rest)
        is_gross = np.abs(rest.t[~rest.kept]) > 2 * bad_rows.outlier_limit(rest)
        return rest if is_gross.any() else clean

    @property
    def _modelled_sd(self) -> Variable:
        return Variable("the modelled sd", self.rows.regression.sd)

    @cached_property
    def bad(self) -> Array:
        """The bad rows' places in `rows`, the worst first."""
        if not self.has_enough_rows:
            return np.empty(0, dtype=np.intp)
        places = np.flatnonzero(~self.clean.kept)
        return places[np.argsort(-np.abs(self.clean.t[places]).round(6), kind="stable")]

    @property
    def bad_are_few(self) -> bool:
        """Whether they are exceptions. So many that they are not may be another fault's doing."""
        return are_few(len(self.bad), len(self.block))

    @cached_property
    def influence(self) -> Outcome:
        """The statistic is Cook's distance: of the bad rows together, or else the largest."""
        clean = self.clean
        row = self.bad[0] if len(self.bad) else np.argmax(clean.cooks_distance.round(9))
        full = clean.keeping(self.rows.regression.kept)
        moved = full.residuals - clean.residuals
        together = moved @ moved / full.span.rank / full.variance
        distance = float(max(together, *clean.cooks_distance[[row, *self.bad]]))
        p = float(bad_rows.tail_probability(clean, clean.t[row]))
        return Outcome(statistic=distance, p_value=p, alarm=bool(len(self.bad) and distance > 1))

    @cached_property
    def outlier(self) -> Outcome:
        """The statistic is the largest studentized residual of a bad row, or else of any."""
        clean = self.clean
        t = float(clean.t[self.bad[0]] if len(self.bad) else max(clean.t, key=abs))
        p = min(len(clean.t) * float(bad_rows.tail_probability(clean, t)), 1.0)
        is_far = abs(t) > bad_rows.outlier_limit(clean) or not self.influence.alarm
        return Outcome(statistic=t, p_value=p, alarm=bool(len(self.bad) and is_far))

    @cached_property
    def dependence(self) -> Dependence:
        if self.fitted is None:
            return Dependence()
        return find_dependence(self.estimates, self.fitted.block, self.fitted.whole_table)

    # The mean

    @cached_property
    def bends(self) -> list[Bend]:
        if not self.bad_are_few:
            found = bends(self.rows.regression, self.variables)
            if headline_bend(found).alarm:
                return found
        return bends(self.clean, self.variables)

    @cached_property
    def bend(self) -> Bend:
        """Dependent rows wander off any line, so a bend must show under their clusters too."""
        bend = headline_bend(self.bends)
        if not (bend.alarm and self.dependence.alarm):
            return bend
        tests = [test for test in self.bends if test.alarm and test.kind != "replicates"]
        names = dict.fromkeys(tuple(v.name for v in test.variables) for test in tests)
        return replace(bend, alarm=any(map(self.bends_under_clusters, names)))

    def bends_under_clusters(self, names: tuple[str, ...]) -> bool:
        """Whether a curve in a variable, or two variables' interaction, survives dependence."""
        if self.fitted is None or not self.dependence.alarm or not names:
            return True
        block, variables = self.fitted.block, [self._in_own_order[name] for name in names]
        if len(variables) == 1:
            p = curve_p_value(self.estimates, block, self.dependence, variables[0].values)
        else:
            columns = interaction_columns(*variables)
            p = added_p_value(self.estimates, block, self.dependence, columns)
        return p < LEVEL

    @cached_property
    def _in_own_order(self) -> dict[str, Variable]:
        assert self.fitted is not None
        estimates, block = self.estimates, self.fitted.block
        variables = variables_of(estimates, block, np.arange(len(block)))
        variables += fitted_variable(estimates, mean_and_scale(estimates, block)[0], variables)
        return {variable.name: variable for variable in variables}

    # The noise

    @cached_property
    def noise_shapes(self) -> list[NoiseShape]:
        estimates, variables = self.estimates, self.variables
        features = self.rows.features(estimates)
        gradient = estimates.noise.gradient(estimates.uncertainty.theta, features)
        if set(estimates.design.noise.numeric) - set(estimates.design.mean.columns):
            sd = self._modelled_sd
            variables = [*variables, replace(sd, values=np.log(sd.values))]
        return noise_shapes(self.clean, variables, gradient)

    @cached_property
    def noise_shape(self) -> NoiseShape:
        if isinstance(self.estimates.variance, Known | KnownPlusScatter):
            test = error_bars_test(self.clean)
            has_scatter = self.estimates.noise.size  # which is fitted to make up any shortfall
            if test.alarm and not (has_scatter and test.effect > 0):
                return test
        shape = next(iter(self.noise_shapes), NoiseShape())
        if shape.alarm and self.estimates.noise.is_constant and self.varying.p_value > LEVEL:
            return replace(shape, p_value=self.varying.p_value, alarm=False)
        return shape

    @cached_property
    def varying(self) -> VaryingTest:
        """Whether constant noise will do. It is slow, but neither skew nor a bend can trip it."""
        return self.varying_along([])

    def varying_along(self, more: list[Variable]) -> VaryingTest:
        """A few bad rows are pulled in. So many rows that they would be slow to find hide none."""
        rows, is_searched = self.rows, len(self.block) <= CHECKED_IN_FULL
        has_exceptions = is_searched and len(self.bad) and self.bad_are_few
        regression = bad_rows.pulled_in(self.clean) if has_exceptions else rows.regression
        return varying_test(regression, rows.variables + more, rows.mean)

    @cached_property
    def _z(self) -> Array:
        """Every row's residual, with the bad ones held at the limit, so that none decides."""
        clean = self.clean
        limit = bad_rows.outlier_limit(clean)
        z = np.clip(clean.z[clean.informative | ~clean.kept], -limit, limit)
        return z if clean.e[clean.kept].any() else z[:0]  # the others fit exactly

    @cached_property
    def skew(self) -> Outcome:
        return skew_test(self._z)

    @cached_property
    def tails(self) -> Outcome:
        return tails_test(self._z)

"""The model check: every test in turn, each made with the faults before it set aside."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from probreg.arrays import Array, Mask
from probreg.checks.faults import bad_rows
from probreg.checks.faults.bend import Bend, bends, headline_bend
from probreg.checks.faults.local_noise import with_local_noise
from probreg.checks.faults.moments import skew_test, tails_test
from probreg.checks.faults.noise_shape import (
    NoiseShape,
    error_bars_test,
    leading_shape,
)
from probreg.checks.faults.outcome import ALPHA, LEAST_DF, Outcome
from probreg.checks.faults.regression import Regression
from probreg.checks.faults.variables import Variable, fitted_variable, terms_of
from probreg.checks.mending import Mending, mend
from probreg.checks.residuals import CheckedRows
from probreg.design.blocks import Block
from probreg.inference.estimates import Estimates

CHECKS = ("bend", "noise_shape", "influence", "skew", "tails", "outlier")
"""In the order in which they make the headline: a fault can trip the checks after its own."""

_FEW_ROWS = 3
"""More far rows than this are the tails of the noise, and no longer exceptions to it."""

_FEW_SHARE = 0.15
"""A bend that goes when more than this share of the rows do is a bend all the same."""

_SUGGESTIVE = 0.05
"""The level at which a second look confirms an alarm."""

_BEYOND_DOUBT = 1e-6
"""A bend with a p-value below this needs no second look."""

_FITTED_THROUGH = 0.95
"""A curve would pass through a bad row of this leverage. A weak bend then waits for that row."""

_GROSS = 1.75
"""At this many times the limit for an outlier, a row is bad whatever the noise is doing."""

_ROWS_PER_PARAMETER = 6
"""A variance model with fewer rows for each parameter cannot be judged without some of them."""

_SKEW_PER_KURTOSIS = 1.5
"""Skewed noise has more than this much L-skewness for its excess of L-kurtosis."""

_STEERED_SDS = 0.5
"""Rows steer a fit together if they move its means by this many sds, in root mean square."""


@dataclass(frozen=True)
class Diagnosis:
    """Each check is made when it is first asked for.

    They work on a series of regressions, each made from the one before:

        rows.regression   every row, with the fit's own mean and noise
        _unmended         without the bad rows, for the test of a bend
        full              every row again, with the terms that mend any bend
        clean             without the bad rows, for the noise's shape and the outliers
        _reweighted       with the noise refitted if its shape is wrong, for skew and tails
    """

    estimates: Estimates
    block: Block
    names_rows: bool = True
    """False if what is said of it will outlive the rows, as in a saved file."""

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
        found = [name for name in CHECKS if self.outcome(name).alarm]
        has_slight_skew = "skew" in found and self.skew.p_value > _BEYOND_DOUBT
        if self.has_gross_rows and ("noise_shape" in found or has_slight_skew):
            return sorted(found, key=lambda name: name not in ("bend", "influence", "outlier"))
        return found

    @property
    def headline(self) -> str | None:
        """A bend is the headline whatever else is wrong, so nothing more is checked."""
        return "bend" if self.outcome("bend").alarm else next(iter(self.alarms), None)

    @cached_property
    def variables(self) -> list[Variable]:
        """The mean's variables, those that move it most first, and then the fitted mean."""
        rows = self.rows
        centred = rows.mean - rows.mean.mean()
        ranked = sorted(rows.variables, key=lambda v: -np.float32(abs(v.standardised @ centred)))
        return ranked + fitted_variable(self.estimates, rows.mean, rows.variables)

    @cached_property
    def _modelled_sd(self) -> Variable:
        return Variable("the modelled sd", self.rows.regression.sd)

    @cached_property
    def _unmended(self) -> Regression:
        """Without the bad rows. A fitted noise that has stretched to cover some is set aside."""
        fitted = self.rows.regression
        if not self._noise_can_stretch:
            return self._without_bad_rows(fitted)
        flat = replace(fitted, sd=np.full(fitted.n, fitted.sd.mean()))
        clean = bad_rows.without_bad_rows(flat, self.variables, self.rows.mean, self._modelled_sd)
        if not clean.kept.all():
            clean = _with_best_noise(clean, self._modelled_sd)
            is_gross = np.abs(clean.t) > _GROSS * bad_rows.outlier_limit(clean)
            if (is_gross & ~clean.kept).any():
                return clean
        return self._without_bad_rows(fitted)

    @property
    def _noise_can_stretch(self) -> bool:
        noise, density = self.estimates.noise, self.estimates.density
        has_rows_to_refit = self.rows.regression.df >= _ROWS_PER_PARAMETER * noise.size
        return noise.size > 1 and has_rows_to_refit and not density.discounts_outliers

    # The mean

    @cached_property
    def _bend_test(self) -> tuple[Bend, Regression]:
        """Test without the bad rows, which can both fake a bend and hide one."""
        clean = self._unmended
        full = clean.keeping(self.rows.regression.kept)
        left_out = full.n - clean.n
        if left_out > max(_FEW_SHARE * full.n, 1) and (bend := self._bend_in(full)).alarm:
            mended = mend(full, self.variables, terms_of(self.estimates.design)).regression
            if full.n - self._without_bad_rows(mended).n < left_out / 2:
                return bend, full
        bend = self._bend_in(clean)
        if left_out and bend.alarm and bend.p_value > _BEYOND_DOUBT:
            mended = mend(clean, self.variables, terms_of(self.estimates.design)).regression
            if (mended.leverage[~clean.kept] > _FITTED_THROUGH).any():
                return replace(bend, alarm=False), clean
        return bend, clean

    def _bend_in(self, regression: Regression) -> Bend:
        """A few very noisy rows can fake a weak bend, so it must show at better weights too."""
        bend = headline_bend(bends(regression, self.variables))
        if not bend.alarm or bend.p_value < _BEYOND_DOUBT:
            return bend
        shape = leading_shape(regression, self.variables)
        if shape.alarm and shape.variable:
            refit = _with_best_noise(regression, shape.variable)
            again = headline_bend(bends(refit, self.variables))
            return bend if again.p_value < _SUGGESTIVE else again
        return bend

    @cached_property
    def bend(self) -> Bend:
        return self._bend_test[0]

    @cached_property
    def mending(self) -> Mending:
        regression = self._bend_test[1]
        if not self.bend.alarm:
            return Mending(changes=(), regression=regression, suffices=True)
        return mend(regression, self.variables, terms_of(self.estimates.design), self.rows.mean)

    @cached_property
    def full(self) -> Regression:
        """Of every row, with the mean mended."""
        if self._unmended.kept.all() and not self.mending.changes:
            return self._unmended
        return self.mending.regression.keeping(self.rows.regression.kept)

    # The rows

    def _without_bad_rows(self, full: Regression) -> Regression:
        return bad_rows.without_bad_rows(full, self.variables, self.rows.mean)

    @cached_property
    def clean(self) -> Regression:
        """With the mean mended, and without the rows that are far out for a normal noise."""
        return self._without_bad_rows(self.full) if self.bend.alarm else self.mending.regression

    @cached_property
    def is_bad(self) -> Mask:
        """The far rows, but for those that skewed noise accounts for."""
        far = ~self.clean.kept
        if self.skew.alarm:
            along = np.sign(self.skew.statistic) * self._reweighted.t
            far &= (along < 0) | (along > self._skewed_limit) | bad_rows.steers(self.clean)
        return far

    @property
    def _skewed_limit(self) -> float:
        """The limit for an outlier in an exponential tail."""
        return float(np.log(len(self.block) / ALPHA))

    @cached_property
    def bad(self) -> Array:
        """The bad rows' places in `rows`, the worst first."""
        if not self.has_enough_rows:
            return np.empty(0, dtype=np.intp)
        places = np.flatnonzero(self.is_bad)
        return places[np.argsort(-np.abs(self.clean.t[places]).round(6), kind="stable")]

    @property
    def has_many_bad_rows(self) -> bool:
        return len(self.bad) > _FEW_ROWS

    @property
    def has_gross_rows(self) -> bool:
        """Whether a few rows are further out than any shape of the noise could explain."""
        if not len(self.bad) or (self.has_many_bad_rows and not self.influence.alarm):
            return False
        return bool(abs(self.clean.t[self.bad[0]]) > _GROSS * bad_rows.outlier_limit(self.clean))

    @cached_property
    def influence(self) -> Outcome:
        """The statistic is Cook's distance: of the bad rows together, or else the largest."""
        clean, full = self.clean, self.full
        if not self.is_bad.any():
            row = np.argmax(full.cooks_distance.round(9))
            p = bad_rows.tail_probability(full, self._reweighted.t[row])
            return Outcome(statistic=float(full.cooks_distance[row]), p_value=float(p))
        moved = full.residuals - full.keeping(~self.is_bad).residuals
        distance = float(moved @ moved / full.span.rank / full.variance)
        is_large = np.square(moved[clean.kept]).mean() > _STEERED_SDS**2 * clean.variance
        one_steers = bad_rows.steers(clean) & self.is_bad
        alone = one_steers.any() and (distance > 1 or not self.has_many_bad_rows)
        return Outcome(
            statistic=max(distance, clean.cooks_distance[self.bad].max()),
            p_value=float(bad_rows.tail_probability(clean, clean.t[self.bad[0]])),
            alarm=bool(alone or (distance > 1 and is_large)),
        )

    @cached_property
    def outlier(self) -> Outcome:
        """The statistic is the largest studentized residual of a bad row, or else of any."""
        regression = self.clean if self.is_bad.any() else self._reweighted
        t = regression.t[self.bad[0]] if self.is_bad.any() else max(regression.t, key=abs)
        p = min(len(regression.t) * float(bad_rows.tail_probability(regression, t)), 1.0)
        alarm = self.is_bad.any() and (p < ALPHA or not self.influence.alarm)
        return Outcome(statistic=float(t), p_value=p, alarm=bool(alarm))

    # The noise

    @cached_property
    def noise_shape(self) -> NoiseShape:
        estimates, noise = self.estimates, self.estimates.noise
        if not noise.size and (test := error_bars_test(self.clean)).alarm:
            return test
        gradient = noise.gradient(estimates.uncertainty.theta, self.rows.features(estimates))
        variables = self.variables
        if set(estimates.design.noise.numeric) - set(estimates.design.mean.columns):
            variables = [
                *variables,
                replace(self._modelled_sd, values=np.log(self._modelled_sd.values)),
            ]
        shape = leading_shape(self.clean, variables, gradient)
        return replace(shape, alarm=True) if self._makes_the_tails(shape) else shape

    def _makes_the_tails(self, shape: NoiseShape) -> bool:
        """Whether a shape that is too weak to alarm alone is why the tails look heavy."""
        if shape.alarm or not (shape.variable and shape.p_value < _SUGGESTIVE):
            return False
        fits = self.clean, _with_best_noise(self.clean, shape.variable)
        before, after = (tails_test(fit.z[fit.informative]) for fit in fits)
        return before.alarm and not after.alarm

    @cached_property
    def _reweighted(self) -> Regression:
        """`clean`, with its noise refitted if that has the wrong shape."""
        shape = self.noise_shape
        if not (shape.alarm and shape.variable):
            return self.clean
        return _with_best_noise(self.clean, shape.variable)

    @cached_property
    def _skew_and_tails(self) -> tuple[Outcome, Outcome]:
        """Far rows all on one side are no skew. Skew also lengthens the tails, so one is chosen."""
        regression = self._reweighted
        sound = regression.z[regression.informative]
        every = regression.z[regression.informative | ~regression.kept]
        skew, of_every = skew_test(sound), skew_test(every)
        lean_alike = skew.p_value < _SUGGESTIVE and skew.statistic * of_every.statistic > 0
        is_one_tail = np.abs(every).max(initial=0) < _GROSS * self._skewed_limit
        if of_every.alarm and lean_alike and is_one_tail and len(every) > len(sound) + 1:
            skew = of_every
        tails = tails_test(every if len(every) - len(sound) > _FEW_ROWS else sound)
        is_lopsided = abs(skew.statistic) > _SKEW_PER_KURTOSIS * tails_test(sound).statistic
        is_skew = skew.alarm and (is_lopsided or not tails.alarm or self._logs_are_normal())
        is_heavy = tails.alarm and not is_skew and not self.noise_shape.alarm
        return replace(skew, alarm=is_skew), replace(tails, alarm=is_heavy)

    @cached_property
    def z_of_logs(self) -> Array | None:
        """The standardised residuals of the response's logarithm, if it has one."""
        y = self.block.y[self.rows.order]
        if y.min() <= 0:
            return None
        logged = replace(self.clean, y=np.log(y), sd=np.ones(len(y)))
        return np.asarray(logged.z[logged.informative])

    def _logs_are_normal(self) -> bool:
        """Logarithms shorten one tail alone, so if they mend both faults, the fault was skew."""
        z = self.z_of_logs
        return z is not None and not (skew_test(z).alarm or tails_test(z).alarm)

    @property
    def skew(self) -> Outcome:
        return self._skew_and_tails[0]

    @property
    def tails(self) -> Outcome:
        """Rows that steer the fit are no tail, unless the rest have one too."""
        tails = self._skew_and_tails[1]
        if tails.alarm and self.influence.alarm:
            return tails_test(self.clean.z[self.clean.informative])
        return tails


def _with_best_noise(regression: Regression, variable: Variable) -> Regression:
    """Refit the noise along a variable, if that beats the noise that it has."""
    return next(iter(with_local_noise(regression, variable)), regression)

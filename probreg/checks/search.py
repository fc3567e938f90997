"""The search for a better model. Every remedy is a model that was fitted, and won.

    score = -2 (loglik + log Jacobian) + k log(n) n / (n - k - 1) + cost * changes

That is BIC, with AICc's correction for few rows, and a price on each change to the user's model.
The search takes the moves that lower the score, the best first, until none does.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter, itemgetter, methodcaller
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from probreg.arrays import Array
from probreg.checks.cautions import n_collapsed
from probreg.checks.diagnosis import Diagnosis
from probreg.checks.faults.outcome import ALPHA, LEAST_DF, LEAST_EFFECT, LEVEL, are_few
from probreg.checks.moves import CHANGE_COST, Moves
from probreg.checks.recipes import SPLINE_DF, Change, Original, Recipe
from probreg.checks.screening import sample_positions
from probreg.design.response_scale import response_of
from probreg.design.rows import Rows
from probreg.errors import ProbregError, collected_warnings
from probreg.inference.estimates import Estimates
from probreg.inference.linear.leverage import mean_and_scale
from probreg.inference.response_sums import log_jacobian
from probreg.progress import progress
from probreg.tables.columns import Column
from probreg.tables.reading import LazyColumns
from probreg.tables.table import Table

Step: TypeAlias = Callable[[Recipe], Recipe]


@dataclass(frozen=True)
class Trial:
    """A recipe, fitted to the rows that are searched."""

    recipe: Recipe
    model: Any
    fit: Any
    """A `Fit`, which is above this layer."""
    kept: Array
    """The positions of its rows among those that are searched."""
    log_jacobian: float
    """What puts its log-likelihood on the scale of the user's response."""
    score: float

    @property
    def estimates(self) -> Estimates:
        estimates: Estimates = self.fit._estimates
        return estimates

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis(self.estimates, self.fit._rows.block)

    def rows_at(self, places: Array) -> tuple[int, ...]:
        return tuple(self.kept[self.diagnosis.positions(places)].tolist())

    @property
    def bad_rows(self) -> tuple[int, ...]:
        return self.rows_at(self.diagnosis.bad)


@dataclass(frozen=True)
class Advice:
    best: Trial
    own: Trial
    """The user's model, without the rows that `best` leaves out."""
    in_own_units: Trial | None
    """The best model of the user's response, if `best` takes it on another scale."""
    keeping: Trial | None
    """A fit to every row, if `best` leaves some out."""
    distance: float
    """Of the furthest of those, in sds from the fit to the others."""
    rested: Change | None
    """A curve or an interaction that was given up, as it rested on one of those rows."""
    sample: Array
    """The positions of the rows that were searched, among the fitted rows."""

    @property
    def is_better(self) -> bool:
        return self.best.recipe != Recipe()

    def left_out(self, trial: Trial) -> Array:
        """The positions among the fitted rows."""
        return np.sort(self.sample[list(trial.recipe.left_out)])


def advise(model: Any, diagnosis: Diagnosis) -> Advice | None:
    """Search from the user's `model`. None if there are too few rows to judge one by."""
    if not diagnosis.has_enough_rows:
        return None
    with progress("Searching", "models") as bar, collected_warnings(), np.errstate(all="ignore"):
        return _Search(model, diagnosis, bar.update).advice()


def mended_fit(advice: Advice, diagnosis: Diagnosis) -> Any:
    """Fit the winner to all the rows that it keeps, as the printed code does."""
    assert diagnosis.fitted is not None
    table = diagnosis.fitted.whole_table
    if len(left_out := advice.left_out(advice.best)):
        kept = np.delete(np.arange(len(table)), left_out)
        readers = {name: partial(_taken, table, kept, name) for name in table.columns}
        table = replace(table.take(kept, ()), columns=LazyColumns(readers))
    return advice.best.model.fit(table)


def _taken(table: Table, kept: Array, name: str) -> Column:
    return table.take(kept, [name]).columns[name]


def _best(trials: Iterable[Trial | None]) -> Trial | None:
    return min(filter(None, trials), key=attrgetter("score"), default=None)


class _Search:
    def __init__(self, model: Any, diagnosis: Diagnosis, count: Callable[[], object]) -> None:
        assert diagnosis.fitted is not None
        estimates, rows = diagnosis.estimates, diagnosis.fitted
        self.diagnosis, self.count = diagnosis, count
        self.original = Original(model, estimates, {v.name: v for v in diagnosis.rows.variables})
        self.moves = Moves(self.original, diagnosis, rows.table)
        drawn = diagnosis.sample
        self.sample = sample_positions(estimates, rows.block) if drawn is None else drawn
        self.block = rows.block.unlabelled(self.sample)
        self.table = self._searched_table(rows)
        self.fits: dict[tuple[str, tuple[int, ...]], Any] = {}

    def _searched_table(self, rows: Rows) -> Table:
        found = self.diagnosis.dependence
        labels = [found.column] if found.cause == "label" and found.column else []
        return rows.whole_table.take(
            self.sample, [*self.diagnosis.estimates.design.columns, *labels]
        )

    def advice(self) -> Advice | None:
        steering = self._steering_rows()
        if not (leaders := self._leaders(steering)):
            return None
        if (unexplained := self._unexplained(steering, leaders[0])) != steering:
            steering, leaders = unexplained, self._leaders(unexplained) or leaders
        row, rested = self._lone_support(leaders[0])
        if rested:
            leaders = self._leaders((*steering, *row)) or leaders
        best, *others = leaders
        if not (own := self.trial(Recipe(left_out=best.recipe.left_out))):
            return None
        return Advice(
            best=best,
            own=own,
            in_own_units=others[0] if others and best.recipe.find("scale") else None,
            keeping=self._keeping(best) if best.recipe.left_out else None,
            distance=self._distance(best),
            rested=rested,
            sample=self.sample,
        )

    # The climb

    def _leaders(self, left_out: tuple[int, ...]) -> list[Trial]:
        """Climb on each scale of the response, and rank the tops.

        One climb would not do: a variance model that imitates logs, once taken, bars them. The
        terms and the noise that won on one scale are then tried on the other.
        """
        base = Recipe(left_out=left_out)
        tops = [self._top(start, base) for start in self._under_logs(base)]
        return sorted((self._or_as_in(top, tops, base) for top in tops), key=attrgetter("score"))

    def _top(self, start: Trial, base: Recipe) -> Trial:
        return self._answering_alarm(self._with_tails(self._climb(start, self._steps, base), base))

    def _under_logs(self, base: Recipe) -> list[Trial]:
        """The best fit on each scale that takes nothing but logarithms."""
        other = _best(self.trial(base.plus(*start.changes)) for start in self.moves.starts())
        starts = filter(None, [self.trial(base), other])
        return [self._climb(start, self._logs, base) for start in starts]

    def _or_as_in(self, top: Trial, tops: list[Trial], base: Recipe) -> Trial:
        scale = top.recipe.of_kind("scale")
        crossed = (other.recipe.less(Change("scale")).plus(*scale) for other in tops)
        best = _best([top, *map(self.trial, crossed)]) or top
        return top if best is top else self._top(best, base)

    def _with_tails(self, top: Trial, base: Recipe) -> Trial:
        """Try Student noise last, as it is slow: beside what may stand in for it, or instead."""
        recipes = [top.recipe, top.recipe.less(*top.recipe.of_kind("noise"))]
        recipes += [replace(recipe, left_out=base.left_out) for recipe in recipes]
        trials = filter(None, map(self.trial, dict.fromkeys(recipes)))
        heavy = [t.recipe for t in trials if self.moves.may_have_tails(t.diagnosis)]
        best = _best([top, *map(self._with_student_noise, heavy)]) or top
        return top if best is top else self._climb(best, self._steps, base)

    def _with_student_noise(self, recipe: Recipe) -> Trial | None:
        """Smooths become natural splines, whose size is yet to be chosen."""
        curves = recipe.of_kind("curve")
        sized = (recipe.plus(*(curve._replace(form=df) for curve in curves)) for df in SPLINE_DF)
        return _best(self.trial(each.plus(Change("tails"))) for each in sized)

    def _answering_alarm(self, best: Trial) -> Trial:
        """An alarm about a noise that has no shape yet is answered, whatever the score says."""
        if best.estimates.density.n_censored and len(best.estimates.parameters) == 1:
            return self._by_likelihood_ratio(best)
        if best.estimates.noise.size > 1 or not best.diagnosis.outcome("noise_shape").alarm:
            return best
        if self.diagnosis.dependence.alarm:  # which trips that test too
            return best
        changes = self.moves.of_noise(best.recipe, best.diagnosis, is_last=True)
        # Heavy tails, or new terms, may only have stood in for a noise that had not been tried.
        plain = replace(best.recipe, changes=tuple(best.recipe.of_kind("scale")))
        instead = _best(self.trial(plain.plus(change)) for change in changes)
        if instead and instead.score < best.score:
            return instead
        recipes = [best.recipe.plus(change) for change in changes]
        recipes = [r.less(*r.of_kind("tails")) if self.moves.is_too_slow(r) else r for r in recipes]
        trials = filter(None, map(self.trial, recipes))
        answers = (t for t in trials if t.score < best.score or not t.diagnosis.noise_shape.alarm)
        return _best(answers) or best

    def _by_likelihood_ratio(self, plain: Trial) -> Trial:
        """Censoring blinds the tests of the noise, so likelihood ratios take their place."""
        changes = self.moves.one_for_each_variable(plain.recipe)
        tested = [(self.trial(plain.recipe.plus(c)), float(len(changes))) for c in changes]
        if not plain.diagnosis.is_lopsided:  # normal tails are on the boundary, which halves p
            tested.append((self._with_student_noise(plain.recipe), 1 / 2))

        def p_value(rival: Trial, n_tests: float) -> float:
            ratio = 2 * (rival.estimates.loglik - plain.estimates.loglik)
            df = max(rival.estimates.n_params - plain.estimates.n_params, 1)
            matters = ratio > LEAST_EFFECT**2 * len(plain.kept)
            return n_tests * float(special.chdtrc(df, ratio)) if matters else 1.0

        p_values = [(p_value(rival, n_tests), rival) for rival, n_tests in tested if rival]
        return min([(LEVEL, plain), *p_values], key=itemgetter(0))[1]

    def _climb(self, trial: Trial, steps: Callable[[Trial], Iterable[Step]], base: Recipe) -> Trial:
        """Step forward while that helps, and else try undoing a step. `base`'s rows stay out."""
        while True:
            further = self._round(trial, steps(trial))
            if further is trial:
                further = self._round(trial, self._undoings(trial.recipe, base))
            if further is trial:
                return trial
            trial = further

    def _round(self, trial: Trial, steps: Iterable[Step]) -> Trial:
        """Try every step. Take the best, and then each other that helped, if it still does."""
        tried = [(self.trial(step(trial.recipe)), step) for step in steps]
        helpful = [(t.score, step) for t, step in tried if t and self._beats(t, trial)]
        for _, step in sorted(helpful, key=itemgetter(0)):
            if (further := self.trial(step(trial.recipe))) and self._beats(further, trial):
                trial = further
        return trial

    def _steps(self, trial: Trial) -> Iterator[Step]:
        if trial.diagnosis.has_enough_rows:
            yield from (
                methodcaller("plus", c) for c in self.moves.after(trial.recipe, trial.diagnosis)
            )
            yield methodcaller("leaving_out", *trial.recipe.left_out, *self._strays(trial))

    def _logs(self, _: Trial) -> list[Step]:
        return [methodcaller("plus", change) for change in self.moves.logs]

    def _undoings(self, recipe: Recipe, base: Recipe) -> Iterator[Step]:
        yield from (methodcaller("less", c) for c in recipe.changes if c.kind != "scale")
        yield methodcaller("leaving_out", *base.left_out)

    def _strays(self, trial: Trial) -> tuple[int, ...]:
        """The bad rows that steer, or that not even exponential tails would put so far out."""
        diagnosis = trial.diagnosis
        decay = 1 if diagnosis.is_lopsided else math.sqrt(2)  # of one such tail, or of two
        limit = math.log(self.diagnosis.estimates.n_obs / ALPHA) / decay
        is_stray = np.abs(diagnosis.clean.t[diagnosis.bad]) > limit
        return trial.rows_at(diagnosis.bad[is_stray | diagnosis.influence.alarm])

    # Rows that are set aside whatever the score. It would rather bend a curve to them, and
    # Student noise does not resist a row of high leverage.

    def _steering_rows(self) -> tuple[int, ...]:
        """Find the rows that steer the user's fit, and also the best under logs alone."""
        own = self.trial(Recipe())
        if not (own and own.diagnosis.outcome("influence").alarm):
            return ()
        logs = _best(self._under_logs(Recipe())) or own
        if not logs.diagnosis.outcome("influence").alarm:
            return ()
        rows = tuple(row for row in own.bad_rows if row in logs.bad_rows)
        return rows if are_few(len(rows), len(self.table)) else ()

    def _unexplained(self, rows: tuple[int, ...], best: Trial) -> tuple[int, ...]:
        """Keep those that are still bad under the model that the other rows chose."""
        whole = self.trial(replace(best.recipe, left_out=()))
        return tuple(row for row in rows if row in whole.bad_rows) if rows and whole else rows

    def _lone_support(self, best: Trial) -> tuple[tuple[int, ...], Change | None]:
        """Find a curve or an interaction that loses once a row of Cook's distance above 1 goes."""
        for change in best.recipe.of_kind("curve", "interaction"):
            if not (plain := self.trial(best.recipe.less(change))):
                continue
            distances = plain.diagnosis.rows.regression.cooks_distance
            if distances.max() <= 1:
                continue
            row = plain.rows_at(np.array([distances.argmax()]))
            left_out = (*best.recipe.left_out, *row)
            rivals = [self.trial(replace(t.recipe, left_out=left_out)) for t in (plain, best)]
            if rivals[0] and _best(rivals) is rivals[0]:
                return row, change
        return (), None

    def _keeping(self, best: Trial) -> Trial | None:
        """The winner on every row, with Student noise if it can have that."""
        whole = best.recipe.leaving_out()
        student = None if best.diagnosis.is_lopsided else self._with_student_noise(whole)
        return student or self.trial(whole)

    def _distance(self, best: Trial) -> float:
        """Judge by the winner's mean, and by the user's noise, which has not stretched to them."""
        recipe = best.recipe.less(*best.recipe.of_kind("noise", "tails"))
        whole = best.recipe.left_out and self.trial(replace(recipe, left_out=()))
        if not whole:
            return np.nan
        is_out = np.isin(whole.diagnosis.rows.order, best.recipe.left_out)
        return float(np.abs(whole.diagnosis.rows.regression.keeping(~is_out).t[is_out]).max())

    # One fit

    def trial(self, recipe: Recipe) -> Trial | None:
        """Fit and score a recipe. None if it cannot be fitted, or the fit is unsound."""
        if self.moves.is_too_slow(recipe):
            return None
        kept = np.delete(np.arange(len(self.table)), recipe.left_out)
        try:
            model = self.original.changed(recipe)
        except ProbregError:
            return None
        key = repr(model), recipe.left_out
        if key not in self.fits:
            self.fits[key] = self._fit(model, kept, is_own=not recipe.changes)
        if not (fit := self.fits[key]):
            return None
        estimates, own = fit._estimates, self.diagnosis.estimates
        jacobian = log_jacobian(response_of(estimates.design), fit._rows.block)
        jacobian -= log_jacobian(response_of(own.design), self.block.unlabelled(kept))
        score = -2 * (estimates.loglik + jacobian) + self._price(recipe, estimates.n_params)
        return Trial(recipe, model, fit, kept, jacobian, score)

    def _fit(self, model: Any, kept: Array, *, is_own: bool) -> Any:
        self.count()
        try:
            fit = model.fit(self.table.take(kept))
        except (ProbregError, np.linalg.LinAlgError):
            return None
        estimates = fit._estimates
        if estimates.optimum.exact or not estimates.optimum.converged:
            return None
        has_rows_to_spare = len(kept) - estimates.n_params >= LEAST_DF
        is_sound = has_rows_to_spare and not n_collapsed(estimates, fit._rows.block)
        return fit if is_own or is_sound else None

    def _price(self, recipe: Recipe, k: float) -> float:
        """All of the score but the likelihood."""
        n = len(self.table)
        of_parameters = k * math.log(n) * n / max(n - k - 1, 1)
        changes = len(recipe.changes) + bool(recipe.left_out)
        return (
            of_parameters
            + self._price_of_change * changes
            + self._price_of_row * len(recipe.left_out)
        )

    @property
    def _price_of_change(self) -> float:
        """As for an alarm, a gain must matter as well as be real: ``LEAST_EFFECT^2`` a row."""
        return max(CHANGE_COST, LEAST_EFFECT**2 * len(self.table))

    def _beats(self, step: Trial, trial: Trial) -> bool:
        """Another form of a change that is made already, such as of the noise, must pay as one."""
        before, after = trial.recipe.changes, step.recipe.changes
        is_swap = len(before) == len(after) and before != after
        return step.score + is_swap * self._price_of_change < trial.score

    @cached_property
    def _price_of_row(self) -> float:
        """A row that is left out still needs a density, or dropping rows would always win.

        It is a stray: one row in ``n``, which may fall anywhere in the range of the residuals.
        """
        residuals = self.block.y - mean_and_scale(self.diagnosis.estimates, self.block)[0]
        return 2 * math.log(len(self.table) * np.ptp(residuals))

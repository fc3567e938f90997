"""The search for the highest maximum, from several starts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from probreg.arrays import Array
from probreg.solvers.climb import Outcome, Rule, Run, climb
from probreg.solvers.objective import Objective
from probreg.solvers.problem import Problem

ObjectiveT = TypeVar("ObjectiveT", bound=Objective)

_SAMPLE_ROWS = 600
_SAMPLE_ROWS_EACH = 40
"""The starts are tried on a sample of 600 rows, plus this many for each parameter."""


@dataclass(frozen=True)
class Search(Generic[ObjectiveT]):
    objective: ObjectiveT
    runs: Sequence[Run]

    @property
    def maxima(self) -> list[Run]:
        return [run for run in self.runs if run.outcome is Outcome.CONVERGED]

    def best(self, *outcomes: Outcome) -> Run | None:
        """Return the highest run among those that converged, or ended in one of these ways."""
        runs = [run for run in self.runs if run.outcome in (Outcome.CONVERGED, *outcomes)]
        return max(runs, key=lambda run: run.point.value, default=None)

    def extended(self, starts: Sequence[Array], rule: Rule) -> Search[ObjectiveT]:
        search = self
        for start in starts:
            run = climb(self.objective, start, rule, [run.point for run in search.maxima])
            search = Search(self.objective, [*search.runs, run] if run else search.runs)
        return search


def search(
    make: Callable[[Problem], ObjectiveT],
    problem: Problem,
    starts: Callable[[ObjectiveT], Sequence[Array]],
    rule: Rule,
    likely: Sequence[Array] = (),
) -> Search[ObjectiveT]:
    """Climb from the `likely` starts, then from all the others.

    Large data can have several maxima too, so the starts are tried on a sample, and each
    maximum found there is followed up on all the rows.
    """
    found = Search(make(problem), ()).extended(likely, rule)
    count = _SAMPLE_ROWS + _SAMPLE_ROWS_EACH * (len(problem.frame.origin) + problem.noise.size)
    if problem.blocks.n > 2 * count or not problem.blocks.in_memory:
        trial = Search(make(problem.on_sample(count)), ()).extended(likely, rule)
        followed_up = len(trial.maxima) if found.maxima else 0
        trial = trial.extended(starts(trial.objective), rule)
        found = found.extended([run.point.params for run in trial.maxima[followed_up:]], rule)
        if trial.maxima and found.maxima:
            return found
    return found.extended(starts(found.objective), rule)

"""Short cuts in the search. A first reader can take `quick_search` for

    found.extended(starts(found.likelihood), rule)

which climbs from every start on all the rows. It does so with fewer and smaller climbs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from probreg.arrays import Array, cholesky, invert
from probreg.likelihood.absorbed import absorbed
from probreg.likelihood.choice import likelihood_of
from probreg.likelihood.objective import FAR_BELOW, Likelihood, Point
from probreg.likelihood.problem import Problem
from probreg.solvers.basin import Basin
from probreg.solvers.climb import Ending, Rule
from probreg.solvers.refined_start import refined_start
from probreg.solvers.search import Search

Starts: TypeAlias = Callable[[Likelihood], Sequence[Array]]
"""Gives the starts for a likelihood, which may be that of a sample of the rows."""

_UNCOUPLED = 0.01
"""The share of the information in ``theta`` that the coefficients may take up."""

_PATIENCE = 100
"""With this many parameters, a hopeless search has as many steps in all as one climb may take."""

_ROUGH = 0.01
"""Near enough to a sample's maximum, in standard errors."""

_ENOUGH_ROWS = 20
"""Fewer rows than this can agree by chance closely enough to hold a maximum of their own."""

_EACH_LEVEL = 3 * _ENOUGH_ROWS
"""Rows of each level in the sample. They must be enough, though they share in other parameters."""

_SAMPLE_ROWS = 600
_SAMPLE_ROWS_EACH = 2 * _ENOUGH_ROWS
"""The starts are tried on a sample of 600 rows, plus this many for each parameter."""


def quick_search(found: Search, starts: Starts, rule: Rule) -> Search:
    """Go on with a search: on a sample if that is enough, and otherwise on all the rows."""
    if is_settled(found):
        return found
    likelihood, problem = found.likelihood, found.likelihood.problem
    for trial in trials_of(problem):
        sample = likelihood_of(trial, restricted=likelihood.restricted)
        found, is_enough = _by_sample(found, sample, starts, rule)
        if is_enough:
            return replace(found, has_many_rows=True)
    first, *others = starts(likelihood)
    found = found.extended([first], rule)
    if is_settled(found):
        return found
    found = _from_other_starts(found, others, rule)
    if _is_large(problem) or problem.blocks.n <= _SAMPLE_ROWS or not found.maxima:
        return found
    return replace(found, has_many_rows=not _rests_on_few_rows(likelihood, found.tops[0]))


# When to stop


def is_settled(found: Search) -> bool:
    """Whether the one maximum found leaves no room for another.

    At fixed coefficients a Gaussian log-linear likelihood is concave, so a rival needs weights
    that move the coefficients. In large data with a sound mean, no weights do: the
    two kinds of parameter are all but uncoupled, and the fit is next to the unweighted one.
    """
    problem = found.likelihood.problem
    if len(found.tops) != 1 or not problem.noise.is_linear:
        return False
    (top,) = found.tops
    b = top.coupling
    if b is None or cholesky(_UNCOUPLED * top.theta_metric - b.T @ b) is None:
        return False
    moved = invert(top.R_inverse) @ top.delta  # from the unweighted fit, in SEs
    return bool(moved @ moved < _UNCOUPLED * problem.blocks.n)


def is_hopeless(found: Search, rule: Rule) -> bool:
    """Whether every climb has ended with next to no noise in some rows, and at great cost.

    The mean then passes through those rows wherever it starts. A later start might yet find a
    lesser maximum, so a small problem, whose steps are cheap, goes on to try them all.
    """
    problem = found.likelihood.problem
    work = found.steps * (problem.p + problem.noise.size)
    depths = (run.point.log_variances.depth(problem.blocks.n) for run in found.runs)
    return work > _PATIENCE * rule.max_steps and all(depth > FAR_BELOW for depth in depths)


def _explored(found: Search, starts: Sequence[Array], rule: Rule) -> Search:
    """Climb from each start, but for those that plainly lead to the highest maximum."""
    best = found.best()
    basin = Basin.of(found.likelihood.problem, best.point) if best else None
    for start in starts:
        if is_hopeless(found, rule):
            break
        if not (basin and basin.contains(start)):
            found = found.extended([start], rule)
        elif rule.on_step:
            rule.on_step()
    return found


# Fewer rows


def trials_of(problem: Problem) -> Iterator[Problem]:
    """The same problem on ever larger samples, until the whole would be about as quick."""
    blocks, count = problem.blocks, _trial_rows(problem)
    while blocks.n > 2 * count and not problem.has_group_statistics:
        yield replace(problem, blocks=blocks.for_trials(count, each_level=_EACH_LEVEL))
        count = 10 * count if blocks.in_memory else blocks.n  # Dask has gathered one sample


def _trial_rows(problem: Problem) -> int:
    return _SAMPLE_ROWS + _SAMPLE_ROWS_EACH * (problem.p + problem.noise.size)


def _is_large(problem: Problem) -> bool:
    return problem.blocks.n > 2 * _trial_rows(problem)


def _by_sample(
    found: Search, sample: Likelihood, starts: Starts, rule: Rule
) -> tuple[Search, bool]:
    """Extend a search by way of a sample, and say whether the sample was enough to go by.

    The sample's first maximum is the one already found on all the rows, or else leads to it. Only
    a different maximum that the other starts reach on the sample is followed up.
    """
    roughly = replace(rule, tol=_ROUGH)
    trial = Search(sample).extended_from(found.tops, roughly)
    others = list(starts(sample))
    if not trial.maxima:
        trial = trial.extended([others.pop(0)], roughly)
        refined = [refined_start(found.likelihood, top) for top in trial.tops]
        found = found.extended_from(refined, rule)
        if is_settled(found):
            return found, True
    if trial.maxima and _rests_on_few_rows(sample, trial.tops[0]):
        return found, False
    followed = len(trial.maxima)
    trial = _explored(trial, others, roughly)
    found = found.extended_from(trial.tops[followed:], rule)
    return found, bool(trial.maxima and found.maxima)


def _rests_on_few_rows(likelihood: Likelihood, point: Point) -> bool:
    """Whether part of the noise has so few rows that they might hold a maximum of their own."""
    problem = likelihood.problem.holding_mean_at(point.delta)
    return problem.most_influence(point.theta, point.theta_metric) > 2 / _ENOUGH_ROWS


# Fewer coefficients


def _from_other_starts(found: Search, starts: Sequence[Array], rule: Rule) -> Search:
    """Where groups have their own means, climb without those, and follow up only what is new.

    That is the maxima not yet found, and the highest failure, which may be the one to report.
    """
    restricted = found.likelihood.restricted
    smaller = absorbed(found.likelihood.problem, restricted=restricted)
    if smaller is None:
        return _explored(found, starts, rule)
    trial = Search(likelihood_of(smaller, restricted=restricted)).extended_from(found.tops, rule)
    known = len(trial.maxima)
    trial = _explored(trial, starts, rule)
    ends = trial.tops[known:]
    highest = trial.best(Ending.COLLAPSED, Ending.STALLED, Ending.OUT_OF_STEPS)
    if highest and highest.outcome is not Ending.CONVERGED:
        ends.append(highest.point)
    return replace(found, steps=found.steps + trial.steps).extended_from(ends, rule)

"""The checks that the best means lie where the variance function makes sense.

`PowerOfMean` has no noise at a mean of zero, so its means must all have one sign. A maximum among
such means is no answer if the data's own means cross zero.
"""

from __future__ import annotations

from operator import add, or_
from typing import NamedTuple

import numpy as np
from scipy import special

from probreg.arrays import Array, merge_r_factors, r_factor
from probreg.likelihood import gaussian
from probreg.likelihood.coordinates import SolverBlock
from probreg.likelihood.joint import JointLikelihood
from probreg.likelihood.objective import Point
from probreg.likelihood.problem import Problem
from probreg.solvers.climb import Newton, Run, climb
from probreg.solvers.failure import no_maximum
from probreg.solvers.quick_search import trials_of
from probreg.solvers.search import SAME_LOGLIK, Search

_BY_CHANCE = 1e-6
"""How seldom sound data may be refused without a search."""

_BRIEFLY = Newton(max_steps=15)
"""Steps enough to show whether a climb outside the domain is getting anywhere."""


class Baseline(NamedTuple):
    """What least squares shows of all the rows. The search itself can start from a sample."""

    variance: float
    """Of the residuals."""
    has_response_outside: bool
    """Whether some response is outside the domain, so that means there might fit better."""

    @classmethod
    def checked(cls, problem: Problem) -> Baseline:
        """Take it in one pass, and raise if the means are plainly outside the domain.

        A line can cross zero merely because it is badly weighted, so the responses must agree.
        Over the rows whose least-squares means are outside, ``t = sum y / sqrt(sum y^2)``. If their
        true means are inside, ``t^2`` stays below Scheffe's bound, the chi-square on ``p`` degrees
        of freedom, which allows for the fit's having chosen those rows.
        """
        R, has_response_outside, (total, squares) = problem.passes.reduce_together(
            (lambda rows: r_factor(rows.A.copy()), merge_r_factors),
            (lambda rows: bool(rows.noise.domain.excludes(rows.block.y).any()), or_),
            (_responses_of_means_outside, add),
        )
        domain, bound = problem.noise.domain, special.chdtri(problem.p, _BY_CHANCE)
        if domain.excludes(np.array(total)) and total**2 > bound * squares:
            domain.check(*problem.mean_range(np.zeros(problem.p)))
        return cls(R[-1, -1] ** 2 / problem.blocks.n, has_response_outside)


def _responses_of_means_outside(rows: SolverBlock) -> Array:
    y = rows.block.y[rows.noise.domain.excludes(rows.mean)]
    return np.array([y.sum(), y @ y])


def check_domain(found: Search, best: Run | None, baseline: Baseline) -> None:
    """Raise if the best means lie outside the variance function's domain."""
    problem, variance = found.likelihood.problem, baseline.variance
    noise, n = problem.noise, problem.blocks.n
    if baseline.has_response_outside:
        _check_outside(problem, variance, best.point if best else None)
    # A model that includes constant Gaussian noise must do at least as well as least squares.
    least = -np.inf
    if found.maxima and problem.density.is_gaussian and noise.constant(variance) is not None:
        least = gaussian.log_likelihood(n * np.log(variance), chi2=n, n=n) - SAME_LOGLIK
    if best is None or best.point.value < least:
        noise.domain.check(*problem.mean_range(np.zeros(problem.p)))
        raise no_maximum(found, "likelihood")


def _check_outside(problem: Problem, variance: float, best: Point | None) -> None:
    """Raise if means that are only partly within the domain are likelier than the `best` within.

    Of many rows a sample goes first, and only what wins there is followed up.
    """
    trial = next(trials_of(problem), problem)
    starts = JointLikelihood(trial, within_domain=False).starts(variance)
    for start in starts:
        rival = _crossing_rival(trial, start, best)
        if rival and trial is not problem:
            rival = _crossing_rival(problem, rival.params, best)
        if rival:
            problem.noise.domain.check(*problem.mean_range(rival.delta))


def _crossing_rival(problem: Problem, start: Array, best: Point | None) -> Point | None:
    """Climb from a start whose means cross the domain's edge, and return any point above `best`."""
    extremes = np.array(problem.mean_range(start[: problem.p]))
    if problem.noise.domain.excludes(extremes).sum() != 1:
        return None
    anywhere = JointLikelihood(problem, within_domain=False)
    run = climb(anywhere, start, _BRIEFLY)
    if run is None:
        return None
    inside = anywhere.at(best.params) if best else None
    return run.point if inside is None or run.point.value > inside.value else None

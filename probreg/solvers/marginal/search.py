"""Climb the marginal likelihood from a few starts, and say why if it has no maximum."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from operator import add

import numpy as np
from scipy.linalg import eigh

from probreg.arrays import Array
from probreg.design.blocks import Block, Blocks
from probreg.design.design import Design
from probreg.errors import FitError, RowList, joined, warn
from probreg.likelihood.marginal.columns import Columns
from probreg.likelihood.marginal.local import LocalLikelihood
from probreg.likelihood.marginal.objective import MarginalLikelihood, MarginalPoint
from probreg.likelihood.objective import FAR_BELOW, Point
from probreg.progress import progress
from probreg.solvers.climb import Ending, Newton, Rule, Run, climb
from probreg.solvers.failure import is_collapsing
from probreg.solvers.iterative import tolerance
from probreg.solvers.marginal.pilot import Pilot
from probreg.tables.faults import rows_where
from probreg.tables.parts import only_part
from probreg.variance.function import VarianceFunction
from probreg.variance.known_shape import KnownShape

_TRIAL_ROWS = 5000
"""Starts are tried on about so many rows, and the best is finished on all."""

_TRIAL_TOL = 1e-2
"""How near its maximum a trial stops, in standard errors."""

_MOST_ROUNDS = 5
_SMALL_GAIN = 2.0
"""In log-likelihood. After a round that gains less, what is left suits Newton's method."""

_NOISE_STARTS = 3

_UNIDENTIFIED = 1e-9
"""A row brings 1/2 of information on a log variance, so less than this is rounding."""


@dataclass(frozen=True, kw_only=True)
class MarginalFit:
    pilot: Pilot
    likelihood: MarginalLikelihood
    reml: MarginalPoint
    """The restricted maximum, which the intervals use."""
    run: Run
    """The climb by the user's method."""


class _PastSaddles(Newton):
    """A variance of zero is always a stationary point, so the score alone may never leave it."""

    def step(self, point: Point, previous: Point | None, newton: Array | None) -> Array | None:
        step = super().step(point, previous, newton)
        if newton is not None or step is None or step @ point.score > _TRIAL_TOL:
            return step
        free = np.ix_(point.free, point.free)
        curvatures, directions = eigh(point.observed[free], point.metric[free])
        downwards = directions[:, 0] * np.copysign(1, directions[:, 0] @ point.score[point.free])
        step[point.free] += downwards * (curvatures[0] < 0)
        return step


def fit_with_priors(
    design: Design, blocks: Blocks, noise: VarianceFunction, method: str
) -> MarginalFit:
    pilot = Pilot.of(design, blocks)
    with progress("Fitting", "steps") as bar:
        rule = _PastSaddles(tol=tolerance(blocks.n), on_step=bar.update)
        likelihood, trial = _best_trial(pilot, blocks, noise, replace(rule, tol=_TRIAL_TOL))
        start = trial.point.params
        if trial.point.n_rows < blocks.n and not design.groups:
            start = _nearer(likelihood, start, replace(rule, tol=_TRIAL_TOL))
        run = _maximum(likelihood, start, rule, blocks)
        if trial.point.n_rows == blocks.n:
            run = replace(run, path=[*trial.path[:-1], *run.path])
        reml = run.point
        if method == "ml":
            run = _maximum(replace(likelihood, restricted=False), reml.params, rule, blocks)
    if noise.shape_is_known and run.point.bounds.touched_by(run.point.params).any():
        _report_no_noise(design)
    assert isinstance(reml, MarginalPoint)
    return MarginalFit(pilot=pilot, likelihood=likelihood, reml=reml, run=run)


def _report_no_noise(design: Design) -> None:
    """A ridge on more columns than rows still predicts new ones. A curve's bands would be lines."""
    cause = "with as many columns as rows, the mean can pass through them all, and does"
    if not design.prior:
        raise FitError(
            f"The noise collapses to zero: {cause}. There are too few rows for this model. Add "
            "rows, or use fewer knots, as in s(x, k=4), or fewer group effects."
        )
    warn(
        f"The noise is estimated at zero: {cause}. Do not trust sigma, or the bands near the "
        "fitted rows. Add rows, or use fewer predictors."
    )


def _best_trial(
    pilot: Pilot, blocks: Blocks, noise: VarianceFunction, rule: Rule
) -> tuple[MarginalLikelihood, Run]:
    """Settle the mean under constant noise first, or a modelled noise could take its curves."""
    has_stand_ins = noise.shape_is_known and not pilot.columns.terms
    sample = blocks if has_stand_ins else _sample(pilot.columns, blocks)
    plain = noise if noise.shape_is_known else KnownShape()
    trial = pilot.likelihood(pilot.model(sample, plain), pilot.variance)
    starts = list(pilot.starts(trial))
    if plain is not noise:
        first = _highest(trial, starts, rule).point
        variance = float(np.exp(first.theta[0]))
        widths = trial.model.covariances(first.theta)
        trial = pilot.likelihood(pilot.model(sample, noise), variance)
        starts = list(_with_noise(trial, widths, variance))
    whole = trial if sample is blocks else replace(trial, model=pilot.model(blocks, noise))
    if _confounded(trial, starts[0]):  # a sample may lack what all the rows have
        _require_identified(whole, starts[0])
        trial = whole
    return whole, _highest(trial, starts, rule)


def _sample(columns: Columns, blocks: Blocks) -> Blocks:
    """Keep groups whole, as a group of one row says nothing of their variance."""
    if blocks.n < 2 * _TRIAL_ROWS:
        return blocks
    if not columns.terms:
        return Blocks.of(blocks.sample(_TRIAL_ROWS, each_level=10))
    block = only_part(blocks.parts)
    levels = columns.of_widest(block.groups)[0]
    step = min(blocks.n // _TRIAL_ROWS, 1 + levels.max() // 100)  # a hundred groups, or all
    return Blocks.of(block.unlabelled(np.flatnonzero(levels % step == 0)))


def _with_noise(
    likelihood: MarginalLikelihood, widths: list[Array], variance: float
) -> Iterator[Array]:
    """Move every prior a little off zero. A noise that has priors starts constant alone."""
    noise = likelihood.model.noise
    found = [*widths, *[0.0] * len(noise.blocks)]
    covariances = [Psi + Q @ Q.T for Psi, Q in zip(found, likelihood.frames, strict=True)]
    for theta in noise.starts(variance)[: 1 if noise.blocks else _NOISE_STARTS]:
        yield likelihood.params_at(theta, covariances)


def _highest(likelihood: MarginalLikelihood, starts: Iterable[Array], rule: Rule) -> Run:
    """Return the highest maximum or, if no climb finds one, where the highest ended."""
    runs: list[Run] = []
    for start in starts:
        known = [run.point for run in runs if run.outcome is Ending.CONVERGED]
        if run := climb(likelihood, start, rule, known):
            runs.append(run)
        if runs and all(map(_is_unbounded, runs)):  # as it would be from any start
            break
    if not runs:
        remedy = likelihood.model.noise.remedy
        raise FitError(f"The marginal likelihood is not finite at any starting point. {remedy}.")
    return max(runs, key=lambda run: (run.outcome is Ending.CONVERGED, run.point.value))


def _is_unbounded(run: Run) -> bool:
    """Whether a climb failed with next to no noise in some rows, which the mean passes through."""
    depth = run.point.log_variances.depth(run.point.n_rows)
    return run.outcome is not Ending.CONVERGED and depth > FAR_BELOW


def _nearer(likelihood: MarginalLikelihood, start: Array, rule: Rule) -> Array:
    """Go from a sample's maximum towards that of all the rows, reading them once a round."""
    last: Point | None = None
    for _ in range(_MOST_ROUNDS):
        point = likelihood.at(start)
        if last and not (point and point.value > last.value):
            return last.params
        if point is None:
            break
        local = LocalLikelihood.of(likelihood, point.marginal)
        before, run = local.at(start), climb(local, start, rule)
        if not (before and run and run.outcome is Ending.CONVERGED):
            break
        last, start = point, run.point.params
        if run.point.value - before.value < _SMALL_GAIN:
            break
    return start


def _maximum(likelihood: MarginalLikelihood, start: Array, rule: Rule, blocks: Blocks) -> Run:
    run = climb(likelihood, start, rule)
    if run and run.outcome is Ending.CONVERGED:
        return run
    noise = likelihood.model.noise
    if run and (run.outcome is Ending.COLLAPSED or is_collapsing(run.point)):
        raise FitError(
            f"The marginal likelihood has no maximum: the noise sd of "
            f"{_quietest(noise, run.point, blocks)} collapses to zero, as the mean can pass "
            "through them exactly. Use a simpler noise, such as Constant(), or fewer terms."
        )
    raise FitError(
        "The marginal likelihood has no maximum that could be found: the data do not fix the "
        "noise and the priors' widths together. Add rows, or use fewer terms or a simpler noise. "
        "If groups differ by thousands of noise sds, make their factor an ordinary term."
    )


def _quietest(noise: VarianceFunction, point: Point, blocks: Blocks) -> RowList:
    """List the rows in the lower half of the log variances' range."""
    middle = (point.log_variances.lowest + point.log_variances.highest) / 2

    def find(block: Block) -> RowList:
        log_variance = noise.log_variance(point.theta[: noise.size], noise.features(block.Z, None))
        return rows_where(log_variance <= middle, block.index)

    rows: RowList = blocks.reduce(find, add)
    return rows


def _confounded(likelihood: MarginalLikelihood, start: Array) -> list[str]:
    """Name the variances of which some combination moves nothing that the rows can see."""
    point, model = likelihood.at(start), likelihood.model
    if point is None or not model.n_variances:
        return []
    own = slice(model.n_variances)
    J = point.jacobian[own, own]
    information = J.T @ point.marginal.expected @ J
    information[np.diag_indices(model.noise.size)] += likelihood.noise_priors.has_prior
    sizes = np.sqrt(point.metric.diagonal()[own])
    values, vectors = np.linalg.eigh(information / np.outer(sizes, sizes))
    shares = np.square(vectors[:, values < _UNIDENTIFIED]).sum(axis=1)
    parts = model.parts_by_name | {"the noise": slice(model.noise.size)}
    return [name for name, part in parts.items() if shares[part].sum() > _UNIDENTIFIED]


def _require_identified(likelihood: MarginalLikelihood, start: Array) -> None:
    names = _confounded(likelihood, start)
    if len(names) > 1:
        raise FitError(
            f"The variances of {joined(names)} cannot be told apart. That happens with too few "
            "rows, or too few in each group, and with two terms that say the same. Add rows, or "
            "leave a term out."
        )
    if names:
        raise FitError(
            f"The variance of {names[0]} cannot be estimated: the coefficients that have no prior "
            "already take up all that it could explain, as when a factor is also a term of its "
            "own, or its columns do not vary within groups. Simplify it, or leave it out."
        )

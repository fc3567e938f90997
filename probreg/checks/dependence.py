"""Do the rows depend on each other: those that share a label, or those that are neighbours?

In a fit with groups, it also asks whether their slopes vary.

It is the one check that reads the rows' order, and columns that the model does not. A bend in the
mean also makes sorted rows alike, so an alarm must survive a second look, with a curve added in
each numeric predictor.
"""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from probreg.arrays import Array
from probreg.checks import likeness
from probreg.checks.faults.outcome import LEAST_EFFECT, LEVEL
from probreg.checks.faults.span import Span, grouped
from probreg.checks.likeness import Likeness
from probreg.checks.residuals import beyond_limits
from probreg.checks.screening import CHECKED_IN_FULL
from probreg.design.blocks import Block
from probreg.design.terms import smoothed_columns
from probreg.errors import DataError, FitError, collected_warnings
from probreg.inference.estimates import Estimates
from probreg.inference.linear.combinations import Combinations
from probreg.inference.linear.covariances import Adjusted
from probreg.inference.linear.leverage import mean_and_scale
from probreg.inference.linear.robust import OrthogonalRows, robust_covariance
from probreg.likelihood import distributions
from probreg.tables.columns import Kind, factorize, kind_of
from probreg.tables.table import Table

Cause = Literal["label", "slopes", "neighbours", "sorted"]

_LEVEL = 0.01
"""Half of it goes to the neighbours, and the label columns and slopes share the rest."""

_LEAST_CORRELATION = {"neighbours": 0.2, "label": 0.05, "slopes": 0.05}
"""Less than this raises no alarm, however many rows show it. Either adds about a half to the
variance of a mean: ``(1 + r) / (1 - r)`` for a series, and ``1 + 9 r`` for groups of ten."""

_FEWEST_CLUSTERS = 5
"""A column with fewer labels is a factor for the formula, and too coarse for either remedy."""

_FEWEST_EFFECTIVE_ROWS = 8
"""A series that is worth fewer independent rows than this cannot be told from a random walk."""

_STRETCH_ROWS = 100
"""A large table is checked on evenly spread stretches of this many adjacent rows."""


@dataclass(frozen=True, kw_only=True)
class Dependence:
    """The default stands for no test."""

    statistic: float = np.nan
    """The correlation of two rows that share a label, or of two neighbours."""
    p_value: float = np.nan
    """It allows for how many columns were searched."""
    alarm: bool = False
    cause: Cause | None = None
    """``"sorted"`` is no alarm: rows in the order of their response must be alike."""
    column: str | None = None
    """The column that labels the clusters. None if they are runs of rows."""
    slope: str | None = None
    """The term whose slope varies between a group term's groups, which `column` then names."""
    clusters: Array | None = None
    """A code for each fitted row, if there is an alarm."""

    @property
    def cluster_code(self) -> str:
        """What to pass as ``cluster=``, in Python."""
        assert self.clusters is not None
        if self.column is not None:
            return json.dumps(self.column, ensure_ascii=False)
        n = len(self.clusters)
        return f"np.arange({n}) * {_n_runs(n)} // {n}"

    @property
    def wanders(self) -> bool:
        """Whether the series is so persistent that it needs differences, and not just clusters."""
        if self.cause != "neighbours" or self.clusters is None:
            return False
        r = self.statistic
        return len(self.clusters) * (1 - r) / (1 + r) < _FEWEST_EFFECTIVE_ROWS


def find_dependence(estimates: Estimates, block: Block, table: Table) -> Dependence:
    """Test all the fitted rows, in their own order. `table` has every column of theirs."""
    mean = estimates.design.mean
    sample = _Sample.of(estimates, block)
    numbers = {name: table.numbers(name) for name in mean.numeric}
    is_sorted = _is_monotone(block.y) and not any(map(_is_monotone, numbers.values()))
    looks = _looks([*_labels(table, sample), *_slopes(estimates, block, table, sample)], sample)
    if not is_sorted:
        looks += _looks([_Suspect("neighbours")], sample)
    if any(look.stands_at(_LEVEL) for look in looks):
        smoothed = smoothed_columns(mean)
        curved = sample.with_curves([x for name, x in numbers.items() if name not in smoothed])
        looks = [_second_look(look, curved) if look.stands_at(_LEVEL) else look for look in looks]
    if alarms := [look for look in looks if look.stands_at(_LEVEL)]:
        # Groups lead: they explain alike neighbours too, where the rows are sorted by them.
        leading = max(alarms, key=lambda look: (look.suspect.cause != "neighbours", look.found.z))
        return _with_remedy(leading, estimates, table)
    quiet = min(looks, key=lambda look: look.p_value).as_record() if looks else Dependence()
    return replace(quiet, cause="sorted") if is_sorted else quiet


def _labels(table: Table, sample: _Sample) -> Iterator[_Suspect]:
    """Suspect the columns of text or categories that could serve as clusters."""
    for name in table.columns:
        with suppress(DataError):  # a column that the model does not read may hold anything
            table.require([name])
            if kind_of(table.columns[name]) in (Kind.TEXT, Kind.CATEGORY):
                codes, levels = factorize(name, table.columns[name])
                if _FEWEST_CLUSTERS <= len(levels) <= len(table) / 2 and codes.min() >= 0:
                    yield _Suspect("label", name, codes, sample.root_weights)


def _slopes(
    estimates: Estimates, block: Block, table: Table, sample: _Sample
) -> Iterator[_Suspect]:
    """Suspect each group term of lacking a slope, for a term of one column or a smooth's line."""
    design = estimates.design
    if not design.groups:
        return
    X, first = block.unlabelled(sample.positions).matrix(), int(design.mean.intercept)
    terms = (design.mean.term_columns or {}).items()
    columns = {name: X[:, place[0] - first] for name, place in terms if len(place) == 1}
    columns |= {
        name: table.numbers(name)[sample.positions] for name in smoothed_columns(design.mean)
    }
    for term, memberships in zip(design.groups, block.groups, strict=True):
        codes = memberships[:, 0].astype(np.intp)
        sampled = codes[sample.positions]
        own = Span.of_groups(sampled, memberships[sample.positions, 1:].T * sample.root_weights)
        for name, x in columns.items():
            direction = own.within(sampled, x * sample.root_weights)
            yield _Suspect("slopes", term.factor, codes, direction, slope=name)


def _is_monotone(values: Array) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


@dataclass(frozen=True)
class _Sample:
    """The rows that are checked, as weighted least squares at the fitted noise."""

    positions: Array
    z: Array
    """The standardised residuals, on the normal scale."""
    root_weights: Array
    basis: Span

    @classmethod
    def of(cls, estimates: Estimates, block: Block) -> _Sample:
        positions = _stretches(len(block))
        block = block.unlabelled(positions)
        mean, scale = mean_and_scale(estimates, block)
        z = estimates.uncertainty.density.normal_scores((block.y - mean) / scale)
        basis = _basis(estimates, block, 1 / scale)
        return cls(positions, _uncensored(z, block.censoring), 1 / scale, basis)

    @cached_property
    def scores(self) -> Array:
        """The residuals of the residuals' normal scores, so that no wild row decides the test."""
        ranks = pd.Series(self.basis.residuals(self.z)).rank().to_numpy()
        return self.basis.residuals(special.ndtri(ranks / (len(ranks) + 1)))

    def with_curves(self, numbers: list[Array]) -> _Sample:
        if not numbers:
            return self
        # More rows show finer bends, but each knot also takes away some of a series' likeness.
        spare = len(self.z) - self.basis.rank
        each = math.ceil(math.sqrt(spare) / 2 / len(numbers))
        curves = [_natural_spline(values[self.positions], each) for values in numbers]
        return replace(self, basis=self.basis.plus(np.vstack(curves) * self.root_weights))


def _stretches(n: int) -> Array:
    if n <= CHECKED_IN_FULL:
        return np.arange(n)
    starts = np.linspace(0, n - _STRETCH_ROWS, CHECKED_IN_FULL // _STRETCH_ROWS).astype(np.intp)
    return np.asarray(starts[:, None] + np.arange(_STRETCH_ROWS)).ravel()


def _uncensored(z: Array, censoring: Array | None) -> Array:
    """Draw each censored row from the tail beyond its limit. The limits themselves are alike."""
    if censoring is None:
        return z
    # The same table gets the same draws, but one seed for all would give all the same freak.
    seed = zlib.crc32(np.packbits(censoring != 0).tobytes())
    return beyond_limits(z, censoring, -np.random.default_rng(seed).exponential(size=len(z)))


def _basis(estimates: Estimates, block: Block, root_weights: Array) -> Span:
    """Take what has a prior as free, groups' effects too. No test then rests on a prior's width."""
    codes, own = np.zeros(len(block), dtype=np.intp), np.empty((0, len(block)))
    groupings = sorted(block.groups, key=lambda memberships: memberships[:, 0].max())
    if block.coded and not groupings:
        codes, own, dense = block.coded.codes, np.ones((1, len(block))), block.coded.others.T
    else:
        dense = estimates.optimum.centring.columns(block.matrix())
    if groupings:
        widest = groupings.pop()
        codes, own = widest[:, 0].astype(np.intp), widest[:, 1:].T
    others = [grouped(g[:, 0]).dense() * effect for g in groupings for effect in g[:, 1:].T]
    basis = Span.of_groups(codes, own * root_weights)
    return basis.plus(np.vstack([dense, *others]) * root_weights)


def _natural_spline(x: Array, inner_knots: int) -> Array:
    from scipy.interpolate import CubicSpline  # slow to import, and wanted only after an alarm

    distinct = np.unique(x)
    if len(distinct) < 3:
        return np.empty((0, len(x)))
    knots = np.quantile(distinct, np.linspace(0, 1, min(inner_knots + 2, len(distinct))))
    return np.asarray(CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(x).T)


class _Suspect(NamedTuple):
    cause: Cause
    column: str | None = None
    codes: Array | None = None
    """Each fitted row's group."""
    direction: Array | None = None
    """How a group's effect would move each of the sample's rows."""
    slope: str | None = None

    def test(self, sample: _Sample) -> Likeness | None:
        if self.codes is None or self.direction is None:
            return likeness.of_neighbours(sample.scores, sample.basis)
        codes = self.codes[sample.positions]
        return likeness.of_groups(sample.scores, sample.basis, codes, self.direction)


def _looks(suspects: list[_Suspect], sample: _Sample) -> list[_Look]:
    """Test those that can be tested, which share half of the level."""
    tests = [(suspect, found) for suspect in suspects if (found := suspect.test(sample))]
    return [_Look(suspect, found, n_tests=2 * len(tests)) for suspect, found in tests]


class _Look(NamedTuple):
    suspect: _Suspect
    found: Likeness
    n_tests: int
    """Bonferroni's factor."""

    @property
    def p_value(self) -> float:
        return min(self.n_tests * self.found.p_value, 1)

    def stands_at(self, level: float) -> bool:
        least = _LEAST_CORRELATION[self.suspect.cause]
        return self.p_value < level and self.found.correlation > least

    def as_record(self) -> Dependence:
        return Dependence(statistic=self.found.correlation, p_value=self.p_value)


def _second_look(first: _Look, curved: _Sample) -> _Look:
    """Keep the first look if the likeness is still there beside the curves, or else take this."""
    # Where the curves span it, the two cannot be told apart.
    second = first._replace(found=first.suspect.test(curved) or replace(first.found, p_value=1))
    return first if second.stands_at(LEVEL) else second


def _with_remedy(look: _Look, estimates: Estimates, table: Table) -> Dependence:
    column, clusters = look.suspect.column, look.suspect.codes
    if clusters is None:
        n = len(table)
        runs = None, np.arange(n) * _n_runs(n) // n
        column, clusters = next(_panel_units(estimates, table), runs)
    found = replace(
        look.as_record(), alarm=True, cause=look.suspect.cause, slope=look.suspect.slope
    )
    return replace(found, column=column, clusters=clusters)


def _panel_units(estimates: Estimates, table: Table) -> Iterator[tuple[str, Array]]:
    """Yield the mean's factors whose levels each have one run of rows: a series for each."""
    mean = estimates.design.mean
    for name in (name for name in mean.columns if name not in mean.numeric):
        codes, levels = factorize(name, table.columns[name])
        if np.count_nonzero(np.diff(codes)) + 1 == len(levels) >= _FEWEST_CLUSTERS:
            yield name, codes


def _n_runs(n: int) -> int:
    """Few and long, so that little of a series' memory crosses from one run to the next."""
    return 6 if n < 50 else 8 if n < 500 else 12


# What the clusters do to the intervals, and to a test of more columns.


class Widening(NamedTuple):
    name: str
    ratio: float
    """Of the clustered 95% interval's width to the usual one's."""


def widening(estimates: Estimates, block: Block, found: Dependence) -> Widening | None:
    """Find the coefficient whose error the clusters raise most. None if the fit takes none."""
    usual, every = Adjusted(estimates), Combinations.of(estimates)
    try:
        estimates.require_no_priors("cluster=", "Use the default")
        clustered = robust_covariance(estimates, block, found.clusters)
    except FitError:
        return None
    with collected_warnings():  # of a panel's own effects, which are passed over here
        ratios = np.nan_to_num(np.sqrt(clustered.variances(every) / usual.variances(every)))
    if estimates.design.mean.intercept and (ratios[1:] > 1 + LEAST_EFFECT).any():
        ratios[0] = 0  # a slope is of more interest
    if not ratios.any():
        return None
    j = int(ratios.argmax())
    chosen = Combinations(C=None, a=every.a[:, [j]])
    t, usual_t = (distributions.multiplier(0.95, c.degrees(chosen))[0] for c in (clustered, usual))
    return Widening(estimates.names[j], float(ratios[j] * t / usual_t))


def added_p_value(estimates: Estimates, block: Block, found: Dependence, columns: Array) -> float:
    """Test more `columns` for the mean, ``(columns, fitted rows)``, under the clusters.

    It is the test that `Fit.test` would make of them at these weights, or 1 if there is none.
    """
    assert found.clusters is not None
    sample = _Sample.of(estimates, block)
    added = sample.basis.beyond(columns[:, sample.positions] * sample.root_weights)
    if not len(added):
        return 1.0
    e = sample.basis.residuals(sample.z)
    estimate = added @ e
    by_row = OrthogonalRows(
        U=np.vstack([added, sample.basis.U]), e=e - estimate @ added, starts=None
    )
    rows, alone = by_row.clustered(found.clusters[sample.positions])
    a = np.eye(len(rows.U), len(added))
    if not np.allclose(alone @ a, 0) or rows.n_clusters <= len(added):
        return 1.0
    scale, df = rows.hotelling(a)
    moves = a.T @ rows.moves
    wald = estimate @ np.linalg.lstsq(moves @ moves.T, estimate)[0]
    return distributions.f_p_value(scale * wald / len(added), len(added), df) if df > 0 else 1.0


def curve_p_value(estimates: Estimates, block: Block, found: Dependence, x: Array) -> float:
    """Test a bend in `x` under the clusters, which are too few to test a flexible curve."""
    return added_p_value(estimates, block, found, _natural_spline(x, inner_knots=1))

"""The design: how a table becomes a response, the mean's columns and the noise's inputs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from probreg import limits
from probreg.arrays import Array, Mask
from probreg.design.blocks import Block, Blocks, WithSample
from probreg.design.censoring import CensoredCounts, Censoring, require_rising
from probreg.design.combined import CellEncoder
from probreg.design.encoders import Encoder, GroupEncoder, NumberEncoder
from probreg.design.extrapolation import warn_beyond_range
from probreg.design.groups import GroupTerm, group_terms
from probreg.design.observed import Crossings, Observed, Tally, complete
from probreg.design.own_slopes import require_own_slopes
from probreg.design.predictors import ColumnSummaries, DeferredPredictors, Numbers, Predictor
from probreg.design.priors import Prior
from probreg.design.sampling import RowSample
from probreg.design.terms import TermEncoder
from probreg.errors import DataError, listing
from probreg.formula.evaluation import Labels, evaluate
from probreg.formula.expression import Expression
from probreg.formula.parsing import Formula, Terms
from probreg.tables.faults import refuse
from probreg.tables.partitions import no_rows_error
from probreg.tables.parts import InMemory, Parts, add_each, on_sample, only_part
from probreg.tables.table import Table, as_table, name_of, one_column, predictor_table


@dataclass(frozen=True)
class Design:
    formula: str | None
    """None for a model of arrays."""
    response: Encoder
    mean: Encoder
    noise: Encoder
    missing: str
    span: tuple[float, float] | None = None
    """The smallest and largest value of `predictor` in the fitted rows."""
    censoring: Censoring = field(default_factory=Censoring)
    predictors: Mapping[str, Predictor] | None = None
    """Each raw column that the mean or the noise reads. None if it came from a version-1 file."""
    prior: Prior = None
    groups: tuple[GroupTerm, ...] = ()

    @property
    def has_priors(self) -> bool:
        """Whether the mean has any: a stated one, a ridge, a smooth or group effects."""
        return bool(self.prior or self.groups or self.mean.has_smooths)

    @property
    def columns(self) -> tuple[str, ...]:
        return _read_by(self.response, self.mean, self.noise, self.censoring, *self.groups)

    @property
    def inputs(self) -> tuple[Encoder, ...]:
        """What reads the predictors: the mean, the noise, and the groups' effects."""
        return self.mean, self.noise, *(term.effects for term in self.groups)

    def columns_in(self, table: Table) -> tuple[str, ...]:
        """List what to read of new rows: `columns`, less the groups' labels that they lack."""
        needed = set(_read_by(self.response, *self.inputs, self.censoring))
        return tuple(name for name in self.columns if name in needed or name in table.columns)

    @property
    def crossings(self) -> Crossings:
        return tuple(crossing for e in (self.response, *self.inputs) for crossing in e.crossings)

    @property
    def predictor(self) -> str | None:
        """The one numeric column that the mean is a function of, if there is one."""
        columns = self.mean.columns
        return columns[0] if len(columns) == 1 and self.mean.numeric == columns else None

    @property
    def is_curve(self) -> bool:
        """Whether the mean, the noise and any groups' effects depend on `predictor` alone."""
        return self.predictor is not None and all(
            encoder.columns in ((), (self.predictor,)) and encoder.columns == encoder.numeric
            for encoder in self.inputs
        )

    def table(self, data: Any, columns: Any = None) -> Table:
        """Read new rows, given the way that the fitted ones were."""
        table = as_table(data) if self.formula else predictor_table(data, self.mean.columns)
        table.require(self.mean.columns)
        return with_columns(table, columns)

    def table_with_response(self, data: Any, y: Any, columns: Any) -> Table:
        check_response(self.formula, y)
        table = self.table(data, columns)
        if y is not None:
            table = table.beside(one_column(self.response.columns[0], y), "y")
        table.require(self.columns_in(table))
        return table

    def usable(self, table: Table) -> Table:
        """Leave out the rows of weight zero, and refuse or drop those with missing values."""
        ignored = self.noise.ignored(table)
        if ignored is not None and ignored.any():
            table = self._without(table, ignored)
        self.censoring.require_limits(table, self.response.columns)
        holes = table.holes(self.columns_in(table))
        if self.missing == "raise":
            for name, mask in holes.items():
                remedy = 'Fill them in, or pass missing="drop".'
                refuse(mask, table.index, f"Column {name!r}", "missing value", remedy)
        return self._without(table, _any_of(holes)) if holes else table

    def _without(self, table: Table, unusable: Mask) -> Table:
        used = np.ones(len(table), dtype=bool) if table.used is None else table.used.copy()
        used[np.flatnonzero(used)[unusable]] = False
        return replace(table.take(~unusable, self.columns_in(table)), used=used)

    def block(self, table: Table, like: Block | None = None) -> Block:
        """Encode usable rows. Only ``X`` can be the caller's own array.

        `like` has the same rows, response and mean, whose arrays are then shared.
        """
        y = self.response.encode(table)[:, 0] if like is None else like.y
        X = self.mean.encode_compactly(table) if like is None else like.X
        Z = self.noise.encode(table)
        return Block(
            X=X,
            y=y,
            Z=Z.copy() if Z is table.matrix else Z,
            labels=table.index,
            censoring=self.censoring.sides(table),
            groups=tuple(term.encode(table) for term in self.groups),
        )

    def memberships(self, table: Table) -> tuple[Array, ...]:
        """Encode new rows as `Block.groups` has them, with NaN where a value is missing."""
        for term in self.groups:
            table.require(term.effects.columns)
            table.require(name for name in term.label_columns if name in table.columns)
        return tuple(encode_with_holes(term, table) for term in self.groups)


def _read_by(*parts: Encoder | Censoring) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for part in parts for name in part.columns))


def _any_of(masks: dict[str, Mask]) -> Mask:
    return np.asarray(np.logical_or.reduce(list(masks.values())))


def encode_with_holes(encoder: Encoder, table: Table) -> Array:
    """Encode every new row, with NaN for those that have a missing value."""
    present = [name for name in encoder.columns if name in table.columns]  # groups' need not be
    holes = table.holes(present)
    if not holes:
        matrix = encoder.encode(table)
        warn_beyond_range(encoder, table)
        return matrix
    complete = ~_any_of(holes)
    matrix = np.full((len(table), len(encoder.names)), np.nan)
    if complete.any():
        matrix[complete] = encode_with_holes(encoder, table.take(complete, present))
    return matrix


def check_response(formula: str | None, y: Any) -> None:
    if formula and y is not None:
        raise DataError("The formula names the response, so pass the table alone, without y.")
    if not formula and y is None:
        raise DataError("A model without a formula needs both X and y. Pass y, or give a formula.")


def with_columns(table: Table, columns: Any) -> Table:
    """Add the per-row values that only the variance model sees."""
    if columns is None:
        return table
    if isinstance(columns, dict):
        columns = {k: [v] * len(table) if np.isscalar(v) else v for k, v in columns.items()}
    extra = as_table(columns)
    if clashes := [name for name in extra.columns if name in table.columns]:
        raise DataError(
            f"The data already have a column {listing(clashes)}. Rename it in columns=."
        )
    return table.beside(extra, "columns=") if extra.columns else table


def formula_design(
    formula: Formula,
    noise: Encoder,
    missing: str,
    table: Table,
    reserved: Sequence[str] = (),
    *,
    prior: Prior = None,
) -> Design:
    """Lay out the design of a formula, before anything is learnt from the rows.

    A dot in the formula does not stand for the `reserved` columns.
    """
    assert formula.response is not None
    formula.refuse_parameters(table.columns)
    terms = formula.terms([name for name in table.columns if name not in reserved])
    mean = TermEncoder(terms, prior=prior)
    response = TermEncoder(Terms(((formula.response,),), intercept=False), is_response=True)
    table.require(response.columns + mean.columns)
    return Design(
        formula=formula.text,
        response=response,
        mean=mean,
        noise=noise.with_dot(mean.columns),
        missing=missing,
        prior=prior,
        groups=group_terms(formula),
    )


def array_design(
    X: Any, y: Any, intercept: bool, noise: Encoder, missing: str, *, prior: Prior = None
) -> tuple[Design, Table]:
    table = predictor_table(X)
    response = name_of(y, "y")
    if intercept and "Intercept" in table.columns:
        raise DataError("X has a column named 'Intercept'. Drop it, or pass intercept=False.")
    while response in table.columns:
        response += "_"
    mean = NumberEncoder(tuple(table.columns), intercept)
    design = Design(
        formula=None,
        response=NumberEncoder((response,)),
        mean=mean,
        noise=noise.with_dot(mean.columns),
        missing=missing,
        prior=prior,
    )
    return design, table.beside(one_column(response, y), "y")


def learn(
    design: Design,
    tables: Parts[Table],
    *,
    fitting: bool = True,
    spanning: Table | None = None,
    like: Block | None = None,
) -> tuple[Design, Parts[Table], Blocks, int]:
    """Learn the design from the usable rows; return it, those rows and the number dropped.

    On Dask this takes one pass, and one more for stateful transforms. Rows that are few enough
    to gather come back in memory. A spline's bounds take in the rows of `spanning`, if given.
    `like` is as for `Design.block`.
    """
    _check_roles(design)
    is_on_dask = not isinstance(tables, InMemory)
    if is_on_dask and design.groups:
        raise DataError(
            f"The group term {design.groups[0].name} needs the rows in memory, and cannot be "
            "fitted on a Dask frame. Call .compute() on the columns that the model reads."
        )
    pairs = tables.map(lambda table: (len(table), design.usable(table)))
    given, found = pairs.reduce(partial(_first_pass, design, is_on_dask), _merge_passes)
    if found is None:
        raise no_rows_error()
    tally, summaries, censored = found
    for encoder in design.inputs:
        _check_splines(encoder.crossings, tally, in_memory=not is_on_dask)
    rows = complete(pairs.map(itemgetter(1)), design.crossings, tally, spanning)
    widest = rows.n if fitting else limits.COEFFICIENTS  # a likelihood can be evaluated on one row
    learnt = replace(
        design,
        response=design.response.learn(rows, widest),
        mean=design.mean.learn(rows, widest),
        noise=design.noise.learn(rows, widest),
        groups=tuple(term.learn(rows, widest) for term in design.groups),
    )
    _check_shape(learnt, widest)
    for encoder in (learnt.mean, learnt.noise):
        if fitting and isinstance(encoder, TermEncoder):
            require_own_slopes(encoder, rows)
    blocks = replace(_blocks(learnt, rows, like), censored=censored)
    if design.censoring.columns:
        on_sample(partial(require_rising, learnt.response), rows.sample, rows)
    learnt = _with_predictors(learnt, summaries if is_on_dask else None, rows)
    return learnt, rows.tables, blocks, given - rows.n


_FirstPass: TypeAlias = tuple[int, tuple[Tally, ColumnSummaries, CensoredCounts] | None]
"""How many rows were given, and what the usable ones show, if there are any."""


def _first_pass(design: Design, gather: bool, pair: tuple[int, Table]) -> _FirstPass:
    given, table = pair
    if not len(table):
        return given, None
    if isinstance(design.response, TermEncoder):
        _check_numeric(design.response, table)
    tally = Tally.of(design.crossings, design.columns if gather else None, table)
    encoders = design.inputs if gather else ()  # in memory, summaries can wait
    censored = CensoredCounts.of(design.censoring.sides(table))
    return given, (tally, ColumnSummaries.of(encoders, table), censored)


def _merge_passes(first: _FirstPass, second: _FirstPass) -> _FirstPass:
    ours, theirs = first[1], second[1]
    both = add_each(ours, theirs) if ours and theirs else ours or theirs
    return first[0] + second[0], both


def _blocks(design: Design, rows: Observed, like: Block | None) -> Blocks:
    width = len(design.mean.names) + len(design.noise.names) + 2
    if rows.gathered is None:
        table = only_part(rows.tables)
        block = design.block(table, like)
        if rows.counts:
            block = replace(block, strata=rows.strata(table))
        return Blocks(InMemory([block]), rows.n, width)
    draw = partial(_from_gathered, design, rows.gathered, rows.tables)
    return Blocks(WithSample(rows.map(design.block), draw), rows.n, width)


def _from_gathered(
    design: Design, gathered: RowSample, tables: Parts[Table], count: int, each_level: int
) -> Block | None:
    if count > gathered.capacity:
        return None
    return on_sample(design.block, gathered.thinned(count, each_level).table, tables)


def _check_roles(design: Design) -> None:
    response = design.response.columns
    if set(response) <= set(design.noise.columns):
        raise DataError(
            f"The variance model reads the response {listing(response)}, which a likelihood "
            "cannot do. Use PowerOfMean() for noise that grows with the response."
        )


def _check_numeric(response: TermEncoder, table: Table) -> None:
    factor = response.terms.factors[0]
    if not factor.transforms and isinstance(value := evaluate(factor, table, ()), Labels):
        Table({factor.label: value.data}, table.index).numbers(factor.label)


def _check_splines(terms: Crossings, tally: Tally, *, in_memory: bool) -> None:
    """Refuse splines with too many columns before they learn, which builds them for every row."""
    widths: dict[frozenset[Expression], int] = {}
    for term in terms:
        splines = frozenset(f for f in term if isinstance(f, Expression) and f.fewest_columns > 0)
        # Empty cells may cost an interaction its columns, but leave those of its widest factor.
        copies = max([1, *(len(tally.counts[f].counts) - 1 for f in term if f in tally.counts)])
        width = copies * math.prod(spline.fewest_columns for spline in splines)
        if splines:
            widths[splines] = max(widths.get(splines, 0), width)
    limits.check_width(sum(widths.values()), limits.COEFFICIENTS, " Its splines are too large.")
    if in_memory:
        limits.check_cells(tally.n, sum(widths.values()))


def _check_shape(design: Design, n: int) -> None:
    if len(design.response.names) != 1 or getattr(design.response, "levels", None):
        raise DataError("The response must be one column of numbers. Fit one response at a time.")
    if not design.mean.labels:
        raise DataError("The mean has no coefficients. Give it an intercept or a predictor.")
    p, q = len(design.mean.labels), design.noise.width
    limits.check_width(p, limits.COEFFICIENTS if design.has_priors else n)
    if design.has_priors and (flat := len(design.mean.reach(design.prior).flat)) > n:
        raise DataError(
            f"The model has {flat:,} coefficients with no prior but there are only {n:,} rows. "
            "Add rows, use fewer predictors, or give them a prior, such as Ridge()."
        )
    columns = q * p  # of all the moments, side by side
    is_by_group = isinstance(design.noise, GroupEncoder | CellEncoder)
    if is_by_group and p >= q and set(design.noise.columns) <= set(design.mean.columns):
        # Each group's rows span only its own mean, the shared columns and the response.
        columns = min(columns, n, q * (p - q + 2))
    limits.check_noise_width(p, q, cells=p * columns)


def _with_predictors(design: Design, summaries: ColumnSummaries | None, rows: Observed) -> Design:
    encoders = design.inputs
    name = design.predictor
    predictors: Mapping[str, Predictor]
    if summaries is not None:
        predictors = summaries.predictors(encoders)
        lone = None if name is None else summaries.numbers.get(name)
    else:
        table = only_part(rows.tables)
        predictors = DeferredPredictors(encoders, table)
        lone = None if name is None else Numbers.of(table, name)
    return replace(design, predictors=predictors, span=(lone.low, lone.high) if lone else None)

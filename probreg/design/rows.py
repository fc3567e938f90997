"""The rows that a fit keeps in memory."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from probreg.arrays import Array, Mask, spread_out
from probreg.design.blocks import Block, Blocks
from probreg.design.design import Design
from probreg.design.other_columns import OtherColumns
from probreg.design.predictors import DeferredPredictors
from probreg.errors import DataError, FitError
from probreg.tables.columns import Column
from probreg.tables.reading import LazyColumns
from probreg.tables.table import Table

_COPIED_CELLS = 2**20
"""The caller's X is copied up to this size (8 MB). A larger one is borrowed, and checked."""

_ROWS_FOR_SIZES = 256


@dataclass(frozen=True)
class _Checksums:
    """One weighted sum of each row's values, which an edit to the row changes."""

    weights: Array
    sums: Array

    @classmethod
    def of(cls, X: Array) -> _Checksums:
        # Each column counts about equally, and no two exactly so, or a swap would not show.
        sizes = np.abs(X[spread_out(len(X), _ROWS_FOR_SIZES)]).max(axis=0)
        weights = (2 + np.sin(np.arange(X.shape[1]))) / np.where(sizes > 0, sizes, 1)
        return cls(weights=weights, sums=X @ weights)

    def match(self, X: Array) -> bool:
        rounding = 1e-15 * len(self.weights)
        return np.allclose(X @ self.weights, self.sums, rtol=rounding, atol=rounding)


@dataclass(frozen=True)
class Rows:
    kept: Block
    x: Array | None
    """The predictor as the table had it, if the mean has just one."""
    others: Table
    """Copies of the columns that the model reads, but for those in `in_X` and `in_y`."""
    in_X: Mapping[str, int]
    """Where ``X`` has each column of floats that it holds as it stands."""
    in_y: tuple[str, ...]
    """The response's column, if ``y`` is its floats as they stand."""
    unmodelled: OtherColumns
    checksums: _Checksums | None = None
    """Of ``X``, if it is the caller's own array."""

    @classmethod
    def keep(cls, design: Design, table: Table, block: Block, unmodelled: OtherColumns) -> Rows:
        checksums = None
        if block.X is table.matrix and block.matrix().size > _COPIED_CELLS:
            checksums = _Checksums.of(block.matrix())
        elif block.X is table.matrix:
            block = replace(block, X=block.matrix().copy())
        in_X = {} if block.coded else _plain_floats(design, table)
        names = design.response.names
        in_y = names if names == design.response.columns and _is_float(table, names[0]) else ()
        held = {*in_X, *in_y}
        copies = {name: table.columns[name].copy() for name in design.columns if name not in held}
        rows = cls(
            kept=block,
            x=None if design.predictor is None else table.numbers(design.predictor).copy(),
            others=Table(copies, table.index, labelled=table.labelled, used=table.used),
            in_X=in_X,
            in_y=in_y,
            checksums=checksums,
            unmodelled=unmodelled,
        )
        if isinstance(design.predictors, DeferredPredictors):
            design.predictors.read_from(lambda: rows.table)
        return rows

    @property
    def block(self) -> Block:
        if self.checksums and not self.checksums.match(self.kept.matrix()):
            raise DataError(
                "X has changed since the fit, which refers to a large array instead of copying "
                "it. Fit again, and pass X.copy() if you mean to edit X."
            )
        return self.kept

    @property
    def blocks(self) -> Blocks:
        return Blocks.of(self.block)

    @property
    def table(self) -> Table:
        """The columns that the model reads, as the table had them."""
        block = self.block
        floats = {name: block.matrix()[:, j] for name, j in self.in_X.items()}
        floats |= dict.fromkeys(self.in_y, block.y)
        return replace(self.others, columns={**floats, **self.others.columns})

    @property
    def whole_table(self) -> Table:
        """Every column of the fitted table, as it was then, in the fitted rows."""
        modelled, others = self.table, self.unmodelled.table
        unread = LazyColumns({name: partial(self._unmodelled, name) for name in others.columns})
        columns = LazyColumns.joining(modelled.columns, unread)
        return replace(modelled, columns=columns, repeated=others.repeated)

    def _unmodelled(self, name: str) -> Column:
        """The table that was given may itself be another fit's, which has dropped rows already."""
        values, given = self.unmodelled.read(name), self.unmodelled.table.used
        if self.used is None:
            return values
        return values[self.used if given is None else self.used[given]]

    @property
    def labelled(self) -> bool:
        """Whether the rows' index came with the data."""
        return self.others.labelled

    @property
    def used(self) -> Mask | None:
        """Marks the fitted rows among those that were given. None if all were fitted."""
        return self.others.used


def _plain_floats(design: Design, table: Table) -> dict[str, int]:
    numeric = set(design.mean.numeric)
    return {
        name: j
        for j, name in enumerate(design.mean.names)
        if name in numeric and _is_float(table, name)
    }


def _is_float(table: Table, name: str) -> bool:
    return bool(table.columns[name].dtype == np.float64)


def needed(rows: Rows | None, what: str) -> Rows:
    if rows is None:
        raise FitError(
            f"{what} needs the fitted rows in memory, and a fit that was loaded from a file or "
            "made on Dask has none. Fit again in memory; or, for fitted values, use predict."
        )
    return rows

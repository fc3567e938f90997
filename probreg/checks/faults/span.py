"""Orthonormal bases of weighted columns, and projection off them.

Sets of columns have the shape ``(columns, rows)``. One factor of many levels may be held as codes
and not as dummies: projecting it out is subtracting each level's weighted mean, at a cost that
does not grow with the levels.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from probreg.arrays import Array, r_factor, squares
from probreg.variance.vectors import Indicators

_RANK_TOLERANCE = 1e-11
"""Of a singular value of unit columns. NIST's Filip, which is full rank, scores 6e-10."""

_NEW_DIRECTION = 1e-8
"""A column adds to a span if at least this share of its length lies outside."""


@dataclass(frozen=True)
class Columns:
    dense: Array
    groups: Indicators | None = None

    def plus(self, more: Array) -> Columns:
        return replace(self, dense=np.vstack([self.dense, more]))


@dataclass(frozen=True)
class Span:
    by_group: sparse.csc_array | None
    """The orthonormal columns that each lie within one group: ``(rows, columns)``."""
    U: Array
    """The dense ones, which are orthogonal to those."""

    @classmethod
    def of(cls, columns: Columns, root_weights: Array) -> Span:
        groups = columns.groups and unit_columns(columns.groups.groups, root_weights)
        empty = cls(groups, np.empty((0, len(root_weights))))
        return replace(empty, U=empty.beyond(columns.dense * root_weights, _RANK_TOLERANCE))

    @classmethod
    def of_groups(cls, codes: Array, columns: Array) -> Span:
        """Give every group its own copy of each of these columns, which may be none."""
        span, parts = cls(None, np.empty((0, len(codes)))), []
        for column in columns:
            parts.append(unit_columns(codes, span.within(codes, column)))
            span = replace(span, by_group=sparse.hstack(parts, format="csc"))
        return span

    @property
    def rank(self) -> int:
        return len(self.U) + (0 if self.by_group is None else int(self.by_group.shape[1]))

    @cached_property
    def leverage(self) -> Array:
        of_groups = 0 if self.by_group is None else self.by_group.power(2).sum(axis=1)
        return np.asarray(np.minimum(of_groups + squares(self.U), 1))

    def residuals(self, values: Array) -> Array:
        """Project `values`, whose last axis runs over the rows, off the span."""
        outside = values - (values @ self.U.T) @ self.U if len(self.U) else values
        if self.by_group is None:
            return np.asarray(outside)
        return np.asarray(outside - (values @ self.by_group) @ self.by_group.T)

    def within(self, codes: Array, column: Array) -> Array:
        """As `residuals`, but exactly zero in each group where only rounding is left."""
        outside = self.residuals(column)
        is_new = np.bincount(codes, outside**2) > _NEW_DIRECTION**2 * np.bincount(codes, column**2)
        return np.asarray(outside * is_new[codes])

    def beyond(self, weighted: Array, tolerance: float = _NEW_DIRECTION) -> Array:
        """Return orthonormal columns for all that these add to the span."""
        outside = self.residuals(weighted)
        return np.asarray(_orthonormaliser(outside, _lengths(weighted), tolerance) @ outside)

    def plus(self, weighted: Array) -> Span:
        return replace(self, U=np.vstack([self.U, self.beyond(weighted)]))


def unit_columns(codes: Array, values: Array) -> sparse.csc_array:
    """Give each group a column of unit length: `values` in its own rows, and zero elsewhere."""
    rows = np.flatnonzero(values)
    groups = grouped(codes[rows])
    entries = values[rows] / groups.dot(np.sqrt(groups.total(values[rows] ** 2)))
    return sparse.csc_array((entries, (rows, groups.groups)), shape=(len(codes), groups.size))


def constant_span(n: int) -> Span:
    """The span of a column of ones."""
    return Span.of(Columns(np.ones((1, n))), np.ones(n))


def grouped(values: Array) -> Indicators:
    """Put rows of equal value in one group."""
    distinct, codes = np.unique(values, return_inverse=True)
    return Indicators(codes, len(distinct))


def _lengths(A: Array) -> Array:
    lengths = np.sqrt(squares(A, axis=1))
    return np.where(lengths > 0, lengths, 1)


def _orthonormaliser(A: Array, lengths: Array, tolerance: float) -> Array:
    """Return ``T`` such that ``T A`` is orthonormal, leaving out dependent directions."""
    if len(A) <= 1:
        size = np.sqrt(squares(A, axis=1))
        return np.asarray(1 / size[size > tolerance * lengths]).reshape(-1, 1)[:, : len(A)]
    _, singular, directions = np.linalg.svd(r_factor(A / lengths[:, None]))
    independent = singular > tolerance
    return np.asarray(directions[independent] / singular[independent, None] / lengths)

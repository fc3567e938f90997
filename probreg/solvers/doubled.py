"""Sums and products in twice the precision of float64, on any platform.

A number is a pair ``(high, low)`` whose exact sum is its value.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from probreg.arrays import Array

Pair: TypeAlias = tuple[Array, Array]


def add(a: Pair, b: Pair) -> Pair:
    """Add, keeping the rounding error of the high parts (Knuth)."""
    high = a[0] + b[0]
    share = high - a[0]
    return high, (a[0] - (high - share)) + (b[0] - share) + (a[1] + b[1])


def multiply(a: Array, b: Array) -> Pair:
    """Multiply exactly, by splitting each factor into halves of 26 bits (Dekker)."""
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    high = a * b
    return high, ((a1 * b1 - high) + a1 * b2 + a2 * b1) + a2 * b2


def _halves(a: Array) -> Pair:
    spread = a * (2.0**27 + 1)
    high = spread - (spread - a)
    return high, a - high


def total(terms: Pair, axis: int) -> Pair:
    """Sum along an axis: the leading bits, cut to one grid, add up without any rounding."""
    high, low = terms
    bound = np.abs(high).max(axis=axis, keepdims=True) * (high.shape[axis] + 2)
    grid = np.ldexp(1.0, np.frexp(bound)[1])
    leading = (high + grid) - grid
    rest = ((high - leading) + low).sum(axis=axis)
    zero = np.zeros_like(rest)
    return add((leading.sum(axis=axis), zero), (rest, zero))

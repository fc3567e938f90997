"""Are chosen sets of residuals alike? One test serves neighbours, groups and groups' slopes.

Let each column of a sparse matrix ``V`` add up some rows that may be alike, scaled so that the
eigenvalues of ``V V'`` lie between 0 and 1. Residuals ``e`` that are alike survive the adding, so

    share = |V'e|^2 / |e|^2

is large. With ``M`` the projection off the mean's columns, of rank ``m``, and ``S = V'M V``,
independent normal noise gives that share exactly

    mean = tr(S) / m,        variance = 2 (m tr(S S) - tr(S)^2) / (m^2 (m + 2))

and it is referred to the beta distribution with those moments. For neighbours this is Durbin and
Watson's test (1950, Biometrika 37, 409-428; ``dwtest`` in the R package lmtest). For groups it is
the F test of adding their indicators, exactly so if the mean is a constant.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from probreg.arrays import Array
from probreg.checks.faults.span import Span, unit_columns
from probreg.inference.linear.leverage import FULL_LEVERAGE


@dataclass(frozen=True)
class Likeness:
    correlation: float
    """Between two rows of one set."""
    z: float
    """The share's excess in standard deviations, which still ranks where `p_value` is zero."""
    p_value: float


def of_neighbours(e: Array, basis: Span) -> Likeness | None:
    """Test the correlation of each row with the next."""
    n = len(e)
    pairs = sparse.diags_array([0.5, 0.5], offsets=[0, -1], shape=(n, n - 1)).tocsc()
    found = _test(e, basis, pairs)
    if not found:
        return None
    # The share is (1 + r) / 2. Fitting a trend lowers r, which the share's mean makes up for.
    correlation = (found.share - found.mean) / (1 - found.mean)
    return Likeness(max(correlation, -1.0), found.z, found.p_value)


def of_groups(e: Array, basis: Span, codes: Array, direction: Array) -> Likeness | None:
    """Test whether each group's rows move together along `direction`: ones, for their level."""
    V = unit_columns(codes, direction)
    found = _test(e, basis, V)
    if not found:
        return None
    # A one-way analysis of variance has E[F] = 1 + size * rho / (1 - rho).
    F = found.share / (1 - found.share) * (1 - found.mean) / found.mean
    size = len(e) / V.shape[1]
    return Likeness((F - 1) / (F - 1 + size), found.z, found.p_value)


@dataclass(frozen=True)
class _Share:
    share: float
    mean: float
    z: float
    p_value: float


def _test(e: Array, basis: Span, V: sparse.csc_array) -> _Share | None:
    """Return None if the share cannot vary, as when the mean has these groups already."""
    m = len(e) - basis.rank
    trace, trace_of_square = _traces(basis, V)
    spread = m * trace_of_square - trace**2
    if m < 2 or spread <= (1 - FULL_LEVERAGE) * m * V.shape[1] or not e.any():
        return None
    mean, variance = trace / m, 2 * spread / (m**2 * (m + 2))
    share = min(_sum_of_squares(V.T @ e) / float(e @ e), FULL_LEVERAGE)
    concentration = mean * (1 - mean) / variance - 1
    return _Share(
        share=share,
        mean=mean,
        z=(share - mean) / np.sqrt(variance),
        p_value=float(special.betainc((1 - mean) * concentration, mean * concentration, 1 - share)),
    )


def _traces(basis: Span, V: sparse.csc_array) -> tuple[float, float]:
    """Return ``tr(S)`` and ``tr(S S)``, without forming ``S``, which is dense.

    ``S = K - sum T T'``, where ``K = V'V``, and ``T = V'B`` for each part ``B`` of the basis.
    """
    parts: list[Any] = [V.T @ basis.U.T]
    if basis.by_group is not None:
        parts.append(V.T @ basis.by_group)
    K = V.T @ V
    trace = K.trace() - sum(map(_sum_of_squares, parts))
    crossed = sum((T * (K @ T)).sum() for T in parts)
    squared = sum(_sum_of_squares(first.T @ second) for first in parts for second in parts)
    return float(trace), float(_sum_of_squares(K) - 2 * crossed + squared)


def _sum_of_squares(values: Any) -> float:
    return float((values * values).sum())

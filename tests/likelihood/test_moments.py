"""Both forms of the moments, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from probreg.likelihood.moments import DenseMoments, GroupMoments
from probreg.variance.vectors import Indicators

rng = np.random.default_rng(0)
GROUPS = np.array([0, 0, 2, 3, 3, 3, 0])  # group 1 has no columns
U = rng.normal(size=(5, len(GROUPS))) / 3
M = np.array([U[:, j == GROUPS] @ U[:, j == GROUPS].T for j in range(4)])
A, B, W = rng.normal(size=(5, 2)), rng.normal(size=(5, 3)), np.cov(rng.normal(size=(4, 9)))


@pytest.mark.parametrize(
    "moments", [DenseMoments(M), GroupMoments(U, Indicators(GROUPS, 4)), DenseMoments(M).thinnest()]
)
def test_each_sum_is_its_definition(moments):
    N = A.T @ M @ B
    for found, expected in [
        (moments.dense(), M),
        (moments.along(A).dense(), A.T @ M @ A),
        (moments.traces(), np.einsum("jaa->j", M)),
        (moments.traces_of_products(), np.einsum("jab,kba->jk", M, M)),
        (moments.quadratic(A), np.einsum("ai,jab,bi->ji", A, M, A)),
        (moments.weighted_sum(W[0]), np.einsum("j,jab->ab", W[0], M)),
        (moments.sum_of_products(W), np.einsum("jk,jab,kbc->ac", W, M, M)),
        (moments.sum_of_products(W, sides=(A, B)), np.einsum("jk,jab,kcb->ac", W, N, N)),
    ]:
        assert_allclose(found, expected, atol=1e-12)


def test_moments_that_are_not_squares_stay_dense():
    assert isinstance(DenseMoments(M).thinnest(), GroupMoments)
    assert isinstance(DenseMoments(M - M[0]).thinnest(), DenseMoments)

"""The hypothesis that a term is absent, given that the terms which contain it are.

It is the part of the joint hypothesis that is uncorrelated with the given part, and so it depends
on the rows' weights. Weights that were estimated make the usual F test reject too often: three
times too often, with an sd for each cell of five rows. So:

- Groups' sds are left out of the weights. The hypothesis is then that of least squares.
- Other estimated weights stay in, and the estimate's variance is raised to allow for them.
"""

from __future__ import annotations

import numpy as np

from probreg.arrays import Array, cholesky, invert
from probreg.inference.estimates import Estimates
from probreg.inference.linear.combinations import Combinations, directions


def conditional(
    estimates: Estimates, C: Array, n_given: int, *, allow_for_weights: bool
) -> tuple[Array, Combinations]:
    """Reduce ``C w = 0``, given its first rows, to orthonormal combinations and their estimates."""
    if n_given and (R := _R_without_group_sds(estimates)) is not None:
        _, triangle = np.linalg.qr(invert(R).T @ directions(estimates) @ C.T)
        C = invert(triangle).T[n_given:] @ C
        n_given = 0
    Q, triangle = np.linalg.qr(directions(estimates) @ C.T)
    own = Combinations(C=(mixed := invert(triangle).T[n_given:] @ C), a=Q[:, n_given:])
    gap = mixed @ estimates.optimum.coef
    if n_given and allow_for_weights:
        variances, axes = np.linalg.eigh(_inflation(estimates, own.a, given=Q[:, :n_given]))
        gap = axes @ (gap @ axes / np.sqrt(variances))
    return gap, own


def _R_without_group_sds(estimates: Estimates) -> Array | None:
    """Factorise the information as it would be if every group had one sd. None without groups.

    Group ``j`` has the share ``M_j`` of it, which ``sigma_j^2`` had divided.
    """
    parameters, uncertainty = estimates.noise.parameters, estimates.uncertainty
    is_sd = parameters.on_scale("log variance")
    if uncertainty.moments is None or is_sd.sum() < 2:
        return None
    log_variances = (parameters.matrix @ uncertainty.theta)[is_sd]
    by_group = np.linalg.inv(parameters.matrix)[:, is_sd]
    weights = by_group @ np.exp(log_variances - log_variances.max())
    return cholesky(uncertainty.moments.weighted_sum(weights))


def _inflation(estimates: Estimates, own: Array, given: Array) -> Array:
    """Return what Kenward and Roger's correction gains once the given terms are left out.

    That is ``I + 2 sum_jk W_jk N_j N_k'``, where ``N_j = own' M_j given``.
    """
    uncertainty, identity = estimates.uncertainty, np.eye(own.shape[1])
    if uncertainty.moments is None:
        return identity
    gain = uncertainty.moments.sum_of_products(uncertainty.W, sides=(own, given))
    return np.asarray(identity + 2 * gain)

"""The default covariance, and Kenward and Roger's F distribution for a joint test.

For ``k`` restrictions with orthonormal directions ``Q``, let ``N_j = Q'M_j Q``: the relative change
in their covariance for a unit change in ``theta_j``. With ``W`` the covariance of ``theta``,

    A1 = sum_ij W_ij tr(N_i) tr(N_j)        A2 = sum_ij W_ij tr(N_i N_j)

measure how uncertain that covariance is. The Wald statistic over ``k`` then has about

    mean     = 1 / (1 - A2 / k)
    variance = 2/k (1 + c1 B) / ((1 - c2 B)^2 (1 - c3 B)),      B = (A1 + 6 A2) / 2k

where ``c1``, ``c2`` and ``c3`` make both exact for the F test of least squares and for Hotelling's
T squared. A multiple of the statistic is referred to the F distribution with those two moments.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from probreg.arrays import Array
from probreg.inference.estimates import Estimates
from probreg.inference.linear.combinations import Combinations, Covariance, Reference
from probreg.solvers.optimum import covariance_of

_LEAST_MATCHED_DF = 5.0
"""An F distribution has no variance to match at four degrees of freedom or fewer."""

_KNOWN_COVARIANCE = 1e-12
"""Below this ``A2``, the degrees of freedom are as good as infinite."""


@dataclass(frozen=True)
class Adjusted(Covariance):
    """Allows for having estimated the noise, and takes the variance model to be right."""

    estimates: Estimates

    def matrix(self) -> Array:
        uncertainty = self.estimates.uncertainty
        centring = self.estimates.optimum.centring
        return covariance_of(centring, uncertainty.R_inverse, uncertainty.inflation)

    def variances(self, combinations: Combinations) -> Array:
        return self.estimates.uncertainty.variance(combinations.a)

    def degrees(self, combinations: Combinations) -> Array:
        return self.estimates.uncertainty.degrees_of(combinations.a)

    def joint(self, combinations: Combinations) -> Array:
        return np.asarray(combinations.a.T @ self.estimates.uncertainty.inflation @ combinations.a)

    def reference(self, combinations: Combinations) -> Reference:
        uncertainty, Q = self.estimates.uncertainty, combinations.a
        k = Q.shape[1]
        if uncertainty.moments is None or k == 1:
            return Reference(scale=1.0, df=float(uncertainty.degrees_of(Q[:, :1])[0]))
        N = uncertainty.moments.along(Q)
        traces = N.traces()
        A1 = float(traces @ uncertainty.W @ traces)
        A2 = float(np.sum(uncertainty.W * N.traces_of_products()))
        matched = _matched_f(A1, A2, k)
        if matched.df > uncertainty.most_df:  # the ceiling of a single restriction holds here too
            return Reference(scale=1.0, df=uncertainty.most_df)
        return matched


def _matched_f(A1: float, A2: float, k: int) -> Reference:
    """Match the two moments. Where they do not exist, average Satterthwaite's df instead."""
    if A2 < _KNOWN_COVARIANCE:
        return Reference(scale=1.0, df=np.inf)
    satterthwaite = Reference(scale=1.0, df=max(2 * k / A2, 1.0))
    if satterthwaite.df < _LEAST_MATCHED_DF:
        return satterthwaite
    B = (A1 + 6 * A2) / (2 * k)
    g = ((k + 1) * A1 - (k + 4) * A2) / ((k + 2) * A2)
    c1, c2, c3 = np.array([g, k - g, k + 2 - g]) / (3 * k + 2 * (1 - g))
    mean = 1 / (1 - A2 / k)
    variance = 2 / k * (1 + c1 * B) / ((1 - c2 * B) ** 2 * (1 - c3 * B))
    rho = variance / (2 * mean**2)
    if c3 * B >= 1 or k * rho <= 1:
        return satterthwaite
    # F(k, df) has the mean df / (df - 2), and rho = (k + df - 2) / (k (df - 4)).
    df = float(4 + (k + 2) / (k * rho - 1))
    return Reference(scale=df / (mean * (df - 2)), df=df)

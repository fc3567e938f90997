"""The Gaussian density, where some rows say only that the value lies beyond a limit.

Such a row's likelihood is the probability of that. With ``z = (limit - m) / sd``, and ``c = -1``
for a value below the limit or ``+1`` for one above it:

    loglik = log Phi(-c z)
"""

from __future__ import annotations

from dataclasses import dataclass
from operator import add

import numpy as np
from scipy import special

from probreg.arrays import Array
from probreg.design.blocks import Blocks
from probreg.design.censoring import CensoredCounts
from probreg.likelihood.density import Derivatives
from probreg.likelihood.gaussian import Gaussian


@dataclass(frozen=True)
class Censored(Gaussian):
    n_left: int
    n_right: int
    """How many of the fitted rows are censored on each side."""

    name = "censored Gaussian"
    is_gaussian = False
    has_expected_information = False  # it would need the limit of every row, censored or not

    def log_density(self, residual: Array, log_variance: Array, censoring: Array | None) -> Array:
        assert censoring is not None
        values = super().log_density(residual, log_variance, None)
        z = residual * np.exp(-0.5 * log_variance)
        rows = censoring != 0
        values[..., rows] = special.log_ndtr(-censoring[rows] * z[..., rows])
        return values

    def derivatives(
        self, residual: Array, log_variance: Array, censoring: Array | None
    ) -> Derivatives:
        assert censoring is not None
        scale = np.exp(0.5 * log_variance)
        z = residual / scale
        psi = z.copy()
        psi_slope = np.ones_like(z)
        rows = censoring != 0
        beyond = censoring[rows] * z[..., rows]
        hazard = _hazard(beyond)
        psi[..., rows] = censoring[rows] * hazard
        psi_slope[..., rows] = np.clip(hazard * (hazard - beyond), 0, 1)  # rounding can leave these
        return Derivatives.of_standardised(z, scale, psi, psi_slope, observed=censoring == 0)

    @property
    def n_censored(self) -> int:
        return self.n_left + self.n_right


def gaussian_for(blocks: Blocks) -> Gaussian:
    """Count the censored rows. With none, the likelihood is the plain Gaussian one."""
    counts = blocks.censored or blocks.reduce(lambda block: CensoredCounts.of(block.censoring), add)
    if counts == CensoredCounts():
        return Gaussian()
    return Censored(n_left=counts.left, n_right=counts.right)


def _hazard(z: Array) -> Array:
    """``phi(z) / Phi(-z)``, the inverse Mills ratio, in a form that holds far into either tail."""
    return np.asarray(np.sqrt(2 / np.pi) / special.erfcx(z / np.sqrt(2)))

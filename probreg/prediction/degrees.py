"""Satterthwaite's degrees of freedom for many new rows, however many parameters the noise has.

With ``a = R^-T c``, a row's mean has the variance ``a'a``, whose log moves with ``theta_j`` by
``s_j = a'M_j a / a'a``. The log of its noise variance ``v0`` moves by ``g_j``. So with ``W`` the
covariance of ``theta``, and ``w = v0 / (a'a + v0)`` the noise's share of the variance:

    the mean             2 / df = s'W s
    a new observation    2 / df = (1 - w)^2 s'W s + 2 w (1 - w) g'W s + w^2 g'W g
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from probreg.arrays import Array, quadratic, squares
from probreg.inference.uncertainty import Uncertainty
from probreg.variance.vectors import Indicators, Vectors

_FACTOR_FROM = 32
"""With fewer rows, coefficients or parameters than this, factoring each ``M_j`` saves no time."""


@dataclass(frozen=True, kw_only=True)
class Degrees:
    """Holds ``s = B f``, where ``f`` is as short, and as quick to find, as the model allows."""

    uncertainty: Uncertainty
    features: Callable[[Array], Array]
    """Gives ``f`` for each column ``a`` of length one."""
    WB: Array
    BWB: Array

    @classmethod
    def of(cls, uncertainty: Uncertainty, n_rows: int) -> Degrees:
        M, W = uncertainty.moments, uncertainty.W
        q, p = len(W), len(uncertainty.R_inverse)
        if M is not None and p * p < q:  # many groups about one curve: f lists each a_k a_l
            B = M.dense().reshape(q, p * p)
            return cls(uncertainty=uncertainty, features=_products, WB=W @ B, BWB=B.T @ W @ B)
        features: Callable[[Array], Array] = uncertainty.sensitivity
        if M is not None and min(n_rows, p, q) >= _FACTOR_FROM:
            features = M.thinnest().quadratic
        return cls(uncertainty=uncertainty, features=features, WB=W, BWB=W)

    def at(self, a: Array, noise: tuple[Array, Vectors] | None) -> tuple[Array, Array]:
        """Return the df of each mean and, given the `noise`'s ``v0`` and ``g``, of a new value."""
        undefined = np.full(a.shape[1], np.nan)
        if (shared := self.uncertainty.df) is not None:
            df = np.full(a.shape[1], shared)
            return df, undefined if noise is None else self._with_tails(df)
        variance = squares(a)
        f = self.features(a / np.sqrt(np.where(variance == 0, 1, variance)))
        sWs = quadratic(f, self.BWB)
        if noise is None:
            return self._degrees(sWs), undefined
        v0, g = noise
        w = v0 / (variance + v0)
        gWg = g.quadratic(self.uncertainty.W)
        total = (1 - w) ** 2 * sWs + 2 * w * (1 - w) * self._gWs(g, f) + w**2 * gWg
        return self._degrees(sWs), self._with_tails(self._degrees(total))

    def _gWs(self, g: Vectors, f: Array) -> Array:
        gWB = self.WB[g.groups] if isinstance(g, Indicators) else g.dense().T @ self.WB
        return np.asarray(np.einsum("ik,ki->i", gWB, f))

    def _degrees(self, variance_of_log: Array) -> Array:
        return np.asarray(np.clip(2 / np.abs(variance_of_log), 1, self.uncertainty.most_df))

    def _with_tails(self, df: Array) -> Array:
        """Add the noise's own tails: ``1 / df* = 1 / nu + 1 / df``."""
        inverse_nu = self.uncertainty.density.inverse_df
        return np.maximum(1 / (inverse_nu + 1 / df), 1) if inverse_nu else df


def _products(a: Array) -> Array:
    return np.asarray((a[:, None] * a).reshape(-1, a.shape[1]))

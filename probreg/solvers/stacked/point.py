"""The profile likelihood and its derivatives, for all the groups of a stack at once.

The density is that of `likelihood.gaussian`. The letters and the equations are those of
`likelihood.profile` and `likelihood.restricted`.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from probreg.arrays import Array, Mask
from probreg.likelihood import gaussian
from probreg.likelihood.chain_rule import by_theta
from probreg.solvers.stacked.stack import (
    Stack,
    StackedVectors,
    dot,
    inner,
    invert,
    orthogonalise,
    times,
)

_CLEAR = 1e-4
"""The least curvature of a clear maximum, as a share of the metric, and its least slope or
distance at a bound, in SEs. The ordinary solver asks for far less, so it is sure to agree."""

_DISTINCT = 1e-8
"""The least share of the metric's diagonal that it must keep in every direction."""


class StackedPoint:
    """Each group's likelihood and its derivatives, at that group's own ``theta``."""

    def __init__(self, stack: Stack, theta: Array, restricted: bool) -> None:
        self.stack = stack
        self.theta = theta
        self.restricted = restricted
        self.log_variance = stack.noise.log_variance(theta.T, stack.features)
        inverse_sd = np.exp(-0.5 * self.log_variance) * stack.present
        self.U, self.e, self.R = orthogonalise(stack.columns * inverse_sd)

    @cached_property
    def value(self) -> Array:
        """The log-likelihood. Under REML it is that of the centred columns."""
        by_row = gaussian.log_likelihood(self.log_variance, chi2=self.e**2)
        loglik = dot(by_row, self.stack.present)
        if not self.restricted:
            return loglik
        log_det = 2 * np.log(self.R.diagonal()).sum(axis=-1)
        return np.asarray(loglik + gaussian.reml_term(len(self.U), log_det))

    @cached_property
    def G(self) -> StackedVectors:
        gradient = self.stack.noise.gradient(self.theta.T, self.stack.features)
        return StackedVectors(gradient.dense() * self.stack.present)

    @cached_property
    def leverage(self) -> Array:
        return np.asarray(np.einsum("jig,jig->ig", self.U, self.U))

    @cached_property
    def moments(self) -> Array:
        return self.G.moments(self.U)

    @cached_property
    def T(self) -> Array:
        return np.asarray(np.einsum("jabg,kabg->jkg", self.moments, self.moments))

    @cached_property
    def derivatives(self) -> tuple[Array, Array]:
        """The score and the observed information."""
        first, second = gaussian.by_log_variance(self.e**2)
        if self.restricted:
            first += self.leverage / 2
            second -= self.leverage / 2
        score, information = by_theta(self.stack.noise, self.G, first, second)
        b = inner(self.G.G, self.U * self.e)
        information -= inner(b, b)
        return score, information - self.T / 2 if self.restricted else information

    @cached_property
    def metric(self) -> Array:
        return self.G.gram() / 2

    @cached_property
    def expected(self) -> Array:
        if not self.restricted:
            return self.metric
        return np.asarray(self.metric + self.T / 2 - self.G.gram(self.leverage))

    @property
    def lower(self) -> Array:
        """The bounds. No variance function has an upper one."""
        return self.stack.noise.parameters.bounds.lower[:, None]

    @cached_property
    def free(self) -> Mask:
        return np.asarray((self.theta > self.lower) | (self.derivatives[0] > 0))

    def inverse(self, information: Array) -> Array:
        """Invert over the free parameters, with zeros for those held on a bound."""
        both_free = self.free[:, None] & self.free
        identity = np.eye(len(self.theta))[..., None]
        return np.asarray(invert(np.where(both_free, information, identity)) * both_free)

    def step(self, information: Array) -> Array:
        return times(self.inverse(information), self.derivatives[0])

    @property
    def is_identified(self) -> Mask:
        """Whether every change of ``theta`` moves some row's variance."""
        diagonal = self.metric * np.eye(len(self.theta))[..., None]
        return np.asarray(np.isfinite(invert(self.metric - _DISTINCT * diagonal)).all(axis=(0, 1)))

    @property
    def is_clear_maximum(self) -> Mask:
        """Whether it curves down in every direction, and is plainly on or off each bound."""
        score, observed = self.derivatives
        least = _CLEAR * self.metric
        inverses = self.inverse(observed - least) + self.inverse(self.expected - least)
        se = self.metric.diagonal().T ** -0.5
        margin = np.where(self.free, (self.theta - self.lower) / se, -score * se)
        curves_down = np.isfinite(inverses).all(axis=(0, 1))
        return np.asarray(self.is_identified & curves_down & (margin > _CLEAR).all(axis=0))

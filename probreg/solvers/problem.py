"""The rows in the coordinates that the iterative solvers work in.

The columns are made orthonormal and the response is replaced by its residual from an
earlier fit. Whatever the user's units or collinearity, the search then sees a
well-scaled problem, and solves for a correction ``delta`` to that fit.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from probreg.arrays import Array
from probreg.data.blocks import Block, Blocks
from probreg.data.centring import Centring
from probreg.data.parts import Passes
from probreg.variance.base import Features, MeanNoise, Noise


@dataclass(frozen=True)
class Frame:
    centring: Centring
    origin: Array
    """The earlier fit's coefficients, of the centred columns."""
    root: Array
    """Upper triangular. The coefficients are ``origin + root @ delta``."""

    def centred(self, delta: Array) -> Array:
        return np.asarray(self.origin + delta @ self.root.T)


class WorkBlock:
    """One block in a frame's coordinates. Each part is computed when a pass first asks for it."""

    def __init__(self, frame: Frame, noise: Noise, block: Block) -> None:
        self.frame, self.noise, self.block = frame, noise, block

    @cached_property
    def A(self) -> Array:
        """The orthonormal columns and, last, the residual: ``(coefficients + 1, rows)``."""
        centring, p = self.frame.centring, len(self.frame.origin)
        level = self.frame.origin[0] if centring.intercept else 0.0
        columns = centring.columns(self.block.X, spare=1)
        np.subtract(self.block.y, level, out=columns[-1])
        change = np.eye(p + 1)
        change[:p, :p], change[p, :p] = self.frame.root.T, -self.frame.origin
        change[p, 0] += level
        return np.asarray(change @ columns)

    @property
    def mean(self) -> Array:
        """The earlier fit's mean."""
        return np.asarray(self.block.y - self.A[-1])

    @cached_property
    def features(self) -> Features:
        """The noise's features, with any dependence on the mean held at the earlier fit."""
        mean = self.mean if isinstance(self.noise, MeanNoise) else None
        return self.noise.features(self.block.Z, mean)


@dataclass(frozen=True)
class Problem:
    blocks: Blocks
    noise: Noise
    frame: Frame
    log_floor: float = -np.inf
    """The log variance that rounding alone would give. A fit below it has collapsed."""

    @cached_property
    def passes(self) -> Passes[WorkBlock]:
        return self.blocks.prepared(partial(WorkBlock, self.frame, self.noise))

    @cached_property
    def log_det(self) -> float:
        """``log det`` of the frame's root."""
        return float(np.log(np.abs(self.frame.root.diagonal())).sum())

    def around(self, centred: Array) -> Problem:
        """Move the origin, and with it the mean that the noise is held at."""
        return replace(self, frame=replace(self.frame, origin=centred))

    def on_sample(self, count: int) -> Problem:
        return replace(self, blocks=Blocks.of(self.blocks.sample(count)))

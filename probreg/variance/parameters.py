"""How the parameters that solvers work in become those that users read."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from probreg.arrays import Array

Scale: TypeAlias = Literal["plain", "log variance", "variance"]


@dataclass(frozen=True)
class Parameter:
    """One reported parameter. Those that a solver holds as a (log) variance are reported as sds."""

    variable: str
    scale: Scale = "plain"
    dimension: str | None = None
    label: str | None = None
    """Its place along `dimension`, where one variable has several values."""

    @property
    def name(self) -> str:
        return self.variable if self.label is None else f"{self.variable}[{self.label}]"


SIGMA = Parameter("sigma", "log variance")


@dataclass(frozen=True)
class Parameters:
    """The reported parameters: each is an increasing function of one row of ``matrix @ theta``."""

    items: tuple[Parameter, ...]
    matrix: Array

    @classmethod
    def one_each(cls, *items: Parameter) -> Parameters:
        return cls(items, np.eye(len(items)))

    def __len__(self) -> int:
        return len(self.items)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(item.name for item in self.items)

    @cached_property
    def _scales(self) -> tuple[Array, Array]:
        logged = np.array([item.scale == "log variance" for item in self.items], dtype=bool)
        return logged, np.array([item.scale == "variance" for item in self.items], dtype=bool)

    @property
    def are_sds(self) -> Array:
        return np.asarray(np.logical_or(*self._scales))

    def values(self, theta: Array) -> Array:
        """Report `theta`, whose leading axes are kept."""
        return self.from_linear(theta @ self.matrix.T)

    def from_linear(self, linear: Array) -> Array:
        logged, squared = self._scales
        values = linear.copy()
        with np.errstate(over="ignore"):
            values[..., logged] = np.exp(linear[..., logged] / 2)
        values[..., squared] = np.sqrt(np.maximum(linear[..., squared], 0))
        return values

    def standard_errors(self, theta: Array, covariance: Array) -> Array:
        """Apply the delta method. A parameter that is held at zero gets NaN."""
        logged, squared = self._scales
        values = self.values(theta)
        linear = np.sqrt(np.einsum("ij,ij->i", self.matrix @ covariance, self.matrix))
        with np.errstate(all="ignore"):
            slopes = np.select([logged, squared], [values / 2, 1 / (2 * values)], 1.0)
            return np.asarray(linear * slopes)

    def theta(self, values: Array) -> Array:
        """Invert `values`."""
        logged, squared = self._scales
        linear = values.copy()
        linear[logged], linear[squared] = 2 * np.log(values[logged]), values[squared] ** 2
        return np.asarray(np.linalg.solve(self.matrix, linear))

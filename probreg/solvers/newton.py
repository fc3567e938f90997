"""Newton's method."""

from __future__ import annotations

from dataclasses import dataclass

from probreg.arrays import Array
from probreg.solvers.climb import solve_free
from probreg.solvers.objective import Point


@dataclass(frozen=True)
class Newton:
    """Step by the observed information where it is positive definite, else by the expected."""

    bounded: bool
    max_steps: int = 200
    tol: float = 1e-8

    def step(self, point: Point, previous: Point | None, newton: Array | None) -> Array | None:
        if newton is not None:
            return newton
        scoring = solve_free(point, point.expected, self.bounded)
        return solve_free(point, point.metric, self.bounded) if scoring is None else scoring

"""Noise that grows as a power of the mean, with its own starts and its own domain."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from probreg.arrays import Array, Mask
from probreg.design.blocks import Block, Blocks
from probreg.design.encoders import Encoder, NumberEncoder
from probreg.errors import FitError
from probreg.variance.base import LearntState, VarianceModel
from probreg.variance.function import ByMean, Domain, Features, Pilot, VarianceFunction
from probreg.variance.known import KnownShape
from probreg.variance.parameters import SIGMA, Parameters
from probreg.variance.power_function import FreePower, check_power, power_equation
from probreg.variance.vectors import Dense

_USUAL_POWERS = (0, 0.5, 1, 1.5)
"""Constant noise, counts, a constant coefficient of variation, and beyond it."""

_SAMPLED_ROWS = 1000
_LEAST_LOG_SPREAD = 0.01


@dataclass(frozen=True)
class PowerOfMean(VarianceModel):
    """Noise that is a power of the mean: ``sd_i = sigma * abs(mean_i)**sd_power``.

    The coefficients and the noise are fitted jointly, by ML only. The fitted means must
    all have one sign.

    Parameters
    ----------
    sd_power
        Fixes the power: 1 is a constant coefficient of variation. By default it is estimated.

    Examples
    --------
    >>> model = pr.GaussianLinearModel("foodexp ~ income", pr.PowerOfMean())
    >>> model.fit(pr.datasets.engel()).variance_params.round(3).to_dict()
    {'sigma': 0.018, 'sd_power': 1.314}
    """

    sd_power: float | None = field(default=None, kw_only=True)

    _role = "power"

    def __post_init__(self) -> None:
        check_power(self.sd_power)

    @property
    def _has_reml(self) -> bool:
        return False

    def _encoder(self) -> Encoder:
        return NumberEncoder()

    def _learn(self, encoder: Encoder, blocks: Blocks) -> LearntState:
        """Measure the responses, which stand in for the means until there are any."""
        sizes = np.abs(blocks.sample(_SAMPLED_ROWS).y)
        logs = np.log(sizes[sizes > 0]) if sizes.any() else np.zeros(1)
        responses = blocks.reduce(_Responses.of, _Responses.merge)
        return {
            "centre": np.array(logs.mean()),
            "tilt": np.array(1 / max(logs.std(), _LEAST_LOG_SPREAD)),
            "typical": np.array(np.copysign(responses.total_size / blocks.n, responses.total)),
            "smallest": np.array(responses.smallest_size),
        }

    def _bind(self, encoder: Encoder, learnt: LearntState) -> VarianceFunction:
        equation = power_equation("mean", self.sd_power)
        if self.sd_power == 0:
            return KnownShape(equation, exponent=0)
        return _PowerOfMean(equation, learnt, self.sd_power)


class _Responses(NamedTuple):
    total: float
    total_size: float
    smallest_size: float
    """Of those that are not zero."""

    @classmethod
    def of(cls, block: Block) -> _Responses:
        sizes = np.abs(block.y)
        return cls(
            total=block.y.sum(),
            total_size=sizes.sum(),
            smallest_size=sizes.min(initial=np.inf, where=sizes > 0),
        )

    def merge(self, other: _Responses) -> _Responses:
        return _Responses(
            total=self.total + other.total,
            total_size=self.total_size + other.total_size,
            smallest_size=min(self.smallest_size, other.smallest_size),
        )


class _OneSign(Domain):
    """Means on the responses' side of zero. At zero the variance vanishes."""

    def __init__(self, typical: float) -> None:
        self.interior = typical
        self.sign = np.copysign(1, typical)

    def excludes(self, mean: Array) -> Mask:
        return np.asarray(self.sign * mean < 0)

    def share_to_enter(self, mean: Array, inside: Array) -> float:
        """Go twice as far as takes a mean to zero, which reflects it to the right side."""
        to_zero = mean / (mean - inside)
        return min(2 * float(to_zero.max(initial=0, where=self.excludes(mean))), 1.0)

    def check(self, lowest: float, highest: float) -> None:
        if lowest <= 0 <= highest:
            raise FitError(
                f"The fitted means reach zero (they run from {lowest:.4g} to {highest:.4g}), where "
                "PowerOfMean has no noise at all. Use ConstantPlusProportional."
            )


class _PowerOfMean(VarianceFunction):
    """`FreePower` of the mean or, with a fixed power, ``log v = theta_0 + 2 power log|mean|``."""

    depends_on_mean = True
    remedy = "Use ConstantPlusProportional if the mean reaches zero, or else Power of a column"

    def __init__(self, equation: str, learnt: LearntState, power: float | None) -> None:
        self.equation = equation
        self.power = power
        self.free = FreePower(equation, float(learnt["centre"]), float(learnt["tilt"]))
        self.shape_is_known = power is not None  # once the mean is held fixed
        self.parameters = self.free.parameters if power is None else Parameters.one_each(SIGMA)
        if "typical" in learnt:  # only fitting needs these, and version-1 files lack them
            self.domain = _OneSign(float(learnt["typical"]))
            self.smallest = float(learnt["smallest"])

    def features(self, Z: Array, mean: Array | None) -> Features:
        assert mean is not None
        if self.power is None:
            return self.free.features_of(mean)
        offset = 2 * self.power * np.log(np.abs(mean))
        return Features(offset=offset, basis=Dense(np.ones((1, len(Z)))))

    def by_mean(self, theta: Array, mean: Array) -> ByMean:
        power = theta[..., 1:] if self.power is None else self.power
        mixed = np.stack([np.zeros_like(mean), 2 / mean][: self.size], axis=-2)
        return ByMean(first=2 * power / mean, second=-2 * power / mean**2, mixed=mixed)

    def constant(self, variance: float) -> Array | None:
        return self.free.constant(variance) if self.power is None else None

    def starts(self, variance: float) -> list[Array]:
        return self.free.starts(variance) if self.power is None else super().starts(variance)

    def pilots(self, variance: float) -> list[Pilot]:
        """Weight by powers of the response: the usual ones, and steep ones for a narrow range."""
        return [
            Pilot(np.array([0.0, power][: self.size]), partial(self._of_response, power))
            for power in (*_USUAL_POWERS, self.free.step, -self.free.step)
        ]

    def _of_response(self, power: float, Z: Array, y: Array) -> Array:
        logs = np.log(np.maximum(np.abs(y), self.smallest))
        return np.asarray(2 * power * (logs - self.free.centre))

    def doubt_of_maximum(self) -> str | None:
        if self.power is not None:
            return None
        return (
            "PowerOfMean's likelihood has several peaks on these data, and the fit may not be "
            "at the highest. Fix sd_power, or use another variance model."
        )

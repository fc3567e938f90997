"""The variance models that suit a column, and the fits of them: which are sound, which alike."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from probreg.checks.cautions import n_collapsed
from probreg.checks.diagnosis import Diagnosis
from probreg.design.design import Design
from probreg.design.rows import Rows
from probreg.inference.estimates import Estimates
from probreg.variance import ByGroup, ConstantPlusProportional, Power
from probreg.variance.base import VarianceModel

_SAME_LOGLIK = 1e-5
_SAME_SD = 1e-3
"""Two searches for one maximum agree to within these."""

_SOUND_POWERS = (0, 2)
"""A power of the mean outside these lets the spread steer the mean."""


Flaw = Literal["collapsed", "odd power", "factors alone"]


def variances_along(design: Design, column: str) -> Iterator[VarianceModel]:
    """The usual models of a noise that depends on one of the mean's columns."""
    assert design.predictors is not None
    predictor = design.predictors[column]
    if _has_levels(design, column):
        yield ByGroup(column)
    if predictor.low is not None and predictor.low >= 0:
        yield Power(column)
        yield ConstantPlusProportional(column)


def _has_levels(design: Design, column: str) -> bool:
    is_pair = design.predictors and len(design.predictors[column].levels or ()) == 2
    return column in design.mean.column_levels or bool(is_pair)


@dataclass(frozen=True)
class Candidate:
    estimates: Estimates
    rows: Rows | None

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        return Diagnosis.of(self.estimates, self.rows) if self.rows else None

    def has_mean_of(self, other: Candidate) -> bool:
        return _mean_of(self.estimates) == _mean_of(other.estimates)

    @property
    def power(self) -> float | None:
        """The estimated ``sd_power``, if there is one."""
        names = self.estimates.parameters.names
        if "sd_power" not in names:
            return None
        return float(self.estimates.variance_values[names.index("sd_power")])

    @cached_property
    def flaw(self) -> Flaw | None:
        """Why its likelihood cannot be trusted, however high it is.

        Noise that is a power of the mean lets the spread move the means. It does so too freely at
        an odd power, and where each level has a mean of its own, with no line to hold it.
        """
        estimates, design = self.estimates, self.estimates.design
        if self.rows and n_collapsed(estimates, self.rows.block):
            return "collapsed"
        if self.power is None or not estimates.noise.depends_on_mean:
            return None
        if not _SOUND_POWERS[0] <= self.power <= _SOUND_POWERS[1]:
            return "odd power"
        has_no_line = all(_has_levels(design, column) for column in design.mean.columns)
        return "factors alone" if has_no_line else None


def _mean_of(estimates: Estimates) -> tuple[object, ...]:
    return set(estimates.names), estimates.design.response.names, estimates.density.name


def plainest_first(fits: Mapping[str, Candidate]) -> list[str]:
    """Order the names so that, of equal fits, the one that is easiest to read comes first."""

    def complexity(name: str) -> tuple[float, bool]:
        estimates = fits[name].estimates
        return estimates.n_params, not isinstance(estimates.variance, ByGroup)

    return sorted(fits, key=complexity)


def are_equal(first: Candidate, second: Candidate) -> bool:
    """Whether two fits are one model in two spellings, as a factor's `ByGroup` and `LogLinear`."""
    a, b = first.estimates, second.estimates
    if a.optimum.exact or b.optimum.exact:
        return False
    return (
        abs(a.loglik - b.loglik) < _SAME_LOGLIK
        and math.isclose(a.statistics.lowest_sd, b.statistics.lowest_sd, rel_tol=_SAME_SD)
        and math.isclose(a.statistics.highest_sd, b.statistics.highest_sd, rel_tol=_SAME_SD)
    )

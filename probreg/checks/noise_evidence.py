"""What some fits of the same rows say about whether the noise varies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from probreg.arrays import Array
from probreg.checks.candidates import Candidate
from probreg.checks.constancy import ratio_p_value
from probreg.checks.diagnosis import Diagnosis
from probreg.checks.faults.outcome import LEVEL
from probreg.checks.faults.span import grouped
from probreg.checks.faults.variables import Variable
from probreg.checks.faults.varying import VaryingTest, simes
from probreg.checks.residuals import canonical_order
from probreg.design.blocks import Block
from probreg.design.rows import needed
from probreg.inference.rowless import restricted_maximum_of
from probreg.tables.columns import factorize

Noise: TypeAlias = Literal["varies", "unclear", "constant"]

_BEYOND_DOUBT = 1e-4
"""If a sample of many rows gives a p-value below this, the rest are not tested."""

_UNCLEAR_BELOW = 100
"""With fewer rows than this, the likelihood ratio has more power, if the noise is Gaussian."""


@dataclass(frozen=True)
class NoiseEvidence:
    """A fit with constant noise, and its rivals: the others of the same mean and density."""

    constant_name: str
    constant: Candidate
    rivals: Mapping[str, Candidate]

    @classmethod
    def among(cls, ranked: Mapping[str, Candidate]) -> NoiseEvidence | None:
        """Take the mean of the highest ranked fit that has both kinds."""
        usable = {name: fit for name, fit in ranked.items() if not fit.estimates.optimum.exact}
        for leader in usable.values():
            alike = {name: fit for name, fit in usable.items() if fit.has_mean_of(leader)}
            constant = [name for name, fit in alike.items() if fit.estimates.noise.is_constant]
            rivals = {name: fit for name, fit in alike.items() if name not in constant}
            if constant and rivals:
                return cls(constant[0], alike[constant[0]], rivals)
        return None

    @property
    def has_rows(self) -> bool:
        return all(fit.rows is not None for fit in (self.constant, *self.rivals.values()))

    @cached_property
    def test(self) -> VaryingTest:
        """The check's own test, which also looks along any other column that a rival reads."""
        diagnosis = self.constant.diagnosis
        assert diagnosis is not None
        with np.errstate(all="ignore"):
            test = self._test(diagnosis)
            if diagnosis.sample is not None and test.p_value > _BEYOND_DOUBT:
                return self._test(Diagnosis(diagnosis.estimates, self._block))
        return test

    @property
    def _block(self) -> Block:
        return needed(self.constant.rows, "The test").block

    def _test(self, diagnosis: Diagnosis) -> VaryingTest:
        readers = {
            k: fit for fit in self.rivals.values() for k in fit.estimates.design.noise.columns
        }
        others = sorted(readers.keys() - {variable.name for variable in diagnosis.variables})
        positions = diagnosis.positions(np.arange(len(diagnosis.block)))
        more = [self._variable(name, readers[name], positions) for name in others]
        return diagnosis.varying_along(more) if more else diagnosis.varying

    def _variable(self, name: str, rival: Candidate, positions: Array) -> Variable:
        """A rival's column, in these of the constant fit's rows. Its own order may differ."""
        rows = needed(rival.rows, "The test")
        if not np.array_equal(rows.block.y, self._block.y):
            ranks = np.argsort(canonical_order(self.constant.estimates, self._block))
            positions = canonical_order(rival.estimates, rows.block)[ranks[positions]]
        if name in rival.estimates.design.noise.numeric:
            return Variable(name, rows.table.numbers(name)[positions])
        codes = factorize(name, rows.table.columns[name])[0][positions]
        return Variable(name, codes.astype(float), grouped(codes))

    @cached_property
    def ratio_p_value(self) -> float:
        """Combine the restricted likelihood ratios. NaN if no rival can be constant."""
        p_values = [self._ratio_p_value(rival) for rival in self._nested_rivals()]
        return simes(np.array(p_values)) if p_values else np.nan

    def _nested_rivals(self) -> Sequence[Candidate]:
        """Those with the constant fit as a special case. Other tails would pass for other noise."""
        nested = [f for f in self.rivals.values() if f.estimates.noise.constant(1.0) is not None]
        options = self.constant.estimates.density.options
        alike = [rival for rival in nested if rival.estimates.density.options == options]
        return [rival for rival in alike if rival.flaw in (None, "factors alone")]

    def _ratio_p_value(self, rival: Candidate) -> float:
        gain = _restricted_maximum(rival) - _restricted_maximum(self.constant)
        return ratio_p_value(rival.estimates.noise, max(2 * gain, 0))

    @cached_property
    def noise(self) -> Noise | None:
        if not self.has_rows:
            return None
        if self.test.p_value <= LEVEL:
            return "varies"
        is_few = self.constant.estimates.n_obs < _UNCLEAR_BELOW
        return "unclear" if is_few and self.ratio_p_value < LEVEL else "constant"


def _restricted_maximum(fit: Candidate) -> float:
    return restricted_maximum_of(fit.estimates, fit.rows)

"""A comparison's verdict, in plain words.

It says whether the noise varies, which fit to use, and what changes. But a variance model can take
a bend or a bad row for noise. If the check finds either, its advice is given instead.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from probreg.checks.faults.outcome import LEVEL
from probreg.checks.faults.varying import VaryingTest
from probreg.checks.noise_evidence import NoiseEvidence
from probreg.checks.search import advise
from probreg.errors import counted
from probreg.report import findings, ranking
from probreg.report.advice import WrittenAdvice
from probreg.report.model_check import CAUTION, about_single_rows, kept_caution, kept_check
from probreg.report.page import Code, Note, Page, number, p_equals
from probreg.report.ranked_fits import Standings

_NO_ROWS = (
    "A fit that was loaded, or made on Dask, has no rows here. So this verdict could not check the "
    "mean or the rows afresh, nor test the noise without assuming its distribution."
)


def verdict_page(standings: Standings) -> Page:
    estimates = standings.fits[standings.best].estimates
    response = standings.column or estimates.design.response.names[0]
    title = (
        f"Comparison of {counted(len(standings.fits), 'fit')} of {response} "
        f"({counted(estimates.n_obs, 'row')})"
    )
    with np.errstate(all="ignore"):
        lead = [note for note in _Verdict(standings).notes() if note]
    footnote = " ".join(ranking.footnotes(standings))
    tables = {"Model": standings.written()}
    return Page(title, tables=tables, lead=lead, notes=[footnote] if footnote else [])


@dataclass(frozen=True)
class _Verdict:
    standings: Standings

    def notes(self) -> Iterator[Note]:
        kept = kept_check(self.standings.fits[self.plainest].estimates)
        if kept and kept.obstacles:
            yield f"The model does not hold: {', and '.join(kept.obstacles)}. {self._withheld}"
            yield f"{_NO_ROWS} For the remedy, fit again in memory."
        elif written := self._advice():
            yield from self._obstacle(written)
        else:
            yield from self._choice()

    @cached_property
    def evidence(self) -> NoiseEvidence | None:
        """The noise is not judged under a mean that lost."""
        evidence, best = self.standings.evidence, self.standings.fits[self.standings.best]
        return evidence if evidence and evidence.constant.has_mean_of(best) else None

    @property
    def plainest(self) -> str:
        """The fit that can hide least: the constant one, if it has the best one's mean."""
        return self.evidence.constant_name if self.evidence else self.standings.best

    # What is wrong with the mean or the rows

    def _advice(self) -> WrittenAdvice | None:
        """Search only after an alarm, which counts if the winner changes the mean or the rows."""
        diagnosis = self.standings.fits[self.plainest].diagnosis
        if not (diagnosis and diagnosis.has_enough_rows):
            return None
        if not (len(diagnosis.bad) or any(test.alarm for test in diagnosis.bends)):
            return None
        advice = advise(self.standings.models[self.plainest], diagnosis)
        written = advice and WrittenAdvice(advice, diagnosis)
        return written if written and (written.bad_rows or written.changes_mean) else None

    def _obstacle(self, written: WrittenAdvice) -> Iterator[Note]:
        found = [written.rows_found] if written.bad_rows else []
        if "bend" in written.alarms:
            found.append(findings.found(written.of_others, "bend"))
        found = found or ["the mean needs another form"]
        yield f"The model does not hold: {', and '.join(found)}. {self._withheld}"
        yield from written.remedies()

    @property
    def _withheld(self) -> str:
        if self.standings.is_search:
            return "A variance model would take that for noise, so none below is recommended."
        return f"So {self.standings.best!r} ranks first, but is not recommended."

    # Whether the noise varies, and which fit to use

    def _choice(self) -> Iterator[Note]:
        standings = self.standings
        best = standings.fits[standings.best].diagnosis
        yield " ".join(self._noise())
        yield " ".join(ranking.recommendation(standings, is_checked=bool(best)))
        if self.evidence:
            yield " ".join(ranking.changes(standings, self.evidence))
        if not best:
            yield " ".join(self._unchecked())
            return
        yield " ".join(about_single_rows(best, best.estimates.n_obs))
        if best.alarms and not ranking.failed_error_bars(standings, standings.best):
            yield f"Under that fit, {findings.all_found(best, best.alarms)}. For the remedy:"
            yield Code(f"comparison.fits[{standings.best!r}].check()")

    def _noise(self) -> Iterator[str]:
        if not (evidence := self.evidence):
            if self.standings.skipped and len(self.standings.fits) == 1:
                yield "No variance model could be fitted, so whether the noise varies is unknown."
            return
        ratio = p_equals(evidence.ratio_p_value) if evidence.noise in (None, "unclear") else ""
        if evidence.noise == "varies":
            yield f"The noise varies ({_p(evidence.test)})."
        elif evidence.noise == "constant":
            yield f"There is no sign that the noise varies ({_p(evidence.test)})."
        elif evidence.noise == "unclear":
            yield (
                f"It is unclear whether the noise varies. The likelihood ratio says so ({ratio}), "
                f"but a test that does not assume its distribution does not ({_p(evidence.test)})."
            )
        elif not np.isnan(evidence.ratio_p_value):
            says = "varies" if evidence.ratio_p_value < LEVEL else "may be constant"
            yield f"If the model holds otherwise, the noise {says} (likelihood ratio, {ratio})."

    def _unchecked(self) -> Iterator[str]:
        yield _NO_ROWS
        names = [self.evidence.constant_name] if self.evidence else []
        for name in dict.fromkeys([*names, self.standings.best]):
            kept = kept_caution(self.standings.fits[name].estimates)
            if kept and kept.startswith(CAUTION):
                yield f"The summary of {name!r} cautions that{kept.removeprefix(CAUTION)}"


def _p(test: VaryingTest) -> str:
    return f"p <= {number(test.p_value, 1)}" if test.is_bound else p_equals(test.p_value)

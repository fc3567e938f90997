"""The model check as the user sees it: in full, and as one line of a summary."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from probreg.arrays import Array, Mask
from probreg.checks.cautions import n_collapsed, understated
from probreg.checks.diagnosis import CHECKS, Diagnosis
from probreg.checks.screening import CHECKED_IN_FULL, SAMPLE_ROWS, Extremes, gathered_sample
from probreg.checks.search import advise, mended_fit
from probreg.design.blocks import Block, Blocks
from probreg.design.rows import Rows, needed
from probreg.errors import FitError, counted
from probreg.inference.estimates import Estimates
from probreg.inference.precomputed import KeptCheck, KeptNote
from probreg.report import findings
from probreg.report.advice import ABOUT_ROWS, WrittenAdvice
from probreg.report.formula import describe_mean
from probreg.report.page import Code, Note, Page, number, p_value
from probreg.tables.parts import Measurement

CAUTION = "Caution:"
"""How a summary's line starts if something is wrong."""

_FEW_ROWS = 50
"""With fewer rows than this, most faults go unseen."""

_SAMPLE = f"a fixed sample of {SAMPLE_ROWS:,} rows and the most extreme others"

_HEADLINES = {
    "bend": "the mean bends",
    "noise_shape": "the noise is not as modelled",
    "influence": "one or more far rows steer the fit",
    "skew": "the noise is skewed",
    "tails": "the noise has heavy tails",
    "outlier": "one or more rows are outliers",
}


@dataclass(frozen=True, eq=False, repr=False)
class ModelCheck:
    """The outcome of `Fit.check`. Printing it gives what is wrong, and a better model as code.

    Printing it, or reading `mended` or `bad_rows`, starts the search for that model.

    Attributes
    ----------
    table
        ``statistic, p_value, alarm`` for ``bend, noise_shape, influence, skew, tails, outlier,
        dependence``. A check that the rows do not allow has NaN.
    alarms
        The names of those that alarm, the headline first.
    """

    table: pd.DataFrame
    alarms: list[str]
    _estimates: Estimates
    _model: Any
    _diagnosis: Diagnosis | None

    @cached_property
    def mended(self) -> Any:
        """The `Fit` that the first printed remedy gives. None if nothing is better, or no rows."""
        if not (self._advice and self._advice.advice.is_better):
            return None
        return mended_fit(self._advice.advice, self._advice.diagnosis)

    @property
    def bad_rows(self) -> list[object]:
        """The labels of the rows that are named as bad, which `mended` leaves out."""
        return self._advice.bad_rows if self._advice else []

    def __repr__(self) -> str:
        return self._page.text()

    def _repr_html_(self) -> str:
        return self._page.html()

    @cached_property
    def _advice(self) -> WrittenAdvice | None:
        if not (self._diagnosis and (advice := advise(self._model, self._diagnosis))):
            return None
        return WrittenAdvice(advice, self._diagnosis)

    @cached_property
    def _page(self) -> Page:
        estimates = self._estimates
        with np.errstate(all="ignore"):
            notes = _notes(self._diagnosis, self._advice) if self._diagnosis else _kept(estimates)
            lead = list(notes)
        title = f"Check of {describe_mean(estimates)} ({counted(estimates.n_obs, 'row')})"
        return Page(title, tables={"Check": _written(self.table)}, lead=lead)


def model_check(model: Any, estimates: Estimates, rows: Rows | None) -> ModelCheck:
    estimates.require_noise("residuals to check")
    diagnosis = None if rows is None else Diagnosis.of(estimates, rows)
    if diagnosis:
        with np.errstate(all="ignore"):
            results, alarms = _results(diagnosis), diagnosis.alarms
    elif kept := kept_check(estimates):
        results, alarms = kept.results, list(kept.alarms)
    else:
        line = kept_caution(estimates)
        raise FitError(
            "check needs the fitted rows, and this fit was loaded from a file that kept no check "
            "of them. Fit again." + (f" Its summary keeps this line: {line}" if line else "")
        )
    made = list(CHECKS[: len(results)])  # an older file has no test of dependence
    table = pd.DataFrame(results, made, ["statistic", "p_value"], copy=True).reindex(CHECKS)
    table["alarm"] = table.index.isin(alarms)
    return ModelCheck(table, alarms, estimates, model, diagnosis)


def _results(diagnosis: Diagnosis) -> Array:
    outcomes = map(diagnosis.outcome, CHECKS)
    return np.array([(outcome.statistic, outcome.p_value) for outcome in outcomes])


def _written(table: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "statistic": [number(value, 5 if abs(value) > 100 else 3) for value in table["statistic"]],
        "p": [p_value(value) for value in table["p_value"]],
        "alarm": ["yes" if alarm else "no" for alarm in table["alarm"]],
    }
    return pd.DataFrame(columns, table.index)


def _notes(diagnosis: Diagnosis, written: WrittenAdvice | None) -> Iterator[Note]:
    if written is None:
        yield _findings(diagnosis, diagnosis.alarms)
        return
    others, is_better = written.of_others, written.advice.is_better
    alarms = written.alarms
    if written.bad_rows:
        yield written.about_rows()
    if alarms or not written.bad_rows:
        yield _findings(others, alarms, is_better=is_better)
    if is_better:
        yield from written.remedies()
    elif alarms and alarms[0] != "dependence":
        yield from _without_a_better_model(diagnosis)
    if "dependence" in alarms and written.dependence_remains:
        yield from findings.about_dependence(diagnosis)
    yield from about_single_rows(written.advice.best.diagnosis, diagnosis.estimates.n_obs)
    if diagnosis.sample is not None:
        yield f"The checks saw {_SAMPLE}."


def _findings(diagnosis: Diagnosis, alarms: list[str], *, is_better: bool = False) -> str:
    if not diagnosis.has_enough_rows:
        return "There are too few rows to check anything: it takes three more than coefficients."
    if collapse := _collapse(diagnosis):
        others = f" Also, {findings.all_found(diagnosis, alarms)}." if alarms else ""
        return findings.sentence(collapse) + others
    if alarms:
        return findings.with_harm(diagnosis, alarms)
    if is_better:
        if diagnosis.alarms:
            return "Some rows lie far from this fit, but need not be mistakes."
        return "No check alarms, but the likelihood sees more than any one test does."
    if diagnosis.estimates.n_obs < _FEW_ROWS:
        return "No check alarms. With so few rows most faults go unseen, so that is no proof."
    return "No check alarms. That does not show that no predictor is missing."


def _without_a_better_model(diagnosis: Diagnosis) -> Iterator[Note]:
    """Offer the results that do not rest on what is wrong."""
    design, alarms = diagnosis.estimates.design, diagnosis.alarms
    lead, is_gaussian = (
        "No model that was tried is clearly better.",
        diagnosis.estimates.density.is_gaussian,
    )
    if "noise_shape" in alarms and not diagnosis.noise_shape.variable:
        return
    if is_gaussian and alarms[0] == "noise_shape":
        yield f"{lead} For the coefficients, use errors that do not trust the variance model:"
        yield Code('fit.coef_table(cov="robust")')
    elif is_gaussian and alarms[0] in ("skew", "tails"):
        is_split = needed(diagnosis.fitted, "check").unmodelled.has_two_sources
        new = ("data" if design.formula else "X") + ", columns=columns" * is_split
        yield f"{lead} Take the bands' shape from the residuals:"
        yield Code(f'fit.predict({new}, distribution="empirical")')
    else:
        yield f"{lead} See where this one misses:"
        yield Code("fit.plot_diagnostics()")


def about_single_rows(diagnosis: Diagnosis, n_obs: int) -> Iterator[str]:
    """Name the rows that raise no alarm, but that a reader should know of. A sample cannot tell."""
    regression = diagnosis.rows.regression
    if not diagnosis.has_enough_rows or n_obs > SAMPLE_ROWS:
        return

    def named(chosen: Mask) -> str:
        return findings.rows_named(diagnosis.labels(np.flatnonzero(chosen)))

    if not diagnosis.estimates.shrinkage and (alone := ~regression.informative).any():
        decide = "decides" if alone.sum() == 1 else "each decide"
        yield findings.sentence(
            f"{named(alone)} {decide} a coefficient alone, and cannot be checked"
        )
    if (steering := regression.informative & (regression.cooks_distance > 1)).any():
        yield f"Cook's distance is above 1 for {named(steering)}, so check for a mistake there."


# The summary's line. It names no row, as a saved fit keeps it.


def caution_line(
    estimates: Estimates, rows: Rows | None, *, cov: str, is_clustered: bool
) -> str | None:
    if rows is None or estimates.optimum.exact:
        return kept_caution(estimates)
    return _caution(Diagnosis.of(estimates, rows), cov=cov, is_clustered=is_clustered)


def _caution(
    diagnosis: Diagnosis, *, cov: str = "adjusted", is_clustered: bool = False
) -> str | None:
    """It advises nothing that the summary's own errors already allow for."""
    with np.errstate(all="ignore"):
        faults = list(_faults(diagnosis, is_clustered=is_clustered))
        text = [f"{', and '.join(faults)}; see check()."] if faults else []
        trusts_noise = not (
            is_clustered or cov == "robust" or diagnosis.outcome("dependence").alarm
        )
        if trusts_noise and (found := understated(diagnosis.estimates, diagnosis.rows)):
            text.append(
                f"{'The' if text else 'the'} robust standard error of {found.name} is about "
                f'{found.ratio:.1f} times the model\'s; use cov="robust".'
            )
    if len(diagnosis.block) == diagnosis.estimates.n_obs:
        return " ".join([CAUTION, *text]) if text else None
    if text:
        return " ".join([f"{CAUTION} in {_SAMPLE},", *text])
    return f"Only {_SAMPLE} was checked, and it raised no alarm."


def _faults(diagnosis: Diagnosis, *, is_clustered: bool) -> Iterator[str]:
    alarms = diagnosis.alarms
    headline = next((alarm for alarm in alarms if alarm != "dependence"), None)
    if collapse := _collapse(diagnosis):
        yield collapse
    if headline == "noise_shape" and not (shape := diagnosis.noise_shape).variable:
        yield findings.about_error_bars(shape)
    elif headline:
        yield _HEADLINES[headline]
    if "dependence" in alarms and not is_clustered:
        yield f"{findings.alike(diagnosis)}, so that intervals are too narrow"


def _collapse(diagnosis: Diagnosis) -> str | None:
    if count := n_collapsed(diagnosis.estimates, diagnosis.block):
        return f"the noise has collapsed onto {counted(count, 'row')} that the mean runs through"
    return None


# What a fit keeps of its check when it lets the rows go. None of it names a row.


def measure_check(
    estimates: Estimates, blocks: Blocks, rows: Rows | None
) -> Measurement[Block, tuple[str | None, KeptCheck | None]]:
    """Make the summary's line and the check behind it. On Dask, a pass finds the extreme rows."""
    if estimates.optimum.exact:
        return Measurement.known((None, None))
    if rows is not None:
        return Measurement.known(_to_keep(Diagnosis.of(estimates, rows)))
    if blocks.n <= CHECKED_IN_FULL:
        return Measurement.known(_to_keep(Diagnosis(estimates, blocks.sample(blocks.n))))
    return Measurement(
        partial(Extremes.of, estimates),
        add,
        lambda extremes: _to_keep(Diagnosis(estimates, gathered_sample(blocks, extremes))),
    )


def _to_keep(diagnosis: Diagnosis) -> tuple[str | None, KeptCheck | None]:
    diagnosis = replace(diagnosis, names_rows=False)
    with np.errstate(all="ignore"):
        alarms = diagnosis.alarms
        obstacles = [alarm for alarm in alarms if alarm in ("bend", *ABOUT_ROWS)]
        check = KeptCheck(
            n_rows=len(diagnosis.block),
            results=_results(diagnosis),
            alarms=tuple(alarms),
            notes=(KeptNote(_findings(diagnosis, alarms)),),
            obstacles=tuple(dict.fromkeys(findings.found(diagnosis, k) for k in obstacles)),
        )
    return _caution(diagnosis), check


def _kept(estimates: Estimates) -> Iterator[Note]:
    kept = kept_check(estimates)
    assert kept is not None
    yield from (Code(note.text) if note.is_code else note.text for note in kept.notes)
    seen = "all of them" if kept.n_rows >= estimates.n_obs else f"a sample of {kept.n_rows:,}"
    yield (
        f"This fit was loaded, or made on Dask, and has no rows. It kept this check of {seen}. To "
        "name rows, or to search for a better model, fit again in memory."
    )


def kept_caution(estimates: Estimates) -> str | None:
    """The `caution_line` that a fit kept when it let its rows go."""
    return estimates.precomputed.caution if estimates.precomputed else None


def kept_check(estimates: Estimates) -> KeptCheck | None:
    return estimates.precomputed.check if estimates.precomputed else None

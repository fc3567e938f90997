"""What a fit keeps of its check when it lets the rows go. None of it names a row."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from probreg.checks.diagnosis import Diagnosis
from probreg.checks.obstacles import bend_is_obstacle, rows_are_obstacle
from probreg.checks.screening import screen
from probreg.design.blocks import Blocks
from probreg.inference.estimates import Estimates
from probreg.inference.precomputed import KeptCheck, KeptNote
from probreg.report import findings
from probreg.report.model_check import caution_of, check_table, silence
from probreg.report.page import Code


def check_to_keep(estimates: Estimates, blocks: Blocks) -> tuple[str | None, KeptCheck | None]:
    """Return the summary's line, and the check behind it."""
    if estimates.optimum.exact:
        return None, None
    screening = screen(estimates, blocks, names_rows=False)
    diagnosis = screening.diagnosis
    with np.errstate(all="ignore"):
        notes = [*findings.findings(diagnosis), *silence(diagnosis)]
        check = KeptCheck(
            n_rows=len(diagnosis.block),
            results=check_table(diagnosis)[["statistic", "p_value"]].to_numpy(),
            alarms=tuple(diagnosis.alarms),
            notes=tuple(
                KeptNote(note.text, is_code=True) if isinstance(note, Code) else KeptNote(note)
                for note in notes
            ),
            obstacles=tuple(_obstacles(diagnosis)),
        )
    return caution_of(screening, blocks.n), check


def _obstacles(diagnosis: Diagnosis) -> Iterator[str]:
    if bend_is_obstacle(diagnosis):
        yield findings.bend_found(diagnosis)
    if rows_are_obstacle(diagnosis):
        yield findings.rows_found(diagnosis)

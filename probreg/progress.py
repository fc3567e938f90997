"""A progress bar for work that turns out to be long."""

from __future__ import annotations

from typing import Any

DELAY = 2.0
"""Seconds of work before a bar appears on standard error."""


def progress(description: str, unit: str, total: int | None = None) -> Any:
    """Open a tqdm bar, to be used as a context manager."""
    from tqdm import tqdm

    return tqdm(desc=description, unit=f" {unit}", total=total, delay=DELAY, leave=False)

"""Checks on the options that public functions share."""

from __future__ import annotations

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from probreg.errors import DataError, listing

Seed: TypeAlias = "int | np.random.Generator | None"


def is_number(value: object) -> bool:
    """Whether `value` is one finite real number."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def check_probability(name: str, value: float, example: float = 0.95) -> None:
    if not (is_number(value) and 0 < value < 1):
        raise DataError(
            f"{name}={value!r} is not between 0 and 1. Pass a fraction, such as {example}."
        )


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise DataError(f"{name}={value!r} is not usable. Pass a whole number, {least} or more.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise DataError(f"{name}={value!r} is not known. Pass one of {listing(choices, 10)}.")


def generator(seed: Seed) -> np.random.Generator:
    """Make a private stream of random numbers; NumPy's global one is left alone."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"seed={seed!r} is not usable. Pass a whole number, 0 or more, or a NumPy Generator."
        ) from error

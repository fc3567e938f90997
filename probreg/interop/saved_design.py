"""The model and what its encoders learnt, to and from plain JSON values."""

from __future__ import annotations

import math
from dataclasses import asdict, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np

from probreg import variance
from probreg.data.allowed import first_forbidden
from probreg.data.design import Design
from probreg.data.encoders import Encoder, GroupEncoder, NumberEncoder
from probreg.data.evaluation import State
from probreg.data.formula import Terms, parse
from probreg.data.terms import TermEncoder
from probreg.errors import DataError
from probreg.variance import LogLinear
from probreg.variance.base import VarianceModel

T = TypeVar("T")


def typed(value: Any, kind: type[T]) -> T:
    """Return a value read from a file, if it is of this type."""
    if type(value) is not kind:
        raise TypeError(f"a {type(value).__name__} stands where a {kind.__name__} should")
    return value


def check_formulas(formula: str | None, model: VarianceModel) -> None:
    """Refuse any code that is off the allow-list. Reading a formula runs none of it."""
    texts = [formula, model.formula if isinstance(model, LogLinear) else None]
    for factor in (factor for text in texts if text is not None for factor in parse(text).factors):
        if forbidden := first_forbidden(factor):
            raise DataError(
                f"The formula's {factor.label} uses {forbidden}, which is not on the allow-list "
                "for saved fits: arithmetic, NumPy's elementwise functions and formulaic's "
                "transforms. Compute that column in the table, and fit again."
            )


def write_variance(model: VarianceModel) -> dict[str, Any]:
    assert is_dataclass(model)
    return {"kind": type(model).__name__, "arguments": _plain(asdict(model))}


def read_variance(saved: dict[str, Any]) -> VarianceModel:
    if typed(saved["kind"], str) not in variance.__all__:
        raise ValueError(f"{saved['kind']!r} is not a variance model")
    model: VarianceModel = getattr(variance, saved["kind"])(**typed(saved["arguments"], dict))
    return model


def write_design(design: Design) -> dict[str, Any]:
    encoders = {role: _write(getattr(design, role)) for role in ("response", "mean", "noise")}
    return {**encoders, "missing": design.missing, "span": _plain(design.span)}


def read_design(saved: dict[str, Any], text: str | None, model: VarianceModel) -> Design:
    response: Encoder
    mean: Encoder
    columns = _texts(saved["mean"]["columns"])
    if text is None:
        response = NumberEncoder(_texts(saved["response"]["columns"]))
        mean = NumberEncoder(columns, typed(saved["mean"]["intercept"], bool))
    else:
        formula = parse(text)
        if formula.response is None:
            raise ValueError("the formula has no response")
        response = TermEncoder(Terms(((formula.response,),), intercept=False))
        mean = TermEncoder(formula.terms(_texts(saved["mean"]["dot"])))
    blank = {"response": response, "mean": mean, "noise": model._encoder()}
    response, mean, noise = (_read(encoder, saved[role]) for role, encoder in blank.items())
    if len(response.names) != 1 or saved["missing"] not in ("raise", "drop"):
        raise ValueError("the response or the rule for missing values is wrong")
    span = saved["span"] and (_number(saved["span"][0]), _number(saved["span"][1]))
    return Design(text, response, mean, noise, saved["missing"], span or None)


def _write(encoder: Encoder) -> dict[str, Any]:
    saved: dict[str, Any] = {"columns": list(encoder.columns), "intercept": encoder.intercept}
    if isinstance(encoder, GroupEncoder):
        saved["levels"] = _write_levels(encoder.column, encoder.levels)
    if isinstance(encoder, TermEncoder):
        saved["levels"] = {k: _write_levels(k, levels) for k, levels in encoder.levels.items()}
        saved["states"] = _plain(dict(encoder.states))
        saved["dot"] = list(encoder.terms.dot)
        saved["numeric"], saved["names"] = list(encoder.numeric), list(encoder.names)
    return saved


def _read(encoder: Encoder, saved: dict[str, Any]) -> Encoder:
    if _texts(saved["columns"]) != encoder.columns or saved["intercept"] != encoder.intercept:
        raise ValueError("its columns are not those of its formula")
    if isinstance(encoder, GroupEncoder):
        return replace(encoder, levels=_read_levels(saved["levels"]))
    if not isinstance(encoder, TermEncoder):
        return encoder
    states = {k: tuple(map(_read_state, typed(v, list))) for k, v in saved["states"].items()}
    wanted = {f.label: len(f.transforms) for f in encoder.terms.factors if f.transforms}
    numeric = _texts(saved["numeric"])
    if {k: len(v) for k, v in states.items()} != wanted or set(numeric) - set(encoder.columns):
        raise ValueError("what it learnt does not match its formula")
    levels = {label: _read_levels(values) for label, values in saved["levels"].items()}
    return TermEncoder(encoder.terms, states, levels, numeric, _texts(saved["names"]))


def _write_levels(name: str, levels: tuple[Any, ...]) -> list[Any]:
    for level in levels:
        if not _is_level(level):
            raise DataError(
                f"Column {name!r} has the level {level!r}, and a saved fit holds only text, finite "
                "numbers and booleans. Convert the column with .astype(str), and fit again."
            )
    return list(levels)


def _read_levels(saved: Any) -> tuple[Any, ...]:
    if not all(map(_is_level, typed(saved, list))) or not 0 < len(set(saved)) == len(saved):
        raise ValueError("its levels are not distinct labels")
    return tuple(saved)


def _is_level(value: Any) -> bool:
    return isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _read_state(saved: Any) -> State:
    return {key: _state_value(key, value) for key, value in typed(saved, dict).items()}


def _state_value(key: str, value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, dict):  # a polynomial's recurrence, by degree
        return {int(degree): _number(term) for degree, term in value.items()}
    if key == "constraints":
        return np.array([[_number(entry) for entry in row] for row in value])
    return [_number(knot) for knot in value] if key == "knots" else _number(value)


def _number(value: Any) -> float:
    return float(value) if type(value) is int else typed(value, float)


def _texts(saved: Any) -> tuple[str, ...]:
    return tuple(typed(name, str) for name in typed(saved, list))

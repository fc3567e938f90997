"""Remedies, as code that runs on the user's own table, named ``data``."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from probreg.arguments import is_number
from probreg.arrays import Array
from probreg.checks.recipes import usual_method
from probreg.design.design import Design
from probreg.design.rows import Rows
from probreg.report.page import Code
from probreg.tables.columns import plain_label
from probreg.variance import Constant
from probreg.variance.product import Product

_POSITIONAL = ("formula", "variance", "column", "sd", "mean")


def fit_code(
    model: Any, columns: tuple[str, ...], design: Design, rows: Rows, left_out: Array
) -> Code:
    """Fit `model`, which reads these `columns`, to the user's rows but for those `left_out`."""
    if not design.formula:
        data = _without(left_out, rows, "data", is_frame=True)
        return Code(f"{_table_of_arrays(design, rows)}\n{model_code(model)}.fit({data})")
    is_split = rows.unmodelled.has_two_sources
    if not len(left_out):
        return Code(f"{model_code(model)}.fit(data{', columns=columns' * is_split})")
    own = f"for k in {_literal(list(columns))}{' if k not in columns' * is_split}"
    frame = "data" if rows.labelled else f"pd.DataFrame({{k: data[k] {own}}})"
    data = _without(left_out, rows, frame + ".assign(**columns)" * is_split, is_frame=rows.labelled)
    return Code(f"{model_code(model)}.fit({data})")


def model_code(model: Any) -> str:
    """Write the call that makes a model, with only the arguments that it needs."""
    arguments = [_literal(model.formula)]
    if model.variance != Constant():
        arguments.append(_literal(model.variance))
    defaults = {field.name: field.default for field in fields(model) if field.init}
    defaults["method"] = usual_method(model)
    for name, default in defaults.items():
        if name not in _POSITIONAL and (value := getattr(model, name)) != default:
            arguments.append(f"{name}={_literal(value)}")
    return f"pr.{type(model).__name__}({', '.join(arguments)})"


def _literal(value: Any) -> str:
    """Write a value as Python. A timestamp is written as text, which pandas reads."""
    if isinstance(value, Product):
        return " * ".join(map(_literal, value.factors))
    if is_dataclass(value):
        return _call(value)
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{_literal(k)}: {_literal(v)}' for k, v in value.items())}}}"
    value = plain_label(value)
    if isinstance(value, tuple | list):
        items = ", ".join(map(_literal, value))
        return f"({items})" if len(value) > 1 and isinstance(value, tuple) else f"[{items}]"
    if isinstance(value, int | float):
        return 'float("inf")' if value == float("inf") else repr(value)
    text = repr(str(value))
    return text if '"' in text else f'"{text[1:-1]}"'


def _call(value: Any) -> str:
    """A variance model or a prior."""
    arguments = [
        f"{field.name}={_literal(given)}" if field.kw_only else _literal(given)
        for field in fields(value)
        if (given := getattr(value, field.name)) != field.default or field.default is MISSING
    ]
    return f"pr.{type(value).__name__}({', '.join(arguments)})"


def _without(left_out: Array, rows: Rows, frame: str, *, is_frame: bool) -> str:
    """Drop rows by label where code can name them, and otherwise by position."""
    if not len(left_out):
        return frame
    index = rows.block.index
    labels = index[left_out]
    if is_frame and index.is_unique and _can_be_written(labels):
        return f"{frame}.drop(index={_literal(labels.tolist())})"
    positions = left_out if rows.used is None else np.flatnonzero(rows.used)[left_out]
    return f"{frame}{'.reset_index(drop=True)' * is_frame}.drop(index={positions.tolist()})"


def _can_be_written(labels: pd.Index) -> bool:
    """Whether `_literal` gives something that finds these labels in their index."""
    if isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return not labels.hasnans
    if isinstance(labels, pd.MultiIndex):
        return all(map(_can_be_written, map(labels.get_level_values, range(labels.nlevels))))
    return all(isinstance(label, str | bool) or is_number(label) for label in labels.tolist())


def _table_of_arrays(design: Design, rows: Rows) -> str:
    """A fit of arrays gets a table first, as a formula needs one."""
    table = "pd.DataFrame(X)"
    if design.mean.names[:1] == ("x0",):
        table += '.add_prefix("x")'
        if rows.labelled:  # pandas would pair y with other rows of an array
            table += '.set_axis((y if hasattr(y, "loc") else X).index)'
    name = design.response.names[0]
    columns = ["y=y" if name == "y" else f"**{{{_literal(name)}: y}}"]
    if rows.unmodelled.has_two_sources:
        columns.append("**columns")
    return f"data = {table}.assign({', '.join(columns)})"

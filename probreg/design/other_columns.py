"""The fitted table's columns that the model does not read, which may label clusters of its rows."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from probreg.errors import DataError, collected_warnings
from probreg.tables.columns import Column, is_from
from probreg.tables.reading import LazyColumns
from probreg.tables.table import Table, as_table, is_table


@dataclass(frozen=True)
class OtherColumns:
    table: Table
    """With every row that the fit was given. A column is converted when it is first read."""
    has_two_sources: bool = False
    """Whether the fit was given ``columns=`` beside its data."""

    @classmethod
    def keep(cls, given: Table, modelled: Collection[str], data: Any, columns: Any) -> OtherColumns:
        """Keep the columns that are not `modelled`, safe from later edits to their sources."""
        sources = data, columns
        names = [name for name in given.columns if name not in modelled]
        copies = [_copied(each, given, names) for each in sources if names and is_table(each)]
        kept = LazyColumns({name: partial(_safest, name, given, copies) for name in names})
        is_users = columns is not None and not isinstance(columns, Table)  # `fit_each` splits one
        return cls(replace(given, columns=kept, matrix=None), is_users)

    def read(self, name: str) -> Column:
        with collected_warnings():  # a label's unit is of no account
            return self.table.columns[name]

    def __reduce__(self) -> tuple[type[OtherColumns], tuple[Table, bool]]:
        """Pickle plain values alone, as a table may also hold objects that cannot be pickled."""
        return OtherColumns, (
            replace(self.table, columns=dict(self._plain())),
            self.has_two_sources,
        )

    def _plain(self) -> Iterator[tuple[str, Column]]:
        for name in self.table.columns:
            with suppress(DataError):
                values = self.read(name)
                if not pd.api.types.infer_dtype(values).startswith(("mixed", "unknown")):
                    yield name, values


def _copied(source: Any, given: Table, names: Collection[str]) -> Any:
    """Copy what can be edited in place. pandas 3 and polars put that off until the first edit."""
    if not isinstance(source, Mapping):
        return copy(source) if _is_editable(source) else {}
    copies = {}
    for name in set(names).intersection(map(str, source)):
        with suppress(DataError), collected_warnings():  # it is no column, or has a unit
            copies[name] = given.columns[name].copy()
    return copies


def _safest(name: str, given: Table, copies: list[Any]) -> Column:
    """Read a column from its copy, if it has one."""
    opened = (each if isinstance(each, Mapping) else as_table(each).columns for each in copies)
    return next((columns for columns in opened if name in columns), given.columns)[name]


def _is_editable(table: Any) -> bool:
    return isinstance(table, np.ndarray | pd.DataFrame) or is_from("polars", table)

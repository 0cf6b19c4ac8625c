"""A table as it was read, with what an error message needs to point into it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wmp_torch.tables.column import NUMBER, Column, flags
from wmp_torch.tables.vocabulary import is_named


@dataclass
class Sheet:
    """`cells` holds each column as Arrow's text or as a pandas Series. It becomes a `Column` when it is asked for."""

    origin: str
    names: list[str]
    cells: list[Any]
    rows: Any
    has_header: bool = True
    row_word: str = "row"
    is_bipartite: bool = False
    notes: list[str] = field(default_factory=list)
    _columns: dict[int, Column] = field(default_factory=dict, init=False)

    def __getitem__(self, position: int) -> Column:
        if position not in self._columns:
            cells = self.cells[position]
            self._columns[position] = (Column.of_values if isinstance(cells, pd.Series) else Column.of_text)(cells)
        return self._columns[position]

    def take(self, rows: np.ndarray) -> Sheet:
        return replace(self, cells=[cells.take(rows) for cells in self.cells], rows=np.asarray(self.rows)[rows])

    def rows_like(self, allowed: Sequence[Sequence[str]]) -> np.ndarray:
        """The rows of text whose first cells are each among their `allowed` values."""
        found = np.ones(len(self.rows), bool)
        for cells, values in zip(self.cells, allowed, strict=False):
            found = found & flags(pc.is_in(cells, pa.array(values))) if found.any() else found
        return found

    def error(self, cause: str, row: Any = None) -> ValueError:
        where = self.origin if row is None else f"{self.origin}, {self.row_word} {self.rows[row]}"
        return ValueError(f"{where}: {cause}")

    def note(self, text: str) -> None:
        self.notes.append(f"{self.origin}: {text}")

    def named(self, pattern: str) -> list[int]:
        """Positions of the columns whose plain name fits the pattern."""
        return [i for i, name in enumerate(self.names) if self.has_header and is_named(name, pattern)]

    def find(self, name: object, option: str) -> int:
        """The position of a column that the user gave by name, or by number from 1."""
        wanted = str(name)
        found = [i for i, have in enumerate(self.names) if have == wanted]
        found = found or [i for i, have in enumerate(self.names) if have.casefold() == wanted.casefold()]
        if len(found) > 1:
            raise self.error(f"{len(found)} columns are named {wanted!r}; give {option} a column number, from 1")
        if found or (wanted.isdecimal() and 1 <= int(wanted) <= len(self.names)):
            return found[0] if found else int(wanted) - 1
        raise self.error(f"{option} names {wanted!r}, but the columns are {listing(self.names)}")

    def list_columns(self, positions: Iterable[int]) -> str:
        names = listing([self.names[i] or str(i + 1) for i in positions])
        return names if self.has_header else names.replace("'", "")

    def describe(self, positions: Sequence[int]) -> str:
        return f"column{'s' * (len(positions) > 1)} {self.list_columns(positions)}"

    def require_filled(self, position: int, what: str) -> None:
        if pc.index(self[position].text, "").as_py() >= 0:
            raise self.error(f"the {what} is empty", self[position].among([""]).argmax())

    def floats(self, position: int) -> np.ndarray:
        """NaN where a cell is no number. 2,5 and 1.250,5 have a decimal comma; 2,500 alone might not."""
        if isinstance(cells := self.cells[position], pd.Series) and cells.dtype.kind in "iufb":
            return cells.to_numpy(float, na_value=np.nan)
        column = self[position]
        text, comma = column.text, column.matches(r"^[-+]?(\d+|\d{1,3}(\.\d{3})+),\d+$")
        points = column.matches(r"\.") & ~column.matches(r"^[-+]?\d{1,3}(\.\d{3})+(,\d+)?$")
        if (comma & ~column.matches(r"^[-+]?[1-9]\d{0,2},\d{3}$")).any() and not points.any():
            text = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
        return (
            pc.if_else(pc.match_substring_regex(text, NUMBER), text, "nan").cast(pa.float64()).to_numpy()[column.codes]
        )

    def numbers(self, position: int, what: str, advice: str = "", signed: bool = False) -> np.ndarray:
        """A column of finite numbers, not negative unless they are `signed`."""
        values = self.floats(position)
        if (bad := ~np.isfinite(values) | ((values < 0) & (not signed))).any():
            cell, least = show(self[position].cell(bad.argmax())), "" if signed else " from 0 up"
            raise self.error(f"the {what} {cell} is not a number{least}, like 1250.5{advice}", bad.argmax())
        return values


def show(value: str) -> str:
    """A user's value, short and safe for one line of a terminal."""
    return repr(value if len(value) <= 60 else value[:57] + "...")


def listing(values: list[str], most: int = 12) -> str:
    shown = ", ".join(map(show, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"

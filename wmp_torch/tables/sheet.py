"""A table as it was read, with what an error message needs to point into it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wmp_torch.tables.column import NUMBER, Column
from wmp_torch.tables.vocabulary import is_named


@dataclass
class Sheet:
    """Columns by position. A column is None when it was of no use, and so was not read."""

    origin: str
    names: list[str]
    columns: list[Column | None]
    rows: np.ndarray | range
    has_header: bool = True
    row_word: str = "row"
    notes: list[str] = field(default_factory=list)

    def __getitem__(self, position: int) -> Column:
        column = self.columns[position]
        assert column is not None
        return column

    def take(self, keep: np.ndarray) -> Sheet:
        if keep.all():
            return self
        columns = [None if column is None else column.take(keep) for column in self.columns]
        return replace(self, columns=columns, rows=np.asarray(self.rows)[keep])

    def error(self, cause: str, row: int | None = None) -> ValueError:
        where = self.origin if row is None else f"{self.origin}, {self.row_word} {self.rows[row]}"
        return ValueError(f"{where}: {cause}")

    def note(self, text: str) -> None:
        self.notes.append(f"{self.origin}: {text}")

    def named(self, pattern: str) -> list[int]:
        """Positions of the columns whose plain name fits the pattern."""
        return [i for i, name in enumerate(self.names) if self.has_header and is_named(name, pattern)]

    def find(self, name: str | int, option: str) -> int:
        """The position of a column that the user gave by name, or by number from 1."""
        wanted = str(name)
        found = [i for i, have in enumerate(self.names) if have == wanted]
        found = found or [i for i, have in enumerate(self.names) if have.casefold() == wanted.casefold()]
        if len(found) > 1:
            raise self.error(f"{len(found)} columns are named {wanted!r}; give {option} a column number, from 1")
        if found:
            return found[0]
        if wanted.isdecimal() and 1 <= int(wanted) <= len(self.names):
            return int(wanted) - 1
        raise self.error(f"{option} names {wanted!r}, but the columns are {listing(self.names)}")

    def list_columns(self, positions: Iterable[int]) -> str:
        names = listing([self.names[i] or str(i + 1) for i in positions])
        return names if self.has_header else names.replace("'", "")

    def describe(self, positions: Sequence[int]) -> str:
        return f"column{'s' * (len(positions) > 1)} {self.list_columns(positions)}"

    def require_filled(self, position: int, what: str) -> None:
        column = self[position]
        if pc.index(column.text, "").as_py() >= 0:
            raise self.error(f"the {what} is empty", int(column.among([""]).argmax()))

    def numbers(self, position: int, what: str, advice: str = "") -> np.ndarray:
        """A column of finite numbers that are not negative."""
        column = self[position]
        if column.originals is not None and column.originals.dtype.kind in "iuf":
            values = np.append(column.originals.to_numpy(float), np.nan)[: len(column.text)]
        else:
            values = _parse_numbers(column)
        bad = ~(np.isfinite(values) & (values >= 0))
        if bad.any():
            row = int(bad[column.codes].argmax())
            raise self.error(f"the {what} {show(column.cell(row))} is not a number from 0 up, like 2.5{advice}", row)
        return values[column.codes]


def _parse_numbers(column: Column) -> np.ndarray:
    """The distinct values as floats, NaN where they are none. 2,5 has a decimal comma; 2,500 alone might not."""
    text = column.text
    with_comma = column.matches(",")
    thousands = column.matches(r"^[1-9]\d{0,2},\d{3}$")
    if (with_comma & ~thousands).any() and not column.matches(r"\.").any():
        text = pc.replace_substring(text, ",", ".")
    valid = pc.match_substring_regex(text, NUMBER)
    return pc.if_else(valid, text, "nan").cast(pa.float64()).to_numpy()


def show(value: str) -> str:
    """A user's value, short and safe for one line of a terminal."""
    return repr(value if len(value) <= 60 else value[:57] + "...")


def listing(values: list[str], most: int = 12) -> str:
    shown = ", ".join(map(show, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"

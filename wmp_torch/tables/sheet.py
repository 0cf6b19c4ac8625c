"""A table as it was read, with what an error message needs to point into it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wmp_torch.inputs.messages import CellError, DecimalMarkError, listing, show
from wmp_torch.inputs.names import SOURCES
from wmp_torch.inputs.numerals import POINT_FIRST, Numerals, plain_numbers
from wmp_torch.inputs.spelling import flags
from wmp_torch.tables.column import Column
from wmp_torch.tables.vocabulary import INDEX, is_named, is_named_as_id


@dataclass
class Sheet:
    """
    Attributes:
        cells: each column as Arrow's text or as a pandas Series. It becomes a `Column` when it is asked for.
        role: the table's job, such as "labels".
        decimals: the marks that a decimal may have, the usual one first.
    """

    origin: str
    names: list[str]
    cells: list[Any]
    rows: Any
    has_header: bool = True
    row_word: str = "row"
    is_bipartite: bool = False
    role: str = ""
    decimals: str = POINT_FIRST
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
            if not found.any():
                break
            # Comparing is several times faster than hashing.
            is_among = pc.equal(cells, values[0]) if len(values) == 1 else pc.is_in(cells, pa.array(values))
            found &= flags(is_among)
        return found

    def error(self, cause: str, row: Any = None) -> ValueError:
        where = self.origin if row is None else f"{self.origin}, {self.row_word} {self.rows[row]}"
        return ValueError(f"{where}: {cause}")

    def cell_error(self, position: int, error: CellError, what: str, advice: str) -> ValueError:
        if isinstance(error, DecimalMarkError):
            advice = "say which with --decimal . or --decimal ,"
        column = self[position]
        rows = np.flatnonzero(flags(pc.equal(pc.utf8_trim_whitespace(column.text), error.cell.strip()))[column.codes])
        return self.error(f"{what} {error}; {advice}", rows[0] if len(rows) else None)

    def note(self, text: str) -> None:
        self.notes.append(f"{self.origin}: {text}")

    def named(self, pattern: str) -> list[int]:
        """Positions of the columns whose plain name fits the pattern."""
        return [i for i, name in enumerate(self.names) if self.has_header and is_named(name, pattern)]

    def named_as_ids(self) -> list[int]:
        return [at for at, name in enumerate(self.names) if self.has_header and is_named_as_id(name)]

    def present(self, names: Iterable[object]) -> list[int]:
        """Positions of the columns that have one of these names, in any case."""
        wanted = {str(name).casefold() for name in names}
        return [at for at, name in enumerate(self.names) if name.casefold() in wanted]

    def data_columns(self) -> list[int]:
        """All but those without a name, and a data frame's index."""
        is_index = [not name or (at == 0 and is_named(name, INDEX)) for at, name in enumerate(self.names)]
        return [at for at in range(len(self.names)) if not is_index[at]]

    @property
    def is_predictions(self) -> bool:
        return any(
            self[at].among([*SOURCES, ""]).all() and self[at].among(SOURCES).any() for at in self.named("source")
        )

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
        names = listing(
            [self.names[i] or ("(index)" if isinstance(self.cells[i], pd.Series) else str(i + 1)) for i in positions]
        )
        return names if self.has_header else names.replace("'", "")

    def describe(self, positions: Sequence[int]) -> str:
        return f"column{'s' * (len(positions) > 1)} {self.list_columns(positions)}"

    def require_rows(self) -> None:
        if not len(self.rows):
            alone = f" but one, which was taken for column names: {listing(self.names, 4)}; give each node a line"
            raise self.error("the table has no rows" + alone * (self.has_header and len(self.data_columns()) > 2))

    def require_filled(self, position: int, what: str) -> None:
        if pc.index(self[position].text, "").as_py() >= 0:
            raise self.error(f"the {what} is empty", self[position].among([""]).argmax())

    def floats(self, position: int) -> np.ndarray:
        """NaN where a cell is no number, and everywhere if the column can be read in two ways."""
        try:
            return self._floats(position)
        except CellError:
            return np.full(len(self.rows), np.nan)

    def _floats(self, position: int) -> np.ndarray:
        cells = self.cells[position]
        if isinstance(cells, pd.Series) and cells.dtype.kind in "iufb":
            return cells.to_numpy(float, na_value=np.nan)
        if not isinstance(cells, pd.Series) and (numbers := plain_numbers(cells, self.decimals)) is not None:
            return numbers
        return Numerals.of(self[position].text, self.decimals).values()[self[position].codes]

    def numbers(self, position: int, what: str, advice: str = "", signed: bool = False) -> np.ndarray:
        """A column of finite numbers, not negative unless they are `signed`."""
        try:
            values = self._floats(position)
        except CellError as error:
            raise self.cell_error(position, error, f"the {what}", "write plain numbers") from None
        if (bad := ~np.isfinite(values) | ((values < 0) & (not signed))).any():
            cell, least = show(self[position].cell(bad.argmax())), "" if signed else " from 0 up"
            raise self.error(f"the {what} {cell} is not a number{least}, like 1250.5{advice}", bad.argmax())
        return values

"""Whether the first row of a text table holds column names. Ids may be any text, so types alone cannot tell."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from wmp_torch.tables.column import NUMBER
from wmp_torch.tables.dialect import Dialect, names_both_columns, recurs
from wmp_torch.tables.vocabulary import HEADER_WORD, is_named


@dataclass(frozen=True)
class Expected:
    """What is known about a table before it is read."""

    is_edges: bool = False
    header: bool | None = None
    names: tuple[str, ...] = ()  # columns that the user named
    is_known: Callable[[str], bool] = lambda cell: False  # whether the other file has this id
    encoding: str = "utf-8"


def has_header(dialect: Dialect, columns: dict[int, pa.ChunkedArray], expected: Expected) -> bool | None:
    """None where the row could be either. `columns` holds the rows below the first."""
    first, below = dialect.first, dialect.below
    if expected.header is not None:
        return expected.header
    if names_both_columns(first) or not first[0]:
        return True
    if any(name.casefold() == cell.casefold() for name in expected.names if not name.isdecimal() for cell in first):
        return True

    def is_in(cell: str, position: int) -> bool:
        return bool(cell) and position in columns and pc.index(columns[position], cell).as_py() >= 0

    ids = first[:2] if expected.is_edges else first[:1]
    if any(recurs(cell, below) or is_in(cell, 0) or (expected.is_edges and is_in(cell, 1)) for cell in ids):
        return False
    if any(expected.is_known(cell) for cell in ids):
        return False
    if any(is_named(cell, HEADER_WORD) and not is_in(cell, i) for i, cell in enumerate(first)):
        return True
    for i, cell in enumerate(first):
        cells = [row[i] for row in below if i < len(row) and row[i]]
        if cell and cells and all(re.match(NUMBER, other) for other in cells):
            return not re.match(NUMBER, cell)
    shapes = {_shape(cell) for row in below for cell in row[: len(ids)]}
    alike = all(_shape(cell) in shapes for cell in ids)
    if not expected.is_edges:  # an id that has no edge, with a class that no other node has, is a header
        return not (alike and any(is_in(cell, i) for i, cell in enumerate(first)))
    return None if alike else True


def _shape(cell: str) -> tuple[bool, ...]:
    return cell[:1].isupper(), "@" in cell, any(character.isdigit() for character in cell)

"""Cells that hold a list of labels."""

import ast
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from wmp_torch.inputs.messages import CellError

_BRACKETED = re.compile(r"\[.*\]|\{.*\}", re.DOTALL)
# As Python, NumPy, JSON and PostgreSQL write a list's items.
_QUOTED = "|".join(rf"{quote}(?:\\.|[^{quote}\\])*{quote}" for quote in "\"'")
_ITEM = re.compile(rf"({_QUOTED})|([^,\s][^,]*)")
_NUMBERS = re.compile(r"\d+(\s+\d+)*")


def items_of_values(values: pd.Series) -> list[list[Any] | None] | None:
    """Each cell's items, or None for a gap; None if no cell is a list."""
    if values.dtype.kind != "O" or isinstance(values.dtype, pd.StringDtype | pd.CategoricalDtype):
        return None
    cells = values.tolist()
    if not any(map(pd.api.types.is_list_like, cells)):
        return None

    def items(cell: Any) -> list[Any] | None:
        if pd.api.types.is_list_like(cell):
            return [item for item in cell if not pd.isna(item)]
        return None if pd.isna(cell) else [cell]

    return [items(cell) for cell in cells]


def split_cells(cells: Sequence[str], separator: str | None, has_one_row_each: bool) -> tuple[list[list[str]], str]:
    """The labels in each of some distinct `cells`, and the mark between them, if any.

    Raises:
        CellError: for a cell that could be one label or several.
    """
    if separator is not None:
        return [_split(cell, separator) for cell in cells], separator
    if all(map(_BRACKETED.fullmatch, cells)):
        return [_items(cell[1:-1]) for cell in cells], ""
    mark = _find_mark(cells, has_one_row_each)
    lists = [_split(cell, mark) for cell in cells]
    names = dict.fromkeys(name for own in lists for name in own)
    others = r"\s*[,;|]\s*|\s+" if has_one_row_each and not mark else r"\s*[,;|]\s*"
    for name in names:
        if len(parts := re.split(others, name)) > 1 and all(part in names for part in parts):
            raise CellError(name, "could be one label or several")
    return lists, mark


def _find_mark(cells: Sequence[str], has_one_row_each: bool) -> str:
    """Names often hold commas, so those separate only where a node's labels have no other way to be several."""
    holders = {mark: cell for cell in cells for mark in "|;," if mark in cell}
    if "|" in holders and ";" in holders:
        raise CellError(holders[";"], "has a ';', and there are '|' too")
    if marks := [mark for mark in ("|;," if has_one_row_each else "|;") if mark in holders]:
        return marks[0]
    return " " if all(map(_NUMBERS.fullmatch, cells)) and any(" " in cell for cell in cells) else ""


def _split(cell: str, mark: str) -> list[str]:
    return [name for part in (cell.split(mark) if mark else [cell]) if (name := part.strip())]


def _items(text: str) -> list[str]:
    if _NUMBERS.fullmatch(text.strip()):
        return text.split()
    try:
        return [ast.literal_eval(quoted) if quoted else bare.strip() for quoted, bare in _ITEM.findall(text)]
    except SyntaxError:
        raise CellError(text, "is not a list that can be read") from None

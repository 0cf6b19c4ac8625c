"""A table that gives each node several labels: a row or a list for them, or a column of 0 and 1 for each target."""

import re
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from wmp_torch.inputs.messages import CellError, show
from wmp_torch.inputs.names import MAX_TARGETS
from wmp_torch.inputs.unknown import NUMBER, is_unknown
from wmp_torch.tables import formulas, lookalikes
from wmp_torch.tables.column import Column, union
from wmp_torch.tables.ids import Ids
from wmp_torch.tables.label_lists import items_of_values, split_cells
from wmp_torch.tables.labels import Labels, check_no_second_header, given_rows, known_rows
from wmp_torch.tables.options import MultilabelOptions, column_list
from wmp_torch.tables.sheet import Sheet
from wmp_torch.tables.vocabulary import LABEL

_WORDS = {"false": 0.0, "no": 0.0, "true": 1.0, "yes": 1.0}


@dataclass
class LabelSets(Labels):
    """`classes` names the targets, and `values` [rows, targets] holds 0, 1 and NaN. Each node has one of the `rows`.

    A table that `is_exhaustive` lists all of a node's labels, so the node has none of any other table's targets.
    """

    values: np.ndarray = field(kw_only=True)
    is_exhaustive: bool = field(kw_only=True)


def read_label_sets(sheet: Sheet, ids: Ids, options: MultilabelOptions) -> LabelSets:
    columns = _find_columns(sheet, ids, options)
    are_flags = len(columns) > 1 and _are_mostly_flags(sheet, columns, options)
    table = (_read_flags if are_flags else _read_lists)(sheet, ids, columns, options)
    if not len(table.rows) or not len(table.classes):
        raise sheet.error(f"there is no label in {sheet.describe(columns)}")
    sheet.note(f"{len(table.classes):,} targets for {len(table.rows):,} nodes from {sheet.describe(columns)}")
    return table


def _find_columns(sheet: Sheet, ids: Ids, options: MultilabelOptions) -> list[int]:
    features = sheet.present(column_list(options.feature_columns, sheet.names))
    others = [at for at in sheet.data_columns() if at != ids.position and at not in features]
    if options.label_column is not None:
        named = [sheet.find(name, "--label-column") for name in column_list(options.label_column, sheet.names)]
        if ids.position in named:
            raise sheet.error("--label-column names the ids; name another, or name the ids with --id-column")
        return named
    if not others:
        raise sheet.error("there is nothing but ids here; give each node's labels beside its id")
    named = [at for at in sheet.named(rf"({LABEL})\d*") if at in others]
    if len(others) == 1 or all(_are_mostly_flags(sheet, part, options) for part in (others, named or others)):
        return others
    if named:
        _check_no_verdicts(sheet, ids, [at for at in others if at not in named], options)
        return named
    # Rows of differing lengths, with no header, each list a node's labels.
    if not sheet.has_header and sheet[others[-1]].among([""]).any():
        return others
    raise sheet.error(f"any of {sheet.list_columns(others)} could hold labels; name one or several with --label-column")


def _check_no_verdicts(sheet: Sheet, ids: Ids, columns: list[int], options: MultilabelOptions) -> None:
    """Flags that differ between a node's rows may say which of those labels it lacks."""
    for position in (at for at in columns if _are_mostly_flags(sheet, [at], options)):
        if len(np.unique([ids.column.codes, sheet[position].codes], axis=1).T) > len(ids.column.text):
            cause = f"{sheet.describe([position])} may say whether a node has its row's label"
            raise sheet.error(f"{cause}; keep only the rows that hold, or pass --label-column if all do")


def _flags(sheet: Sheet, position: int, options: MultilabelOptions) -> np.ndarray:
    """A column as 0, 1 and NaN for unknown. Any other cell is infinite."""

    def flag(cell: str) -> float:
        if is_unknown(cell, options.unknown):
            return np.nan
        number = float(cell) if re.match(NUMBER, cell) else _WORDS.get(cell.casefold())
        return number if number is not None and number in (0, 1) else np.inf

    return np.array([flag(cell) for cell in sheet[position].text.to_pylist()], np.float32)[sheet[position].codes]


def _are_mostly_flags(sheet: Sheet, columns: list[int], options: MultilabelOptions) -> bool:
    """Whether most filled cells are 0 or 1. Without a header all must be, as those may be labels in a list."""
    flags = [_flags(sheet, position, options) for position in columns]
    others = sum(np.isinf(own).sum() for own in flags)
    return sum(np.isfinite(own).sum() for own in flags) > others if sheet.has_header else not others


def _read_flags(sheet: Sheet, ids: Ids, columns: list[int], options: MultilabelOptions) -> LabelSets:
    flags = np.stack([_flags(sheet, position, options) for position in columns], axis=1)
    if len(wrong := np.argwhere(np.isinf(flags))):
        row, place = wrong[0]
        cause = f"{show(sheet[columns[place]].cell(row))} in {sheet.describe([columns[place]])} is neither 0 nor 1"
        raise sheet.error(f"{cause}; correct it, or name the targets' columns with --label-column", row)
    names = Column.of_text([sheet.names[at] for at in columns])
    if (is_repeat := pd.Index(_numbered(names)).duplicated()).any():
        raise sheet.error(
            f"two columns are named {show(names.cell(is_repeat.argmax()))}; give each target its own name"
        )
    rows = np.flatnonzero(~np.isnan(flags).all(1))
    if len(rows) and not (flags == 0).any():
        raise sheet.error("no cell holds a 0, and an empty one or -1 means unknown; write 0 where a node lacks a label")
    _, firsts, node = np.unique(_numbered(ids.column)[rows], return_index=True, return_inverse=True)
    stated = np.nan_to_num(flags[rows], nan=-1)
    if (clash := (stated != stated[firsts][node]).any(1)).any():
        raise sheet.error("this node has other labels in an earlier row; keep one", rows[clash.argmax()])
    rows = rows[firsts]
    return LabelSets(sheet, ids, rows, names, columns, values=flags[rows], is_exhaustive=False)


def _read_lists(sheet: Sheet, ids: Ids, columns: list[int], options: MultilabelOptions) -> LabelSets:
    """A node whose cells are all empty is not labelled, and one with an empty list has none of the targets."""
    rows: list[int] = []
    lists: list[list[Any]] = []
    for position in columns:
        own_rows, own_lists = _lists_in(sheet, ids, position, options)
        rows += own_rows
        lists += own_lists
    named_in = np.repeat(np.array(rows, np.int64), [len(own) for own in lists])
    names = Column.of_values(pd.Series(chain.from_iterable(lists), dtype=object).infer_objects())
    if len(names.text) > MAX_TARGETS:
        cause = f"there are {len(names.text):,} different labels in {sheet.describe(columns)}"
        raise sheet.error(f"{cause}, and a call takes {MAX_TARGETS:,}; pass them in groups")
    if not options.exact:
        check_no_second_header(sheet, ids.column, names, named_in)
        lookalikes.check_classes(sheet, names, named_in, are_single=False)
    targets, (target,) = union([names])
    node = _numbered(ids.column)
    nodes, firsts = np.unique(node[rows], return_index=True)
    values = np.zeros((len(nodes), len(targets)), np.float32)
    values[nodes.searchsorted(node[named_in]), target] = 1
    return LabelSets(sheet, ids, np.array(rows, np.int64)[firsts], targets, columns, values=values, is_exhaustive=True)


def _numbered(column: Column) -> np.ndarray:
    """A number for each cell, which is the same for both of Unicode's forms of an accent."""
    return union([column])[1][0]


def _lists_in(sheet: Sheet, ids: Ids, position: int, options: MultilabelOptions) -> tuple[list[int], list[list[Any]]]:
    """The rows that say something, and the labels of each."""
    cells = sheet.cells[position]
    if isinstance(cells, pd.Series) and (items := items_of_values(cells)) is not None:
        return [row for row, own in enumerate(items) if own is not None], [own for own in items if own is not None]
    column = sheet[position]
    separator = options.label_separator
    if sheet.is_predictions:
        column = replace(column, text=formulas.unescape(column.text))
        known = given_rows(sheet, column, np.full(len(column), True))
        separator = " | " if separator is None else separator
    else:
        known = known_rows(sheet, column, options.unknown)
    filled = column.take(known)
    has_one_row_each = not pd.Index(ids.column.codes[known]).has_duplicates
    try:
        lists, mark = split_cells(filled.text.to_pylist(), separator, has_one_row_each)
    except CellError as error:
        advice = "say what separates a cell's labels with --label-separator, or '' if nothing does"
        raise sheet.cell_error(position, error, "the label", advice) from None
    if filled.originals is not None and pd.api.types.is_numeric_dtype(filled.originals):
        lists = [[value] for value in filled.originals]
    if mark:
        sheet.note(f"{show(mark)} separates the labels in a cell; --label-separator changes that")
    return np.flatnonzero(known).tolist(), [lists[code] for code in filled.codes.tolist()]

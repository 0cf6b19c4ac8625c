"""A table of node attributes as features, with a row for each node."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from wmp_torch.inputs.columns import ColumnReader
from wmp_torch.inputs.messages import CellError, show
from wmp_torch.tables.column import positions
from wmp_torch.tables.ids import Ids
from wmp_torch.tables.labels import Labels
from wmp_torch.tables.options import Options, column_list
from wmp_torch.tables.sheet import Sheet

if TYPE_CHECKING:
    from wmp_torch.reuse.schema import Columns

_LARGEST = float(np.finfo(np.float32).max)


def read_attributes(
    sheet: Sheet,
    ids: Ids,
    nodes: np.ndarray,
    unlabelled: np.ndarray,
    labels: Sequence[Labels],
    options: Options,
    expected: "Columns | None" = None,
) -> tuple[pd.DataFrame, list[str]]:
    """Numbers and categories, and lines for the summary.

    Row i of `sheet` is the node `nodes[i]`, or −1 for none. `unlabelled` has a flag for each node. Columns that
    a fit has `expected` are read as it read them, however few their values.
    """
    reader = ColumnReader(sheet.decimals, options.exact)
    categories = [sheet.find(name, "--category-columns") for name in column_list(options.category_columns, sheet.names)]
    answers = sorted({at for table in labels for at in _label_columns(sheet, ids, table)} - {ids.position})
    chosen = _choose_columns(sheet, ids, answers, options)
    if expected is not None:
        categories += [at for at in chosen if sheet.names[at] in expected.category_names]
        chosen = _among_expected(sheet, chosen, expected)
    blocks = {at: _read(sheet, at, reader, at in categories) for at in chosen}
    used = chosen
    if expected is None:
        blocks = {at: [_without_singletons(values) for values in block] for at, block in blocks.items()}
        used = [at for at, block in blocks.items() if any(values.notna().any() for values in block)]
    if not used:
        raise sheet.error("no column holds numbers, dates, or categories that repeat, to use as features")
    values = pd.concat([values for at in used for values in blocks[at]], axis=1)
    described = nodes[values.notna().any(axis=1).to_numpy() & (nodes >= 0)]
    if unlabelled.any() and not unlabelled[described].any():
        raise sheet.error("no unlabelled node has features, so they cannot help; give a table that lists all nodes")

    # Ids that are no nodes go to the spare place at the end.
    last_row = np.full(len(unlabelled) + 1, -1)
    last_row[nodes] = np.arange(len(nodes))
    count = (last_row[:-1] >= 0).sum()
    if count < (nodes >= 0).sum():
        contents = pd.util.hash_pandas_object(values, index=False).to_numpy()
        if (clash := (nodes >= 0) & (contents[last_row[nodes]] != contents)).any():
            node = show(ids.column.cell(clash.argmax()))
            raise sheet.error(f"the node {node} has other features in a later row; keep one", clash.argmax())
    unused = [at for at in blocks if at not in used]
    summary = f"features from {sheet.describe(used)}, for {count:,} nodes"
    summary += f"; no value repeats in {sheet.describe(unused)}" if unused else ""
    summary += f"; not the labels in {sheet.describe(answers)}" if answers else ""
    if (strays := nodes < 0).any():
        summary += f"; {strays.sum():,} rows are of no node, such as {show(ids.column.cell(strays.argmax()))}"
    notes = [f"{sheet.origin}: {note}" for note in (summary, *reader.notes)]
    return values.reindex(last_row[:-1]).reset_index(drop=True), notes


def _choose_columns(sheet: Sheet, ids: Ids, answers: list[int], options: Options) -> list[int]:
    """Those asked for, or else all. The ids and the labels are never features."""
    taken = [ids.position, *answers]
    asked = [sheet.find(name, "--feature-columns") for name in column_list(options.feature_columns, sheet.names)]
    if wrong := [at for at in asked if at in taken]:
        raise sheet.error(f"{sheet.describe(wrong)} holds the ids or the labels, and cannot be a feature")
    return asked or [at for at in sheet.data_columns() if at not in taken]


def _among_expected(sheet: Sheet, chosen: list[int], expected: "Columns") -> list[int]:
    """A column of vectors stands for several. Where none is expected, the mismatch is reported of them all."""
    names = set(expected.names or ())
    return [at for at in chosen if sheet.names[at] in names or f"{sheet.names[at]}[0]" in names] or chosen


def _label_columns(sheet: Sheet, ids: Ids, table: Labels) -> list[int]:
    """The columns of `sheet` that hold the classes of `table`: by name, or if either has no header by their cells."""
    if table.sheet is sheet or not table.columns:
        return table.columns
    if sheet.has_header and table.sheet.has_header:
        return sheet.present([table.sheet.names[at] for at in table.columns])
    if table.probabilities is not None:
        return []
    label_rows = np.full(len(table.ids.column.text) + 1, -1)
    label_rows[table.ids.column.codes[table.rows]] = table.rows
    label_rows = label_rows[positions(ids.column.text, table.ids.column.text)[ids.column.codes]]
    ours = sheet.take(np.flatnonzero(label_rows >= 0))
    classes = table.sheet[table.columns[0]].take(label_rows[label_rows >= 0])
    return [at for at in sheet.data_columns() if len(classes) and not ours[at].differs(classes).any()]


def _read(sheet: Sheet, position: int, reader: ColumnReader, as_category: bool) -> list[pd.Series]:
    name = sheet.names[position]
    cells = sheet.cells[position]
    if as_category:
        column = sheet[position]
        columns = [(name, reader.categories(column.text, column.codes, name))]
    else:
        cells = pd.Series(pd.arrays.ArrowExtensionArray(cells)) if isinstance(cells, pa.ChunkedArray) else cells
        try:
            columns = reader.read(cells.reset_index(drop=True), name)
        except CellError as error:
            advice = "correct it, or name the column with --category-columns if it holds categories"
            raise sheet.cell_error(position, error, f"in {sheet.describe([position])},", advice) from None
    return [_bounded(values).rename(title) for title, values in columns]


def _without_singletons(values: pd.Series) -> pd.Series:
    """A category that occurs once is a gap."""
    if not isinstance(values.dtype, pd.CategoricalDtype) or values.cat.ordered:
        return values
    return values.cat.set_categories(values.cat.categories[values.value_counts(sort=False) > 1])


def _bounded(values: pd.Series) -> pd.Series:
    """An infinite number is a gap."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values
    numbers = values.to_numpy(np.float64, na_value=np.nan)
    return pd.Series(np.where(np.isinf(numbers), np.nan, numbers.clip(-_LARGEST, _LARGEST)), dtype=np.float32)

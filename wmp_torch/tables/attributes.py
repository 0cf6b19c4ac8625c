"""Node attributes as features."""

import numpy as np
import pandas as pd

from wmp_torch.inputs.names import UNKNOWN
from wmp_torch.tables.options import Options, listed
from wmp_torch.tables.sheet import Sheet, show

# Where this share of a column's cells are numbers, the others are slips.
_MOSTLY = 0.9


def read_attributes(sheet: Sheet, options: Options, taken: list[int], answers: list[str]) -> pd.DataFrame:
    """Numbers and categories, from the columns asked for, or from all that are not `taken`.

    A column whose name is among `answers` holds the labels, and is never a feature.
    """
    asked = (
        options.feature_columns.split(",")
        if isinstance(options.feature_columns, str) and options.feature_columns not in sheet.names
        else listed(options.feature_columns)
    )
    taken = [*taken, *(i for i, name in enumerate(sheet.names) if name.casefold() in map(str.casefold, answers))]
    columns = [sheet.find(name, "--feature-columns") for name in asked]
    if wrong := [i for i in columns if i in taken]:
        raise sheet.error(f"{sheet.describe(wrong)} holds the ids or the labels, and cannot be a feature")
    blocks = {i: _encode(sheet, i) for i in columns or range(len(sheet.names)) if i not in taken and sheet.names[i]}
    if not (used := [i for i, block in blocks.items() if block.notna().any()]):
        raise sheet.error("no column holds numbers, or categories that repeat, to use as features")
    unused = [i for i in blocks if i not in used]
    sheet.note(
        f"features from {sheet.describe(used)}" + (f"; no value repeats in {sheet.describe(unused)}" if unused else "")
    )
    return pd.concat([blocks[i].rename(sheet.names[i]) for i in used], axis=1)


def _encode(sheet: Sheet, position: int) -> pd.Series:
    """An empty cell is missing, and so is a category that occurs only once."""
    values = sheet.floats(position)
    values, numeric = np.where(np.isinf(values), np.nan, values), np.isfinite(values)
    if not numeric.all():
        column = sheet[position]
        empty = column.matches(f"^(NA|-|None|)$|{UNKNOWN}" if numeric.any() else "^$")[column.codes]
        if not numeric.any() or numeric.sum() < _MOSTLY * (~empty).sum():
            counts = np.bincount(column.codes[~empty], minlength=len(column.text))
            cells = pd.Categorical.from_codes(column.codes, column.text.to_pandas())
            return pd.Series(cells.set_categories(cells.categories[counts > 1].sort_values()))
        if (slips := ~numeric & ~empty).any():
            cause = f"{show(column.cell(slips.argmax()))} in {sheet.describe([position])} is not a number like the rest"
            raise sheet.error(cause, slips.argmax())
    largest = np.finfo(np.float32).max
    return pd.Series(values.clip(-largest, largest))

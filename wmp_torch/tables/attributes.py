"""Node attributes as features."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from wmp_torch.inputs.names import UNKNOWN
from wmp_torch.tables.options import Options, listed
from wmp_torch.tables.sheet import Sheet, show

# The commonest categories of a column each get one of their own, and the rest none.
_MOST_CATEGORIES = 64
# Where this share of a column's cells are numbers, the others are slips.
_MOSTLY = 0.9


def read_attributes(sheet: Sheet, options: Options, taken: list[int], answers: list[str]) -> np.ndarray:
    """[rows, d] with NaN for an empty cell, from the columns asked for, or from all that are not `taken`.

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
    if not (used := [i for i, block in blocks.items() if block.shape[1]]):
        raise sheet.error("no column holds numbers, or categories that repeat, to use as features")
    unused = [i for i in blocks if i not in used]
    sheet.note(
        f"features from {sheet.describe(used)}" + (f"; no value repeats in {sheet.describe(unused)}" if unused else "")
    )
    return np.hstack([blocks[i] for i in used], dtype=np.float32)


def _encode(sheet: Sheet, position: int) -> np.ndarray:
    values = sheet.floats(position)
    values, numeric = np.where(np.isinf(values), np.nan, values), np.isfinite(values)
    if not numeric.all():
        column = sheet[position]
        empty = column.matches(f"^(NA|-|None|)$|{UNKNOWN}" if numeric.any() else "^$")[column.codes]
        if not numeric.any() or numeric.sum() < _MOSTLY * (~empty).sum():
            counts = np.bincount(column.codes[~empty], minlength=len(column.text))
            common = np.lexsort((column.text.to_numpy(zero_copy_only=False), -counts))[
                : min(_MOST_CATEGORIES, (counts > 1).sum())
            ]
            return np.where(empty[:, None], np.float32("nan"), column.codes[:, None] == common)
        if (slips := ~numeric & ~empty).any():
            cause = f"{show(column.cell(slips.argmax()))} in {sheet.describe([position])} is not a number like the rest"
            raise sheet.error(cause, slips.argmax())
    # Amounts and counts have long tails, so a number stands for its rank on a bell curve.
    return ndtri((pd.Series(values).rank().to_numpy() - 0.5) / numeric.sum())[:, None]

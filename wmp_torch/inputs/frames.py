"""A pandas data frame as features."""

import numpy as np
import pandas as pd
import torch

from wmp_torch.fit.problem import Features
from wmp_torch.inputs.columns import ColumnReader
from wmp_torch.inputs.messages import CellError
from wmp_torch.inputs.names import as_name


def read_frame(frame: pd.DataFrame, name: str) -> Features:
    reader = ColumnReader()
    columns: list[tuple[str, pd.Series]] = []
    for title, values in frame.items():
        try:
            columns += reader.read(values, str(title))
        except CellError as error:
            advice = "convert the column to numbers or dates, or to the type 'category'"
            raise ValueError(f"{name}[{title!r}]: {error}; {advice}") from None

    table = torch.empty(len(frame), len(columns), dtype=torch.float32)
    categories: dict[int, tuple[str, ...]] = {}
    levels: dict[int, tuple[str, ...]] = {}
    for place, (_, values) in enumerate(columns):
        if isinstance(values.dtype, pd.CategoricalDtype):
            named = levels if values.cat.ordered else categories
            named[place] = tuple(map(as_name, values.cat.categories))
            values = values.cat.codes.where(values.notna())
        table[:, place] = torch.tensor(values.to_numpy(np.float64, na_value=np.nan))
    notes = tuple(f"{name}: {note}" for note in reader.notes)
    return Features(table, tuple(title for title, _ in columns), categories, notes, levels)

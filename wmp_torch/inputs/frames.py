"""A pandas data frame as features: numbers, booleans, categories and dates."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from pandas.api import types

from wmp_torch.fit.problem import Features

_DAY = pd.Timedelta(days=1)
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


def read_frame(frame: pd.DataFrame, name: str) -> Features:
    names: list[str] = []
    columns: list[np.ndarray] = []
    categories = {}
    for place, title in enumerate(frame.columns):
        for suffix, values in _columns_of(frame.iloc[:, place], f"{name}[{title!r}]"):
            if isinstance(values.dtype, pd.CategoricalDtype):
                if not values.cat.ordered:
                    categories[len(columns)] = tuple(map(str, values.cat.categories))
                values = values.cat.codes.where(values.notna())
            names.append(f"{title}{suffix}")
            columns.append(values.to_numpy(np.float64, na_value=np.nan))
    table = torch.empty(len(frame), len(columns), dtype=torch.float32)
    for place, column in enumerate(columns):
        table[:, place] = torch.tensor(column)
    return Features(table, tuple(names), categories)


def _columns_of(values: pd.Series, name: str) -> Iterator[tuple[str, Any]]:
    """Numbers or categories, each with what its name adds to the column's."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        yield "", values
        return
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    kind = types.infer_dtype(values.dropna())
    if kind in _NUMBERS:
        yield "", values
    elif kind in ("datetime64", "datetime", "date"):
        times = pd.to_datetime(values, utc=values.dtype == object)
        local = times.dt.tz_localize(None)
        yield "", (local - pd.Timestamp(0)) / _DAY
        yield " (weekday)", local.dt.day_of_week
        yield " (hour)", local.dt.hour
    elif kind in ("timedelta64", "timedelta"):
        yield "", pd.to_timedelta(values) / _DAY
    elif kind == "string":
        yield "", values.astype("category")
    else:
        raise TypeError(f"{name} holds {kind} values: a column must hold numbers, booleans, text, categories or dates")

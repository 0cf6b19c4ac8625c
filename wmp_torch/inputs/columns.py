"""A column of a table or a data frame as features: numbers, or categories."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from wmp_torch.inputs.dates import DATE, read_dates
from wmp_torch.inputs.messages import CellError, show
from wmp_torch.inputs.numerals import POINT_FIRST, mostly_numbers, plain_numbers
from wmp_torch.inputs.spelling import folded, matches, to_arrow
from wmp_torch.inputs.unknown import PERHAPS_UNKNOWN, UNKNOWN

_DAY = pd.Timedelta(days=1)
_EPOCH = pd.Timestamp("1970-01-01")
_REAL = ("integer", "floating", "mixed-integer-float")
_NUMBERS = (*_REAL, "decimal", "boolean", "empty")
_GAP = f"^$|{UNKNOWN}|{PERHAPS_UNKNOWN}|^[+-]?(?i:inf(inity)?|∞)$"


@dataclass
class ColumnReader:
    """
    Attributes:
        decimals: the marks that a decimal may have, the usual one first.
        exact: whether Lyon and LYON are two categories.
        notes: lines for the summary.
    """

    decimals: str = POINT_FIRST
    exact: bool = False
    notes: list[str] = field(default_factory=list)

    def read(self, values: pd.Series, name: str) -> list[tuple[str, pd.Series]]:
        """Columns of numbers or of categories, with their names. A date gives three, and a vector one for each entry.

        Raises:
            CellError: for a cell that is unlike the rest.
        """
        if isinstance(values.dtype, pd.CategoricalDtype):
            return [(name, values)]
        if isinstance(values.dtype, pd.PeriodDtype):
            values = values.dt.to_timestamp()
        kind = _kind_of(values)
        if kind in _NUMBERS:
            return [(name, values)]
        if kind in ("datetime64", "datetime", "date"):
            return _of_times(values, name)
        if kind in ("timedelta64", "timedelta"):
            return [(name, pd.to_timedelta(values) / _DAY)]
        if kind != "string" and _is_vector(values.dropna().iloc[0]):
            return _of_vectors(values, name)
        text = values if kind == "string" else values.astype(object).map(str, na_action="ignore")
        return self.read(self._of_text(to_arrow(text.astype("string")).fill_null(""), name), name)

    def _of_text(self, cells: pa.ChunkedArray, name: str) -> pd.Series:
        """Numbers or dates if most cells are, and else categories."""
        if (numbers := plain_numbers(cells, self.decimals)) is not None:
            return pd.Series(numbers)
        encoded = cells.cast(pa.string()).dictionary_encode().combine_chunks()
        text = encoded.dictionary
        codes = encoded.indices.to_numpy()
        counts = np.bincount(codes, minlength=len(text))
        trimmed = pc.utf8_trim_whitespace(text)
        is_gap = matches(trimmed, _GAP)
        half = counts[~is_gap].sum() / 2

        if counts[matches(trimmed, DATE)].sum() > half:
            values = read_dates(trimmed)
            what = "a date like 2024-01-31"
        elif (numerals := mostly_numbers(text, counts, half, self.decimals)) is not None:
            values = pd.Index(numerals.values())
            what = "a number like the rest"
        else:
            return self.categories(text, codes, name)
        if (odd := values.isna() & ~is_gap).any():
            raise CellError(text[odd.argmax()].as_py(), f"is not {what}")
        return pd.Series(values[codes])

    def categories(self, text: pa.Array, codes: np.ndarray, name: str) -> pd.Series:
        """Of the cells `text[codes]`. Each goes by its commonest spelling, and an empty cell is a gap."""
        counts = np.bincount(codes, minlength=len(text))
        keys = text if self.exact else folded(text)
        groups = keys.dictionary_encode().indices.to_numpy()
        by_count = np.argsort(-counts, kind="stable")
        _, leaders = np.unique(groups[by_count], return_index=True)
        spelling = by_count[leaders][groups]
        is_filled = matches(keys, "(?s).")
        is_usual = spelling == np.arange(len(text))
        respelt = np.flatnonzero(is_filled & ~is_usual)
        if len(respelt):
            odd, usual = (show(text[at].as_py()) for at in (respelt[0], spelling[respelt[0]]))
            self.notes.append(f"in {show(name)}, {odd} counts as {usual}; such cells: {counts[respelt].sum():,}")
        names = text.filter(is_filled & is_usual).sort()
        numbers = pc.index_in(text.take(spelling), names).fill_null(-1).to_numpy()
        return pd.Series(pd.Categorical.from_codes(numbers[codes], names.to_pandas()))


def _kind_of(values: pd.Series) -> str:
    """pandas would look at every cell of Arrow's text."""
    if values.dtype != object and types.is_string_dtype(values.dtype):
        return "string"
    filled = values if types.is_numeric_dtype(values) else values.dropna()
    return types.infer_dtype(filled) if len(filled) else "empty"


def _of_times(values: pd.Series, name: str) -> list[tuple[str, pd.Series]]:
    if isinstance(values.dtype, pd.ArrowDtype):
        values = to_arrow(values).to_pandas(date_as_object=False)
    local = pd.to_datetime(values, utc=values.dtype == object).dt.tz_localize(None)
    days = (local - _EPOCH) / _DAY
    return [(name, days), (f"{name} (weekday)", local.dt.day_of_week), (f"{name} (hour)", local.dt.hour)]


def _is_vector(cell: Any) -> bool:
    return types.is_list_like(cell) and types.infer_dtype(cell.tolist() if hasattr(cell, "tolist") else cell) in _REAL


def _of_vectors(values: pd.Series, name: str) -> list[tuple[str, pd.Series]]:
    vectors = values.dropna().tolist()
    table = np.full((len(values), len(vectors[0])), np.nan)
    for row, vector in zip(np.flatnonzero(values.notna()), vectors, strict=True):
        try:
            table[row] = np.asarray(vector).reshape(table.shape[1])
        except (TypeError, ValueError):
            raise CellError(str(vector), f"is not a vector of {table.shape[1]} numbers") from None
    return [(f"{name}[{place}]", pd.Series(column)) for place, column in enumerate(table.T)]

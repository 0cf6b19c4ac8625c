"""A column of ids or class names, held as codes into its distinct values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wmp_torch.inputs.spelling import flags, matches, to_arrow
from wmp_torch.inputs.unknown import NUMBER

LONG_COLUMN = 3_000_000


@dataclass(frozen=True)
class Column:
    """Cell i is spelt `text[codes[i]]`, and "" is an empty cell. Cells are compared by their spelling.

    `originals` holds the values as they came, where they were not text: integers, or a networkx graph's tuples.
    """

    codes: np.ndarray
    text: pa.Array
    originals: pd.Index | None = None

    @classmethod
    def of_text(cls, cells: pa.ChunkedArray | Sequence[str]) -> Column:
        strings = cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells], pa.string())
        if _plain_integers(strings.slice(0, 100)) and _plain_integers(strings):
            codes, numbers = _factorize_integers(strings.cast(pa.int64()).to_numpy())
            return cls(codes, pa.array(numbers).cast(pa.string()))
        if len(strings) > LONG_COLUMN:
            from wmp_torch.tables.factorize import factorize  # Numba is slow to import

            return cls(*factorize(strings))
        encoded = strings.dictionary_encode().combine_chunks()
        return cls(encoded.indices.to_numpy(), encoded.dictionary)

    @classmethod
    def of_values(cls, values: pd.Series | pd.Index) -> Column:
        if isinstance(values.dtype, pd.CategoricalDtype):
            codes, originals = np.asarray(values.array.codes), values.dtype.categories
        else:
            try:
                codes, originals = pd.factorize(values)
            except (TypeError, NotImplementedError):  # lists and the like, such as a column of embeddings
                codes, originals = pd.factorize(pd.Index([str(value) for value in values]))
        text = _spell(originals)
        codes = codes.astype(np.int32)
        if (codes < 0).any():  # the missing value comes last, and has no original
            codes[codes < 0] = len(text)
            text = pa.concat_arrays([text, pa.array([""])])
        return cls(codes, text, originals).compact()

    def __len__(self) -> int:
        return len(self.codes)

    def cell(self, row: Any) -> str:
        return self.text[int(self.codes[row])].as_py()

    def matches(self, pattern: str) -> np.ndarray:
        """For each distinct value, whether the regular expression is found in it."""
        return matches(self.text, pattern)

    def among(self, values: Sequence[str]) -> np.ndarray:
        """For each cell, whether it is one of `values`."""
        return flags(pc.is_in(self.text, pa.array(values, pa.string())))[self.codes]

    def differs(self, other: Column) -> np.ndarray:
        """For each cell, whether that of `other` is spelt otherwise."""
        return positions(other.text, self.text)[other.codes] != self.codes

    def take(self, rows: np.ndarray) -> Column:
        return Column(self.codes[rows], self.text, self.originals).compact()

    def compact(self) -> Column:
        """Drop the values that no cell holds."""
        used = np.zeros(len(self.text), bool)
        used[self.codes] = True
        if used.all():
            return self
        originals = None if self.originals is None else self.originals[used[: len(self.originals)]]
        return Column((np.cumsum(used, dtype=np.int32) - 1)[self.codes], self.text.filter(used), originals)

    def values(self) -> pd.Index:
        """The distinct values as they came."""
        return pd.Index(self.text.to_pandas()) if self.originals is None else self.originals


def canonical(text: pa.Array) -> pa.Array:
    """One spelling for an accent, whether it was saved as one character or as two."""
    return text if pc.all(pc.string_is_ascii(text), min_count=0).as_py() else pc.utf8_normalize(text, "NFD")


def positions(text: pa.Array, among: pa.Array) -> np.ndarray:
    """Where each string stands in `among`, or -1."""
    text, among = canonical(text), canonical(among)
    if len(text) < len(among) // 2:  # hash the short side: a few labels against millions of nodes
        hits = np.flatnonzero(flags(pc.is_in(among, text)))
        return np.append(hits, -1)[pc.index_in(text, among.take(hits)).fill_null(-1).to_numpy()]
    return pc.index_in(text, among).fill_null(-1).to_numpy().astype(np.int64)


def count_among(column: Column, others: Sequence[Column]) -> int:
    """How many of a column's distinct values any of the `others` has."""
    found = np.zeros(len(column.text), bool)
    for other in others:
        found |= positions(column.text, other.text) >= 0
    return int(found.sum())


def union(columns: Sequence[Column]) -> tuple[Column, list[np.ndarray]]:
    """The distinct values of all the columns in sorted order, and each column's cells as positions in them.

    Sorting makes a result independent of the order of a file's rows, and leaves the ids 0..n-1 where they are.
    """
    text = pa.concat_arrays([column.text for column in columns])
    merged = Column.of_text(pa.chunked_array([canonical(text)]))
    numeric = merged.matches(NUMBER).all() if len(text) and _is_number(text[0]) else False
    keys = {"number": merged.text.cast(pa.float64())} if numeric else {}
    table = pa.table(keys | {"text": merged.text})
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names]).to_numpy()
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order))
    position = rank[merged.codes]
    first = np.full(len(order), len(text))
    np.minimum.at(first, position, np.arange(len(text)))

    originals = None
    sources = [column for column in columns if len(column.text)]
    if sources and all(column.originals is not None for column in sources):
        originals = joined([column.values() for column in sources])[first]
    parts = np.split(position, np.cumsum([len(column.text) for column in columns])[:-1])
    distinct = Column(np.arange(len(order), dtype=np.int32), text.take(first), originals)
    return distinct, [part[column.codes] for part, column in zip(parts, columns, strict=True)]


def joined(parts: Sequence[pd.Index]) -> pd.Index:
    """One after another. Left to itself, pandas would make floats of integers that differ in sign."""
    if len({part.dtype for part in parts}) > 1 and not all(part.dtype.kind == "i" for part in parts):
        parts = [part.astype(object) for part in parts]
    return parts[0].append(list(parts[1:]))


def _is_number(value: pa.Scalar) -> bool:
    return pc.match_substring_regex(value, NUMBER).as_py()


def _plain_integers(cells: pa.ChunkedArray) -> bool:
    """Whether every cell would come back unchanged from an int64: 7 would, and 007 would not."""
    if not pc.all(pc.ascii_is_decimal(cells)).as_py():
        return False
    lengths = pc.binary_length(cells)
    padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(lengths, 1))
    return pc.max(lengths).as_py() <= 18 and not pc.any(padded).as_py()


def _factorize_integers(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if numbers.max() > 4 * len(numbers):
        codes, distinct = pd.factorize(numbers)
        return codes.astype(np.int32), distinct
    present = np.zeros(numbers.max() + 1, bool)
    present[numbers] = True
    return (np.cumsum(present, dtype=np.int32) - 1)[numbers], np.flatnonzero(present)


def _spell(values: pd.Index) -> pa.Array:
    """Values as a text file would hold them. Whole floats lose their point: pandas makes them of integers with gaps."""
    if pd.api.types.is_integer_dtype(values) or pd.api.types.is_string_dtype(values):
        return to_arrow(values).cast(pa.string()).combine_chunks()
    whole = (float, np.floating)
    return pa.array([str(int(v) if isinstance(v, whole) and v.is_integer() else v) for v in values], pa.string())

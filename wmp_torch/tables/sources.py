"""Any kind of table that a user may hand in, as a `Sheet`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from wmp_torch.tables.column import Column
from wmp_torch.tables.delimited import read_delimited
from wmp_torch.tables.header import Expected
from wmp_torch.tables.paths import PARQUET, compression, format_suffix, open_bytes
from wmp_torch.tables.sheet import Sheet
from wmp_torch.tables.vocabulary import is_edge_column

UNREAD_FORMATS = (".xlsx", ".xls", ".ods", ".zip", ".json", ".jsonl", ".gexf", ".npz", ".npy", ".pt", ".tar", ".xz")


def as_path(source: Any) -> Path | None:
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else None


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name in an error from the system or a decompressor."""
    try:
        yield
    except OSError as error:
        if str(path) in str(error):
            raise
        raise OSError(f"{path}: {error}") from None


def read_sheet(source: Any, role: str, expected: Expected) -> Sheet:
    """`role` is the name of the argument, and stands for a table in memory in messages."""
    path = as_path(source)
    if path is None:
        return frame_sheet(_as_frame(source, role, expected), role, expected, first_row=0)
    suffix = format_suffix(path)
    if suffix in UNREAD_FORMATS:
        raise ValueError(f"{path}: {suffix} files are not read; save the table as CSV or Parquet")
    with naming(path):
        if suffix in PARQUET:
            return frame_sheet(_read_parquet(path), str(path), expected, first_row=1)
        return read_delimited(path, expected)


def frame_sheet(frame: pd.DataFrame, origin: str, expected: Expected, first_row: int) -> Sheet:
    has_header = not isinstance(frame.columns, pd.RangeIndex)
    if any(name is not None for name in frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    elif not expected.is_edges and (frame.shape[1] == 1 or not pd.api.types.is_integer_dtype(frame.index)):
        frame = frame.reset_index(allow_duplicates=True)
    names = [str(name) for name in frame.columns]

    def column(i: int) -> Column | None:
        if expected.is_edges and not is_edge_column(i, names[i], expected.names):
            return None
        try:
            return Column.of_values(frame.iloc[:, i])
        except (TypeError, NotImplementedError):  # lists and the like, such as a column of embeddings
            return Column.of_values(pd.Index([str(value) for value in frame.iloc[:, i]]))

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        columns = list(pool.map(column, range(len(names))))
    return Sheet(origin, names, columns, range(first_row, first_row + len(frame)), has_header)


def _as_frame(source: Any, role: str, expected: Expected) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, Mapping | pd.Series) and not expected.is_edges:
        keys = source.index.to_flat_index() if isinstance(source, pd.Series) else list(source)
        values = (
            source.array if isinstance(source, pd.Series) else pd.Series(source.values(), dtype=object).convert_dtypes()
        )
        return pd.DataFrame({"node": keys, "label": values})
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.Series):
        return pa.table(source).to_pandas(types_mapper=pd.ArrowDtype)
    if isinstance(source, list | np.ndarray) and (frame := pd.DataFrame(source)).shape[1] in (2, 3):
        return frame
    raise TypeError(
        f"{role} must be a path, a data frame, {'a networkx graph' if expected.is_edges else 'a dict, a Series'} "
        f"or a list of pairs, not this {type(source).__name__}; tensors go to wmp.classify"
    )


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    try:
        if path.is_dir():
            table = parquet.read_table(path)
        else:
            with open_bytes(path) as stream:
                table = parquet.ParquetFile(pa.BufferReader(stream.read()) if compression(path) else stream).read()
    except pa.ArrowInvalid as error:
        raise ValueError(f"{path}: cannot be read as Parquet ({error})") from None
    return table.to_pandas(types_mapper=lambda kind: None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind))

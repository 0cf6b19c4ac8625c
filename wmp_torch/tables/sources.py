"""Any kind of table that a user may hand in, as a `Sheet`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from wmp_torch.tables.delimited import read_delimited
from wmp_torch.tables.header import Expected
from wmp_torch.tables.paths import GMT, PARQUET, format_suffix, parsing, read_bytes, read_text
from wmp_torch.tables.sheet import Sheet

UNREAD_FORMATS = (".xls", ".ods", ".zip", ".json", ".jsonl", ".npz", ".npy", ".pt", ".tar", ".xz")


def as_path(source: Any) -> Path | None:
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else None


def several(source: Any, of_ids: bool = False) -> list[Any]:
    """A list of tables, as opposed to one table that is a list of pairs, or a list `of_ids`."""

    def is_table(item: Any) -> bool:
        if isinstance(item, str):
            return not of_ids
        return as_path(item) is not None or hasattr(item, "items") or hasattr(item, "adj")

    if source is None:
        return []
    return list(source) if isinstance(source, list | tuple) and source and all(map(is_table, source)) else [source]


def read_sheet(source: Any, expected: Expected) -> Sheet:
    if isinstance(source, Sheet):
        return source
    path = as_path(source)
    if path is None:
        sheet = frame_sheet(_as_frame(source, expected), expected.role, not expected.is_edges, first_row=0)
    else:
        sheet = _read_file(path, expected)
    sheet.role = expected.role
    sheet.decimals = expected.options.decimal or sheet.decimals
    return sheet


def _read_file(path: Path, expected: Expected) -> Sheet:
    if (suffix := format_suffix(path)) in UNREAD_FORMATS:
        raise ValueError(f"{path}: {suffix} files are not read; save the table as CSV or Parquet")
    if suffix == GMT:
        raise ValueError(f"{path}: a {GMT} file holds sets, which go alone to wmp rank EDGES SETS or rank_sets_table")
    if suffix == ".xlsx":
        from wmp_torch.tables.workbook import workbook_as_csv

        return read_delimited(workbook_as_csv(path, expected), str(path), expected, ",")
    if suffix not in PARQUET and not path.is_dir():
        return read_delimited(read_text(path, expected.options.encoding), str(path), expected)
    from pyarrow import parquet

    stored = path if path.is_dir() else pa.BufferReader(read_bytes(path))
    with parsing(path, "Parquet"):
        table = parquet.read_table(stored)
        table.validate(full=True)
        frame = table.to_pandas(types_mapper=arrow_types)
    return frame_sheet(frame, str(path), not expected.is_edges, first_row=1)


def arrow_types(kind: pa.DataType) -> Any:
    return None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind)


def frame_sheet(frame: pd.DataFrame, origin: str, index_counts: bool, first_row: int) -> Sheet:
    """An index with a name is a column. One without is too if `index_counts`: the last, if it may be row numbers."""
    has_header = not isinstance(frame.columns, pd.RangeIndex)
    is_named = any(name is not None for name in frame.index.names)
    is_numbers = pd.api.types.is_integer_dtype(frame.index)
    if is_named and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    elif index_counts and not is_named and not is_numbers:
        frame = frame.reset_index(allow_duplicates=True)
    names = [str(name) for name in frame.columns]
    cells = [values for _, values in frame.items()]
    if index_counts and not is_named and is_numbers:
        names.append("")
        cells.append(frame.index.to_series())
    return Sheet(origin, names, cells, range(first_row, first_row + len(frame)), has_header)


def _as_frame(source: Any, expected: Expected) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    # A Series of verdicts repeats its values, and has the ids in its index.
    says_more = isinstance(source, pd.Series) and (source.dtype == bool or source.nunique() <= min(2, len(source) - 1))
    if expected.is_list and isinstance(source, pd.Series) and not says_more:
        return source.to_frame("node").rename_axis([None] * source.index.nlevels)
    if expected.is_list and isinstance(source, list | tuple | set | range | np.ndarray | pd.Index):
        return pd.DataFrame({"node": list(source)})
    if isinstance(source, Mapping | pd.Series) and not expected.is_edges:
        keys = source.index.to_flat_index() if isinstance(source, pd.Series) else list(source)
        values = source if isinstance(source, pd.Series) else pd.Series(source.values(), dtype=object).convert_dtypes()
        return pd.DataFrame({"node": keys, "value" if expected.role == "features" else "label": values.array})
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.Series):
        return pa.table(source).to_pandas(types_mapper=pd.ArrowDtype)
    if isinstance(source, list | np.ndarray) and (frame := pd.DataFrame(source)).shape[1] in (2, 3):
        return frame
    raise TypeError(
        f"{expected.role} must be a path, a data frame, {'a graph' if expected.is_edges else 'a dict, a Series'} "
        f"or a list of pairs, not this {type(source).__name__}; tensors go to wmp.classify"
    )

"""Any kind of table that a user may hand in, as a `Sheet`."""

import csv
import io
import os
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from wmp_torch.tables.delimited import read_delimited
from wmp_torch.tables.header import Expected
from wmp_torch.tables.paths import PARQUET, check_expansion, format_suffix, read_bytes, read_text
from wmp_torch.tables.sheet import Sheet, listing

UNREAD_FORMATS = (".xls", ".ods", ".zip", ".json", ".jsonl", ".npz", ".npy", ".pt", ".tar", ".xz")
# A workbook's rows and columns.
_MOST_ROWS, _MOST_COLUMNS = 1 << 20, 1 << 14


def as_path(source: Any) -> Path | None:
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else None


@contextmanager
def parsing(path: Path | str, kind: str) -> Iterator[None]:
    """A library that meets a damaged file may raise anything."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        cause = str(error).removeprefix(f"{path}: ")[:300] or type(error).__name__
        raise ValueError(f"{path}: cannot be read as {kind}: {cause}") from None


def read_sheet(source: Any, expected: Expected) -> Sheet:
    if (path := as_path(source)) is None:
        return frame_sheet(_as_frame(source, expected), expected.role, expected.is_edges, first_row=0)
    if (suffix := format_suffix(path)) in UNREAD_FORMATS:
        raise ValueError(f"{path}: {suffix} files are not read; save the table as CSV or Parquet")
    if suffix == ".xlsx":
        return read_delimited(_workbook_as_csv(path, expected.role), str(path), expected, ",")
    if suffix not in PARQUET and not path.is_dir():
        return read_delimited(read_text(path, expected.options.encoding), str(path), expected)
    from pyarrow import parquet

    stored = path if path.is_dir() else pa.BufferReader(read_bytes(path))
    with parsing(path, "Parquet"):
        (table := parquet.read_table(stored)).validate(full=True)
        frame = table.to_pandas(types_mapper=arrow_types)
    return frame_sheet(frame, str(path), expected.is_edges, first_row=1)


def arrow_types(kind: pa.DataType) -> Any:
    return None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind)


def frame_sheet(frame: pd.DataFrame, origin: str, is_edges: bool, first_row: int) -> Sheet:
    has_header = not isinstance(frame.columns, pd.RangeIndex)
    if any(name is not None for name in frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    elif not is_edges and not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    names, cells = [str(name) for name in frame.columns], [frame.iloc[:, i] for i in range(frame.shape[1])]
    return Sheet(origin, names, cells, range(first_row, first_row + len(frame)), has_header)


def _as_frame(source: Any, expected: Expected) -> pd.DataFrame:
    of_ids = expected.role in ("known", "negatives")
    if isinstance(source, pd.DataFrame):
        return (
            source.reset_index(allow_duplicates=True)
            if source.shape[1] == 1 and not of_ids and not expected.is_edges
            else source
        )
    # A Series of verdicts repeats its values, and has the ids in its index.
    says_more = isinstance(source, pd.Series) and (source.dtype == bool or source.nunique() <= min(2, len(source) - 1))
    if of_ids and isinstance(source, list | tuple | set | range | np.ndarray | pd.Index | pd.Series) and not says_more:
        return pd.DataFrame({"node": list(source)})
    if isinstance(source, Mapping | pd.Series) and not expected.is_edges:
        keys = source.index.to_flat_index() if isinstance(source, pd.Series) else list(source)
        values = source if isinstance(source, pd.Series) else pd.Series(source.values(), dtype=object).convert_dtypes()
        return pd.DataFrame({"node": keys, "label": values.array})
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.Series):
        return pa.table(source).to_pandas(types_mapper=pd.ArrowDtype)
    if isinstance(source, list | np.ndarray) and (frame := pd.DataFrame(source)).shape[1] in (2, 3):
        return frame
    raise TypeError(
        f"{expected.role} must be a path, a data frame, {'a graph' if expected.is_edges else 'a dict, a Series'} "
        f"or a list of pairs, not this {type(source).__name__}; tensors go to wmp.classify"
    )


def _workbook_as_csv(path: Path, role: str) -> bytes:
    """Its one sheet, or the one that is named for the table's role."""
    import openpyxl

    data, text = read_bytes(path), io.StringIO()
    with parsing(path, "a workbook"):
        check_expansion(path, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()), len(data))
        sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
        sheets = [sheet for sheet in sheets if sheet.title.casefold() == role] or [
            sheet
            for sheet in sheets
            if any(any(row) for row in sheet.iter_rows(max_row=20, max_col=20, values_only=True))
        ]
        if len(sheets) != 1:
            raise ValueError(f"it has the sheets {listing([sheet.title for sheet in sheets])}; name one {role!r}")
        sheets[0].reset_dimensions()
        for number, row in enumerate(sheets[0].iter_rows(values_only=True)):
            check_expansion(path, text.tell() + (number > _MOST_ROWS) * 2**60, len(data))
            # A number that has lost digits is spelt as the spreadsheet shows it, which the checks know.
            spelt = (
                f"{cell:E}" if type(cell) in (int, float) and abs(cell) >= 1e15 else cell
                for cell in row[:_MOST_COLUMNS]
            )
            csv.writer(text, lineterminator="\n").writerow(spelt)
    return text.getvalue().encode(errors="replace") + b"\n"

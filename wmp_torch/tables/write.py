"""Tables as files, and the checks on where they go."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from wmp_torch.tables import formulas
from wmp_torch.tables.paths import PARQUET, compression, format_suffix
from wmp_torch.tables.sources import UNREAD_FORMATS

BATCH_ROWS = 1 << 16


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input or another output."""
    taken = [(path, "an input") for path in inputs if path is not None]
    for output in filter(None, outputs):
        for path, role in taken:
            same = output.samefile(path) if output.exists() and path.exists() else output.resolve() == path.resolve()
            if same or path.resolve() in output.resolve().parents:
                raise ValueError(f"{output} is {role} too; choose another name for it")
        if output.is_dir():
            raise ValueError(f"{output} is a folder; name a file in it")
        if format_suffix(output) in (".xlsx", *UNREAD_FORMATS):
            raise ValueError(f"{output}: {format_suffix(output)} files are not written; use .csv, .tsv or .parquet")
        if not output.resolve().parent.is_dir():
            raise ValueError(f"{output}: the folder {output.parent} does not exist")
        if not os.access(output if output.exists() else output.resolve().parent, os.W_OK):
            raise ValueError(f"{output}: no permission to write there")
        taken.append((output, "another output"))


def write_table(frame: pd.DataFrame, path: Path, like: Path | None = None) -> int:
    """Write Parquet, TSV or CSV, by the suffix of `like` or `path`. Returns the number of escaped formulas."""
    like = like or path
    table, escaped = _to_arrow(frame), 0
    with path.open("wb") as file, pa.output_stream(file, compression=compression(like)) as stream:
        if format_suffix(like) in PARQUET:
            from pyarrow import parquet

            parquet.write_table(table, stream)
            return 0
        for i, column in enumerate(table.columns):
            if _is_text(column):
                safe = formulas.escape(column)
                escaped += 0 if safe is column else pc.sum(pc.not_equal(safe, column)).as_py()
                table = table.set_column(i, table.column_names[i], safe)
        _write_csv(table, stream, "\t" if format_suffix(like) == ".tsv" else ",")
    return escaped


def print_table(frame: pd.DataFrame, stream: Any) -> None:
    """CSV on a binary stream, every cell exactly as it is."""
    _write_csv(_to_arrow(frame), stream, ",")


def _is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    def convert(values: pd.Series) -> pa.Array:
        if values.dtype == object or pd.api.types.is_bool_dtype(values):  # Arrow would write True as true
            values = values.astype("string")
        array = pa.array(values, from_pandas=True)
        return array.cast(array.type.value_type) if pa.types.is_dictionary(array.type) else array

    return pa.table({str(name): convert(values) for name, values in frame.items()})


def _write_csv(table: pa.Table, stream: Any, delimiter: str) -> None:
    """Arrow quotes all text or none, so quote only when some cell needs it: plain files suit cut and awk."""
    special = r'["\r\n\t,]|^[#%]'
    texts = [pa.array(table.column_names), *filter(_is_text, table.columns)]
    quoted = any(pc.any(pc.match_substring_regex(text, special)).as_py() for text in texts)
    header = pd.DataFrame(columns=table.column_names).to_csv(index=False, sep=delimiter, lineterminator="\n")
    stream.write(header.encode())
    options = csv.WriteOptions(
        include_header=False, batch_size=BATCH_ROWS, delimiter=delimiter, quoting_style="needed" if quoted else "none"
    )
    csv.write_csv(table, stream, options)

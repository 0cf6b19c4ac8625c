"""Opening a user's file, and telling its format from its name."""

from pathlib import Path

import pyarrow as pa

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
PARQUET = (".parquet", ".pq")


def format_suffix(path: Path) -> str:
    """The suffix that names the format: .csv for both edges.CSV and edges.csv.gz."""
    return (path.with_suffix("") if compression(path) else path).suffix.lower()


def compression(path: Path) -> str | None:
    return COMPRESSIONS.get(path.suffix.lower())


def open_bytes(path: Path) -> pa.NativeFile:
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file")
    if not path.is_file():
        raise ValueError(f"{path}: this is a folder or a pipe, and a file is needed")
    return pa.input_stream(path, compression=compression(path))

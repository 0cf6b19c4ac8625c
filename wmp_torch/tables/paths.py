"""A user's file as bytes, within limits, and its format by its name."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
PARQUET = (".parquet", ".pq")
GMT = ".gmt"
LONGEST_LINE = 16 << 20
# A compressed file may expand to the first number of bytes, and the second number of times its size.
FREE_BYTES, MOST_EXPANSION = 64 << 20, 200


def format_suffix(path: Path) -> str:
    """The suffix that names the format: .csv for both edges.CSV and edges.csv.gz."""
    return (path.with_suffix("") if compression(path) else path).suffix.lower()


def compression(path: Path) -> str | None:
    return COMPRESSIONS.get(path.suffix.lower())


def check_expansion(path: Path, expanded: int, packed: int) -> None:
    if expanded > FREE_BYTES + MOST_EXPANSION * packed:
        raise ValueError(
            f"{path}: it expands to over {MOST_EXPANSION} times its size, which is the limit; unpack it first"
        )


@contextmanager
def parsing(path: Path | str, kind: str) -> Iterator[None]:
    """A library that meets a damaged file may raise anything."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        cause = str(error).removeprefix(f"{path}: ")[:300] or type(error).__name__
        raise ValueError(f"{path}: cannot be read as {kind}: {cause}") from None


def read_bytes(path: Path) -> bytes:
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file")
    if not path.is_file():
        raise ValueError(f"{path}: this is a folder or a pipe, and a file is needed")
    try:
        if not compression(path):
            return path.read_bytes()
        with pa.OSFile(str(path)) as file, pa.CompressedInputStream(file, compression(path)) as stream:
            pieces: list[pa.Buffer] = []
            # Arrow's plain `read` leaks its buffer when the stream is damaged.
            while piece := stream.read_buffer(LONGEST_LINE):
                check_expansion(path, len(pieces) * LONGEST_LINE, file.tell())
                pieces.append(piece)
        return b"".join(pieces)
    except OSError as error:
        raise OSError(f"{path}: {error.strerror or error}") from None


def read_text(path: Path, encoding: str) -> bytes:
    """As UTF-8, with one line feed at the end of each line."""
    data = read_bytes(path)
    try:
        data = data if encoding == "utf-8" and data.isascii() else data.decode(encoding).replace("\ufeff", "").encode()
    except UnicodeError:
        advice = "save it as UTF-8, or name its encoding with --encoding (such as cp1252 or utf-16)"
        raise ValueError(f"{path}: this is not {encoding} text; {advice}") from None
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
    start = 0
    while len(data) - start > LONGEST_LINE:
        if not (start := data.rfind(b"\n", start, start + LONGEST_LINE) + 1):
            raise ValueError(f"{path}: a line is longer than {LONGEST_LINE >> 20} MiB, which is the limit")
    if b"\0" in (data := data.rstrip(b"\0\x1a")):
        raise ValueError(f"{path}: it holds NUL bytes, so it is damaged or binary, or needs --encoding utf-16")
    return data if data.endswith(b"\n") else data + b"\n"

"""CSV, TSV and whitespace-separated text. Arrow parses; every cell stays text."""

from __future__ import annotations

import io
import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from wmp_torch.tables.column import NUMBER, Column, flags
from wmp_torch.tables.dialect import COMMENT, Dialect, find_dialect, quotes_are_paired, respace, split
from wmp_torch.tables.header import Expected, has_header
from wmp_torch.tables.lookalikes import CELL_ERROR
from wmp_torch.tables.paths import open_bytes
from wmp_torch.tables.sheet import Sheet, listing, show
from wmp_torch.tables.vocabulary import is_edge_column

SAMPLE_ROWS = 500
Cells = dict[int, pa.ChunkedArray]
Ragged = list[tuple[int, list[str]]]


def read_delimited(path: Path, expected: Expected) -> Sheet:
    try:
        return _read(path, expected)
    except (UnicodeError, pa.ArrowInvalid) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            advice = "save it as UTF-8, or name its encoding with --encoding (such as cp1252 or utf-16)"
            raise ValueError(f"{path}: this is not {expected.encoding} text; {advice}") from None
        raise ValueError(f"{path}: cannot be read as a table; is a quote left open? ({error})") from None


def _read(path: Path, expected: Expected) -> Sheet:
    lines = _first_lines(path, expected.encoding)
    if expected.is_edges and lines and re.match(r"% *bip\b", lines[0]):
        raise ValueError(f"{path}: a KONECT bipartite file numbers both sides from 1; give them distinct ids first")
    dialect = find_dialect(lines, (lambda cell: False) if expected.is_edges else expected.is_known)
    if dialect is None:
        raise ValueError(f"{path}: the file has no rows")
    if dialect.width < 2:
        example = show(dialect.first[0])
        raise ValueError(f"{path}, row {dialect.first_line}: {example} is one column, and two or more are needed")
    names = dialect.first + [""] * (dialect.width - len(dialect.first))
    wanted = [i for i, name in enumerate(names) if not expected.is_edges or is_edge_column(i, name, expected.names)]

    cells, rows, ragged = _parse(path, dialect, wanted, expected.encoding)
    unread_quotes = dialect.delimiter and not dialect.quoted and _has_quotes(cells, ragged)
    if unread_quotes and not _quote_is_open(path, expected.encoding, dialect):
        dialect = replace(dialect, quoted=True)  # the first quoted cell lay below the sample
        cells, rows, ragged = _parse(path, dialect, wanted, expected.encoding)
    if dialect.spaces_for_tabs:
        ragged = [(number, respace(row, dialect.width, expected.is_known)) for number, row in ragged]
    header = has_header(dialect, cells, expected)
    if header is None:
        raise ValueError(
            f"{path}, row {dialect.first_line}: {listing(dialect.first[:2])} could be column names or an edge; "
            "say which with --edge-header yes or --edge-header no"
        )
    if not header:
        names = [str(i + 1) for i in range(dialect.width)]
        wanted = [i for i in wanted if i < dialect.width]
        ragged.insert(0, (dialect.first_line, dialect.first))
    cells, rows = _add_ragged(path, {i: cells[i] for i in wanted}, rows, ragged, len(names), expected)
    cells, rows = _drop_non_data(cells, rows, expected)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        columns = dict(zip(wanted, pool.map(lambda i: Column.of_text(cells.pop(i)), wanted), strict=True))
    pa.default_memory_pool().release_unused()
    sheet = Sheet(str(path), names, [columns.get(i) for i in range(len(names))], rows, header)
    if dialect.titles:
        sheet.note(f"skipped above the table: {listing([title.strip(' ,;') for title in dialect.titles], 3)}")
    return sheet


def _first_lines(path: Path, encoding: str) -> list[str]:
    """The top of the file. If that is all lone ids, as unlabelled nodes may be, some fuller lines from below too."""
    lines, rows = [], 0
    with io.TextIOWrapper(open_bytes(path), encoding) as text:
        for line in text:
            lines.append(line.removeprefix("\ufeff"))
            rows += bool(line.strip()) and not re.match(COMMENT, line)
            if rows == SAMPLE_ROWS:
                break
        is_full = re.compile(r"^[^#%].*?[,;|\t]|^ *[^#%\s]\S* +\S").search
        if sum(map(bool, map(is_full, lines))) < 20:
            lines += itertools.islice(filter(is_full, text), 20)
    return [line.rstrip("\n") for line in lines]


def _parse(path: Path, dialect: Dialect, wanted: list[int], encoding: str) -> tuple[Cells, np.ndarray, Ragged]:
    """The rows below the first: those of the usual width as columns with their row numbers, and the others apart."""
    ragged: Ragged = []
    table = pa.table({str(i): pa.array([], pa.string()) for i in wanted})
    if dialect.below and dialect.delimiter is None:
        lines = _arrow_csv(path, dialect, encoding, "\x1f", 1, [0], None)["0"]
        table = _split_at_spaces(lines, dialect, wanted, ragged)
    elif dialect.below:
        # The last column is where an open quote would swallow rows unseen.
        read = sorted({*wanted, dialect.width - 1})
        try:
            table = _arrow_csv(path, dialect, encoding, dialect.delimiter, dialect.width, read, None)
        except pa.ArrowInvalid:
            table = _arrow_csv(path, dialect, encoding, dialect.delimiter, dialect.width, read, ragged)
    rows = np.arange(dialect.first_line + 1, dialect.first_line + 1 + len(table) + len(ragged), dtype=np.uint32)
    rows = np.delete(rows, [number - dialect.first_line - 1 for number, _ in ragged]) if ragged else rows
    for column in table.columns:
        if dialect.quoted and _holds(column, b"\n\r") and _quote_is_open(path, encoding, dialect):
            row = rows[pc.index(pc.match_substring_regex(column, "[\r\n]"), True).as_py()]
            raise ValueError(f"{path}, row {row}: a quote is opened here or below, and not closed")
    return {i: _trim(table[str(i)].fill_null("")) for i in wanted}, rows, ragged


def _has_quotes(cells: Cells, ragged: Ragged) -> bool:
    return any(_holds(column, b'"') for column in cells.values()) or any('"' in "".join(row) for _, row in ragged)


def _quote_is_open(path: Path, encoding: str, dialect: Dialect) -> bool:
    with io.TextIOWrapper(open_bytes(path), encoding) as text:
        return not quotes_are_paired(itertools.islice(text, dialect.first_line - 1, None), dialect.delimiter or " ")


def _arrow_csv(
    path: Path,
    dialect: Dialect,
    encoding: str,
    delimiter: str | None,
    width: int,
    read: list[int],
    ragged: Ragged | None,
) -> pa.Table:
    """Rows of another width are an error, unless there is a list to put them in. Numbering them takes one thread."""

    def set_aside(row: csv.InvalidRow) -> str:
        assert ragged is not None
        ragged.append((row.number, split(row.text, delimiter, dialect.quoted)))
        return "skip"

    if ragged is not None and encoding == "utf-8":
        encoding = "utf-8-sig"  # decoded by Python, since Arrow cannot hand a row of bad bytes to `set_aside`
    names = [str(i) for i in range(width)]
    with open_bytes(path) as stream:
        return csv.read_csv(
            stream,
            csv.ReadOptions(
                use_threads=ragged is None,
                block_size=1 << 22,
                skip_rows=dialect.first_line,
                column_names=names,
                encoding=encoding,
            ),
            csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if dialect.quoted else False,
                newlines_in_values=dialect.quoted,
                ignore_empty_lines=False,
                invalid_row_handler=None if ragged is None else set_aside,
            ),
            csv.ConvertOptions(
                column_types={str(i): pa.string() for i in read},
                include_columns=[str(i) for i in read],
                include_missing_columns=True,
            ),
        )


def _split_at_spaces(lines: pa.ChunkedArray, dialect: Dialect, wanted: list[int], ragged: Ragged) -> pa.Table:
    """Short rows are padded here, since with spaces that is the only way to leave a label out."""
    parts, number = [], dialect.first_line + 1
    for chunk in lines.chunks:
        words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(chunk))
        counts, starts = words.value_lengths().to_numpy(), words.offsets.to_numpy()[:-1]
        long = counts > dialect.width
        ragged += [(number + int(row), words[int(row)].as_py()) for row in np.flatnonzero(long)]
        counts, starts = counts[~long], starts[~long]
        parts.append(pa.table({str(i): words.values.take(pa.array(starts + i, mask=counts <= i)) for i in wanted}))
        number += len(chunk)
    return pa.concat_tables(parts)


def _holds(column: pa.ChunkedArray, characters: bytes) -> bool:
    """Whether any cell has one of these bytes. Far quicker than the string kernels that it saves."""
    buffers = (chunk.buffers()[2].to_pybytes() for chunk in column.chunks if len(chunk))
    return any(character in data for data in buffers for character in characters)


def _trim(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not _holds(column, b" \t\xa0\x00"):
        return column
    if _holds(column, b'"'):  # Arrow sees no quote that stands behind a space
        column = pc.replace_substring_regex(column, r'^\s+"([^"]*)"\s*$', r"\1")
    return pc.utf8_trim(column, " \t\u00a0\x00")


def _add_ragged(
    path: Path, cells: Cells, rows: np.ndarray, ragged: Ragged, width: int, expected: Expected
) -> tuple[Cells, np.ndarray]:
    """Put back short rows, padded. Rows keep their numbers, though not their order."""
    kept = []
    for number, row in ragged:
        marked = len(row) != width and row[:1] and row[0].startswith(("#", "%")) and not expected.is_known(row[0])
        if not any(row) or marked:
            continue
        if any("\n" in cell or "\r" in cell for cell in row):
            raise ValueError(f"{path}, row {number}: a quote is opened and not closed")
        if any(row[width:]):
            cause = f"{len(row)} cells where the table has {width} columns; quote a value that holds the separator"
            raise ValueError(f"{path}, row {number}: {cause}")
        kept.append((number, row + [""] * (width - len(row))))
    if not kept:
        return cells, rows
    cells = {i: pa.chunked_array([[row[i] for _, row in kept], *old.chunks], pa.string()) for i, old in cells.items()}
    return cells, np.concatenate([np.array([number for number, _ in kept], rows.dtype), rows])


def _drop_non_data(cells: Cells, rows: np.ndarray, expected: Expected) -> tuple[Cells, np.ndarray]:
    """Drop empty rows and comments. Among numbers "#12" is a comment too; among names it is a name."""
    first = cells[0]
    drop = flags(pc.equal(first, ""))
    for column in cells.values():
        if drop.any():
            drop = drop & flags(pc.equal(column, ""))
    if _holds(first, b"#%`"):
        marked = flags(pc.match_substring_regex(first, "^([#%]|```)"))
        marked = marked & ~flags(pc.match_substring_regex(first, f"^{CELL_ERROR}$"))
        others = first.filter(~marked & ~drop).slice(0, SAMPLE_ROWS)
        among_numbers = marked.mean() < 0.5 and pc.all(pc.match_substring_regex(others, NUMBER)).as_py()
        alone = flags(pc.equal(cells[1], "")) & expected.is_edges
        suspects = marked & (flags(pc.match_substring_regex(first, COMMENT)) | alone | bool(among_numbers))
        for row in np.flatnonzero(suspects):
            suspects[row] = not expected.is_known(first[int(row)].as_py())
        drop = drop | suspects
    if not drop.any():
        return cells, rows
    return {i: column.filter(~drop) for i, column in cells.items()}, rows[~drop]

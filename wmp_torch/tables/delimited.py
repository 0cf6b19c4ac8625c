"""CSV, TSV and text separated by white space. Arrow splits it, and every cell stays text."""

import csv
import io
import re
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from wmp_torch.inputs.messages import ONE_LABEL, listing
from wmp_torch.inputs.numerals import COMMA_FIRST, POINT_FIRST
from wmp_torch.tables.comments import without_comments
from wmp_torch.tables.dialect import SAMPLE_ROWS, cells_of, find_delimiter, is_quoted, long_cells, records, usual_width
from wmp_torch.tables.header import Expected, count_titles, has_header
from wmp_torch.tables.options import Options
from wmp_torch.tables.paths import LONGEST_LINE
from wmp_torch.tables.sheet import Sheet
from wmp_torch.tables.vocabulary import HEADER_WORD, is_named, is_named_as_id

MOST_COLUMNS = 4096


class _Body(NamedTuple):
    """The rows of the usual width as `columns`, with their `numbers`, and the other rows by number."""

    columns: list[pa.ChunkedArray]
    numbers: np.ndarray
    ragged: dict[int, list[str]]


def read_delimited(data: bytes, origin: str, expected: Expected, mark: str | None = None) -> Sheet:
    """From UTF-8 `data` whose cells `mark` separates."""
    with long_cells():
        mark = mark or expected.options.delimiter or find_delimiter(data, origin, expected.is_known)
        if len(mark.encode()) != 1 or mark in '"\r\n\0':
            raise ValueError(f"--delimiter is one plain character, such as ';' or a tab, got {mark!r}")
        is_bipartite = re.match(rb"% *bip\b", data) is not None
        data, comment = without_comments(_single_spaced(data) if mark == " " else data, mark, expected)
        try:
            sheet = _read(data, origin, expected, mark, comment, is_quoted(data, origin, mark))
        except (csv.Error, pa.ArrowInvalid) as error:
            is_quoted(data, origin, mark, every_row=True)
            raise ValueError(f"{origin}: cannot be read as a table; is a quote left open? ({error})") from None
    sheet.is_bipartite = is_bipartite
    # Spreadsheets separate by semicolons where decimals have a comma.
    sheet.decimals = COMMA_FIRST if mark == ";" else POINT_FIRST
    return sheet


def _single_spaced(data: bytes) -> bytes:
    data = data.replace(b"\t", b" ")
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    return data.replace(b"\n ", b"\n").replace(b" \n", b"\n").removeprefix(b" ")


def _read(data: bytes, origin: str, expected: Expected, mark: str, comment: str, quoted: bool) -> Sheet:
    if not (top := _top(data, mark, quoted)):
        raise ValueError(f"{origin}: the file has no rows")
    lines, ends, rows = map(list, zip(*top, strict=True))
    width = max(usual_width(rows)[0], 1)
    spaced = mark == "\t" and not any(" " in "".join(row) for row in rows[1:] if len(row) == width)

    def respaced(row: list[str]) -> list[str]:
        """Where cells hold no spaces, a space in a row without tabs stands for one."""
        words = row[0].split() if spaced and len(row) == 1 else row
        return words if len(row) < len(words) == width and not expected.is_known(row[0]) else row

    rows = [respaced(row) for row in rows]
    start = count_titles(rows, width, expected)
    first, titles = rows[start], [" ".join(filter(None, row)) for row in rows[:start]]

    def comes_again(cell: str) -> bool:
        """As a whole cell, and not in a copy of the first row."""
        text, line = re.escape(cell.encode()), data[ends[start - 1] if start else 0 : ends[start]].lstrip(b"\n")
        whole = re.compile(rb'%s(?<![^\n\t ,;|"]%s)(?![^\n\t ,;|"])' % (text, text))
        found = whole.finditer(data, ends[start]) if cell and data.find(cell.encode(), ends[start]) >= 0 else ()
        return any(not data.startswith(line, data.rfind(b"\n", 0, one.start()) + 1) for one in found)

    remark = [cell.strip() for cell in re.split("," if "," in comment else "\t" if "\t" in comment else " +", comment)]
    unasked = Expected(expected.role, Options(), expected.is_known)
    in_comment = len(remark) == width and any(is_named(cell, HEADER_WORD) for cell in remark[:2])
    in_comment &= expected.header is not False and not has_header(rows[start:], comes_again, unasked)
    if (header := not in_comment and has_header(rows[start:], comes_again, expected)) is None:
        raise ValueError(
            f"{origin}, row {lines[start]}: {listing(first[:2])} could be column names or an edge; "
            "say which with --edge-header yes or --edge-header no"
        )
    names = remark if in_comment else first if header else [str(place + 1) for place in range(width)]
    _check_width(origin, max(width, len(names)))
    skipped = start + header
    offset = ends[skipped - 1] if skipped else 0
    body = _split(data, offset, mark, quoted, width)
    if quoted and _may_have_open_quote(data, offset, body) and not is_quoted(data, origin, mark, every_row=True):
        return _read(data, origin, expected, mark, comment, quoted=False)
    sheet = Sheet(origin, names + [""] * (width - len(names)), body.columns, body.numbers, header or in_comment)
    if titles:
        sheet.note(f"skipped above the table: {listing(titles, 3)}")
    sheet = _with_ragged(sheet, {number: respaced(row) for number, row in body.ragged.items()}, expected)
    is_header_short = len(names) == width - 1 and len(body.ragged) < len(body.numbers)
    return _with_row_names(sheet, mark, expected) if is_header_short else sheet


def _check_width(origin: str, width: int) -> None:
    if width > MOST_COLUMNS:
        raise ValueError(f"{origin}: it has more than {MOST_COLUMNS:,} columns, which is the limit")


def _of_labels(expected: Expected) -> str:
    return "under a header, a node's labels share one cell" if expected.lists_labels else ONE_LABEL


def _may_have_open_quote(data: bytes, offset: int, body: _Body) -> bool:
    """It swallows a separator or the end of a line. If neither is missing, no further row need be checked."""
    last_line = data[data.rfind(b"\n", 0, -1) + 1 :]
    return len(body.numbers) < data.count(b"\n", offset) or last_line.count(b'"') % 2 == 1


def _top(data: bytes, mark: str, quoted: bool) -> list[tuple[int, int, list[str]]]:
    """The first rows that hold anything, each with the number of its line and the byte after it."""
    reader = records(map(bytes.decode, stream := io.BytesIO(data)), mark, quoted)
    rows = ((reader.line_num, stream.tell(), [cell.strip() for cell in row]) for row in reader if "".join(row).strip())
    top = list(islice(rows, SAMPLE_ROWS))
    lone = all(len(row) == 1 for *_, row in top[1:]) and data.find(mark.encode(), stream.tell()) >= 0
    return top + list(islice((found for found in rows if len(found[2]) > 1), 20 * lone))


def _split(data: bytes, offset: int, mark: str, quoted: bool, width: int) -> _Body:
    ragged, names, above = {}, [str(place) for place in range(width)], data.count(b"\n", 0, offset)

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged[above + row.number] = row.text
        return "skip"

    def parse(numbering: bool) -> pa.Table:
        return arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(data).slice(offset) if offset < len(data) else b"\n"),
            arrow_csv.ReadOptions(use_threads=not numbering, block_size=LONGEST_LINE, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=mark,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside if numbering else None,
            ),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )

    try:
        table = parse(False)
    except pa.ArrowInvalid:  # Arrow numbers the rows of another width only on one thread
        table = parse(True)
    columns, numbers = table.columns, np.arange(above + 1, above + 1 + len(table) + len(ragged), dtype=np.uint32)
    if any(data.find(blank, offset) >= 0 for blank in {b" ", b"\t", b"\xa0"} - {mark.encode()}):
        # Arrow sees no quote that stands behind a space.
        columns = [
            pc.replace_substring_regex(cells, r'^\s+"([^"]*)"\s*$', r"\1") if quoted else cells for cells in columns
        ]
        columns = [pc.utf8_trim(cells, " \t\u00a0") for cells in columns]
    numbers = np.delete(numbers, np.array(list(ragged)) - above - 1) if ragged else numbers
    others = {number: (cells_of(text, mark, quoted) or [[""]])[0] for number, text in ragged.items()}
    return _Body(columns, numbers, others)


def _with_ragged(sheet: Sheet, ragged: dict[int, list[str]], expected: Expected) -> Sheet:
    """Short rows are padded. Empty rows go, and so do copies of the header, as where files were joined."""
    if expected.lists_labels and not sheet.has_header:
        sheet.names = [str(place + 1) for place in range(max(map(len, [sheet.names, *ragged.values()])))]
        _check_width(sheet.origin, len(sheet.names))
    width, count = len(sheet.names), len(sheet.rows)
    for number, row in ragged.items():
        uneven = expected.is_edges and not sheet.has_header and len(row) > 1 and any(row)
        if any(row[width:]) or (uneven and len(row) < width):
            what = "lists of neighbours go in a file named .adjlist" if expected.is_edges else _of_labels(expected)
            advice = (
                f"quote a value that holds the separator, such as a decimal comma, or name it with --delimiter; {what}"
            )
            raise ValueError(
                f"{sheet.origin}, row {number}: {len(row)} cells where the table has {width} columns; {advice}"
            )
    sheet.cells += [pa.chunked_array([pa.repeat("", count)])] * (width - len(sheet.cells))
    if ragged:
        for place, cells in enumerate(sheet.cells):
            added = pa.array([row[place] if place < len(row) else "" for row in ragged.values()], pa.string())
            sheet.cells[place] = pa.chunked_array([*cells.chunks, added])
        sheet.rows = np.r_[sheet.rows, list(ragged)]
        sheet = sheet.take(sheet.rows.argsort())
    kept = ~sheet.rows_like([[""]] * width)
    if sheet.has_header and (again := sheet.rows_like([[*sheet.names, ""]] * width) & kept).any():
        copies = sheet.rows_like([[name] for name in sheet.names])
        if len(moved := np.flatnonzero(again & ~copies & ~sheet.rows_like([[""]]))) and not expected.is_known(
            sheet[0].cell(moved[0])
        ):
            raise sheet.error("the header comes again, with its columns in another order", moved[0])
        kept &= ~copies
    return sheet if kept.all() else sheet.take(np.flatnonzero(kept))


def _with_row_names(sheet: Sheet, mark: str, expected: Expected) -> Sheet:
    """The header is one cell short. R leaves the rows' names out of it, and those are all different."""
    if len(sheet[0].text) < len(sheet.rows) or sheet[-1].among([""]).all():
        return sheet
    if (
        mark == ","
        and is_named(sheet.names[-2], "weight")
        and all(sheet[at].matches(r"^[\d.]+$").all() for at in (-2, -1))
    ):
        raise sheet.error("rows have one cell more than the header: name every column, or quote decimal commas", 0)
    first, second = (expected.is_known(sheet[at].cell(0)) for at in (0, 1))
    if first and not second and not expected.is_edges and is_named_as_id(sheet.names[0]):
        raise sheet.error(f"rows have one cell more than the header: name every column; {_of_labels(expected)}", 0)
    sheet.names = ["", *sheet.names[:-1]]
    return sheet

"""CSV, TSV and text separated by white space. Arrow splits it, and every cell stays text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from wmp_torch.tables.column import NUMBER
from wmp_torch.tables.header import Expected, Rows, count_titles, has_header
from wmp_torch.tables.lookalikes import CELL_ERROR
from wmp_torch.tables.options import Options
from wmp_torch.tables.paths import LONGEST_LINE
from wmp_torch.tables.sheet import Sheet, listing
from wmp_torch.tables.vocabulary import HEADER_WORD, is_named

# A mark with a space after it. "#python" may be an id, and is judged by its company.
COMMENT = r"[ \t]*(?:[#%]+(?:\s|$)|[#%]{2}|```)"
_SIGNS = b"#", b"%", b"`"
SAMPLE_ROWS, MOST_COLUMNS = 500, 4096
PREDICTIONS = b"node,label,probability,source"


def read_delimited(data: bytes, origin: str, expected: Expected, mark: str | None = None) -> Sheet:
    """From UTF-8 `data` whose cells `mark` separates."""
    try:
        return _read(data, origin, expected, mark or expected.options.delimiter or _find_delimiter(data, origin))
    except (csv.Error, pa.ArrowInvalid) as error:
        raise ValueError(f"{origin}: cannot be read as a table; is a quote left open? ({error})") from None


def _read(data: bytes, origin: str, expected: Expected, mark: str) -> Sheet:
    if len(mark.encode()) != 1 or mark in '"\r\n\0':
        raise ValueError(f"--delimiter is one plain character, such as ';' or a tab, got {mark!r}")
    is_bipartite = re.match(rb"% *bip\b", data) is not None
    if mark == " ":
        data = data.replace(b"\t", b" ")
        while b"  " in data:
            data = data.replace(b"  ", b" ")
        data = data.replace(b"\n ", b"\n").replace(b" \n", b"\n").removeprefix(b" ")
    data, comment = _without_comments(data, mark, expected)
    quoted = _has_quoted_cells(data, origin, mark)
    if not (top := _top(data, mark, quoted)):
        raise ValueError(f"{origin}: the file has no rows")
    lines, ends, rows = map(list, zip(*top, strict=True))
    width = max(_usual_width(rows)[0], 1)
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
    if max(width, len(names)) > MOST_COLUMNS:
        raise ValueError(f"{origin}: it has more than {MOST_COLUMNS:,} columns, which is the limit")
    skipped = start + header
    columns, numbers, ragged = _split(data, ends[skipped - 1] if skipped else 0, mark, quoted, width)
    sheet = Sheet(origin, names + [""] * (width - len(names)), columns, numbers, header or in_comment)
    sheet.is_bipartite = is_bipartite
    if titles:
        sheet.note(f"skipped above the table: {listing(titles, 3)}")
    sheet = _with_ragged(sheet, {number: respaced(row) for number, row in ragged.items()}, expected)
    return _with_row_names(sheet, mark) if len(names) == width - 1 else sheet


def _records(lines: Iterable[str], mark: str, quoted: bool) -> Any:
    return csv.reader(
        lines, delimiter=mark, skipinitialspace=mark != " ", quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    )


def _cells(text: str, mark: str, quoted: bool) -> Rows:
    return [[cell.strip() for cell in row] for row in _records(io.StringIO(text), mark, quoted)]


def _usual_width(rows: Rows) -> tuple[int, int]:
    """The commonest number of cells above one, and how many rows have it. A tie goes to the later rows."""
    widths = Counter(len(row) for row in reversed(rows) if len(row) > 1)
    return widths.most_common(1)[0] if widths else (0, 0)


def _sample(data: bytes) -> list[str]:
    """The first lines that are no comments. If they are lone ids, as unlabelled nodes may be, the first fuller ones."""
    lines = (line.decode() for line in io.BytesIO(data) if line.strip(b" \t,;\n"))
    lines = (line for line in lines if not re.match(COMMENT, line))
    sample, is_full = list(islice(lines, SAMPLE_ROWS)), re.compile(r"[,;|\t]|\S +\S").search
    return sample + ([] if any(map(is_full, sample[1:])) else list(islice(filter(is_full, lines), 20)))


def _find_delimiter(data: bytes, origin: str) -> str:
    """The one that splits most rows alike."""
    lines = _sample(data)
    text, votes, words = "".join(lines), dict.fromkeys("\t;,|", 0), [line.split() for line in lines]
    for mark in votes:
        with suppress(csv.Error):
            votes[mark] = _usual_width(_cells(text, mark, mark in ",;") if mark in text else [])[1]
    best, by_spaces = max(votes, key=lambda mark: votes[mark]), _usual_width(words)[1]
    numbers = all(re.match(NUMBER, word) for row in words[1:] for word in row) and re.search(
        r"\S +\S", "".join(lines[1:])
    )
    if not votes[best]:
        return " " if by_spaces else ","
    if 2 * votes[best] < by_spaces or (best == "\t" and (numbers or votes[best] < by_spaces == len(lines))):
        return " "
    rivals = [mark for mark in ";,|" if votes[mark] == votes[best]]
    if best != "\t" and len(rivals) > 1 and (rivals != [";", ","] or re.search(r"\D,|,\D", text)):
        raise ValueError(f"{origin}: {listing(rivals)} could each separate its cells; say which with --delimiter")
    return best


def _without_comments(data: bytes, mark: str, expected: Expected) -> tuple[bytes, str]:
    """With empty lines in their place, and the text of the last comment above the table."""
    if data[:40].replace(b"\t", b",").startswith(PREDICTIONS) or not any(sign in data for sign in _SIGNS):
        return data, ""
    rows = [line.strip().split(mark) for line in _sample(data) if not line.startswith(("#", "%"))]
    numbered, width, above = (
        bool(rows[1:]) and all(re.match(NUMBER, row[0]) for row in rows[1:]),
        _usual_width(rows)[0],
        [],
    )

    def kept(found: re.Match[bytes]) -> bytes:
        line = (found[1] or b"").decode()
        cells = [cell.strip() for cell in line.split(mark)]
        at_top = found.start() < 1 << 20 and not re.search(rb"(?m)^[ \t]*[^#%\s]", data[: found.start()])
        wordy = at_top and len(cells) > 1 and all(is_named(cell, HEADER_WORD) for cell in cells[:2])
        is_comment = re.match(COMMENT, line) or numbered or wordy or len(cells) < width
        if not line or not is_comment or re.fullmatch(CELL_ERROR, cells[0]) or expected.is_known(cells[0]):
            return found[0]
        above.extend([text] if at_top and (text := line.strip("#% \t")) else [])
        return b""

    # Most files have their comments at the top, and the rest need not be searched.
    stop = len(data) if b'"' in data else data.find(b"\n", max(map(data.rfind, _SIGNS)))
    quotes = rb'(?<![^\n%s])"[^"]*"|' % re.escape(mark.encode()) if mark in ",;" else b""
    data = b"".join([re.sub(rb"(?m)%s^([ \t]*(?:[#%%]|```).*)" % quotes, kept, data[:stop]), memoryview(data)[stop:]])
    return data, above[-1] if above else ""


def _has_quoted_cells(data: bytes, origin: str, mark: str) -> bool:
    """Programs that separate by tabs, bars or spaces often do not quote, and then a quote is part of its cell."""
    if b'"' not in data:
        return False
    edge = re.escape(mark.encode()) + rb"\n"
    valid = re.match(rb'(?:[^"]++|(?<=[^%s])"|"(?:[^"]++|"")*+"(?= *[%s]))*+' % (edge, edge), data)
    assert valid is not None
    if valid.end() < len(data) and mark in ",;":
        row = data.count(b"\n", 0, valid.end()) + 1
        raise ValueError(f"{origin}, row {row}: a quote is opened here, and does not close at the end of a cell")
    return valid.end() == len(data)


def _top(data: bytes, mark: str, quoted: bool) -> list[tuple[int, int, list[str]]]:
    """The first rows that hold anything, each with the number of its line and the byte after it."""
    reader = _records(map(bytes.decode, stream := io.BytesIO(data)), mark, quoted)
    rows = ((reader.line_num, stream.tell(), [cell.strip() for cell in row]) for row in reader if "".join(row).strip())
    top = list(islice(rows, SAMPLE_ROWS))
    lone = all(len(row) == 1 for *_, row in top[1:]) and data.find(mark.encode(), stream.tell()) >= 0
    return top + list(islice((found for found in rows if len(found[2]) > 1), 20 * lone))


def _split(
    data: bytes, offset: int, mark: str, quoted: bool, width: int
) -> tuple[list, np.ndarray, dict[int, list[str]]]:
    """The rows of this `width` as columns, their numbers, and the other rows by number."""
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
    return columns, numbers, {number: (_cells(text, mark, quoted) or [[""]])[0] for number, text in ragged.items()}


def _with_ragged(sheet: Sheet, ragged: dict[int, list[str]], expected: Expected) -> Sheet:
    """Short rows are padded. Empty rows go, and so do copies of the header, as where files were joined."""
    width, count = len(sheet.names), len(sheet.rows)
    for number, row in ragged.items():
        uneven = expected.is_edges and not sheet.has_header and len(row) > 1 and any(row)
        if any(row[width:]) or (uneven and len(row) < width):
            what = "lists of neighbours go in a file named .adjlist" if expected.is_edges else "a node has one label"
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


def _with_row_names(sheet: Sheet, mark: str) -> Sheet:
    """The header is one cell short. R leaves the rows' names out of it, and those are all different."""
    if len(sheet[0].text) < len(sheet.rows) or sheet[-1].among([""]).all():
        return sheet
    if (
        mark == ","
        and is_named(sheet.names[-2], "weight")
        and all(sheet[at].matches(r"^[\d.]+$").all() for at in (-2, -1))
    ):
        raise sheet.error("rows have one cell more than the header: name every column, or quote decimal commas", 0)
    sheet.names = ["", *sheet.names[:-1]]
    return sheet

"""Where a table starts in a text file and what separates its cells, judged from the first lines."""

from __future__ import annotations

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from wmp_torch.tables.vocabulary import HEADER_WORD, LABEL, NODE, SOURCE, TARGET, is_named

# A mark with a space after it. "#python" may be an id, and is judged by its company.
COMMENT = r"^(?:[#%]+(?:\s|$)|[#%]{2}|```)"
MOST_TITLE_ROWS = 12


@dataclass(frozen=True)
class Dialect:
    delimiter: str | None  # None: any run of spaces and tabs
    quoted: bool
    width: int  # of most rows
    first: list[str]  # the header, or the first row of data
    first_line: int
    below: list[list[str]]  # a sample of the later rows
    titles: list[str]
    spaces_for_tabs: bool  # cells hold no spaces, so a space in a row without tabs stands for one


def split(line: str, delimiter: str | None, quoted: bool) -> list[str]:
    if delimiter is None or not quoted or '"' not in line:
        cells = line.split(None if delimiter == " " else delimiter)
    else:
        cells = next(csv.reader([line.strip(" \r\n")], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def respace(row: list[str], width: int, is_known: Callable[[str], bool]) -> list[str]:
    words = " ".join(row).split()
    return words if len(row) < width == len(words) and not is_known(row[0]) else row


def is_comment(first_cell: str, is_known: Callable[[str], bool]) -> bool:
    return re.match(COMMENT, first_cell) is not None and not is_known(first_cell)


def stem(cell: str) -> str:
    """What "user17" and "user5" have in common."""
    return re.sub(r"\d+", "0", cell.lstrip("-"))


def names_both_columns(cells: list[str]) -> bool:
    return any(
        any(is_named(cell, one) for cell in cells) and any(is_named(cell, other) for cell in cells)
        for one, other in ((SOURCE, TARGET), (NODE, LABEL))
    )


def find_dialect(lines: list[str], is_known: Callable[[str], bool]) -> Dialect | None:
    """The dialect of a file that begins with these lines, or None if they hold no table."""
    content = [(number, line) for number, line in enumerate(lines, 1) if line.strip(" \t,;")]
    plain = [line for _, line in content if not re.match(COMMENT, line.lstrip(' "'))]
    if not plain:
        return None
    delimiter, quoted = _dialect(plain)
    numbered = [(number, split(line, delimiter, quoted)) for number, line in content]
    table = [(number, row) for number, row in numbered if any(row) and not is_comment(row[0], is_known)]
    if not table:
        return None
    rows = [row for _, row in table]
    width, _ = _usual_width(rows)
    spaces_for_tabs = delimiter == "\t" and not any(" " in "".join(row) for row in rows[1:] if len(row) == width)
    if spaces_for_tabs:
        rows = [respace(row, width, is_known) for row in rows]
    start = _count_titles(rows, width, is_known)
    if start and _lacks_row_name(rows[start - 1], rows[start:]):
        start -= 1
    first, below = rows[start], rows[start + 1 :]
    if _lacks_row_name(first, below):
        first = ["", *first]
    titles = [lines[number - 1] for number, _ in table[:start]]
    return Dialect(delimiter, quoted, width, first, table[start][0], below, titles, spaces_for_tabs)


def _usual_width(rows: Iterable[list[str]]) -> tuple[int, int]:
    """The commonest number of cells above one, and how many rows have it. A tie goes to the later rows."""
    widths = Counter(reversed([len(row) for row in rows if len(row) > 1]))
    return widths.most_common(1)[0] if widths else (1, 0)


def _dialect(lines: list[str]) -> tuple[str | None, bool]:
    """The delimiter that splits most lines alike, and whether quotes enclose cells."""
    votes = {mark: _usual_width(split(line, mark, True) for line in lines)[1] for mark in "\t;,|"}
    delimiter = max(votes, key=lambda mark: votes[mark])
    _, by_spaces = _usual_width(line.split() for line in lines)
    tabs_and_spaces = delimiter == "\t" and votes["\t"] < by_spaces == len(lines)
    if 2 * votes[delimiter] < by_spaces or tabs_and_spaces:
        delimiter = " "
    quoted = delimiter in ",;" or (any('"' in line for line in lines) and quotes_are_paired(lines, delimiter))
    single_spaces = by_spaces == len(lines) and all(line == " ".join(line.split()) for line in lines)
    if delimiter == " " and not single_spaces and not quoted:
        return None, False
    return delimiter, quoted


def quotes_are_paired(lines: Iterable[str], delimiter: str) -> bool:
    """Programs that separate by tabs or spaces often do not quote, and then a quote is part of the cell."""
    try:
        deque(csv.reader(lines, delimiter=delimiter, strict=True), maxlen=0)
    except csv.Error:
        return False
    return True


def _count_titles(rows: list[list[str]], width: int, is_known: Callable[[str], bool]) -> int:
    """Titles end at a plain header, else at the first row that has the table's width or begins with an id."""
    first_full = None
    for i, row in enumerate(rows[:MOST_TITLE_ROWS]):
        if names_both_columns(row):
            return i
        if first_full is None and len(row) == width and any(row[1:]):
            first_full = i
        if is_known(row[0]) or recurs(row[0], rows[i + 1 :]):
            return i if first_full is None else max(first_full, i - 1 if _is_wordy(rows[i - 1]) else 0)
    return first_full or 0


def _is_wordy(row: list[str]) -> bool:
    return len(row) > 1 and all(is_named(cell, HEADER_WORD) for cell in row[:2])


def recurs(cell: str, below: list[list[str]]) -> bool:
    """Whether a cell comes again in the first two columns, or one that differs from it only in its digits."""
    return bool(cell) and stem(cell) in {stem(other) for row in below for other in row[:2]}


def _lacks_row_name(header: list[str], below: list[list[str]]) -> bool:
    """R's write.table numbers the rows, and leaves that column out of the header."""
    numbered = all(row[0] == str(i) and len(row) == len(header) + 1 for i, row in enumerate(below, 1))
    return len(header) > 1 and len(below) > 1 and numbered and not header[0].isdecimal()

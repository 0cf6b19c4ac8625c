"""What separates a text table's cells, and whether they are quoted. Python's `csv` judges a sample of the rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from wmp_torch.inputs.messages import listing
from wmp_torch.inputs.unknown import NUMBER
from wmp_torch.tables.header import Rows
from wmp_torch.tables.paths import LONGEST_LINE

# A mark with a space after it. "#python" may be an id, and is judged by its company.
COMMENT = r"[ \t]*(?:[#%]+(?:\s|$)|[#%]{2}|```)"
SAMPLE_ROWS = 500
_QUOTED_SAMPLE_ROWS = 20_000


@contextmanager
def long_cells() -> Iterator[None]:
    limit = csv.field_size_limit(LONGEST_LINE)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def records(lines: Iterable[str], mark: str, quoted: bool) -> Any:
    return csv.reader(
        lines, delimiter=mark, skipinitialspace=mark != " ", quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    )


def cells_of(text: str, mark: str, quoted: bool) -> Rows:
    return [[cell.strip() for cell in row] for row in records(io.StringIO(text), mark, quoted)]


def usual_width(rows: Rows) -> tuple[int, int]:
    """The commonest number of cells above one, and how many rows have it. A tie goes to the later rows."""
    widths = Counter(len(row) for row in reversed(rows) if len(row) > 1)
    return widths.most_common(1)[0] if widths else (0, 0)


def sample_lines(data: bytes) -> list[str]:
    """The first lines that are no comments. If they are lone ids, as unlabelled nodes may be, the first fuller ones."""
    lines = (line.decode() for line in io.BytesIO(data) if line.strip(b" \t,;\n"))
    lines = (line for line in lines if not re.match(COMMENT, line))
    sample = list(islice(lines, SAMPLE_ROWS))
    is_full = re.compile(r"[,;|\t]|\S +\S").search
    return sample + ([] if any(map(is_full, sample[1:])) else list(islice(filter(is_full, lines), 20)))


def find_delimiter(data: bytes, origin: str, is_node: Callable[[str], bool]) -> str:
    """The one that splits most rows alike."""
    lines = sample_lines(data)
    text = "".join(lines)
    votes = dict.fromkeys("\t;,|", 0)
    for mark in votes:
        with suppress(csv.Error):
            votes[mark] = usual_width(cells_of(text, mark, mark in ",;") if mark in text else [])[1]
    best = max(votes, key=votes.__getitem__)
    if _is_spaced(lines, best, votes[best], is_node):
        return " "
    if not votes[best]:
        return ","
    rivals = [mark for mark in ";,|" if votes[mark] == votes[best]]
    if best != "\t" and len(rivals) > 1 and (rivals != [";", ","] or re.search(r"\D,|,\D", text)):
        raise ValueError(f"{origin}: {listing(rivals)} could each separate its cells; say which with --delimiter")
    return best


def _is_spaced(lines: list[str], mark: str, votes: int, is_node: Callable[[str], bool]) -> bool:
    """Whether white space separates the cells, though `mark` splits `votes` of the lines alike."""
    words = [line.split() for line in lines]
    by_spaces = usual_width(words)[1]
    if 2 * votes < by_spaces or not votes:
        return by_spaces > 0
    if mark == "\t":
        are_numbers = all(re.match(NUMBER, word) for row in words[1:] for word in row)
        return (are_numbers and bool(re.search(r"\S +\S", "".join(lines[1:])))) or votes < by_spaces == len(lines)
    if by_spaces < votes:
        return False
    if all(re.fullmatch(r"[-+]?[\d.]+,\d+", word) for row in words for word in row if mark in word):
        return True
    line = next(line for line in reversed(lines) if mark in line)
    return is_node(line.split()[0]) and not is_node(line.split(mark)[0].strip())


def is_quoted(data: bytes, origin: str, mark: str, every_row: bool = False) -> bool:
    """Arrow takes any quote at the start of a cell to open it, and does not say if it fails to close.

    Programs that separate by tabs, bars or spaces often do not quote, and then a quote is part of its cell.
    """
    if b'"' not in data:
        return False
    starts: list[int] = []
    reader = csv.reader(_lines_with_quotes(data, mark, starts), delimiter=mark, strict=True)
    try:
        for _ in islice(reader, None if every_row else _QUOTED_SAMPLE_ROWS):
            starts.clear()
    except csv.Error:
        if mark not in ",;":
            return False
        row = data.count(b"\n", 0, starts[0]) + 1
        cause = "a quote is opened here, and does not close at the end of a cell"
        raise ValueError(f'{origin}, row {row}: {cause}; close it, and write a quote inside a cell as ""') from None
    return True


def _lines_with_quotes(data: bytes, mark: str, starts: list[int]) -> Iterator[str]:
    """Other lines open and close nothing. `starts` is told where each begins."""
    stop = 0
    while (quote := data.find(b'"', stop)) >= 0:
        start = data.rfind(b"\n", 0, quote) + 1
        stop = data.index(b"\n", quote)
        starts.append(start)
        line = data[start:stop].decode()
        # A space after a closing quote does no harm.
        yield line if mark == " " else line.replace(" ", "")

"""Comment lines in a text table, which Arrow does not know."""

import re

from wmp_torch.inputs.unknown import NUMBER
from wmp_torch.tables.dialect import COMMENT, sample_lines, usual_width
from wmp_torch.tables.header import Expected
from wmp_torch.tables.lookalikes import CELL_ERROR
from wmp_torch.tables.vocabulary import HEADER_WORD, is_named

_SIGNS = b"#", b"%", b"`"
_SIGNED_LINE = rb"[ \t]*(?:[#%]|```).*"
_PREDICTIONS = b"node,label,probability,source"


def without_comments(data: bytes, mark: str, expected: Expected) -> tuple[bytes, str]:
    """With empty lines in their place, and the text of the last comment above the table."""
    if data[:40].replace(b"\t", b",").startswith(_PREDICTIONS) or not (stop := _end_of_signed_lines(data)):
        return data, ""
    rows = [line.strip().split(mark) for line in sample_lines(data) if not line.startswith(("#", "%"))]
    numbered = bool(rows[1:]) and all(re.match(NUMBER, row[0]) for row in rows[1:])
    width = usual_width(rows)[0]
    first_row = re.search(rb"(?m)^[ \t]*[^#%\s]", data)
    above = []

    def kept(found: re.Match[bytes]) -> bytes:
        if found[1] is None:
            return found[0]
        line = found[1].decode()
        cells = [cell.strip() for cell in line.split(mark)]
        at_top = first_row is None or found.start() <= first_row.start()
        wordy = at_top and len(cells) > 1 and all(is_named(cell, HEADER_WORD) for cell in cells[:2])
        is_comment = re.match(COMMENT, line) or numbered or wordy or len(cells) < width
        if not is_comment or re.fullmatch(CELL_ERROR, cells[0]) or expected.is_known(cells[0]):
            return found[0]
        if at_top and (text := line.strip("#% \t")):
            above.append(text)
        return b""

    # A line inside a quoted cell is no comment, so the search steps over such cells, and needs the end of the last.
    quoted_cell = rb'(?<![^\n%s])"[^"]*"|' % re.escape(mark.encode()) if mark in ",;" else b""
    stop = max(stop, data.find(b"\n", data.find(b'"', stop)))
    cleared = re.sub(rb"(?m)%s^(%s)" % (quoted_cell, _SIGNED_LINE), kept, data[:stop])
    return b"".join([cleared, memoryview(data)[stop:]]), above[-1] if above else ""


def _end_of_signed_lines(data: bytes) -> int:
    """Where the last line ends that begins with a sign, or 0. Most files have their comments at the top."""
    last = max(map(data.rfind, _SIGNS))
    if last < 0:
        return 0
    stop = data.index(b"\n", last)
    first = re.compile(_SIGNED_LINE).match(data)
    ends = (found.end() for found in re.compile(b"\n" + _SIGNED_LINE).finditer(data, 0, stop))
    return max(ends, default=first.end() if first else 0)

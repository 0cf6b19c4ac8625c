"""A table in an Excel workbook, as CSV."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import range_boundaries

from wmp_torch.inputs.messages import listing, show
from wmp_torch.tables.header import ROLES, Expected
from wmp_torch.tables.paths import check_expansion, parsing, read_bytes

_MOST_ROWS = 1 << 20
_MOST_COLUMNS = 1 << 14
# A sheet is judged by so many of its first rows and columns.
_CORNER = 20


def workbook_as_csv(path: Path, expected: Expected) -> bytes:
    data = read_bytes(path)
    text = io.StringIO()
    with parsing(path, "a workbook"):
        check_expansion(path, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()), len(data))
        book = ExcelReader(io.BytesIO(data), read_only=True, data_only=True)
        book.read()
        sheet = _choose_sheet(book.wb.worksheets, expected)
        # openpyxl's streaming reader tells of neither merged cells nor formulas.
        parts = {entry.name: relation.target for entry, relation in book.parser.find_sheets()}
        xml = book.archive.read(parts[sheet.title])
        _check_calculated(xml, is_stale=b'fullCalcOnLoad="1"' in book.archive.read(book.parser.workbook_part_name))
        writer = csv.writer(text, lineterminator="\n")
        for number, row in enumerate(_unmerged_rows(sheet, xml)):
            check_expansion(path, text.tell() + (number > _MOST_ROWS) * 2**60, len(data))
            writer.writerow(map(_spell, row))
    return text.getvalue().encode(errors="replace") + b"\n"


def _choose_sheet(sheets: list[Any], expected: Expected) -> Any:
    """The one that is named for the table's role, or else the only visible one that could be that table."""
    if named := [sheet for sheet in sheets if sheet.title.casefold() == expected.role]:
        return named[0]
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    corners = {sheet: corner for sheet in visible if (corner := _corner(sheet))}
    found = list(corners)
    if len(found) > 1:
        found = [sheet for sheet in found if sheet.title.casefold() not in ROLES]
        found = [sheet for sheet in found if _could_be(corners[sheet], expected)]
    if len(found) != 1:
        raise ValueError(f"it has the sheets {listing([sheet.title for sheet in sheets])}; name one {expected.role!r}")
    return found[0]


def _corner(sheet: Any) -> list[list[str]]:
    """The filled cells of the first rows that have any."""
    rows = sheet.iter_rows(max_row=_CORNER, max_col=_CORNER, values_only=True)
    return list(filter(None, ([str(cell) for cell in row if cell is not None] for row in rows)))


def _could_be(corner: list[list[str]], expected: Expected) -> bool:
    if expected.is_edges:
        return any(len(row) > 1 for row in corner)
    return any(expected.is_known(cell) for row in corner for cell in row)


def _elements(xml: bytes, name: str) -> Iterator[ElementTree.Element]:
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        tag = element.tag.rpartition("}")[2]
        if tag == name:
            yield element
        if tag == "row":
            element.clear()


def _has_element(xml: bytes, name: str) -> bool:
    return re.search(rb"[<:]%s[ />]" % name.encode(), xml) is not None


def _check_calculated(xml: bytes, is_stale: bool) -> None:
    """Programs that write formulas store no value for them, or a 0 and a request to calculate."""
    for cell in _elements(xml, "c") if _has_element(xml, "f") else ():
        value = cell.findtext("{*}v")
        lacks_value = (not value and cell.get("t") not in ("str", "inlineStr")) or (is_stale and value == "0")
        if lacks_value and cell.find("{*}f") is not None:
            raise ValueError(
                f"the cell {show(cell.get('r', ''))} holds a formula that was never calculated; "
                "open the file in a spreadsheet and save it"
            )


def _unmerged_rows(sheet: Any, xml: bytes) -> Iterator[list[Any]]:
    """A cell that is merged over several rows stands in each of them."""
    starting: dict[int, list[tuple[int, int]]] = {}
    for merged in _elements(xml, "mergeCell") if _has_element(xml, "mergeCell") else ():
        column, top, _, bottom = range_boundaries(merged.get("ref"))
        starting.setdefault(top, []).append((column - 1, bottom))
    sheet.reset_dimensions()
    running: dict[int, tuple[Any, int]] = {}
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        row = list(cells[:_MOST_COLUMNS])
        running = {column: (value, bottom) for column, (value, bottom) in running.items() if bottom >= number}
        running |= {column: (row[column], bottom) for column, bottom in starting.get(number, ()) if column < len(row)}
        for column, (value, _) in running.items():
            row += [None] * (column + 1 - len(row))
            row[column] = value
        yield row


def _spell(cell: Any) -> Any:
    """A number that has lost digits is spelt as the spreadsheet shows it, which the checks of ids know."""
    return f"{cell:E}" if type(cell) in (int, float) and abs(cell) >= 1e15 else cell

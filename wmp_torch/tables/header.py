"""Where a text table begins, and whether its first row holds column names. Types cannot tell: ids may be text."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from wmp_torch.inputs.unknown import NUMBER, is_unknown
from wmp_torch.tables.options import Options, column_list
from wmp_torch.tables.vocabulary import HEADER_WORD, LABEL, NODE, SOURCE, TARGET, is_named

# The jobs of a table. In a list, ids alone say enough.
LISTS = ("known", "negatives")
ROLES = ("edges", "labels", "validation", "guesses", "features", *LISTS)
MOST_TITLE_ROWS = 12
Rows = list[list[str]]


@dataclass(frozen=True)
class Expected:
    """What is known about a table before it is read. `is_known` says whether the other file has an id."""

    role: str
    options: Options
    is_known: Callable[[str], bool] = lambda cell: False

    @property
    def is_edges(self) -> bool:
        return self.role == "edges"

    @property
    def is_list(self) -> bool:
        return self.role in LISTS

    @property
    def lists_labels(self) -> bool:
        return self.options.multilabel and self.role in ("labels", "validation")

    @property
    def header(self) -> bool | None:
        if self.role == "features":
            return self.options.label_header or None
        return self.options.edge_header if self.is_edges else self.options.label_header


def names_both_columns(cells: list[str]) -> bool:
    pairs = (SOURCE, TARGET), (NODE, LABEL)
    return any(all(any(is_named(cell, name) for cell in cells) for name in pair) for pair in pairs)


def count_titles(rows: Rows, width: int, expected: Expected) -> int:
    """Titles end at a plain header. Without one they are the rows of another width that do not begin with an id."""
    for place, row in enumerate(rows[:MOST_TITLE_ROWS]):
        if names_both_columns(row):
            return place
        if _recurs(row[0], rows[place + 1 :]) or (not expected.is_edges and expected.is_known(row[0])):
            break
    if place and _ends_in_header(rows[:place], rows[place:][:MOST_TITLE_ROWS]):
        return place - 1
    for title, row in enumerate(rows[:place]):
        # A title fills its first cell alone. pandas leaves that one empty, above its index.
        if len(row) in (width, width - 1) and (any(row[1:]) or width == 1):
            return title
    return place


def _ends_in_header(above: Rows, below: Rows) -> bool:
    """Whether the last row above the data holds the names, under any names of groups, and not units under the names."""
    *earlier, row = above
    if all(is_named(cell, HEADER_WORD) for cell in row[:2]):
        return True
    if len(row) != len(below[0]) or any(len(other) == len(row) and _names_a_job(other) for other in earlier):
        return False
    above_numbers = [cell for place, cell in enumerate(row) if _holds_numbers(place, below)]
    are_words = all(re.fullmatch(r"[^\W\d]\D*", cell) and not is_unknown(cell) for cell in (row[0], *above_numbers))
    return _names_a_job(row) or (bool(above_numbers) and are_words)


def _names_a_job(row: list[str]) -> bool:
    return is_named(row[0], NODE) or any(is_named(cell, LABEL) for cell in row[1:])


def _holds_numbers(place: int, rows: Rows) -> bool:
    cells = [row[place] for row in rows if place < len(row) and row[place]]
    return bool(cells) and all(re.match(NUMBER, cell) for cell in cells)


def has_header(rows: Rows, comes_again: Callable[[str], bool], expected: Expected) -> bool | None:
    """None where the first of `rows` could be either."""
    first, below, given = rows[0], [row for row in rows if row != rows[0]], expected.options
    if expected.header is not None:
        return expected.header
    named = [given.source, given.target, given.weight, given.id_column, given.label_column, given.guess_column]
    named += column_list(given.links, first)
    asked = {name.casefold() for name in named if isinstance(name, str) and not name.isdecimal()}
    if names_both_columns(first) or not first[0] or asked & set(map(str.casefold, first)):
        return True
    ids = first[: 1 + expected.is_edges]
    if expected.role == "features":
        return not _is_row_of_features(first, below, expected)
    if any(_recurs(cell, below) or comes_again(cell) or expected.is_known(cell) for cell in ids):
        return False
    if any(is_named(cell, HEADER_WORD) and not comes_again(cell) for cell in first):
        return True
    for place, cell in enumerate(first):
        if cell and _holds_numbers(place, below):
            return not re.match(NUMBER, cell)
    alike = set(map(_shape, ids)) <= {_shape(cell) for row in below for cell in row[: len(ids)]}
    if not expected.is_edges:  # an id that has no edge, with a class that no other node has, is a header
        return not (alike and any(map(comes_again, first)))
    return None if alike and len(first) > 1 else bool(below) and not alike


def _is_row_of_features(first: list[str], below: Rows, expected: Expected) -> bool:
    """pandas names the columns of an array 0, 1, 2 and so on."""
    is_numbering = len(first) > 2 and first == [str(place) for place in range(len(first))]
    has_numbers = any(re.match(NUMBER, cell) for cell in first[1:])
    return not is_numbering and (expected.is_known(first[0]) or (has_numbers and _recurs(first[0], below)))


def _recurs(cell: str, below: Rows) -> bool:
    """Whether a cell comes again in the first two columns, or one that differs from it only in its digits."""
    stems = [re.sub(r"\d+", "0", text.lstrip("-")) for text in (cell, *(other for row in below for other in row[:2]))]
    return bool(cell) and stems[0] in stems[1:]


def _shape(cell: str) -> tuple[bool, ...]:
    return cell[:1].isupper(), "@" in cell, any(character.isdigit() for character in cell)

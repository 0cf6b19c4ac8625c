"""A table of labels or guesses: which column is the id, which the class, and which cells mean "unknown"."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from wmp_torch.tables import formulas
from wmp_torch.tables.column import NUMBER, Column, positions
from wmp_torch.tables.edges import ColumnName
from wmp_torch.tables.sheet import Sheet, listing, show
from wmp_torch.tables.vocabulary import LABEL, MAYBE_NODE, NODE

SOURCES = ("given", "inferred", "none")
PROBABILITY_PREFIX = "p_"
MINUS_ONE = r"^-1(\.0*)?$"
SURELY_UNKNOWN = r"^(?i:nan|#?n/a|null|<na>|\\N|\?|unknown|unlabell?ed)$"
PERHAPS_UNKNOWN = r"^(NA|None|none|-)$"  # or North America, or a class


@dataclass
class Labels:
    """The rows of `sheet` that say something: `rows[i]` gives the node `ids[rows[i]]` its class or probabilities."""

    sheet: Sheet
    ids: Column
    rows: np.ndarray
    classes: Column  # one cell for each of `rows`, or for each column of `probabilities`
    probabilities: np.ndarray | None = None


def find_ids(sheet: Sheet, name: ColumnName, nodes: Column) -> tuple[int, Column]:
    """The id column: among those named like one, the one that shares most ids with the graph; else the first."""
    if not len(sheet.rows):
        raise sheet.error("the table has no rows")
    candidates = sheet.named(NODE) + sheet.named(MAYBE_NODE) or [0]
    if name is not None:
        candidates = [sheet.find(name, "--id-column")]
    elif not sheet.names[0] and not sheet.named("id|(node|vertex)(id)?"):
        candidates.append(0)  # a data frame's index

    def shared(text: pa.Array) -> int:
        return int((positions(text, nodes.text) >= 0).sum())

    position = candidates[0] if len(set(candidates)) == 1 else max(candidates, key=lambda i: shared(sheet[i].text))
    sheet.require_filled(position, "id")
    ids = sheet[position]
    restored = formulas.unescape(ids.text) if ids.originals is None else ids.text
    if restored != ids.text and shared(restored) + is_predictions(sheet) > shared(ids.text):
        ids = replace(ids, text=restored)
    if ids.cell(-1).casefold().rstrip(":") in ("total", "totals", "grand total", "sum") and len(ids) > 2:
        last = ids.take(np.array([-1]))
        if not shared(last.text):
            raise sheet.error(f"{show(ids.cell(-1))} is a row of totals and not a node; delete it", len(ids) - 1)
    return position, ids


def is_predictions(sheet: Sheet) -> bool:
    return any(sheet[i].among([*SOURCES, ""]).all() and sheet[i].among(SOURCES).any() for i in sheet.named("source"))


def read_labels(
    sheet: Sheet,
    ids: Column,
    id_at: int | None,
    name: ColumnName,
    unknown: Sequence[str] | None,
    num_nodes: int,
    trusted: bool = True,
) -> Labels:
    option = "--label-column" if trusted else "--guess-column"
    others = [i for i in range(len(sheet.names)) if i != id_at]
    position = find_label(sheet, others, option) if name is None else sheet.find(name, option)
    if position == id_at:
        raise sheet.error(f"{option} names the column of ids; name another, or name the ids with --id-column")
    _check_not_titles(sheet, position, others, name is not None, num_nodes, option)
    column = sheet[position]
    if is_predictions(sheet):
        column = replace(column, text=formulas.unescape(column.text)) if column.originals is None else column
        unknown = [] if unknown is None else unknown  # its unknown labels are empty
    known = ~column.among(["", *(find_unknown(sheet, column) if unknown is None else unknown)])
    if trusted and is_predictions(sheet):
        given = ~sheet[sheet.named("source")[0]].among(SOURCES[1:])
        sheet.note(
            f"earlier predictions: only rows whose source is 'given' are trusted, not {(known & ~given).sum():,} others"
        )
        known &= given
    if not known.any():
        raise sheet.error(f"the column {sheet.list_columns([position])} holds no label")
    classes = column.take(known)
    sheet.note(f"{known.sum():,} {'labels' if trusted else 'guesses'} from column {sheet.list_columns([position])}")
    return Labels(sheet, ids, np.flatnonzero(known), classes)


def read_probabilities(sheet: Sheet, ids: Column, id_at: int) -> Labels | None:
    """Guesses with one column for each class, or None if the table is not of that kind."""
    others = [i for i, name in enumerate(sheet.names) if i != id_at and name]
    prefixed = [i for i in others if sheet.names[i].startswith(PROBABILITY_PREFIX)]
    columns = prefixed if len(prefixed) > 1 else others
    if len(columns) < 2 or (not prefixed and sheet.named(f"{LABEL}|guess")):
        return None
    if not all(sheet[i].matches(r"^[-+\d.,eE]+$").any() for i in columns):
        return None
    if not sheet.has_header:
        raise sheet.error("columns of probabilities need a header that names their classes")
    probabilities = np.stack([sheet.numbers(i, "probability") for i in columns], axis=1)
    sums = probabilities.sum(1, keepdims=True)
    if (off := abs(sums - 1) > 0.01 + 0.005 * len(columns)).any():
        row = int(off.argmax())
        cause = f"the probabilities add up to {sums[row, 0]:.3g}, not 1; for one class a node, pass --guess-column"
        raise sheet.error(cause, row)
    names = [sheet.names[i].removeprefix(PROBABILITY_PREFIX if columns is prefixed else "") for i in columns]
    if len(set(names)) < len(names):
        raise sheet.error(f"two columns of probabilities have one name: {listing(names)}")
    sheet.note(f"probabilities of {len(names)} classes for {len(ids):,} nodes")
    return Labels(sheet, ids, np.arange(len(ids)), Column.of_text(names), probabilities / sums)


def _count_values(column: Column) -> tuple[int, int]:
    """How many cells are filled, and with how many different values."""
    empty = int(column.among([""]).sum())
    return len(column) - empty, len(column.text) - bool(empty)


def _repeats(column: Column) -> bool:
    filled, distinct = _count_values(column)
    return 2 <= distinct < 0.9 * filled


def find_label(sheet: Sheet, others: list[int], option: str) -> int:
    if not others:
        raise sheet.error("there is nothing but ids here; give a table of labels too")
    named = [i for i in sheet.named(LABEL if option == "--label-column" else f"{LABEL}|guess") if i in others]
    others = [i for i in others if sheet.names[i]] or others
    varied = [i for i in others if _count_values(sheet[i])[1] > 1]
    # A column with two or three labels in it, all different, is as plausible as one with repeats.
    plausible = named or [i for i in varied if _repeats(sheet[i]) or _count_values(sheet[i])[0] < len(sheet.rows) / 2]
    plausible = plausible or varied or others
    if len(plausible) > 1:
        raise sheet.error(f"any of {sheet.list_columns(plausible)} could hold the classes; choose with {option}")
    return plausible[0]


def _check_not_titles(sheet: Sheet, at: int, others: list[int], chosen: bool, num_nodes: int, option: str) -> None:
    """One label for each class is fine. One class for each node is a column of titles."""
    filled, distinct = _count_values(sheet[at])
    others = [i for i in others if i != at]
    likelier = [i for i in others if _repeats(sheet[i])]
    if distinct < max(3, 0.9 * filled):
        return
    if filled >= max(10, num_nodes / 2) or (likelier and not chosen and filled == len(sheet.rows)):
        rest = likelier + [i for i in others if i not in likelier]
        advice = f"choose among {sheet.list_columns(rest)} with {option}" if rest else "give a table of labels"
        raise sheet.error(
            f"the column {sheet.list_columns([at])} has {distinct:,} different values in {filled:,} cells, "
            f"so they are names and not classes; {advice}"
        )


def find_unknown(sheet: Sheet, column: Column) -> list[str]:
    """The values that stand for "no label". Where a value could be a class too, ask."""
    values = [value for value in column.text.to_pylist() if value]
    unknown = [value for value in values if re.match(SURELY_UNKNOWN, value)]
    doubtful = [value for value in values if re.match(f"{MINUS_ONE}|{PERHAPS_UNKNOWN}", value)]
    classes = [value for value in values if value not in unknown + doubtful]
    numbers = [float(value) for value in classes if re.match(NUMBER, value)]
    for value in doubtful:
        if re.match(MINUS_ONE, value):  # -1 is on the scale of -1, 1 and of -2..2, and of -1, 0, 1 beside other gaps
            other_gaps = len(values) < len(column.text) or len(unknown + doubtful) > 1
            on_scale = numbers == [1] or min(numbers, default=0) < 0 or (other_gaps and sorted(numbers) == [0, 1])
            ambiguous = on_scale and len(numbers) == len(classes)
        else:
            ambiguous = len(numbers) < len(classes) and not {name.lower() for name in classes} <= {"true", "false"}
        if ambiguous:
            raise sheet.error(
                f"{show(value)} could be a class or mean 'unknown'; pass --unknown='' if it is a class, "
                f"or --unknown={value} if not",
                int(column.among([value]).argmax()),
            )
    if unknown or doubtful:
        sheet.note(f"{listing(unknown + doubtful)} read as 'no label'; --unknown changes that")
    return unknown + doubtful

"""A table of labels or guesses: which column is the id, which the class, and which cells mean "unknown"."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from wmp_torch.inputs.names import PROBABILITY_PREFIX, SOURCES, UNKNOWN
from wmp_torch.tables import formulas, lookalikes
from wmp_torch.tables.column import NUMBER, Column, count_among, union
from wmp_torch.tables.options import Options, listed
from wmp_torch.tables.sheet import Sheet, listing, show
from wmp_torch.tables.vocabulary import LABEL, MAYBE_NODE, NODE, is_named

MINUS_ONE = r"^-1(\.0*)?$"
PERHAPS_UNKNOWN = r"^(NA|None|none|-)$"  # or North America, or a class


@dataclass
class Labels:
    """The `rows` of `sheet` that say something: each gives the node `ids[row]` a class, or a row of `probabilities`.

    `classes` has a cell for each of `rows`, or for each column of `probabilities`. `used` are the columns read.
    """

    sheet: Sheet
    ids: Column
    rows: np.ndarray
    classes: Column
    used: list[int]
    probabilities: np.ndarray | None = None


def find_ids(sheet: Sheet, options: Options, nodes: list[Column]) -> tuple[int, Column]:
    """Among the columns named like an id, the one that shares most ids with the graph's `nodes`; else the first."""
    if not len(sheet.rows):
        raise sheet.error("the table has no rows")
    candidates = list(dict.fromkeys(sheet.named(NODE) + sheet.named(MAYBE_NODE))) or [0]
    if options.id_column is not None:
        candidates = [sheet.find(options.id_column, "--id-column")]
    elif not sheet.names[0] and not sheet.named("id|(node|vertex)(id)?"):
        candidates += [0, *([1] if candidates == [0] and len(sheet.names) > 2 else [])]  # a data frame's index
    position = candidates[0] if len(candidates) == 1 else max(candidates, key=lambda i: count_among(sheet[i], nodes))
    sheet.require_filled(position, "id")
    ids = sheet[position]
    restored = replace(ids, text=formulas.unescape(ids.text)) if ids.originals is None else ids
    if restored.text != ids.text and count_among(restored, nodes) + is_predictions(sheet) > count_among(ids, nodes):
        ids = restored
    is_total = len(ids) > 2 and re.fullmatch(r"(?i)((grand )?totals?|sum):?", ids.cell(-1))
    if is_total and not count_among(ids.take(np.array([-1])), nodes):
        raise sheet.error(f"{show(ids.cell(-1))} is a row of totals and not a node; delete it", -1)
    if not options.exact:
        lookalikes.check_ids(sheet, position)
    return position, ids


def is_predictions(sheet: Sheet) -> bool:
    return any(sheet[i].among([*SOURCES, ""]).all() and sheet[i].among(SOURCES).any() for i in sheet.named("source"))


def read_table(sheet: Sheet, options: Options, nodes: list[Column], trusted: bool) -> Labels:
    id_at, ids = _by_line(sheet, nodes) if len(sheet.names) == 1 else find_ids(sheet, options, nodes)
    soft = None if trusted or options.guess_column is not None else _read_probabilities(sheet, ids, id_at)
    table = soft or read_labels(sheet, ids, id_at, options, sum(map(len, nodes)) or 2**62, trusted)
    if not options.exact:
        lookalikes.check_classes(sheet, table.classes, None if soft else table.rows)
    return table


def _by_line(sheet: Sheet, nodes: list[Column]) -> tuple[None, Column]:
    """One label on each line, as in OGB's raw folders, for nodes that are numbered from 0 or from 1."""
    if not len(sheet.rows):
        raise sheet.error("the table has no rows")
    line = np.asarray(sheet.rows) - (sheet.rows[0] if sheet.has_header else 1)
    if len(nodes) == 1 and nodes[0].matches(r"^\d{1,9}$").all() and _repeats(sheet[0]):
        numbers = nodes[0].text.cast("int64").to_numpy()
        if (
            (first := numbers.min()) <= 1
            and numbers.max() <= line[-1] + first
            and (first == 0 or numbers.max() > line[-1])
        ):
            sheet.note(f"one label on each line, for the nodes from {first} on")
            return None, Column.of_values(pd.Index(line + first))
    raise sheet.error(
        f"{show(sheet[0].cell(0))} is one column, and not a label for each numbered node; give ids and classes, "
        "name the separator with --delimiter, or use wmp rank for a list of known positives"
    )


def read_labels(
    sheet: Sheet, ids: Column, id_at: int | None, options: Options, num_nodes: int, trusted: bool = True
) -> Labels:
    option, name = ("--label-column", options.label_column) if trusted else ("--guess-column", options.guess_column)
    others = [i for i in range(len(sheet.names)) if i != id_at]
    position = find_label(sheet, others, option) if name is None else sheet.find(name, option)
    if position == id_at:
        raise sheet.error(f"{option} names the column of ids; name another, or name the ids with --id-column")
    column, earlier = sheet[position], is_predictions(sheet)
    if not earlier:
        _check_not_titles(sheet, position, others, name is not None, num_nodes, option)
    column = replace(column, text=formulas.unescape(column.text)) if earlier and column.originals is None else column
    unknown = (
        _find_unknown(sheet, column) if options.unknown is None and not earlier else map(str, listed(options.unknown))
    )
    known = ~column.among(["", *unknown])
    if trusted and earlier:
        known &= _given_rows(sheet, column, known)
    if not known.any():
        raise sheet.error(f"the column {sheet.list_columns([position])} holds no label")
    classes, rows = column.take(known), np.flatnonzero(known)
    for word in (word for word in classes.text.to_pylist() if is_named(word, LABEL) and not options.exact):
        if is_named(ids.cell(row := rows[classes.among([word]).argmax()]), f"{NODE}|{MAYBE_NODE}"):
            raise sheet.error("this row is a second header; delete it, or give each file with --labels", row)
    sheet.note(f"{len(rows):,} {'labels' if trusted else 'guesses'} from column {sheet.list_columns([position])}")
    return Labels(sheet, ids, rows, classes, [position] if id_at is None else [id_at, position])


def _given_rows(sheet: Sheet, labels: Column, known: np.ndarray) -> np.ndarray:
    """Of earlier predictions. A label that does not fit its row's probabilities was edited, and must not be lost."""
    given, mark = (
        ~sheet[sheet.named("source")[0]].among(SOURCES[1:]),
        "to trust a label, set its row's source to 'given'",
    )
    for stated in map(sheet.floats, sheet.named("probability")):
        columns = {
            name[len(PROBABILITY_PREFIX) :]: i
            for i, name in enumerate(sheet.names)
            if name.startswith(PROBABILITY_PREFIX)
        }
        edited = np.isnan(stated) | (~labels.among(list(columns)) & bool(columns))
        for name, at in columns.items():
            edited |= labels.among([name]) & (sheet.floats(at) < stated - 0.011)
        if (edited := edited & known & ~given).any():
            raise sheet.error(f"the label {show(labels.cell(edited.argmax()))} was edited; {mark}", edited.argmax())
    others = (known & ~given).sum()
    sheet.note(f"earlier predictions: only rows whose source is 'given' are trusted, not {others:,} others; {mark}")
    return given


def _read_probabilities(sheet: Sheet, ids: Column, id_at: int | None) -> Labels | None:
    """Guesses with one column for each class, or None if the table is not of that kind."""
    others = [i for i, name in enumerate(sheet.names) if i != id_at and name]
    prefixed = [i for i in others if sheet.names[i].startswith(PROBABILITY_PREFIX)]
    if len(prefixed) < 2 and sheet.named(f"{LABEL}|guess"):
        return None
    values = {i: sheet.floats(i) for i in prefixed or others}
    numeric, small = ([i for i in values if (values[i] <= most).mean() >= 0.5] for most in (np.inf, 1))
    columns = prefixed or (small if len(small) > 1 else numeric)
    if len(columns) < 2:
        if columns and (prefixed or (small and (values[small[0]] > np.floor(values[small[0]])).any())):
            raise sheet.error(f"{sheet.describe(columns)} holds probabilities, and each class needs such a column")
        return None
    if not sheet.has_header:
        raise sheet.error("columns of probabilities need one header row that names their classes")
    probabilities = np.stack(
        [sheet.numbers(i, "probability", "; one header row names the classes") for i in columns], axis=1
    )
    sums = probabilities.sum(1, keepdims=True)
    if (off := abs(sums - 1) > 0.01 + 0.005 * len(columns)).any():
        raise sheet.error(
            f"the probabilities in {sheet.describe(columns)} add up to {sums[off.argmax(), 0]:.3g}, not 1", off.argmax()
        )
    names = [sheet.names[i].removeprefix(PROBABILITY_PREFIX if prefixed else "") for i in columns]
    if len(set(names)) < len(names):
        raise sheet.error(f"two columns of probabilities have one name: {listing(names)}")
    sheet.note(f"probabilities of {len(names)} classes for {len(ids):,} nodes")
    return Labels(sheet, ids, np.arange(len(ids)), Column.of_text(names), columns, probabilities / sums)


def _count_values(column: Column) -> tuple[int, int]:
    """How many cells are filled, and with how many different values."""
    empty = int(column.among([""]).sum())
    return len(column) - empty, len(column.text) - bool(empty)


def _repeats(column: Column) -> bool:
    filled, distinct = _count_values(column)
    return 2 <= distinct < 0.9 * filled


def plausible_labels(sheet: Sheet, others: list[int], pattern: str = LABEL) -> list[int]:
    """The columns that are named for classes, or else whose values repeat or are often left out."""
    counts = ((i, *_count_values(sheet[i])) for i in others if sheet.names[i])
    gaps = (
        i
        for i, filled, distinct in counts
        if _repeats(sheet[i]) or 0 < filled < len(sheet.rows) * (1 if distinct == 1 else 0.5)
    )
    return [i for i in sheet.named(pattern) if i in others] or list(gaps)


def find_label(sheet: Sheet, others: list[int], option: str) -> int:
    if not others:
        raise sheet.error("there is nothing but ids here; give a table of labels too")
    found = plausible_labels(sheet, others, LABEL if option == "--label-column" else f"{LABEL}|guess")
    others = [i for i in others if sheet.names[i]] or others
    found = found or [i for i in others if _count_values(sheet[i])[1] > 1] or others
    if len(found) > 1:
        several = "" if sheet.has_header else ", as a node has one label"
        raise sheet.error(f"any of {sheet.list_columns(found)} could hold the classes; choose with {option}{several}")
    return found[0]


def _check_not_titles(sheet: Sheet, at: int, others: list[int], chosen: bool, num_nodes: int, option: str) -> None:
    """One label for each class is fine. One class for each node is a column of titles."""
    (filled, distinct), others = _count_values(sheet[at]), [i for i in others if i != at]
    if distinct < max(3, 0.9 * filled):
        return
    likelier = [i for i in others if _repeats(sheet[i])]
    if filled >= max(10, num_nodes / 2) or (likelier and not chosen and filled > len(sheet.rows) / 2):
        rest = likelier + [i for i in others if i not in likelier]
        advice = f"choose among {sheet.list_columns(rest)} with {option}" if rest else "give a table of labels"
        raise sheet.error(
            f"the column {sheet.list_columns([at])} has {distinct:,} different values in {filled:,} cells, "
            f"so they are names and not classes; {advice}"
        )


def _find_unknown(sheet: Sheet, column: Column) -> list[str]:
    """The values that stand for "no label". Where a value could be a class too, ask."""
    values = [value for value in column.text.to_pylist() if value]
    unknown = [value for value in values if re.match(UNKNOWN, value)]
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
            advice = f"pass --unknown='' if it is a class, or --unknown={value} if not"
            raise sheet.error(
                f"{show(value)} could be a class or mean 'unknown'; {advice}", column.among([value]).argmax()
            )
    if unknown or doubtful:
        sheet.note(f"{listing(unknown + doubtful)} read as 'no label'; --unknown changes that")
    return unknown + doubtful


def common_classes(
    labels: list[Labels], guesses: Labels | None, class_shares: dict | None, exact: bool
) -> tuple[pd.Index, list[np.ndarray], np.ndarray | None]:
    """The classes of a job; their numbers in each table's `classes`, the guesses' last; and their shares.

    A table's Red or 1.0 is an earlier table's red or 1. Guesses must have the labels' classes.
    """
    tables, columns = [*labels, *([guesses] if guesses else [])], []
    spelling: dict[str, str] = {}
    for table in tables:
        names = [
            spelling.setdefault(name if exact else lookalikes.folded(name), name)
            for name in table.classes.text.to_pylist()
        ]
        columns.append(replace(table.classes, text=pa.array(names)) if len(set(names)) == len(names) else table.classes)
    classes, codes = union(
        [*columns, Column.of_values(pd.Series(list(class_shares or {}), dtype=object).infer_objects())]
    )
    if labels and guesses:
        ours, theirs = np.unique(np.concatenate(codes[:-2])), np.unique(codes[-2])
        missing, extra = (
            classes.text.take(np.setdiff1d(*pair)).to_pylist() for pair in ((ours, theirs), (theirs, ours))
        )
        if missing and (extra or guesses.probabilities is not None):
            raise guesses.sheet.error(
                f"the labels' class {listing(missing)} is not among its {listing(guesses.classes.text.to_pylist())}"
            )
    if len(classes) < 2:
        raise tables[0].sheet.error(
            f"every label is {show(classes.cell(0))}, so there is nothing to tell apart; see wmp rank"
        )
    shares = None
    if class_shares is not None:
        shares = np.full(len(classes), np.nan)
        shares[codes[-1]] = list(class_shares.values())
        if (bad := ~(np.isfinite(shares) & (shares > 0))).any():
            raise ValueError(
                f"--class-shares needs a share above 0 for {listing(classes.text.filter(bad).to_pylist())}"
            )
    # As the first table has them, not as a header or an option does.
    found, place = np.unique(codes[0], return_index=True)
    names = (
        tables[0].classes.values()[tables[0].classes.codes[place]] if len(found) == len(classes) else classes.values()
    )
    return names, codes[:-1], shares

"""A table of labels or guesses: which column holds the classes, and which rows say something."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from wmp_torch.inputs.messages import ONE_LABEL, CellError, listing, show
from wmp_torch.inputs.names import PROBABILITY_PREFIX, SOURCES
from wmp_torch.inputs.unknown import describe_dropped, find_unknown
from wmp_torch.tables import formulas, lookalikes
from wmp_torch.tables.column import Column
from wmp_torch.tables.ids import Ids, find_ids
from wmp_torch.tables.nodes import Nodes
from wmp_torch.tables.options import Options
from wmp_torch.tables.sheet import Sheet
from wmp_torch.tables.vocabulary import LABEL, is_named, is_named_as_id


@dataclass
class Labels:
    """The `rows` of `sheet` that say something: each gives its node a class, or a row of `probabilities`.

    `classes` has a cell for each of `rows`, or for each column of `probabilities`. They were read from `columns`.
    """

    sheet: Sheet
    ids: Ids
    rows: np.ndarray
    classes: Column
    columns: list[int]
    probabilities: np.ndarray | None = None


def read_table(sheet: Sheet, options: Options, nodes: Nodes | None, trusted: bool, kind: str | None = None) -> Labels:
    """`kind` is that of the labelled nodes, if it is settled."""
    ids = _by_line(sheet, nodes) if len(sheet.names) == 1 else find_ids(sheet, options, nodes, kind)
    if not trusted and options.guess_column is None and (soft := _read_probabilities(sheet, ids)):
        if not options.exact:
            lookalikes.check_classes(sheet, soft.classes, None)
        return soft
    num_nodes = sum(map(len, nodes.columns())) if nodes else 2**62
    return read_labels(sheet, ids, find_label(sheet, ids, options, num_nodes, trusted), options, trusted)


def _by_line(sheet: Sheet, nodes: Nodes | None) -> Ids:
    """One label on each line, as in OGB's raw folders, for nodes that are numbered from 0 or from 1."""
    sheet.require_rows()
    line = np.asarray(sheet.rows) - (sheet.rows[0] if sheet.has_header else 1)
    columns = nodes.columns() if nodes else []
    if len(columns) == 1 and columns[0].matches(r"^\d{1,9}$").all() and _repeats(sheet[0]):
        numbers = columns[0].text.cast("int64").to_numpy()
        first = numbers.min()
        last = numbers.max()
        if first <= 1 and last <= line[-1] + first and (first == 0 or last > line[-1]):
            sheet.note(f"one label on each line, for the nodes from {first} on")
            return Ids(None, Column.of_values(pd.Index(line + first)))
    raise sheet.error(
        f"{show(sheet[0].cell(0))} is one column, and not a label for each numbered node; give ids and classes, "
        "name the separator with --delimiter, or use wmp rank for a list of known positives"
    )


def read_labels(sheet: Sheet, ids: Ids, position: int, options: Options, trusted: bool = True) -> Labels:
    """From the column at `position`."""
    if position == ids.position:
        raise sheet.error(f"{sheet.describe([position])} holds the ids; name another, or name the ids with --id-column")
    column = sheet[position]
    earlier = sheet.is_predictions
    if earlier and column.originals is None:
        column = replace(column, text=formulas.unescape(column.text))
    known = known_rows(sheet, column, [] if earlier and options.unknown is None else options.unknown)
    if trusted and earlier:
        known &= given_rows(sheet, column, known)
    if not known.any():
        raise sheet.error(f"the column {sheet.list_columns([position])} holds no label")
    classes, rows = column.take(known), np.flatnonzero(known)
    if not options.exact:
        check_no_second_header(sheet, ids.column, classes, rows)
        lookalikes.check_classes(sheet, classes, rows)
    sheet.note(f"{len(rows):,} {'labels' if trusted else 'guesses'} from column {sheet.list_columns([position])}")
    return Labels(sheet, ids, rows, classes, [position])


def known_rows(sheet: Sheet, column: Column, stated: object) -> np.ndarray:
    names = column.text.to_pylist()
    try:
        unknown = find_unknown(names, stated)
    except CellError as error:
        advice = f"pass --unknown='' if it is a class, or --unknown={error.cell} if not"
        raise sheet.error(f"{error}; {advice}", column.among([error.cell]).argmax()) from None
    counts = dict(zip(names, np.bincount(column.codes, minlength=len(names)).tolist(), strict=True))
    for line in describe_dropped({name: counts[name] for name in unknown}, "--unknown"):
        sheet.note(line)
    return ~column.among(unknown)


def check_no_second_header(sheet: Sheet, ids: Column, classes: Column, rows: np.ndarray) -> None:
    for word in classes.text.to_pylist():
        if is_named(word, LABEL) and is_named_as_id(ids.cell(row := rows[classes.among([word]).argmax()])):
            raise sheet.error("this row is a second header; delete it, or give each file with --labels", row)


def given_rows(sheet: Sheet, labels: Column, known: np.ndarray) -> np.ndarray:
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


def _read_probabilities(sheet: Sheet, ids: Ids) -> Labels | None:
    """Guesses with one column for each class, or None if the table is not of that kind."""
    others = [at for at in sheet.data_columns() if at != ids.position]
    prefixed = [i for i in others if sheet.names[i].startswith(PROBABILITY_PREFIX)]
    if len(prefixed) < 2 and set(sheet.named(f"{LABEL}|guess")) & set(others):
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
    sheet.note(f"probabilities of {len(names)} classes for {len(sums):,} nodes")
    return Labels(sheet, ids, np.arange(len(sums)), Column.of_text(names), columns, probabilities / sums)


def _count_values(column: Column) -> tuple[int, int]:
    """How many cells are filled, and with how many different values."""
    empty = int(column.among([""]).sum())
    return len(column) - empty, len(column.text) - bool(empty)


def _repeats(column: Column) -> bool:
    filled, distinct = _count_values(column)
    return 2 <= distinct < 0.9 * filled


def _is_often_empty(column: Column) -> bool:
    filled, distinct = _count_values(column)
    return 0 < filled < len(column) * (1 if distinct == 1 else 0.5)


def find_label(sheet: Sheet, ids: Ids, options: Options, num_nodes: int, trusted: bool = True) -> int:
    """The column that an option names, or is named for classes, or else whose values repeat or are often empty."""
    option, name = ("--label-column", options.label_column) if trusted else ("--guess-column", options.guess_column)
    others = [at for at in sheet.data_columns() if at != ids.position]
    others = others or [at for at in range(len(sheet.names)) if at != ids.position]
    if not others:
        raise sheet.error("there is nothing but ids here; give a table of labels too")
    if name is not None:
        found = [sheet.find(name, option)]
    else:
        found = [at for at in sheet.named(LABEL if trusted else f"{LABEL}|guess") if at in others]
        found = found or [at for at in others if _repeats(sheet[at]) or _is_often_empty(sheet[at])]
        found = found or [at for at in others if _count_values(sheet[at])[1] > 1] or others
    if len(found) > 1:
        cause = f"any of {sheet.list_columns(found)} could hold the classes"
        raise sheet.error(f"{cause}; choose with {option}" + f", as {ONE_LABEL}" * trusted)
    if found[0] != ids.position and not sheet.is_predictions:
        _check_not_titles(sheet, found[0], others, name is not None, num_nodes, option)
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

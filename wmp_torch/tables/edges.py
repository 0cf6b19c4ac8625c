"""An edge table as a `Network`: which columns are the two ends, and which is the weight."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from wmp_torch.tables import lookalikes
from wmp_torch.tables.column import NUMBER, Column, positions, union
from wmp_torch.tables.sheet import Sheet
from wmp_torch.tables.vocabulary import END, SOURCE, TARGET, WEIGHT

ColumnName = str | int | None
Weight = str | int | bool | None


@dataclass
class Network:
    origin: str
    nodes: Column
    edge_index: np.ndarray  # [2, rows], positions in `nodes`
    weights: np.ndarray | None
    attributes: Sheet | None = None  # one row a node, from a graph file
    notes: list[str] = field(default_factory=list)


def network_of_sheet(sheet: Sheet, source: ColumnName, target: ColumnName, weight: Weight, exact: bool) -> Network:
    if not len(sheet.rows):
        raise sheet.error("there are no edges")
    weight_at = find_weight(sheet, weight)
    ends = find_ends(sheet, source, target, weight_at)
    if not sheet.has_header and len(sheet.names) > 2:
        if source is None or target is None:
            _check_unnamed_columns(sheet)
        if weight is None and ends == (0, 1):
            weight_at = _unnamed_weight(sheet)
    for position, what in zip(ends, ("source", "target"), strict=True):
        sheet.require_filled(position, what)
    if not exact:
        lookalikes.check_ends(sheet, ends)

    nodes, cells = union([sheet[position] for position in ends])
    network = Network(sheet.origin, nodes, np.stack(cells), read_weights(sheet, weight_at), notes=sheet.notes)
    used = f"{len(sheet.rows):,} edges from {sheet.describe(ends)}"
    if weight_at is not None:
        used += f", weighted by {sheet.describe([weight_at])}"
    unused = [i for i, name in enumerate(sheet.names) if name and i not in (*ends, weight_at)]
    sheet.note(used + (f"; not used: {sheet.list_columns(unused)}" if unused else ""))
    if not exact and (odd := lookalikes.describe_odd_ids(nodes.text)):
        sheet.note(odd)
    return network


def find_weight(sheet: Sheet, weight: Weight) -> int | None:
    if weight is False:
        return None
    if weight is None or weight is True:
        return next(iter(sheet.named(WEIGHT)), None)
    return sheet.find(weight, "--weight")


def read_weights(sheet: Sheet, position: int | None) -> np.ndarray | None:
    return None if position is None else sheet.numbers(position, "weight", "; --no-weights ignores the column")


def find_ends(sheet: Sheet, source: ColumnName, target: ColumnName, weight_at: int | None) -> tuple[int, int]:
    given = [
        sheet.find(name, option) for name, option in ((source, "--source"), (target, "--target")) if name is not None
    ]
    free = [i for i, name in enumerate(sheet.names) if name and i != weight_at and i not in given]
    named = [i for pattern in (SOURCE, TARGET) for i in sheet.named(pattern) if i in free]
    plain = [i for pattern in ("source", "target") for i in sheet.named(pattern) if i in free]
    numbered = [i for i in sheet.named(END) if i in free]
    for guess in ([], plain, named, free if sheet.has_header else free[: 2 - len(given)], numbered):
        ends = given + guess
        if len(ends) == 2 and ends[0] != ends[1] and all(sheet.columns[i] is not None for i in ends):
            return ends[0], ends[1]
    raise sheet.error(
        f"cannot tell an edge's two ends among the columns {sheet.list_columns(range(len(sheet.names)))}; "
        "name them with --source and --target"
    )


def _check_unnamed_columns(sheet: Sheet) -> None:
    """The first two columns are the ends, unless this is a matrix or its rows read "Ann likes Bob"."""
    third = sheet[2]
    names_in_third = not third.matches(NUMBER).any() and (positions(third.text, sheet[0].text) >= 0).any()
    if names_in_third or (len(sheet.names) > 4 and not third.cell(0).startswith("{")):
        raise sheet.error(
            f"{len(sheet.names)} columns and no header; number an edge's two ends with --source and --target"
        )


def _unnamed_weight(sheet: Sheet) -> int | None:
    """A third column of numbers is the weight, as in KONECT, unless it holds Unix times, as in SNAP."""
    third = sheet[2]
    if third.matches("^{.*weight").any():
        raise sheet.error(
            "its weights are in dicts; save it with networkx.write_weighted_edgelist, or pass --no-weights"
        )
    is_time = third.matches(r"^\d{9,}$").all()
    return 2 if third.matches(r"^[-+]?[\d.,]+([eE][-+]?\d+)?$").any() and not is_time else None

"""The command's shards as one rank's arguments of `classify`. Columns and classes are chosen as for whole files."""

from argparse import Namespace
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wmp_torch.cli.cluster.shards import Shards
from wmp_torch.distributed.ranks import Ranks
from wmp_torch.inputs.checked import MAX_CLASSES
from wmp_torch.tables import lookalikes
from wmp_torch.tables.column import Column, union
from wmp_torch.tables.edges import find_ends, find_weight
from wmp_torch.tables.labels import (
    PROBABILITY_PREFIX,
    SOURCES,
    find_label,
    is_predictions,
    read_labels,
    read_probabilities,
)
from wmp_torch.tables.named import shares_by_class
from wmp_torch.tables.sheet import Sheet
from wmp_torch.tables.vocabulary import MAYBE_NODE, NODE

# Room for the values that mean "unknown".
_MOST_VALUES = MAX_CLASSES + 16
_SPARE_IDS = 1_000_000


@dataclass
class _Said:
    """This rank's rows of a table: `values` are positions in `classes`, or rows of their probabilities."""

    nodes: np.ndarray
    values: np.ndarray
    classes: Column

    def renumbered(self, codes: np.ndarray, num_classes: int) -> np.ndarray:
        if self.values.ndim == 1:
            return np.append(codes, -1)[self.values]
        probabilities = np.zeros((len(self.values), num_classes), np.float32)
        probabilities[:, codes] = self.values
        return probabilities


def read_share(args: Namespace, ranks: Ranks, notes: list[str]) -> tuple[dict[str, Any], pd.Index]:
    """The arguments, and the classes' names."""
    labels = None if args.labels is None else _read_table(args, ranks, notes, trusted=True)
    guesses = None if args.guesses is None else _read_table(args, ranks, notes, trusted=False)
    tables = [table for table in (labels, guesses) if table is not None]
    with ranks.together():
        if not tables:
            raise ValueError(f"{args.edges} holds only edges; give a table of labels too, or --guesses")
        stated = Column.of_values(pd.Series(list(args.class_shares or {}), dtype=object).infer_objects())
        classes, codes = union([table.classes for table in tables] + [stated])
        if len(classes) < 2:
            raise ValueError(f"every label is {classes.cell(0)!r}, so there is nothing to tell apart")
        if len(tables[0].classes) == len(classes):  # as the labels have them, not as a header or an option does
            classes = replace(
                classes, originals=tables[0].classes.values()[tables[0].classes.codes[codes[0].argsort()]]
            )
        arguments: dict[str, Any] = _read_edges(args, ranks, notes) | {"num_classes": len(classes)}
        if args.class_shares:
            arguments["class_shares"] = shares_by_class(args.class_shares, codes[-1], classes)
    if labels is not None:
        arguments |= {"nodes": labels.nodes, "labels": labels.renumbered(codes[0], len(classes))}
    if guesses is not None:
        arguments |= {"guess_nodes": guesses.nodes, "guesses": guesses.renumbered(codes[-2], len(classes))}
    num_nodes = _count_nodes(ranks, [arguments["edge_index"], *(table.nodes for table in tables)])
    return arguments | {"num_nodes": num_nodes}, classes.values()


def _count_nodes(ranks: Ranks, ids: list[np.ndarray]) -> int:
    """Every number up to the largest id is a node, so one stray id could fill the memory and the disk."""
    largest = max(ranks.share(max(int(part.max(initial=0)) for part in ids)))
    cells = sum(ranks.share(sum(part.size for part in ids)))
    if largest > _SPARE_IDS + 4 * cells:
        raise ValueError(
            f"the largest id is {largest}, but the files name at most {cells:,} nodes; "
            "under torchrun, number the nodes from 0 to n-1"
        )
    return largest + 1


def _read_edges(args: Namespace, ranks: Ranks, notes: list[str]) -> dict[str, Any]:
    shards = Shards(args.edges, ranks.rank, ranks.size)
    head = shards.head
    weight_at = find_weight(head, args.weight)
    ends = find_ends(head, args.source, args.target, weight_at)
    edge_index = np.empty((2, len(shards.mine)), np.int32)
    for position, out in zip(ends, edge_index, strict=True):
        shards.ids(head.names[position], out)
    weighted = "" if weight_at is None else f", weighted by {head.describe([weight_at])}"
    unused = [position for position in range(len(head.names)) if position not in (*ends, weight_at)]
    left_out = f"; not used: {head.list_columns(unused)}" if unused else ""
    notes.append(f"{args.edges}: {shards.count:,} edges from {head.describe(ends)}{weighted}{left_out}")
    weight = None if weight_at is None else shards.numbers(head.names[weight_at], np.float64)
    return {"edge_index": edge_index, "edge_weight": weight}


def _read_table(args: Namespace, ranks: Ranks, notes: list[str], trusted: bool) -> _Said:
    option, name = ("--label-column", args.label_column) if trusted else ("--guess-column", args.guess_column)
    with ranks.together():
        shards = Shards(args.labels if trusted else args.guesses, ranks.rank, ranks.size)
        head = shards.head
        id_at = _find_ids(head, args.id_column)
        nodes = shards.ids(head.names[id_at])
        soft = None if trusted or name else read_probabilities(head, head[id_at], id_at)
        if soft is not None:
            names = soft.classes.text.take(soft.classes.codes).to_pylist()
            prefix = PROBABILITY_PREFIX * all(PROBABILITY_PREFIX + name in head.names for name in names)
            notes.append(f"{shards.path}: probabilities of {len(names)} classes for {shards.count:,} nodes")
            return _Said(nodes, np.stack([shards.numbers(prefix + n, np.float32) for n in names], 1), soft.classes)

        others = [position for position in range(len(head.names)) if position != id_at]
        position = head.find(name, option) if name else find_label(head, others, option)
        if position == id_at:
            raise head.error(f"{option} names the column of ids; name another, or name the ids with --id-column")
        name, unknown = head.names[position], args.unknown
        cells = shards.values(name)
        if is_predictions(head):
            unknown = unknown or []
            if trusted:
                inferred = pc.is_in(shards.values(head.names[head.named("source")[0]]), pa.array(SOURCES[1:]))
                cells = pc.if_else(inferred, None, cells)
                notes.append(f"{shards.path}: earlier predictions: only rows whose source is 'given' are trusted")
        distinct = cells.unique()[: _MOST_VALUES + 1].to_pylist()
        if not all(isinstance(value, str | int | float | None) for value in distinct):
            raise head.error(f"the column {name!r} holds {cells.type}; classes are text or numbers")

    # Which values are classes is judged from those of all ranks, so that every rank judges alike.
    values = pa.array([value for theirs in ranks.share(distinct) for value in theirs], cells.type).unique()
    if len(values) > _MOST_VALUES:
        raise head.error(f"the column {name!r} has more than {MAX_CLASSES} classes; choose another with {option}")
    sheet = shards.sheet(pa.table({name: values}))
    sheet = replace(sheet, rows=np.array([repr(value) for value in values.to_pylist()]), row_word="the value")
    known = read_labels(sheet, sheet[0], None, name, unknown, 2**62, trusted)
    if not args.exact:
        lookalikes.check_classes(sheet, known.classes, None)
    codes = pc.index_in(cells, values.take(known.rows)).fill_null(-1).to_numpy()
    count = sum(ranks.share(int((codes >= 0).sum())))
    notes += sheet.notes[:-1]  # the last one counts distinct values
    notes.append(f"{shards.path}: {count:,} {'labels' if trusted else 'guesses'} from column {name!r}")
    return _Said(nodes, codes, known.classes)


def _find_ids(head: Sheet, name: str | None) -> int:
    """No rank knows all of the graph's ids, so they cannot settle a doubt between columns."""
    found = [head.find(name, "--id-column")] if name else head.named(NODE) or head.named(MAYBE_NODE) or [0]
    if len(found) > 1:
        raise head.error(f"any of {head.list_columns(found)} could hold the ids; choose with --id-column")
    return found[0]

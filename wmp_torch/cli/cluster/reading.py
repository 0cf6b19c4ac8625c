"""The command's shards as one rank's arguments of `classify`, by the reader and the checks of whole files."""

from argparse import Namespace
from base64 import b64decode, b64encode
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wmp_torch.cli.cluster.shards import Shards
from wmp_torch.distributed.ranks import Ranks
from wmp_torch.inputs.checked import MAX_CLASSES
from wmp_torch.tables.classes import common_classes
from wmp_torch.tables.edges import find_columns, network_of_sheet
from wmp_torch.tables.ids import likely_ids
from wmp_torch.tables.labels import Labels, read_table
from wmp_torch.tables.named import by_class
from wmp_torch.tables.options import Options

_SPARE_IDS = 1_000_000


def read_share(args: Namespace, ranks: Ranks, notes: list[str]) -> tuple[dict[str, Any], pd.Index]:
    """The arguments, and the classes' names."""
    options = Options(**{field.name: getattr(args, field.name) for field in fields(Options)})
    if args.labels is None and args.guesses is None:
        raise ValueError(f"{args.edges} holds only edges; give a table of labels too, or --guesses")
    paths = {"labels": args.labels, "guesses": args.guesses}
    read = {role: _read_table(path, options, ranks, notes, role) for role, path in paths.items() if path}
    tables = {role: table for role, (table, _) in read.items()}
    with ranks.together():
        labels, guesses = ([tables[role]] if role in tables else [] for role in paths)
        classes, codes, shares = common_classes(labels, guesses, args.class_shares, options)
        shards = Shards(args.edges, ranks.rank, ranks.size)
        head, edge_index = shards.head, np.empty((2, len(shards.mine)), np.int32)
        ends, weight_at = find_columns(head, options)
        for position, out in zip(ends, edge_index, strict=True):
            shards.ids(head.names[position], out)
        weight = None if weight_at is None else shards.numbers(head.names[weight_at])
    notes += [
        note.replace(f": {len(head.rows):,} ", f": {shards.count:,} ") for note in network_of_sheet(head, options).notes
    ]
    arguments = {"edge_index": edge_index, "edge_weight": weight, "num_classes": len(classes), "class_shares": shares}
    for (role, (table, nodes)), numbers in zip(read.items(), codes, strict=True):
        mine = table.rows < len(nodes)
        arguments["nodes" if role == "labels" else "guess_nodes"] = nodes[table.rows[mine]]
        arguments[role] = by_class(table, numbers, len(classes))[mine]
    return arguments | {"num_nodes": _count_nodes(ranks, [edge_index, *(nodes for _, nodes in read.values())])}, classes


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


def _read_table(path: Path, options: Options, ranks: Ranks, notes: list[str], role: str) -> tuple[Labels, np.ndarray]:
    """This rank's rows and their nodes. Rows that show the other ranks' values follow them, so that all judge alike."""
    with ranks.together():
        shards = Shards(path, ranks.rank, ranks.size)
        head, name = shards.head, options.id_column
        # No rank knows all of the graph's ids, so they cannot settle a doubt between columns.
        found = [head.find(name, "--id-column")] if name else likely_ids(head)
        if len(found) > 1:
            raise head.error(f"any of {head.list_columns(found)} could hold the ids; choose with --id-column")
        nodes, mine = shards.ids(head.names[found[0]]), pa.table({name: shards.values(name) for name in head.names})
        shown = np.arange(min(len(mine), 100))
        for cells in (cells for cells in mine.columns if not pa.types.is_nested(cells.type)):
            if len(distinct := cells.unique()) <= 2 * MAX_CLASSES:
                shown = np.union1d(shown, pc.index_in(distinct, cells.combine_chunks()).drop_null().to_numpy())
    sent = [b64encode(batch.serialize()).decode() for batch in mine.take(shown).to_batches()]
    others = ranks.share([sent, (shown + shards.mine.start).tolist()])
    del others[ranks.rank]
    with ranks.together():
        theirs = [pa.ipc.read_record_batch(b64decode(batch), mine.schema) for sent, _ in others for batch in sent]
        sheet = shards.sheet(pa.Table.from_batches([*mine.to_batches(), *theirs], mine.schema))
        sheet.rows = 1 + np.concatenate(
            [np.arange(shards.mine.start, shards.mine.stop), *(np.array(numbers, int) for _, numbers in others)]
        )
        table = read_table(sheet, replace(options, id_column=head.names[found[0]]), None, role == "labels")
    count = sum(ranks.share(int((table.rows < len(nodes)).sum())))
    notes += [
        *sheet.notes[:-1],
        f"{path}: {count:,} {role} from {sheet.describe(table.columns)}",
    ]
    return table, nodes

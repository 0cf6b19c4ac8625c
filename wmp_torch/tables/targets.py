"""The tables of a job in which a node may have several labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wmp_torch.inputs.messages import show
from wmp_torch.tables.classes import Classes, united
from wmp_torch.tables.job_tables import JobTables
from wmp_torch.tables.label_sets import LabelSets, read_label_sets
from wmp_torch.tables.named import NamedInput, one_or_none, place, with_features
from wmp_torch.tables.options import MultilabelOptions
from wmp_torch.tables.sources import several


def read_targets(
    edges: Any, labels: Any, options: MultilabelOptions, validation: Any, features: Any
) -> tuple[NamedInput, np.ndarray]:
    """The job, whose `labels` only say which nodes have any; and its targets [n, targets] with NaN for unknown."""
    sources = {"labels": several(labels), "validation": several(validation), "features": one_or_none(features)}
    tables = JobTables(edges, sources, options)

    def read(role: str) -> list[LabelSets]:
        return [read_label_sets(sheet, tables.ids(sheet, own), own) for sheet, own in tables.each(role)]

    trusted = read("labels") or [read_label_sets(*tables.attributes(), options)]
    held = read("validation")
    every = [*trusted, *held]
    names, codes = united([table.classes for table in every], options)
    job, where = place(tables, every, Classes(names.values(), codes, None))
    targets = np.full((job.num_nodes, len(names)), np.nan, np.float32)
    is_trusted = _fill(targets, trusted, where[: len(trusted)], codes[: len(trusted)])
    if held:
        job.val_mask = _fill(targets, held, where[len(trusted) :], codes[len(trusted) :])
        if len(both := np.flatnonzero(is_trusted & job.val_mask)):
            node = show(str(job.nodes[both[0]]))
            raise held[-1].sheet.error(f"the node {node} is among the labels too; keep it in one")
    job.labels = np.where(np.isnan(targets).all(1), -1, 0)
    return with_features(job, tables, every), targets


def _fill(
    targets: np.ndarray, tables: Sequence[LabelSets], where: Sequence[np.ndarray], codes: Sequence[np.ndarray]
) -> np.ndarray:
    """A later table overrules what earlier ones say of a node. Returns [n] bool, the nodes that any names."""
    is_named = np.zeros(len(targets), bool)
    for table, places, columns in zip(tables, where, codes, strict=True):
        nodes = places[table.rows]
        if table.is_exhaustive:
            targets[nodes] = 0
        cells = np.ix_(nodes, columns)
        targets[cells] = np.where(np.isnan(table.values), targets[cells], table.values)
        is_named[nodes] = True
    return is_named

"""A ranking's tables as its known nodes, and the verdicts that its list hands on to the next run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from wmp_torch.inputs.messages import listing
from wmp_torch.tables.classes import Classes
from wmp_torch.tables.column import Column, positions
from wmp_torch.tables.job_tables import JobTables
from wmp_torch.tables.labels import Labels
from wmp_torch.tables.named import NamedInput, assemble, one_or_none, overruled, with_features
from wmp_torch.tables.options import Options
from wmp_torch.tables.sheet import Sheet
from wmp_torch.tables.sources import several
from wmp_torch.tables.verdicts import (
    CLASSES,
    UNSURE,
    as_verdicts,
    check_positive_is_used,
    is_review_list,
    read_list,
    read_verdicts,
    read_weights,
    verdict_words,
)


def read_ranked(
    edges: Any,
    known: Any,
    negatives: Any,
    positive: Sequence[str] | bool,
    options: Options,
    features: Any = None,
    weights: str | int | None = None,
) -> NamedInput:
    """The labels are 1 for positives and 0 for negatives. `weights` names a column of `known`."""
    sources = {"known": several(known, of_ids=True), "negatives": several(negatives, of_ids=True)}
    tables = JobTables(edges, sources | {"features": one_or_none(features)}, options)
    verdicts, notes = _read_known(tables, positive, weights)
    classes = Classes(pd.Index(CLASSES.to_pylist()), [table.classes.codes for table in verdicts], None)
    job, spread = assemble(tables, verdicts, classes)
    job.notes += notes
    latest = overruled(job, verdicts, spread, notes_classes=False)
    assert latest is not None
    job.labels = np.where(latest == UNSURE, -1, latest)
    if not (job.labels == 1).any():
        raise verdicts[0].sheet.error("no node is a known positive; --positive names the value that marks one")
    if (job.labels[: len(job.nodes)] >= 0).all():
        raise verdicts[0].sheet.error(
            "every node is known, so none is left to rank: 0 or no marks a known negative; list the positives alone"
        )
    # The first table comes again with each run, unless it is a list that was reviewed.
    reviews = spread if is_review_list(verdicts[0].sheet) else spread[1:]
    is_carried = np.any([latest == UNSURE, *(review >= 0 for review in reviews)], axis=0)
    job.verdicts = np.where(is_carried, latest, -1)
    job.known_weights = None if weights is None else _weights_by_node(job, verdicts, weights)
    return with_features(job, tables, verdicts)


def _read_known(
    tables: JobTables, positive: Sequence[str] | bool, weights: str | int | None
) -> tuple[list[Labels], list[str]]:
    """The tables that hold verdicts, and the notes of those that hold none yet."""
    verdicts: list[Labels] = []
    notes = []
    for sheet, options in tables.each("known"):
        ids = tables.ids(sheet, options)
        of_weights = [] if weights is None else _weight_columns(sheet, weights)
        if table := read_verdicts(sheet, ids, options, positive, next(iter(verdicts), None), of_weights):
            verdicts.append(table)
        else:
            notes += sheet.notes
    verdicts = verdicts or [as_verdicts(tables.own_labels(), positive)]
    check_positive_is_used(verdicts, positive)
    verdicts += [read_list(sheet, tables.ids(sheet, options), 0) for sheet, options in tables.each("negatives")]
    return verdicts, notes


def _weight_columns(sheet: Sheet, name: str | int) -> list[int]:
    """None or one. A review list's own score is no weight, though the first table's is."""
    is_number = str(name).isdecimal() and 1 <= int(name) <= len(sheet.names)
    is_own = is_review_list(sheet) and (is_number or str(name).casefold() in ("rank", "score", "probability"))
    is_there = is_number or sheet.present([name])
    return [sheet.find(name, "--known-weights")] if is_there and not is_own and sheet.role != "negatives" else []


def _weights_by_node(job: NamedInput, verdicts: list[Labels], name: str | int) -> np.ndarray:
    """A positive that no table gives a weight, as one from a review, gets the median of the others."""
    columns = [(table, position) for table in verdicts for position in _weight_columns(table.sheet, name)]
    if not columns:
        sheet = verdicts[0].sheet
        raise sheet.error(f"--known-weights names {name!r}, but the columns are {listing(sheet.names)}")
    nodes = Column.of_values(job.nodes)
    weights = np.full(job.num_nodes, np.nan)
    for table, position in columns:
        ids = table.ids.column
        rows = positions(ids.text, nodes.text.take(nodes.codes))[ids.codes[table.rows]]
        stated = read_weights(table, position)
        weights[rows] = stated
        if (clash := abs(weights[rows] - stated) > 0).any():
            raise table.sheet.error("this node has another weight in a later row; keep one", table.rows[clash.argmax()])
        job.notes.append(f"{table.sheet.origin}: weights from {table.sheet.describe([position])}")
    is_stated = ~np.isnan(weights)
    return np.where(is_stated, weights, np.median(weights[is_stated]) if is_stated.any() else 1)


def with_verdicts(
    table: pd.DataFrame, order: np.ndarray, job: NamedInput, positive: Sequence[str] | bool
) -> pd.DataFrame:
    """The list of the nodes `order`, with its column of labels, and then a row for each yes or no to carry forward."""
    assert job.verdicts is not None
    words = pd.array(verdict_words(positive), "string")
    table = table.assign(label=words.take(job.verdicts[order], allow_fill=True))
    if not len(settled := np.flatnonzero((job.verdicts >= 0) & (job.verdicts != UNSURE))):
        return table
    carried = pd.DataFrame({"node": job.nodes[settled], "label": words.take(job.verdicts[settled])})
    return pd.concat([table.astype({"rank": "Int64"}), carried], ignore_index=True)

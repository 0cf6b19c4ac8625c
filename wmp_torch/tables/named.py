"""A user's tables as the arrays that the fit takes, with the names to translate its answer back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from wmp_torch.inputs.messages import ONE_LABEL, listing, show
from wmp_torch.tables.attributes import read_attributes
from wmp_torch.tables.classes import Classes, classes_as, common_classes
from wmp_torch.tables.column import Column, joined, positions, union
from wmp_torch.tables.edges import Network
from wmp_torch.tables.ids import Ids, find_ids
from wmp_torch.tables.job_tables import JobTables
from wmp_torch.tables.labels import Labels
from wmp_torch.tables.nodes import mismatch
from wmp_torch.tables.options import Options
from wmp_torch.tables.sources import several

if TYPE_CHECKING:
    from wmp_torch.reuse.schema import Schema


@dataclass
class NamedInput:
    """`nodes` names the first nodes, which are of the labelled kind. Arrays by node cover all kinds.

    Attributes:
        known_weights: of a ranking's positives.
        verdicts: those that a ranking's list carries forward, as numbers of `verdicts.CLASSES`, or −1.
    """

    nodes: pd.Index
    classes: pd.Index
    edge_index: np.ndarray
    weights: np.ndarray | None
    edge_type: np.ndarray | None
    node_type: np.ndarray | None
    kinds: dict[str, Column]
    edge_names: dict[int, str]
    edge_titles: dict[int, str]
    notes: list[str]
    labels: np.ndarray | None = None
    val_mask: np.ndarray | None = None
    guesses: np.ndarray | None = None
    x: pd.DataFrame | None = None
    class_shares: np.ndarray | None = None
    known_weights: np.ndarray | None = None
    verdicts: np.ndarray | None = None

    @property
    def num_nodes(self) -> int:
        return len(self.nodes if self.node_type is None else self.node_type)


def read_named(
    edges: Any,
    labels: Any,
    guesses: Any,
    class_shares: dict | None,
    options: Options,
    validation: Any = None,
    features: Any = None,
) -> NamedInput:
    sources = {"labels": several(labels), "guesses": one_or_none(guesses), "validation": several(validation)}
    tables = JobTables(edges, sources | {"features": one_or_none(features)}, options)
    trusted = tables.labels("labels")
    if not trusted and (guesses is None or options.label_column is not None):
        trusted = [tables.own_labels()]
    held = tables.labels("validation")
    guessed = tables.labels("guesses", trusted=False)
    # Without trusted labels, the guesses answer to the validation labels.
    first, rest = (trusted, held + guessed) if trusted else (held, guessed)
    job, spread = assemble(tables, trusted + held + guessed, common_classes(first, rest, class_shares, options))
    job.guesses = spread[-1] if guessed else None
    job.labels = overruled(job, trusted, spread[: len(trusted)])
    if (judges := overruled(job, held, spread[len(trusted) : len(trusted) + len(held)])) is not None:
        shown = np.full_like(judges, -1) if job.labels is None else job.labels
        if len(both := np.flatnonzero((judges >= 0) & (shown >= 0))):
            raise held[-1].sheet.error(
                f"the node {show(str(job.nodes[both[0]]))} is among the labels too; keep it in one"
            )
        job.val_mask = judges >= 0
        job.labels = np.maximum(shown, judges)
    return with_features(job, tables, trusted + held + guessed)


def read_for_fit(
    schema: "Schema", edges: Any, labels: Any, guesses: Any, options: Options, features: Any
) -> NamedInput:
    """With the classes of a fit. Labels are optional, so a graph's own are read only if their column is named."""
    sources = {"labels": several(labels), "guesses": one_or_none(guesses), "features": one_or_none(features)}
    tables = JobTables(edges, sources, options, schema)
    trusted = tables.labels("labels")
    if not trusted and options.label_column is not None:
        trusted = [tables.own_labels()]
    guessed = tables.labels("guesses", trusted=False)
    classes = classes_as(schema.classes or range(schema.num_classes), trusted + guessed, options)
    job, spread = assemble(tables, trusted + guessed, classes)
    job.guesses = spread[-1] if guessed else None
    job.labels = overruled(job, trusted, spread[: len(trusted)])
    if job.edge_type is None and set(job.edge_names.values()) & set(schema.types.edges):
        # These edges happen to be all of one type.
        job.edge_type = np.zeros(job.edge_index.shape[1], np.int64)
    return with_features(job, tables, trusted + guessed)


def one_or_none(source: Any) -> list[Any]:
    return [] if source is None else [source]


def assemble(tables: JobTables, labels: list[Labels], classes: Classes) -> tuple[NamedInput, list[np.ndarray]]:
    """The job without its labels, and each table of `labels` as one entry for each node."""
    job, where = place(tables, labels, classes)
    return job, [_spread(*each, job) for each in zip(labels, where, classes.codes, strict=True)]


def place(tables: JobTables, labels: Sequence[Labels], classes: Classes) -> tuple[NamedInput, list[np.ndarray]]:
    """The job without its labels, and for each table of `labels` the node of each row."""
    network = tables.network
    values, where = _place_nodes(network, labels)
    sizes = [len(values), *map(len, list(network.kinds.values())[1:])]
    node_type = np.repeat(np.arange(len(sizes)), sizes) if len(sizes) > 1 else None
    edge_index = network.edge_index
    if (added := len(values) - len(network.nodes)) and node_type is not None:
        edge_index = edge_index + added * (edge_index >= len(network.nodes))
    types = None
    edge_names = {}
    edge_titles = {}
    if network.types is not None:
        types, numbers = pd.factorize(network.types, sort=True)
        edge_names = {kind: network.type_names[number] for kind, number in enumerate(numbers)}
        edge_titles = {kind: network.type_titles[number] for kind, number in enumerate(numbers)}
    notes = network.notes + [note for table in labels for note in table.sheet.notes]
    notes += [f"only {show(next(iter(network.kinds)))} nodes are labelled and listed"] * (len(sizes) > 1)
    job = NamedInput(
        nodes=values,
        classes=classes.names,
        edge_index=edge_index,
        weights=network.weights,
        edge_type=types.clip(max=2**16 - 1) if types is not None and types.any() else None,
        node_type=node_type,
        kinds=network.kinds,
        edge_names=edge_names,
        edge_titles=edge_titles,
        notes=notes,
        class_shares=classes.shares,
    )
    return job, where


def _place_nodes(network: Network, tables: Sequence[Labels]) -> tuple[pd.Index, list[np.ndarray]]:
    """The labelled kind's nodes, the graph's first and then those that only a table names; and each row's node."""
    nodes, where = network.nodes, []
    text, values = nodes.text.take(nodes.codes), nodes.values()[nodes.codes]
    for table in tables:
        ids = table.ids.column
        found = positions(ids.text, text)[ids.codes]
        strays = table.rows[(found[table.rows] < 0) | (found[table.rows] >= len(nodes))]
        if len(strays) == len(table.rows):
            raise table.sheet.error(f"no labelled id is in {network.origin}: {mismatch(ids.take(strays), nodes)}")
        if len(strays):
            table.sheet.note(f"{len(strays):,} labelled ids have no edge, such as {show(ids.cell(strays[0]))}")
        if (new := found < 0).any():
            added, (cells,) = union([ids.take(new)])
            found[new] = len(text) + cells
            text = pa.concat_arrays([text, added.text])
            values = _append(values, added)
        where.append(found)
    return values, where


def _append(values: pd.Index, added: Column) -> pd.Index:
    """More ids, of the same type as the others where that keeps their spelling."""
    if pd.api.types.is_string_dtype(values):
        return values.append(pd.Index(added.text.to_pandas()).astype(values.dtype))
    if pd.api.types.is_integer_dtype(values) and added.matches(r"^(0|-?[1-9]\d{0,17})$").all():
        return joined([values, pd.Index(added.text.cast(pa.int64()).to_numpy())])
    return joined([values, added.values()])


def by_class(table: Labels, codes: np.ndarray, count: int) -> np.ndarray:
    """A table's rows as class numbers, or as rows of `count` probabilities."""
    if table.probabilities is None:
        return codes
    stated = np.zeros((len(table.rows), count), np.float32)
    stated[:, codes] = table.probabilities
    return stated


def _spread(table: Labels, where: np.ndarray, codes: np.ndarray, job: NamedInput) -> np.ndarray:
    """[n] classes with -1 for unknown, or [n, k] probabilities."""
    nodes, stated = where[table.rows], by_class(table, codes, len(job.classes))
    spread = np.full((job.num_nodes, *stated.shape[1:]), stated.ndim - 2, np.float32 if stated.ndim > 1 else np.int64)
    spread[nodes] = stated
    if (clash := (spread[nodes] != stated).reshape(len(nodes), -1).any(1)).any():
        one = clash.argmax()
        other, what = np.flatnonzero((nodes == nodes[one]) & ~clash)[0], "has other probabilities"
        if table.probabilities is None:
            what = "is {} here and {}".format(*(show(str(job.classes[codes[at]])) for at in (one, other)))
        node = show(table.ids.column.cell(table.rows[one]))
        cause = f"the node {node} {what} in row {table.sheet.rows[table.rows[other]]}"
        raise table.sheet.error(f"{cause}; {ONE_LABEL}", table.rows[one])
    return spread


def overruled(
    job: NamedInput, tables: list[Labels], spread: list[np.ndarray], notes_classes: bool = True
) -> np.ndarray | None:
    if not spread:
        return None
    labels = spread[0]
    for table, later in zip(tables[1:], spread[1:], strict=True):
        changed = ((later >= 0) & (labels != -1) & (later != labels)).sum()
        note = f"{table.sheet.origin}: adds {((later >= 0) & (labels == -1)).sum():,} labels, and changes {changed:,}"
        new = [str(name) for name in job.classes[np.setdiff1d(later[later >= 0], labels)]]
        job.notes.append(note + (f"; new classes: {listing(new)}" if new and notes_classes else ""))
        labels = np.where(later >= 0, later, labels)
    return labels


def with_features(job: NamedInput, tables: JobTables, labels: Sequence[Labels]) -> NamedInput:
    """From their own table, or else from the graph's attributes or the first table of labels."""
    network = tables.network
    graph = tables.parts[0]
    if own := tables.each("features"):
        sheet, options = own[0]
        ids = find_ids(sheet, options, tables.nodes, tables.kind)
        job.notes += sheet.notes
    elif tables.options.feature_columns is None:
        return job
    elif graph.attributes is not None:
        sheet = graph.attributes
        ids = Ids(None, graph.nodes)
    elif not labels:
        raise ValueError("--feature-columns names columns of a table, and there is none: give it with --features")
    else:
        sheet = labels[0].sheet
        ids = labels[0].ids
    first = 0
    nodes = Column.of_values(job.nodes)
    if ids.kind not in (None, tables.kind):
        assert job.node_type is not None and ids.kind is not None
        first = int(job.node_type.searchsorted(list(network.kinds).index(ids.kind)))
        nodes = network.kinds[ids.kind]
    found = positions(ids.column.text, nodes.text.take(nodes.codes))[ids.column.codes]
    if (found < 0).all():
        raise sheet.error(f"none of its ids is in {network.origin}: {mismatch(ids.column, nodes)}")
    rows = np.where(found < 0, -1, first + found)
    unlabelled = np.full(job.num_nodes, True) if job.labels is None else job.labels < 0
    # With nothing to predict, the features still count in the held-out scores.
    unlabelled &= unlabelled[: len(job.nodes)].any()
    expected = None if tables.schema is None else tables.schema.columns
    job.x, notes = read_attributes(sheet, ids, rows, unlabelled, labels, tables.options, expected)
    job.notes += notes
    return job

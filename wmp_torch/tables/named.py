"""A user's tables as the arrays that the fit takes, with the names to translate its answer back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from wmp_torch.tables import lookalikes
from wmp_torch.tables.attributes import read_attributes
from wmp_torch.tables.column import Column, count_among, joined, positions, union
from wmp_torch.tables.edges import Network, joined_networks, network_of_sheet
from wmp_torch.tables.graphs import GRAPH_FORMATS, network_of, parse_object, read_graph_file
from wmp_torch.tables.header import Expected
from wmp_torch.tables.labels import Labels, common_classes, find_ids, read_labels, read_table
from wmp_torch.tables.options import Options
from wmp_torch.tables.paths import format_suffix
from wmp_torch.tables.sheet import Sheet, show
from wmp_torch.tables.sources import as_path, read_sheet
from wmp_torch.tables.verdicts import CLASSES, as_verdicts, read_verdicts
from wmp_torch.tables.vocabulary import END, SOURCE, kind_of

_OF_EDGES = ("source", "target", "weight", "sign", "edge_type")


@dataclass
class NamedInput:
    """`nodes` names the first nodes, which are of the labelled kind. Arrays by node cover all kinds."""

    nodes: pd.Index
    classes: pd.Index
    edge_index: np.ndarray
    weights: np.ndarray | None
    edge_type: np.ndarray | None
    node_type: np.ndarray | None
    notes: list[str]
    labels: np.ndarray | None = None
    val_mask: np.ndarray | None = None
    guesses: np.ndarray | None = None
    x: pd.DataFrame | None = None
    class_shares: np.ndarray | None = None

    @property
    def num_nodes(self) -> int:
        return len(self.nodes if self.node_type is None else self.node_type)


def several(source: Any, of_ids: bool = False) -> list[Any]:
    """A list of tables, as opposed to one table that is a list of pairs, or a list `of_ids`."""

    def is_table(item: Any) -> bool:
        if isinstance(item, str):
            return not of_ids
        return as_path(item) is not None or hasattr(item, "items") or hasattr(item, "adj")

    if source is None:
        return []
    return list(source) if isinstance(source, list | tuple) and source and all(map(is_table, source)) else [source]


def read_network(edges: Any, options: Options, labels: Any = None, role: str = "labels") -> list[Network]:
    """`labels` only settles doubts: whether a first row is an edge, and which attribute of a graph file is the id."""

    @cache
    def labelled() -> list[Column]:
        return [] if labels is None else [find_ids(read_sheet(labels, Expected(role, options)), options, [])[1]]

    def count_labelled(ids: Column) -> int:
        return count_among(ids, labelled())

    expected = Expected("edges", options, cache(lambda cell: count_labelled(Column.of_text([cell])) > 0))
    rows = getattr(labels, "index", None)
    parts: list[Network | Sheet] = []
    for source in several(edges):
        if (path := as_path(source)) is not None and format_suffix(path) in GRAPH_FORMATS:
            parts.append(read_graph_file(path, options, count_labelled))
        elif parsed := parse_object(source, rows if isinstance(rows, pd.Index) and rows.dtype.kind != "i" else None):
            parts.append(network_of("the graph", parsed, options, count_labelled))
        else:
            parts.append(read_sheet(source, expected))
    sheets = [part for part in parts if isinstance(part, Sheet)]
    return [
        network_of_sheet(part, _among(part, sheets, options), role == "known") if isinstance(part, Sheet) else part
        for part in parts
    ]


def _among(sheet: Sheet, sheets: list[Sheet], options: Options) -> Options:
    """Of several files, each takes the named columns that it has. Ends like sender and receiver are of one kind."""
    ours, every = ({name.casefold() for one in group for name in one.names} for group in ([sheet], sheets))
    changes: dict[str, Any] = {
        name: None for name in _OF_EDGES if str(getattr(options, name)).casefold() in every - ours
    }
    if options.bipartite and not any(sheet is one for one in _two_sided(sheets)):
        changes["bipartite"] = False
    return replace(options, **changes)


def _two_sided(sheets: list[Sheet]) -> list[Sheet]:
    return [sheet for sheet in sheets if not sheet.named(f"{SOURCE}|{END}")] or sheets


def read_named(
    edges: Any,
    labels: Any,
    guesses: Any,
    class_shares: dict | None,
    options: Options,
    validation: Any = None,
    features: Any = None,
) -> NamedInput:
    sources, held = several(labels), several(validation)
    parts = read_network(edges, options, sources[0] if sources else guesses)
    nodes, read = [column for part in parts for column in part.kinds.values()], _reader(parts, options)
    tables = [read_table(read(source, "labels"), options, nodes, trusted=True) for source in sources]
    if not sources and (guesses is None or options.label_column is not None):
        tables = [_own_labels(parts, options)]
    trusted = len(tables)
    tables += [read_table(read(source, "validation"), options, nodes, trusted=True) for source in held]
    guessed = None if guesses is None else read_table(read(guesses, "guesses"), options, nodes, trusted=False)
    classes, codes, shares = common_classes(tables, guessed, class_shares, options.exact)
    job, spread = _assemble(parts, [*tables, *([guessed] if guessed else [])], codes, classes, features, read, options)
    job.guesses, job.class_shares = spread[-1] if guessed else None, shares
    job.labels = _overruled(job, tables[:trusted], spread[:trusted])
    if (judges := _overruled(job, tables[trusted:], spread[trusted : len(tables)])) is not None:
        shown = np.full_like(judges, -1) if job.labels is None else job.labels
        if len(both := np.flatnonzero((judges >= 0) & (shown >= 0))):
            raise tables[-1].sheet.error(
                f"the node {show(str(job.nodes[both[0]]))} is among the labels too; keep it in one"
            )
        job.val_mask, job.labels = judges >= 0, np.maximum(shown, judges)
    return _checked(job)


def read_ranked(
    edges: Any, known: Any, negatives: Any, positive: Sequence[str] | bool, options: Options, features: Any = None
) -> NamedInput:
    """The labels are 1 for positives and 0 for negatives."""
    sources = several(known, of_ids=True)
    parts = read_network(edges, options, sources[0] if sources else None, "known")
    nodes, read = [column for part in parts for column in part.kinds.values()], _reader(parts, options)
    tables = [read_verdicts(read(source, "known"), options, nodes, positive) for source in sources]
    tables = tables or [as_verdicts(_own_labels(parts, options), positive)]
    tables += [
        read_verdicts(read(source, "negatives"), options, nodes, True, 0) for source in several(negatives, of_ids=True)
    ]
    codes, classes = [table.classes.codes for table in tables], pd.Index(CLASSES.to_pylist())
    job, spread = _assemble(parts, tables, codes, classes, features, read, options)
    job.labels = _overruled(job, tables, spread)
    if job.labels is None or not (job.labels == 1).any():
        raise tables[0].sheet.error("no node is a known positive; --positive names the value that marks one")
    return _checked(job)


def _reader(parts: list[Network], options: Options) -> Callable[[Any, str], Sheet]:
    is_node = cache(
        lambda cell: count_among(Column.of_text([cell]), [one for part in parts for one in part.kinds.values()]) > 0
    )
    return lambda source, role: read_sheet(source, Expected(role, options, is_node))


def _own_labels(parts: list[Network], options: Options) -> Labels:
    if (sheet := parts[0].attributes) is None:
        raise ValueError(f"{parts[0].origin} holds only edges; give a table of labels too, or --guesses")
    table = read_labels(sheet, parts[0].nodes, None, options, len(sheet.rows))
    if not options.exact:
        lookalikes.check_classes(sheet, table.classes, table.rows)
    return table


def _labelled_kind(parts: list[Network], table: Labels) -> str | None:
    """The kind that the ids' column is named for; else the first, unless another has twice as many of the ids."""
    kinds = dict.fromkeys(kind for part in parts for kind in part.kinds if kind)
    counts = {
        kind: max(count_among(table.ids, [part.kinds[kind]]) for part in parts if kind in part.kinds) for kind in kinds
    }
    named = [kind for kind in kinds if kind == kind_of(table.sheet.names[table.used[0]])]
    return next(iter(named or [kind for kind in kinds if 2 * counts[kind] > max(counts.values())]), None)


def _assemble(
    parts: list[Network],
    tables: list[Labels],
    codes: list[np.ndarray],
    classes: pd.Index,
    features: Any,
    read: Callable[[Any, str], Sheet],
    options: Options,
) -> tuple[NamedInput, list[np.ndarray]]:
    """The job without its labels, and each table as one entry for each node."""
    network = joined_networks(parts, _labelled_kind(parts, tables[0]))
    values, where = _place_nodes(network, tables)
    sizes, added = [len(values), *map(len, list(network.kinds.values())[1:])], len(values) - len(network.nodes)
    edge_index, node_type = network.edge_index, np.repeat(np.arange(len(sizes)), sizes) if len(sizes) > 1 else None
    if added and node_type is not None:
        edge_index = edge_index + added * (edge_index >= len(network.nodes))
    types = None if network.types is None else pd.factorize(network.types, sort=True)[0].clip(max=2**16 - 1)
    notes = network.notes + [note for table in tables for note in table.sheet.notes]
    notes += [f"only {show(next(iter(network.kinds)))} nodes are labelled and listed"] * (len(sizes) > 1)
    job = NamedInput(
        values,
        classes,
        edge_index,
        network.weights,
        types if types is not None and types.any() else None,
        node_type,
        notes,
    )
    if features is not None or options.feature_columns is not None:
        job.x = _features(job, parts[0], tables, None if features is None else read(features, "features"), options)
    return job, [_spread(*each, job) for each in zip(tables, where, codes, strict=True)]


def _place_nodes(network: Network, tables: list[Labels]) -> tuple[pd.Index, list[np.ndarray]]:
    """The labelled kind's nodes, the graph's first and then those that only a table names; and each row's node."""
    nodes, where = network.nodes, []
    text, values = nodes.text.take(nodes.codes), nodes.values()[nodes.codes]
    for table in tables:
        found = positions(table.ids.text, text)[table.ids.codes]
        strays = table.rows[(found[table.rows] < 0) | (found[table.rows] >= len(nodes))]
        if len(strays) == len(table.rows):
            raise table.sheet.error(
                f"no labelled id is in {network.origin}: ids here look like {show(table.ids.cell(strays[0]))} and "
                f"there like {show(nodes.cell(0))}"
            )
        if len(strays):
            table.sheet.note(f"{len(strays):,} labelled ids have no edge, such as {show(table.ids.cell(strays[0]))}")
        if (new := found < 0).any():
            added, (cells,) = union([table.ids.take(new)])
            found[new] = len(text) + cells
            text, values = pa.concat_arrays([text, added.text]), _append(values, added)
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
        cause = f"the node {show(table.ids.cell(table.rows[one]))} {what} in row {table.sheet.rows[table.rows[other]]}"
        raise table.sheet.error(f"{cause}; a node has one label", table.rows[one])
    return spread


def _overruled(job: NamedInput, tables: list[Labels], spread: list[np.ndarray]) -> np.ndarray | None:
    if not spread:
        return None
    labels = spread[0]
    for table, later in zip(tables[1:], spread[1:], strict=True):
        changed = ((later >= 0) & (labels != -1) & (later != labels)).sum()
        job.notes.append(
            f"{table.sheet.origin}: adds {((later >= 0) & (labels == -1)).sum():,} labels, and changes {changed:,}"
        )
        labels = np.where(later >= 0, later, labels)
    return labels


def _features(
    job: NamedInput, network: Network, tables: list[Labels], sheet: Sheet | None, options: Options
) -> pd.DataFrame:
    """From their own `sheet`, or else from the graph's attributes or the first table of labels."""
    answers = [table.sheet.names[table.used[-1]] for table in tables if table.sheet.has_header]
    spelt = Column.of_values(job.nodes)
    if sheet is None and network.attributes is not None:
        sheet, taken, ids = network.attributes, [], network.nodes
    elif sheet is None:
        sheet, taken, ids = tables[0].sheet, tables[0].used, tables[0].ids
    else:
        id_at, ids = find_ids(sheet, options, [spelt])
        taken = [id_at]
    rows, said = positions(ids.text, spelt.text.take(spelt.codes))[ids.codes], len(sheet.notes)
    values = read_attributes(sheet, options, taken, answers)
    # Ids that are no nodes go to the spare place at the end.
    last_row = np.full(job.num_nodes + 1, -1)
    last_row[rows] = np.arange(len(rows))
    contents = pd.util.hash_pandas_object(values, index=False).to_numpy()
    if (clash := (rows >= 0) & (contents[last_row[rows]] != contents)).any():
        raise sheet.error(
            f"the node {show(ids.cell(clash.argmax()))} has other features in a later row", clash.argmax()
        )
    job.notes += [f"{note}, for {len(np.unique(rows[rows >= 0])):,} nodes" for note in sheet.notes[said:]]
    return values.reindex(last_row[:-1]).reset_index(drop=True)


def _checked(job: NamedInput) -> NamedInput:
    if job.x is not None and job.labels is not None:
        unknown = job.labels[: len(job.nodes)] < 0
        if unknown.any() and job.x[: len(job.nodes)][unknown].isna().all(axis=None):
            raise ValueError("no unlabelled node has features, so they cannot help: give a sheet that lists all nodes")
    return job

"""A user's tables as the arrays that `classify` takes, with the names to translate its answer back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from wmp_torch.tables import lookalikes
from wmp_torch.tables.column import Column, joined, positions, union
from wmp_torch.tables.edges import ColumnName, Network, Weight, network_of_sheet
from wmp_torch.tables.graphs import GRAPH_FORMATS, network_of_networkx, read_graph_file
from wmp_torch.tables.header import Expected
from wmp_torch.tables.labels import Labels, find_ids, read_labels, read_probabilities
from wmp_torch.tables.paths import format_suffix
from wmp_torch.tables.sheet import listing, show
from wmp_torch.tables.sources import as_path, naming, read_sheet


@dataclass(frozen=True)
class Options:
    """How to read the tables. `classify_table` documents each."""

    source: ColumnName = None
    target: ColumnName = None
    weight: Weight = None
    id_attribute: str | None = None
    id_column: ColumnName = None
    label_column: ColumnName = None
    guess_column: ColumnName = None
    unknown: Sequence[str] | None = None
    edge_header: bool | None = None
    label_header: bool | None = None
    encoding: str = "utf-8"
    exact: bool = False


@dataclass
class NamedInput:
    nodes: pd.Index
    classes: pd.Index
    edge_index: np.ndarray
    weights: np.ndarray | None
    labels: np.ndarray | None
    guesses: np.ndarray | None
    class_shares: np.ndarray | None
    notes: list[str]


def read_network(edges: Any, options: Options, labels: Any = None) -> Network:
    """`labels` only settles doubts: whether a first row is an edge, and which attribute of a graph file is the id."""

    @cache
    def labelled() -> list[pa.Array]:
        if labels is None:
            return []
        sheet = read_sheet(labels, "labels", Expected(header=options.label_header, encoding=options.encoding))
        return [sheet[find_ids(sheet, options.id_column, Column.of_text([]))[0]].text]

    def count_labelled(ids: Column) -> int:
        return sum(int((positions(ids.text, text) >= 0).sum()) for text in labelled())

    path = as_path(edges)
    if path is not None and format_suffix(path) in GRAPH_FORMATS:
        with naming(path):
            return read_graph_file(path, options.id_attribute, options.weight, options.encoding, count_labelled)
    if hasattr(edges, "adj") and hasattr(edges, "is_multigraph"):
        return network_of_networkx(edges, options.id_attribute, options.weight)
    names = _names(options.source, options.target, options.weight)
    expected = Expected(
        True, options.edge_header, names, lambda cell: count_labelled(Column.of_text([cell])) > 0, options.encoding
    )
    sheet = read_sheet(edges, "edges", expected)
    return network_of_sheet(sheet, options.source, options.target, options.weight, options.exact)


def read_named(
    edges: Any, labels: Any, guesses: Any, class_shares: Mapping[Any, float] | None, options: Options
) -> NamedInput:
    network = read_network(edges, options, guesses if labels is None else labels)
    known = _read_known(network, labels, guesses is None, options)
    guessed = None if guesses is None else _read_table(network, guesses, options, trusted=False)
    tables = [table for table in (known, guessed) if table is not None]
    for table in [] if options.exact else tables:
        lookalikes.check_classes(table.sheet, table.classes, table.rows if table.probabilities is None else None)
    notes = network.notes + [note for table in tables for note in table.sheet.notes]
    if labels is not None and known is not None and guessed is not None and guessed.probabilities is not None:
        _check_same_classes(known, guessed)

    nodes, where = _place_nodes(network, tables, notes)
    shared = Column.of_values(pd.Series(list(class_shares or {}), dtype=object).infer_objects())
    classes, codes = union([table.classes for table in tables] + [shared])
    if known is not None and (at := positions(classes.text, known.classes.text)).min() >= 0:
        classes = replace(
            classes, originals=known.classes.values()[at]
        )  # as the labels have them, not as a header does
    if len(classes) < 2:
        raise tables[0].sheet.error(f"every label is {show(classes.cell(0))}, so there is nothing to tell apart")
    arrays = [_spread(*parts, len(nodes), classes) for parts in zip(tables, where, codes, strict=False)]
    return NamedInput(
        nodes,
        classes.values(),
        network.edge_index,
        network.weights,
        None if known is None else arrays[0],
        None if guessed is None else arrays[-1],
        None if class_shares is None else shares_by_class(class_shares, codes[-1], classes),
        notes,
    )


def _names(*names: Any) -> tuple[str, ...]:
    return tuple(str(name) for name in names if name is not None and not isinstance(name, bool))


def _read_known(network: Network, labels: Any, required: bool, options: Options) -> Labels | None:
    if labels is not None:
        return _read_table(network, labels, options, trusted=True)
    if not required and options.label_column is None:
        return None
    if network.attributes is None:
        raise ValueError(f"{network.origin} holds only edges; give a table of labels too, or --guesses")
    nodes = network.nodes
    return read_labels(network.attributes, nodes, None, options.label_column, options.unknown, len(nodes))


def _read_table(network: Network, source: Any, options: Options, trusted: bool) -> Labels:
    @cache
    def is_node(cell: str) -> bool:
        return bool(positions(pa.array([cell]), network.nodes.text)[0] >= 0)

    name = options.label_column if trusted else options.guess_column
    expected = Expected(False, options.label_header, _names(options.id_column, name), is_node, options.encoding)
    sheet = read_sheet(source, "labels" if trusted else "guesses", expected)
    id_at, ids = find_ids(sheet, options.id_column, network.nodes)
    if not options.exact:
        lookalikes.check_ids(sheet, id_at)
    probabilities = None if trusted or name is not None else read_probabilities(sheet, ids, id_at)
    return probabilities or read_labels(sheet, ids, id_at, name, options.unknown, len(network.nodes), trusted)


def _check_same_classes(known: Labels, guessed: Labels) -> None:
    missing = known.classes.text.filter(positions(known.classes.text, guessed.classes.text) < 0)
    if len(missing):
        have = listing(guessed.classes.text.to_pylist())
        raise guessed.sheet.error(f"no column is named for the class {listing(missing.to_pylist())}; there are {have}")


def _place_nodes(network: Network, tables: list[Labels], notes: list[str]) -> tuple[pd.Index, list[np.ndarray]]:
    """All nodes, the graph's first and then those that only a table names; and the node of each table's each row."""
    nodes = network.nodes
    text, values = nodes.text.take(nodes.codes), nodes.values()[nodes.codes]
    where = []
    for table in tables:
        found = positions(table.ids.text, text)[table.ids.codes]
        strays = table.rows[(found[table.rows] < 0) | (found[table.rows] >= len(nodes))]
        if len(strays) == len(table.rows):
            raise table.sheet.error(
                f"no labelled id is in {network.origin}: ids here look like {show(table.ids.cell(strays[0]))} and "
                f"there like {show(nodes.cell(0))}; --id-column names another column"
            )
        if len(strays):
            example = show(table.ids.cell(strays[0]))
            notes.append(f"{table.sheet.origin}: {len(strays):,} labelled ids have no edge, such as {example}")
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


def _spread(table: Labels, where: np.ndarray, codes: np.ndarray, num_nodes: int, classes: Column) -> np.ndarray:
    """A table's rows as one entry for each node: [n] classes with -1 for unknown, or [n, k] probabilities."""
    nodes = where[table.rows]
    if table.probabilities is None:
        stated = codes
        spread = np.full(num_nodes, -1, np.int64)
    else:
        stated = np.zeros((len(nodes), len(classes)), np.float32)
        stated[:, codes] = table.probabilities
        spread = np.zeros((num_nodes, len(classes)), np.float32)  # a row of zeros is no guess
    spread[nodes] = stated
    if (clash := (spread[nodes] != stated).reshape(len(nodes), -1).any(1)).any():
        one = int(clash.argmax())
        other = int(np.flatnonzero((nodes == nodes[one]) & ~clash)[0])
        row, other_row = table.rows[one], table.sheet.rows[table.rows[other]]
        what = "has other probabilities"
        if table.probabilities is None:
            what = f"is {show(classes.cell(codes[one]))} here and {show(classes.cell(codes[other]))}"
        raise table.sheet.error(f"the node {show(table.ids.cell(row))} {what} in row {other_row}", row)
    return spread


def shares_by_class(class_shares: Mapping[Any, float], codes: np.ndarray, classes: Column) -> np.ndarray:
    shares = np.full(len(classes), np.nan)
    shares[codes] = list(class_shares.values())
    if (bad := ~(np.isfinite(shares) & (shares > 0))).any():
        raise ValueError(f"--class-shares needs a share above 0 for {listing(classes.text.filter(bad).to_pylist())}")
    return shares / shares.sum()

"""A job's files and objects of edges, each as a `Network`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import pandas as pd

from wmp_torch.tables.column import Column
from wmp_torch.tables.edges import Network, network_of_sheet
from wmp_torch.tables.graph_formats import GRAPH_FORMATS
from wmp_torch.tables.graphs import network_of, parse_object, read_graph_file
from wmp_torch.tables.header import Expected
from wmp_torch.tables.ids import likely_ids
from wmp_torch.tables.links import network_of_links
from wmp_torch.tables.nodes import Nodes
from wmp_torch.tables.options import Options, column_list, for_table
from wmp_torch.tables.paths import format_suffix
from wmp_torch.tables.sheet import Sheet
from wmp_torch.tables.sources import as_path, read_sheet, several
from wmp_torch.tables.vocabulary import END, SOURCE

_OF_EDGES = ("source", "target", "weight", "sign", "edge_type")


def read_network(edges: Any, options: Options, labels: Any = None, role: str = "labels") -> list[Network]:
    """`labels` only settles doubts: whether a first row is an edge, and which attribute of a graph file is the id."""
    labelled = cache(lambda: _labelled_ids(labels, Expected(role, options)))
    expected = Expected("edges", options, cache(lambda cell: labelled().has(cell)))

    def count_labelled(ids: Column) -> int:
        return labelled().count(ids)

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
    if options.links is not None and not sheets:
        raise ValueError(f"--links names columns of a table, and {parts[0].origin} is no table")
    return [_network(part, _among(part, sheets, options), role) if isinstance(part, Sheet) else part for part in parts]


def _network(sheet: Sheet, options: Options, role: str) -> Network:
    if options.links is not None:
        return network_of_links(sheet, options)
    return network_of_sheet(sheet, options, split_if_apart=role == "known")


def nodes_of(parts: Sequence[Network]) -> Nodes:
    kinds: dict[str, list[Column]] = {}
    for part in parts:
        for kind, ids in part.kinds.items():
            kinds.setdefault(kind, []).append(ids)
    return Nodes(", ".join(part.origin for part in parts), kinds)


def _labelled_ids(labels: Any, expected: Expected) -> Nodes:
    """As far as they can be told without the graph. Faults are reported when the table is read beside it."""
    if labels is None:
        return Nodes("", {})
    try:
        sheet = read_sheet(labels, expected)
        name = expected.options.id_column
        found = likely_ids(sheet) if name is None else [sheet.find(name, "--id-column")]
    except ValueError:
        return Nodes("", {})
    return Nodes(sheet.origin, {"": [sheet[at] for at in found]})


def _among(sheet: Sheet, sheets: list[Sheet], options: Options) -> Options:
    """The options for one of several files. Ends like sender and receiver are of one kind."""
    options = for_table(options, _OF_EDGES, sheet.names, [name for one in sheets for name in one.names])
    links = column_list(options.links, sheet.names)
    if not sheet.present(links) and any(one.present(links) for one in sheets):
        options = replace(options, links=None)
    two_sided = [one for one in sheets if not one.named(f"{SOURCE}|{END}")] or sheets
    if options.bipartite and not any(sheet is one for one in two_sided):
        return replace(options, bipartite=False)
    return options

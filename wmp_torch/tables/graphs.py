"""Graph files, and the graphs and matrices of other libraries, as a `Network`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wmp_torch.inputs.messages import listing, show
from wmp_torch.tables.column import Column, canonical
from wmp_torch.tables.edges import Network, describe_edges, find_weight
from wmp_torch.tables.graph_formats import GRAPH_FORMATS, Attributes, Parsed, of_networkx
from wmp_torch.tables.options import Options
from wmp_torch.tables.paths import format_suffix, parsing, read_bytes, read_text
from wmp_torch.tables.sheet import Sheet

_DIRECTED = "its edges have directions, which were not used: pass --directed if they matter"


@dataclass
class _EdgeNames:
    """What stands for an edge's row in a message."""

    nodes: Column
    edge_index: np.ndarray

    def __len__(self) -> int:
        return self.edge_index.shape[1]

    def __getitem__(self, edge: int) -> str:
        return "({}, {})".format(*map(self.nodes.cell, self.edge_index[:, edge]))


def read_graph_file(path: Path, options: Options, count_labelled: Callable[[Column], int]) -> Network:
    kind, parse = GRAPH_FORMATS[format_suffix(path)]
    data = read_bytes(path) if kind in ("graphml", "gexf") else read_text(path, options.encoding)
    with parsing(path, kind):
        parsed = parse(data)
    return network_of(str(path), parsed, options, count_labelled)


def parse_object(graph: Any, rows: pd.Index | None) -> Parsed | None:
    """A graph of networkx or igraph, or a square matrix. Nodes without names are the `rows`, if there are as many."""
    if hasattr(graph, "is_multigraph"):
        return of_networkx(graph, "")._replace(ids=("",))
    if hasattr(graph, "get_edgelist"):
        of_nodes, of_edges = ({name: items[name] for name in items.attributes()} for items in (graph.vs, graph.es))
        edge_index, count = np.array(graph.get_edgelist(), np.int32).reshape(-1, 2).T, graph.vcount()
        parsed = Parsed(
            edge_index, {"": of_nodes.pop("name", range(count))} | of_nodes, of_edges, graph.is_directed(), ("",)
        )
    elif (
        getattr(graph, "ndim", 0) == 2
        and not hasattr(graph, "columns")
        and graph.shape[0] == graph.shape[1]
        and (graph.shape[0] > 3 or not isinstance(graph, np.ndarray))
    ):
        from wmp_torch.graph.formats import read_arcs

        source, target, weight, size, _ = read_arcs(graph)
        of_edges = {} if weight is None else {"weight": weight.cpu().numpy()}
        parsed = Parsed(np.stack([source.cpu(), target.cpu()]), {"": range(size or 0)}, of_edges, False, ("",))
    else:
        return None
    if isinstance(parsed.of_nodes[""], range) and rows is not None and len(rows) == len(parsed.of_nodes[""]):
        parsed.of_nodes[""] = rows
    return parsed


def network_of(origin: str, parsed: Parsed, options: Options, count_labelled: Callable[[Column], int]) -> Network:
    attributes = _sheet(origin, parsed.of_nodes, len(next(iter(parsed.of_nodes.values()))), "node")
    if not len(attributes.rows):
        raise attributes.error("the graph has no nodes")
    if options.bipartite or (options.directed and not parsed.directed and parsed.ids != ("",)):
        raise attributes.error(
            "--bipartite is for tables of edges" if options.bipartite else "--directed needs a directed graph"
        )
    at = (
        _find_id(attributes, parsed.ids, count_labelled)
        if options.id_attribute is None
        else attributes.find(options.id_attribute, "--id-attribute")
    )
    attributes.require_filled(at, f"id {show(attributes.names[at])}")
    nodes = attributes[at]
    if (again := pd.Index(canonical(nodes.text).to_pandas())[nodes.codes].duplicated()).any():
        cause = f"two nodes are named {show(nodes.cell(again.argmax()))}; choose other ids with --id-attribute"
        raise attributes.error(cause, again.argmax())
    attributes.note(
        f"{len(nodes):,} nodes" + (f" named by {show(attributes.names[at])}" if attributes.names[at] else "")
    )
    if parsed.directed and not options.directed:
        attributes.note(_DIRECTED)
    edges = _sheet(origin, parsed.of_edges, parsed.edge_index.shape[1], "edge")
    edges.rows = _EdgeNames(nodes, parsed.edge_index)
    if (weight_at := find_weight(edges, options)) is not None and (cells := edges.cells[weight_at]).hasnans:
        edges.cells[weight_at] = cells.astype(object).fillna(1)  # as all of these formats have it
    # Pajek's numbers are only places in the file, and never a label.
    others = {
        name: parsed.of_nodes[name]
        for name in attributes.names
        if name not in (attributes.names[at], *parsed.ids[-1:] * ("number" in parsed.ids))
    }
    network = Network(
        origin, {"": nodes}, parsed.edge_index, None, None, _sheet(origin, others, len(nodes), "node"), attributes.notes
    )
    describe_edges(network, edges, options, weight_at)
    return network


def _sheet(origin: str, attributes: Attributes, count: int, row_word: str) -> Sheet:
    cells = [
        pd.Series(values, dtype=object).convert_dtypes() if isinstance(values, list) else pd.Series(values)
        for values in attributes.values()
    ]
    return Sheet(origin, list(attributes), cells, range(1, count + 1), row_word=row_word)


def _find_id(attributes: Sheet, usual: tuple[str, ...], count_labelled: Callable[[Column], int]) -> int:
    """The attribute that the label table uses, else the first that tells all nodes apart."""
    present = [attributes.names.index(name) for name in usual if name in attributes.names]
    distinct = [i for i in present if len(attributes[i].text) == len(attributes[i])] or present
    if len(distinct) == 1:
        return distinct[0]
    counts = {i: count_labelled(attributes[i]) for i in distinct}
    best = max(distinct, key=lambda i: counts[i])
    rivals = [i for i in distinct if 2 * counts[i] > counts[best] and attributes[i].text != attributes[best].text]
    if rivals and "number" not in usual:  # a Pajek name wins a tie with its position
        names = listing([attributes.names[i] for i in (best, *rivals)])
        raise attributes.error(f"the labelled ids could be any of {names}; choose with --id-attribute")
    return best

"""Graph files, and the graphs and matrices of other libraries, as a `Network`."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from wmp_torch.tables.column import Column, canonical
from wmp_torch.tables.edges import Network, describe_edges, find_weight
from wmp_torch.tables.options import Options
from wmp_torch.tables.paths import format_suffix, read_bytes, read_text
from wmp_torch.tables.sheet import Sheet, listing, show
from wmp_torch.tables.sources import parsing

PAJEK_UNKNOWN = "9999998"
MOST_NODES_WITHOUT_EDGES = 10_000_000
_DIRECTED = "its edges have directions, which were not used: pass --directed if they matter"
Attributes = dict[str, Any]


class Parsed(NamedTuple):
    """`ids` lists the attributes that may name a node, the usual one first."""

    edge_index: np.ndarray
    of_nodes: Attributes
    of_edges: Attributes
    directed: bool
    ids: tuple[str, ...] = ("id",)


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
        return _of_networkx(graph, "")._replace(ids=("",))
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


def _of_networkx(graph: Any, id_name: str = "id") -> Parsed:
    def gather(records: list[dict[Any, Any]], kind: str) -> Attributes:
        default = graph.graph.get(f"{kind}_default", {})
        names = dict.fromkeys(name for record in (default, *records) for name in record)
        return {str(name): [record.get(name, default.get(name)) for record in records] for name in names}

    place, edges = {node: i for i, node in enumerate(graph)}, list(graph.edges(data=True))
    edge_index = np.array([[place[edge[end]] for edge in edges] for end in (0, 1)], np.int32)
    of_nodes = gather(list(graph.nodes.values()), "node")
    of_nodes = {id_name: list(graph)} | {
        f"{name} (data)" if name == id_name else name: values for name, values in of_nodes.items()
    }
    return Parsed(
        edge_index, of_nodes, gather([edge[2] for edge in edges], "edge"), graph.is_directed(), ("id", "label", "name")
    )


def _gml(data: bytes) -> Parsed:
    import networkx as nx

    # networkx refuses repeated edges unless the file announces them.
    parsed = _of_networkx(
        nx.parse_gml(re.sub(r"(?m)^\s*graph\s*\[", "graph [ multigraph 1 ", data.decode(), count=1), "id")
    )
    if "value" in parsed.of_edges and "weight" not in parsed.of_edges:
        parsed.of_edges["weight"] = parsed.of_edges.pop("value")
    return parsed


def _graphml(data: bytes) -> Parsed:
    import networkx as nx

    root = ElementTree.fromstring(data)
    if len(graphs := root.findall("{*}graph")) != 1 or root.find(".//{*}hyperedge") is not None:
        raise ValueError(
            f"one graph without hyperedges is needed, and it holds {len(graphs)}"
            if len(graphs) != 1
            else "it holds hyperedges"
        )
    # networkx passes over most nested graphs, and keys without a name. Values stay text, as in a table.
    for parent in root.findall(".//{*}graph/.."):
        for nested in parent.findall("{*}graph") if parent is not root else ():
            graphs[0].extend(nested.findall("{*}node") + nested.findall("{*}edge"))
            parent.remove(nested)
        parent.attrib.pop("yfiles.foldertype", None)
    for key in root.findall("{*}key"):
        key.attrib |= {
            "attr.name": key.get("attr.name", key.get("id", "")),
            "attr.type": "boolean" if key.get("attr.type") == "boolean" else "string",
        }
    for element in root.iter():
        element.tag = f"{{{nx.GraphMLReader.NS_GRAPHML}}}{element.tag}" if "}" not in element.tag else element.tag
    parsed = _of_networkx(
        nx.parse_graphml(ElementTree.tostring(root), edge_key_type=lambda _: None, force_multigraph=True)
    )
    for values in parsed.of_nodes.values():
        values[:] = [str(value).lower() if isinstance(value, bool) else value for value in values]
    return parsed._replace(of_edges={name: values for name, values in parsed.of_edges.items() if name != "id"})


def _gexf(data: bytes) -> Parsed:
    import networkx as nx

    return _of_networkx(nx.read_gexf(io.BytesIO(data)))


def _adjacency_list(data: bytes) -> Parsed:
    import networkx as nx

    lines = filter(str.strip, (re.sub(r"^\s*#.*|:(?=\s)|,", " ", line) for line in data.decode().split("\n")))
    return _of_networkx(nx.parse_adjlist(lines, comments="\0", create_using=nx.DiGraph))


def _sif(data: bytes) -> Parsed:
    """Cytoscape's rows of a node, a type of edge and its targets."""
    import networkx as nx

    graph = nx.MultiDiGraph()
    for line in filter(str.strip, data.decode().split("\n")):
        node, *rest = (cell.strip() for cell in line.strip().split("\t" if b"\t" in data else None))
        if len(rest) == 1:
            raise ValueError(f"the row {show(line)} has a type of edge and no target")
        graph.add_node(node)
        graph.add_edges_from((node, target, {"type": rest[0]}) for target in rest[1:] if target)
    return _of_networkx(graph)


def _pajek(data: bytes) -> Parsed:
    """networkx merges vertices of one name, and reads neither lists, relations nor partitions."""
    text = re.sub(r"(?m)^[ \t]*(%.*)?\n", "", data.decode())
    sections = re.findall(r"(?m)^[ \t]*\*(\w+)(.*)\n((?:(?![ \t]*\*).*\n)*)", text)
    of_nodes: Attributes = {}
    edges, title, networks, directed = [], None, 0, False
    for kind, heading, body in ((kind.lower(), heading.strip(), body) for kind, heading, body in sections):
        rows = [
            [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', line)] for line in body.split("\n")[:-1]
        ]
        if kind in ("network", "partition", "vector", "permutation", "cluster", "hierarchy"):
            title = None if kind == "network" else (heading.strip('"') or kind) if kind == "partition" else ""
        elif kind == "vertices" and title is None:
            count, networks = _checked_count(int(heading.split()[0]), len(data)), networks + 1
            names = {int(row[0]): row[1] for row in rows if len(row) > 1}
            of_nodes |= {"name": [names.get(i, str(i)) for i in range(1, count + 1)]} if names else {}
            of_nodes["number"] = range(1, count + 1)
        elif kind == "vertices" and title:
            of_nodes[title] = [None if value == PAJEK_UNKNOWN else value for value in body.split()]
        elif title is None and kind in ("edges", "arcs"):
            pairs = (row[row[0].endswith(":") :] for row in rows)
            edges += [(int(u), int(v), rest[0] if rest and not rest[0].isalpha() else None) for u, v, *rest in pairs]
        elif title is None and kind in ("edgeslist", "arcslist"):
            edges += [(int(row[0]), abs(int(other)), None) for row in rows for other in row[1:]]
        elif title is None and kind == "matrix":
            edges += [(u, v, cell) for u, row in enumerate(rows, 1) for v, cell in enumerate(row, 1) if float(cell)]
        directed |= kind.startswith(("arcs", "matrix")) and bool(rows)
    if networks != 1:
        raise ValueError(f"one network is needed, and it holds {networks}")
    edge_index, weights = (
        np.array([edge[:2] for edge in edges], np.int32).reshape(-1, 2).T - 1,
        [edge[2] for edge in edges],
    )
    if ((edge_index < 0) | (edge_index >= count)).any() or any(len(values) != count for values in of_nodes.values()):
        raise ValueError(f"an edge or a partition does not fit its {count:,} vertices")
    return Parsed(edge_index, of_nodes, {"weight": weights} if any(weights) else {}, directed, ("name", "number"))


def _matrix_market(data: bytes) -> Parsed:
    from scipy import io as scipy_io
    from scipy import sparse

    height, width, entries, _, field, symmetry = scipy_io.mminfo(io.BytesIO(data))
    if height != width or field == "complex":
        raise ValueError(f"a graph's matrix is square and real, and this one is {height} by {width} and {field}")
    _checked_count(max(height, entries), len(data))
    matrix = sparse.coo_array(scipy_io.mmread(io.BytesIO(data)))
    stored = matrix.row >= matrix.col if symmetry != "general" else slice(None)
    ids = pd.Series(range(1, height + 1), dtype="int64[pyarrow]").astype("string[pyarrow]")
    weights = {} if field == "pattern" else {"weight": matrix.data[stored]}
    return Parsed(np.stack([matrix.row[stored], matrix.col[stored]]), {"id": ids}, weights, symmetry == "general")


def _checked_count(count: int, size: int) -> int:
    if not 0 <= count <= size + MOST_NODES_WITHOUT_EDGES:
        raise ValueError(f"it declares {count:,} nodes or entries, far more than it holds")
    return count


GRAPH_FORMATS: dict[str, tuple[str, Callable[[bytes], Parsed]]] = {
    suffix: (kind, parse)
    for suffixes, kind, parse in [
        (".gml", "gml", _gml),
        (".graphml", "graphml", _graphml),
        (".gexf", "gexf", _gexf),
        (".net .paj", "pajek", _pajek),
        (".mtx .mm", "Matrix Market", _matrix_market),
        (".sif", "sif", _sif),
        (".adjlist .adj", "an adjacency list", _adjacency_list),
    ]
    for suffix in suffixes.split()
}

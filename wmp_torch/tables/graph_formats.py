"""The formats of graph files, each parsed into edges and attributes."""

import io
import re
from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from wmp_torch.inputs.messages import show

PAJEK_UNKNOWN = "9999998"
MOST_NODES_WITHOUT_EDGES = 10_000_000
Attributes = dict[str, Any]


class Parsed(NamedTuple):
    """`ids` lists the attributes that may name a node, the usual one first."""

    edge_index: np.ndarray
    of_nodes: Attributes
    of_edges: Attributes
    directed: bool
    ids: tuple[str, ...] = ("id",)


def of_networkx(graph: Any, id_name: str = "id") -> Parsed:
    def gather(records: list[dict[Any, Any]], kind: str) -> Attributes:
        default = graph.graph.get(f"{kind}_default", {})
        names = dict.fromkeys(name for record in (default, *records) for name in record)
        return {str(name): [record.get(name, default.get(name)) for record in records] for name in names}

    place = {node: i for i, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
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
    parsed = of_networkx(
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
    _split_shared_keys(root)
    _unify_directions(graphs[0])
    for element in root.iter():
        element.tag = f"{{{nx.GraphMLReader.NS_GRAPHML}}}{element.tag}" if "}" not in element.tag else element.tag
    parsed = of_networkx(
        nx.parse_graphml(ElementTree.tostring(root), edge_key_type=lambda _: None, force_multigraph=True)
    )
    for values in parsed.of_nodes.values():
        values[:] = [str(value).lower() if isinstance(value, bool) else value for value in values]
    return parsed._replace(of_edges={name: values for name, values in parsed.of_edges.items() if name != "id"})


def _split_shared_keys(root: ElementTree.Element) -> None:
    """networkx applies the default of a key only if that is for nodes alone, or for edges alone."""
    for key in root.findall("{*}key"):
        if key.get("for", "all") == "all":
            of_edges = deepcopy(key)
            of_edges.attrib |= {"id": f"{key.get('id')} of edges", "for": "edge"}
            root.insert(0, of_edges)
            key.set("for", "node")


def _unify_directions(graph: ElementTree.Element) -> None:
    """networkx refuses a mix. Among directed edges, an undirected one is two arcs."""
    usual = "true" if graph.get("edgedefault") == "directed" else "false"
    edges = graph.findall("{*}edge")
    undirected = [edge for edge in edges if edge.attrib.pop("directed", usual) not in ("true", "1")]
    if len(undirected) == len(edges):
        graph.set("edgedefault", "undirected")
        return
    graph.set("edgedefault", "directed")
    for edge in map(deepcopy, undirected):
        edge.attrib |= {"source": edge.attrib["target"], "target": edge.attrib["source"]}
        graph.append(edge)


def _gexf(data: bytes) -> Parsed:
    import networkx as nx

    return of_networkx(nx.read_gexf(io.BytesIO(data)))


def _adjacency_list(data: bytes) -> Parsed:
    import networkx as nx

    text = re.sub(r"(?m)^[ \t]*#.*|[ \t]#+([ \t].*)?$", "", data.decode())
    if doubtful := re.search(r"[ \t](#\S+)", text):
        advice = "put a space after a comment's #, or list the edges in a table"
        raise ValueError(f"{show(doubtful[1])} could be a node or a comment; {advice}")
    if re.search(r"(?m)[ \t]\{.*\}$", text):
        raise ValueError(
            "it is a multiline adjacency list, or has attributes; save it with networkx.write_adjlist or write_graphml"
        )
    lines = filter(str.strip, re.sub(r":(?=\s)|,", " ", text).split("\n"))
    return of_networkx(nx.parse_adjlist(lines, comments="\0", create_using=nx.DiGraph))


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
    return of_networkx(graph)


def _pajek(data: bytes) -> Parsed:
    """networkx merges vertices of one name, and reads neither lists, relations nor partitions."""
    text = re.sub(r"(?m)^[ \t]*(%.*)?\n", "", data.decode())
    sections = re.findall(r"(?m)^[ \t]*\*(\w+)(.*)\n((?:(?![ \t]*\*).*\n)*)", text)
    of_nodes: Attributes = {}
    edges = []
    title = None
    networks = 0
    directed = False
    for kind, heading, body in ((kind.lower(), heading.strip(), body) for kind, heading, body in sections):
        rows = [
            [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', line)] for line in body.split("\n")[:-1]
        ]
        if kind in ("network", "partition", "vector", "permutation", "cluster", "hierarchy"):
            title = None if kind == "network" else (heading.strip('"') or kind) if kind == "partition" else ""
        elif kind == "vertices" and title is None:
            # In a two-mode network, a second number counts the vertices that a matrix has as its rows.
            sizes = heading.split()
            count = _checked_count(int(sizes[0]), len(data))
            first_column = 1 + (int(sizes[1]) if sizes[1:] and sizes[1].isdecimal() else 0)
            networks += 1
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
            cells = ((u, v, cell) for u, row in enumerate(rows, 1) for v, cell in enumerate(row, first_column))
            edges += [(u, v, cell) for u, v, cell in cells if float(cell)]
        directed |= kind.startswith(("arcs", "matrix")) and bool(rows)
    if networks != 1:
        raise ValueError(f"one network is needed, and it holds {networks}")
    edge_index = np.array([edge[:2] for edge in edges], np.int32).reshape(-1, 2).T - 1
    weights = [edge[2] for edge in edges]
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

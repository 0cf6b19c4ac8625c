"""Graph files and networkx graphs as a `Network`. igraph parses GML, GraphML and Pajek; SciPy parses Matrix Market."""

from __future__ import annotations

import html
import io
import re
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from wmp_torch.tables.column import Column, canonical
from wmp_torch.tables.edges import Network, Weight, find_weight, read_weights
from wmp_torch.tables.paths import format_suffix, open_bytes
from wmp_torch.tables.sheet import Sheet, listing, show

GRAPH_FORMATS = {".gml": "gml", ".graphml": "graphml", ".net": "pajek", ".paj": "pajek", ".mtx": "mtx", ".mm": "mtx"}
# The attributes that may name a node, the usual one first.
ID_ATTRIBUTES = {"gml": ("id", "label", "name"), "graphml": ("id", "name", "label"), "pajek": ("name", "number")}
PAJEK_UNKNOWN = "9999998"
MOST_NODES_WITHOUT_EDGES = 10_000_000
Attributes = dict[str, list[Any]]


def read_graph_file(
    path: Path, id_attribute: str | None, weight: Weight, encoding: str, count_labelled: Callable[[Column], int]
) -> Network:
    kind = GRAPH_FORMATS[format_suffix(path)]
    with open_bytes(path) as stream:
        data = stream.read()
    if kind == "mtx":
        return _read_matrix_market(path, data, weight)
    try:
        edge_index, of_nodes, of_edges = {"gml": _gml, "graphml": _graphml, "pajek": _pajek}[kind](data, encoding)
    except UnicodeError:
        raise ValueError(f"{path}: this is not {encoding} text; name its encoding with --encoding") from None
    except ValueError as error:
        raise ValueError(f"{path}: cannot be read as {kind}: {error}") from None
    attributes = _sheet(str(path), of_nodes, len(next(iter(of_nodes.values()), [])), "node")
    if not len(attributes.rows):
        raise attributes.error("the graph has no nodes")
    if id_attribute is not None:
        position = attributes.find(id_attribute, "--id-attribute")
    else:
        position = _find_id(attributes, ID_ATTRIBUTES[kind], count_labelled)
    network = _network(attributes, position, edge_index, of_edges, weight)
    if kind == "pajek" and "number" in attributes.names:  # made up here, and never a label
        position = attributes.names.index("number")
        del attributes.names[position], attributes.columns[position]
    return network


def network_of_networkx(graph: Any, id_attribute: str | None, weight: Weight) -> Network:
    def gather(records: list[dict[Any, Any]]) -> Attributes:
        names = dict.fromkeys(name for record in records for name in record)
        return {str(name): [record.get(name) for record in records] for name in names}

    position = {node: i for i, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
    edge_index = np.array([[position[edge[end]] for edge in edges] for end in (0, 1)], np.int32)
    of_nodes = {"": list(graph)} | gather([record for _, record in graph.nodes(data=True)])
    attributes = _sheet("the networkx graph", of_nodes, len(position), "node")
    id_at = 0 if id_attribute is None else attributes.find(id_attribute, "--id-attribute")
    return _network(attributes, id_at, edge_index, gather([record for *_, record in edges]), weight)


def _sheet(origin: str, attributes: Attributes, count: int, row_word: str) -> Sheet:
    def column(values: list[Any]) -> Column:
        try:
            return Column.of_values(pd.Series(values, dtype=object).convert_dtypes())
        except TypeError:  # lists, dicts and arrays
            return Column.of_text([str(value) for value in values])

    columns: list[Column | None] = [column(values) for values in attributes.values()]
    return Sheet(origin, list(attributes), columns, range(1, count + 1), row_word=row_word)


def _network(attributes: Sheet, id_at: int, edge_index: np.ndarray, of_edges: Attributes, weight: Weight) -> Network:
    attributes.require_filled(id_at, f"id {show(attributes.names[id_at])}")
    nodes = attributes[id_at]
    spellings = pd.Index(canonical(nodes.text).to_pandas())[nodes.codes]
    if spellings.has_duplicates:
        row = int(spellings.duplicated().argmax())
        raise attributes.error(
            f"two nodes are named {show(nodes.cell(row))}; choose other ids with --id-attribute", row
        )
    # An edge without a weight has weight 1 in all of these formats.
    filled = {name: [1 if v is None or v == "" else v for v in values] for name, values in _scalars(of_edges).items()}
    edges = _sheet(attributes.origin, filled, edge_index.shape[1], "edge")
    weight_at = find_weight(edges, weight)
    used = "" if weight_at is None else f", weighted by {edges.list_columns([weight_at])}"
    named = f" named by {show(attributes.names[id_at])}" if attributes.names[id_at] else ""
    notes = [f"{attributes.origin}: {len(nodes):,} nodes{named}, {edge_index.shape[1]:,} edges{used}"]
    del attributes.names[id_at], attributes.columns[id_at]
    return Network(attributes.origin, nodes, edge_index, read_weights(edges, weight_at), attributes, notes)


def _scalars(attributes: Attributes) -> Attributes:
    return {name: values for name, values in attributes.items() if all(map(pd.api.types.is_scalar, values))}


def _find_id(attributes: Sheet, usual: tuple[str, ...], count_labelled: Callable[[Column], int]) -> int:
    """The attribute that the label table uses, else the first that tells all nodes apart."""
    present = [attributes.names.index(name) for name in usual if name in attributes.names]
    distinct = [i for i in present if len(attributes[i].text) == len(attributes[i])] or present or [0]
    counts = {i: count_labelled(attributes[i]) for i in distinct}
    best = max(distinct, key=lambda i: counts[i])
    rivals = [i for i in distinct if 2 * counts[i] > counts[best] and attributes[i].text != attributes[best].text]
    if rivals and "number" not in usual:  # a Pajek name wins a tie with its position
        names = listing([attributes.names[i] for i in (best, *rivals)])
        raise attributes.error(f"the labelled ids could be any of {names}; choose with --id-attribute")
    return best


def _igraph(data: bytes, kind: str) -> tuple[np.ndarray, Attributes, Attributes]:
    import igraph

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about drawing attributes, and entities that are decoded later
        copy = Path(folder, "graph")
        copy.write_bytes(data)
        try:
            graph = igraph.Graph.Read(str(copy), format=kind)
        except (igraph.InternalError, NotImplementedError) as error:
            raise ValueError(re.sub(r"^Error at \S+ | -- .*$| Location: .*$", "", str(error))) from None
    edge_index = np.array(graph.get_edgelist(), np.int32).reshape(-1, 2).T
    of_nodes = {name: graph.vs[name] for name in graph.vs.attributes()}
    if kind == "pajek":
        of_nodes = {name: of_nodes[name] for name in ["name"] if name in of_nodes}
        of_nodes["number"] = list(range(1, graph.vcount() + 1))
    of_edges = {name: [None if v != v else v for v in graph.es[name]] for name in graph.es.attributes()}
    return np.ascontiguousarray(edge_index), of_nodes, of_edges


def _gml(data: bytes, encoding: str) -> tuple[np.ndarray, Attributes, Attributes]:
    def decode(value: Any) -> Any:
        if isinstance(value, float) and abs(value) >= 2**53:
            raise ValueError(f"the number {value:.0f} has lost digits; put long ids in quotes, as labels")
        return re.sub(r"&#\w+;", lambda entity: html.unescape(entity[0]), value) if isinstance(value, str) else value

    edge_index, of_nodes, of_edges = _igraph(data.decode(encoding).lstrip("\ufeff").encode(), "gml")
    if "value" in of_edges and "weight" not in of_edges:
        of_edges["weight"] = of_edges.pop("value")
    return edge_index, {name: list(map(decode, values)) for name, values in of_nodes.items()}, of_edges


def _graphml(data: bytes, encoding: str) -> tuple[np.ndarray, Attributes, Attributes]:
    # Read every attribute as text: igraph would make a missing boolean false, and round a long integer.
    return _igraph(re.sub(rb"""(<key\b[^>]*attr\.type=)["']\w+["']""", rb'\1"string"', data), "graphml")


def _pajek(data: bytes, encoding: str) -> tuple[np.ndarray, Attributes, Attributes]:
    """igraph reads a project's network but not its partitions, and stops at an empty line."""
    lines = [line.strip() for line in io.StringIO(data.decode(encoding).lstrip("\ufeff"), newline=None)]
    text = "".join(f"{line}\n" for line in lines if line and not line.startswith("%"))
    sections = re.split(r"(?im)^(?=\*(?:network|partition|vector|permutation|cluster|hierarchy)\b)", text)
    networks = [section for section in sections if re.match(r"(?i)\*(network|vertices)", section)]
    if len(networks) != 1:
        raise ValueError(f"one network is needed, and it holds {len(networks)}")
    declared = re.search(r"(?im)^\*vertices\s+(\d+)", networks[0])
    if declared and int(declared[1]) > len(data) + MOST_NODES_WITHOUT_EDGES:
        raise ValueError(f"it declares {int(declared[1]):,} nodes, far more than it holds")
    edge_index, of_nodes, of_edges = _igraph(networks[0].encode(), "pajek")
    for section in sections:
        if partition := re.match(r"(?i)\*partition[ \t]*(.*)\n\*vertices.*\n", section):
            values = section[partition.end() :].split()
            if len(values) != len(of_nodes["number"]):
                raise ValueError(f"the partition {show(partition[1])} does not have one value for each vertex")
            name = partition[1].strip('"') or "partition"
            of_nodes[name] = ["" if value == PAJEK_UNKNOWN else value for value in values]
    return edge_index, of_nodes, of_edges


def _read_matrix_market(path: Path, data: bytes, weight: Weight) -> Network:
    from scipy import io as scipy_io
    from scipy import sparse

    try:
        height, width, entries, _, field, symmetry = scipy_io.mminfo(io.BytesIO(data))
        if height != width:
            raise ValueError(f"a graph's matrix is square, and this one is {height} by {width}")
        if entries > len(data) or height > 2 * entries + MOST_NODES_WITHOUT_EDGES:
            raise ValueError(f"it declares {height:,} nodes and {entries:,} entries, far more than it holds")
        matrix = sparse.coo_array(scipy_io.mmread(io.BytesIO(data)))
    except ValueError as error:
        raise ValueError(f"{path}: cannot be read as Matrix Market: {error}") from None
    stored = matrix.row >= matrix.col if symmetry != "general" else slice(None)
    edge_index = np.stack([matrix.row[stored], matrix.col[stored]])
    weights = None if field == "pattern" or weight is False else matrix.data[stored]
    if weights is not None and (bad := ~(np.isfinite(weights) & (weights.real >= 0) & (weights.imag == 0))).any():
        row, column = edge_index[:, bad.argmax()] + 1
        cause = f"the weight {weights[bad][0]} is not a number from 0 up; --no-weights ignores the values"
        raise ValueError(f"{path}, entry ({row}, {column}): {cause}")
    nodes = Column(np.arange(height, dtype=np.int32), pa.array(np.arange(1, height + 1)).cast(pa.string()))
    notes = [f"{path}: {height:,} nodes numbered from 1, {edge_index.shape[1]:,} edges"]
    return Network(str(path), nodes, edge_index, None if weights is None else weights.real.astype(float), notes=notes)

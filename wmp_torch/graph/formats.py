"""Every form of graph that users pass, as a checked list of arcs."""

import operator
import sys
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

# Slots hold node ids in 32 bits.
MAX_NODES = 2**31 - 1


class ArcList(NamedTuple):
    """The first `listed` arcs stand as the input has them, and any others mirror those."""

    source: Tensor
    target: Tensor
    weight: Tensor | None
    num_nodes: int | None
    listed: int


def as_tensor(values: Any, name: str) -> Tensor:
    """A dense tensor of real numbers. It may share memory with `values`, so it is never written to."""
    if np.ma.is_masked(values):
        values = values.astype(float).filled(np.nan)
    if not isinstance(values, Tensor):
        try:
            array = np.asarray(values)
        except ValueError as error:
            raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
        if array.dtype.kind not in "biuf":
            raise TypeError(
                f"{name} must hold numbers, got {type(values).__name__} of {array.dtype}; "
                "for files, or for ids and class names of your own, use wmp.classify_table"
            )
        values = torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))
    if values.is_complex() or values.layout != torch.strided:
        raise TypeError(f"{name} must be a dense tensor of real numbers, got {values.layout} of {values.dtype}")
    values = values.detach().as_subclass(Tensor)
    return values.long() if values.dtype in (torch.uint16, torch.uint32, torch.uint64) else values


def read_arcs(graph: Any, num_nodes: int | None = None, edge_weight: Any = None) -> ArcList:
    """The arcs of any supported graph, with their ids and weights checked."""
    source, target, weight, size = _unpack(graph)
    weight, listed = weight if edge_weight is None else edge_weight, len(source)
    if is_library_graph(graph) and not graph.is_directed():
        mirrored = source != target
        weight = None if weight is None else _checked_weights(weight, source, target)
        weight = None if weight is None else torch.cat([weight, weight[mirrored]])
        source, target = torch.cat([source, target[mirrored]]), torch.cat([target, source[mirrored]])
    if num_nodes is not None:
        num_nodes = operator.index(num_nodes)
        if size is not None and size > num_nodes:
            raise ValueError(f"the graph has {size} nodes, but num_nodes is {num_nodes}")
        size = num_nodes
    if size is not None and not 0 <= size <= MAX_NODES:
        raise ValueError(f"the number of nodes must lie between 0 and {MAX_NODES:,}, got {size:,}")
    if weight is not None:
        weight = _checked_weights(weight, source, target)
    return ArcList(source, target, weight, _checked_size(source, target, size), listed)


def stated_size(graph: Any) -> int | None:
    """The number of nodes, for the forms that state it. An edge index does not."""
    if is_a(graph, "networkx", "Graph"):
        return len(graph)
    if is_a(graph, "igraph", "Graph"):
        return graph.vcount()
    if is_a(graph, "torch_geometric.data", "Data"):
        # Without these, PyG guesses the number from the largest id.
        return graph.num_nodes if any(key in graph for key in ("num_nodes", "x", "pos", "batch")) else None
    if is_scipy(graph) or (isinstance(graph, Tensor) and graph.layout != torch.strided):
        if len(graph.shape) != 2 or graph.shape[0] != graph.shape[1]:
            raise ValueError(f"an adjacency matrix must be square, got shape {list(graph.shape)}")
        return graph.shape[0]
    return graph.shape[0] if _is_dense_matrix(graph) else None


def _is_dense_matrix(graph: Any) -> bool:
    """Two rows of two numbers are an edge index, unless they are no integers and have a matrix's empty diagonal."""
    if getattr(graph, "ndim", 0) != 2 or graph.shape[0] != graph.shape[1]:
        return False
    return len(graph) != 2 or (
        "int" not in str(getattr(graph, "dtype", "")) and not as_tensor(graph, "graph").diagonal().any()
    )


def is_library_graph(graph: Any) -> bool:
    return is_a(graph, "networkx", "Graph") or is_a(graph, "igraph", "Graph")


def listed_arcs(graph: Any) -> int:
    """How many arcs the input lists, for the forms that tell without being read; else 0."""
    if is_a(graph, "torch_geometric.data", "Data"):
        graph = graph.edge_index
    if is_scipy(graph):
        return graph.nnz
    if isinstance(graph, Tensor) and graph.layout != torch.strided:
        return graph._nnz()
    return graph.shape[1] if isinstance(graph, Tensor | np.ndarray) and graph.shape[:-1] == (2,) else 0


def as_torch_sparse(graph: Any) -> Any:
    """torch-sparse's `SparseTensor` as torch's own."""
    return graph.to_torch_sparse_coo_tensor() if hasattr(graph, "to_torch_sparse_coo_tensor") else graph


def is_a(value: Any, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_scipy(value: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def _unpack(graph: Any) -> tuple[Tensor, Tensor, Any, int | None]:
    graph = as_torch_sparse(graph)
    size = stated_size(graph)
    if is_a(graph, "networkx", "Graph"):
        return *_from_networkx(graph), size
    if is_a(graph, "igraph", "Graph"):
        return *_from_lists(graph.get_edgelist(), graph.es["weight"] if graph.is_weighted() else []), size
    if is_a(graph, "torch_geometric.data", "Data"):
        if graph.edge_index is not None:
            return *_split(graph.edge_index), graph.edge_weight, size
        if "adj_t" not in graph:
            raise ValueError("the Data object has neither edge_index nor adj_t")
        target, source, weight, size = _unpack(graph.adj_t)
        return source, target, weight, size
    if is_scipy(graph):
        entries = graph.tocoo()
        return as_tensor(entries.row, "rows"), as_tensor(entries.col, "columns"), entries.data, size
    if size is not None:
        entries = (graph.detach() if isinstance(graph, Tensor) else as_tensor(graph, "the matrix")).to_sparse_coo()
        return *_split(entries._indices()), entries._values(), size
    return *_split(graph), None, None


def _split(edge_index: Any) -> tuple[Tensor, Tensor]:
    index = as_tensor(edge_index, "the edge index")
    if index.ndim != 2 or len(index) != 2:
        hint = "an adjacency matrix must be square, and points go in as classify(None, labels, x=points)"
        if index.ndim == 2 and index.shape[1] == 2:
            hint = "pass its transpose, edge_index.T"
        raise ValueError(f"the edge index must have shape [2, m], got {list(index.shape)}: {hint}")
    if index.numel() and (index.is_floating_point() or index.dtype == torch.bool):
        raise TypeError(f"the edge index must hold integers, got {index.dtype}: pass edge_index.long()")
    return index[0], index[1]


def _from_networkx(graph: Any) -> tuple[Tensor, Tensor, Any]:
    for node in graph:
        if not isinstance(node, int | np.integer) or not 0 <= node < len(graph):
            raise ValueError(
                f"a networkx graph's nodes must be the integers 0 to {len(graph) - 1}, got {node!r}; "
                "wmp.classify_table takes any node names"
            )
    edges = list(graph.edges(data="weight"))
    return _from_lists([edge[:2] for edge in edges], [edge[2] for edge in edges])


def _from_lists(edges: list[Any], weights: list[Any]) -> tuple[Tensor, Tensor, Any]:
    index, weight = torch.from_numpy(np.array(edges, np.int64).reshape(-1, 2)).T, None
    if any(one is not None for one in weights):
        weight = as_tensor([1 if one is None else one for one in weights], "the edges' weight attribute")
    return index[0], index[1], weight


def _checked_weights(edge_weight: Any, source: Tensor, target: Tensor) -> Tensor:
    weight = as_tensor(edge_weight, "edge_weight").to(source.device)
    if weight.shape not in ((len(source),), (len(source), 1)):
        raise ValueError(f"edge_weight must have shape [{len(source)}], one for each edge, got {list(weight.shape)}")
    weight = weight.reshape(-1).to(torch.promote_types(weight.dtype, torch.float32))
    if len(weight):
        low, high = torch.stack(torch.aminmax(weight)).tolist()
        if not (low >= 0 and high < float("inf")):
            edge = int((~(weight.isfinite() & (weight >= 0))).nonzero()[0])
            raise ValueError(
                f"edge {edge} ({int(source[edge])} -> {int(target[edge])}) has weight {float(weight[edge])}; "
                "weights must be finite and not negative"
            )
    return weight


def _checked_size(source: Tensor, target: Tensor, size: int | None) -> int:
    if not len(source):
        return size or 0
    extremes = torch.stack([*torch.aminmax(source), *torch.aminmax(target)]).tolist()
    limit = MAX_NODES if size is None else size
    for node in extremes:
        if not 0 <= node < limit:
            edge = int(((source == node) | (target == node)).nonzero()[0])
            reason = "a graph can have" if size is None else "the graph, or its labels, have"
            raise ValueError(
                f"edge {edge} has node id {node}, outside the range 0 to {limit - 1}: {reason} {limit} nodes. "
                "Give labels for every node, -1 where unknown; for ids of your own use wmp.classify_table"
            )
    return max(extremes) + 1 if size is None else size

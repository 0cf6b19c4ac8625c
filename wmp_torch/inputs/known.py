"""The known nodes of a ranking, as labels: 1 for a positive, 0 for a negative and −1 for the rest."""

import operator
from typing import Any

import torch

from wmp_torch.graph import Graph
from wmp_torch.graph.formats import MAX_NODES, as_tensor, is_a, read_arcs, stated_size
from wmp_torch.inputs.checked import read_mask
from wmp_torch.inputs.hetero import count_nodes
from wmp_torch.native import memory


def labels_of_known(given: dict[str, Any], known: Any, negatives: Any, num_nodes: int | None) -> Any:
    graph = given["graph"]
    if not is_a(graph, "torch_geometric.data", "HeteroData"):
        return _labels(known, negatives, _size(given, known) if num_nodes is None else operator.index(num_nodes))
    if not isinstance(known, dict) or len(known) != 1:
        raise ValueError(f"with HeteroData, known is a dict with one of its node types as key: {graph.node_types}")
    ((kind, nodes),) = known.items()
    negatives = negatives[kind] if isinstance(negatives, dict) else negatives
    return {kind: _labels(nodes, negatives, num_nodes or count_nodes(graph, kind))}


def _size(given: dict[str, Any], known: Any) -> int:
    """From whatever has a row for each node, or else from the largest id of an edge."""
    graph, known = given["graph"], as_tensor(known, "known")
    by_node = given["x"], given["node_type"], known if known.dtype == torch.bool else None
    for rows in (part for part in by_node if part is not None):
        return rows.shape[0] if hasattr(rows, "shape") else len(rows)
    return graph.num_nodes if isinstance(graph, Graph) else stated_size(graph) or read_arcs(graph).num_nodes or 0


def _labels(known: Any, negatives: Any, size: int) -> torch.Tensor:
    cpu = torch.device("cpu")
    if not 0 <= size <= MAX_NODES or (size > 1 << 24 and 64 * size > memory.available(cpu)):
        raise ValueError(f"{size:,} nodes are out of range, or too many for memory; for ids of your own use rank_table")
    positive, negative = (
        read_mask([] if nodes is None else nodes, name, size, cpu)
        for name, nodes in (("known", known), ("negatives", negatives))
    )
    if not positive.any():
        raise ValueError("known holds no node: a ranking starts from at least one positive")
    if len(both := (positive & negative).nonzero()):
        raise ValueError(f"node {int(both[0])} is in both known and negatives")
    return 2 * positive + negative - 1

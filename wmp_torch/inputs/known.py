"""The known nodes of a ranking, as labels: 1 for a positive, 0 for a negative and −1 for the rest."""

import operator
from typing import Any

import torch

from wmp_torch.graph import Graph
from wmp_torch.graph.formats import MAX_NODES, as_tensor, read_arcs, stated_size
from wmp_torch.inputs.aligned import align, index_of
from wmp_torch.inputs.checked import read_mask
from wmp_torch.inputs.hetero import count_nodes, is_hetero, labelled_type
from wmp_torch.native import memory


def with_known(given: dict[str, Any], known: Any, negatives: Any, num_nodes: int | None) -> tuple[dict[str, Any], Any]:
    """`given` with labels, and in their order; and the index of `known`, if that is a pandas Series of flags."""
    graph = given["graph"]
    kind = labelled_type(graph, known, "known") if is_hetero(graph) else None
    if kind is not None:
        known = known[kind]
        negatives = negatives[kind] if isinstance(negatives, dict) else negatives
    by_type = kind is not None and isinstance(given["x"], dict)
    x = given["x"].get(kind) if by_type else given["x"]
    rows = {"known": known, "x": x, "negatives": negatives, "node_type": given["node_type"]}
    aligned = align(rows, has_graph=graph is not None)
    rows |= aligned

    given = given | {"node_type": rows["node_type"]}
    if "x" in aligned:
        given["x"] = given["x"] | {kind: rows["x"]} if by_type else rows["x"]
    if num_nodes is None:
        flags = known if as_tensor(known, "known").dtype == torch.bool else None
        num_nodes = count_rows(given, flags) if kind is None else count_nodes(graph, kind)
    labels = _labels(known, rows["negatives"], operator.index(num_nodes))
    given["labels"] = labels if kind is None else {kind: labels}
    return given, index_of(aligned.get("known"))


def count_rows(given: dict[str, Any], other: Any) -> int:
    """From whatever has a row for each node, as any `other` has, or else from the largest id of an edge."""
    graph = given["graph"]
    by_node = given["x"], given["node_type"], other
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

"""The known nodes of a ranking, as labels: 1 for a positive, 0 for a negative and −1 for the rest."""

import operator
from typing import Any

import torch
from torch import Tensor

from wmp_torch.fit.problem import Problem
from wmp_torch.graph import Graph
from wmp_torch.graph.formats import MAX_NODES, as_tensor, read_arcs, stated_size
from wmp_torch.inputs.aligned import align, index_of
from wmp_torch.inputs.call import Call, read_call
from wmp_torch.inputs.checked import read_mask
from wmp_torch.inputs.hetero import count_nodes, is_hetero, labelled_type
from wmp_torch.native import memory

_UNUSED = dict.fromkeys(("mask", "val_mask", "guesses"))


def read_ranking_call(
    given: dict[str, Any], known: Any, negatives: Any, weights: Any, num_nodes: int | None, device: Any, **own: Any
) -> tuple[Call, Tensor | None, Any]:
    """With any weights by node, and the index of `known` if it has flags. Its `own` settings are backend and seed."""
    given, weights, index = _with_known(given | _UNUSED, known, negatives, weights, num_nodes)
    settings: dict[str, Any] = dict.fromkeys(("delta", "num_classes", "class_shares", "model", "depth"))
    return read_call(given, settings | own | {"class_range": (0, 1)}, device), weights, index


def count_listed(problem: Problem) -> int:
    if not (listed := int(problem.unlabelled.count_nonzero())):
        raise ValueError("every node is known already, so there is nothing to rank")
    return listed


def _with_known(
    given: dict[str, Any], known: Any, negatives: Any, weights: Any, num_nodes: int | None
) -> tuple[dict[str, Any], Tensor | None, Any]:
    """`given` with labels and in their order, the weights, and the index."""
    graph = given["graph"]
    kind = labelled_type(graph, known, "known") if is_hetero(graph) else None
    if kind is not None:
        known = known[kind]
        negatives = negatives[kind] if isinstance(negatives, dict) else negatives
        weights = weights.get(kind, weights) if isinstance(weights, dict) else weights
    by_type = kind is not None and isinstance(given["x"], dict)
    x = given["x"].get(kind) if by_type else given["x"]
    rows = {"known": known, "x": x, "negatives": negatives, "node_type": given["node_type"]}
    are_flags = as_tensor(known, "known").dtype == torch.bool
    if are_flags:
        rows["weights"] = weights
    aligned = align(rows, has_graph=graph is not None)
    rows |= aligned

    given = given | {"node_type": rows["node_type"]}
    if "x" in aligned:
        given["x"] = given["x"] | {kind: rows["x"]} if by_type else rows["x"]
    if num_nodes is None:
        num_nodes = count_rows(given, known if are_flags else None) if kind is None else count_nodes(graph, kind)
    labels = _labels(known, rows["negatives"], operator.index(num_nodes))
    given["labels"] = labels if kind is None else {kind: labels}
    if weights is not None:
        weights = _weights(rows.get("weights", weights), known, labels == 1)
    return given, weights, index_of(aligned.get("known"))


def count_rows(given: dict[str, Any], other: Any) -> int:
    """From whatever has a row for each node, as any `other` has, or else from the largest id of an edge."""
    graph = given["graph"]
    by_node = given["x"], given["node_type"], other
    for rows in (part for part in by_node if part is not None):
        return rows.shape[0] if hasattr(rows, "shape") else len(rows)
    return graph.num_nodes if isinstance(graph, Graph) else stated_size(graph) or read_arcs(graph).num_nodes or 0


def _labels(known: Any, negatives: Any, size: int) -> Tensor:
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


def _weights(weights: Any, known: Any, positive: Tensor) -> Tensor:
    """[n] float64. Beside flags, only those of the positives are read."""
    if isinstance(weights, dict):
        raise TypeError("weights is a dict: pass list(weights) as known, and list(weights.values()) as weights")
    weights = as_tensor(weights, "weights").cpu().double()
    nodes = as_tensor(known, "known").cpu().reshape(-1)
    if weights.shape not in ((len(nodes),), (len(nodes), 1)):
        raise ValueError(f"weights must have one entry for each of known, [{len(nodes)}], got {list(weights.shape)}")
    weights = weights.reshape(-1)
    if nodes.dtype == torch.bool:
        weights = weights[positive]
        nodes = positive.nonzero()[:, 0]
    if len(wrong := (~((weights > 0) & weights.isfinite())).nonzero()[:, 0]):
        cause = f"node {int(nodes[wrong[0]])} has the weight {float(weights[wrong[0]])}"
        raise ValueError(f"{cause}, and weights are finite and above 0: leave it out of known, or put it in negatives")
    by_node = weights.new_zeros(len(positive)).index_copy_(0, nodes.long(), weights)
    if len(clash := nodes[by_node[nodes.long()] != weights]):
        raise ValueError(f"node {int(clash[0])} is in known twice, with two weights: keep one")
    return by_node

"""Nodes that link alike are alike: ridge regression on the rows of the adjacency matrix.

With R the rows of (A + I)(1 + D)^(−1/4) at unit length, the scores are R R_Lᵀ (R_L R_Lᵀ + γI)⁻¹ Y for the labels L.
A flow counts every path to a label. This finds which neighbours tell classes apart, and discounts repeated news.
"""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.columns.surroundings import degree_in
from wmp_torch.fit.context import Context
from wmp_torch.fit.sources.degrees import per_share
from wmp_torch.fit.terms import Finding, from_tables
from wmp_torch.fit.workspace import Workspace
from wmp_torch.graph import Graph
from wmp_torch.graph.edge_types import Relation
from wmp_torch.native import memory

_PENALTY = 0.5
_ITERATIONS = 3
_ITERATIONS_BY_RELATION = 6
# With fewer labelled neighbours for each node, few labels share any, and the flow's second step says the same.
_LABELLED_NEIGHBOURS = 0.5
# So few relations each get a regression of their own.
_FEW_RELATIONS = 4


class Design(NamedTuple):
    """R holds the `relations` side by side, each with a `loop` of this weight at every node.

    Attributes:
        rarities: for each relation [n, 1], the square of a column's scale.
        unit: [n, 1], which brings a row to length 1.
    """

    relations: list[Relation]
    loop: int
    rarities: list[Tensor]
    unit: Tensor


_of_whole_graph: WeakKeyDictionary[Graph, dict[str, Design]] = WeakKeyDictionary()


class Lanes(NamedTuple):
    """What several runs regress on, side by side.

    Attributes:
        nodes: the rows of the labels.
        seen, centred: [labels, runs · span]: 1 where a run sees a label, and there the label less the mean of those.
        has_blind: whether a run is blind to any. The scores of such a label are then that run's.
    """

    nodes: Tensor
    seen: Tensor
    centred: Tensor
    has_blind: bool


def find(context: Context) -> Finding | None:
    work = context.work
    is_shared = context.plan.flows.plain and work.learned("labels share neighbours", _labels_share_neighbours, context)
    if not is_shared and not work.graph.relations:
        return None
    lanes = _lanes(context)
    tables = {"shared neighbours": in_whole_graph(work, lanes, per_share(context))} if is_shared else {}
    for number, table in enumerate(by_relation(work, lanes, np.full(context.plan.size.span, 4, np.float32))):
        tables[f"shared in relation {number}"] = table
    return from_tables(context, tables, prior=(0.1, 0.6))


def in_whole_graph(work: Workspace, lanes: Lanes, class_scale: np.ndarray, penalty: float = _PENALTY) -> Tensor:
    """[n, span], the scores times `class_scale` [span]."""
    graph = work.graph
    designs = _of_whole_graph.setdefault(graph, {})
    if work.backend not in designs:
        designs[work.backend] = _design(work, [Relation(graph.arcs, graph.arcs)], loop=1)
    return _regress(work, designs[work.backend], lanes, class_scale, penalty, _ITERATIONS)


def by_relation(work: Workspace, lanes: Lanes, class_scale: np.ndarray, penalty: float = _PENALTY) -> Iterator[Tensor]:
    """The same for each relation, or for all of them side by side."""
    relations = work.graph.relations
    for group in [[relation] for relation in relations] if len(relations) <= _FEW_RELATIONS else [relations]:
        yield _regress(work, _design(work, group, loop=0), lanes, class_scale, penalty, _ITERATIONS_BY_RELATION)


def _labels_share_neighbours(context: Context) -> bool:
    profile = context.profile
    return context.plan.size.labels * profile.mean_degree > _LABELLED_NEIGHBOURS * profile.linked


def _design(work: Workspace, relations: list[Relation], loop: int) -> Design:
    rarities = [degree_in(work, relation.reverse).add(1).rsqrt_() for relation in relations]
    squares = torch.zeros_like(rarities[0])
    for rarity, relation in zip(rarities, relations, strict=True):
        squares += work.neighbour_sum(rarity, relation.arcs.squared()) + loop * rarity
    return Design(relations, loop, rarities, squares.clamp_(min=1e-6).rsqrt_())


def _lanes(context: Context) -> Lanes:
    plan = context.plan
    k = plan.size.classes
    one_hot = np.eye(k, plan.size.span, dtype=np.float32)
    counts = np.tile(plan.counts, (plan.runs, 1))
    if not plan.size.validation_labels:
        np.subtract.at(counts, (plan.blind_runs[: len(plan.held.labels)], plan.held.labels), 1)
    means = (counts / np.maximum(counts.sum(1, keepdims=True), 1)).astype(np.float32) @ one_hot
    by_class = context.work.tensor((one_hot[:, None] - means).reshape(k, -1))
    by_fold = context.work.tensor(plan.shown().repeat(plan.size.span, axis=1))
    seen = by_fold.index_select(0, context.label_fold)
    return Lanes(context.nodes, seen, by_class.index_select(0, context.labels).mul_(seen), len(plan.blind_nodes) > 0)


def _regress(
    work: Workspace, design: Design, lanes: Lanes, class_scale: np.ndarray, penalty: float, iterations: int
) -> Tensor:
    """By conjugate gradients for all runs at once. Vectors are [labels, runs · span]."""
    seen = lanes.seen
    span = len(class_scale)
    runs = seen.shape[1] // span
    blocks = [work.submatrix(relation, lanes.nodes, design.loop) for relation in design.relations]
    scale = design.unit[lanes.nodes] * seen
    same_run = work.tensor(np.eye(runs, dtype=np.float32).repeat(span, 0).repeat(span, 1))
    tiny = work.tensor(np.full(1, 1e-20, np.float32))
    primals = [memory.empty((work.graph.num_nodes, seen.shape[1]), seen.dtype, seen.device) for _ in blocks]
    scratch = torch.empty_like(seen)

    def there_and_back(dual: Tensor) -> Tensor:
        """R_L R_Lᵀ·dual before the rows are scaled. Leaves R_Lᵀ·dual in `primals`, its columns scaled once more."""
        scaled = torch.mul(dual, scale, out=scratch)
        products = [
            block.times(block.transposed_times(scaled, primal).mul_(rarity))
            for block, primal, rarity in zip(blocks, primals, design.rarities, strict=True)
        ]
        return sum(products[1:], products[0])

    def dot(left: Tensor, right: Tensor) -> Tensor:
        return torch.addmv(tiny, same_run, work.total(torch.mul(left, right, out=scratch).sum(0)))

    direction = residual = lanes.centred
    dual = torch.zeros_like(residual)
    size = dot(residual, residual)
    for remaining in reversed(range(iterations)):
        image = there_and_back(direction).mul_(scale).add_(direction, alpha=penalty)
        step = size / dot(direction, image)
        dual.addcmul_(step, direction)
        if remaining:
            residual = torch.addcmul(residual, step, image, value=-1, out=image)
            before = size
            size = dot(residual, residual)
            direction = torch.addcmul(residual, size / before, direction)

    # Only the labels need each run by itself, so the pass over all arcs takes the runs' mean.
    by_run = there_and_back(dual)
    to_classes = np.tile(np.diag(class_scale), (runs, 1))
    mean = work.tensor(to_classes / np.float32(runs))
    parts = []
    for primal, relation in zip(primals, design.relations, strict=True):
        primal = primal @ mean
        parts.append(work.neighbour_sum(primal, relation.arcs).add_(primal, alpha=design.loop))
    scores = sum(parts[1:], parts[0])
    if lanes.has_blind:
        by_blind_run = torch.addcmul(by_run, by_run, seen, value=-1, out=scratch)
        scores.index_copy_(0, lanes.nodes, by_blind_run @ work.tensor(to_classes))
    return scores.mul_(design.unit)

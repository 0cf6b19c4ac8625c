"""Counts of labelled pairs at the ends of non-backtracking walks. In a block model they follow the powers of K."""

from collections import deque
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.engine.walks import walk_sums
from wmp_torch.fit.folds import is_large, uniform
from wmp_torch.graph import Graph
from wmp_torch.problem import Problem

_LENGTHS = range(4, 7)
# On a large graph, walks grow no longer than it takes to expect this many pairs for each class.
_ENOUGH_PAIRS = 2000
_SAMPLED_NODES = 20_000
# Closed walks of length 3 and 4 for each arc, below which a graph looks like a tree.
_FEW_CYCLES = 0.3


class Walks(NamedTuple):
    """Pairs within a group are left out, because a walk that returns to its start would count as one.

    Attributes:
        excess: [lengths, groups, k, groups, k], the pairs found less those that the degrees alone would give.
        expected: [lengths, groups, groups], the latter, summed over classes.
        branching: the factor by which the number of walks grows with their length.
        lean: from 1, where long walks stay on their side of the graph, to −1, where they alternate.
        tree_like: whether short cycles are rare.
    """

    excess: np.ndarray
    expected: np.ndarray
    branching: float
    lean: float
    tree_like: bool


def count_walks(problem: Problem, nodes: Tensor, labels: Tensor, group: Tensor, groups: int, strength: float) -> Walks:
    """`strength` is what all the labels are worth, as a number of trusted ones. Weights are ignored."""
    graph, k = problem.graph, problem.num_classes
    sources, cell = (groups - 1) * k, group * k + labels
    rows = torch.arange(graph.num_nodes, device=graph.device)
    # Beside the labels: ones, which count all walks, and random signs, whose return estimates the closed ones.
    start = torch.zeros(graph.num_nodes, sources + 2, dtype=torch.float32, device=graph.device)
    start[nodes, cell.clamp(max=sources)] = 1
    start[:, -2] = 1
    start[:, -1] = signs = (uniform(graph, rows, 0) < 0.5).float().mul_(2).sub_(1)
    stride = max(1, graph.all_nodes // _SAMPLED_NODES)
    sampled = slice(-graph.first_node % stride, None, stride)

    found, totals, latest = [], [], deque[Tensor](maxlen=2)
    for walks in islice(walk_sums(graph, start, problem.backend), 1, _longest(graph, k, strength) + 1):
        latest.append(walks[sampled])
        ends = walks.new_zeros(groups * k, sources + 2, dtype=torch.float64)
        found.append(ends.index_put_((cell,), walks[nodes].double(), accumulate=True))
        totals.append(torch.stack([walks[:, -2].sum(dtype=torch.float64), (walks[:, -1] * signs).sum().double()]))
    pairs, (every, closed) = graph.total(torch.stack(found)).cpu().numpy(), graph.total(torch.stack(totals)).T.tolist()

    ends_of = pairs[:, :, -2].clip(min=0)
    expected = ends_of[:, :, None] * ends_of[:, None, :] / np.maximum(every, 1)[:, None, None]
    excess = -expected
    excess[:, :, :sources] += pairs[:, :, :sources]
    shape, later = (len(pairs), groups, k, groups, k), np.tri(groups, k=-1)
    excess = excess.reshape(shape) * later[:, None, :, None]
    between = expected.reshape(shape).sum((2, 4)) * later
    branching = (max(every[-1], 0) / max(every[-3], 1)) ** 0.5
    # Walks that cannot branch only go round, and where they happen to be says nothing.
    lean = _lean(graph, torch.stack(list(latest)), graph.degree[sampled, None].double(), k)
    return Walks(
        excess + excess.transpose(0, 3, 4, 1, 2),
        between + between.transpose(0, 2, 1),
        branching,
        1 + (lean - 1) * min(max(2 * branching - 2, 0), 1),
        closed[2] + closed[3] < _FEW_CYCLES * graph.all_arcs,
    )


def _longest(graph: Graph, k: int, strength: float) -> int:
    degree = graph.all_arcs / graph.all_nodes
    for length in _LENGTHS if is_large(graph) else ():
        if strength**2 / 4 * degree**length / graph.all_nodes >= _ENOUGH_PAIRS * k:
            return length
    return _LENGTHS[-1]


def _lean(graph: Graph, walks: Tensor, degree: Tensor, k: int) -> float:
    """The cosine between the classes' walks at two lengths in a row [2, n, columns], less what all walks share."""
    walks = walks.double() * degree.clamp(min=1).rsqrt()
    by_class, every = walks[..., :-2].unflatten(2, (-1, k)).sum(2), walks[..., -2:-1]
    along = graph.total((torch.cat([by_class, every], dim=2) * every).sum(1, keepdim=True))
    rest = by_class - every * (along[..., :-1] / along[..., -1:].clamp(min=1e-30))
    short, long = rest.square().sum(2)
    sums = [(rest[0] * rest[1]).sum(), (short * long).sqrt().sum(), short.sum(), long.sum()]
    product, overlap, *squares = graph.total(torch.stack(sums)).tolist()
    scale = (squares[0] * squares[1]) ** 0.5 + 1e-9
    # Walks that never meet say nothing, and then like classes are taken to be neighbours.
    return product / scale + (1 - overlap / scale) ** 4

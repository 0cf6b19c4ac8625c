"""Counts of labelled pairs at the ends of non-backtracking walks. In a block model they follow the powers of K."""

from collections import deque
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.engine.walks import walk_sums
from wmp_torch.fit.folds import is_large
from wmp_torch.fit.problem import Problem
from wmp_torch.graph import Graph

_LENGTHS, _TREE_LENGTH = range(3, 7), 10
# On a large graph, walks grow no longer than it takes to expect this many pairs for each class.
_ENOUGH_PAIRS = 250
_SAMPLED_NODES = 5000
# Closed walks of length 3 and 4 for each arc, below which a graph looks like a tree.
_FEW_CYCLES, _EXCESS_CYCLES = 0.3, 1.3
# In a smaller graph that count is mostly noise.
_TREE_NODES = 1000


class Walks(NamedTuple):
    """Pairs within a group are left out, because a walk that returns to its start would count as one.

    Attributes:
        excess: [lengths, groups, k, groups, k], the pairs found less those that the degrees alone would give.
        expected: [lengths, groups, groups], the latter, summed over classes.
        branching: the factor by which the number of walks grows with their length.
        lean: from 1, where long walks stay on their side of the graph, to −1, where they alternate.
        closed: [2], a cautious count of closed walks of length 3 and of length 4.
        tree_like: whether short cycles are rare.
    """

    excess: np.ndarray
    expected: np.ndarray
    branching: float
    lean: float
    closed: np.ndarray
    tree_like: bool

    def clustered(self, theta: np.ndarray) -> bool:
        """Whether short cycles are common, and commoner than in a block model with these θ."""
        length = np.array([[3], [4]])
        explained = self.branching ** length[:, 0] * (1 + (abs(theta) ** length).sum(1))
        return not self.tree_like and bool((self.closed > _EXCESS_CYCLES * explained).any())


def count_walks(problem: Problem, nodes: Tensor, labels: Tensor, group: Tensor, groups: int, strength: float) -> Walks:
    """`strength` is what all the labels are worth, as a number of trusted ones. Weights are ignored."""
    graph, k = problem.graph, problem.num_classes
    sources, cell = (groups - 1) * k, group * k + labels
    # Beside the labels: ones, which count all walks, and random signs, whose return estimates the closed ones.
    start = torch.zeros(graph.num_nodes, sources + 2, dtype=torch.float32, device=graph.device)
    start[nodes, cell.clamp(max=sources)] = 1
    start[:, -2] = 1
    start[:, -1] = _signs(graph)
    stride = max(1, graph.all_nodes // _SAMPLED_NODES)
    sampled = slice(-graph.first_node % stride, None, stride)

    longer, probes = islice(walk_sums(graph, start, problem.backend), 1, None), []
    found, every, latest = [], [], deque[Tensor](maxlen=2)

    def walk_on(steps: int) -> None:
        for walks in islice(longer, steps):
            latest.append(walks[sampled])
            found.append(walks.index_select(0, nodes))
            every.append(walks[:, -2].sum())
            probes.extend([walks[:, -1].contiguous()] if len(every) <= 2 else [])

    walk_on(_longest(graph, k, strength))
    meetings = [*((probe * probes[1]).sum() for probe in probes), every[1]]
    triangles, squares, single = graph.total(torch.stack(meetings).double()).tolist()
    closed = np.array([triangles, squares - single])
    tree_like = graph.all_nodes >= _TREE_NODES and closed.sum() < _FEW_CYCLES * graph.all_arcs
    if tree_like and not is_large(graph):
        # Near the threshold the signal outgrows the noise slowly, and here there are no cycles to bend it.
        walk_on(_TREE_LENGTH - len(found))
    ends = start.new_zeros(len(found), groups * k, sources + 2, dtype=torch.float64)
    ends.transpose(0, 1).index_put_((cell,), torch.stack(found, dim=1).double(), accumulate=True)
    pairs, counts = graph.total(ends).cpu().numpy(), graph.total(torch.stack(every).double()).tolist()

    ends_of = pairs[:, :, -2].clip(min=0)
    expected = ends_of[:, :, None] * ends_of[:, None, :] / np.maximum(counts, 1)[:, None, None]
    excess = -expected
    excess[:, :, :sources] += pairs[:, :, :sources]
    shape, later = (len(pairs), groups, k, groups, k), np.tri(groups, k=-1)
    excess = excess.reshape(shape) * later[:, None, :, None]
    between = expected.reshape(shape).sum((2, 4)) * later
    branching = (max(counts[-1], 0) / max(counts[-3], 1)) ** 0.5
    # Walks that cannot branch only go round, and where they happen to be says nothing.
    lean = _lean(graph, torch.stack(list(latest)), graph.degree[sampled, None].double(), k)
    noise = np.sqrt(2 * max(counts[2], 0) * np.array([1, branching]))
    return Walks(
        excess + excess.transpose(0, 3, 4, 1, 2),
        between + between.transpose(0, 2, 1),
        branching,
        1 + (lean - 1) * min(max(2 * branching - 2, 0), 1),
        closed - 2 * noise,
        tree_like,
    )


def _signs(graph: Graph) -> Tensor:
    """±1 for each node, from the top bit of a multiple of its id's square."""
    ids = torch.arange(graph.first_node, graph.first_node + graph.num_nodes, device=graph.device)
    return ids.mul_(ids).mul_(-0x61C8864680B583EB).bitwise_right_shift_(63).bitwise_or_(1)


def _longest(graph: Graph, k: int, strength: float) -> int:
    degree = graph.all_arcs / graph.all_nodes
    for length in _LENGTHS if is_large(graph) else ():
        if strength**2 / 4 * degree**length / graph.all_nodes >= _ENOUGH_PAIRS * k:
            return length
    return _LENGTHS[-1]


def _lean(graph: Graph, walks: Tensor, degree: Tensor, k: int) -> float:
    """The cosine between the classes' walks at two lengths in a row [2, n, columns], less what all walks share."""
    column = torch.arange(walks.shape[2] - 2, device=walks.device) % k
    merge = torch.nn.functional.one_hot(torch.cat([column, column.new_tensor([k, k + 1])]))[:, :-1].double()
    merged = (merge.T @ walks.double().mT).mul_(degree.clamp(min=1).rsqrt().T)
    by_class, every = merged[:, :-1], merged[:, -1:]
    along = graph.total(merged @ every.mT)
    rest = by_class - every * (along[:, :-1] / along[:, -1:].clamp(min=1e-30))
    short, long = rest.square().sum(1)
    sums = [(rest[0] * rest[1]).sum(), (short * long).sqrt().sum(), short.sum(), long.sum()]
    product, overlap, *squares = graph.total(torch.stack(sums)).tolist()
    scale = (squares[0] * squares[1]) ** 0.5 + 1e-9
    # Walks that never meet say nothing, and then like classes are taken to be neighbours.
    return product / scale + (1 - overlap / scale) ** 4

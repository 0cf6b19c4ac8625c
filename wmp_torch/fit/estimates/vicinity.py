"""The graph as the labels see it: their walks of one and two steps, listed one by one, within a budget."""

from typing import NamedTuple

import numpy as np
import torch

from wmp_torch.fit.folds import owned
from wmp_torch.graph import Graph
from wmp_torch.graph.arcs import expand_ranges

# A walk leaves a hub by this many arcs at most.
_MOST_ARCS = 1500
# Enough walks to tell a tree from a graph with short cycles, from so many labels at most.
_SHAPE_WALKS, _SHAPE_LABELS = 8000, 48
# Near hubs one label can use up those walks. Before a graph passes for a tree, so many labels get up to so many walks.
_TREE_LABELS, _TREE_WALKS = 24, 200_000
# A graph is half taken for a tree where this share of a label's short walks meet.
TREE_MEETING = 0.04
# An arc this light carries too little to close a cycle.
_LIGHT = 0.03
# In a block model walks meet 1 + Σθ⁴ times as often as by chance, which is seldom more than this.
_RANDOM_MEETINGS = 2.2


class Walks(NamedTuple):
    """Non-backtracking walks of one length, on the host.

    Attributes:
        starts: they begin at the first so many of the nodes that were asked for.
        start, end: [walks], the place of the first node among those, and the id of the last.
        weights: [steps, walks].
    """

    starts: int
    start: np.ndarray
    end: np.ndarray
    weights: np.ndarray


def short_walks(graph: Graph, nodes: np.ndarray, budget: int, lightest: float = 0.0) -> tuple[Walks, Walks]:
    """Of one step and of two, each from as many of `nodes` as `budget` walks allow."""
    rows, places = owned(graph, nodes)
    # Each walk carries its start's place, its start, and its weights.
    carried = torch.stack([places, rows + graph.first_node], dim=1).double()
    found: list[Walks] = []
    for length in (1, 2):
        first, start = graph.rowptr[rows], carried[:, 0].long()
        degree = (graph.rowptr[rows + 1] - first).clamp_(max=_MOST_ARCS)
        sizes = graph.total(degree.new_zeros(found[0].starts if found else len(nodes)).index_add_(0, start, degree))
        starts = int((sizes.cumsum(0) <= budget).sum())
        slots, walk = expand_ranges(first, first + degree * (start < starts))
        rows = graph.col[slots].long()
        weight = carried.new_ones(len(slots)) if graph.weight is None else graph.weight[slots]
        carried, end = torch.cat([carried[walk], weight[:, None]], dim=1), graph.ids(rows)
        kept = ((end != carried[:, 1]) & (weight >= lightest)).nonzero()[:, 0]
        listed = graph.gather(torch.cat([carried, end[:, None]], dim=1)[kept]).cpu().numpy().T
        found.append(Walks(starts, listed[0].astype(np.int64), listed[-1].astype(np.int64), listed[2:-1]))
        if length == 1:
            rows, carried = graph.deliver(rows[kept], carried[kept])
    return found[0], found[1]


class Vicinity(NamedTuple):
    """
    Attributes:
        branching: λ, the median over labels of their two-step walks for each one-step walk.
        meeting: the mean over labels of the share of those walks that end where another does.
        by_chance: near 1 where walks meet little more often than in a random graph of this many nodes, and else near 0.
    """

    branching: float
    meeting: float
    by_chance: float


def look_around(graph: Graph, nodes: np.ndarray, population: int) -> Vicinity:
    """Each label has a bounded say, so no clique or hub can move the answer."""
    one, two = short_walks(graph, nodes[:_SHAPE_LABELS], _SHAPE_WALKS, _LIGHT)
    found = _measured(one, two, population)
    if found.meeting < 2 * TREE_MEETING and two.starts < min(len(nodes), _TREE_LABELS):
        found = _measured(*short_walks(graph, nodes[:_TREE_LABELS], _TREE_WALKS, _LIGHT), population)
    return found


def _measured(one: Walks, two: Walks, population: int) -> Vicinity:
    start, end = np.concatenate([one.start, two.start]), np.concatenate([one.end, two.end])
    weight = np.concatenate([one.weights[0], two.weights.prod(0)])
    near, every = (np.bincount(start[:stop], weight[:stop], one.starts)[: two.starts] for stop in (len(one.end), None))
    if not (linked := near > 0).any():
        return Vicinity(max(len(one.end) / max(one.starts, 1), 1), 1.0, 0.0)
    pair = np.unique(start << 32 | end, return_inverse=True)[1]
    others = np.bincount(pair, weight)[pair] - weight
    meeting, meetings = (
        np.bincount(start, weight * part, one.starts)[: two.starts][linked] / every[linked]
        for part in (others.clip(max=1), others)
    )
    excess = np.minimum(meetings * population / every[linked], 100).mean() / _RANDOM_MEETINGS
    return Vicinity(float(np.median(every[linked] / near[linked] - 1)), meeting.mean(), 1 / (1 + excess**8))

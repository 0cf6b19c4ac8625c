"""The walks of one and two steps from some nodes, listed one by one, within a budget."""

from typing import NamedTuple

import numpy as np
import torch

from wmp_torch.graph import Graph
from wmp_torch.graph.arcs import expand_ranges

# A walk leaves a hub by this many arcs at most.
_MOST_ARCS = 1500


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
    rows, places = graph.owned(nodes)
    # Each walk carries its start's place, its start, and its weights.
    carried = torch.stack([places, rows + graph.first_node], dim=1).double()
    found: list[Walks] = []
    for length in (1, 2):
        first = graph.rowptr[rows]
        start = carried[:, 0].long()
        degree = (graph.rowptr[rows + 1] - first).clamp_(max=_MOST_ARCS)
        sizes = graph.total(degree.new_zeros(found[0].starts if found else len(nodes)).index_add_(0, start, degree))
        starts = int((sizes.cumsum(0) <= budget).sum())
        slots, walk = expand_ranges(first, first + degree * (start < starts))
        rows = graph.col[slots].long()
        weight = carried.new_ones(len(slots)) if graph.weight is None else graph.weight[slots]
        carried = torch.cat([carried[walk], weight[:, None]], dim=1)
        end = graph.ids(rows)
        kept = ((end != carried[:, 1]) & (weight >= lightest)).nonzero()[:, 0]
        listed = graph.gather(torch.cat([carried, end[:, None]], dim=1)[kept]).cpu().numpy().T
        found.append(Walks(starts, listed[0].astype(np.int64), listed[-1].astype(np.int64), listed[2:-1]))
        if length == 1:
            rows, carried = graph.deliver(rows[kept], carried[kept])
    return found[0], found[1]

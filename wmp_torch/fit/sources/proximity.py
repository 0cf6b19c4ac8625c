"""For a ranking: how densely walks from the positives alone cover a node and its neighbours.

The walks restart as in personalised PageRank, and their density is taken for each edge, so that hubs get no more. The
mean of its logarithm around a node is high only where all of its neighbourhood is near the positives.
"""

import torch

from wmp_torch.fit.context import Context
from wmp_torch.fit.terms import Finding, from_tables

_ALPHA = 0.95
# Densities below this share of the mean say little.
_FAINT = 0.1
_SMOOTHING = 0.65
_SMOOTHING_STEPS = 3


def find(context: Context) -> Finding | None:
    if context.problem.background is None:
        return None
    work = context.work
    nodes = context.nodes
    degree = work.graph.strength.clamp(min=1e-6)
    # A positive with many edges says more, though less for each.
    starts = context.seen(extra_run=True) * (context.labels * degree[nodes].clamp(min=1).rsqrt())[:, None]
    own = starts.new_zeros(len(degree), starts.shape[1]).index_copy_(0, nodes, starts)
    onward = _ALPHA / degree
    density = work.diffuse(own / onward[:, None], onward, context.plan.size.between(8, 20))
    logs = (density / (degree @ density * (_FAINT / degree.sum()) + 1e-30)).log1p_()
    smoothed = logs
    for _ in range(_SMOOTHING_STEPS):
        smoothed = work.neighbour_sum(smoothed).div_(degree[:, None]).lerp_(logs, 1 - _SMOOTHING)

    tables = {}
    positives = nodes[context.labels == 1]
    # The background is no part of these walks, so only positives are read from their blind runs.
    runs = context.plan.fold[positives].long().clamp_(max=logs.shape[1] - 1)
    for name, by_run in {"proximity": smoothed, "density": logs}.items():
        # From one typical node for all runs. A zero of a blind run's own would give its held-out positives away.
        by_run = by_run - by_run[:, -1].mean()
        scores = by_run[:, -1].index_copy(0, positives, by_run[positives, runs])
        tables[name] = torch.stack([torch.zeros_like(scores), scores], dim=1)
    return from_tables(context, tables)

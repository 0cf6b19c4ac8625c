"""The terms that a ranking takes from links alone: walks from the known nodes, and degrees.

The walks restart as in personalised PageRank. Their density is taken for each edge, so that hubs get no more, and over
its mean. The mean of its logarithm around a node is high only where all of its neighbourhood is near the positives.
"""

import torch
from torch import Tensor

from wmp_torch.engine.backends.damping import Damping
from wmp_torch.fit.plan import Size
from wmp_torch.fit.positives.known import ALL, NEGATIVES, Known
from wmp_torch.fit.workspace import Workspace
from wmp_torch.graph import Graph

ALPHA = 0.95
# A density counts from about this share of the mean on.
_FAINT = 0.1
_SMOOTHING_STEPS = 4

NEAR = ("one step", "two steps", "density", "visits", *(f"smoothed {steps}" for steps in range(_SMOOTHING_STEPS + 1)))
DEGREES = ("degree", "neighbours' degrees", "like in degree", "like in neighbours' degrees", "unlinked")
CLEARED = ("one step from negatives", "density of negatives", "smoothed negatives")
TERMS = (*NEAR, *DEGREES, *CLEARED)


def steps_on(graph: Graph) -> int:
    return Size(graph.num_nodes, graph.num_arcs, classes=2, labels=0).between(8, 12)


def start_scale(graph: Graph) -> Tensor:
    """[n], the density that a walk starts with. A node with many edges says more, though less for each."""
    return graph.strength.clamp(min=1).rsqrt_()


def link_terms(work: Workspace, known: Known) -> Tensor:
    """[terms, n]. A positive's are those of the walks that are blind to it."""
    graph = work.graph
    strength = graph.strength.clamp(min=1e-12)
    one_step, two_steps, density = _walk(work, known, strength)
    degree = graph.degree.clamp_(min=1).float()
    visits = known.out_of_fold(density) * degree / (degree * (graph.strength > 0)).sum().clamp(min=1)
    visits *= graph.strength.count_nonzero()
    near = torch.stack([*map(known.out_of_fold, (one_step, two_steps, density)), visits])
    cleared = torch.stack([one_step[:, NEGATIVES], density[:, NEGATIVES]])

    smoothed = [density.log1p_()]
    for _ in range(_SMOOTHING_STEPS):
        smoothed.append(work.neighbour_sum(smoothed[-1]).div_(strength[:, None]))

    own = degree.log_()
    around = work.neighbour_sum(own[:, None])[:, 0] / strength
    degrees = [own, around, _likeness(own, known), _likeness(around, known), (graph.strength == 0).float()]
    return torch.cat(
        [
            near.div_(_FAINT).log1p_(),
            torch.stack([*map(known.out_of_fold, smoothed), *degrees]),
            cleared.div_(_FAINT).log1p_(),
            smoothed[2][None, :, NEGATIVES],
        ]
    )


def _walk(work: Workspace, known: Known, strength: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each [n, lanes]: the density after one step, after two, and in all. Negatives are on the positives' scale."""
    start = known.lanes().mul_(start_scale(work.graph)[:, None])
    onward = ALPHA / strength
    first, second, density = readings = start.new_empty(3, *start.shape)
    damping = Damping(start / onward[:, None], onward)
    work.propagate(damping, 1, [(1, first), (2, second), (steps_on(work.graph), density)])
    readings *= onward[:, None]
    second.sub_(first).clamp_(min=0)
    density += start

    mean = work.graph.strength @ density / work.graph.strength.sum().clamp(min=1e-12)
    mean[NEGATIVES] = mean[ALL]
    # Where no walk starts from a node with edges, the density stays as it is.
    readings /= mean.masked_fill_(mean == 0, 1)
    return first, second, density


def _likeness(values: Tensor, known: Known) -> Tensor:
    """[n] from 0 to 1: how near each value is to the positives' mean, for their spread."""
    own = values[known.positives]
    total = known.seen.sum(0).clamp(min=1e-12)
    mean = own @ known.seen / total
    width = (own.square() @ known.seen / total - mean.square()).mul_(2).add_(0.3)
    distance = (values - mean[ALL]).square_().div_(width[ALL])
    distance[known.positives] = (own - mean[known.fold]).square_().div_(width[known.fold])
    return distance.add_(1).reciprocal_()

"""The terms that a ranking takes from links alone: walks from the known nodes, and degrees.

The walks restart as in personalised PageRank. Their density is taken for each edge, so that hubs get no more, and over
its mean. The mean of its logarithm around a node is high only where all of its neighbourhood is near the positives.
"""

import math

import torch
from torch import Tensor

from wmp_torch.engine.backends.damping import Damping
from wmp_torch.fit.plan import Size
from wmp_torch.fit.positives.known import ALL, LANES, NEGATIVES, Known
from wmp_torch.fit.workspace import Workspace
from wmp_torch.graph import Graph
from wmp_torch.native import memory

ALPHA = 0.95
# A density counts from about this share of the mean on.
_FAINT = 0.1
_SMOOTHING_STEPS = 4
_FEWEST_STEPS = 5
_MOST_STEPS = 12
# A walk takes the steps in which a tree of the graph's mean degree would grow by e to this power.
_GROWTH = 20

NEAR = ("one step", "two steps", "density", *(f"smoothed {steps}" for steps in range(_SMOOTHING_STEPS + 1)))
DEGREES = ("degree", "neighbours' degrees", "like in degree", "like in neighbours' degrees", "unlinked", "more visits")
CLEARED = ("one step from negatives", "density of negatives", "smoothed negatives")
TERMS = (*NEAR, *DEGREES, *CLEARED)


def steps_on(graph: Graph) -> int:
    """Fewer where walks spread fast, and on large graphs."""
    mean_degree = graph.num_arcs / max(int(graph.strength.count_nonzero()), 1)
    affordable = Size(graph.num_nodes, graph.num_arcs, classes=2, labels=0).between(_FEWEST_STEPS + 1, _MOST_STEPS)
    return min(max(round(_GROWTH / math.log(2 + mean_degree)), _FEWEST_STEPS), affordable)


def start_scale(strength: Tensor) -> Tensor:
    """The density that a walk starts with. A node with many edges says more, though less for each."""
    return strength.clamp(min=1).rsqrt_()


def link_terms(work: Workspace, known: Known) -> Tensor:
    """[terms, n]. A positive's are those of the walks that are blind to it."""
    graph = work.graph
    terms = memory.empty((len(TERMS), graph.num_nodes), torch.float32, graph.device)
    term = dict(zip(TERMS, terms, strict=True))
    inverse = graph.strength.clamp(min=1e-12).reciprocal_()
    onward = ALPHA * inverse
    first, second, density = _walk(work, known, onward)

    known.out_of_fold(first, term["one step"])
    known.out_of_fold(second, term["two steps"]).sub_(term["one step"]).clamp_(min=0)
    term["one step from negatives"].copy_(first[:, NEGATIVES])
    for name in ("one step", "two steps", "one step from negatives"):
        term[name].mul_(onward)
    known.out_of_fold(density, term["density"])
    term["density of negatives"].copy_(density[:, NEGATIVES])
    degree = graph.degree.clamp_(min=1).float()
    mean_degree = graph.num_arcs / graph.strength.count_nonzero().clamp(min=1)
    # PageRank itself counts visits, of which a node gets more with each edge.
    torch.mul(term["density"], degree / mean_degree.clamp(min=1), out=term["more visits"])
    for name in (*NEAR[:3], "more visits", *CLEARED[:2]):
        term[name].mul_(1 / _FAINT).log1p_()
    term["more visits"] -= term["density"]

    smoothed = density.log1p_()
    for steps in range(_SMOOTHING_STEPS + 1):
        if steps:
            smoothed = work.neighbour_sum(smoothed).mul_(inverse[:, None])
        known.out_of_fold(smoothed, term[f"smoothed {steps}"])
        if steps == 2:
            term["smoothed negatives"].copy_(smoothed[:, NEGATIVES])

    torch.log(degree, out=term["degree"])
    torch.mul(work.neighbour_sum(term["degree"][:, None])[:, 0], inverse, out=term["neighbours' degrees"])
    for name in ("degree", "neighbours' degrees"):
        _likeness(term[name], known, term[f"like in {name}"])
    term["unlinked"].copy_(graph.strength == 0)
    return terms


def _walk(work: Workspace, known: Known, onward: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each [n, lanes]: what the first step gathers, and the first two; and the density, whose mean over arcs is 1.

    Negatives are on the positives' scale.
    """
    graph = work.graph
    steps = steps_on(graph)
    nodes, start = known.lanes
    strength = graph.strength[nodes]
    start = start * start_scale(strength)[:, None]
    # A step loses nothing but 1 − α, so the mean is known beforehand.
    mean = strength @ start * (sum(ALPHA**step for step in range(steps + 1)) / graph.strength.sum().clamp(min=1e-12))
    mean[NEGATIVES] = mean[ALL]
    start /= mean.masked_fill_(mean == 0, 1)

    own = torch.cat([start.new_zeros(1, LANES), start / onward[nodes, None]])
    own_row = torch.zeros_like(onward, dtype=torch.int32)
    own_row[nodes] = torch.arange(1, len(own), dtype=torch.int32, device=graph.device)
    first, second, density = memory.empty((3, graph.num_nodes, LANES), torch.float32, graph.device)
    work.propagate(Damping(own, onward, own_row), 1, [(1, first), (2, second), (steps, density)])
    return first, second, density.mul_(onward[:, None]).index_add_(0, nodes, start)


def _likeness(values: Tensor, known: Known, out: Tensor) -> None:
    """From 0 to 1: how near each value is to the positives' mean, for their spread."""
    own = values[known.positives]
    total = known.seen.sum(0).clamp(min=1e-12)
    mean = own @ known.seen / total
    width = (own.square() @ known.seen / total - mean.square()).mul_(2).add_(0.3)
    torch.sub(values, mean[ALL], out=out).square_().div_(width[ALL])
    out[known.positives] = (own - mean[known.fold]).square_().div_(width[known.fold])
    out.add_(1).reciprocal_()

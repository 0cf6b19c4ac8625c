"""What the graph alone shows, before any label is seen. A prepared graph keeps it for all later calls."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from wmp_torch.engine.short_walks import short_walks
from wmp_torch.fit.workspace import Request, Workspace
from wmp_torch.graph import Graph

_SAMPLE = 1536
GOLDEN = (5**0.5 - 1) / 2
_WALK_STARTS = 96
_WALKS = 20_000
# An arc this light carries too little to close a cycle.
_LIGHT = 0.03
# A block model's degrees are Poisson's, under which log(1 + degree) has a spread of at most 0.42.
_EVEN_SPREAD = 0.5
# Among points in space, degrees vary by less than this share of their mean. In networks with hubs they vary more.
_EVEN_VARIATION = 0.7
# Paths and trees have a mean degree of 2, and are no block models.
_SPARSEST = 2.7
_TREE_CLUSTERING = 0.04
# A node is a hub from this many times the mean degree on.
_HUB = 10
# Traits are held to this many standard deviations.
_OUTLIER = 3

_known: WeakKeyDictionary[Graph, dict[str, "Profile"]] = WeakKeyDictionary()


class Cycles(NamedTuple):
    """From the walks of one and two steps that leave some nodes.

    Attributes:
        branching: λ, the median number of two-step walks for each one-step walk.
        clustering: the mean share of a node's walks that end where another does.
        excess: how many times as often they meet as in a random graph of this size. A block model has 1 + Σθ⁴.
    """

    branching: float
    clustering: float
    excess: float


class Profile(NamedTuple):
    """Degrees are weighted, and are those of the nodes that have edges.

    Attributes:
        nodes: an even sample of those nodes, in random order.
        linked: how many of them the graph has.
        spread: the standard deviation of log(1 + degree).
        variation: the standard deviation of the degree over its mean, with hubs held back.
        assortativity: the correlation of a node's log-degree with its neighbours' mean.
        traits: [n, 4], standardised: the log-degree, the neighbours' means of that and of 1/d, and how unusual it is.
        gain: [n], √(2/d), and 1 on a path: what a node's messages count.
        without_hubs: the graph with lighter edges at the few nodes that join much of it, if it is otherwise even.
    """

    nodes: np.ndarray
    linked: int
    mean_degree: float
    spread: float
    variation: float
    assortativity: float
    cycles: Cycles
    traits: Tensor
    gain: Tensor
    without_hubs: Graph | None

    @property
    def is_random_like(self) -> bool:
        """Whether a block model could have drawn this graph."""
        return self.spread < _EVEN_SPREAD and self._has_few_cycles(3)

    @property
    def is_nearly_random(self) -> bool:
        """Whether one could have, but for some more cycles or for uneven degrees."""
        return self._has_few_cycles(6 if self.spread < _EVEN_SPREAD else 0)

    @property
    def is_spatial(self) -> bool:
        """Whether it could join points to their nearest: it has even degrees, and is no block model."""
        return self.variation < _EVEN_VARIATION and not self.is_random_like

    @property
    def random_likeness(self) -> float:
        """From 0 to 1: whether long walks can be counted as on a tree."""
        tree_like = 1 / (1 + (self.cycles.clustering / _TREE_CLUSTERING) ** 6)
        by_chance = 1 / (1 + (self.cycles.excess / 2.2) ** 8)
        dispersion = self.variation**2 * self.mean_degree
        return max(tree_like, by_chance / (1 + (dispersion / 3.5) ** 4))

    def _has_few_cycles(self, most_excess: float) -> bool:
        few = self.cycles.clustering < _TREE_CLUSTERING or self.cycles.excess < most_excess
        return few and self.mean_degree > _SPARSEST


def profile_of(work: Workspace) -> Profile:
    by_backend = _known.setdefault(work.graph, {})
    if work.backend not in by_backend:
        by_backend[work.backend] = _measure(work)
    return by_backend[work.backend]


def _measure(work: Workspace) -> Profile:
    degree = work.graph.strength
    nodes, linked = even_sample(work, degree > 0)
    log = degree.log1p()
    inverse = degree.clamp(min=1).reciprocal_()
    around = work.neighbour_sum(torch.stack([log, inverse], dim=1)).mul_(inverse[:, None])
    traits = torch.cat([log[:, None], around, log[:, None]], dim=1)
    sample = work.read(Request(traits, nodes))[0].astype(np.float64)
    spreads = sample.std(0)
    traits.sub_(work.tensor(sample.mean(0), torch.float32))
    traits.div_(work.tensor(spreads + 0.05, torch.float32)).clamp_(-_OUTLIER, _OUTLIER)
    traits[:, 3].abs_().mul_(0.7)

    ends = float(work.host_total(degree.sum(dtype=torch.float64)))
    mean_degree = ends / max(linked, 1)
    held_back = np.expm1(sample[:, 0]).clip(max=_HUB * mean_degree)
    covariance = np.cov(sample[:, :2].T, bias=True)
    is_even = spreads[0] < _EVEN_SPREAD
    without_hubs = _without_hubs(work, max(_HUB * mean_degree, ends**0.5)) if is_even else None
    return Profile(
        nodes=nodes,
        linked=linked,
        mean_degree=mean_degree,
        spread=float(spreads[0]),
        variation=float(held_back.std() / (held_back.mean() + 1e-30)),
        assortativity=float(covariance[0, 1] / np.sqrt((covariance.diagonal() + 1e-4).prod())),
        cycles=measure_cycles(without_hubs or work.graph, nodes[:_WALK_STARTS], linked),
        traits=traits,
        gain=degree.clamp(min=2).div_(2).rsqrt_(),
        without_hubs=without_hubs,
    )


def even_sample(work: Workspace, eligible: Tensor) -> tuple[np.ndarray, int]:
    """Some of the `eligible` [n] nodes of all ranks in random order, or node 0 if there is none; and their number."""
    rows = eligible.nonzero()[:, 0]
    firsts, sizes = work.host_gather(np.array([[work.graph.first_node, len(rows)]])).T
    count = int(sizes.sum())
    if not count:
        return np.zeros(1, np.int64), 0
    places = np.arange(min(_SAMPLE, count))
    if count > _SAMPLE:
        # Multiples of the golden ratio fall into step with no numbering of the nodes.
        places = np.unique((places * GOLDEN % 1 * count).astype(np.int64))
    places -= sizes[firsts < work.graph.first_node].sum()
    mine = work.tensor(places[(places >= 0) & (places < len(rows))])
    return np.random.default_rng(0).permutation(work.host_gather(rows[mine] + work.graph.first_node)), count


def _without_hubs(work: Workspace, largest: float) -> Graph | None:
    """A degree d above the `largest` scales its edges by (largest/d)². Walks through it would outnumber all others."""
    graph = work.graph
    if not work.host_total((graph.strength > largest).any()):
        return None
    scale = (largest / graph.strength).clamp_(max=1).square_()
    inward = graph.scaled_by_sender(scale).weight_in
    assert inward is not None
    return graph.with_weight(inward.mul_(scale[graph.arcs.slot_rows()]))


def measure_cycles(graph: Graph, starts: np.ndarray, linked: int) -> Cycles:
    """Each start has a bounded say, so no clique or hub can move the answer."""
    one, two = short_walks(graph, starts, _WALKS, _LIGHT)
    start = np.concatenate([one.start, two.start])
    end = np.concatenate([one.end, two.end])
    weight = np.concatenate([one.weights[0], two.weights.prod(0)])
    near = np.bincount(one.start, one.weights[0], one.starts)[: two.starts]
    walked = np.flatnonzero(near)
    if not len(walked):
        return Cycles(max(len(one.end) / max(one.starts, 1), 1), 1.0, 100.0)

    def by_start(values: np.ndarray) -> np.ndarray:
        return np.bincount(start, values, one.starts)[walked]

    pair = np.unique(start << 32 | end, return_inverse=True)[1]
    others = np.bincount(pair, weight)[pair] - weight
    every = by_start(weight)
    shares_that_meet = by_start(weight * others.clip(max=1)) / every
    excess = by_start(weight * others) * linked / every**2
    return Cycles(
        branching=float(np.median(every / near[walked] - 1)),
        # One start more, half of whose walks meet: near hubs a few starts use up the walks, and cannot show a tree.
        clustering=float((shares_that_meet.sum() + 0.5) / (len(walked) + 1)),
        excess=float(excess.clip(max=100).mean()),
    )

"""Columns that describe what lies around each node. None holds the node's own label."""

import torch
from torch import Tensor

from wmp_torch.fit.context import Context
from wmp_torch.fit.workspace import DRAW_RANGE, Workspace
from wmp_torch.graph import Arcs
from wmp_torch.graph.edge_types import Relation

# Between a sum, which hubs would dominate, and a mean, which forgets how many labels there were.
_DAMPING = 0.75
# The noise is this many times the sum's own spread by chance, and half of that among so few other labels.
_NOISE = 1.4
_CROWD = 6


def degree_in(work: Workspace, arcs: Arcs | None = None) -> Tensor:
    return work.neighbour_sum(work.graph.strength.new_ones(work.graph.num_nodes, 1), arcs)


def mean_around(work: Workspace, values: Tensor, arcs: Arcs | None = None) -> Tensor:
    return work.neighbour_sum(values, arcs) / degree_in(work, arcs).clamp(min=1)


def votes(context: Context) -> Tensor:
    """[n, k + 1]: a label's one-hot row less the labels' mean, then 1. Other nodes have zeros."""
    counts = torch.from_numpy(context.plan.counts).float()
    by_class = torch.cat([torch.eye(len(counts)) - counts / counts.sum(), torch.ones(len(counts), 1)], dim=1)
    rows = context.work.tensor(by_class)[context.labels]
    return rows.new_zeros(context.work.graph.num_nodes, rows.shape[1]).index_copy_(0, context.nodes, rows)


def labels_nearby(context: Context, relations: list[Relation]) -> Tensor:
    """For each relation R: the labels one step along, R·Y, and one step along and one back, R(1 + D)^(−1/2)Rᵀ·Y.

    Among many labels at one hub, a sum that lacks exactly a node's own label gives that label away. Noise hides it.
    """
    work = context.work
    nodes = context.nodes
    own = votes(context)
    shares = context.plan.counts / context.plan.size.labels
    steps = torch.arange(2, len(shares) + 2, dtype=torch.float64, device=own.device).sqrt() * 1009
    noise = (work.draw(nodes, stream=2).double()[:, None] / DRAW_RANGE * steps % 1 - 0.5).to(own)
    noise *= work.tensor(_NOISE * (12 * shares * (1 - shares)) ** 0.5, own.dtype)
    columns = []
    for arcs, reverse in relations:
        rarity = degree_in(work, reverse).add(1).rsqrt_()
        echo = work.neighbour_sum(rarity, arcs.squared())
        back = work.neighbour_sum(work.neighbour_sum(own, reverse) * rarity, arcs) - own * echo
        others = back[nodes, -1:].clamp(min=0) / (echo[nodes] + 1e-30)
        back[nodes, :-1] += noise * echo[nodes] * others**1.5 / (others + _CROWD)
        for found, added in ((work.neighbour_sum(own, arcs), 1), (back, 0.5)):
            columns.append(found[:, :-1] / (found[:, -1:].clamp(min=0) + added) ** _DAMPING)
    return torch.cat(columns, dim=1)


def degrees_nearby(work: Workspace, relations: list[Relation]) -> Tensor:
    """log(1 + degree) in the graph and in each relation, the node's type, and the neighbours' means of those."""
    graph = work.graph
    columns = [graph.strength[:, None].log1p(), *(degree_in(work, arcs).log1p() for arcs, _ in relations)]
    if graph.node_type is not None:
        kinds = graph.common(graph.node_type)
        count = int((work.host_total(kinds.bincount(minlength=99)) > 0).sum())
        columns.append(torch.nn.functional.one_hot(kinds, count))
    own = torch.cat(columns, dim=1)
    return torch.cat([own, mean_around(work, own)], dim=1)


def shares_of_doubt(context: Context, features: Tensor) -> Tensor:
    """Each neighbour u's features, and their products with the labels around u, shared among u's unlabelled neighbours.

    A feature that counts a class around its node then says what is left for the others.
    """
    work = context.work
    degree = work.graph.strength[:, None]
    own = votes(context)
    around = work.neighbour_sum(own)
    labelled = own[:, -1:]
    features = torch.cat([features, torch.ones_like(labelled)], 1)
    unknown = degree - around[:, -1:]
    found = []
    # A labelled node is scored as if it were one more unknown one.
    for extra in (0, 1):
        share = features / (unknown + extra).clamp(min=1)
        plain = mean_around(work, share)
        products = mean_around(work, (share[:, :, None] * around[:, None, 1:]).flatten(1))
        weighted = work.neighbour_sum(share, work.graph.arcs.squared()) / degree.clamp(min=1)
        found.append(torch.cat([plain, products - (weighted[:, :, None] * own[:, None, 1:]).flatten(1)], dim=1))
    return torch.lerp(found[0], found[1], labelled)

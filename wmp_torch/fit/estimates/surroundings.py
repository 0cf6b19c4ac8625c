"""Columns that describe what lies around each node. None holds the node's own label."""

import torch
from torch import Tensor

from wmp_torch.engine import neighbour_sum
from wmp_torch.fit.folds import uniform
from wmp_torch.fit.problem import Problem
from wmp_torch.graph import Arcs
from wmp_torch.graph.edge_types import Relation

# Between a sum, which hubs would dominate, and a mean, which forgets how many labels there were.
_DAMPING = 0.75
# The noise is this many times the sum's own spread by chance, and half of that among so few other labels.
_NOISE, _CROWD = 1.4, 6


def summed(problem: Problem, values: Tensor, arcs: Arcs | None = None) -> Tensor:
    return neighbour_sum(problem.graph, values, problem.backend, arcs)


def degree_in(problem: Problem, arcs: Arcs | None = None) -> Tensor:
    return summed(problem, problem.graph.strength.new_ones(problem.graph.num_nodes, 1), arcs)


def mean_around(problem: Problem, values: Tensor, arcs: Arcs | None = None) -> Tensor:
    return summed(problem, values, arcs) / degree_in(problem, arcs).clamp(min=1)


def votes(problem: Problem) -> Tensor:
    """[n, k + 1]: a label's one-hot row less the labels' mean, then 1. Other nodes have zeros."""
    graph, (nodes, labels), k = problem.graph, problem.trusted, problem.num_classes
    onehot = torch.eye(k + 1).to(graph.strength, non_blocking=True)[labels]
    counts = graph.total(onehot.sum(0))
    onehot -= counts / counts.sum()
    return onehot.new_zeros(graph.num_nodes, k + 1).index_copy_(
        0, nodes, onehot.index_fill_(1, labels.new_tensor([k]), 1)
    )


def labels_nearby(problem: Problem, relations: list[Relation]) -> Tensor:
    """For each relation R: the labels one step along, R·Y, and one step along and one back, R(1 + D)^(−1/2)Rᵀ·Y.

    Among many labels at one hub, a sum that lacks exactly a node's own label gives that label away. Noise hides it.
    """
    own, columns, nodes = votes(problem), [], problem.trusted.nodes
    spread = (own[nodes, :-1].square().sum(0), own[nodes, -1].sum())
    steps = torch.arange(2, problem.num_classes + 2, dtype=torch.float64, device=own.device).sqrt() * 1009
    noise = (uniform(problem.graph, nodes, problem.seed + 2)[:, None] * steps % 1 - 0.5).to(own)
    noise *= _NOISE * (12 * problem.graph.total(spread[0]) / problem.graph.total(spread[1])).sqrt()
    for arcs, reverse in relations:
        rarity = degree_in(problem, reverse).add(1).rsqrt_()
        echo = summed(problem, rarity, arcs.squared())
        back = summed(problem, summed(problem, own, reverse) * rarity, arcs) - own * echo
        others = back[nodes, -1:].clamp(min=0) / (echo[nodes] + 1e-30)
        back[nodes, :-1] += noise * echo[nodes] * others**1.5 / (others + _CROWD)
        for found, added in ((summed(problem, own, arcs), 1), (back, 0.5)):
            columns.append(found[:, :-1] / (found[:, -1:].clamp(min=0) + added) ** _DAMPING)
    return torch.cat(columns, dim=1)


def degrees_nearby(problem: Problem, relations: list[Relation]) -> Tensor:
    """log(1 + degree) in the graph and in each relation, the node's type, and the neighbours' means of those."""
    graph = problem.graph
    columns = [graph.strength[:, None].log1p(), *(degree_in(problem, arcs).log1p() for arcs, _ in relations)]
    if graph.node_type is not None:
        kinds = graph.common(graph.node_type)
        columns.append(
            torch.nn.functional.one_hot(kinds, int(graph.total(kinds.bincount(minlength=99)).count_nonzero()))
        )
    own = torch.cat(columns, dim=1)
    return torch.cat([own, mean_around(problem, own)], dim=1)


def shares_of_doubt(problem: Problem, features: Tensor) -> Tensor:
    """Each neighbour u's features, and their products with the labels around u, shared among u's unlabelled neighbours.

    A feature that counts a class around its node then says what is left for the others.
    """
    own = votes(problem)
    around, labelled = summed(problem, own), own[:, -1:]
    features, unknown = (
        torch.cat([features, torch.ones_like(labelled)], 1),
        problem.graph.strength[:, None] - around[:, -1:],
    )
    found = []
    # A labelled node is scored as if it were one more unknown one.
    for extra in (0, 1):
        share = features / (unknown + extra).clamp(min=1)
        plain = mean_around(problem, share)
        products = mean_around(problem, (share[:, :, None] * around[:, None, 1:]).flatten(1))
        weighted = summed(problem, share, problem.graph.arcs.squared()) / problem.graph.strength[:, None].clamp(min=1)
        found.append(torch.cat([plain, products - (weighted[:, :, None] * own[:, None, 1:]).flatten(1)], dim=1))
    return torch.lerp(found[0], found[1], labelled)

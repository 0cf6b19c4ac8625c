"""Columns that describe what lies around each node."""

import torch
from torch import Tensor

from wmp_torch.engine.layout import padded
from wmp_torch.fit.learners.runs import Run
from wmp_torch.fit.workspace import Workspace
from wmp_torch.graph import Arcs
from wmp_torch.graph.edge_types import MOST_TYPES, Relation
from wmp_torch.native import memory

# Between a sum, which hubs would dominate, and a mean, which forgets how many labels there were.
DAMPING = 0.75
# A walk out and back returns to its own label, so a label's row is made without one of so many groups.
_GROUPS = 12
# As many groups or runs as fit in so many lanes share a pass.
SHARED_LANES = 32
# APPNP's usual share of what a step passes on, and its number of steps.
_ALPHA = 0.9
_STEPS = 10


def relations_of(work: Workspace) -> list[Relation]:
    """A graph without direction or types has one."""
    return work.graph.relations or [Relation(work.graph.arcs, work.graph.arcs)]


def degree_in(work: Workspace, arcs: Arcs | None = None) -> Tensor:
    """[n, 1], a tensor of its own."""
    if arcs is None or arcs.col is work.graph.col:
        return work.graph.strength[:, None].clone()
    return work.neighbour_sum(work.graph.strength.new_ones(work.graph.num_nodes, 1), arcs)


def mean_around(work: Workspace, values: Tensor, arcs: Arcs | None = None) -> Tensor:
    return work.neighbour_sum(values, arcs).div_(degree_in(work, arcs).clamp_(min=1))


def close_mean_around(work: Workspace, values: Tensor) -> Tensor:
    """The mean in which a neighbour counts 1/degree, so that hubs say little; and the logarithm of what all count."""
    closeness = work.graph.strength[:, None].clamp(min=1).reciprocal_()
    total = work.neighbour_sum(closeness)
    return torch.cat([work.neighbour_sum(values * closeness) / total.clamp(min=1e-9), total.log1p()], dim=1)


def diffused(work: Workspace, start: Tensor) -> Tensor:
    """Ten steps of F ← αSF + (1−α)·start, with S = (1 + D)^(−1/2) (A + I) (1 + D)^(−1/2)."""
    degree = work.graph.strength + 1
    root = degree.sqrt()[:, None]
    return work.diffuse(start * (root * ((1 - _ALPHA) / _ALPHA)), _ALPHA / degree, _STEPS, loop=1).mul_(root)


def labels_nearby(run: Run, relations: list[Relation]) -> Tensor:
    """For each relation R: the labels one step along, R·Y, and one step along and one back, R(1 + D)^(−1/2)Rᵀ·Y.

    Y holds the labels that the `run` sees, as one-hot rows less their mean.
    """
    work = run.work
    shares = torch.from_numpy(run.shares).float()
    by_class = torch.cat([torch.eye(len(shares)) - shares, torch.ones(len(shares), 1)], dim=1)
    votes = work.tensor(by_class)[run.labels]
    table = votes.new_zeros(work.graph.num_nodes, votes.shape[1]).index_copy_(0, run.nodes, votes)
    columns = []
    for relation in relations:
        rarity = degree_in(work, relation.reverse).add_(1).rsqrt_()
        along = work.neighbour_sum(table, relation.arcs)
        is_symmetric = relation.reverse.col is relation.arcs.col
        against = along if is_symmetric else work.neighbour_sum(table, relation.reverse)
        back = work.neighbour_sum(against * rarity, relation.arcs)
        # A label's own row only serves to learn from.
        if not work.learned.is_final:
            from_other_groups = back[run.nodes] - _from_own_group(run, relation, votes, rarity)
            back.index_copy_(0, run.nodes, from_other_groups * (_GROUPS / (_GROUPS - 1)))
        for found, added in ((along, 1), (back, 0.5)):
            columns.append(found[:, :-1] / (found[:, -1:] + added) ** DAMPING)
    return torch.cat(columns, dim=1)


def _from_own_group(run: Run, relation: Relation, votes: Tensor, rarity: Tensor) -> Tensor:
    """[labels, any]: what walks out and back bring to each label from the `votes` of its own group."""
    work = run.work
    count, width = votes.shape
    group = work.draw(run.nodes, stream=2) % _GROUPS
    abreast = min(max(SHARED_LANES // width, 1), _GROUPS)
    lanes = padded(abreast * width)
    block = work.submatrix(relation, run.nodes, loop=0)
    halfway = memory.empty((work.graph.num_nodes, lanes), votes.dtype, votes.device)
    found = torch.zeros_like(votes)
    for first in range(0, _GROUPS, abreast):
        is_own = (group[:, None] == torch.arange(first, first + abreast, device=group.device))[..., None]
        sent = torch.nn.functional.pad((votes[:, None] * is_own).flatten(1), (0, lanes - abreast * width))
        arrived = block.times(block.transposed_times(sent, halfway).mul_(rarity))
        found += (arrived[:, : abreast * width].view(count, abreast, width) * is_own).sum(1)
    return found


def degrees_nearby(work: Workspace, relations: list[Relation]) -> Tensor:
    """log(1 + degree) in the graph and in each relation, the node's type, and the neighbours' means of those."""
    graph = work.graph
    columns = [graph.strength[:, None].log1p(), *(degree_in(work, arcs).log1p() for arcs, _ in relations)]
    if graph.node_type is not None:
        columns.append(torch.nn.functional.one_hot(graph.node_kind, min(len(graph.node_order), MOST_TYPES)))
    own = torch.cat(columns, dim=1)
    return torch.cat([own, mean_around(work, own)], dim=1)

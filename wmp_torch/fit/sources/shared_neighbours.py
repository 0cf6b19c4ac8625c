"""Nodes that link alike are alike: ridge regression on the rows of the adjacency matrix.

With R the rows of (A + I)(1 + D)^(−1/4) at unit length, the scores are R R_Lᵀ (R_L R_Lᵀ + γI)⁻¹ Y for the labels L.
A flow counts every path to a label. This finds which neighbours tell classes apart, and discounts repeated news.
"""

import torch

from wmp_torch.engine import neighbour_sum
from wmp_torch.fit.terms import Context, Finding, Terms

_PENALTY, _ITERATIONS = 0.5, 6
# With fewer labelled neighbours for each node, few labels share any, and the flows' second step says the same.
_LABELLED_NEIGHBOURS = 0.5


def find(context: Context) -> Finding | None:
    problem, plan, (_, folds, _), _, structure, *_ = context
    graph, (nodes, labels), k, probes = problem.graph, problem.trusted, problem.num_classes, folds.probes
    if structure.kinds.blocks == 1:
        return None
    ends, linked = graph.total(torch.stack([graph.strength[nodes].sum(), graph.strength.clamp(max=1).sum()])).tolist()
    if ends <= _LABELLED_NEIGHBOURS * linked:
        return None
    rarity = graph.strength.add(1).rsqrt_()[:, None]
    squared = None if graph.weight is None else graph.with_weight(graph.weight**2).arcs
    unit = (neighbour_sum(graph, rarity, problem.backend, squared) + rarity).rsqrt_()
    labelled = torch.zeros(graph.num_nodes, dtype=torch.bool, device=graph.device).index_fill_(0, nodes, True)
    outward, inward = (
        graph.arcs.among(graph.at_neighbours(labelled).nonzero()[:, 0]),
        graph.arcs.among(graph.arcs.slots_of(nodes)[0]),
    )
    seen = torch.from_numpy(folds.shown).to(rarity)[folds.label_fold, :, None]
    table, scale = rarity.new_zeros(graph.num_nodes, folds.runs * k), unit[nodes, None] * seen

    def coefficients(dual: torch.Tensor) -> torch.Tensor:
        table[nodes] = own = (dual * scale).flatten(1)
        return neighbour_sum(graph, table, problem.backend, outward).index_add_(0, nodes, own).mul_(rarity)

    def dot(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        return graph.total((left * right).sum((0, 2), dtype=torch.float64)).float()[:, None] + 1e-20

    # Conjugate gradients, for all runs at once.
    counts = torch.from_numpy(folds.shown.T @ folds.counts).to(rarity)
    residual = (torch.eye(k).to(rarity)[labels, None] - counts / counts.sum(1, keepdim=True).clamp(min=1)) * seen
    dual, direction, size = torch.zeros_like(residual), residual, dot(residual, residual)
    for _ in range(_ITERATIONS):
        primal = coefficients(direction)
        image = (neighbour_sum(graph, primal, problem.backend, inward)[nodes] + primal[nodes]).view_as(dual)
        image = image * scale + _PENALTY * direction
        step, before = size / dot(direction, image), size
        dual, residual = dual + step * direction, residual - step * image
        size = dot(residual, residual)
        direction = residual + size / before * direction
    primal = coefficients(dual)
    scores = neighbour_sum(graph, primal, problem.backend).add_(primal).mul_(4 * unit).unflatten(1, (folds.runs, k))
    probed, every = scores[probes.rows, probes.runs].T, scores[:, -1].contiguous()
    return Finding([Terms(("shared neighbours",), probed[None], lambda rows: [every[rows].T], (0.2, 0.3))])

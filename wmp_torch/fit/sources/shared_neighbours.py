"""Nodes that link alike are alike: ridge regression on the rows of the adjacency matrix.

With R the rows of (A + I)(1 + D)^(−1/4) at unit length, the scores are R R_Lᵀ (R_L R_Lᵀ + γI)⁻¹ Y for the labels L.
A flow counts every path to a label. This finds which neighbours tell classes apart, and discounts repeated news.
"""

import torch
from torch import Tensor

from wmp_torch.fit.estimates.surroundings import degree_in, summed
from wmp_torch.fit.terms import Context, Finding, Terms, terms_by_run
from wmp_torch.graph import Arcs
from wmp_torch.graph.edge_types import Relation

_PENALTY, _ITERATIONS = 0.5, 6
# With fewer labelled neighbours for each node, few labels share any, and the flows' second step says the same.
_LABELLED_NEIGHBOURS = 0.5
# So few relations each get a regression of their own.
_FEW_RELATIONS = 4


def find(context: Context) -> Finding | None:
    graph, nodes, terms = context.problem.graph, context.problem.trusted.nodes, []
    if context.structure.kinds.blocks < 1:
        sums = torch.stack([graph.strength[nodes].sum(), graph.strength.clamp(max=1).sum()])
        ends, linked = graph.total(sums).tolist()
        if ends > _LABELLED_NEIGHBOURS * linked:
            terms.append(_regress(context, "shared neighbours", [Relation(graph.arcs, graph.arcs)], 1, (0.2, 0.3)))
    if relations := graph.relations:
        groups = [[relation] for relation in relations] if len(relations) <= _FEW_RELATIONS else [relations]
        terms += [_regress(context, f"shared in relation {r}", group, 0, (0.1, 0.6)) for r, group in enumerate(groups)]
    return Finding(terms) if terms else None


def _regress(context: Context, name: str, relations: list[Relation], loop: int, prior: tuple[float, float]) -> Terms:
    """R holds the `relations` side by side, each with a `loop` of this weight at every node."""
    problem, folds = context.problem, context.seeds.folds
    graph, (nodes, labels), k = problem.graph, problem.trusted, problem.num_classes
    labelled = torch.zeros(graph.num_nodes, dtype=torch.bool, device=graph.device).index_fill_(0, nodes, True)
    rarities = [degree_in(problem, reverse).add(1).rsqrt_() for _, reverse in relations]
    outward = [reverse.among(graph.at_neighbours(labelled, reverse).nonzero()[:, 0]) for _, reverse in relations]
    squares = sum(
        summed(problem, r, arcs.squared()) + loop * r for r, (arcs, _) in zip(rarities, relations, strict=True)
    )
    unit = torch.as_tensor(squares).clamp(min=1e-6).rsqrt_()
    seen = torch.from_numpy(folds.shown).to(unit, non_blocking=True)[folds.label_fold, :, None]
    table, scale = unit.new_zeros(graph.num_nodes, folds.runs * k), unit[nodes, None] * seen

    def spread(dual: Tensor, inward: list[Arcs], rows: Tensor | slice) -> Tensor:
        """These `rows` of R R_Lᵀ·dual, before they are brought to unit length."""
        table[nodes] = own = (dual * scale).flatten(1)
        total = table.new_zeros(())
        for rarity, out, back in zip(rarities, outward, inward, strict=True):
            primal = summed(problem, table, out).index_add_(0, nodes, own, alpha=loop).mul_(rarity)
            total = summed(problem, primal, back)[rows].add_(primal[rows], alpha=loop).add_(total)
        return total.unflatten(1, (folds.runs, k))

    def dot(left: Tensor, right: Tensor) -> Tensor:
        return graph.total((left * right).sum((0, 2), dtype=torch.float64)).float()[:, None] + 1e-20

    # Conjugate gradients, for all runs at once.
    counts, to_labels = (
        torch.from_numpy(folds.shown.T @ folds.counts).to(unit, non_blocking=True),
        [arcs.among(arcs.slots_of(nodes)[0]) for arcs, _ in relations],
    )
    residual = (
        torch.eye(k).to(unit, non_blocking=True)[labels, None] - counts / counts.sum(1, keepdim=True).clamp(min=1)
    ) * seen
    dual, direction, size = torch.zeros_like(residual), residual, dot(residual, residual)
    for _ in range(_ITERATIONS):
        image = spread(direction, to_labels, nodes) * scale + _PENALTY * direction
        step, before = size / dot(direction, image), size
        dual, residual = dual + step * direction, residual - step * image
        size = dot(residual, residual)
        direction = residual + size / before * direction
    scores = spread(dual, [arcs for arcs, _ in relations], slice(None)).mul_(4 * unit[..., None])
    return terms_by_run(context, name, scores, prior)

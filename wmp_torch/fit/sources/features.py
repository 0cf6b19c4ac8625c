"""Regressions on a node's features, on their diffusion and on all that surrounds it; and the flow of the errors."""

import torch
from torch import Tensor

from wmp_torch.fit.estimates.embedding import embed
from wmp_torch.fit.estimates.ridge import kernel_columns, regress, standardised
from wmp_torch.fit.estimates.surroundings import degrees_nearby, labels_nearby, mean_around, shares_of_doubt, summed
from wmp_torch.fit.terms import Context, Finding, Terms, terms_by_run
from wmp_torch.graph.edge_types import Relation

# APPNP's usual share of what a step passes on, and its number of steps.
_ALPHA, _STEPS = 0.9, 10
# Neighbours' features enter by their leading components, for each relation if those are few.
_NEAR_COLUMNS, _FEW_RELATIONS = 128, 4
# So few features can be compared by distance as they are, and multiplied by so few classes.
_FEW_FEATURES, _FEW_PRODUCTS = 32, 100


def find(context: Context) -> Finding | None:
    problem, graph = context.problem, context.problem.graph
    if problem.x is None:
        return None
    x, present = embed(graph, problem.x)
    x, relations = standardised(graph, x), graph.relations or [Relation(graph.arcs, graph.arcs)]
    deep = _diffused(context, x)
    fits = {"own features": regress(context, [x])}
    fits["diffused features"] = regress(context, [standardised(graph, torch.nn.functional.normalize(deep, out=deep))])
    del deep

    leading, ways = (
        x[:, :_NEAR_COLUMNS],
        [arcs for arcs, _ in relations] if len(relations) <= _FEW_RELATIONS else [None],
    )
    near = [standardised(graph, mean_around(problem, leading, arcs)) for arcs in ways]
    second = standardised(graph, mean_around(problem, mean_around(problem, leading[:, : _NEAR_COLUMNS // 2])), 0.7)
    nearby, degrees = (standardised(graph, columns(problem, relations)) for columns in (labels_nearby, degrees_nearby))
    blocks = [x, *near, second, nearby / 2, degrees / 4]
    few = x.shape[1] <= _FEW_FEATURES
    if few and x.shape[1] * problem.num_classes <= _FEW_PRODUCTS:
        blocks.append(standardised(graph, shares_of_doubt(problem, x)))
    fits["features around"] = regress(context, blocks)
    linear = [block / 8 for block in blocks] if few else []
    if not few:
        # Many features are compared by what they say of the classes. A useless fit must stay small: all that it
        # holds is the trace of leaving a node's own label out.
        blocks = [*(standardised(graph, fit.scores, faint=0.25) for fit in fits.values()), nearby, degrees / 2]
    summary = standardised(graph, torch.cat([*blocks, degrees / 2], dim=1))
    fits["features, kernel"] = regress(context, [kernel_columns(context, summary), *linear])

    # Even random features tell communities apart once they are diffused, so only a node's own show their worth.
    worth = fits["own features"].worth
    terms = [fit.terms(context, name, (0.2 * worth, 0.35), (worth, "features")) for name, fit in fits.items()]
    return Finding([*terms, _flow_of_errors(context, fits["diffused features"].errors, worth)], informed=present)


def _diffused(context: Context, start: Tensor) -> Tensor:
    """Ten steps of F ← αSF + (1−α)·start, with S = (1 + D)^(−1/2) (A + I) (1 + D)^(−1/2)."""
    inverse = context.problem.graph.strength.add(1).reciprocal_()[:, None]
    table = start = start * inverse.sqrt()
    for _ in range(_STEPS):
        table = summed(context.problem, table).add_(table).mul_(_ALPHA * inverse).add_(start, alpha=1 - _ALPHA)
    return table.mul_(inverse.rsqrt())


def _flow_of_errors(context: Context, errors: Tensor, worth: float) -> Terms:
    """Neighbours err alike, so the labels' errors correct the nodes around them, as in Correct and Smooth."""
    problem, folds = context.problem, context.seeds.folds
    seen = torch.from_numpy(folds.shown).to(errors, non_blocking=True)[folds.label_fold, :, None]
    start = errors.new_zeros(problem.graph.num_nodes, folds.runs, errors.shape[1] + 1)
    start[problem.trusted.nodes] = torch.cat([errors, torch.ones_like(errors[:, :1])], dim=1)[:, None] * seen
    table = _diffused(context, start.flatten(1)).unflatten(1, start.shape[1:])
    return terms_by_run(context, "flow of errors", table[..., :-1] * (3 / (table[..., -1:] + 0.02)), (0.2 * worth, 0.3))

"""Regressions on a node's features, on their diffusion and on all that surrounds it; and the flow of the errors."""

import torch
from torch import Tensor

from wmp_torch.fit.context import Context
from wmp_torch.fit.estimates.embedding import embed
from wmp_torch.fit.estimates.ridge import kernel_columns, regress, standardised
from wmp_torch.fit.estimates.surroundings import degrees_nearby, labels_nearby, mean_around, shares_of_doubt
from wmp_torch.fit.terms import Finding, from_tables
from wmp_torch.fit.workspace import Workspace
from wmp_torch.graph.edge_types import Relation

# APPNP's usual share of what a step passes on, and its number of steps.
_ALPHA = 0.9
_STEPS = 10
# Neighbours' features enter by their leading components, for each relation if those are few.
_NEAR_COLUMNS = 128
_FEW_RELATIONS = 4
# So few features can be compared by distance as they are, and multiplied by so few classes.
_FEW_FEATURES = 32
_FEW_PRODUCTS = 100


def find(context: Context) -> Finding | None:
    if context.problem.x is None:
        return None
    work = context.work
    x, present = embed(work, context.problem.x)
    x = standardised(work, x)
    fits = {"own features": regress(context, [x])}
    deep = torch.nn.functional.normalize(_diffused(work, x))
    fits["diffused features"] = regress(context, [standardised(work, deep)])
    del deep

    relations = work.graph.relations or [Relation(work.graph.arcs, work.graph.arcs)]
    ways = [relation.arcs for relation in relations] if len(relations) <= _FEW_RELATIONS else [None]
    leading = x[:, :_NEAR_COLUMNS]
    near = [standardised(work, mean_around(work, leading, arcs)) for arcs in ways]
    second = standardised(work, mean_around(work, mean_around(work, leading[:, : _NEAR_COLUMNS // 2])), 0.7)
    nearby = standardised(work, labels_nearby(context, relations))
    degrees = standardised(work, degrees_nearby(work, relations))
    blocks = [x, *near, second, nearby / 2, degrees / 4]
    few = x.shape[1] <= _FEW_FEATURES
    if few and x.shape[1] * context.problem.num_classes <= _FEW_PRODUCTS:
        blocks.append(standardised(work, shares_of_doubt(context, x)))
    fits["features around"] = regress(context, blocks)
    linear = [block / 8 for block in blocks] if few else []
    if not few:
        # Many features are compared by what they say of the classes. A useless fit must stay small: all that it
        # holds is the trace of leaving a node's own label out.
        blocks = [*(standardised(work, fit.scores, faint=0.25) for fit in fits.values()), nearby, degrees / 2]
    summary = standardised(work, torch.cat([*blocks, degrees / 2], dim=1))
    fits["features, kernel"] = regress(context, [kernel_columns(context, summary), *linear])

    tables = {name: fit.scores for name, fit in fits.items()}
    tables["flow of errors"] = _flow_of_errors(context, fits["diffused features"].errors)
    # Even random features tell communities apart once they are diffused, so only a node's own show their worth.
    worth = fits["own features"].worth
    return from_tables(context, tables, prior=(0.22 * worth, 0.35), worth=worth, reached=present)


def _diffused(work: Workspace, start: Tensor) -> Tensor:
    """Ten steps of F ← αSF + (1−α)·start, with S = (1 + D)^(−1/2) (A + I) (1 + D)^(−1/2)."""
    degree = work.graph.strength + 1
    root = degree.sqrt()[:, None]
    return work.diffuse(start * (root * ((1 - _ALPHA) / _ALPHA)), _ALPHA / degree, _STEPS, loop=1).mul_(root)


def _flow_of_errors(context: Context, errors: Tensor) -> Tensor:
    """Neighbours err alike, so the labels' errors correct the nodes around them, as in Correct and Smooth."""
    seen = context.seen(extra_run=True)
    start = errors.new_zeros(context.work.graph.num_nodes, seen.shape[1], errors.shape[1] + 1)
    start[context.nodes] = torch.cat([errors, torch.ones_like(errors[:, :1])], dim=1)[:, None] * seen[..., None]
    table = _diffused(context.work, start.flatten(1)).unflatten(1, start.shape[1:])
    by_run = table[..., :-1] * (3 / (table[..., -1:] + 0.02))
    return context.out_of_fold(by_run, by_run[:, -1].clone())

"""What a node's features say, alone and with all that surrounds it. Each run has models of its own."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.columns.design import rounded
from wmp_torch.fit.columns.surroundings import diffused, labels_nearby, relations_of
from wmp_torch.fit.context import Context
from wmp_torch.fit.learners.ridge import Regression, regress, regress_by_kernel, standardised, worth_of
from wmp_torch.fit.learners.runs import OutOfFold, Run
from wmp_torch.fit.learners.tabular import boosted, logistic
from wmp_torch.fit.terms import Finding, Terms, from_tables, held_out_gains
from wmp_torch.fit.learners.trees import X

# These read nothing but the node itself.
OWN = ("own features", "own features, logistic", "own features, trees")
# So few features can be compared by distance as they are.
_FEW_FEATURES = 32
# Trees take the labels around a node as they are while those make so few columns, and else the ridge's scores.
_FEW_LABEL_COLUMNS = 64


def find(context: Context) -> Finding | None:
    design = context.design
    if context.problem.x is None or not design.own:
        return None
    work = context.work
    found = OutOfFold(context.runs)
    gains = []
    for_trees = []
    for run in context.runs:
        nearby = labels_nearby(run, relations_of(work))
        fits = _ridges(context, run, standardised(work, nearby.clone()))
        for name, fit in fits.items():
            found.add(run, name, fit.scores)
        found.add(run, "flow of errors", _flow_of_errors(run, fits["diffused features"].errors))
        gains.append(fits["own features"].gain)
        if design.table is not None:
            is_few = nearby.shape[1] <= _FEW_LABEL_COLUMNS
            for_trees.append(rounded(work, nearby if is_few else fits["features around"].scores))
    ridges = len(fits) + 1

    if (table := design.table) is not None:
        for run in context.runs:
            found.add(run, "own features, logistic", logistic(run, table.scaled))
        for run, _, scores in boosted(context.runs, [[table.raw]] * len(context.runs), table.categories, smooth=False):
            found.add(run, "own features, trees", scores)
            found.add(run, "neighbours' trees", _heard_from_neighbours(run, scores))
        blocks = [[table.raw, design.around_for_trees, nearby] for nearby in for_trees]
        for run, _, scores in boosted(context.runs, blocks, table.categories, smooth=True):
            found.add(run, "features around, trees", scores)

    finding = from_tables(context, found.tables(), reached=design.present)

    def terms(*sampled: np.ndarray) -> Terms:
        terms = finding.terms(*sampled)
        held_gains = held_out_gains(context, terms)
        # Even random features tell communities apart once they are diffused, so only a node's own show their worth.
        worth = worth_of(max(np.mean(gains), *(held_gains[name] for name in OWN if name in held_gains)))
        mean = np.where(np.arange(len(terms.names)) < ridges, 0.22 * worth, 0)
        if table is not None:
            mean = np.full(len(mean), X.get("mean", 0.12) * worth)
            if X.get("soft"):
                from scipy.special import softmax
                mean += X["soft"] * worth * softmax(np.array(list(held_gains.values())) / 2)
        return replace(terms, prior=(mean, X.get("spread", 0.35) if table else 0.35), worth=worth)

    return finding._replace(terms=terms)


def _ridges(context: Context, run: Run, nearby: Tensor) -> dict[str, Regression]:
    design = context.design
    blocks = [*design.own, *design.around, nearby / 2, design.degrees / 4]
    fits = {
        "own features": regress(run, design.own),
        "diffused features": regress(run, design.diffused),
        "features around": regress(run, blocks),
    }
    if sum(own.shape[1] for own in design.own) <= _FEW_FEATURES:
        curved = regress_by_kernel(run, standardised(run.work, torch.cat([*blocks, design.degrees / 2], dim=1)), 1 / 8)
    else:
        # Many features are compared by what they say of the classes. A useless fit must stay small.
        scores = [standardised(run.work, fit.scores.clone(), faint=0.25) for fit in fits.values()]
        summary = torch.cat([*scores, nearby, design.degrees * 0.7], dim=1)
        curved = regress_by_kernel(run, standardised(run.work, summary))
    return fits | {"features, kernel": curved}


def _flow_of_errors(run: Run, errors: Tensor) -> Tensor:
    """Neighbours err alike, so the labels' errors correct the nodes around them, as in Correct and Smooth."""
    start = errors.new_zeros(run.work.graph.num_nodes, errors.shape[1] + 1)
    start[run.nodes] = torch.cat([errors, torch.ones_like(errors[:, :1])], dim=1)
    table = diffused(run.work, start)
    return table[:, :-1] * (3 / (table[:, -1:] + 0.02))


def _heard_from_neighbours(run: Run, scores: Tensor) -> Tensor:
    """The neighbours' log-likelihoods if half of all edges joined equal classes on purpose, over √degree."""
    shares = run.work.tensor(run.shares.clip(min=1e-6), scores.dtype)
    messages = (scores + shares.log()).softmax(1).div_(shares).add_(1).log_()
    degree = run.work.graph.strength[:, None]
    return run.work.neighbour_sum(messages.sub_(messages.mean(1, keepdim=True))) * degree.clamp(min=1).rsqrt()

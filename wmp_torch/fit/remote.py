"""Blends for the nodes that no label's flow reaches, from the terms that need no label nearby.

One is for nodes that have edges, and one for those that have only their own features.
"""

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.context import Context
from wmp_torch.fit.learners.regions import runs_by_region
from wmp_torch.fit.learners.ridge import regress, standardised
from wmp_torch.fit.learners.runs import OutOfFold, Run
from wmp_torch.fit.learners.tabular import boosted
from wmp_torch.fit.sample import Sample, make_sample
from wmp_torch.fit.scoring import Scorer
from wmp_torch.fit.sources.features import OWN
from wmp_torch.fit.terms import Terms, read_tables
from wmp_torch.fit.weighing import weigh
from wmp_torch.fit.workspace import Request
from wmp_torch.fit.worth import held_out_gains, spread_for, worth_of

# Fewer nodes than this are not worth the time that trees of their own would take.
_TREES_FROM = 50


class Remote(NamedTuple):
    """
    Attributes:
        nodes: [n] bool, those that the `scorer` is for.
        size: how many those are, over all ranks.
        in_sample: which of the plan's sample are among them.
    """

    nodes: Tensor
    size: int
    in_sample: np.ndarray
    scorer: Scorer
    sample: Sample


def fit_remote(context: Context, sources: dict[str, Terms], unreached: Tensor) -> list[Remote]:
    """For those of the `unreached` nodes [n] of which anything is known."""
    work = context.work
    features = sources.get("features")
    has_edges = work.graph.strength > 0
    groups = torch.stack([unreached & has_edges, unreached & ~has_edges & context.design.present], dim=1)
    counts = work.host_total(groups.count_nonzero(0))
    if not counts.any():
        return []

    in_sample = work.read(Request(groups.float(), context.plan.sample))[0] > 0
    # What lies around a node also tells where it is, and that says nothing elsewhere. So runs are blind to regions.
    runs = runs_by_region(work, context.problem.trusted, context.plan)
    worth = 0.0 if features is None else features.worth
    own = {} if features is None else {"features": _own_features(context, runs, features)}
    found = []
    for group in np.flatnonzero(counts):
        evidence = own if group else own | {"surroundings": _surroundings(context, runs, worth, counts[group])}
        terms = {"class shares": sources["class shares"], **_with_priors(context, evidence)}
        sample = replace(make_sample(context, terms.values()), facts=None)
        scorer = Scorer(work, terms, weigh(sample), context.plan.size.span)
        found.append(Remote(groups[:, group], int(counts[group]), in_sample[:, group], scorer, sample))
    return found


def _own_features(context: Context, runs: list[Run], features: Terms) -> Terms:
    """Diffused rows hold less noise, so weights that are learned from them suit a node's own row too."""
    design = context.design
    found = OutOfFold(runs)
    for run in runs if features.worth else ():
        scores = regress(run, design.diffused, applied_to=design.own).scores
        found.add(run, "own, as diffused", scores.mul_(features.worth))
    return read_tables(context, features.tables(OWN) | found.tables(), worth=features.worth)


def _surroundings(context: Context, runs: list[Run], worth: float, count: int) -> Terms:
    """For `count` nodes. Hundreds of neighbours' columns tell even the communities of a graph that has no regions.

    So they count by the `worth` of a node's own.
    """
    work = context.work
    design = context.design
    table = design.table
    found = OutOfFold(runs)
    around = [standardised(work, design.around_for_trees.float())]
    if table is not None:
        around.append(design.own[0])
    wide = {"diffused": design.diffused, "near": [*design.own, *chain.from_iterable(design.around())]} if worth else {}
    for run in runs:
        found.add(run, "around, ridge", regress(run, around).scores)
        for name, columns in wide.items():
            found.add(run, f"{name}, ridge", regress(run, columns).scores.mul_(worth))
    if count >= _TREES_FROM and len(context.plan.held.nodes) and (table is not None or work.graph.relations):
        blocks = [design.around_for_trees] if table is None else [table.raw, design.around_for_trees]
        categories = [] if table is None else table.categories
        # Degrees are small whole numbers, between which a random split may never fall.
        grown = boosted(runs, [blocks] * len(runs), categories, smooth=table is not None)
        for run, trees in zip(runs, grown, strict=True):
            found.add(run, "around, trees", trees(blocks))
    return read_tables(context, found.tables(), worth=worth)


def _with_priors(context: Context, evidence: dict[str, Terms]) -> dict[str, Terms]:
    """Each term is calibrated by itself, so together they start from a weight of 1, if any is of use."""
    gains = [gain for terms in evidence.values() for gain in held_out_gains(context, terms).values()]
    worth = max(worth_of(max(gains)), *(terms.worth for terms in evidence.values()))
    prior = worth / len(gains), spread_for(max(gains))
    return {name: replace(terms, prior=prior) for name, terms in evidence.items()}

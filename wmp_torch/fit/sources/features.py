"""What a node's features say, alone and with all that surrounds it. Each run has models of its own."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import batched, chain

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from wmp_torch.fit.columns.design import Design, rounded
from wmp_torch.fit.columns.fingerprints import places_in
from wmp_torch.fit.columns.surroundings import SHARED_LANES, diffused, labels_nearby, relations_of
from wmp_torch.fit.context import Context
from wmp_torch.fit.learners.ridge import left_out_errors, regress, regress_by_kernel, standardised
from wmp_torch.fit.learners.runs import OutOfFold, Run
from wmp_torch.fit.learners.tabular import boosted
from wmp_torch.fit.sources.own_features import OWN, by_worth, own_scores, own_trees
from wmp_torch.fit.terms import Finding, Terms, from_tables
from wmp_torch.fit.worth import held_out_gains, spread_for, worth_of

# So few features can be compared by distance as they are.
_FEW_FEATURES = 32
# Trees take the labels around a node as they are while those make so few columns, and else the ridge's scores.
_FEW_LABEL_COLUMNS = 64
# Where features are of use, the weights start from this sum. A table's models differ widely in worth, so a part of it
# goes to those that do best alone.
_TOTAL_WEIGHT = 1.1
_TO_THE_BEST = 0.5


def find(context: Context) -> Finding | None:
    if context.problem.x is None or not context.design.own:
        return None
    found = OutOfFold(context.runs)
    gain, label_columns = _add_runs(context, found)
    importance = _add_trees_around(context, label_columns, found) if label_columns else {}
    finding = from_tables(context, found.tables(), reached=context.design.present, columns=importance)
    if context.work.learned.is_final:
        return finding
    to_the_best = 0 if context.design.table is None else _TO_THE_BEST

    def terms(*sampled: np.ndarray) -> Terms:
        terms = finding.terms(*sampled)
        alone = held_out_gains(context, terms)
        # Even random features tell communities apart once they are diffused, so only a node's own show their worth.
        worth = worth_of(max(gain, *(alone.get(name, 0) for name in OWN[1:])))
        context.work.learned.keep("worth of features", worth)
        shares = (1 - to_the_best) / len(alone) + to_the_best * softmax(np.array(list(alone.values())) / 2)
        spread = spread_for(max(gain, *alone.values()))
        return replace(terms, prior=(_TOTAL_WEIGHT * worth * shares, spread), worth=worth)

    return finding._replace(terms=terms)


def _add_runs(context: Context, found: OutOfFold) -> tuple[float, list[Tensor]]:
    """Returns the gain of the ridge on own features and, if there are trees, each run's labels around each node."""
    design = context.design
    # The diffusion takes most room while it is made, so it comes first.
    deep = design.diffused
    around = design.around()
    gains = []
    errors = []
    label_columns = []
    for place, run in enumerate(context.runs):
        own = own_scores(context, place)
        gains.append(own.gain)
        nearby = labels_nearby(run, relations_of(run.work))
        scaled = standardised(run.work, "labels nearby", nearby.clone())
        ridges, own_errors = _ridges(design, run, own.tables["own, ridge"], deep, around, scaled)
        errors.append(own_errors)
        tables = own.tables | ridges
        if "own, trees" in tables:
            tables["neighbours' trees"] = _heard_from_neighbours(run, tables["own, trees"])
            is_few = nearby.shape[1] <= _FEW_LABEL_COLUMNS
            label_columns.append(rounded(run.work, "labels nearby", nearby if is_few else tables["around, ridge"]))
        for name, scores in tables.items():
            found.add(run, name, scores)
    for run, scores in zip(context.runs, _flows_of_errors(context.runs, errors), strict=True):
        found.add(run, "flow of errors", scores)
    return float(np.mean(gains)), label_columns


def _ridges(
    design: Design, run: Run, own_ridge: Tensor, deep: list[Tensor], around: list[list[Tensor]], nearby: Tensor
) -> tuple[dict[str, Tensor], Tensor]:
    """Their scores, and the labels' errors under the ridge on diffused rows."""
    own = by_worth(design, run, design.own)
    deep = by_worth(design, run, deep)
    by_way = [by_worth(design, run, list(blocks)) for blocks in zip(*around, strict=True)]
    blocks = [*own, *chain.from_iterable(zip(*by_way, strict=True)), nearby / 2, design.degrees / 4]
    smooth = regress(run, "diffused, ridge", deep)
    tables = {"diffused, ridge": smooth.scores, "around, ridge": regress(run, "around, ridge", blocks).scores}

    is_few = sum(block.shape[1] for block in own) <= _FEW_FEATURES
    if not is_few:
        # Many features are compared by what they say of the classes. A useless fit must stay small.
        fits = {"own, ridge": own_ridge} | tables
        blocks = [standardised(run.work, name, scores.clone(), faint=0.25) for name, scores in fits.items()]
        blocks += [nearby, design.degrees / 2]
    summary = standardised(run.work, "summary", torch.cat([*blocks, design.degrees / 2], dim=1))
    tables["around, kernel"] = regress_by_kernel(run, "around, kernel", summary, linear=is_few / 4).scores
    return tables, left_out_errors(run, "diffused, ridge", deep, _leverage(design, run, smooth.leverage))


def _leverage(design: Design, run: Run, while_learning: Tensor | None) -> Tensor:
    """[labels]. Later, those that the run learned from are known by their features and class, and the rest have 0."""
    marks = design.fingerprints(run.nodes) + run.labels
    known = run.work.learned.keep("fingerprints", marks)
    leverage = run.work.learned.keep("leverage", while_learning)
    assert leverage is not None
    if while_learning is not None:
        return while_learning
    places = places_in(run.work.tensor(known), marks)
    return run.work.tensor(leverage)[places] * (places >= 0)


def _add_trees_around(context: Context, label_columns: list[Tensor], found: OutOfFold) -> dict[str, float]:
    """Returns each column's importance to the trees on a node's own."""
    design = context.design
    table = design.table
    assert table is not None
    blocks = [[table.raw, design.around_for_trees, nearby] for nearby in label_columns]
    grown = context.work.learned("around, trees", lambda: boosted(context.runs, blocks, table.categories, smooth=True))
    for run, trees, own in zip(context.runs, grown, blocks, strict=True):
        found.add(run, "around, trees", trees(own))
    importance = np.mean([trees.importance for trees in own_trees(context)], axis=0)
    return {table.names[place]: float(importance[place]) for place in np.argsort(-importance) if importance[place]}


def _flows_of_errors(runs: list[Run], errors: list[Tensor]) -> Iterator[Tensor]:
    """Neighbours err alike, so the labels' errors correct the nodes around them, as in Correct and Smooth."""
    work = runs[0].work
    width = errors[0].shape[1] + 1
    for group in batched(zip(runs, errors, strict=True), max(SHARED_LANES // width, 1)):
        start = errors[0].new_zeros(work.graph.num_nodes, len(group), width)
        for place, (run, own) in enumerate(group):
            start[run.nodes, place] = torch.cat([own, torch.ones_like(own[:, :1])], dim=1)
        for table in diffused(work, start.flatten(1)).split(width, dim=1):
            yield table[:, :-1] * (3 / (table[:, -1:] + 0.02))


def _heard_from_neighbours(run: Run, scores: Tensor) -> Tensor:
    """What the neighbours' `scores` say if half of all edges join equal classes on purpose, over √degree."""
    shares = run.work.tensor(run.shares.clip(min=1e-6), scores.dtype)
    messages = (scores + shares.log()).softmax(1).div_(shares).add_(1).log_()
    degree = run.work.graph.strength[:, None]
    return run.work.neighbour_sum(messages.sub_(messages.mean(1, keepdim=True))) * degree.clamp(min=1).rsqrt()

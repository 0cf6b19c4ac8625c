"""What a node's features say, alone and with all that surrounds it. Each run has models of its own."""

from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from wmp_torch.fit.columns.design import Design, Table, rounded
from wmp_torch.fit.columns.kinds import select
from wmp_torch.fit.columns.surroundings import diffused, labels_nearby, relations_of
from wmp_torch.fit.context import Context
from wmp_torch.fit.learners.ridge import Regression, regress, regress_by_kernel, standardised
from wmp_torch.fit.learners.runs import OutOfFold, Run
from wmp_torch.fit.learners.tabular import boosted, gain_of_trees, logistic
from wmp_torch.fit.terms import Finding, Terms, from_tables
from wmp_torch.fit.worth import held_out_gains, spread_for, worth_of

# These read nothing but the node itself.
OWN = ("own, ridge", "own, logistic", "own, trees", "chosen, logistic", "chosen, kernel")
# So few features can be compared by distance as they are.
_FEW_FEATURES = 32
# Trees take the labels around a node as they are while those make so few columns, and else the ridge's scores.
_FEW_LABEL_COLUMNS = 64
# So many columns are an embedding, and get no trees, unless those lower a linear model's log-loss so far.
_MANY_COLUMNS = 64
_NOTABLE_GAIN = 0.005
# So many columns that the trees split on most get smooth models of their own.
_CHOSEN = 16
# Where features are of use, the weights start from this sum. A table's models differ widely in worth, so a part of it
# goes to those that do best alone.
_TOTAL_WEIGHT = 1.1
_TO_THE_BEST = 0.5


def find(context: Context) -> Finding | None:
    if context.problem.x is None or not context.design.own:
        return None
    design = context.design
    runs = context.runs
    found = OutOfFold(runs)
    gain, label_columns = _add_ridges(design, runs, found)
    importance = {} if design.table is None else _add_table(design, design.table, runs, label_columns, found)
    to_the_best = 0 if design.table is None else _TO_THE_BEST
    finding = from_tables(context, found.tables(), reached=design.present, columns=importance)

    def terms(*sampled: np.ndarray) -> Terms:
        terms = finding.terms(*sampled)
        alone = held_out_gains(context, terms)
        # Even random features tell communities apart once they are diffused, so only a node's own show their worth.
        worth = worth_of(max(gain, *(alone.get(name, 0) for name in OWN[1:])))
        shares = (1 - to_the_best) / len(alone) + to_the_best * softmax(np.array(list(alone.values())) / 2)
        spread = spread_for(max(gain, *alone.values()))
        return replace(terms, prior=(_TOTAL_WEIGHT * worth * shares, spread), worth=worth)

    return finding._replace(terms=terms)


def _add_ridges(design: Design, runs: list[Run], found: OutOfFold) -> tuple[float, list[Tensor]]:
    """Returns the gain of the ridge on own features, and for each run's trees the labels around each node."""
    # The diffusion takes most room while it is made, so it comes first.
    deep = design.diffused
    around = design.around()
    gains = []
    label_columns = []
    for run in runs:
        nearby = labels_nearby(run, relations_of(run.work))
        fits = _ridges(design, run, deep, around, standardised(run.work, nearby.clone()))
        for name, fit in fits.items():
            found.add(run, name, fit.scores)
        found.add(run, "flow of errors", _flow_of_errors(run, fits["diffused, ridge"].errors))
        gains.append(fits["own, ridge"].gain)
        if design.table is not None:
            is_few = nearby.shape[1] <= _FEW_LABEL_COLUMNS
            label_columns.append(rounded(run.work, nearby if is_few else fits["around, ridge"].scores))
    return float(np.mean(gains)), label_columns


def _ridges(
    design: Design, run: Run, deep: list[Tensor], around: list[list[Tensor]], nearby: Tensor
) -> dict[str, Regression]:
    own = design.own
    if len(own) > 1:
        scales = _scales_by_worth(run, own)
        own = [block * scale for block, scale in zip(own, scales, strict=True)]
        deep = [block * scale for block, scale in zip(deep, scales, strict=True)]
        around = [[block * scale for block in part] for part, scale in zip(around, scales, strict=True)]
    blocks = [*own, *chain.from_iterable(around), nearby / 2, design.degrees / 4]
    fits = {
        "own, ridge": regress(run, own),
        "diffused, ridge": regress(run, deep),
        "around, ridge": regress(run, blocks),
    }
    is_few = sum(block.shape[1] for block in own) <= _FEW_FEATURES
    if not is_few:
        # Many features are compared by what they say of the classes. A useless fit must stay small.
        blocks = [standardised(run.work, fit.scores.clone(), faint=0.25) for fit in fits.values()]
        blocks += [nearby, design.degrees / 2]
    summary = standardised(run.work, torch.cat([*blocks, design.degrees / 2], dim=1))
    return fits | {"around, kernel": regress_by_kernel(run, summary, linear=is_few / 4)}


def _scales_by_worth(run: Run, blocks: list[Tensor]) -> list[float]:
    """A ridge has one penalty, so a useless table would water words down, and useless words a table."""
    gains = np.array([max(regress(run, [block]).gain, 0) + 1 for block in blocks])
    return np.sqrt(gains / gains.sum()).tolist()


def _add_table(
    design: Design, table: Table, runs: list[Run], label_columns: list[Tensor], found: OutOfFold
) -> dict[str, float]:
    """The models that only a table gets. Returns each column's importance to the trees."""
    lines = [logistic(run, design.own[0]) for run in runs]
    for run, line in zip(runs, lines, strict=True):
        found.add(run, "own, logistic", line(design.own[0]))
    if not len(runs[0].blind.nodes):
        return {}
    own_trees = boosted(runs, [[table.raw]] * len(runs), table.categories, smooth=False)
    is_wide = len(table.names) > _MANY_COLUMNS
    if is_wide and gain_of_trees(runs, own_trees, table.raw, lines, design.own[0]) < _NOTABLE_GAIN:
        return {}

    for run, trees in zip(runs, own_trees, strict=True):
        scores = trees([table.raw])
        found.add(run, "own, trees", scores)
        found.add(run, "neighbours' trees", _heard_from_neighbours(run, scores))
        chosen = _chosen_columns(run, table, trees.importance())
        found.add(run, "chosen, logistic", logistic(run, chosen)(chosen))
        found.add(run, "chosen, kernel", regress_by_kernel(run, standardised(run.work, chosen), linear=1 / 4).scores)
    blocks = [[table.raw, design.around_for_trees, nearby] for nearby in label_columns]
    for run, trees, own in zip(runs, boosted(runs, blocks, table.categories, smooth=True), blocks, strict=True):
        found.add(run, "around, trees", trees(own))
    importance = np.mean([trees.importance() for trees in own_trees], axis=0)
    return {table.names[place]: float(importance[place]) for place in np.argsort(-importance) if importance[place]}


def _chosen_columns(run: Run, table: Table, importance: np.ndarray) -> Tensor:
    """Scaled columns, each times the `importance` of its raw one, so that columns of noise hardly count."""
    by_column = np.append(importance, 0)[table.origins] + 1e-9
    chosen = np.sort(np.argsort(-by_column, kind="stable")[:_CHOSEN])
    return select(table.scaled, chosen) * run.work.tensor(by_column[chosen] / by_column.max(), torch.float32)


def _flow_of_errors(run: Run, errors: Tensor) -> Tensor:
    """Neighbours err alike, so the labels' errors correct the nodes around them, as in Correct and Smooth."""
    start = errors.new_zeros(run.work.graph.num_nodes, errors.shape[1] + 1)
    start[run.nodes] = torch.cat([errors, torch.ones_like(errors[:, :1])], dim=1)
    table = diffused(run.work, start)
    return table[:, :-1] * (3 / (table[:, -1:] + 0.02))


def _heard_from_neighbours(run: Run, scores: Tensor) -> Tensor:
    """What the neighbours' `scores` say if half of all edges join equal classes on purpose, over √degree."""
    shares = run.work.tensor(run.shares.clip(min=1e-6), scores.dtype)
    messages = (scores + shares.log()).softmax(1).div_(shares).add_(1).log_()
    degree = run.work.graph.strength[:, None]
    return run.work.neighbour_sum(messages.sub_(messages.mean(1, keepdim=True))) * degree.clamp(min=1).rsqrt()

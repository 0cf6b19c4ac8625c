"""The models that read nothing but a node's own features."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.columns.design import Design, Table
from wmp_torch.fit.columns.kinds import select
from wmp_torch.fit.context import Context
from wmp_torch.fit.learners.ridge import gain_of, regress, regress_by_kernel, standardised
from wmp_torch.fit.learners.runs import OutOfFold, Run
from wmp_torch.fit.learners.tabular import boosted, gain_of_trees, logistic
from wmp_torch.fit.learners.trees import Trees

OWN = ("own, ridge", "own, logistic", "own, trees", "chosen, logistic", "chosen, kernel")
# So many columns are an embedding, and get no trees, unless those lower a linear model's log-loss so far.
_MANY_COLUMNS = 64
_NOTABLE_GAIN = 0.005
# So many columns that the trees split on most get smooth models of their own.
_CHOSEN = 16


class OwnScores(NamedTuple):
    """One run's `tables` [n, k] by name, and the `gain` of its ridge."""

    tables: dict[str, Tensor]
    gain: float


def own_trees(context: Context) -> list[Trees]:
    """One for each run, or none where trees are of no use."""
    return context.work.learned("own, trees", _grow, context.design, context.runs)


def own_scores(context: Context, place: int) -> OwnScores:
    """Of the run at this `place`."""
    design = context.design
    run = context.runs[place]
    ridge = regress(run, "own, ridge", by_worth(design, run, design.own))
    tables = {"own, ridge": ridge.scores}
    if (table := design.table) is not None:
        tables["own, logistic"] = logistic(run, "own, logistic", design.own[0])(design.own[0])
    if table is not None and (grown := own_trees(context)):
        tables["own, trees"] = grown[place]([table.raw])
        chosen = _chosen_columns(run, table, grown[place])
        tables["chosen, logistic"] = logistic(run, "chosen, logistic", chosen)(chosen)
        summary = standardised(run.work, "chosen", chosen)
        tables["chosen, kernel"] = regress_by_kernel(run, "chosen, kernel", summary, linear=1 / 4).scores
    return OwnScores(tables, ridge.gain)


def own_tables(context: Context) -> dict[str, Tensor]:
    """Of all runs."""
    found = OutOfFold(context.runs)
    for place, run in enumerate(context.runs):
        for name, scores in own_scores(context, place).tables.items():
            found.add(run, name, scores)
    return found.tables()


def by_worth(design: Design, run: Run, blocks: list[Tensor]) -> list[Tensor]:
    """`blocks`, one for each of `design.own`, scaled for a ridge."""
    if len(blocks) == 1:
        return blocks
    return [block * scale for block, scale in zip(blocks, _scales_by_worth(design, run), strict=True)]


def _scales_by_worth(design: Design, run: Run) -> list[float]:
    """A ridge has one penalty, so a useless table would water words down, and useless words a table."""

    def learn() -> list[float]:
        gains = np.array([max(gain_of(run, [block]), 0) + 1 for block in design.own])
        return np.sqrt(gains / gains.sum()).tolist()

    return run.work.learned("scales by worth", learn)


def _grow(design: Design, runs: list[Run]) -> list[Trees]:
    table = design.table
    if table is None or not len(runs[0].blind.nodes):
        return []
    grown = boosted(runs, [[table.raw]] * len(runs), table.categories, smooth=False)
    if len(table.names) <= _MANY_COLUMNS:
        return grown
    lines = [logistic(run, "own, logistic", design.own[0]) for run in runs]
    return grown if gain_of_trees(runs, grown, table.raw, lines, design.own[0]) >= _NOTABLE_GAIN else []


def _chosen_columns(run: Run, table: Table, trees: Trees) -> Tensor:
    """Scaled columns, each times the importance of its raw one, so that columns of noise hardly count."""
    by_column = np.append(trees.importance, 0)[table.origins] + 1e-9
    chosen = np.sort(np.argsort(-by_column, kind="stable")[:_CHOSEN])
    return select(table.scaled, chosen) * run.work.tensor(by_column[chosen] / by_column.max(), torch.float32)

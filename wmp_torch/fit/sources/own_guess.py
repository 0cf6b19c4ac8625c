"""The log-likelihood of a node's own guess."""

from functools import partial

import numpy as np
from torch import Tensor

from wmp_torch.fit.terms import Context, Finding, Rows, Terms


def find(context: Context) -> Finding | None:
    problem, plan, (_, folds, guesses), *_ = context
    if guesses is None or folds.guess_fold is None:
        return None
    table, index, probes = guesses.log_likelihood, guesses.index, folds.probes
    probed = table[index[probes.rows]].T * folds.guesses_shown[folds.guess_fold[probes.rows], probes.runs]
    untested = own_weight if problem.delta is None and not plan.size.validation_labels else None
    terms = Terms(("guess",), probed[None], partial(_scores, table, index), (1.0, 0.3), True, 1.0, untested)
    return Finding([terms])


def _scores(table: Tensor, index: Tensor, rows: Rows) -> list[Tensor]:
    return [table[index[rows]].T]


def own_weight(explained: float) -> float:
    """Where neighbours are alike their guesses err together, so a node's own says less that is new."""
    return float(np.clip(1.3 - 1.75 * explained, 0.5, 1))

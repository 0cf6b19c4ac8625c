"""Every label's probabilities from a whole fit that never saw it."""

from dataclasses import replace

import numpy as np

from wmp_torch.fit.answers import answer
from wmp_torch.fit.problem import NO_LABELS, Problem
from wmp_torch.fit.workspace import Workspace

_FOLDS = 5


def cross_validate(problem: Problem) -> np.ndarray:
    """[labels, k], for `problem.labelled`; NaN where the other labels have fewer than two classes."""
    labelled = problem.labelled
    rows = labelled.on(problem.graph.device)[0]
    guesses = problem.guesses
    if guesses is not None:
        # The guess beside a label may have been trained on it.
        guesses = guesses.index_fill(0, rows, -1 if guesses.ndim == 1 else 0)
    # Each class is dealt out in turn, so that every fit has most of it.
    order = np.lexsort((Workspace(problem.graph, seed=problem.seed).draw(labelled.nodes, stream=4), labelled.labels))
    fold = order.argsort() % _FOLDS
    proba = np.full((len(fold), problem.num_classes), np.nan, np.float32)
    for number in np.unique(fold):
        seen = labelled.among(fold != number)
        if len(np.unique(seen.labels)) > 1:
            found = answer(replace(problem, trusted=seen, validation=NO_LABELS, guesses=guesses)).proba
            proba[fold == number] = found[labelled.among(fold == number).on(found.device)[0]].cpu().numpy()
    return proba

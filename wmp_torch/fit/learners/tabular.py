"""Brings a run's labelled rows to the learners that work on the host."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import log_softmax
from torch import Tensor

from wmp_torch.fit.learners.logistic import Logistic, fit_logistic, log_shares
from wmp_torch.fit.learners.runs import Run
from wmp_torch.fit.learners.trees import Examples, Trees, fit_trees

_TRIED_WEIGHTS = (0, 0.1, 0.2, 0.35, 0.5, 0.75, 1)


def logistic(run: Run, name: str, columns: Tensor) -> Logistic:
    def learn() -> Logistic:
        return fit_logistic(_rows(run, [columns], run.sample.nodes), run.sample.labels, len(run.counts))

    return run.work.learned(name, learn)


def boosted(
    runs: Sequence[Run], blocks: Sequence[Sequence[Tensor]], categories: Sequence[int], smooth: bool
) -> list[Trees]:
    """Each run's trees, on its own `blocks` of columns. Some labels must be held out."""
    examples = [
        Examples(
            _rows(run, own, run.sample.nodes), run.sample.labels, _rows(run, own, run.blind.nodes), run.blind.labels
        )
        for run, own in zip(runs, blocks, strict=True)
    ]
    return fit_trees(examples, len(runs[0].counts), categories, smooth)


def gain_of_trees(
    runs: Sequence[Run], trees: Sequence[Trees], raw: Tensor, lines: Sequence[Logistic], scaled: Tensor
) -> float:
    """How far `trees` lower the held-out log-loss of logistic regressions, with both at their best weights."""

    def held(run: Run, columns: Tensor) -> Tensor:
        return torch.from_numpy(_rows(run, [columns], run.blind.nodes))

    curved = np.concatenate([model([held(run, raw)]).numpy() for run, model in zip(runs, trees, strict=True)])
    straight = np.concatenate([model(held(run, scaled)).numpy() for run, model in zip(runs, lines, strict=True)])
    labels = np.concatenate([run.blind.labels for run in runs])
    prior = log_shares(labels, len(runs[0].counts))

    def fit(logits: np.ndarray) -> float:
        return log_softmax(prior + logits, axis=1)[np.arange(len(labels)), labels].mean()

    best = [max(fit(weight * curved + other * straight) for other in _TRIED_WEIGHTS) for weight in _TRIED_WEIGHTS]
    return max(best) - best[0]


def _rows(run: Run, blocks: Sequence[Tensor], nodes: np.ndarray) -> np.ndarray:
    rows, places = run.work.owned(nodes)
    return run.work.collect(torch.cat([block[rows].float() for block in blocks], dim=1), places, len(nodes))

"""Gradient-boosted trees, by LightGBM on the host. It shares torch's OpenMP threads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.learners.logistic import log_shares
import os, json
X = json.loads(os.environ.get("WX", "{}"))

# A round grows one tree for two classes, and else one for each class. Many classes take fewer and longer steps.
_MOST_ROUNDS = X.get("rounds", 300)
_MOST_TREES = 1200
_RATE = X.get("rate", 0.1)
_LONGEST_STEP = 0.3
# The held-out loss is looked at after every so many rounds, and boosting ends when it has not fallen for so many looks.
_STRIDE = 5
_PATIENCE = X.get("patience", 4)
# A thread gets at least so many cells of the table.
_GRAIN = 20_000
_CHUNK_ROWS = 1 << 16


class Examples(NamedTuple):
    """The rows and classes that one run learns from, and those of the labels that it is blind to."""

    rows: np.ndarray
    labels: np.ndarray
    held_rows: np.ndarray
    held_labels: np.ndarray


class Trees(NamedTuple):
    """Give log-likelihoods: logits less the log shares of the labels that they were fitted on."""

    booster: Any
    rounds: int
    k: int

    def __call__(self, blocks: Sequence[Tensor]) -> Tensor:
        """[n, k], for the columns of `blocks` side by side."""
        scores = blocks[0].new_zeros(len(blocks[0]), self.k)
        for first in range(0, len(scores) if self.rounds else 0, _CHUNK_ROWS):
            chunk = slice(first, first + _CHUNK_ROWS)
            rows = torch.cat([block[chunk] for block in blocks], dim=1).cpu().numpy()
            threads = torch.get_num_threads()
            found = self.booster.predict(rows, num_iteration=self.rounds, raw_score=True, num_threads=threads)
            found = found.reshape(len(rows), -1).astype(np.float32)
            scores[chunk, -found.shape[1] :] = torch.from_numpy(found).to(scores.device)
        return scores

    def gains(self) -> np.ndarray:
        """For each column, the fall in the training loss at its splits."""
        return self.booster.feature_importance("gain", self.rounds) * bool(self.rounds)


def fit_trees(runs: Sequence[Examples], k: int, categories: Sequence[int], smooth: bool) -> list[Trees]:
    """All runs take the number of rounds that is best for all held-out labels together, so no fold picks its own.

    `categories` are the numbers of such columns. `smooth` trees split at random, which suits means over neighbours.
    """
    most_rounds = min(_MOST_ROUNDS, max(_MOST_TREES // (1 if k == 2 else k), 2 * _STRIDE))
    rate = min(_RATE * max(1, 100 / most_rounds), _LONGEST_STEP)
    boosters = [_booster(run, k, categories, smooth, rate) for run in runs]

    def held_loss() -> float:
        losses = (booster.eval_valid()[0][2] for booster in boosters)
        return sum(loss * len(run.held_labels) for loss, run in zip(losses, runs, strict=True))

    losses = [held_loss()]
    while (len(losses) - 1) * _STRIDE < most_rounds and len(losses) - np.argmin(losses) <= _PATIENCE:
        for booster in boosters:
            for _ in range(_STRIDE):
                booster.update()
        losses.append(held_loss())
    if X.get("say"): print("rounds", int(np.argmin(losses)) * _STRIDE, len(losses)*_STRIDE)
    return [Trees(booster.free_dataset(), int(np.argmin(losses)) * _STRIDE, k) for booster in boosters]


def _booster(run: Examples, k: int, categories: Sequence[int], smooth: bool, rate: float) -> Any:
    import lightgbm

    count = len(run.labels)
    settings = {
        "objective": "binary" if k == 2 else "multiclass",
        "num_class": 1 if k == 2 else k,
        "learning_rate": rate,
        "num_leaves": 16,
        "min_data_in_leaf": int(np.clip(count / (10 * k), 2, 20)),
        "lambda_l2": 5.0 if smooth else 1.0,
        "extra_trees": smooth,
        "feature_fraction": 0.5 if smooth else 1.0,
        "max_bin": 63 if smooth else 255,
        "min_data_in_bin": 1,
        "min_data_per_group": 5,
        "cat_smooth": 3,
        "cat_l2": 3,
        "feature_pre_filter": False,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": int(np.clip(run.rows.size // _GRAIN, 1, torch.get_num_threads())),
        "verbosity": -1,
    } | X.get("smooth" if smooth else "own", {})
    prior = log_shares(run.labels, k)
    start = prior[1:] - prior[0] if k == 2 else prior

    def starts(labels: np.ndarray) -> np.ndarray:
        return np.tile(start, (len(labels), 1)).squeeze(1 if k == 2 else ())

    # Held-out labels are drawn class by class, and must not pass for other class shares.
    weight = np.exp(prior - log_shares(run.held_labels, k))[run.held_labels]
    learned = lightgbm.Dataset(run.rows, run.labels, init_score=starts(run.labels), categorical_feature=list(categories), params=settings)
    held = learned.create_valid(run.held_rows, run.held_labels, weight, init_score=starts(run.held_labels), params=settings)
    return lightgbm.Booster(settings, learned).add_valid(held, "held out")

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
_MOST_TREES = X.get("trees",400)
_RATE = X.get("rate", 0.1)
_LONGEST_STEP = 0.4
# The held-out loss is looked at after every so many rounds, and boosting ends when it has not fallen for so many looks.
_STRIDE = 5
_PATIENCE = X.get("patience", 3)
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
    """Give log-likelihoods: logits less the log shares of the labels that they were fitted on.

    Attributes:
        origin: is taken from each column first. LightGBM gives 0 a bin of its own, and a shift must change nothing.
    """

    booster: Any
    origin: np.ndarray
    rounds: int
    k: int

    def __call__(self, blocks: Sequence[Tensor]) -> Tensor:
        """[n, k], for the columns of `blocks` side by side."""
        scores = blocks[0].new_zeros(len(blocks[0]), self.k)
        for first in range(0, len(scores) if self.rounds else 0, _CHUNK_ROWS):
            chunk = slice(first, first + _CHUNK_ROWS)
            rows = torch.cat([block[chunk] for block in blocks], dim=1).cpu().numpy() - self.origin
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
    most_rounds = min(_MOST_ROUNDS, max(_MOST_TREES // (1 if k == 2 else k), 3 * _STRIDE))
    rate = min(max(X.get("path",20) / most_rounds, _RATE) * (1 if smooth else X.get("ownrate",1.5)), _LONGEST_STEP)
    origins = [_medians(run.rows, categories) for run in runs]
    boosters = [_booster(run, origin, k, categories, smooth, rate) for run, origin in zip(runs, origins, strict=True)]

    def held_loss() -> float:
        losses = (booster.eval_valid()[0][2] for booster in boosters)
        return sum(loss * len(run.held_labels) for loss, run in zip(losses, runs, strict=True))

    losses = [held_loss()]
    while (len(losses) - 1) * _STRIDE < most_rounds and not (len(losses) > _PATIENCE and min(losses[-_PATIENCE:]) > min(losses[:-_PATIENCE]) - X.get("tol",0.002) * losses[0]):
        for booster in boosters:
            for _ in range(_STRIDE):
                booster.update()
        losses.append(held_loss())
    if X.get("say"): print("rounds", int(np.argmin(losses)) * _STRIDE, len(losses)*_STRIDE)
    rounds = int(np.argmin(losses)) * _STRIDE
    return [Trees(booster.free_dataset(), origin, rounds, k) for booster, origin in zip(boosters, origins, strict=True)]


def _medians(rows: np.ndarray, categories: Sequence[int]) -> np.ndarray:
    medians = torch.from_numpy(rows).nanmedian(0).values.nan_to_num_().numpy()
    medians[list(categories)] = 0
    return medians


def _booster(run: Examples, origin: np.ndarray, k: int, categories: Sequence[int], smooth: bool, rate: float) -> Any:
    import lightgbm

    count = len(run.labels)
    settings = {
        "objective": "binary" if k == 2 else "multiclass",
        "num_class": 1 if k == 2 else k,
        "learning_rate": rate,
        "num_leaves": 16,
        "min_data_in_leaf": int(np.clip(count / (X.get("leaf",10) * k), X.get("least",2), 20)),
        "lambda_l2": 5.0 if smooth else 1.0,
        "extra_trees": smooth,
        "feature_fraction": min(0.5, max(0.2, 40 / run.rows.shape[1])) if smooth else 1.0,
        "min_gain_to_split": X.get("gain", 0),
        "max_bin": 31 if smooth else int(np.clip(4000 / run.rows.shape[1], 31, 255)),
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
    learned = lightgbm.Dataset(run.rows - origin, run.labels, init_score=starts(run.labels), categorical_feature=list(categories), params=settings)
    held = learned.create_valid(run.held_rows - origin, run.held_labels, weight, init_score=starts(run.held_labels), params=settings)
    return lightgbm.Booster(settings, learned).add_valid(held, "held out")

"""Gradient-boosted trees, by LightGBM on the host. It shares torch's OpenMP threads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.chunks import chunk_rows
from wmp_torch.fit.learners.forest import LEAVES, Forest, read_forest
from wmp_torch.fit.learners.logistic import log_shares

# A round grows one tree for two classes, and else one for each class. Many classes take fewer and longer steps.
_MOST_ROUNDS = 300
_MOST_TREES = 400
_FEWEST_ROUNDS = 15
_SUM_OF_STEPS = 20
_SHORTEST_STEP = 0.1
_LONGEST_STEP = 0.4
# The held-out loss is looked at after every so many rounds. Boosting ends when so many looks have not lowered it by
# this share of what it was at first.
_STRIDE = 5
_PATIENCE = 3
_TOLERANCE = 0.002
# All columns together have about so many bins.
_BINS = 8000
# A thread gets at least so many cells of the table.
_GRAIN = 20_000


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
        importance: each column's share of what all splits gained.
    """

    forest: Forest
    origin: np.ndarray
    k: int
    importance: np.ndarray

    def __call__(self, blocks: Sequence[Tensor]) -> Tensor:
        """[n, k], for the columns of `blocks` side by side."""
        scores = blocks[0].new_zeros(len(blocks[0]), self.k, dtype=torch.float32)
        size = chunk_rows(scores, len(self.origin))
        for first in range(0, len(scores), size):
            chunk = slice(first, first + size)
            columns = torch.cat([block[chunk].T for block in blocks]).float().contiguous().cpu()
            columns -= torch.from_numpy(self.origin)[:, None]
            found = torch.from_numpy(self.forest(columns.numpy()))
            scores[chunk, -len(found) :] = found.T.to(scores.device)
        return scores


class _Growing(NamedTuple):
    booster: Any
    origin: np.ndarray

    def grown(self, k: int) -> Trees:
        gains = self.booster.feature_importance("gain")
        return Trees(read_forest(self.booster.model_to_string()), self.origin, k, gains / max(gains.sum(), 1e-30))


def fit_trees(runs: Sequence[Examples], k: int, categories: Sequence[int], smooth: bool) -> list[Trees]:
    """All runs stop together, by the loss on all held-out labels, so no fold chooses for itself.

    `categories` are the numbers of such columns. `smooth` trees split at random, which suits means over neighbours.
    """
    most_rounds = min(_MOST_ROUNDS, max(_MOST_TREES // (1 if k == 2 else k), _FEWEST_ROUNDS))
    step = min(max(_SUM_OF_STEPS / most_rounds, _SHORTEST_STEP) * (1 if smooth else 1.5), _LONGEST_STEP)
    growing = [_without_trees(run, k, categories, _settings(run, k, smooth, step)) for run in runs]

    def held_loss() -> float:
        means = [trees.booster.eval_valid()[0][2] for trees in growing]
        return float(np.average(means, weights=[len(run.held_labels) for run in runs]))

    losses = [held_loss()]
    for _ in range(0, most_rounds, _STRIDE):
        for trees in growing:
            for _ in range(_STRIDE):
                trees.booster.update()
        losses.append(held_loss())
        if min(losses[-_PATIENCE:]) > min(losses[:-_PATIENCE], default=np.inf) - _TOLERANCE * losses[0]:
            break
    return [trees.grown(k) for trees in growing]


def _settings(run: Examples, k: int, smooth: bool, step: float) -> dict[str, Any]:
    count, columns = run.rows.shape
    settings = {
        "objective": "binary" if k == 2 else "multiclass",
        "num_class": 1 if k == 2 else k,
        "learning_rate": step,
        "num_leaves": LEAVES,
        "min_data_in_leaf": int(np.clip(count / (4 * k), 5, 20)),
        "min_gain_to_split": 0.2,
        "lambda_l2": 1.0,
        "max_bin": int(np.clip(_BINS / columns, 31, 255)),
        # LightGBM's defaults for these four are meant for tens of thousands of rows.
        "min_data_in_bin": 1,
        "min_data_per_group": 5,
        "cat_smooth": 3,
        "cat_l2": 3,
        "feature_pre_filter": False,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": int(np.clip(run.rows.size // _GRAIN, 1, torch.get_num_threads())),
        "verbosity": -1,
    }
    if smooth:
        share_of_columns = float(np.clip(40 / columns, 0.2, 0.5))
        settings |= {"extra_trees": True, "feature_fraction": share_of_columns, "lambda_l2": 5.0, "max_bin": 31}
    return settings


def _without_trees(run: Examples, k: int, categories: Sequence[int], settings: dict[str, Any]) -> _Growing:
    """Ready to grow, from the class shares."""
    import lightgbm

    origin = torch.from_numpy(run.rows).nanmedian(0).values.nan_to_num_().numpy()
    origin[list(categories)] = 0
    prior = log_shares(run.labels, k)

    def dataset(rows: np.ndarray, labels: np.ndarray, **options: Any) -> Any:
        start = np.full(len(labels), prior[1] - prior[0]) if k == 2 else np.tile(prior, (len(labels), 1))
        options |= {"init_score": start, "categorical_feature": list(categories), "params": settings}
        return lightgbm.Dataset(rows - origin, labels, **options)

    learned = dataset(run.rows, run.labels)
    # Held-out labels are drawn class by class, and must not pass for other class shares.
    weight = np.exp(prior - log_shares(run.held_labels, k))[run.held_labels]
    held = dataset(run.held_rows, run.held_labels, weight=weight, reference=learned)
    return _Growing(lightgbm.Booster(settings, learned).add_valid(held, "held out"), origin)

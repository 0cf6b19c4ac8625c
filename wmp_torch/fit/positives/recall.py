"""From the places of hidden positives to the recall of those that are not yet known.

For a fair sample that is a binomial share. But known positives may be the best connected, a review empties the top of
the list, and a hidden one was found from fewer. A small network corrects the share's quantiles for all that, and
`benchmarks/train_recall.py` fits it.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from wmp_torch.fit.metrics import share_quantiles
from wmp_torch.fit.network import LARGEST_INPUT, load_layers, run_layers
from wmp_torch.fit.positives.links import Selection

FILE = Path(__file__).with_name("recall.npz")
# The hidden positives are also counted in lists that are so many times as long.
_STRETCHES = np.array([1 / 10, 1 / 3, 1, 3, 10])
_LENGTHS = 48


class Trial(NamedTuple):
    """The `ranks` of the hidden positives among so many `listed` nodes, of which `remaining` are positives if known."""

    ranks: np.ndarray
    listed: int
    negatives: int
    selection: Selection
    remaining: float | None


class RecallCurve(NamedTuple):
    """`quantiles` is [3, tops], and rises with the `tops`."""

    tops: np.ndarray
    quantiles: np.ndarray


def recall_curve(trial: Trial) -> RecallCurve:
    tops = np.unique(np.geomspace(1, trial.listed, _LENGTHS).round())
    logits, inputs = recall_inputs(trial, tops)
    quantiles = np.sort(expit(logits + run_layers(load_layers(FILE), inputs)), axis=1)
    # Each length is corrected alone, and a longer list cannot hold less.
    least_after = np.minimum.accumulate(quantiles[::-1])[::-1]
    return RecallCurve(tops, ((np.maximum.accumulate(quantiles) + least_after) / 2).T)


def recall_inputs(trial: Trial, tops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[tops, 3], the log-odds of the recall's quantiles for a fair sample; and [tops, any], what the network reads."""
    count = len(trial.ranks)
    rising = np.sort(trial.ranks)
    hits = rising.searchsorted(tops[:, None] * _STRETCHES, "right")
    own = rising.searchsorted(tops[:, None], "right")
    logits = logit(share_quantiles(own, count - own, trial.remaining or 4 * count))

    crowding = (np.arange(1, count + 1) / (rising + 2)).max()
    general = [
        np.log(min(count, 1000)) / 2 - 1.5,
        np.log(max(count / trial.listed, 1e-4)) / 2 + 2.5,
        np.log(crowding) / 2,
        np.log1p(trial.negatives / count),
        np.log(rising.mean() / trial.listed) / 2 + 1,
        *trial.selection,
        *np.log(np.add(trial.selection, 0.01)) / 2 + 1,
    ]
    is_told = trial.remaining is not None
    by_top = [
        *logit((hits.T + 0.5) / (count + 1)) / 2,
        (logits[:, 2] - logits[:, 0]) / 2,
        logit(tops / (trial.listed + 1)) / 3 + 1,
        np.log(tops / count) / 2,
        np.log((own[:, 0] + 0.5) / tops) / 2 + 1,
        np.log(tops / (trial.remaining or tops)) / 2,
        np.full(len(tops), is_told * np.log(count / (trial.remaining or count)) / 2),
        np.full(len(tops), is_told),
    ]
    inputs = np.hstack([np.stack(by_top, axis=1), np.tile(general, (len(tops), 1))], dtype=np.float32)
    return logits, inputs.clip(-LARGEST_INPUT, LARGEST_INPUT)

"""Scores on labels that had no part in their own prediction."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

# The held-out labels must be this many times likelier than under the baseline. By Markov's inequality, chance does
# that at most once in as many tries.
_CLEAR = 100


@dataclass(frozen=True, eq=False)
class Heldout:
    """Tensors are on the CPU, and the same on every rank.

    Attributes:
        count: how many labels were held out.
        accuracy, accuracy_error: the share that was right, and its standard error.
        majority_accuracy: the share of their commonest class.
        log_loss, baseline_log_loss: in nats; the baseline gives every node the class shares.
        auc: the area under the ROC curve, averaged over the classes that have one; NaN if none has.
        recall: [k], NaN for a class without a held-out label.
        signal: whether the log-loss is clearly below the baseline.
        unreached: how many of them no other label reached within the depth. They were given the class shares.
        accuracy_by_depth: of the leading flow alone, before the blend.
        nodes, labels, proba: [count], [count] and [count, k].
    """

    count: int
    accuracy: float
    accuracy_error: float
    majority_accuracy: float
    log_loss: float
    baseline_log_loss: float
    auc: float
    recall: Tensor
    signal: bool
    unreached: int
    accuracy_by_depth: dict[int, float] = field(repr=False)
    nodes: Tensor = field(repr=False)
    labels: Tensor = field(repr=False)
    proba: Tensor = field(repr=False)


def score_heldout(
    nodes: np.ndarray,
    labels: np.ndarray,
    proba: np.ndarray,
    shares: np.ndarray,
    by_depth: dict[int, float],
    unreached: int = 0,
) -> Heldout:
    """From probabilities [count, k], and the class `shares` that they have to beat."""
    count, k = proba.shape
    right, sizes = proba.argmax(1) == labels, np.bincount(labels, minlength=k)
    loss, baseline = -np.log(proba[np.arange(count), labels].clip(min=1e-30)), -np.log(shares[labels].clip(min=1e-30))
    # Knowing the held-out labels' own shares is no signal either.
    gain = min(baseline.mean(), -np.log(sizes[labels] / count).mean() + (k - 1) / (2 * count)) - loss.mean()
    # Agresti and Coull's error, which is not 0 when all are right.
    tempered = (right.sum() + 2) / (count + 4)
    return Heldout(
        count,
        float(right.mean()),
        math.sqrt(tempered * (1 - tempered) / (count + 4)),
        float(sizes.max() / count),
        float(loss.mean()),
        float(baseline.mean()),
        mean_auc(proba, labels),
        torch.from_numpy(np.bincount(labels, right, k)) / torch.from_numpy(sizes),
        bool(gain * count > math.log(_CLEAR)),
        unreached,
        by_depth,
        *map(torch.tensor, (nodes, labels, proba.astype(np.float32))),
    )


def mean_auc(proba: np.ndarray, labels: np.ndarray) -> float:
    """Each class against the rest, with ties counted as halves."""
    areas = []
    for label in np.unique(labels):
        positive, negative = proba[labels == label, label], np.sort(proba[labels != label, label])
        if len(negative):
            below = np.searchsorted(negative, positive, "left") + np.searchsorted(negative, positive, "right")
            areas.append(below.mean() / (2 * len(negative)))
    return float(np.mean(areas)) if areas else math.nan

"""Scores on labels that had no part in their own prediction."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from scipy.special import betaincinv
from torch import Tensor

# The held-out labels must be this many times likelier than under the baseline. By Markov's inequality, chance does
# that at most once in as many tries.
CLEAR = 100
# An interval's ends, and its middle. Counts are small, so these hold the truth about nine times in ten.
QUANTILES = np.array([0.04, 0.5, 0.96])


@dataclass(frozen=True, eq=False)
class Heldout:
    """Tensors are on the CPU, and the same on every rank. Labels are weighted to the classes' shares of the graph.

    Attributes:
        count: how many labels were held out.
        accuracy, accuracy_error: the estimated share of the predictions that is right, and its standard error.
        majority_accuracy: the share of the commonest class.
        log_loss, baseline_log_loss: in nats; the baseline gives every node the class shares.
        auc: the area under the ROC curve, averaged over the classes that have one; NaN if none has.
        recall: [k], NaN for a class without a held-out label.
        signal: whether the log-loss is clearly below the baseline.
        unreached: how many of them no other label reached. They were given the class shares.
        accuracy_by_depth: of the leading flow alone, before the blend.
        nodes, labels, proba: [count], [count] and [count, k]. A kept fit has −1 for each node.
        weight: [count], with a sum of 1.
        unlike: how the labels differ from the nodes that were predicted, if so much that they cannot speak for those.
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
    nodes: Tensor = field(repr=False)
    labels: Tensor = field(repr=False)
    proba: Tensor = field(repr=False)
    weight: Tensor = field(repr=False)
    unreached: int = 0
    accuracy_by_depth: dict[int, float] = field(default_factory=dict, repr=False)
    unlike: str | None = None

    def without_nodes(self) -> "Heldout":
        return replace(self, nodes=torch.full_like(self.nodes, -1))


def score_heldout(
    nodes: np.ndarray, labels: np.ndarray, proba: np.ndarray, shares: np.ndarray, weight: np.ndarray | None = None
) -> Heldout:
    """From probabilities [count, k], the class `shares` that they have to beat, and each label's `weight`."""
    count, k = proba.shape
    weight = np.full(count, 1 / count) if weight is None else weight / weight.sum()
    right = proba.argmax(1) == labels
    sizes = np.bincount(labels, weight, k)
    effective = 1 / (weight @ weight)
    loss = -weight @ np.log(proba[np.arange(count), labels].clip(min=1e-30))
    baseline = -weight @ np.log(shares[labels].clip(min=1e-30))
    # Knowing the held-out labels' own shares is no signal either.
    gain = min(baseline, -weight @ np.log(sizes[labels]) + (k - 1) / (2 * effective)) - loss
    return Heldout(
        count,
        float(np.average(right, weights=weight)),
        share_error(weight @ right, effective),
        float(sizes.max()),
        float(loss),
        float(baseline),
        mean_auc(proba, labels),
        torch.from_numpy(np.bincount(labels, right, k)) / torch.from_numpy(np.bincount(labels, minlength=k)),
        bool(gain * effective > math.log(CLEAR)),
        torch.tensor(nodes),
        torch.tensor(labels),
        torch.tensor(proba, dtype=torch.float32),
        torch.tensor(weight),
    )


def share_error(share: float, count: float) -> float:
    """Agresti and Coull's standard error, which is not 0 when the share is 0 or 1."""
    tempered = (share * count + 2) / (count + 4)
    return math.sqrt(tempered * (1 - tempered) / (count + 4))


def share_quantiles(hits: Any, misses: Any, among: float) -> np.ndarray:
    """The `QUANTILES` of a share under Jeffreys's prior. The nodes `among` which it is wanted are a sample too."""
    worth = 1 / (1 + (hits + misses) / among)
    return betaincinv(hits * worth + 0.5, misses * worth + 0.5, QUANTILES)


def mean_auc(proba: np.ndarray, labels: np.ndarray) -> float:
    """Each class against the rest, with ties counted as halves."""
    areas = []
    for label in np.unique(labels):
        positive = proba[labels == label, label]
        negative = np.sort(proba[labels != label, label])
        if len(negative):
            below = np.searchsorted(negative, positive, "left") + np.searchsorted(negative, positive, "right")
            areas.append(below.mean() / (2 * len(negative)))
    return float(np.mean(areas)) if areas else math.nan

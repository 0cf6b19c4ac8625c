"""Whether labelled nodes are like the unlabelled ones, which held-out labels cannot speak for if they are not."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

# The mean rank of labels among the unlabelled nodes, less ½: for labels that lie lower, alike and higher.
_SHIFTS = np.array([-0.3, 0, 0.3])
_SPREADS = np.array([0.12, 0.035, 0.12])
_CHANCES = np.array([0.04, 0.92, 0.04])


class Shift(NamedTuple):
    """The chances that labels lie `lower` and `higher` in some trait, and the share of nodes that they then miss."""

    lower: float
    higher: float
    missed: float

    @property
    def chance(self) -> float:
        return self.lower + self.higher

    @property
    def unseen(self) -> float:
        return self.chance * self.missed


def compare(labelled: np.ndarray, unlabelled: np.ndarray, weight: np.ndarray | None = None) -> Shift:
    """From a trait of both kinds of node, by Mann and Whitney's statistic U ~ N(½ + shift, (1/n + 1/m)/12)."""
    if not len(labelled) or not len(unlabelled):
        return Shift(0.0, 0.0, 0.0)
    ordered = np.sort(unlabelled)
    weight = np.ones(len(labelled)) if weight is None else weight
    rank = (ordered.searchsorted(labelled, "left") + ordered.searchsorted(labelled, "right")) / (2 * len(ordered))
    shift = np.average(rank, weights=weight) - 0.5
    count = weight.sum() ** 2 / (weight @ weight)
    variance = (1 / count + 1 / len(ordered)) / 12 + _SPREADS**2
    lower, _, higher = softmax(np.log(_CHANCES) - ((shift - _SHIFTS) ** 2 / variance + np.log(variance)) / 2)
    return Shift(float(lower), float(higher), float(2 * abs(shift)))

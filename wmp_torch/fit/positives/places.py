"""Where hidden positives fall in a list, and the probabilities that follow from that."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from wmp_torch.fit.positives.known import Known

# The slopes that a probability may have in the score, and the spread of their logarithm before any label is seen.
_SLOPES = np.geomspace(0.1, 4, 25)
_SLOPE_SPREAD = 0.4
_RUNS = 2000
# So many positives tell whether they come higher than chance would put them.
_MOST_TESTED = 2000


def matched_auc(known: Known, bands: np.ndarray, places: np.ndarray) -> float:
    """The chance that a positive comes before a listed node of its own degree. `bands` are those of the list."""
    tested = np.argsort(places)[:: len(places) // _MOST_TESTED + 1]
    width = len(known.listed_by_band)
    # A node's stretch is the number of tested positives that come before it.
    stretch = np.searchsorted(places[tested], np.arange(1, len(bands) + 1), "right")
    counts = np.bincount(stretch * width + bands, minlength=(len(tested) + 1) * width)
    ahead = counts.reshape(-1, width).cumsum(0)[:-1]
    matches = known.matches[known.band[known.positives].cpu().numpy()[tested]]
    return 1 - float((ahead * matches).sum(1).mean())


def places_among(falling: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The places, from 1, of some `scores` in a list of `falling` ones. They are spread evenly among equals."""
    first, last = (np.searchsorted(-falling, -scores + slack) for slack in (-1e-5, 1e-5))
    return first + ((last - first) * ((np.arange(len(scores)) * 0.618 + 0.5) % 1)).astype(int) + 1


def logistic_for(falling: np.ndarray, positives: float, recalls: Mapping[int, Sequence[float]]) -> tuple[float, float]:
    """The slope a and offset b under which σ(a·score + b) adds up to so many `positives` over a list's scores.

    For some lengths of list, `recalls` holds an estimate and its two bounds, and those choose a.
    """
    # Runs of like scores stand for the list. They are short at its top.
    bounds = np.union1d(np.geomspace(1, len(falling), _RUNS).round().astype(int), [0, *recalls])
    sizes = np.diff(bounds)
    scores = np.add.reduceat(falling, bounds[:-1]) / sizes

    def offset_for(slope: float) -> float:
        bracket = -slope * scores.max() - 40, -slope * scores.min() + 40
        return brentq(lambda offset: expit(slope * scores + offset) @ sizes - positives, *bracket, xtol=1e-6)

    offsets = np.array([offset_for(slope) for slope in _SLOPES])
    found = (expit(_SLOPES[:, None] * scores + offsets[:, None]) * sizes).cumsum(1) / positives
    misfit = (np.log(_SLOPES) / _SLOPE_SPREAD) ** 2
    for top, (estimate, low, high) in recalls.items():
        misfit += (
            (found[:, bounds.searchsorted(top) - 1] - estimate) / ((high - low) / 3 + 0.1 * estimate + 1e-9)
        ) ** 2
    best = misfit.argmin()
    return float(_SLOPES[best]), float(offsets[best])

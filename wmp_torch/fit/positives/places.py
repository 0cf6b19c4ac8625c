"""Where hidden positives fall in a list, and the probabilities that follow from that."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, softmax

from wmp_torch.fit.positives.known import Known
from wmp_torch.fit.profile import GOLDEN
from wmp_torch.native.jit import kernel

# The slopes that a probability may have in the score, and the spread of their logarithm before any label is seen.
_SLOPES = np.geomspace(0.15, 4, 10)
_SLOPE_SPREAD = 0.4
# How far its ceiling may lie above the positives' share, of the way to 1.
_HEADROOMS = (0.2, 0.45, 0.65, 0.8, 0.9, 0.95, 0.99, 1)
_RUNS = 500
# Scores count as equal within this share of their spread, as leaving a positive out moves its own a little.
_TIED = 0.03
# So many positives tell whether they come higher than chance would put them.
_MOST_TESTED = 2000


def ties_among(falling: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """[2, scores]: how many of a list's `falling` scores lie above each, and how many above or level with it."""
    slack = _TIED * falling.std() + 1e-5
    return np.searchsorted(-falling, [-scores - slack, -scores + slack])


def places_of(ties: np.ndarray) -> np.ndarray:
    """From 1, and spread evenly among equals."""
    first, last = ties
    return first + ((last - first) * ((np.arange(len(first)) * GOLDEN + 0.5) % 1)).astype(int) + 1


def matched_auc(known: Known, bands: np.ndarray, ties: np.ndarray) -> float:
    """The chance that a positive comes before a listed node of its own degree. `bands` are those of the list."""
    tested = slice(None, None, ties.shape[1] // _MOST_TESTED + 1)
    cuts = ties[:, tested].ravel()
    matches = known.matches(known.band[known.positives].cpu().numpy()[tested])
    return 1 - _weight_ahead(bands, cuts, cuts.argsort(), matches) / len(cuts)


@kernel()
def _weight_ahead(bands: np.ndarray, cuts: np.ndarray, rising: np.ndarray, matches: np.ndarray) -> float:
    """Of the list's nodes before each cut, in all. Cut i weighs the bands by row i of `matches`, which repeat."""
    counts = np.zeros(matches.shape[1], np.int64)
    place = 0
    total = 0.0
    for cut in rising:
        while place < cuts[cut]:
            counts[bands[place]] += 1
            place += 1
        for band in range(len(counts)):
            total += counts[band] * matches[cut % len(matches), band]
    return total


class Curve(NamedTuple):
    """A probability is `ceiling`·σ(`slope`·score + `offset`). Even the best evidence may leave a doubt."""

    ceiling: float
    slope: float
    offset: float


def curve_for(falling: np.ndarray, positives: float, recalls: Mapping[int, Sequence[float]]) -> Curve:
    """The one that adds up to so many `positives` over a list's scores.

    For some lengths of list, `recalls` holds an estimate and its two bounds, and those choose its shape.
    """
    # Runs of like scores stand for the list. They are short at its top.
    bounds = np.union1d(np.geomspace(1, len(falling), _RUNS).round().astype(int), [0, *recalls])
    sizes = np.diff(bounds)
    scores = np.add.reduceat(falling, bounds[:-1]) / sizes
    share = positives / len(falling)

    def fitted(headroom: float, slope: float) -> tuple[Curve, np.ndarray]:
        """With its recall at the end of each run."""
        ceiling = share + headroom * (1 - share)

        def found(offset: float) -> np.ndarray:
            return expit(slope * scores + offset) * sizes * (ceiling / positives)

        bracket = -slope * scores.max() - 40, -slope * scores.min() + 40
        offset = brentq(lambda offset: found(offset).sum() - 1, *bracket, xtol=1e-6)
        return Curve(ceiling, slope, offset), found(offset).cumsum()

    shapes = np.array(list(product(_HEADROOMS, _SLOPES)))
    recall = np.array([fitted(*shape)[1] for shape in shapes])
    misfit = (np.log(shapes[:, 1]) / _SLOPE_SPREAD) ** 2
    for top, (estimate, low, high) in recalls.items():
        error = (high - low) / 4 + 0.05 * estimate + 1e-9
        misfit += ((recall[:, bounds.searchsorted(top) - 1] - estimate) / error) ** 2
    return fitted(*softmax(-misfit / 2) @ shapes)[0]

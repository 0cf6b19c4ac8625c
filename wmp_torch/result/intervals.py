"""Intervals for shares that were measured on hidden labels."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

# An interval leaves out so much at each end. Counts are small, so it then holds the truth about nine times in ten.
TAIL = 0.04


class Interval(NamedTuple):
    """A share's `estimate`, and bounds that hold the truth nine times in ten."""

    estimate: float
    low: float
    high: float

    @classmethod
    def of_counts(cls, hits: float, misses: float, among: float = math.inf) -> "Interval":
        """Jeffreys's, for the share `among` so many other nodes. It reaches 0 and 1 where the counts do."""
        estimate = hits / (hits + misses) if hits + misses else 0.5
        low, high = share_quantiles(hits, misses, among, np.array([TAIL, 1 - TAIL])).tolist()
        return cls(estimate, min(low, estimate), max(high, estimate))

    def with_odds_times(self, factor: float) -> "Interval":
        return Interval(*(share * factor / (share * factor + 1 - share) for share in self))

    @property
    def bounds(self) -> str:
        return f"{100 * self.low:.0f} to {self.high:.0%}"

    def __str__(self) -> str:
        return f"{self.estimate:.0%} ({self.bounds})"


def share_quantiles(hits: float, misses: float, among: float, levels: np.ndarray) -> np.ndarray:
    """Of the share's posterior under Jeffreys's prior. The nodes `among` which it is wanted are a sample too."""
    worth = 1 / (1 + (hits + misses) / among)
    return betaincinv(hits * worth + 0.5, misses * worth + 0.5, levels)


def round_lengths(ranks: np.ndarray, listed: int) -> list[int]:
    """The lengths of list at which to quote a recall: from where enough of the hidden `ranks` fall to measure it."""
    tops = [top for power in range(1, 10) for top in (10**power, 3 * 10**power) if 2 * top <= listed] or [1]
    return [top for top in tops if (ranks <= top).sum() > min(len(ranks) // 10, 2)] or tops[-1:]

"""Intervals for shares that were measured on hidden labels."""

import math
from typing import NamedTuple

import numpy as np

from wmp_torch.fit.metrics import share_quantiles


class Interval(NamedTuple):
    """A share's `estimate`, and bounds that hold the truth nine times in ten."""

    estimate: float
    low: float
    high: float

    @classmethod
    def of_counts(cls, hits: float, misses: float, among: float = math.inf) -> "Interval":
        """Jeffreys's, for the share `among` so many other nodes."""
        low, middle, high = share_quantiles(hits, misses, among).tolist()
        return cls(middle, low, high)

    def around(self, estimate: float) -> "Interval":
        return Interval(estimate, min(self.low, estimate), max(self.high, estimate))

    def with_odds_times(self, factor: float) -> "Interval":
        return Interval(*(share * factor / (share * factor + 1 - share) for share in self))

    @property
    def bounds(self) -> str:
        return f"{100 * self.low:.0f} to {self.high:.0%}"

    def __str__(self) -> str:
        return f"{self.estimate:.0%} ({self.bounds})"


def round_tops(listed: int) -> list[int]:
    return [top for power in range(1, 10) for top in (10**power, 3 * 10**power) if 2 * top <= listed] or [1]


def round_lengths(ranks: np.ndarray, listed: int) -> list[int]:
    """The lengths of list at which to quote a recall: from where enough of the hidden `ranks` fall to measure it."""
    tops = round_tops(listed)
    return [top for top in tops if (ranks <= top).sum() > min(len(ranks) // 10, 2)] or tops[-1:]

"""What the places of hidden positives say about those that are not yet known."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from wmp_torch.fit.positives.recall import RecallCurve, Trial, recall_curve
from wmp_torch.result.intervals import Interval, round_lengths

# Chance exceeds this once in 100 tries. Positives that lie near each other vouch for each other, hence the √2.
_CLEAR = 2.33 * math.sqrt(2)
_ERRORS_IN_AN_INTERVAL = 3.5
_UNLIKE = {
    "hubs": "they seem to be the best connected",
    "leaves": "they seem to be the least connected",
    "clustered": "they seem to have been found near each other, or on an earlier list",
}


@dataclass(frozen=True, eq=False)
class Recovery:
    """Where known positives came in the list when they were hidden, and what follows for the others.

    Attributes:
        nodes: the held-out positives.
        matched_auc: the chance that one of them comes before a listed node of the same degree.
    """

    nodes: np.ndarray = field(repr=False)
    trial: Trial = field(repr=False)
    matched_auc: float

    @property
    def ranks(self) -> np.ndarray:
        """The places that the `nodes` would have had, from 1."""
        return self.trial.ranks

    @property
    def count(self) -> int:
        return len(self.ranks)

    @property
    def listed(self) -> int:
        return self.trial.listed

    @property
    def remaining(self) -> float | None:
        """How many positives the list holds, if their share was given."""
        return self.trial.remaining

    @property
    def auc(self) -> float:
        """The chance that a hidden positive comes before a random node of the list."""
        return 1 - float(self.ranks.mean() - 1) / self.listed

    @property
    def signal(self) -> bool:
        """Whether hidden positives come clearly before other nodes of their degrees."""
        return (self.matched_auc - 0.5) * math.sqrt(12 * self.count) > _CLEAR

    @property
    def unlike(self) -> str | None:
        """How the known positives differ from the others, if they more likely do than not."""
        chances = self.trial.selection._asdict()
        return _UNLIKE[max(_UNLIKE, key=chances.__getitem__)] if chances["fair"] < 0.5 else None

    def recall(self, top: int) -> float:
        """The share of the positives not yet known that the `top` of the list can be expected to hold."""
        return self.recall_interval(top).estimate

    def recall_error(self, top: int) -> float:
        _, low, high = self.recall_interval(top)
        return (high - low) / _ERRORS_IN_AN_INTERVAL

    def recall_interval(self, top: int) -> Interval:
        top = min(max(top, 0), self.listed)
        tops, quantiles = self._curve
        # No stretch of the list holds more positives than nodes.
        fewest = self.remaining or 1
        least = 1 - (self.listed - top) / fewest
        low, estimate, high = np.clip([np.interp(top, tops, row) for row in quantiles], least, top / fewest).tolist()
        return Interval(estimate, low, high)

    def precision(self, top: int) -> float:
        """The share of the `top` that is positive; NaN unless the share of positives was given."""
        return self.precision_interval(top).estimate

    def precision_interval(self, top: int) -> Interval:
        scale = math.nan if self.remaining is None else self.remaining / min(top, self.listed)
        return Interval(*(recall * scale for recall in self.recall_interval(top)))

    @property
    def lengths(self) -> list[int]:
        """Round lengths of list at which to quote these."""
        return round_lengths(self.ranks, self.listed)

    @cached_property
    def _curve(self) -> RecallCurve:
        return recall_curve(self.trial)

"""What the places of hidden positives say about those that are not yet known."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from wmp_torch.fit.positives.links import Selection
from wmp_torch.result.intervals import TAIL, Interval, round_lengths, share_quantiles

_LEVELS = (np.arange(100) + 0.5) / 100
# For each kind of selection, the log-odds of the true recall lie evenly between those of the hidden one and so far off.
_SHIFTS = np.outer(Selection(fair=0, hubs=-4.5, leaves=3.5, clustered=-4.5), (np.arange(12) + 0.5) / 12)
# Chance exceeds this once in 100 tries. Positives that lie near each other vouch for each other, hence the √2.
_CLEAR = 2.33 * math.sqrt(2)
_UNLIKE = {
    "hubs": "they seem to be the best connected",
    "leaves": "they seem to be the least connected",
    "clustered": "they seem to have been found near each other, or on an earlier list",
}


@dataclass(frozen=True, eq=False)
class Recovery:
    """Where known positives came in the list when they were hidden, and what follows for the others.

    Attributes:
        nodes, ranks: [count], the held-out positives and the places that they would have had, from 1.
        listed: the length of the list.
        matched_auc: the chance that one of them comes before a listed node of the same degree.
        selection: the chances that they are a fair sample of all positives, or are unlike the others in some way.
        remaining: how many positives the list holds, if their share was given.
    """

    nodes: np.ndarray = field(repr=False)
    ranks: np.ndarray = field(repr=False)
    listed: int
    matched_auc: float
    selection: Selection
    remaining: float | None = None

    @property
    def count(self) -> int:
        return len(self.ranks)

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
        chances = self.selection._asdict()
        return _UNLIKE[max(_UNLIKE, key=chances.__getitem__)] if self.selection.fair < 0.5 else None

    @cached_property
    def fair_ranks(self) -> np.ndarray:
        """Rising, without those that crowd the top more densely than the list's own positives could.

        A review leaves such a crowd: its stretch of the list holds no undiscovered positive any more.
        """
        rising = np.sort(self.ranks)
        density = 1 if self.remaining is None else max(1, self.count / self.remaining)
        return rising[int((np.arange(1, self.count + 1) - density * rising).max().clip(min=0)) :]

    def recall(self, top: int) -> float:
        """The share of the positives not yet known that the `top` of the list can be expected to hold."""
        return self.recall_interval(top).estimate

    def recall_error(self, top: int) -> float:
        recalls, chances = self._recalls(top)
        return math.sqrt(chances @ (recalls - chances @ recalls) ** 2)

    def recall_interval(self, top: int) -> Interval:
        recalls, chances = self._recalls(top)
        return Interval(*np.quantile(recalls, [0.5, TAIL, 1 - TAIL], weights=chances, method="inverted_cdf").tolist())

    def precision(self, top: int) -> float:
        """The share of the `top` that is positive; NaN unless the share of positives was given."""
        return self.precision_interval(top).estimate

    def precision_interval(self, top: int) -> Interval:
        scale = math.nan if self.remaining is None else self.remaining / min(top, self.listed)
        return Interval(*(recall * scale for recall in self.recall_interval(top)))

    @property
    def lengths(self) -> list[int]:
        """Round lengths of list at which to quote these."""
        return round_lengths(self.fair_ranks, self.listed)

    def _recalls(self, top: int) -> tuple[np.ndarray, np.ndarray]:
        """What the recall may be, with the chance of each."""
        count = len(self.fair_ranks)
        hits = int((self.fair_ranks <= top).sum())
        hidden = logit(share_quantiles(hits, count - hits, self.remaining or 4 * count, _LEVELS))
        recalls = expit(_SHIFTS[..., None] + hidden).ravel()
        chances = np.repeat(self.selection, len(recalls) // len(self.selection))
        # No stretch of the list holds more positives than nodes.
        fewest = self.remaining or 1
        top = min(top, self.listed)
        return recalls.clip(1 - (self.listed - top) / fewest, top / fewest), chances / chances.sum()

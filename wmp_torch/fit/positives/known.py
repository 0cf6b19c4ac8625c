"""The known nodes of a ranking: the folds in which positives are hidden, and the nodes to compare them with."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.problem import Problem

# A set has a lane that is blind to each fold, one for all positives, and one for the negatives.
FOLDS = 6
ALL = FOLDS
NEGATIVES = FOLDS + 1
LANES = FOLDS + 2
# Degrees fall into four bands for each doubling. A node one band away is e^−1.5 times as good a match.
_BANDS = 128
_LIKENESS = np.exp(-1.5 * abs(np.arange(_BANDS)[:, None] - np.arange(_BANDS)))


@dataclass(frozen=True)
class Known:
    """Tensors lie on the graph's device.

    Attributes:
        positives, negatives: their rows, rising.
        weights: of the positives, with a mean of 1.
        fold: of each positive.
        listed: [n] bool, the nodes to rank.
        band: [n] int64, which rises with the degree.
    """

    positives: Tensor
    negatives: Tensor
    weights: Tensor
    fold: Tensor
    listed: Tensor
    band: Tensor

    @classmethod
    def of(cls, problem: Problem, weights: Tensor | None = None) -> Self:
        """`problem` has its positives in class 1, and any negatives in class 0. `weights` is [n] or shorter."""
        return cls.of_each([problem], weights)[0]

    @classmethod
    def of_each(cls, problems: Sequence[Problem], weights: Tensor | None = None) -> list[Self]:
        """For `problems` on one graph."""
        degree = problems[0].graph.degree
        band = (degree + 1.001).log2_().mul_(4).long()
        found = []
        for problem in problems:
            nodes, labels = problem.trusted.on(degree.device)
            positives = nodes[labels == 1]
            own = torch.ones_like(positives, dtype=torch.float32)
            if weights is not None:
                own = weights.to(nodes.device)[positives]
                own = own / own.max()
                own = (own / own.mean()).float()
            # Dealt out by degree, the folds are alike, and no draw decides them.
            fold = degree[positives].argsort(stable=True).argsort() % FOLDS
            found.append(cls(positives, nodes[labels == 0], own, fold, problem.unlabelled, band))
        return found

    @cached_property
    def count(self) -> float:
        """How many positives of equal weight would say as much."""
        return len(self.weights) / float(self.weights.square().mean())

    @cached_property
    def seen(self) -> Tensor:
        """[positives, lanes], the weight of each in the lanes that see it."""
        lanes = torch.arange(LANES, device=self.fold.device)
        return self.weights[:, None] * ((lanes != self.fold[:, None]) & (lanes != NEGATIVES))

    def out_of_fold(self, by_lane: Tensor, out: Tensor) -> Tensor:
        """`out` [n] from [n, lanes]: at a positive the lane that is blind to it, and elsewhere that which sees all."""
        return out.copy_(by_lane[:, ALL]).index_copy_(0, self.positives, by_lane[self.positives, self.fold])

    def by_band(self, weights: Tensor, rows: Tensor | slice = slice(None)) -> np.ndarray:
        """The sum of some rows' `weights` in each band of degrees."""
        return self.band[rows].bincount(weights, _BANDS).cpu().double().numpy()

    @cached_property
    def listed_by_band(self) -> np.ndarray:
        return self.by_band(self.listed.double())

    @property
    def listed_count(self) -> int:
        return int(self.listed_by_band.sum())

    @cached_property
    def positives_by_band(self) -> np.ndarray:
        return self.by_band(self.weights, self.positives)

    def matches(self, bands: np.ndarray | slice = slice(None)) -> np.ndarray:
        """[any, bands]: for a positive of some `bands`, what each listed node of each band counts, of 1 in all."""
        return _LIKENESS[bands] / self._match_totals[bands, None]

    @cached_property
    def _match_totals(self) -> np.ndarray:
        return np.einsum("ab,b->a", _LIKENESS, self.listed_by_band)

    @cached_property
    def matched_by_band(self) -> np.ndarray:
        """The weight of a listed node of each band, under which the listed nodes have the positives' degrees.

        Positives are often known because they are well connected, and a fit against these cannot learn that.
        """
        return np.einsum("a,ab->b", self.positives_by_band / self._match_totals, _LIKENESS) / len(self.positives)

    @property
    def matched(self) -> Tensor:
        """[n], those weights, with a sum of 1."""
        return self.at_nodes(self.matched_by_band).mul_(self.listed)

    def matched_mean(self, values: Tensor) -> Tensor:
        """[n], the mean of `values` [n] over the listed nodes that match each node in degree."""
        return self.at_nodes(np.einsum("ab,b->a", self.matches(), self.by_band(values * self.listed)))

    def at_nodes(self, by_band: np.ndarray) -> Tensor:
        return torch.from_numpy(by_band).to(self.weights, non_blocking=True).index_select(0, self.band)

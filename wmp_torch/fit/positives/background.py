"""The unlabelled nodes against which a ranking's further evidence is fitted."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from wmp_torch.fit.positives.known import Known
from wmp_torch.fit.workspace import DRAW_RANGE, Workspace

# Of more listed nodes, about so many are drawn. That is enough for the draw to show only among near ties.
_MOST_ROWS = 60_000


@dataclass(frozen=True)
class Background:
    """
    Attributes:
        by_degree: the chance that the positives are known because of their degrees.
        rows: of listed nodes.
        weights: of those, with a sum of 1. As far as `by_degree` says, they have the positives' degrees.
        even: the same, under which they stand for all listed nodes.
    """

    known: Known
    by_degree: float
    rows: Tensor
    weights: Tensor
    even: Tensor

    @classmethod
    def of(cls, work: Workspace, known: Known, by_degree: float) -> Self:
        rows = known.listed.nonzero()[:, 0]
        even = torch.full_like(rows, 1 / len(rows), dtype=torch.float32)
        weights = even.lerp(known.matched[rows], by_degree)
        if len(rows) > _MOST_ROWS:
            chance = ((even + weights) * (_MOST_ROWS / 2)).clamp_(max=1)
            kept = (work.draw(rows) < chance.double() * DRAW_RANGE).nonzero()[:, 0]
            rows = rows[kept]
            even, weights = (
                torch.nn.functional.normalize((part / chance)[kept], p=1, dim=0) for part in (even, weights)
            )
        return cls(known, by_degree, rows, weights, even)

    def support(self) -> Tensor:
        """[n] from 0 to 1, how well each node's degree is represented here.

        What positives of one degree show about numbers of links does not hold at other degrees.
        """
        relative = self.known.matched_by_band * self.known.listed_count
        return self.known.at_nodes((1 + self.by_degree * (relative - 1)).clip(max=1))

    def standardised(self, term: Tensor) -> Tensor:
        """[n] with a mean of 0 and a spread of 1 here. As far as `by_degree` says, no degree gains from it."""
        known = self.known
        centred = term - self.by_degree * known.matched_mean(term)
        centred -= self.weights @ centred[self.rows]
        variance = (self.weights + self.even) @ centred[self.rows].square() / 2
        return centred.div_((variance + 1e-4 * centred[known.positives].square().mean() + 1e-10).sqrt())

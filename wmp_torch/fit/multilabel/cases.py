"""The held-out labels that weigh each target's terms: a sample of its own, in which rare positives are kept whole."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.multilabel.labels import Labels

_MOST_CASES = 1536


class Cases(NamedTuple):
    """
    Attributes:
        nodes: [targets, cases] on the device, with a target's positives first. All else is on the host.
        is_positive, is_negative: [targets, cases]. A place that is neither is padding.
        shares: [targets], of positives among the labels for which these stand.
        worth: what a case counts, of an independent one.
    """

    nodes: Tensor
    is_positive: Tensor
    is_negative: Tensor
    shares: Tensor
    worth: float

    @classmethod
    def of(cls, held: Labels, shares: Tensor, worth: float = 1.0) -> Self:
        """From `held` labels in random order."""
        # Positives, negatives and unknown values sort in this order.
        kind = (2 - held.is_known - held.is_positive).byte().T.contiguous().cpu().numpy()
        positives = (kind == 0).sum(1, keepdims=True)
        negatives = (kind == 1).sum(1, keepdims=True)
        slots = np.arange(min(kind.shape[1], _MOST_CASES))
        taken = np.minimum(positives, np.maximum(len(slots) // 2, len(slots) - negatives))
        places = np.where(slots < taken, slots, slots - taken + positives)
        rows = np.take_along_axis(kind.argsort(1, kind="stable"), places.clip(max=kind.shape[1] - 1), 1)
        is_negative = (slots >= taken) & (places < positives + negatives)
        nodes = held.nodes[torch.from_numpy(rows).to(held.nodes.device, non_blocking=True)]
        return cls(nodes, torch.from_numpy(slots < taken), torch.from_numpy(is_negative), shares.cpu(), worth)

    def among(self, targets: slice) -> Self:
        parts = self.nodes[targets], self.is_positive[targets], self.is_negative[targets], self.shares[targets]
        return type(self)(*parts, self.worth)

    def read(self, tables: list[Tensor]) -> Tensor:
        """[targets, tables, cases] on the host, from each table [n, targets]."""
        return torch.stack([table.T.gather(1, self.nodes) for table in tables], dim=1).cpu()

    def write(self, values: Tensor, table: Tensor) -> None:
        """Put the `values` [targets, cases] into a `table` [n, targets]."""
        places = (self.is_positive | self.is_negative).nonzero().to(table.device, non_blocking=True).unbind(1)
        table[self.nodes[places], places[0]] = values.to(table.device, non_blocking=True)[places]

    @property
    def bias(self) -> Tensor:
        """[targets], how much higher the log-odds of a positive are here than in the `shares`."""
        odds = (self.is_positive.sum(1) + 0.5) / (self.is_negative.sum(1) + 0.5)
        return odds.log_() - self.shares.logit()

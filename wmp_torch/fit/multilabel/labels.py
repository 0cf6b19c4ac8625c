"""The given labels of many targets, and which of them each run sees."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from wmp_torch.fit.workspace import Workspace

# Each run is blind to one fold. With plenty of labels, a few small folds are enough to judge by.
_FOLDS_AND_RUNS = (4, 4)
_FRUGAL_FOLDS_AND_RUNS = (10, 2)
_PLENTY = 40_000


@dataclass(frozen=True)
class Labels:
    """On the device: some `nodes`, and for each target whether it `is_positive` and `is_known` there.

    Both are [nodes, targets] floats, which add up several times faster than booleans.
    """

    nodes: Tensor
    is_positive: Tensor
    is_known: Tensor

    def shuffled(self, work: Workspace) -> Self:
        """In an order that the nodes' ids and the seed decide."""
        return self.rows(work.draw(self.nodes).argsort())

    def rows(self, places: Tensor | slice) -> Self:
        parts = self.nodes, self.is_positive, self.is_known
        if isinstance(places, slice):
            return type(self)(*(part[places] for part in parts))
        return type(self)(*(part.index_select(0, places) for part in parts))

    def columns(self, targets: Tensor | slice) -> Self:
        return type(self)(self.nodes, self.is_positive[:, targets].contiguous(), self.is_known[:, targets].contiguous())

    @property
    def targets(self) -> int:
        return self.is_known.shape[1]

    @cached_property
    def positives(self) -> Tensor:
        return self.is_positive.sum(0)

    @cached_property
    def known(self) -> Tensor:
        return self.is_known.sum(0)

    @cached_property
    def mean(self) -> Tensor:
        return self.positives / self.known.clamp(min=1)

    @cached_property
    def shares(self) -> Tensor:
        """Under Jeffreys's prior, so never 0 or 1."""
        return (self.positives + 0.5) / (self.known + 1)

    @cached_property
    def centred(self) -> Tensor:
        """Each value less its target's mean, and 0 where it is unknown."""
        return torch.addcmul(self.is_positive, self.is_known, self.mean, value=-1)


class Run(NamedTuple):
    """Among the trusted labels, the places that a run has `seen`, and those to which it is `blind`."""

    seen: Tensor
    blind: Tensor


def plan_runs(labels: Labels, is_validated: bool) -> list[Run]:
    """Validation labels need only one run, which sees all."""
    places = torch.arange(len(labels.nodes), device=labels.nodes.device)
    if is_validated:
        return [Run(places, places[:0])]
    count, runs = _FOLDS_AND_RUNS if len(places) < _PLENTY else _FRUGAL_FOLDS_AND_RUNS
    folds = [places[fold::count] for fold in range(count)]
    return [Run(torch.cat(folds[:number] + folds[number + 1 :]), folds[number]) for number in range(runs)]

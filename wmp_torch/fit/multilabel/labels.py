"""The given labels of many targets, and which of them each run sees."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.plan import LARGE_STEP
from wmp_torch.fit.workspace import Workspace

_FOLDS = 4
# On a large graph only so many folds are hidden, once each half still has so many labels.
_FRUGAL_RUNS = 2
_PLENTY = 8000


@dataclass(frozen=True)
class Labels:
    """The `values` [count, targets] of some `nodes`, on the device: 0, 1, or NaN for unknown."""

    nodes: Tensor
    values: Tensor

    def rows(self, places: Tensor | slice) -> Self:
        return type(self)(self.nodes[places], self.values[places])

    def columns(self, targets: Tensor | slice) -> Self:
        return type(self)(self.nodes, self.values[:, targets])

    @cached_property
    def positives(self) -> Tensor:
        return self.values.nansum(0)

    @cached_property
    def known(self) -> Tensor:
        return len(self.nodes) - self.values.isnan().sum(0).float()

    @property
    def shares(self) -> Tensor:
        """Under Jeffreys's prior, so never 0 or 1."""
        return (self.positives + 0.5) / (self.known + 1)

    @cached_property
    def centred(self) -> Tensor:
        """Each value less its target's mean, and 0 where it is unknown."""
        return (self.values - self.positives / self.known.clamp(min=1)).nan_to_num_(0)


class Run(NamedTuple):
    """Among the trusted labels, the places that a run has `seen`, and those to which it is `blind`."""

    seen: Tensor
    blind: Tensor


def shuffled(work: Workspace, nodes: np.ndarray) -> np.ndarray:
    """In an order that depends on nothing but their ids and the seed."""
    return nodes[work.draw(nodes).argsort()]


def plan_runs(work: Workspace, count: int, targets: int, is_validated: bool) -> list[Run]:
    """For so many trusted labels in random order. Validation labels need one run, which sees all."""
    places = torch.arange(count, device=work.graph.device)
    if is_validated:
        return [Run(places, places[:0])]
    is_large = work.graph.num_arcs * targets > LARGE_STEP and count > _PLENTY
    folds = [places[fold::_FOLDS] for fold in range(_FOLDS)]
    return [
        Run(torch.cat(folds[:number] + folds[number + 1 :]), folds[number])
        for number in range(_FRUGAL_RUNS if is_large else _FOLDS)
    ]

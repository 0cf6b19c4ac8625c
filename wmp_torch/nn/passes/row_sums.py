"""Sums of per-slot values over rows, in a fixed order on any device."""

import torch
from torch import Tensor

from wmp_torch.engine.backends.segments import LONGEST
from wmp_torch.graph import Arcs


class RowSums:
    """Maps [slots, lanes] to [rows, lanes]. A hub is summed in pieces, or one thread would walk all of it."""

    def __init__(self, arcs: Arcs) -> None:
        marks = torch.arange(0, len(arcs.col), LONGEST, device=arcs.col.device)
        self._cuts = torch.cat([arcs.rowptr, marks]).sort().values
        self._pieces = torch.searchsorted(self._cuts, arcs.rowptr)

    def __call__(self, values: Tensor) -> Tensor:
        if not len(values):
            return values.new_zeros(len(self._pieces) - 1, values.shape[1])
        for offsets in (self._cuts, self._pieces):
            values = torch.segment_reduce(values, "sum", offsets=offsets, unsafe=True, initial=0)
        return values

"""The step as gather and scatter in plain torch, for any device. It goes piece by piece, to keep to the budget."""

from functools import cached_property
from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor

from wmp_torch.engine import arithmetic
from wmp_torch.engine.backends.fused import FusedStep
from wmp_torch.engine.layout import Corrections, Lanes, leaders

try:
    from torch_scatter import scatter_sum
except (ImportError, OSError):  # OSError: it was built for another torch
    scatter_sum = None

# The floats in a piece of messages or of nodes, on a CPU and elsewhere.
_PIECE = 1 << 18, 1 << 22


def send(cavity: Tensor, lanes: Lanes, weight: Tensor | None) -> Tensor:
    """The messages [arcs, width] that leave nodes whose other neighbours add up to `cavity`."""
    groups = cavity.unflatten(-1, (-1, lanes.group))
    gain, loss = lanes.gain.view(-1, lanes.group), lanes.loss.view(-1, lanes.group)
    message = arithmetic.message(groups, groups[..., :1], gain, loss[:, :1]).flatten(-2)
    return message if weight is None else message * weight[:, None]


def add_up(messages: Tensor, rows: Tensor, size: int) -> Tensor:
    zeros = messages.new_zeros(size, messages.shape[1])
    if scatter_sum is not None:
        return scatter_sum(messages, rows, dim=0, out=zeros)
    return zeros.scatter_add(0, rows[:, None].expand_as(messages), messages)


def _piece(table: Tensor) -> int:
    return max(1, _PIECE[not table.is_cpu] // table.shape[-1])


class Step(FusedStep):
    @cached_property
    def _bounds(self) -> list[tuple[list[int], list[int]]]:
        """Each piece's first row and slot, and those after its last."""
        rowptr = self.arcs.rowptr
        marks = torch.arange(0, len(self.arcs.col) + 1, _piece(self.lanes.gain), device=rowptr.device)
        rows = torch.cat([torch.searchsorted(rowptr, marks), marks.new_full((1,), len(rowptr) - 1)])
        return list(pairwise(torch.stack([rows, rowptr[rows]], dim=1).tolist()))

    def pull(self, theirs: Tensor, ours: Tensor, slots: Tensor | None, read: bool, write: bool, out: Tensor) -> None:
        late = len(theirs) - len(ours)
        for (first, start), (last, stop) in self._bounds:
            col, inward, outward = (None if part is None else part[start:stop] for part in self.arcs[1:])
            rows = torch.repeat_interleave(self.arcs.rowptr[first : last + 1].diff(), output_size=stop - start)
            message: Any = slots[start:stop] if slots is not None and read else 0
            for turn, table in enumerate(theirs):
                if turn >= late:
                    message = send(
                        ours[turn - late, first:last].index_select(0, rows).sub_(message), self.lanes, outward
                    )
                message = send(torch.index_select(table, 0, cast(Tensor, col)).sub_(message), self.lanes, inward)
            if slots is not None and write:
                slots[start:stop] = message
            out[first:last] = add_up(message, rows, last - first)


def tally(sums: Tensor, corrections: Corrections) -> Tensor:
    """[width] the sums, added up over the nodes that are centred."""
    pieces = (part.split(_piece(sums)) for part in (sums[: len(corrections.region)], corrections.region))
    return torch.stack([(owned * corrections.gate[region]).sum(0) for owned, region in zip(*pieces, strict=True)]).sum(
        0
    )


def settle(sums: Tensor, tallied: Tensor, corrections: Corrections) -> Tensor:
    """The next totals, in place: centre the sums, add the evidence and saturate."""
    index, evidence, regions, gate, current, strength, reach, group, span = corrections
    shift = strength * tallied / leaders(tallied, group).clamp(min=1e-30)
    for owned, own, region in zip(
        *(part.split(_piece(sums)) for part in (sums[: len(index)], index, regions)), strict=True
    ):
        totals = arithmetic.centred(owned, leaders(owned, group), shift, gate[region]) + evidence[own]
        size = arithmetic.squared_belief(totals, leaders(totals, group), reach).unflatten(1, (-1, span)).sum(2)
        owned.copy_(arithmetic.saturated(totals, size.clamp(min=1).sqrt().repeat_interleave(span, dim=1), current))
    return sums

"""The steps as gather and scatter in plain torch, for any device. They go piece by piece, to keep to the budget."""

from functools import cached_property
from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor

from wmp_torch.engine import arithmetic
from wmp_torch.engine.backends.damping import Damping
from wmp_torch.engine.backends.fused import FusedStep
from wmp_torch.engine.layout import Corrections, Lanes, leaders
from wmp_torch.graph import Arcs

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


def _pieces(arcs: Arcs, slots: int) -> list[tuple[list[int], list[int]]]:
    """For pieces of about so many `slots`, the first row and slot of each, and those after its last."""
    marks = torch.arange(0, len(arcs.col) + 1, slots, device=arcs.rowptr.device)
    rows = torch.cat([torch.searchsorted(arcs.rowptr, marks), marks.new_full((1,), arcs.num_rows)])
    return list(pairwise(torch.stack([rows, arcs.rowptr[rows]], dim=1).tolist()))


class PlainStep:
    """Gathers A·table into the first rows of `out`, and with `damping` turns that into what each node sends.

    Without a table, nothing has arrived yet. `reading` [rows, span] gets the runs' mean of what was gathered, or at a
    node to which one run is blind, that run's. All calls of one step take tables of one width.
    """

    def __init__(self, arcs: Arcs, damping: Damping | None = None) -> None:
        self.arcs = arcs
        self.damping = damping
        self._bounds: list[tuple[list[int], list[int]]] | None = None

    def __call__(self, table: Tensor | None, out: Tensor, reading: Tensor | None = None) -> None:
        if table is None:
            out.zero_()
        else:
            self.gather(table, out)
        if self.damping is not None:
            self.damp(self.damping, table, out, reading)

    def gather(self, table: Tensor, out: Tensor) -> None:
        rowptr, col, weight, _ = self.arcs
        if self._bounds is None:
            self._bounds = _pieces(self.arcs, _piece(table))
        for (first, start), (last, stop) in self._bounds:
            rows = torch.repeat_interleave(rowptr[first : last + 1].diff(), output_size=stop - start)
            messages = table.index_select(0, col[start:stop])
            if weight is not None:
                messages *= weight[start:stop, None]
            out[first:last] = add_up(messages, rows, last - first)

    def damp(self, damping: Damping, table: Tensor | None, out: Tensor, reading: Tensor | None) -> None:
        span = damping.own.shape[1]
        runs = torch.arange(out.shape[1] // span, device=out.device)
        for first in range(0, self.arcs.num_rows, _piece(out)):
            rows = slice(first, min(first + _piece(out), self.arcs.num_rows))
            totals = out[rows].unflatten(1, (-1, span))
            fold = runs.new_full((1,), len(runs)) if damping.fold is None else damping.fold[rows]
            blind = (fold[:, None] == runs)[..., None]
            if reading is not None:
                reading[rows] = torch.where(blind.any(1), (totals * blind).sum(1), totals.mean(1))
            own = damping.own[rows if damping.own_row is None else damping.own_row[rows]]
            totals += own[:, None] * ~blind
            if table is not None and damping.loop:
                totals.add_(table[rows].view_as(totals), alpha=damping.loop)
            conductance = totals.sum(2, keepdim=True)
            totals.copy_(arithmetic.message(totals, conductance, damping.gain[rows, None, None], damping.loss))


class Step(FusedStep):
    @cached_property
    def _bounds(self) -> list[tuple[list[int], list[int]]]:
        return _pieces(self.arcs, _piece(self.lanes.gain))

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

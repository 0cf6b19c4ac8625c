"""The step as gather and scatter over the edge index. It runs on any device, and autograd differentiates it."""

import torch
from torch import Tensor

from wmp_torch.engine import arithmetic
from wmp_torch.engine.layout import Corrections, Lanes, leaders
from wmp_torch.graph import Arcs

try:
    from torch_scatter import scatter_sum
except (ImportError, OSError):  # OSError: it was built for another torch
    scatter_sum = None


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


class Step:
    """Maps a table of node totals [table_rows, width] to the sums of the messages that arrive in each owned row.

    It remembers what it needs of earlier calls, so that no message goes back along the arc that it came by.
    """

    replay = False

    def __init__(self, arcs: Arcs, lanes: Lanes, table_rows: int, depth: int, replay: bool | None = None) -> None:
        self._arcs, self._lanes, self._rows = arcs, lanes, arcs.slot_rows()
        self._shape = (table_rows, len(lanes.gain))
        self._returning: Tensor | None = None
        self._arrived: Tensor | None = None

    def blank(self) -> Tensor:
        """A table to put the first totals in."""
        return self._lanes.gain.new_empty(self._shape)

    def __call__(self, totals: Tensor) -> Tensor:
        theirs, ours = totals.index_select(0, self._arcs.col), totals.index_select(0, self._rows)
        if self._arrived is not None and self._returning is not None:
            theirs, ours = theirs - self._returning, ours - self._arrived
        # The reverse arc may lie on another rank, so its message is computed here too.
        self._arrived = send(theirs, self._lanes, self._arcs.weight_in)
        self._returning = send(ours, self._lanes, self._arcs.weight_out)
        return add_up(self._arrived, self._rows, len(totals))


def tally(sums: Tensor, corrections: Corrections) -> Tensor:
    """[width] the sums, added up over the nodes that are centred."""
    return (sums[: len(corrections.region)] * corrections.gate[corrections.region]).sum(0)


def settle(sums: Tensor, tallied: Tensor, corrections: Corrections) -> Tensor:
    """The next totals: centre the sums, add the evidence and saturate. The fused forms work in place."""
    index, evidence, region, gate, current, strength, reach, group, span = corrections
    owned = sums[: len(index)]
    shift = strength * tallied / leaders(tallied, group).clamp(min=1e-30)
    totals = arithmetic.centred(owned, leaders(owned, group), shift, gate[region]) + evidence[index]
    size = arithmetic.squared_belief(totals, leaders(totals, group), reach).unflatten(1, (-1, span)).sum(2)
    excess = size.clamp(min=1).sqrt().repeat_interleave(span, dim=1)
    return torch.cat([arithmetic.saturated(totals, excess, current), sums[len(index) :]])

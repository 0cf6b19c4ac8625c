"""The bare recursion with one θ, as a linear map of the currents.

The conductances never see the currents. Once they are known, step t multiplies the current on each arc by one
number, so the map and its transpose are both the engine's step with other weights each time. Conductances and
currents are in units of 1 / (1−θ²) here, so that a = 1 / (1 + C′).
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from wmp_torch.engine import backends
from wmp_torch.engine.layout import Lanes, padded
from wmp_torch.graph import Arcs
from wmp_torch.native import memory
from wmp_torch.nn.passes import linear_cpu
from wmp_torch.nn.passes.row_sums import RowSums

# Channels are independent, so they go in passes that keep the arc state below this many bytes.
_STATE_BYTES = 1 << 29
_NARROWEST_PASS = 16


def transmissions(arcs: Arcs, theta: Tensor, precision: Tensor, depth: int) -> tuple[Tensor, Tensor]:
    """[depth, 2, slots] the factors wθa of u→v and v→u at each step, and [depth + 1, n] the total conductances."""
    factors = memory.empty((depth, 2, len(arcs.col)), precision.dtype, precision.device)
    totals = precision.repeat(depth + 1, 1)
    fill = linear_cpu.fill_factors if precision.device.type == "cpu" else fill_factors
    fill(arcs, theta, factors, totals)
    return factors, totals


def fill_factors(arcs: Arcs, theta: Tensor, factors: Tensor, totals: Tensor) -> None:
    """Each row of `totals` starts as the precisions, and gains what arrives at its step."""
    senders, row_sums = torch.cat([arcs.col, arcs.slot_rows().int()]), RowSums(arcs)
    gain = theta if arcs.weight_in is None else theta * torch.stack(arcs[2:])  # type: ignore[arg-type]
    returning = totals.new_zeros(())
    for factor, earlier, later in zip(factors, totals[:-1], totals[1:], strict=True):
        cavity = earlier.index_select(0, senders).view_as(factor).sub_(returning)
        torch.div(gain, cavity + 1, out=factor)
        sent = cavity.mul_(factor).mul_(theta)
        later += row_sums(sent[0, :, None])[:, 0]
        returning = sent.flip(0)


def carry(arcs: Arcs, factors: Tensor, depths: Sequence[int], before: Tensor, after: Tensor, x: Tensor) -> Tensor:
    """[depths, n, channels]: diag(after[j]) · A · diag(before) · x, where A maps currents to totals at `depths[j]`.

    The depths ascend, and the last is that of `factors`.
    """
    result = memory.empty((len(depths), *x.shape), x.dtype, x.device)
    weighted = _weighted(arcs, factors, transposed=False)
    for channels, own in _passes(arcs, x, before):
        for depth, totals in enumerate(_steps(weighted, own)):
            if depth:
                totals += own
            for place in (place for place, wanted in enumerate(depths) if wanted == depth):
                torch.mul(totals[:, : _count(channels)], after[place, :, None], out=result[place, :, channels])
    return result


def carry_back(arcs: Arcs, factors: Tensor, depths: Sequence[int], before: Tensor, after: Tensor, x: Tensor) -> Tensor:
    """The transpose of `carry`. Each table of `x` joins the sums at its own step, and those of every step add up."""
    result = memory.empty(tuple(x.shape[1:]), x.dtype, x.device)
    weighted = _weighted(arcs, factors, transposed=True)
    for channels, gathered in _passes(arcs, x[-1], after[-1]):
        for taken, totals in enumerate(_steps(weighted, gathered)):
            for place in (place for place, wanted in enumerate(depths[:-1]) if wanted == depths[-1] - taken):
                totals[:, : _count(channels)].addcmul_(x[place, :, channels], after[place, :, None])
            if taken:
                gathered += totals
        torch.mul(gathered[:, : _count(channels)], before[:, None], out=result[:, channels])
    return result


def _weighted(arcs: Arcs, factors: Tensor, transposed: bool) -> list[Arcs]:
    """A step sends along u→v, after it has recomputed v→u of the step before."""
    inward, outward = (side.unbind() for side in factors.unbind(1))
    if transposed:
        inward, outward = outward[::-1], inward[::-1]
    return [Arcs(arcs.rowptr, arcs.col, inward[turn], outward[turn - 1]) for turn in range(len(factors))]


def _passes(arcs: Arcs, x: Tensor, scale: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Each pass's channels, and a padded table of them, scaled by row."""
    rows, channels = x.shape
    fitting = _STATE_BYTES // max(1, 2 * len(arcs.col) * x.dtype.itemsize)
    per_pass = max(1, fitting // _NARROWEST_PASS) * _NARROWEST_PASS
    for first in range(0, channels, per_pass):
        count = min(per_pass, channels - first)
        table = memory.empty((rows, padded(count)), x.dtype, x.device)
        torch.mul(x[:, first : first + count], scale[:, None], out=table[:, :count])
        if count < table.shape[1]:
            table[:, count:] = 0
        yield slice(first, first + count), table


def _count(channels: slice) -> int:
    return channels.stop - channels.start


def _steps(weighted: list[Arcs], totals: Tensor) -> Iterator[Tensor]:
    """`totals`, then the sums of each step. What the caller adds to one in place goes into the next."""
    yield totals
    if not weighted:
        return
    rows, width = totals.shape
    lanes = Lanes(totals.new_ones(width), totals.new_zeros(width), min(width, 16))
    step = backends.choose("fused", totals.device).Step(weighted[0], lanes, rows, len(weighted), replay=False)
    for step.arcs in weighted:
        yield (totals := step(totals))

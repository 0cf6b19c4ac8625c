"""The bare recursion with one θ, as a linear map of the currents.

The conductances never see the currents. Once they are known, step t multiplies the current on each arc by one
number, so the map and its transpose are both the engine's step with other weights each time. Conductances and
currents are in units of 1 / (1−θ²) here, so that a = 1 / (1 + C′).
"""

import torch
from torch import Tensor

from wmp_torch.engine import backends, linear_cpu
from wmp_torch.engine.layout import Lanes, padded
from wmp_torch.engine.row_sums import RowSums
from wmp_torch.graph import Arcs
from wmp_torch.native import memory

# Channels are independent, so they go in passes that keep the arc state below this many bytes.
_STATE_BYTES = 1 << 29
_NARROWEST_PASS = 16


def transmissions(arcs: Arcs, theta: Tensor, precision: Tensor, depth: int) -> tuple[Tensor, Tensor]:
    """[depth, 2, slots] the factors wθa of u→v and of v→u at each step, and [n] the last total conductances."""
    factors = memory.empty((depth, 2, len(arcs.col)), precision.dtype, precision.device)
    fill = linear_cpu.fill_factors if precision.device.type == "cpu" else fill_factors
    return factors, fill(arcs, theta, precision, factors)


def fill_factors(arcs: Arcs, theta: Tensor, precision: Tensor, factors: Tensor) -> Tensor:
    senders, row_sums = torch.cat([arcs.col, arcs.slot_rows().int()]), RowSums(arcs)
    gain = theta if arcs.weight_in is None else theta * torch.stack(arcs[2:])  # type: ignore[arg-type]
    totals, returning = precision.clone(), precision.new_zeros(())
    for factor in factors:
        cavity = totals.index_select(0, senders).view_as(factor).sub_(returning)
        torch.div(gain, cavity + 1, out=factor)
        sent = cavity.mul_(factor).mul_(theta)
        totals, returning = row_sums(sent[0, :, None])[:, 0].add_(precision), sent.flip(0)
    return totals


def carry(arcs: Arcs, factors: Tensor, before: Tensor, after: Tensor, x: Tensor, transposed: bool) -> Tensor:
    """diag(after) · A · diag(before) · x, where A maps the nodes' own currents to their last totals; or with Aᵀ."""
    (rows, channels), depth = x.shape, len(factors)
    inward, outward = (side.unbind() for side in factors.unbind(1))
    if transposed:
        inward, outward = outward[::-1], inward[::-1]
    # A step sends along u→v, after it has recomputed v→u of the step before.
    weighted = [Arcs(arcs.rowptr, arcs.col, inward[turn], outward[turn - 1]) for turn in range(depth)]
    fitting = _STATE_BYTES // max(1, 2 * len(arcs.col) * x.dtype.itemsize)
    per_pass = max(1, fitting // _NARROWEST_PASS) * _NARROWEST_PASS
    result = memory.empty((rows, channels), x.dtype, x.device)
    for first in range(0, channels, per_pass):
        count = min(per_pass, channels - first)
        width = padded(count)
        own = memory.empty((rows, width), x.dtype, x.device)
        torch.mul(x[:, first : first + count], before[:, None], out=own[:, :count])
        if count < width:
            own[:, count:] = 0
        totals = _run(weighted, own, transposed) if depth else own
        torch.mul(totals[:, :count], after[:, None], out=result[:, first : first + count])
    return result


def _run(weighted: list[Arcs], own: Tensor, transposed: bool) -> Tensor:
    """Forwards, `own` joins the sums after every step. Backwards, the sums of every step join `own`."""
    rows, width = own.shape
    lanes = Lanes(own.new_ones(width), own.new_zeros(width), min(width, 16))
    step = backends.choose("fused", own.device).Step(weighted[0], lanes, rows, len(weighted), replay=False)
    totals = own
    for step.arcs in weighted:
        totals = step(totals)
        if transposed:
            own += totals
        else:
            totals += own
    return own if transposed else totals

# mypy: disable-error-code="no-untyped-def"
"""One step of the backward pass for CUDA, in Triton. Replaying an edge is most of the work, so it is split by slots."""

import triton
import triton.language as tl
from torch import Tensor

from wmp_torch.engine import arithmetic
from wmp_torch.engine.backends.cuda import launches
from wmp_torch.engine.backends.cuda.kernels import shared
from wmp_torch.graph import Arcs
from wmp_torch.nn.passes.row_sums import RowSums

_message = shared(arithmetic.message)

_TILE = 512


class CudaPullBack:
    """The contract of `adjoint_cpu.CpuPullBack`."""

    def __init__(self, arcs: Arcs, width: int, group: int, d_weight: Tensor) -> None:
        self._arcs, self._rows, self._row_sums, self._d_weight = arcs, arcs.slot_rows().int(), RowSums(arcs), d_weight
        self._shape = {"SLOTS": _TILE // width, "WIDTH": width, "GROUP": group}
        self._d_gain = d_weight.new_empty(triton.cdiv(len(arcs.col), self._shape["SLOTS"]), width)

    def __call__(self, gain: Tensor, history: Tensor, turn: int, theirs: Tensor, ours: Tensor, slots: Tensor) -> Tensor:
        _, col, weight_in, weight_out = self._arcs
        launches.launch(
            pull_back, (len(self._d_gain),), self._rows, col, weight_in, weight_out, self._d_weight, gain, history,
            theirs, ours, slots, self._d_gain, len(col), len(ours), turn, len(history),
            WEIGHTED=weight_in is not None, WEIGHT_GRADIENT=len(self._d_weight) > 0, **self._shape,
        )  # fmt: skip
        ours.copy_(self._row_sums(slots))
        return self._d_gain.sum(0)


@triton.jit(do_not_specialize=["count", "table_rows", "turn", "depth"])
def pull_back(
    rows, col, weight_in, weight_out, d_weight, gains, history, theirs, ours, slots, d_gain,
    count, table_rows, turn, depth,
    SLOTS: tl.constexpr, WIDTH: tl.constexpr, GROUP: tl.constexpr,
    WEIGHTED: tl.constexpr, WEIGHT_GRADIENT: tl.constexpr,
):  # fmt: skip
    """Each lane follows its group's conductance too, in `lead`, which is cheaper than asking another thread for it."""
    program = tl.program_id(0).to(tl.int64)
    lane = tl.arange(0, WIDTH)[:, None] + tl.zeros((1, SLOTS), tl.int32)
    slot = program * SLOTS + tl.arange(0, SLOTS)[None, :] + tl.zeros_like(lane)
    live, within, table = slot < count, lane % GROUP, table_rows.to(tl.int64) * WIDTH
    own = tl.load(rows + slot, live, 0).to(tl.int64) * WIDTH + lane
    neighbour = tl.load(col + slot, live, 0).to(tl.int64) * WIDTH + lane
    gain, lead_gain = tl.load(gains + lane), tl.load(gains + lane - within)
    inward, outward = 1, 1
    if WEIGHTED:
        inward, outward = tl.load(weight_in + slot, live, 0), tl.load(weight_out + slot, live, 0)

    earlier = turn % 2
    cavity, lead = tl.zeros_like(gain), tl.zeros_like(gain)
    if earlier == 1:
        cavity, lead = tl.load(history + own, live, 0), tl.load(history + own - within, live, 0)
    while earlier < turn:
        totals = history + earlier * table
        cavity, lead = _next_cavity(totals + neighbour, within, live, cavity, lead, gain, lead_gain, outward)
        cavity, lead = _next_cavity(totals + table + own, within, live, cavity, lead, gain, lead_gain, inward)
        earlier += 2
    upstream = tl.load(theirs + neighbour, live, 0)
    if turn < depth:
        later = tl.load(ours + own, live, 0)
        if turn + 1 < depth:
            later -= tl.load(slots + slot * WIDTH + lane, live, 0)
        latest = history + turn * table + neighbour
        returning, returning_lead = _next_cavity(latest, within, live, cavity, lead, gain, lead_gain, outward)
        upstream -= _through(returning, returning_lead, later * gain * inward, within, GROUP)
    tl.store(slots + slot * WIDTH + lane, _through(cavity, lead, upstream * gain * outward, within, GROUP), live)

    gained = _message(cavity, lead, upstream, 1)
    if WEIGHT_GRADIENT:
        found = tl.load(d_weight + slot, live, 0) + _group_sums(gained * gain, WIDTH)
        tl.store(d_weight + slot, found, live & (lane == 0))
    tl.store(d_gain + program * WIDTH + tl.arange(0, WIDTH), tl.sum(gained * outward, axis=1))


@triton.jit
def _next_cavity(totals, within, live, cavity, lead, gain, lead_gain, weight):
    """The receiver's totals, less what `cavity` sent it."""
    sent, lead_sent = _message(cavity, lead, gain * weight, 1), _message(lead, lead, lead_gain * weight, 1)
    return tl.load(totals, live, 0) - sent, tl.load(totals - within, live, 0) - lead_sent


@triton.jit
def _through(cavity, lead, upstream, within, GROUP: tl.constexpr):
    """The gradient of a cavity, from that of cavity / (1 + C′)."""
    direct = upstream / (1 + lead)
    return direct - tl.where(within == 0, _group_sums(direct * cavity, GROUP) / (1 + lead), 0)


@triton.jit
def _group_sums(tile, GROUP: tl.constexpr):
    groups = tl.reshape(tile, (tile.shape[0] // GROUP, GROUP, tile.shape[1]))
    return tl.reshape(tl.broadcast_to(tl.sum(groups, axis=1, keep_dims=True), groups.shape), tile.shape)

"""The bare recursion and its backward pass, for any θ, precision and weights.

Conductances and currents are in units of 1 / (1−θ²), so a message is w · gain · cavity / (1 + C′). The lanes come in
blocks that do not interact, a cache line or two wide, and are run a block at a time.

The forward pass keeps only the node totals of each step. The backward pass is a pull like the fused step, from the
last step to the first: the slot of u in row v replays its edge's exchange from those totals to find the two cavities
that it needs, and holds the gradient of the cavity v→u for the step after next. The replay must repeat the
step's arithmetic bit for bit: a difference in rounding is multiplied by the weight at every exchange.
"""

from importlib import import_module

import torch
from torch import Tensor

from wmp_torch.engine import backends
from wmp_torch.engine.backends import portable
from wmp_torch.engine.layout import Lanes
from wmp_torch.graph import Arcs
from wmp_torch.native import memory


def forward(arcs: Arcs, gain: Tensor, evidence: Tensor, group: int, depth: int, keep: bool) -> tuple[Tensor, Tensor]:
    """The last totals of `evidence` [blocks, n, lanes], and if `keep` the earlier ones, [blocks, depth, n, lanes]."""
    blocks, rows, width = evidence.shape
    last = memory.empty((blocks, rows, width), gain.dtype, gain.device)
    history = memory.empty((blocks, depth if keep else 0, rows, width), gain.dtype, gain.device)
    backend, loss = backends.choose("fused", gain.device), gain.new_ones(width)
    for block, own in enumerate(evidence):
        step, totals = backend.Step(arcs, Lanes(gain[block], loss, group), rows, depth, replay=False), own
        for turn in range(depth):
            if keep:
                history[block, turn] = totals
            totals = step(totals).add_(own)
        last[block] = totals
    return last, history


def forward_portable(arcs: Arcs, gain: Tensor, evidence: Tensor, group: int, depth: int) -> Tensor:
    """The last totals, in operations that autograd and `torch.func` can follow.

    A back end's step computes each message twice. With weights above 1, the gradients of the two copies would grow
    apart exponentially and cancel only in exact arithmetic, so here the reverse arc's message is looked up.
    """
    own = totals = evidence.transpose(0, 1).flatten(1)
    lanes = Lanes(gain.flatten(), torch.ones_like(gain.flatten()), group)
    rows, reverse, returning = arcs.slot_rows(), reverse_slots(arcs), own.new_zeros(())
    for _ in range(depth):
        arrived = portable.send(totals.index_select(0, arcs.col) - returning, lanes, arcs.weight_in)
        totals, returning = own.index_add(0, rows, arrived), arrived.index_select(0, reverse)
    return totals.unflatten(1, gain.shape).transpose(0, 1)


def reverse_slots(arcs: Arcs) -> Tensor:
    """For the slot of u in row v, that of v in row u. The rows must be a whole graph's, and sorted."""
    return arcs.col.argsort(stable=True)


def backward(
    arcs: Arcs, gain: Tensor, history: Tensor, upstream: Tensor, group: int, weights: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of the gain, the evidence and, if `weights`, each slot's arc v→u, from that of the last totals."""
    blocks, depth, rows, width = history.shape
    d_gain, d_weight = torch.zeros_like(gain), gain.new_zeros(len(arcs.col) if weights else 0)
    d_evidence = memory.empty((blocks, rows, width), gain.dtype, gain.device).copy_(upstream)
    tables = [memory.empty((rows, width), gain.dtype, gain.device) for _ in range(2)]
    slots = [memory.empty((len(arcs.col), width), gain.dtype, gain.device) for _ in range(2)]
    pull_back = pull_back_for(gain.device)(arcs, width, group, d_weight)
    for block in range(blocks):
        tables[depth % 2].copy_(upstream[block])
        for turn in range(depth, 0, -1):
            theirs, ours = tables[turn % 2], tables[1 - turn % 2]
            d_gain[block] += pull_back(gain[block], history[block], turn, theirs, ours, slots[turn % 2])
            d_evidence[block] += ours
    return d_gain, d_evidence, d_weight


def pull_back_for(device: torch.device) -> type:
    """The device's class of backward steps, as `adjoint_cpu.CpuPullBack`."""
    return getattr(import_module(f"wmp_torch.nn.passes.adjoint_{device.type}"), f"{device.type.title()}PullBack")

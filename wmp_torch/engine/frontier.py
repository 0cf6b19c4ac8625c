"""Carries evidence on to the nodes that a flow did not reach, front by front."""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from wmp_torch.engine import arithmetic
from wmp_torch.engine.backends.damping import Damping
from wmp_torch.engine.backends.portable import send
from wmp_torch.engine.layout import Lanes
from wmp_torch.engine.plain import neighbour_sum
from wmp_torch.graph import Arcs, Graph
from wmp_torch.native.jit import inline, kernel

MAX_EXTRA_STEPS = 1000
# Evidence is not let fade below this: it would underflow, and its direction is all that still matters.
_FAINTEST = 1e-20
# Each front waits for a GPU several times, so past this many the host goes on.
_DEVICE_STEPS = 2
# Sums over the paths to a far node must not grow.
_FADING = 1e-3
_message = inline(arithmetic.message)


class Own(NamedTuple):
    """The nodes' own `evidence` [any, width], and each one's row of it [n]. A run has `span` lanes."""

    row: Tensor
    evidence: Tensor
    span: int


def extend(graph: Graph, arcs: Arcs, sums: Tensor, reached: Tensor, own: Own, lanes: Lanes, backend: str) -> int:
    """Fill the unreached rows of `sums` front by front, and return the number of fronts.

    Such a node has sent nothing yet, so there is no echo to take out: its neighbours send from their totals.
    """
    whole = graph.is_whole
    if whole and sums.is_cpu:
        return _on_host(arcs, sums, reached, own, lanes, MAX_EXTRA_STEPS)
    # One pass, and one wait, show whether there is anything to do.
    flags = reached[:, None].expand(-1, 2).float()
    reached_neighbours = neighbour_sum(graph, flags, backend, Arcs(arcs.rowptr, arcs.col))[:, 0]
    if not graph.total(reached_neighbours.masked_fill(reached, 0).any()):
        return 0
    lanes = Lanes(lanes.gain.to(sums.device, torch.float64), lanes.loss.to(sums.device, torch.float64), lanes.group)
    slots, _ = arcs.slots_of((~reached).nonzero()[:, 0])
    asked, _ = graph.deliver(arcs.col[slots].long(), sums.new_empty(len(slots), 0))
    front = asked[reached[asked]].unique()
    for step in range(MAX_EXTRA_STEPS + 1):
        if not int(graph.total(torch.tensor(len(front)))):
            return max(0, step - 1)
        if step == MAX_EXTRA_STEPS:
            break
        if whole and step == _DEVICE_STEPS:
            return step + _on_host(arcs, sums, reached, own, lanes, MAX_EXTRA_STEPS - step)
        slots, sender = arcs.slots_of(front)
        messages = send((sums[front] + own.evidence[own.row[front]]).double(), lanes, None)[sender]
        if arcs.weight_out is not None:
            messages *= arcs.weight_out[slots, None]
        rows, messages = graph.deliver(arcs.col[slots].long(), messages)
        news = (~reached[rows] & (messages != 0).any(1)).nonzero()[:, 0]
        front, place = rows[news].unique(return_inverse=True)
        # Unlike index_add, this adds in a fixed order on CUDA.
        arrived = messages.new_zeros(len(front), sums.shape[1]).index_put_((place,), messages[news], accumulate=True)
        by_run = arrived.unflatten(1, (-1, own.span))
        by_run *= (_FAINTEST / by_run.abs().amax(2, keepdim=True).clamp(min=1e-200)).clamp(min=1)
        sums[front], reached[front] = arrived.to(sums.dtype), True
    return MAX_EXTRA_STEPS


def extend_reading(graph: Graph, reading: Tensor, reached: Tensor, damping: Damping, backend: str) -> int:
    """`extend` for a reading of the plain flow. Far nodes get the direction of their nearest evidence, and no size."""
    assert damping.own_row is not None
    span = reading.shape[1]
    lanes = Lanes(torch.full((span,), _FADING), torch.zeros(span), 2)
    return extend(graph, graph.arcs, reading, reached, Own(damping.own_row, damping.own, span), lanes, backend)


def _on_host(arcs: Arcs, sums: Tensor, reached: Tensor, own: Own, lanes: Lanes, most: int) -> int:
    table, weight = sums.cpu(), sums.new_empty(0) if arcs.weight_out is None else arcs.weight_out
    parts = arcs.rowptr, arcs.col, weight, reached, own.row, own.evidence, lanes.gain.double(), lanes.loss.double()
    steps = _fronts(table.numpy(), *(part.cpu().numpy() for part in parts), lanes.group, own.span, most)
    if steps and not sums.is_cpu:
        sums.copy_(table)
    return steps


@kernel()
def _fronts(
    sums: ndarray, rowptr: ndarray, col: ndarray, weight: ndarray, reached: ndarray, own: ndarray, evidence: ndarray,
    gain: ndarray, loss: ndarray, group: int, span: int, most: int,
) -> int:  # fmt: skip
    """`extend`, by breadth-first search."""
    queued, queue, end = np.zeros(len(reached), np.uint8), np.empty(len(reached), np.int32), 0
    for node in range(len(reached)):
        for slot in range(rowptr[node], rowptr[node + 1] if not reached[node] else 0):
            if reached[col[slot]] and not queued[col[slot]]:
                queued[col[slot]], queue[end], end = 1, col[slot], end + 1
    start, message = 0, np.empty(len(gain))
    for step in range(most):
        stop = end
        for at in range(start, stop):
            node, size, lead = queue[at], 0.0, 0.0
            for lane in range(len(gain)):
                total = np.float64(sums[node, lane] + evidence[own[node], lane])
                lead = total if lane & (group - 1) == 0 else lead
                message[lane] = _message(total, lead, gain[lane], loss[lane])
                size += abs(message[lane])
            for slot in range(rowptr[node], rowptr[node + 1] if size else 0):
                other = col[slot]
                if not reached[other]:
                    if not queued[other]:
                        queued[other], queue[end], end = 1, other, end + 1
                    for lane in range(len(gain)):
                        sums[other, lane] += message[lane] * (weight[slot] if len(weight) else 1)
        if end == stop:
            return step
        for at in range(stop, end):
            node = queue[at]
            reached[node] = True
            for run in range(0, len(gain), span):
                size = 0.0
                for lane in range(run, run + span):
                    size = max(size, abs(sums[node, lane]))
                for lane in range(run, run + span if 0 < size < _FAINTEST else 0):
                    sums[node, lane] *= _FAINTEST / size
        start = stop
    return most

"""Carries evidence on to the nodes that the recursion did not reach, at a cost that follows their own number."""

import torch
from torch import Tensor

from wmp_torch.engine.backends.portable import send
from wmp_torch.engine.layout import Corrections, Lanes
from wmp_torch.graph import Arcs, Graph

MAX_EXTRA_STEPS = 1000
# Evidence is not let fade below this: it would underflow, and its direction is all that still matters.
_FAINTEST = 1e-20


def extend(graph: Graph, arcs: Arcs, sums: Tensor, reached: Tensor, corrections: Corrections, lanes: Lanes) -> int:
    """Fill the unreached rows of `sums` front by front, and return the number of fronts.

    Such a node has sent nothing yet, so there is no echo to take out: its neighbours send from their totals.
    """
    lanes = Lanes(lanes.gain.double(), lanes.loss.double(), lanes.group)
    slots, _ = arcs.slots_of((~reached).nonzero()[:, 0])
    asked, _ = graph.deliver(arcs.col[slots].long(), sums.new_empty(len(slots), 0))
    front = asked[reached[asked]].unique()
    for step in range(MAX_EXTRA_STEPS + 1):
        if not int(graph.total(torch.tensor(len(front)))):
            return max(0, step - 1)
        if step == MAX_EXTRA_STEPS:
            break
        slots, sender = arcs.slots_of(front)
        messages = send((sums[front] + corrections.evidence[corrections.own[front]]).double(), lanes, None)[sender]
        if arcs.weight_out is not None:
            messages *= arcs.weight_out[slots, None]
        rows, messages = graph.deliver(arcs.col[slots].long(), messages)
        news = (~reached[rows] & (messages != 0).any(1)).nonzero()[:, 0]
        front, place = rows[news].unique(return_inverse=True)
        # Unlike index_add, this adds in a fixed order on CUDA.
        arrived = messages.new_zeros(len(front), sums.shape[1]).index_put_((place,), messages[news], accumulate=True)
        by_run = arrived.unflatten(1, (-1, corrections.span))
        by_run *= (_FAINTEST / by_run.abs().amax(2, keepdim=True).clamp(min=1e-200)).clamp(min=1)
        sums[front], reached[front] = arrived.to(sums.dtype), True
    return MAX_EXTRA_STEPS

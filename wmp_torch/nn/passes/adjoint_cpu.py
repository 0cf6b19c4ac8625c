"""One step of the backward pass for the CPU, in Numba."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from wmp_torch.engine import arithmetic
from wmp_torch.engine.backends.cpu.wide import row_bounds
from wmp_torch.graph import Arcs
from wmp_torch.native import threads
from wmp_torch.native.jit import Kernel, inline, kernel
from wmp_torch.native.simd import full_like, group_sums, leaders, load, prefetch_vector, store

_message = inline(arithmetic.message)

# A slot reads several of its neighbour's totals, so they are asked for later than in the forward step.
_AHEAD = 24
_BLOCK = 1024


class CpuPullBack:
    """Takes gradients back through one step, and adds those of the arcs v→u to `d_weight` unless that is empty."""

    def __init__(self, arcs: Arcs, width: int, group: int, d_weight: Tensor) -> None:
        self._arrays = [None if part is None else part.numpy() for part in (*arcs, d_weight)]
        self._bounds = np.array(row_bounds(arcs.rowptr.numpy(), 4 * width))
        self._kernel = _pull_back(d_weight.numpy().dtype, width, group, arcs.weight_in is not None)

    def __call__(self, gain: Tensor, history: Tensor, turn: int, theirs: Tensor, ours: Tensor, slots: Tensor) -> Tensor:
        """Returns this step's share of the gain's gradient.

        Args:
            history: [depth, n, lanes], the totals after 0 to depth−1 steps.
            turn: the step, from 1 to depth.
            theirs: the gradient of the totals after `turn` steps.
            ours: that of the totals one step later, if any. It is replaced by that of one step earlier.
            slots: the gradient of the cavities v→u two steps later, if any. It is replaced by that of this step.
        """
        d_gain = np.zeros((len(self._bounds) - 1, len(gain)))
        tables = (table.numpy() for table in (gain, history, theirs, ours, slots))
        threads.run(self._kernel, range(len(self._bounds)), self._bounds, *self._arrays, *tables, turn, d_gain)
        return torch.from_numpy(d_gain.sum(0))


@cache
def _pull_back(dtype: np.dtype, width: int, group: int, weighted: bool) -> Kernel:
    opens_group = (np.arange(width) % group == 0).astype(dtype)

    @kernel(dtype, width, group, weighted)
    def pull_back(
        task: int, _: int, bounds: ndarray, rowptr: ndarray, col: ndarray, weight_in: ndarray, weight_out: ndarray,
        d_weight: ndarray, gains: ndarray, history: ndarray, theirs: ndarray, ours: ndarray, slots: ndarray, turn: int,
        d_gain: ndarray,
    ) -> None:  # fmt: skip
        def through(cavity: Any, upstream: Any, gain: Any, first: Any) -> Any:
            """The gradient of a cavity from that of its message; and the message per unit of gain."""
            damping = 1 / (1 + leaders(cavity, group))
            direct, plain = upstream * gain * damping, cavity * damping
            return direct - first * group_sums(direct * plain, group), plain

        depth, table, last = len(history), history.shape[1] * width, len(col) - 1
        gain, first, spare = load(gains, 0, width), load(opens_group, 0, width), np.empty(width, gains.dtype)
        zero = full_like(gain, 0)
        for row in range(bounds[task], bounds[task + 1]):
            own, total, gained = row * width, zero, zero
            block, end = rowptr[np.uint64(row)], rowptr[np.uint64(row + 1)]
            while block < end:
                subtotal = subgained = zero
                for slot in range(block, min(block + _BLOCK, end)):
                    soon, neighbour = col[np.uint64(min(slot + _AHEAD, last))] * width, col[np.uint64(slot)] * width
                    inward = outward = gain
                    if weighted:
                        inward, outward = gain * weight_in[np.uint64(slot)], gain * weight_out[np.uint64(slot)]
                    prefetch_vector(theirs, soon, width)
                    cavity = load(history, own, width) if turn % 2 else zero
                    for earlier in range(turn % 2, turn, 2):
                        prefetch_vector(history, earlier * table + soon, width)
                        message = _message(cavity, leaders(cavity, group), outward, 1)
                        cavity = load(history, earlier * table + neighbour, width) - message
                        message = _message(cavity, leaders(cavity, group), inward, 1)
                        cavity = load(history, (earlier + 1) * table + own, width) - message
                    upstream = load(theirs, neighbour, width)
                    if turn < depth:
                        prefetch_vector(history, turn * table + soon, width)
                        later = load(ours, own, width)
                        if turn + 1 < depth:
                            later -= load(slots, slot * width, width)
                        message = _message(cavity, leaders(cavity, group), outward, 1)
                        upstream -= through(
                            load(history, turn * table + neighbour, width) - message, later, inward, first
                        )[0]
                    found, plain = through(cavity, upstream, outward, first)
                    if turn > 2:
                        store(slots, slot * width, found)
                    subtotal += found
                    if weighted:
                        subgained += upstream * plain * weight_out[np.uint64(slot)]
                        if len(d_weight):
                            store(spare, 0, group_sums(upstream * plain * gain, width))
                            d_weight[np.uint64(slot)] += spare[0]
                    else:
                        subgained += upstream * plain
                total, gained, block = total + subtotal, gained + subgained, block + _BLOCK
            store(ours, own, total)
            store(spare, 0, gained)
            for lane in range(width):
                d_gain[task, lane] += spare[lane]

    return pull_back

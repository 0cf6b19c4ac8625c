"""The fused step for the CPU, in Numba. Each kernel is compiled for one vector length, and cached on disk."""

from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy import ndarray
from torch import Tensor

from wmp_torch.engine import arithmetic
from wmp_torch.engine.backends.cpu import narrow
from wmp_torch.engine.backends.fused import FusedStep
from wmp_torch.graph import Arcs
from wmp_torch.native import threads
from wmp_torch.native.jit import Kernel, inline, kernel
from wmp_torch.native.simd import CACHE_LINE, full_like, leaders, load, prefetch_vector, store

_message = inline(arithmetic.message)

# How many cache lines of neighbours' totals are on their way at a time.
_AHEAD = 64
# Long sums go in blocks, or a hub would lose digits in float32.
SUM_BLOCK = 1024


def vector_length(width: int) -> int:
    """The lanes that one pass over a row's slots takes."""
    return width if width <= 16 else next(length for length in (64, 32, 16) if width % length == 0)


def row_bounds(rowptr: ndarray, width: int) -> list[int]:
    """Cut the rows into tasks with equal numbers of slots."""
    return threads.split(rowptr, max(width, 8))


class CpuStep(FusedStep):
    _laid_out: tuple[Arcs, list[ndarray | None]] | None = None

    @cached_property
    def _launch(self) -> tuple[Any, ...]:
        rowptr, col = self.arcs.rowptr.numpy(), self.arcs.col.numpy()
        gain, loss, group = self.lanes
        length, weighted = vector_length(len(gain)), self.arcs.weight_in is not None
        pull = _pull(gain.numpy().dtype, length, length == len(gain), group, weighted, self.replay)
        return pull, row_bounds(rowptr, len(gain)), rowptr, col, gain.numpy(), loss.numpy()

    @cached_property
    def _sliced(self) -> narrow.Sliced | None:
        pays = not self.replay and narrow.pays(self.arcs, len(self.lanes.gain))
        return narrow.sliced(self.arcs) if pays else None

    def _sliced_weights(self, sliced: narrow.Sliced) -> list[ndarray | None]:
        """Laid out again whenever the caller sets other `arcs`. A step taken once needs only the inward ones."""
        inward, outward = self.arcs[2:]
        if inward is None or outward is None:
            return [None, None]
        if self._laid_out is None or self._laid_out[0] is not self.arcs:
            first = sliced.interleaved(inward)
            second = first if outward is inward or self._depth == 1 else sliced.interleaved(outward)
            self._laid_out = self.arcs, [first, second]
        return self._laid_out[1]

    def slot_count(self) -> int:
        return len(self.arcs.col if self._sliced is None else self._sliced.col)

    def pull(self, theirs: Tensor, ours: Tensor, slots: Tensor | None, read: bool, write: bool, out: Tensor) -> None:
        kept = (out if slots is None else slots).numpy()
        if self._sliced is not None:
            laid_out = self._sliced_weights(self._sliced)
            return self._sliced.pull(laid_out, self.lanes, theirs.numpy(), ours.numpy(), kept, read, write, out.numpy())
        weights = (None if weight is None else weight.numpy() for weight in self.arcs[2:])
        threads.run(*self._launch, *weights, theirs.numpy(), ours.numpy(), kept, read, write, out.numpy())


@cache
def _pull(dtype: np.dtype, length: int, whole: bool, group: int, weighted: bool, replay: bool) -> Kernel:
    line = CACHE_LINE // dtype.itemsize

    @kernel(dtype, length, whole, group, weighted, replay)
    def pull(
        start: int, stop: int, rowptr: ndarray, col: ndarray, gains: ndarray, losses: ndarray, weight_in: ndarray,
        weight_out: ndarray, theirs: ndarray, ours: ndarray, slots: ndarray, read: bool, write: bool, out: ndarray,
    ) -> None:  # fmt: skip
        width = length if whole else len(gains)
        exchanges = len(theirs) if replay else 1
        late, table, last = len(theirs) - len(ours), theirs.shape[1] * width, len(col) - 1
        ahead = max(8, _AHEAD // (exchanges * max(1, width // line)))
        for row in range(start, stop):
            for lane in range(0, width, length):
                gain, loss = load(gains, lane, length), load(losses, lane, length)
                zero = total = full_like(gain, 0)
                block, end = rowptr[np.uint64(row)], rowptr[np.uint64(row + 1)]
                while block < end:
                    subtotal = zero
                    for slot in range(block, min(block + SUM_BLOCK, end)):
                        soon = col[np.uint64(min(slot + ahead, last))] * width + lane
                        if not whole and (read or write):
                            prefetch_vector(slots, (slot + ahead) * width + lane, length)
                        neighbour = col[np.uint64(slot)] * width + lane
                        message = load(slots, slot * width + lane, length) if read else zero
                        inward = gain * weight_in[np.uint64(slot)] if weighted else gain
                        outward = gain * weight_out[np.uint64(slot)] if weighted else gain
                        for turn in range(exchanges):
                            prefetch_vector(theirs, turn * table + soon, length)
                            if turn >= late:
                                cavity = load(ours, (turn - late) * table + row * width + lane, length) - message
                                message = _message(cavity, leaders(cavity, group), outward, loss)
                            cavity = load(theirs, turn * table + neighbour, length) - message
                            message = _message(cavity, leaders(cavity, group), inward, loss)
                        if write:
                            store(slots, slot * width + lane, message)
                        subtotal += message
                    total += subtotal
                    block += SUM_BLOCK
                store(out, row * width + lane, total)

    return pull

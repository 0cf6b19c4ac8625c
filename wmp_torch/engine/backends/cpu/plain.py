"""The plain step for the CPU, in Numba: one pass gathers, reads, damps and sends."""

from functools import cache

import numpy as np
from numpy import ndarray
from torch import Tensor

from wmp_torch.engine import arithmetic
from wmp_torch.engine.backends.cpu.wide import SUM_BLOCK, vector_length
from wmp_torch.engine.backends.damping import Damping
from wmp_torch.graph import Arcs
from wmp_torch.native import threads
from wmp_torch.native.jit import Kernel, inline, kernel
from wmp_torch.native.simd import CACHE_LINE, claim_vector, full_like, group_sums, load, prefetch_vector, store, tile

_message = inline(arithmetic.message)

# Rows are asked for so many slots ahead in a larger table, which does not stay near the core, and where each has a
# cache line of its own, which another core may have written.
_CACHED_BYTES = 4 << 20
_AHEAD = 32
# A damped row is stored three times, which would wait for the other cores to give up their copies of it.
_ROWS_AHEAD = 2
# A row takes as long as so many of its slots.
_ROW_COST = 8
_CUTS = np.linspace(0, 1, 257)
_NO_ROWPTR = np.zeros(0, np.int64)
_NO_INDEX = np.zeros(0, np.int32)
_NO_FOLD = np.zeros(0, np.uint8)


class PlainStep:
    """As `portable.PlainStep`."""

    def __init__(self, arcs: Arcs, damping: Damping | None = None) -> None:
        self._rowptr = arcs.rowptr.numpy()
        self._col = arcs.col.numpy()
        self._weight = None if arcs.weight_in is None else arcs.weight_in.numpy()
        self._damping = damping
        self._launch: tuple[Kernel, list[int], tuple[object, ...]] | None = None

    def __call__(self, table: Tensor | None, out: Tensor, reading: Tensor | None = None) -> None:
        sent = out.numpy()
        if self._launch is None:
            self._launch = self._set_up(sent)
        step, bounds, shared = self._launch
        heard = sent if table is None else table.numpy()
        rowptr = _NO_ROWPTR if table is None else self._rowptr
        ahead = _AHEAD * (heard.nbytes > _CACHED_BYTES or heard.strides[0] >= CACHE_LINE)
        threads.run(step, bounds, rowptr, heard, ahead, sent, sent[:0] if reading is None else reading.numpy(), *shared)

    def _set_up(self, out: ndarray) -> tuple[Kernel, list[int], tuple[object, ...]]:
        width = out.shape[1]
        damping = self._damping
        span = width if damping is None else damping.own.shape[1]
        length = vector_length(width)
        step = _step(out.dtype, length, min(span, length), length == width, self._weight is not None)
        if damping is None:
            by_node = (out[:0], np.zeros(0, out.dtype), _NO_INDEX, _NO_FOLD, 0.0, 0.0)
        else:
            index = _NO_INDEX if damping.own_row is None else damping.own_row.numpy()
            fold = _NO_FOLD if damping.fold is None else damping.fold.numpy()
            by_node = (damping.own.numpy(), damping.gain.numpy(), index, fold, damping.loss, damping.loop)
        return (
            step,
            _task_bounds(self._rowptr, width),
            (self._col, self._weight, _seen(out.dtype, span, width), *by_node),
        )


def _task_bounds(rowptr: ndarray, width: int) -> list[int]:
    count = len(rowptr) - 1
    if threads.task_count(int(rowptr[-1] + _ROW_COST * count) * max(width, 8)) == 1:
        return [0, count]
    rows = (_CUTS * count).astype(np.int64)
    return rows[threads.split(rowptr[rows] + _ROW_COST * rows, max(width, 8))].tolist()


@cache
def _seen(dtype: np.dtype, span: int, width: int) -> ndarray:
    """[runs + 1, width]: 1 in the lanes that see each fold."""
    runs = width // span
    return (1 - np.eye(runs + 1, runs, dtype=dtype)).repeat(span, axis=1)


@cache
def _step(dtype: np.dtype, length: int, piece: int, whole: bool, weighted: bool) -> Kernel:
    """Vectors have `length` lanes, of which a `piece` lies in one run. A `whole` row is one vector."""
    abreast = length // piece

    @kernel(dtype, length, piece, whole, weighted)
    def step(
        start: int, stop: int, rowptr: ndarray, table: ndarray, ahead: int, out: ndarray, reading: ndarray,
        col: ndarray, weight: ndarray, seen: ndarray, own: ndarray, gain: ndarray, index: ndarray, fold: ndarray,
        loss: float, loop: float,
    ) -> None:  # fmt: skip
        width = length if whole else out.shape[1]
        span = piece if whole or abreast > 1 else own.shape[1]
        runs = width // span
        stride = max(span, length)
        last = len(col) - 1
        zero = full_like(load(seen, 0, length), 0)
        for row in range(start, stop):
            base = row * width
            first = rowptr[np.uint64(row)] if len(rowptr) else 0
            end = rowptr[np.uint64(row + 1)] if len(rowptr) else 0
            for lane in range(0, width, length):
                if len(gain):
                    claim_vector(out, base + _ROWS_AHEAD * width + lane, length)
                total = zero
                slot = first
                while slot < end:
                    block_end = min(slot + SUM_BLOCK, end)
                    # Two sums, so that no addition waits for the one before it.
                    even = odd = zero
                    while slot + 1 < block_end:
                        if ahead:
                            prefetch_vector(table, col[np.uint64(min(slot + ahead, last))] * width + lane, length)
                            prefetch_vector(table, col[np.uint64(min(slot + ahead + 1, last))] * width + lane, length)
                        one = load(table, col[np.uint64(slot)] * width + lane, length)
                        other = load(table, col[np.uint64(slot + 1)] * width + lane, length)
                        even += one * weight[np.uint64(slot)] if weighted else one
                        odd += other * weight[np.uint64(slot + 1)] if weighted else other
                        slot += 2
                    if slot < block_end:
                        if ahead:
                            prefetch_vector(table, col[np.uint64(min(slot + ahead, last))] * width + lane, length)
                        one = load(table, col[np.uint64(slot)] * width + lane, length)
                        even += one * weight[np.uint64(slot)] if weighted else one
                        slot += 1
                    total += even + odd
                store(out, base + lane, total)
            if not len(gain):
                continue

            blind = np.int64(fold[np.uint64(row)]) if len(fold) else runs
            for lane in range(0, span if len(reading) else 0, piece):
                mean = load(out, base + lane, piece)
                for run in range(1, runs):
                    mean += load(out, base + run * span + lane, piece)
                mean *= 1 / runs
                if blind < runs:
                    mean = load(out, base + blind * span + lane, piece)
                store(reading, row * span + lane, mean)

            evidence = (np.int64(index[np.uint64(row)]) if len(index) else row) * span
            for run_start in range(0, width, stride):
                sums = zero
                for offset in range(0, stride, length):
                    lane = run_start + offset
                    total = load(out, base + lane, length)
                    total += tile(load(own, evidence + offset, piece), abreast) * load(
                        seen, blind * width + lane, length
                    )
                    if loop and len(rowptr):
                        total += load(table, base + lane, length) * loop
                    store(out, base + lane, total)
                    sums += total
                conductance = group_sums(sums, piece)
                for lane in range(base + run_start, base + run_start + stride, length):
                    store(out, lane, _message(load(out, lane, length), conductance, gain[np.uint64(row)], loss))

    return step

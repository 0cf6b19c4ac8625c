"""What the fused CPU step does to the nodes between two passes over the arcs."""

from functools import cache

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from wmp_torch.engine import arithmetic
from wmp_torch.engine.layout import Corrections
from wmp_torch.native import threads
from wmp_torch.native.jit import Kernel, inline, kernel
from wmp_torch.native.simd import full_like, gather, group_sums, leaders, load, maximum, sqrt, store, tile

_centred, _saturated = inline(arithmetic.centred), inline(arithmetic.saturated)
_squared_belief = inline(arithmetic.squared_belief)

# Rows go in blocks, so that the threads' shares do not change the rounding.
_BLOCK = 1024
MIN_ROWS_ABREAST = 1 << 15


def _stretches(rows: int, width: int) -> list[tuple[int, int, int]]:
    """Start, stop, and the rows to a vector. Many narrow rows go several abreast, up to the last whole block."""
    if width > 8 or rows < MIN_ROWS_ABREAST:
        return [(0, rows, 1)]
    return [(0, rows - rows % _BLOCK, 16 // width), (rows - rows % _BLOCK, rows, 1)]


def tally(sums: Tensor, corrections: Corrections) -> Tensor:
    table, region, gate = sums.numpy(), corrections.region.numpy(), corrections.gate.numpy()
    width = table.shape[1]
    total = np.zeros(width)
    for start, stop, abreast in _stretches(len(region), width):
        subtotals = np.empty((-((start - stop) // _BLOCK), abreast, width), table.dtype)
        bounds = threads.even_bounds(len(subtotals), (stop - start) * width // 2)
        add = _tally(table.dtype, min(width, 16), abreast)
        threads.run(add, bounds, table[start:stop], region[start:stop], gate, subtotals)
        total += subtotals.sum(0, dtype=np.float64).sum(0)
    return torch.from_numpy(total.astype(table.dtype))


@cache
def _tally(dtype: np.dtype, length: int, abreast: int) -> Kernel:
    lanes = length * abreast

    @kernel(dtype, length, abreast)
    def tally(start: int, stop: int, sums: ndarray, region: ndarray, gates: ndarray, subtotals: ndarray) -> None:
        width = length if length < 16 else sums.shape[1]
        for block in range(start, stop):
            for lane in range(0, width, length):
                total = full_like(tile(load(gates, lane, length), abreast), 0)
                for row in range(block * _BLOCK, min((block + 1) * _BLOCK, len(region)), abreast):
                    gate = gather(gates, lane, length, region, row, abreast, width)
                    total += gate * load(sums, row * width + lane, lanes)
                store(subtotals, block * abreast * width + lane, total)

    return tally


def settle(sums: Tensor, tallied: Tensor, corrections: Corrections) -> Tensor:
    table, width, group, span = sums.numpy(), sums.shape[1], corrections.group, corrections.span
    arrays, length = [tensor.numpy() for tensor in (tallied, *corrections[:-2])], min(width, 16)
    for start, stop, abreast in _stretches(len(corrections.own), width):
        apply = _settle(table.dtype, length, abreast, group, min(span, length), span > length)
        shares = threads.even_bounds((stop - start) // abreast, (stop - start) * max(width, 8 // abreast))
        threads.run(apply, [start + share * abreast for share in shares], table, *arrays, span)
    return sums


@cache
def _settle(dtype: np.dtype, length: int, abreast: int, group: int, together: int, long_runs: bool) -> Kernel:
    lanes = length * abreast

    @kernel(dtype, length, abreast, group, together, long_runs)
    def settle(
        start: int, stop: int, sums: ndarray, tallied: ndarray, index: ndarray, evidence: ndarray, region: ndarray,
        gates: ndarray, current: ndarray, strength: ndarray, reach: ndarray, span: int,
    ) -> None:  # fmt: skip
        width, stride = length if length < 16 else len(tallied), span if long_runs else length
        shift = np.empty(width, tallied.dtype)
        for lane in range(0, width, length):
            tally = load(tallied, lane, length)
            store(shift, lane, load(strength, lane, length) * tally / maximum(leaders(tally, group), 1e-30))
        for row in range(start, stop, abreast):
            for run in range(width // stride):
                size = full_like(tile(load(shift, 0, length), abreast), 0)
                for part in range(stride // length):
                    lane = run * stride + part * length
                    totals = load(sums, row * width + lane, lanes)
                    gate = gather(gates, lane, length, region, row, abreast, width)
                    totals = _centred(totals, leaders(totals, group), tile(load(shift, lane, length), abreast), gate)
                    totals += gather(evidence, lane, length, index, row, abreast, width)
                    size += _squared_belief(totals, leaders(totals, group), tile(load(reach, lane, length), abreast))
                    store(sums, row * width + lane, totals)
                excess = sqrt(maximum(group_sums(size, together), 1))
                for part in range(stride // length):
                    lane = run * stride + part * length
                    totals = load(sums, row * width + lane, lanes)
                    totals = _saturated(totals, excess, tile(load(current, lane, length), abreast))
                    store(sums, row * width + lane, totals)

    return settle

"""`merge_portable` for the CPU: deal the arcs into buckets of rows that fit in cache, then radix sort each."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from wmp_torch.native import threads
from wmp_torch.native.jit import inline, kernel
from wmp_torch.native.memory import empty

_BUCKET_ARCS = 1 << 14
_MAX_BUCKETS = 1 << 10
_DIGIT_BITS = 11


def merge(
    source: Tensor, target: Tensor, weight: Tensor | None, num_nodes: int, rows: range
) -> tuple[Tensor, Tensor, Tensor, int, int, int]:
    ids = torch.int32 if source.dtype == torch.int32 else torch.int64
    ends = tuple(end.to(ids).contiguous().numpy() for end in (source, target))
    # Without weights, an empty array stands for them, and its type is that of the flags.
    weights = torch.empty(0, dtype=torch.uint8) if weight is None else weight.contiguous()
    buckets = min(_MAX_BUCKETS, len(source) // _BUCKET_ARCS + 1)
    row_bits, col_bits = (len(rows) // buckets).bit_length(), num_nodes.bit_length()
    buckets = (len(rows) >> row_bits) + 1
    parts = np.array(threads.even_bounds(len(source), 8 * len(source)))
    shared = (parts, *ends, weights.numpy(), rows.start, rows.stop, row_bits)

    sizes = np.zeros((len(parts) - 1, 2, buckets), np.int64)
    tallies = np.zeros((len(parts) - 1, 3), np.int64)
    threads.run(_count, range(len(parts)), *shared, sizes, tallies)
    loops, zeros, asymmetry = tallies.sum(0).tolist()
    kept = int(sizes[:, 0].sum())
    # A list that holds both directions already, as PyG's do, is half the work.
    mirror = asymmetry != 0
    sizes = (sizes.sum(1) if mirror else sizes[:, 0]).T
    cursor = np.ascontiguousarray((sizes.cumsum().reshape(sizes.shape) - sizes).T)
    offsets = np.append(cursor[0], sizes.sum())

    keys = empty((int(offsets[-1]),), torch.int64).numpy()
    amounts = empty((0 if weight is None else len(keys),), weights.dtype).numpy()
    threads.run(_deal, range(len(parts)), *shared, col_bits, mirror, cursor, keys, amounts)

    rowptr = np.zeros(len(rows) + 1, np.int64)
    bounds = threads.split(offsets, 8)
    threads.run(_sort, bounds, offsets, keys, amounts, row_bits, col_bits, rowptr[1:])
    np.cumsum(rowptr, out=rowptr)
    col, given = empty((int(rowptr[-1]),), torch.int32), empty((2, int(rowptr[-1])), weights.dtype)
    threads.run(_fill, bounds, offsets, keys, amounts, row_bits, col_bits, mirror, rowptr, col.numpy(), given.numpy())
    return torch.from_numpy(rowptr), col, given, loops, zeros, kept


@inline
def _scramble(value: np.uint64) -> np.uint64:
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel()
def _count(
    part: int, _: int, parts: ndarray, source: ndarray, target: ndarray, weight: ndarray, first: int, last: int,
    row_bits: int, sizes: ndarray, tallies: ndarray,
) -> None:  # fmt: skip
    """Size the buckets, and add up a 64-bit hash in which an arc cancels its reverse of the same weight."""
    loops = zeros = asymmetry = np.int64(0)
    salt = np.uint64(0)
    for arc in range(parts[part], parts[part + 1]):
        u, v = np.int64(source[arc]), np.int64(target[arc])
        into = first <= v < last
        if u == v:
            loops += into
        elif len(weight) and weight[arc] == 0:
            zeros += into
        else:
            if len(weight):
                salt = _scramble(np.float64(weight[arc]).view(np.uint64))
            asymmetry += np.int64(_scramble(np.uint64(u << 32 | v) ^ salt) - _scramble(np.uint64(v << 32 | u) ^ salt))
            if into:
                sizes[part, 0, (v - first) >> row_bits] += 1
            if first <= u < last:
                sizes[part, 1, (u - first) >> row_bits] += 1
    tallies[part, 0], tallies[part, 1], tallies[part, 2] = loops, zeros, asymmetry


@kernel()
def _deal(
    part: int, _: int, parts: ndarray, source: ndarray, target: ndarray, weight: ndarray, first: int, last: int,
    row_bits: int, col_bits: int, mirror: bool, cursor: ndarray, keys: ndarray, amounts: ndarray,
) -> None:  # fmt: skip
    """A key is (row, neighbour, direction)."""
    for arc in range(parts[part], parts[part + 1]):
        u, v = np.int64(source[arc]), np.int64(target[arc])
        if u == v or (len(weight) and weight[arc] == 0):
            continue
        for direction in range(1 + mirror):
            if first <= v < last:
                bucket = (v - first) >> row_bits
                place = cursor[part, bucket]
                cursor[part, bucket] = place + 1
                keys[place] = ((v - first) << col_bits | u) << 1 | direction
                if len(weight):
                    amounts[place] = weight[arc]
            u, v = v, u


@kernel()
def _sort(
    start: int, stop: int, offsets: ndarray, keys: ndarray, amounts: ndarray, row_bits: int, col_bits: int,
    degree: ndarray,
) -> None:  # fmt: skip
    """Sort each bucket by row and neighbour, stably, and count each row's distinct neighbours."""
    largest = 0
    for bucket in range(start, stop):
        largest = max(largest, offsets[bucket + 1] - offsets[bucket])
    spare_keys, spare_amounts = np.empty(largest, np.int64), np.empty(min(largest, len(amounts)), amounts.dtype)
    passes = (row_bits + col_bits) // _DIGIT_BITS + 1
    bits = (row_bits + col_bits) // passes + 1
    mask = (1 << bits) - 1
    places = np.empty(1 << bits, np.int64)
    for bucket in range(start, stop):
        low, high = offsets[bucket], offsets[bucket + 1]
        here, here_amounts, there, there_amounts = keys[low:high], amounts[low:high], spare_keys, spare_amounts
        disorder = 0
        for index in range(1, high - low):
            disorder += here[index] >> 1 < here[index - 1] >> 1
        for digit in range(passes if disorder else 0):
            shift = 1 + digit * bits
            places[:] = 0
            for index in range(high - low):
                places[here[index] >> shift & mask] += 1
            total = 0
            for value in range(mask + 1):
                places[value], total = total, total + places[value]
            for index in range(high - low):
                value = here[index] >> shift & mask
                there[places[value]] = here[index]
                if len(amounts):
                    there_amounts[places[value]] = here_amounts[index]
                places[value] += 1
            here, here_amounts, there, there_amounts = there, there_amounts, here, here_amounts
        previous = -1
        for index in range(high - low):
            key = keys[low + index] = here[index]
            if len(amounts):
                amounts[low + index] = here_amounts[index]
            degree[key >> (col_bits + 1)] += key >> 1 != previous
            previous = key >> 1


@kernel()
def _fill(
    start: int, stop: int, offsets: ndarray, keys: ndarray, amounts: ndarray, row_bits: int, col_bits: int,
    mirror: bool, rowptr: ndarray, col: ndarray, given: ndarray,
) -> None:  # fmt: skip
    """Write one slot for each run of equal keys."""
    slot, previous = rowptr[min(start << row_bits, len(rowptr) - 1)] - 1, -1
    inward = outward = 0.0
    for index in range(offsets[start], offsets[stop]):
        pair, direction = keys[index] >> 1, keys[index] & 1
        repeat = pair == previous
        slot, previous = slot + 1 - repeat, pair
        inward, outward = (inward, outward) if repeat else (0.0, 0.0)
        if len(amounts):
            inward, outward = inward + amounts[index] * (1 - direction), outward + amounts[index] * direction
        else:
            inward, outward = max(inward, 1 - direction), max(outward, direction)
        col[slot] = pair & ((1 << col_bits) - 1)
        given[0, slot], given[1, slot] = inward, outward if mirror else inward

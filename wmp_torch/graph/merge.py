"""From a list of arcs to rows of distinct neighbours, by radix sort on the arcs' device."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from wmp_torch.graph import merge_cpu
from wmp_torch.native import memory

# The most that `merge_portable` takes for each arc, and the size below which it is not worth asking for room.
_SORT_BYTES, _FEW_ARCS = 128, 1 << 22
_MOST_PIECES = 256


class Merged(NamedTuple):
    """Sorted rows of slots.

    Attributes:
        rowptr, col: as in `Arcs`.
        given: [2, slots], what the list held for u→v and for v→u: summed weights, or uint8 flags without weights.
        loops, zeros, repeats: the arcs into these rows that were dropped or merged.
        one_way: the slots whose arc u→v was not in the list.
    """

    rowptr: Tensor
    col: Tensor
    given: Tensor
    loops: int
    zeros: int
    repeats: int
    one_way: int


def merge(source: Tensor, target: Tensor, weight: Tensor | None, num_nodes: int, rows: range | None = None) -> Merged:
    """Build `rows`, or all rows, from checked arcs. `col` holds node ids."""
    rows = range(num_nodes) if rows is None else rows
    build = merge_cpu.merge if source.device.type == "cpu" else merge_in_pieces
    rowptr, col, given, loops, zeros, kept = build(source, target, weight, num_nodes, rows)
    distinct = int(given[0].count_nonzero())
    return Merged(rowptr, col, given, loops, zeros, kept - distinct, len(col) - distinct)


def merge_in_pieces(
    source: Tensor, target: Tensor, weight: Tensor | None, num_nodes: int, rows: range
) -> tuple[Tensor, Tensor, Tensor, int, int, int]:
    """`merge_portable`, for a few rows at a time where one sort would not fit: it takes more than the job itself."""
    needed = _SORT_BYTES * len(source)
    if len(source) < _FEW_ARCS or not rows or needed <= (free := memory.available(source.device)):
        return merge_portable(source, target, weight, num_nodes, rows)
    # An arc may touch two pieces, and half of the room is for the result.
    pieces = min(_MOST_PIECES, 4 * needed // (free + 1))
    sample = torch.cat([ends[:: len(ends) // (64 * pieces) + 1] for ends in (source, target)]).sort().values
    sample = sample[(sample >= rows.start) & (sample < rows.stop)]
    parts = []
    for start, stop in pairwise(sorted({rows.start, rows.stop, *sample[:: len(sample) // pieces + 1].tolist()})):
        arcs = (((source >= start) & (source < stop)) | ((target >= start) & (target < stop))).nonzero()[:, 0]
        weights = None if weight is None else weight[arcs]
        parts.append(merge_portable(source[arcs], target[arcs], weights, num_nodes, range(start, stop)))
    rowptrs, cols, givens, loops, zeros, kept = zip(*parts, strict=True)
    rowptr = torch.cat([rowptrs[0][:1], *(part.diff() for part in rowptrs)]).cumsum_(0)
    return rowptr, torch.cat(cols), torch.cat(givens, dim=1), sum(loops), sum(zeros), sum(kept)


def merge_portable(
    source: Tensor, target: Tensor, weight: Tensor | None, num_nodes: int, rows: range
) -> tuple[Tensor, Tensor, Tensor, int, int, int]:
    """rowptr, col and given; then, of the arcs into `rows`, how many are loops, have weight 0, and are kept."""
    source, target = source.long(), target.long()
    into, out_of = ((ends >= rows.start) & (ends < rows.stop) for ends in (target, source))
    loop = source == target
    usable = ~loop if weight is None else ~loop & (weight > 0)
    inside, loops, kept = torch.stack([into, into & loop, into & usable]).sum(1).tolist()

    # A key is (row, neighbour, direction), and what is dropped sorts last.
    key = torch.cat([(target << 32) | (source << 1), (source << 32) | (target << 1) | 1])
    end = rows.stop << 32
    key, order = key.masked_fill_(~torch.cat([into & usable, out_of & usable]), end).sort(stable=True)
    count = int(torch.searchsorted(key, end))
    if weight is None:
        key, amount = key[:count], torch.ones((), dtype=torch.uint8, device=key.device)
    else:
        key, run = torch.unique_consecutive(key[:count], return_inverse=True)
        # Unlike index_add, this adds in a fixed order on CUDA.
        amount = weight.new_zeros(len(key)).index_put_((run,), weight[order[:count] % len(weight)], accumulate=True)
    del order
    pair, slot = torch.unique_consecutive(key >> 1, return_inverse=True)
    given = amount.new_zeros(2, len(pair)).index_put_((key & 1, slot), amount)
    rowptr = torch.searchsorted(pair, torch.arange(rows.start, rows.stop + 1, device=key.device) << 31)
    return rowptr, (pair & (2**31 - 1)).int(), given, loops, inside - loops - kept, kept

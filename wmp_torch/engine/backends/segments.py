"""Rows cut and ordered so that GPU threads, or vector lanes, side by side have equal work."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from wmp_torch.graph.arcs import expand_ranges

# A longer row is a hub. Its pieces are summed separately, and added up in a second pass.
LONGEST = 128
# Sorting by length only within a window keeps neighbouring threads close in memory.
_WINDOW = 2048


class Segments(NamedTuple):
    """Runs of slots, each within one row.

    Attributes:
        start: [segments] int64 first slots.
        length, row: [segments] int32. The pieces of hubs come first, hub by hub.
        hubs: [hubs] int32 rows.
        hubptr: [hubs + 1] int64, each hub's range of segments.
        pieces: the number of segments that belong to hubs.
    """

    start: Tensor
    length: Tensor
    row: Tensor
    hubs: Tensor
    hubptr: Tensor
    pieces: int


_known = WeakTensorKeyDictionary()


def segments_of(rowptr: Tensor) -> Segments:
    """Computed once for each `rowptr`, which must not change afterwards."""
    if (segments := _known.get(rowptr)) is None:
        segments = _known[rowptr] = _cut(rowptr)
    return segments


def _cut(rowptr: Tensor) -> Segments:
    degree = rowptr.diff()
    is_hub = degree > LONGEST
    hubs = is_hub.nonzero()[:, 0]
    window = torch.arange(len(degree), dtype=torch.int32, device=degree.device) // _WINDOW
    key = (window * (LONGEST + 1) + LONGEST - degree.int()).masked_fill_(is_hub, -1)
    row = key.argsort(stable=True)[len(hubs) :]
    start, length = rowptr[row], degree[row]

    counts = (degree[hubs] + LONGEST - 1) // LONGEST
    hubptr = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    if len(hubs):
        piece, hub = expand_ranges(torch.zeros_like(counts), counts)
        first = rowptr[hubs[hub]] + piece * LONGEST
        length = torch.cat([(rowptr[hubs[hub] + 1] - first).clamp(max=LONGEST), length])
        start, row = torch.cat([first, start]), torch.cat([hubs[hub], row])
    return Segments(start, length.int(), row.int(), hubs.int(), hubptr, len(row) - len(degree) + len(hubs))

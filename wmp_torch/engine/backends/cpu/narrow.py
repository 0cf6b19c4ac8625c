"""The fused CPU step for rows of 2 or 4 lanes, which would leave most of a vector idle.

Several segments of like length go through one vector side by side, and their slots lie interleaved in memory.
That also spares the mispredicted branch at the end of every row.
"""

from functools import cache

import numpy as np
from numpy import ndarray
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from wmp_torch.engine import arithmetic
from wmp_torch.engine.backends.segments import segments_of
from wmp_torch.engine.layout import Lanes
from wmp_torch.graph import Arcs
from wmp_torch.native import threads
from wmp_torch.native.jit import Kernel, inline, kernel
from wmp_torch.native.memory import empty
from wmp_torch.native.simd import (
    floats_like,
    full_like,
    gather,
    leaders,
    load,
    prefetch,
    repeat,
    store,
    tile,
    where_positive,
)

_message = inline(arithmetic.message)

# Segments in a slice.
_ABREAST = 8
_AHEAD = 128
# With fewer slots, ordering them costs more than it saves.
MIN_SLOTS = 1 << 16

_known = WeakTensorKeyDictionary()


def pays(arcs: Arcs, width: int) -> bool:
    return width <= 4 and MIN_SLOTS <= len(arcs.col) < 2**31


def sliced(arcs: Arcs) -> "Sliced":
    """Computed once for each graph."""
    if (found := _known.get(arcs.rowptr)) is None or found.source is not arcs.col:
        found = _known[arcs.rowptr] = Sliced(arcs)
    return found


class Sliced:
    """Slices of segments. Slot j of a slice's segment p lies at `first[slice] + j · _ABREAST + p`."""

    def __init__(self, arcs: Arcs) -> None:
        segments = segments_of(arcs.rowptr)
        self._hubs, self._hubptr, self._pieces = segments.hubs.numpy(), segments.hubptr.numpy(), segments.pieces
        self._count = len(segments.row)
        self._start = segments.start.numpy()
        self._length, self._row = (np.pad(part.numpy(), (0, -self._count % _ABREAST)) for part in segments[1:3])
        longest = np.maximum.reduce([self._length[place::_ABREAST] for place in range(_ABREAST)])
        self._first = np.append(0, longest.cumsum(dtype=np.int64) * _ABREAST)
        self.source, self.col = arcs.col, self.interleaved(arcs.col)

    def interleaved(self, values: Tensor) -> ndarray:
        out = empty((int(self._first[-1]) + _AHEAD,), values.dtype).numpy()
        out[-_AHEAD:] = 0
        threads.run(
            _interleave, threads.split(self._first, 4), self._first, self._start, self._length, values.numpy(), out
        )
        return out

    def pull(
        self, weights: list[ndarray | None], lanes: Lanes, theirs: ndarray, ours: ndarray, slots: ndarray, read: bool,
        write: bool, out: ndarray,
    ) -> None:  # fmt: skip
        partial = np.empty((self._pieces, out.shape[1]), out.dtype)
        threads.run(
            _pull(out.dtype, out.shape[1], lanes.group, weights[0] is not None), threads.split(self._first, 4),
            self._first, self._length, self._row, self._count, self.col, *weights, lanes.gain.numpy(),
            lanes.loss.numpy(), theirs, ours, slots, read, write, partial, out,
        )  # fmt: skip
        if self._pieces:
            _join_hubs(self._hubs, self._hubptr, partial, out)


@kernel()
def _join_hubs(hubs: ndarray, hubptr: ndarray, partial: ndarray, out: ndarray) -> None:
    for hub in range(len(hubs)):
        for lane in range(out.shape[1]):
            total = 0.0
            for piece in range(hubptr[hub], hubptr[hub + 1]):
                total += partial[piece, lane]
            out[hubs[hub], lane] = total


@kernel()
def _interleave(
    start: int, stop: int, first: ndarray, origin: ndarray, length: ndarray, values: ndarray, out: ndarray
) -> None:
    for piece in range(start, stop):
        out[first[piece] : first[piece + 1]] = 0
        for place in range(_ABREAST):
            segment = piece * _ABREAST + place
            for slot in range(length[segment]):
                out[np.uint64(first[piece] + slot * _ABREAST + place)] = values[np.uint64(origin[segment] + slot)]


@cache
def _pull(dtype: np.dtype, width: int, group: int, weighted: bool) -> Kernel:
    length = width * _ABREAST

    @kernel(dtype, width, group, weighted)
    def pull(
        start: int, stop: int, first: ndarray, lengths: ndarray, rows: ndarray, segments: int, col: ndarray,
        weight_in: ndarray, weight_out: ndarray, gains: ndarray, losses: ndarray, theirs: ndarray,
        ours: ndarray, slots: ndarray, read: bool, write: bool, partial: ndarray, out: ndarray,
    ) -> None:  # fmt: skip
        gain, loss = tile(load(gains, 0, width), _ABREAST), tile(load(losses, 0, width), _ABREAST)
        zero, sums = full_like(gain, 0), np.empty(length, gains.dtype)
        for piece in range(start, stop):
            base, total = piece * _ABREAST, zero
            own = gather(ours, 0, width, rows, base, _ABREAST, width) if len(ours) else zero
            left = repeat(floats_like(load(lengths, base, _ABREAST), gain), width)
            for slot in range(first[np.uint64(piece)], first[np.uint64(piece + 1)], _ABREAST):
                for place in range(_ABREAST):
                    prefetch(theirs, col[np.uint64(slot + _AHEAD - _ABREAST + place)] * width)
                cavity = own - load(slots, slot * width, length) if read else own
                outward = gain * repeat(load(weight_out, slot, _ABREAST), width) if weighted else gain
                message = _message(cavity, leaders(cavity, group), outward, loss)
                cavity = gather(theirs, 0, width, col, slot, _ABREAST, width) - message
                inward = gain * repeat(load(weight_in, slot, _ABREAST), width) if weighted else gain
                message = where_positive(left, _message(cavity, leaders(cavity, group), inward, loss))
                if write:
                    store(slots, slot * width, message)
                total += message
                left -= 1
            store(sums, 0, total)
            for segment in range(base, min(base + _ABREAST, segments)):
                if segment < len(partial):
                    store(partial, segment * width, load(sums, (segment - base) * width, width))
                else:
                    store(out, rows[np.uint64(segment)] * width, load(sums, (segment - base) * width, width))

    return pull

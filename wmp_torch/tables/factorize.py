"""Number the distinct strings of a long column, as Arrow's `dictionary_encode` does.

With millions of ids, every look-up misses the cache twice: in the hash table, and in the string that it points to.
Arrow waits for each miss. Here a block of look-ups asks for its memory first, which is twice as fast.
"""

import secrets

import numpy as np
import pyarrow as pa
from numpy import ndarray

from wmp_torch.native.jit import inline, kernel
from wmp_torch.native.simd import prefetch

BLOCK = 64
PIECE = 1 << 18
MOST_BYTES = 2**31 - 1
# A slot is two words: a string's hash above its length, and its code above its start in `text`. An empty one is 0, 0.
_HALF, _LOW, _ONE = np.uint64(32), np.uint64(0xFFFFFFFF), np.uint64(1)
_PRIME = np.uint64(0x9E3779B97F4A7C15)


def factorize(strings: pa.ChunkedArray) -> tuple[ndarray, pa.Array]:
    """Codes, and the distinct strings in the order that they first appear. There must be no null."""
    seed = np.uint64(secrets.randbits(64))  # changes where strings are kept, and never the result
    codes = np.empty(len(strings), np.int32)
    slots, text, offsets = np.zeros(2, np.uint64), np.empty(0, np.uint8), np.zeros(1, np.int32)
    count = done = 0
    for piece in (chunk.slice(at, PIECE) for chunk in strings.chunks for at in range(0, len(chunk), PIECE)):
        _, bounds, data = piece.buffers()
        bounds = np.frombuffer(bounds, np.int32, len(piece) + 1, 4 * piece.offset)
        data = np.concatenate([np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]], np.zeros(8, np.uint8)])
        if int(offsets[count]) + len(data) > MOST_BYTES:
            raise MemoryError("a column's distinct values take more than 2 GB; number the nodes first")
        text, offsets = _with_room(text, offsets[count] + len(data)), _with_room(offsets, count + len(piece) + 1)
        if len(slots) < 3 * (count + len(piece)):
            slots = _rehash(slots, np.zeros(1 << (4 * (count + len(piece))).bit_length(), np.uint64))
        count = _insert(_words(data), bounds - bounds[0], seed, slots, _words(text), text, offsets, count, codes[done:])
        done += len(piece)
    return codes, pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(text))


def _words(data: ndarray) -> ndarray:
    """Item i is the eight bytes from byte i on."""
    return ndarray(len(data) - 7, "<u8", data, strides=1)


def _with_room(array: ndarray, size: int) -> ndarray:
    if size <= len(array):
        return array
    larger = np.empty(2 * int(size), array.dtype)
    larger[: len(array)] = array
    return larger


@inline
def _home(key: np.uint64, slots: ndarray) -> int:
    return int(np.int64(key >> _HALF)) & (len(slots) - 2)


@kernel()
def _rehash(old: ndarray, slots: ndarray) -> ndarray:
    for i in range(0, len(old), 2):
        if old[i]:
            at = _home(old[i], slots)
            while slots[at]:
                at = (at + 2) & (len(slots) - 2)
            slots[at], slots[at + 1] = old[i], old[i + 1]
    return slots


@inline
def _word(words: ndarray, at: int, left: int) -> np.uint64:
    """Eight bytes, or the `left` that remain of a string."""
    return words[np.uint64(at)] << np.uint64(64 - 8 * min(left, 8))


@inline
def _key(data: ndarray, start: int, stop: int, seed: np.uint64) -> np.uint64:
    for at in range(start, stop, 8):
        seed = (seed ^ _word(data, at, stop - at)) * _PRIME
        seed ^= seed >> _HALF
    return ((seed * _PRIME >> _HALF | _ONE) << _HALF) | np.uint64(stop - start)


@inline
def _same(one: ndarray, start: int, other: ndarray, other_start: int, length: int) -> bool:
    differ = np.uint64(0)
    for at in range(0, length, 8):
        differ |= _word(one, start + at, length - at) ^ _word(other, other_start + at, length - at)
    return not differ


@kernel()
def _insert(
    data: ndarray,
    bounds: ndarray,
    seed: np.uint64,
    slots: ndarray,
    text: ndarray,
    text_bytes: ndarray,
    offsets: ndarray,
    count: int,
    codes: ndarray,
) -> int:
    keys = np.empty(BLOCK, np.uint64)
    for first in range(0, len(bounds) - 1, BLOCK):
        rows = range(first, min(first + BLOCK, len(bounds) - 1))
        for row in rows:
            keys[row - first] = _key(data, bounds[row], bounds[row + 1], seed)
            prefetch(slots, _home(keys[row - first], slots))
        for row in rows:
            at = _home(keys[row - first], slots)
            while slots[at] and slots[at] != keys[row - first]:
                at = (at + 2) & (len(slots) - 2)
            prefetch(text_bytes, np.int64(slots[at + 1] & _LOW))
        for row in rows:
            key, start, length = keys[row - first], bounds[row], bounds[row + 1] - bounds[row]
            at = _home(key, slots)
            while slots[at] and not (
                slots[at] == key and _same(data, start, text, np.int64(slots[at + 1] & _LOW), length)
            ):
                at = (at + 2) & (len(slots) - 2)
            if not slots[at]:
                end = offsets[count]
                for i in range(0, length, 8):
                    text[end + i] = data[start + i]
                slots[at], slots[at + 1] = key, np.uint64(count) << _HALF | np.uint64(end)
                count += 1
                offsets[count] = end + length
            codes[row] = slots[at + 1] >> _HALF
    return count

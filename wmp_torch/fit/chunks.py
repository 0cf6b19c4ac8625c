"""Dense rows go through a computation a few at a time, so that its temporaries stay small."""

from collections.abc import Callable

from torch import Tensor

# The numbers in a chunk. On a CPU they stay in its cache, and elsewhere they are worth a launch.
_CPU_CHUNK = 1 << 20
_DEVICE_CHUNK = 1 << 26


def chunk_rows(x: Tensor, width: int | None = None) -> int:
    """How many rows of `x` make a chunk, where each takes `width` numbers, by default its own."""
    return max(1, (_CPU_CHUNK if x.is_cpu else _DEVICE_CHUNK) // max(width or x.shape[1], 1))


def sum_over_chunks(x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """A running sum. Small results that were kept in a list would pin the heap between the chunks' temporaries."""
    first, *others = x.split(chunk_rows(x))
    total = function(first)
    for rows in others:
        total += function(rows)
    return total


def map_dense_rows(x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """`function` of each chunk of rows, joined in place. A list of them would pin the heap between temporaries."""

    def of_rows(first: int, count: int) -> Tensor:
        return function(x.narrow_copy(0, first, count).to_dense() if x.is_sparse else x[first : first + count])

    size = chunk_rows(x)
    head = of_rows(0, min(size, len(x)))
    joined = head.new_empty(len(x), *head.shape[1:])
    joined[:size] = head
    for first in range(size, len(x), size):
        joined[first : first + size] = of_rows(first, min(size, len(x) - first))
    return joined

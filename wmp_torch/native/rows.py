"""Reductions along short rows, which torch does slowly on the CPU."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from wmp_torch.native import threads
from wmp_torch.native.jit import Kernel, kernel
from wmp_torch.native.memory import empty

# The vector exponential is many times slower where it underflows. What lies at this floor becomes 0.
_FLOOR = -80.0
_AT_FLOOR = np.float32(1.001 * np.exp(_FLOOR))


def argmax_and_softmax(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Both along the rows of contiguous `scores` without NaN, which are used up."""
    if not scores.is_cpu:
        return scores.argmax(1), scores.softmax(1)
    best = empty((len(scores),), torch.int64)
    _over_rows(_lower_to_zero, scores, best.numpy())
    _over_rows(_normalise, scores.exp_())
    return best, scores


def any_nonzero(table: Tensor) -> Tensor:
    """`table.any(1)`."""
    if not table.is_cpu:
        return table.any(1)
    found = empty((len(table),), torch.bool)
    _over_rows(_any_nonzero, table.detach().contiguous(), found.numpy())
    return found


def _over_rows(apply: Kernel, table: Tensor, *outputs: ndarray) -> None:
    threads.run(apply, threads.even_bounds(len(table), 4 * table.numel()), table.numpy(), *outputs)


@kernel()
def _lower_to_zero(start: int, stop: int, table: ndarray, best: ndarray) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        largest = table[row, 0]
        for column in range(1, table.shape[1]):
            largest = max(largest, table[row, column])
        # Counting has no branch to mispredict.
        before, searching = 0, True
        for column in range(table.shape[1]):
            searching &= table[row, column] != largest
            before += searching
            table[row, column] = max(table[row, column] - largest, np.float32(_FLOOR))
        best[row] = min(before, table.shape[1] - 1)


@kernel()
def _normalise(start: int, stop: int, table: ndarray) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        total = table[row, 0]
        for column in range(1, table.shape[1]):
            total += table[row, column]
        for column in range(table.shape[1]):
            table[row, column] = table[row, column] / total * (table[row, column] > _AT_FLOOR)


@kernel()
def _any_nonzero(start: int, stop: int, table: ndarray, out: ndarray) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        out[row] = False
        for column in range(table.shape[1]):
            if table[row, column] != 0:
                out[row] = True
                break

"""Sums over all nodes that do not depend on how the nodes are split."""

import torch
from torch import Tensor

_BLOCK = 1024


def long_product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` in float64, for [runs, a, n] and [runs, n, b].

    One float32 product over a million nodes keeps about four digits, and other digits for each number of ranks or
    threads. So only blocks are multiplied in float32.
    """
    whole = left.shape[2] // _BLOCK * _BLOCK
    product = (left[:, :, whole:] @ right[:, whole:]).double()
    for run in range(len(left) if whole else 0):
        blocks = left[run, :, :whole].unflatten(1, (-1, _BLOCK)).transpose(0, 1)
        product[run] += (blocks @ right[run, :whole].unflatten(0, (-1, _BLOCK))).sum(0, dtype=torch.float64)
    return product

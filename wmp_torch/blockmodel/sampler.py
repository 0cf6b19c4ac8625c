"""Draws a block model's edges in time linear in their number."""

import copy
import math

import numpy as np
import torch

from wmp_torch.native import memory
from wmp_torch.native.jit import kernel


def sample_graph(sizes: np.ndarray, probs: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """An edge index [2, 2m] whose second half reverses its first, and classes [n] in shuffled order."""
    n = int(sizes.sum())
    arcs = sizes @ probs @ sizes - sizes @ probs.diagonal()
    needed = 16 * (arcs + 2 * n)
    if needed > 1e8 and needed > (free := memory.available(torch.device("cpu"))):
        raise MemoryError(
            f"a sample has {n:,} nodes and about {arcs / 2:,.0f} edges, which need {needed / 1e9:,.1f} GB; "
            f"{free / 1e9:,.1f} GB are free. Is probs Q, and not n·Q?"
        )
    rng = np.random.default_rng(seed)
    members = rng.permutation(n)
    y = np.empty(n, np.int64)
    y[members] = np.repeat(np.arange(len(sizes)), sizes)
    # A dry run on the same random numbers gives the exact size, so the edges are never copied.
    count = _walk_blocks(sizes, probs, members, copy.deepcopy(rng), np.empty((2, 0), np.int64))
    edge_index = np.empty((2, 2 * count), np.int64)
    _walk_blocks(sizes, probs, members, rng, edge_index)
    edge_index[0, count:] = edge_index[1, :count]
    edge_index[1, count:] = edge_index[0, :count]
    return edge_index, y


@kernel()
def _walk_blocks(
    sizes: np.ndarray, probs: np.ndarray, members: np.ndarray, rng: np.random.Generator, out: np.ndarray
) -> int:
    """Jump from edge to edge of each block by geometric gaps. Counts the edges, and writes them if `out` has room."""
    first = np.cumsum(sizes) - sizes
    count = 0
    for i in range(len(sizes)):
        for j in range(i, len(sizes)):
            if probs[i, j] == 0 or sizes[j] == 0:
                continue
            scale = 0.0 if probs[i, j] == 1 else -1 / math.log1p(-probs[i, j])
            row, col = 0, -1
            while True:
                gap = rng.standard_exponential() * scale
                if not gap < 2.0**62:
                    break
                col += 1 + int(gap)
                if col >= sizes[j]:
                    row, col = row + col // sizes[j], col % sizes[j]
                if row >= sizes[i]:
                    break
                if i < j or row < col:
                    if out.size:
                        out[0, count], out[1, count] = members[first[i] + row], members[first[j] + col]
                    count += 1
    return count

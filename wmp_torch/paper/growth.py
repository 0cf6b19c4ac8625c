"""One more depth of a graph's trees: in torch for any device, and Numba kernels that spare the CPU a sort."""

import numpy as np
import torch
from numba import uint64
from torch import Tensor

from wmp_torch.graph import Graph
from wmp_torch.native.jit import kernel
from wmp_torch.native.simd import prefetch
from wmp_torch.paper.forest import Forest

_BLOCK = 8
_STAMPS = 2**16 - 1
_AHEAD = 16


def grow_portable(graph: Graph, forest: Forest, breadth_first: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The next depth's entries of `node`, `parent` and `tree`."""
    slots, parent = graph.arcs.slots_of(forest.node[-1])
    node = graph.col[slots].long()
    if breadth_first:
        # In an undirected graph, a neighbour that was seen before lies in one of the last two depths.
        seen = [tree * graph.num_nodes + old for tree, old in zip(forest.tree[-2:], forest.node[-2:], strict=True)]
        keys, order = torch.cat([*seen, forest.tree[-1][parent] * graph.num_nodes + node]).sort(stable=True)
        first = torch.empty_like(keys, dtype=torch.bool)
        first[order] = keys.diff(prepend=keys[:1] - 1) != 0
        keep = first[len(first) - len(node) :]
        node, parent = node[keep], parent[keep]
    elif forest.depth:
        keep = node != forest.node[-2][forest.parent[-1]][parent]
        node, parent = node[keep], parent[keep]
    return node, parent, forest.tree[-1][parent]


def grow_cpu(graph: Graph, forest: Forest, breadth_first: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The same result as `grow_portable`."""
    node, parent = _list_neighbours(graph.rowptr.numpy(), graph.col.numpy(), forest.node[-1].numpy())
    count = len(node)
    if forest.depth and breadth_first:
        levels = forest.node[-1], forest.tree[-1], forest.node[-2], forest.tree[-2]
        count = _drop_seen(node, parent, graph.num_nodes, forest.num_trees, *(level.numpy() for level in levels))
    elif forest.depth:
        count = _drop_returns(node, parent, forest.node[-2].numpy().take(forest.parent[-1].numpy()))
    tree = forest.tree[-1].numpy().take(parent[:count])
    return torch.from_numpy(node[:count]), torch.from_numpy(parent[:count]), torch.from_numpy(tree)


# Indices are cast to uint64 so that Numba leaves out its test for negative ones.
@kernel()
def _list_neighbours(rowptr: np.ndarray, col: np.ndarray, front: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every neighbour of each of `front`, and that entry's position."""
    first, degree = np.empty(len(front), np.int64), np.empty(len(front), np.int64)
    for i in range(len(front)):
        u = uint64(front[i])
        first[i], degree[i] = rowptr[u], rowptr[u + uint64(1)] - rowptr[u]
    total = degree.sum()
    node, parent = np.empty(total + _BLOCK, np.int64), np.empty(total + _BLOCK, np.int64)
    count = 0
    for i in range(len(front)):
        prefetch(col, first[min(i + _AHEAD, len(front) - 1)])
        # Copying a whole block, which the next row overwrites, spares short rows a mispredicted branch.
        if degree[i] <= _BLOCK and first[i] + _BLOCK <= len(col):
            for j in range(_BLOCK):
                node[uint64(count + j)], parent[uint64(count + j)] = col[uint64(first[i] + j)], i
        else:
            for j in range(degree[i]):
                node[uint64(count + j)], parent[uint64(count + j)] = col[uint64(first[i] + j)], i
        count += degree[i]
    return node[:total], parent[:total]


@kernel()
def _drop_returns(node: np.ndarray, parent: np.ndarray, came_from: np.ndarray) -> int:
    count = 0
    for i in range(len(node)):
        v, above = node[i], parent[i]
        node[uint64(count)], parent[uint64(count)] = v, above
        count += v != came_from[uint64(above)]
    return count


@kernel()
def _drop_seen(node: np.ndarray, parent: np.ndarray, n: int, num_trees: int, *levels: np.ndarray) -> int:
    """Move each tree's first visits to the start of `node` and `parent`, and count them."""
    front, front_tree, back, back_tree = levels
    trees = np.arange(num_trees + 1)
    front_start, back_start = np.searchsorted(front_tree, trees), np.searchsorted(back_tree, trees)
    start = np.searchsorted(parent, front_start)
    stamps, count = np.zeros(n, np.uint16), 0
    for t in range(num_trees):
        stamp = t % _STAMPS + 1
        if t and stamp == 1:
            stamps[:] = 0
        for i in range(front_start[t], front_start[t + 1]):
            stamps[uint64(front[uint64(i)])] = stamp
        for i in range(back_start[t], back_start[t + 1]):
            stamps[uint64(back[uint64(i)])] = stamp
        for i in range(start[t], start[t + 1]):
            v = node[uint64(i)]
            node[uint64(count)], parent[uint64(count)] = v, parent[uint64(i)]
            count += stamps[uint64(v)] != stamp
            stamps[uint64(v)] = stamp
    return count

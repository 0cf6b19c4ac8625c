"""Connected components, on the graph's device."""

import torch
from numpy import ndarray
from torch import Tensor

from wmp_torch.graph.arcs import Arcs
from wmp_torch.native.jit import inline, kernel


def components(arcs: Arcs) -> tuple[Tensor, int]:
    """[n] int32 components, numbered in the order of their smallest nodes, and how many there are."""
    nodes = torch.arange(arcs.num_rows, dtype=torch.int32, device=arcs.col.device)
    if not len(arcs.col):
        return nodes, len(nodes)
    # Two arcs a node find most of a giant component, and then its other arcs need no look (Afforest).
    root, linked = nodes.clone(), arcs.rowptr.diff() > 0
    for slot in (arcs.rowptr[:-1], arcs.rowptr[1:] - 1):
        root = join(root, nodes, torch.where(linked, arcs.col[slot.clamp(0, len(arcs.col) - 1)], nodes))
    giant = root[:: len(root) // 1024 + 1].mode().values
    rest = ((root != giant) & linked).nonzero()[:, 0]
    slots, which = arcs.slots_of(rest)
    root = join(root, rest[which].int(), arcs.col[slots])
    number = (root == nodes).cumsum(0, dtype=torch.int32)
    return number.index_select(0, root) - 1, int(number[-1])


def join(root: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """Unite the sets of `left` and `right`. `root` maps a node to its set's smallest node, and is used up."""
    if root.device.type != "cpu":
        return join_portable(root, left, right)
    _union_find(root.numpy(), left.numpy(), right.numpy())
    return root


def join_portable(root: Tensor, left: Tensor, right: Tensor) -> Tensor:
    while True:
        left, right = root[left], root[right]
        apart = (left != right).nonzero()[:, 0]
        if not len(apart):
            return root
        left, right = left[apart], right[apart]
        root.scatter_reduce_(0, torch.maximum(left, right).long(), torch.minimum(left, right), "amin")
        while not torch.equal(root, above := root[root]):
            root = above[above[above[above]]]


@inline
def _find(parent: ndarray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel()
def _union_find(parent: ndarray, left: ndarray, right: ndarray) -> None:
    for pair in range(len(left)):
        one, other = _find(parent, left[pair]), _find(parent, right[pair])
        parent[max(one, other)] = min(one, other)
    for node in range(len(parent)):
        parent[node] = parent[parent[node]]

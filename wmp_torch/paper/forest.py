"""A batch of rooted trees, as flat tensors for each depth."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from wmp_torch.graph.formats import as_tensor
from wmp_torch.paper._checks import Device


@dataclass(frozen=True, repr=False)
class Forest:
    """Rooted trees of one depth t. Each list has t + 1 int64 tensors, with an entry for each vertex at that depth.

    Attributes:
        node: the vertex's id, under which its label is looked up. In trees of a graph it is the graph's node.
        parent: the position of its parent, one depth up; -1 for a root.
        tree: the position of its root.
    """

    node: list[Tensor]
    parent: list[Tensor]
    tree: list[Tensor]

    @classmethod
    def from_parents(cls, num_trees: int, parents: Sequence[Any], device: Device = None) -> "Forest":
        """From the parents' positions for depths 1..t. Vertices get the ids 0, 1, ..., depth by depth."""
        levels = [as_tensor(level, "parents").to(device) for level in parents]
        tree = [torch.arange(num_trees, device=levels[0].device if levels else device)]
        parent = [torch.full_like(tree[0], -1)]
        for depth, level in enumerate(levels, 1):
            above = len(tree[-1])
            if level.ndim != 1 or (
                len(level) and (level.is_floating_point() or level.min() < 0 or level.max() >= above)
            ):
                raise ValueError(f"the parents of depth {depth} must be a vector of integers in 0..{above - 1}")
            parent.append(level.long())
            tree.append(tree[-1][parent[-1]])
        sizes = [len(level) for level in tree]
        return cls(list(torch.arange(sum(sizes), device=tree[0].device).split(sizes)), parent, tree)

    @property
    def depth(self) -> int:
        return len(self.node) - 1

    @property
    def num_trees(self) -> int:
        return self.node[0].numel()

    @property
    def sizes(self) -> list[int]:
        """The number of vertices at each depth."""
        return [level.numel() for level in self.node]

    @property
    def device(self) -> torch.device:
        return self.node[0].device

    @property
    def edge_index(self) -> Tensor:
        """[2, m] one arc from each parent to each child, in the ids of `renumbered()`."""
        start = [0, *accumulate(self.sizes)]
        parents = torch.cat([level + start[max(d - 1, 0)] for d, level in enumerate(self.parent)])
        return torch.stack([parents, torch.arange(start[-1], device=self.device)])[:, self.num_trees :]

    def renumbered(self) -> "Forest":
        """The same trees, with an id of its own for each vertex."""
        return Forest.from_parents(self.num_trees, self.parent[1:], self.device)

    def truncated(self, depth: int) -> "Forest":
        """The same trees, down to `depth` only."""
        if not 0 <= depth <= self.depth:
            raise ValueError(f"depth must be in 0..{self.depth}, the depth of these trees, got {depth}")
        return Forest(self.node[: depth + 1], self.parent[: depth + 1], self.tree[: depth + 1])

    def to(self, device: Device) -> "Forest":
        return Forest(*([level.to(device) for level in part] for part in (self.node, self.parent, self.tree)))

    def sum_children(self, values: Tensor, depth: int) -> Tensor:
        """From values on the vertices at `depth`, their sums for each vertex one depth up."""
        return sum_by(values, self.parent[depth], self.node[depth - 1].numel())

    def sum_trees(self, values: Tensor, depth: int) -> Tensor:
        """From values on the vertices at `depth`, their sums for each tree."""
        # Long runs of additions to one place are slow, so shorten them first.
        for _ in range(min(depth, 2)):
            values, depth = self.sum_children(values, depth), depth - 1
        return sum_by(values, self.tree[depth], self.num_trees) if depth else values

    def check_labels(self, labels: Tensor) -> None:
        needed = 1 + max((int(level.max()) for level in self.node if len(level)), default=-1)
        if len(labels) < needed:
            raise ValueError(f"the trees hold ids up to {needed - 1}, but there are {len(labels)} labels")

    def __repr__(self) -> str:
        return f"Forest(num_trees={self.num_trees}, depth={self.depth}, vertices={sum(self.sizes)})"


def sum_by(values: Tensor, index: Tensor, size: int) -> Tensor:
    total = values.new_zeros((size, *values.shape[1:]))
    return total.scatter_add_(0, index, values) if values.ndim == 1 else total.index_add_(0, index, values)

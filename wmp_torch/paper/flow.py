"""Unit flows on trees and their energy (Definitions 1 to 3)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from wmp_torch.graph.formats import as_tensor
from wmp_torch.native.settings import plain_settings
from wmp_torch.paper._checks import check_range
from wmp_torch.paper.forest import Forest

# Stands in for the 0 of a branch that ends early.
_TINY = 1e-300


@dataclass(frozen=True, eq=False, repr=False)
class Flow:
    """A unit flow on each tree of a forest, in float64. A tree with nowhere to send it has 0 throughout.

    Attributes:
        values: i(v) for the vertices at each depth.
    """

    forest: Forest
    values: list[Tensor]

    @property
    def leaves(self) -> Tensor:
        """i(u) for the vertices at depth t."""
        return self.values[-1]

    def energy(self, theta: Tensor | float) -> Tensor:
        """[trees] Σ i(v)² r^|v| at r = θ⁻², without the root's term; ∞ for a tree with no flow."""
        return self.energy_by_depth(theta).sum(0)

    def energy_by_depth(self, theta: Tensor | float) -> Tensor:
        """[t + 1, trees] the terms of `energy`. The first row is 0, or ∞ for a tree with no flow."""
        resistance = _squared(theta, self.forest).reciprocal()
        terms = [torch.zeros_like(self.values[0]).where(self.values[0] != 0, math.inf)]
        for depth, level in enumerate(self.values[1:], 1):
            terms.append(self.forest.sum_trees(level * level, depth) * resistance**depth)
        return torch.stack(terms)


@plain_settings
def min_energy_flow(forest: Forest, theta: Tensor | float, ground: Tensor | None = None) -> Flow:
    """The unit flow i* of least energy at r = θ⁻². It is differentiable in θ.

    Args:
        ground: booleans by id. The flow ends at the first such vertex on each branch, and not at depth t.
    """
    theta2 = _squared(theta, forest)
    return _split(forest, ground, theta2, lambda total: theta2 * total / (1 + total))


@plain_settings
def uniform_flow(forest: Forest, ground: Tensor | None = None) -> Flow:
    """The unit flow that gives every leaf, or every `ground` vertex that it reaches, the same amount."""
    return _split(forest, ground, torch.ones((), dtype=torch.float64, device=forest.device), lambda total: total)


@plain_settings
def unit_flow(forest: Forest, weights: Any) -> Flow:
    """The unit flow that is proportional to `weights` on each tree's vertices at depth t (Theorem 10)."""
    values = [torch.as_tensor(weights, dtype=torch.float64, device=forest.device)]
    if values[0].shape != forest.node[-1].shape or not values[0].isfinite().all():
        raise ValueError(
            f"weights must be {forest.sizes[-1]} finite numbers, one for each leaf, got shape {list(values[0].shape)}"
        )
    for depth in range(forest.depth, 0, -1):
        values.insert(0, forest.sum_children(values[0], depth))
    cancelled = (values[0] == 0) & (forest.sum_trees(values[-1].abs(), forest.depth) > 0)
    if cancelled.any():
        raise ValueError(f"the weights of tree {int(cancelled.nonzero()[0])} add up to 0, so no unit flow has them")
    return Flow(forest, [level / _nonzero(values[0])[tree] for level, tree in zip(values, forest.tree, strict=True)])


@plain_settings
def branching_number(forest: Forest) -> Tensor:
    """[trees] an estimate of sup{r : E*(r) < ∞} from trees of finite depth; 0 for a tree that ends before depth t.

    Below the branching number E* converges with depth, and above it E* grows ever faster. The estimate is the r
    at which the last third of the depths adds as much energy as the third before. On a regular tree it is exact.
    """
    if forest.depth < 2:
        raise ValueError(f"the branching number needs trees of depth 2 or more, got {forest.depth}")
    stride = max(forest.depth // 3, 1)
    leaves = forest.sum_trees(torch.ones_like(forest.node[-1], dtype=torch.float64), forest.depth)
    low, high = torch.zeros_like(leaves), (1 + leaves).log()
    for _ in range(30):
        middle = (low + high) / 2
        far, mid, near = (_least_energy(forest.truncated(forest.depth - i * stride), middle.exp()) for i in range(3))
        converges = far - mid < mid - near
        low, high = middle.where(converges, low), high.where(converges, middle)
    return ((low + high) / 2).exp() * (leaves > 0)


def _least_energy(forest: Forest, resistance: Tensor) -> Tensor:
    """E* with a resistance level for each tree."""
    below = torch.zeros_like(forest.node[-1], dtype=torch.float64)
    for depth in range(forest.depth, 0, -1):
        below = resistance[forest.tree[depth - 1]] / forest.sum_children(1 / (1 + below), depth)
    return below


def _split(forest: Forest, ground: Tensor | None, at_end: Tensor, passed_up: Callable[[Tensor], Tensor]) -> Flow:
    """Going up, each vertex offers c and its parent sums C. Going down, a child takes the share c/C."""
    if ground is not None:
        ground = as_tensor(ground, "ground").to(forest.device)
        if ground.dtype != torch.bool or ground.ndim != 1:
            raise ValueError(f"ground must be a vector of booleans, got {ground.dtype} of shape {list(ground.shape)}")
        forest.check_labels(ground)
    ends = [None if ground is None else ground.index_select(0, level) for level in forest.node]
    offers, totals = [at_end.expand(forest.sizes[-1]) if ends[-1] is None else at_end * ends[-1]], []
    for depth in range(forest.depth, 0, -1):
        totals.append(forest.sum_children(offers[-1], depth))
        offer, end = passed_up(totals[-1]), ends[depth - 1]
        offers.append(offer if end is None else at_end.where(end, offer))
    values = [(offers.pop() > 0).double()]
    for parent, end in zip(forest.parent[1:], ends, strict=False):
        per_offer = (values[-1] if end is None else values[-1] * ~end) / totals.pop().clamp(min=_TINY)
        values.append(per_offer.index_select(0, parent) * offers.pop())
    return Flow(forest, values)


def _nonzero(divisor: Tensor) -> Tensor:
    return divisor.masked_fill(divisor == 0, 1)


def _squared(theta: Tensor | float, forest: Forest) -> Tensor:
    theta = torch.as_tensor(theta, dtype=torch.float64, device=forest.device)
    if theta.ndim or not 0 < theta.abs() <= 1:
        raise ValueError(f"theta must be one number with 0 < |theta| <= 1, got {theta.tolist()}")
    check_range(theta.item(), forest.depth)
    return theta**2

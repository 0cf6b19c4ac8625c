"""How conductances and currents are packed into one row of floats.

A row is a sequence of groups of 2, 4, 8 or 16 lanes. A group's first lane is a conductance, and its other lanes are
currents that share it. So one vector formula serves a planted K, a general K and any number of runs side by side.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_GROUPS = (16, 8, 4, 2)
# Directions whose |θ| differ by no more than this share a conductance.
SAME_THETA = 1e-7


class Lanes(NamedTuple):
    """The coefficients of a step.

    Attributes:
        gain: [width] θ² in conductance lanes and θ in current lanes.
        loss: [width] 1 − θ².
        group: lanes in a group.
    """

    gain: Tensor
    loss: Tensor
    group: int


class Corrections(NamedTuple):
    """What turns a node's sums into its next totals.

    Attributes:
        own: [rows] int32, each node's row of `evidence`.
        evidence: [any, width] p and p·z.
        region: [rows] int32, each node's row of `gate`.
        gate: [any, width] 1 where a run centres that region, else 0.
        current: [width] 1 in current lanes, else 0.
        strength: [width] the share of the mean that centring removes; 0 outside current lanes.
        reach: [width] 1 / the saturation limit; 0 outside current lanes.
        group, span: lanes in a group, and in a run.
    """

    own: Tensor
    evidence: Tensor
    region: Tensor
    gate: Tensor
    current: Tensor
    strength: Tensor
    reach: Tensor
    group: int
    span: int


def padded(lanes: int) -> int:
    """A power of two up to 16, and from there a multiple of 16: rows never straddle a cache line needlessly."""
    return max(2, 1 << (lanes - 1).bit_length()) if lanes <= 16 else -(-lanes // 16) * 16


def leaders(table: Tensor, group: int) -> Tensor:
    """Each lane takes the first lane of its group."""
    groups = table.unflatten(-1, (-1, group))
    return groups[..., :1].expand_as(groups).flatten(-2)


@dataclass(frozen=True, eq=False)
class Layout:
    """The lanes of some runs, each with the same directions.

    Attributes:
        group, span, width: lanes in a group, in a run and in a row.
        current_lane, conductance_lane: [runs, directions], where H and C lie.
        origin: [width], each lane's place among all conductances, then all currents, then one zero.
    """

    group: int
    span: int
    width: int
    current_lane: Tensor
    conductance_lane: Tensor
    origin: Tensor

    @staticmethod
    def for_theta(theta: np.ndarray) -> "Layout":
        """For θ [runs, directions]. Neighbouring directions share a conductance if every run gives them one |θ|."""
        breaks = np.flatnonzero((abs(np.diff(abs(theta))) > SAME_THETA).any(0)) + 1
        return Layout.for_blocks(np.diff([0, *breaks, theta.shape[1]]).tolist(), len(theta))

    @staticmethod
    def for_blocks(sizes: Sequence[int], runs: int = 1) -> "Layout":
        """The narrowest layout in which each block of `sizes` directions may share conductances."""
        return _narrowest(tuple(sizes), runs)

    def pack(self, conductance: Tensor, current: Tensor) -> Tensor:
        """[..., width] from two tensors that broadcast to [..., runs, directions]. Spare lanes are 0."""
        conductance, current, _ = torch.broadcast_tensors(conductance, current, self.current_lane)
        spare = current.new_zeros(*current.shape[:-2], 1)
        values = torch.cat([conductance.flatten(-2), current.flatten(-2), spare], dim=-1)
        return values[..., self.origin.to(values.device)]

    def unpack(self, table: Tensor) -> tuple[Tensor, Tensor]:
        """H and C, each [..., runs, directions]."""
        return table[..., self.current_lane.to(table.device)], table[..., self.conductance_lane.to(table.device)]

    def lanes(self, theta: Tensor) -> Lanes:
        squared = theta * theta
        return Lanes(self.pack(squared, theta), self.pack(1 - squared, 1 - squared), self.group)


@lru_cache(maxsize=256)
@torch.inference_mode(False)
def _narrowest(sizes: tuple[int, ...], runs: int) -> Layout:
    def span_for(group: int) -> int:
        return padded(group * sum(-(-size // (group - 1)) for size in sizes))

    group = min(_GROUPS, key=span_for)
    span, width = span_for(group), padded(runs * span_for(group))
    lanes: list[int] = []
    for size in sizes:
        start = (lanes[-1] // group + 1) * group if lanes else 0
        lanes += [start + place // (group - 1) * group + place % (group - 1) + 1 for place in range(size)]
    current = np.arange(runs)[:, None] * span + np.array(lanes)
    origin = np.full(width, 2 * current.size)
    opens_group = np.flatnonzero(current % group == 1)
    origin[current.ravel()[opens_group] - 1] = opens_group
    origin[current.ravel()] = current.size + np.arange(current.size)
    return Layout(group, span, width, *map(torch.from_numpy, (current, current - current % group, origin)))

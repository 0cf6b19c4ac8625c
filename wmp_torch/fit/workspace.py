"""The fit's one way to the graph: passes over its arcs, sums over the ranks, and transfers to and from the host."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.engine import frontier, plain
from wmp_torch.engine.backends.damping import Damping
from wmp_torch.engine.submatrix import Submatrix
from wmp_torch.fit.learned import Learned
from wmp_torch.graph import Arcs, Graph
from wmp_torch.graph.edge_types import Relation

DRAW_RANGE = 2**53


class Request(NamedTuple):
    """The rows of a `table` [..., n, columns] that belong to some `nodes`, whichever ranks own them."""

    table: Tensor
    nodes: np.ndarray


@dataclass(frozen=True)
class Workspace:
    """On a cluster most methods are collectives: all ranks call them in one order, and get the same from the host."""

    graph: Graph
    backend: str = "auto"
    seed: int = 0
    learned: Learned = field(default_factory=Learned)

    def within(self, name: str) -> "Workspace":
        """For a part of the fit that has names of its own for what it learns."""
        return replace(self, learned=self.learned.within(name))

    # Passes over the arcs

    def neighbour_sum(self, values: Tensor, arcs: Arcs | None = None) -> Tensor:
        return plain.neighbour_sum(self.graph, values, self.backend, arcs)

    def diffuse(self, own: Tensor, gain: Tensor, steps: int, loop: float = 0.0) -> Tensor:
        return plain.diffuse(self.graph, own, gain, steps, self.backend, loop)

    def walk(self, start: Tensor, gain: Tensor, loop: float = 0.0) -> Iterator[Tensor]:
        return plain.walk(self.graph, start, gain, self.backend, loop)

    def flow(self, damping: Damping) -> plain.PlainFlow:
        """Of one run."""
        return plain.PlainFlow(self.graph, damping, 1, self.backend)

    def propagate(self, damping: Damping, runs: int, readings: Sequence[tuple[int, Tensor]], steps: int = 0) -> Tensor:
        """For so many `steps`, or else up to the last of the `readings`."""
        return plain.propagate(self.graph, damping, runs, steps or readings[-1][0], self.backend, readings)

    def extend(self, reading: Tensor, reached: Tensor, damping: Damping) -> None:
        frontier.extend_reading(self.graph, reading, reached, damping, self.backend)

    def submatrix(self, relation: Relation, rows: Tensor, loop: float) -> Submatrix:
        return Submatrix(self.graph, relation, rows, loop, self.backend)

    # Sums over the ranks

    def total(self, values: Tensor) -> Tensor:
        """Stays on the device, and does not wait for it."""
        return self.graph.total(values)

    def host_total(self, values: Tensor | np.ndarray) -> np.ndarray:
        return self.graph.total(torch.as_tensor(values)).cpu().numpy()

    def host_gather(self, values: Tensor | np.ndarray) -> np.ndarray:
        """All ranks' rows, in the order of the ranks."""
        return self.graph.gather(torch.as_tensor(values)).cpu().numpy()

    # Transfers

    def tensor(self, values: np.ndarray | Tensor, dtype: torch.dtype | None = None) -> Tensor:
        return torch.as_tensor(values).to(self.graph.device, dtype, non_blocking=True)

    def to_host(self, values: Tensor) -> np.ndarray:
        """This rank's own."""
        return values.cpu().numpy()

    def owned(self, nodes: np.ndarray) -> tuple[Tensor, Tensor]:
        return self.graph.owned(nodes)

    def read(self, *requests: Request) -> list[np.ndarray]:
        """In one transfer. The tables have one type."""
        if self.graph.device.type == "cpu" and self.graph.is_whole:
            return [_take(table.numpy(), nodes) for table, nodes in requests]
        parts = []
        for table, nodes in requests:
            rows, places = self.owned(nodes)
            parts.append(self._placed(table.index_select(-2, rows), places, len(nodes)))
        flat = self.host_total(torch.cat([part.flatten() for part in parts]))
        pieces = np.split(flat, np.cumsum([part.numel() for part in parts])[:-1])
        return [piece.reshape(part.shape) for piece, part in zip(pieces, parts, strict=True)]

    def collect(self, values: Tensor, places: Tensor, count: int) -> np.ndarray:
        """[..., count, columns], from each rank's `values` of the `places` that `owned` gave it."""
        return self.host_total(self._placed(values, places, count))

    def _placed(self, values: Tensor, places: Tensor, count: int) -> Tensor:
        if len(places) == count:
            return values
        return values.new_zeros(*values.shape[:-2], count, values.shape[-1]).index_copy_(-2, places, values)

    # Draws

    def draw[Integers: (np.ndarray, Tensor)](self, rows: Integers, stream: int = 0) -> Integers:
        """An integer below `DRAW_RANGE` for each row, from its node's id alone, so that ranks and devices agree."""
        offset = self.graph.first_node + ((self.seed + stream) * 0x9E3779B1 + 0x7F4A7C15) % 2**61
        state = (rows + offset) * -0x61C8864680B583EB
        for multiplier in (-0x40A7B892E31B1A47, -0x6B2FB644ECCEEE15):
            state = (state ^ (state >> 29 & 2**35 - 1)) * multiplier
        return state >> 11 & DRAW_RANGE - 1


def _take(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`take` is several times faster than an index, but copies a table that is not contiguous."""
    return table.take(rows, axis=-2) if table.flags.c_contiguous else table[..., rows, :]

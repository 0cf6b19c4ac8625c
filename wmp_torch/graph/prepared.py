"""A graph that is checked and sorted once, for many calls."""

import copy
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from wmp_torch.graph.arcs import Arcs
from wmp_torch.graph.components import components
from wmp_torch.graph.formats import read_arcs
from wmp_torch.graph.merge import Merged, merge
from wmp_torch.native import memory

# What a node costs in `rowptr` and the arrays that go with it.
_BYTES_PER_NODE = 64


class Graph:
    """An undirected graph as compressed rows, built in linear time on the input's device.

    An arc in either direction is an edge. Loops are dropped and repeats merged. With weights, repeats in one
    direction add up, the larger direction counts, and messages are multiplied by 2w / (w + median w).

    Args:
        graph: an edge index [2, m], a SciPy or torch sparse matrix, a PyG `Data`, or a networkx graph
            whose nodes are 0 to n−1.
        num_nodes: by default what the input states, or else the largest id plus one.
        edge_weight: [m], in place of any weights that the input holds.
        device: where to build and keep it, if not on the input's device.

    Attributes:
        rowptr, col: as in `Arcs`.
        weight: [arcs] float32 multipliers, or None where all weights are equal.
        given: [2, arcs], the input's own weights or flags for u→v and for v→u; None if all are 1.
        loops, zeros, repeats, one_way: how many arcs were dropped, merged, or came without their reverse.
    """

    def __init__(
        self, graph: Any, num_nodes: int | None = None, edge_weight: Any = None, *, device: Any = None
    ) -> None:
        source, target, weight, size = read_arcs(graph, num_nodes, edge_weight)
        assert size is not None
        device = source.device if device is None else torch.device(device)
        if size * _BYTES_PER_NODE > 1 << 30 and size * _BYTES_PER_NODE > memory.available(device):
            raise MemoryError(
                f"node ids up to {size - 1} need {size * _BYTES_PER_NODE / 1e9:.1f} GB, more than is free; "
                "number the nodes 0 to n-1, or use wmp.classify_table"
            )
        self._adopt(merge(source.to(device), target.to(device), None if weight is None else weight.to(device), size))

    def _adopt(self, merged: Merged) -> None:
        self.rowptr, self.col, given, self.loops, self.zeros, self.repeats, self.one_way = merged
        self.given: Tensor | None = given
        self.weight: Tensor | None = None
        if given.dtype != torch.uint8:
            strength = torch.maximum(given[0], given[1]).clamp_(max=torch.finfo(given.dtype).max)
            low, high = self._extremes(strength)
            if low < high:
                self.weight = (2 / (1 + self._median(strength) / strength)).float()
            elif low == 1 and not self.one_way and torch.equal(given[0], given[1]):
                self.given = None
        elif not self.one_way:
            self.given = None

    @property
    def num_nodes(self) -> int:
        return self.rowptr.shape[0] - 1

    @property
    def num_arcs(self) -> int:
        """Two for each edge."""
        return self.col.shape[0]

    @property
    def device(self) -> torch.device:
        return self.col.device

    @property
    def arcs(self) -> Arcs:
        return Arcs(self.rowptr, self.col, self.weight, self.weight)

    @property
    def degree(self) -> Tensor:
        """[n] int64 numbers of neighbours."""
        return self.rowptr.diff()

    @cached_property
    def components(self) -> tuple[Tensor, int]:
        """[n] int32 connected components, and how many there are."""
        return components(self.arcs)

    def voiced(self, voice: Tensor) -> Arcs:
        """The arcs, with every message that leaves a node multiplied by its `voice` [n]."""
        table = voice.new_empty(self.table_rows, 1)
        table[: self.num_nodes, 0] = voice
        self.exchange(table)
        inward, outward = (memory.empty((self.num_arcs,), voice.dtype, self.device) for _ in range(2))
        torch.index_select(table[:, 0], 0, self.col, out=inward)
        torch.index_select(voice, 0, self.arcs.slot_rows(), out=outward)
        if self.weight is not None:
            inward, outward = inward.mul_(self.weight), outward.mul_(self.weight)
        return Arcs(self.rowptr, self.col, inward, outward)

    def to(self, device: torch.device | str) -> Self:
        """This graph on another device."""
        if self.col.new_empty(0, device=device).device == self.device:
            return self
        moved = copy.copy(self)
        vars(moved).pop("components", None)
        vars(moved).update({name: value.to(device) for name, value in vars(moved).items() if torch.is_tensor(value)})
        return moved

    def with_nodes(self, num_nodes: int) -> Self:
        """This graph with nodes that have no edges added at the end, up to `num_nodes`."""
        if num_nodes == self.num_nodes:
            return self
        grown = copy.copy(self)
        vars(grown).pop("components", None)
        grown.rowptr = torch.cat([self.rowptr, self.rowptr[-1:].expand(num_nodes - self.num_nodes)])
        return grown

    def __repr__(self) -> str:
        kind = "edges" if self.weight is None else "weighted edges"
        return f"Graph({self.all_nodes:,} nodes, {self.all_arcs // 2:,} {kind}, {self.device})"

    # The engine and the fit reach other nodes only through what follows. Here the graph is whole, and these are
    # trivial; one rank's part of a graph overrides them.

    first_node = 0

    @property
    def all_nodes(self) -> int:
        return self.num_nodes

    @property
    def all_arcs(self) -> int:
        return self.num_arcs

    @property
    def table_rows(self) -> int:
        """How many rows `col` can point to: the nodes owned, then their neighbours elsewhere."""
        return self.num_nodes

    def exchange(self, table: Tensor) -> None:
        """Fill, in place, the rows of a [table_rows, width] table that other ranks own."""

    def deliver(self, rows: Tensor, payload: Tensor) -> tuple[Tensor, Tensor]:
        """Send each row of `payload` to the owner of a table row. Returns the owned rows and payloads that arrive."""
        return rows, payload

    def total(self, values: Tensor) -> Tensor:
        """The sum over ranks."""
        return values

    def gather(self, values: Tensor) -> Tensor:
        """The ranks' rows, joined in node order."""
        return values

    def _extremes(self, values: Tensor) -> list[float]:
        return torch.stack(torch.aminmax(values)).tolist() if len(values) else [1, 1]

    def _median(self, values: Tensor) -> float:
        return float(values.median()) / 2 - float(values.neg().median()) / 2

"""A graph that is checked and sorted once, for many calls."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from wmp_torch.graph.arcs import Arcs
from wmp_torch.graph.components import components
from wmp_torch.graph.edge_types import (
    MAX_TYPE,
    MOST_TYPES,
    Relation,
    TypeNames,
    commonest_first,
    places_in_order,
    read_types,
    renumbered,
    typed_slots,
)
from wmp_torch.graph.formats import is_library_graph, read_arcs
from wmp_torch.graph.merge import Merged, merge
from wmp_torch.native import memory
from wmp_torch.native.settings import plain_settings

# What a node costs in `rowptr` and the arrays that go with it.
_BYTES_PER_NODE = 64


class Graph:
    """An undirected graph as compressed rows, built in linear time on the input's device.

    An arc in either direction is an edge. Loops are dropped and repeats merged. With weights, repeats in one
    direction add up, and the larger direction counts.

    Args:
        graph: an edge index [2, m], a square matrix, a PyG `Data`, an igraph graph, or a networkx graph
            whose nodes are 0 to n−1.
        num_nodes: by default what the input states, or else the largest id plus one.
        edge_weight: [m], in place of any weights that the input holds.
        directed, edge_type, node_type: as for `classify`.
        device: where to build and keep it, if not on the input's device.

    Attributes:
        rowptr, col: as in `Arcs`.
        weight: [arcs] float32, each weight over the geometric mean of the heaviest at its two ends, so at most 1.
            None where all weights are equal.
        given: [2, arcs], the input's own weights or flags for u→v and for v→u; None if all are 1.
        loops, zeros, repeats, one_way: how many arcs were dropped, merged, or came without their reverse.
    """

    directed, says_directed = False, False
    node_type: Tensor | None = None
    type_names = TypeNames()
    has_edge_types = False
    _typed: Tensor | None = None
    _relation_numbers: Sequence[int] | None = None
    _trust = 1.0

    @plain_settings
    def __init__(
        self,
        graph: Any,
        num_nodes: int | None = None,
        edge_weight: Any = None,
        *,
        directed: bool = False,
        edge_type: Any = None,
        node_type: Any = None,
        device: Any = None,
    ) -> None:
        node_type = None if node_type is None else read_types(node_type, "node_type", num_nodes, "node")
        source, target, weight, size, listed = read_arcs(
            graph, num_nodes if node_type is None else len(node_type), edge_weight
        )
        edge_type = None if edge_type is None else read_types(edge_type, "edge_type", listed, "edge")
        self.says_directed = is_library_graph(graph) and graph.is_directed()
        if directed and listed < len(source):
            raise ValueError(
                "directed is True, but the graph is undirected: pass a DiGraph, or a directed igraph graph"
            )
        assert size is not None
        device = source.device if device is None else torch.device(device)
        if size * _BYTES_PER_NODE > 1 << 30 and size * _BYTES_PER_NODE > memory.available(device):
            raise MemoryError(
                f"node ids up to {size - 1} need {size * _BYTES_PER_NODE / 1e9:.1f} GB, more than is free; "
                "number the nodes 0 to n-1, or use wmp.classify_table"
            )
        self._adopt(merge(source.to(device), target.to(device), None if weight is None else weight.to(device), size))
        self._weigh()
        self.node_type = None if node_type is None else node_type.to(device)
        if directed or edge_type is not None:
            parts = source[:listed], target[:listed], None if weight is None else weight[:listed], edge_type
            self._relate(*(None if part is None else part.to(device) for part in parts), directed=directed)

    def _relate(self, source: Any, target: Any, weight: Any, edge_type: Any, *, directed: bool) -> None:
        """While `col` holds node ids."""
        kept = slice(None) if weight is None else weight > 0
        kind = torch.zeros_like(source, dtype=torch.int64)
        self.edge_order = (0,)
        if edge_type is not None:
            # An arc between two ranks is counted where its target lies.
            mine = (target >= self.first_node) & (target < self.first_node + self.num_nodes)
            self.edge_order = self._order_of(edge_type[mine])
            kind = places_in_order(edge_type, self.edge_order)
            self.has_edge_types = True
        self.directed = bool(directed)
        self._typed = typed_slots(self.arcs, self.first_node, source[kept], target[kept], kind[kept], directed)

    def _order_of(self, types: Tensor) -> tuple[int, ...]:
        return commonest_first(self.total(types.bincount(minlength=MAX_TYPE + 1)))

    @cached_property
    def node_order(self) -> tuple[int, ...]:
        """The types of node, the commonest first."""
        return () if self.node_type is None else self._order_of(self.node_type)

    @cached_property
    def edge_order(self) -> tuple[int, ...]:
        """The types of edge, the commonest first. Where none is given, the kinds of its ends make an edge's type."""
        return () if self.node_type is None else self._order_of(self._types_by_ends())

    @property
    def node_kind(self) -> Tensor:
        """[n], the place of each node's type in `node_order`, with the rare ones as one."""
        assert self.node_type is not None
        return places_in_order(self.node_type, self.node_order).clamp_(max=MOST_TYPES - 1)

    @property
    def is_typed_by_ends(self) -> bool:
        return self._typed is None and self.node_type is not None

    def _types_by_ends(self) -> Tensor:
        theirs, ours = self._at_both_ends(self.node_kind)
        return torch.minimum(theirs, ours) << 8 | torch.maximum(theirs, ours)

    def with_node_order(self, order: tuple[int, ...]) -> Self:
        """With the types of node in another graph's `order`. It holds all of this one's, and −1 for any other."""
        other = self._copy()
        other.node_order = order
        if self.is_typed_by_ends:
            vars(other).pop("edge_order", None)
        return other

    def with_edge_order(self, order: tuple[int, ...], relation_numbers: Sequence[int]) -> Self:
        """The same for the types of edge. It then has that graph's relations, of which some may be empty."""
        other = self._copy()
        other.edge_order = order
        other._relation_numbers = relation_numbers
        if self._typed is not None:
            numbers = places_in_order(self._typed.new_tensor(self.edge_order), order)
            other._typed = renumbered(self._typed, numbers, self.directed)
        elif not self.num_arcs:
            other._typed = self.rowptr.new_zeros(0, dtype=torch.int64)
        return other

    @property
    def relation_numbers(self) -> list[int]:
        return list(self._slots_by_relation())

    @cached_property
    def relations(self) -> list[Relation]:
        """One for each type of edge, or two if it is directed. Without those, the types of its ends give one."""
        arcs = {relation: self.arcs.among(slots) for relation, slots in self._slots_by_relation().items()}
        return [Relation(arcs[relation], arcs[relation ^ self.directed]) for relation in arcs]

    @property
    def type_count(self) -> int:
        return len(self.relations) >> self.directed

    @cached_property
    def by_type(self) -> list[Self]:
        """For each type of edge, the graph of those edges alone, without direction or types."""
        slots = list(self._slots_by_relation().values())
        if self.directed:
            slots = [torch.cat(both).unique() for both in zip(slots[::2], slots[1::2], strict=True)]
        return [self._among(part) for part in slots]

    @cached_property
    def untyped(self) -> Self:
        """This graph without direction or types of edge."""
        return self._copy_without_relations()

    def _slots_by_relation(self) -> dict[int, Tensor]:
        if (keys := self._typed) is None:
            if self.node_type is None:
                return {}
            kind = places_in_order(self._types_by_ends(), self.edge_order)
            keys = (kind << 40 | torch.arange(self.num_arcs, device=self.device)).sort().values
        if len(self.edge_order) > MOST_TYPES:
            lumped = torch.arange(len(self.edge_order), device=self.device).clamp_(max=MOST_TYPES - 1)
            keys = renumbered(keys, lumped, self.directed)
        sizes = (keys >> 40).bincount(minlength=2 * MOST_TYPES)
        parts = (keys & 2**40 - 1).split(sizes.tolist())
        numbers = self._relation_numbers
        numbers = self.total(sizes).nonzero()[:, 0].tolist() if numbers is None else numbers
        return {relation: parts[relation] for relation in numbers}

    def _among(self, slots: Tensor) -> Self:
        """With only some rising `slots`, which hold both arcs of each edge."""
        part = self._copy_without_relations()
        part.rowptr, part.col, part.weight, _ = self.arcs.among(slots)
        part.given = None if self.given is None else self.given[:, slots]
        return part

    def _adopt(self, merged: Merged) -> None:
        self.rowptr, self.col, given, self.loops, self.zeros, self.repeats, self.one_way = merged
        self.given: Tensor | None = given
        self.weight: Tensor | None = None

    def _weigh(self) -> None:
        assert (given := self.given) is not None
        if given.dtype != torch.uint8:
            weight = torch.maximum(given[0], given[1]).clamp_(max=torch.finfo(given.dtype).max)
            extremes = self.gather(torch.stack(torch.aminmax(weight)) if len(weight) else weight)
            low, high = torch.stack(torch.aminmax(extremes)).tolist() if len(extremes) else (1, 1)
            if low < high:
                sender, receiver = self._at_both_ends(self.by_row(weight, "max").sqrt_())
                self.weight = weight.div_(sender).div_(receiver).float()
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

    @cached_property
    def strength(self) -> Tensor:
        """[n] float32 weighted degrees."""
        return self.degree.float() if self.weight is None else self.by_row(self.weight, "sum")

    @cached_property
    def level(self) -> Tensor:
        """[n] float32 near 1. A `weight` times this at both ends is about proportional to the weight that was given."""
        if self.given is None or self.weight is None:
            return torch.ones_like(self.strength)
        logs = self.by_row(self.given.amax(0), "max").double().log_().mul_(self._trust / 2).nan_to_num_(0, 0, 0)
        total, count = self.total(torch.stack([logs.sum(), self.degree.count_nonzero()]))
        return logs.sub_(total / count).clamp_(-2, 2).exp_().float()

    @property
    def edge_index(self) -> Tensor:
        """[2, arcs] int64, with both directions of each edge."""
        return torch.stack([self.col.long(), self.arcs.slot_rows()])

    @property
    def edge_weight(self) -> Tensor | None:
        """[arcs] for `edge_index`, each the larger of its edge's two directions as given; None if all are equal."""
        return None if self.given is None or self.weight is None else self.given.amax(0)

    def by_row(self, values: Tensor, reduction: str) -> Tensor:
        """[n], the "sum" or "max" of each row's `values` [arcs], which are not negative."""
        if not len(values):
            return values.new_zeros(self.num_nodes)
        return torch.segment_reduce(values, reduction, offsets=self.rowptr, unsafe=True, initial=0)

    def scaled_by_sender(self, scale: Tensor) -> Arcs:
        """The arcs, with every message that leaves a node multiplied by its `scale` [n]."""
        inward, outward = self._at_both_ends(scale)
        if self.weight is not None:
            inward, outward = inward.mul_(self.weight), outward.mul_(self.weight)
        return Arcs(self.rowptr, self.col, inward, outward)

    def at_neighbours(self, values: Tensor, arcs: Arcs | None = None) -> Tensor:
        """For each slot of the graph, or of some of its `arcs`, `values` [n] at its neighbour."""
        col = self.col if arcs is None else arcs.col
        table = values.new_empty(self.table_rows, 1)
        table[: self.num_nodes, 0] = values
        self.exchange(table)
        return torch.index_select(table[:, 0], 0, col, out=memory.empty(col.shape, values.dtype, self.device))

    def _at_both_ends(self, values: Tensor) -> tuple[Tensor, Tensor]:
        ours = memory.empty(self.col.shape, values.dtype, self.device)
        return self.at_neighbours(values), torch.index_select(values, 0, self.arcs.slot_rows(), out=ours)

    def with_weight(self, weight: Tensor | None, trust: float = 1.0) -> Self:
        """This graph with other multipliers on its arcs, and its `level` to the power `trust`."""
        other = self._copy()
        other.weight, other._trust, other.components = weight, trust, self.components
        return other

    def _copy(self) -> Self:
        other = copy.copy(self)
        for derived in ("components", "strength", "level", "relations", "by_type", "untyped"):
            vars(other).pop(derived, None)
        return other

    def _copy_without_relations(self) -> Self:
        plain = self._copy()
        plain.relations = []
        return plain

    def to(self, device: torch.device | str) -> Self:
        """This graph on another device."""
        if self.col.new_empty(0, device=device).device == self.device:
            return self
        moved = self._copy()
        vars(moved).update({name: value.to(device) for name, value in vars(moved).items() if torch.is_tensor(value)})
        return moved

    def with_nodes(self, num_nodes: int) -> Self:
        """This graph with nodes that have no edges added at the end, up to `num_nodes`."""
        if num_nodes == self.num_nodes:
            return self
        if self.node_type is not None:
            raise ValueError(
                f"node_type has {self.num_nodes} entries and labels has {num_nodes}: pass one for each node"
            )
        grown = self._copy()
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
    def is_whole(self) -> bool:
        """False for any rank's part, even one that holds every node."""
        return True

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

    def owned(self, nodes: np.ndarray) -> tuple[Tensor, Tensor]:
        """The rows of those `nodes` that this rank owns, and their places among them."""
        places = np.flatnonzero((nodes >= self.first_node) & (nodes < self.first_node + self.num_nodes))
        both = torch.from_numpy(np.stack([nodes[places] - self.first_node, places])).to(self.device, non_blocking=True)
        return both[0], both[1]

    def ids(self, rows: Tensor) -> Tensor:
        """The nodes that some rows of the table stand for."""
        return rows

"""One rank's rows of a graph."""

from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from wmp_torch.distributed.linking import link_components
from wmp_torch.distributed.owners import Owners
from wmp_torch.graph import Graph
from wmp_torch.graph.merge import Merged, merge
from wmp_torch.native import memory


class GraphPart(Graph):
    """The rows that one rank owns, built from any share of the checked arcs. Its methods are collectives.

    `col` points into a table that holds the owned nodes, then the `halo`. `num_nodes` and `num_arcs` count this part;
    `loops`, `zeros`, `repeats` and `one_way` count the whole graph.

    Attributes:
        halo: the rising int32 ids of the owned nodes' neighbours on other ranks.
    """

    def __init__(
        self,
        owners: Owners,
        source: Tensor,
        target: Tensor,
        weight: Tensor | None,
        directed: bool = False,
        edge_type: Tensor | None = None,
    ) -> None:
        self.owners, self.ranks, self.first_node = owners, owners.ranks, owners.rows.start
        arcs, weight = owners.collect_arcs(source, target, weight)
        rowptr, col, given, *counts = merge(arcs[0], arcs[1], weight, owners.num_nodes, owners.rows)
        self._all_arcs, *counts = self.total(torch.tensor([len(col), *counts])).tolist()
        self._adopt(Merged(rowptr, col, given, *counts))
        if directed or edge_type is not None:
            edge_type = None if edge_type is None else owners.collect_arcs(source, target, edge_type)[1]
            self._relate(arcs[0], arcs[1], weight, edge_type, directed=directed)
        del arcs, weight

        self.halo = _renumber(self.col, owners)
        self._incoming = owners.split(self.halo)
        self._outgoing = self.ranks.incoming(self._incoming)
        self._wanted = self.ranks.swap(self.halo, self._incoming, self._outgoing).sub_(self.first_node)
        self._weigh()
        self.given = None  # only the layer reads it

    def _among(self, slots: Tensor) -> Self:
        part = super()._among(slots)
        part._all_arcs = int(self.total(torch.tensor(len(slots))))
        return part

    @property
    def all_nodes(self) -> int:
        return self.owners.num_nodes

    @property
    def all_arcs(self) -> int:
        return self._all_arcs

    @property
    def is_whole(self) -> bool:
        return False

    @property
    def table_rows(self) -> int:
        return self.num_nodes + len(self.halo)

    @cached_property
    def components(self) -> tuple[Tensor, int]:
        """The owned nodes' components, numbered as in the whole graph, and how many that has."""
        return link_components(self, self.owners)

    def exchange(self, table: Tensor) -> None:
        wanted = memory.empty((len(self._wanted), *table.shape[1:]), table.dtype, table.device)
        torch.index_select(table, 0, self._wanted, out=wanted)
        self.ranks.swap(wanted, self._outgoing, self._incoming, out=table[self.num_nodes :])

    def ids(self, rows: Tensor) -> Tensor:
        nodes, far = rows + self.first_node, rows >= self.num_nodes
        nodes[far] = self.halo[rows[far] - self.num_nodes].to(nodes.dtype)
        return nodes

    def deliver(self, rows: Tensor, payload: Tensor) -> tuple[Tensor, Tensor]:
        rows, payload = self.owners.send(self.ids(rows), payload)
        return rows, payload

    def total(self, values: Tensor) -> Tensor:
        return self.ranks.total(values)

    def gather(self, values: Tensor) -> Tensor:
        return self.ranks.gather(values)


def _renumber(col: Tensor, owners: Owners) -> Tensor:
    """Turn node ids into rows of the table, in place, and return the halo."""
    rows, device = owners.rows, col.device
    row = torch.zeros(owners.num_nodes, dtype=torch.int32, device=device)
    for piece in col.split(owners.piece):
        row.index_fill_(0, piece.long(), 1)
    row[rows.start : rows.stop] = 0
    halo = row.nonzero()[:, 0].int()
    row.cumsum_(0).add_(len(rows) - 1)
    row[rows.start : rows.stop] = torch.arange(len(rows), dtype=torch.int32, device=device)
    for piece in col.split(owners.piece):
        piece.copy_(row.index_select(0, piece))
    return halo

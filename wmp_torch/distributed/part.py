"""One rank's rows of a graph."""

from functools import cached_property

import torch
from torch import Tensor

from wmp_torch.distributed.linking import link_components
from wmp_torch.distributed.owners import Owners
from wmp_torch.graph import Graph
from wmp_torch.graph.merge import Merged, merge
from wmp_torch.native import memory

_DIGIT_BITS = 16


class GraphPart(Graph):
    """The rows that one rank owns, built from any share of the checked arcs. Its methods are collectives.

    `col` points into a table that holds the owned nodes, then the `halo`. `num_nodes` and `num_arcs` count this part;
    `loops`, `zeros`, `repeats` and `one_way` count the whole graph.

    Attributes:
        halo: the rising int32 ids of the owned nodes' neighbours on other ranks.
    """

    def __init__(self, owners: Owners, source: Tensor, target: Tensor, weight: Tensor | None) -> None:
        self.owners, self.ranks, self.first_node = owners, owners.ranks, owners.rows.start
        arcs, weight = owners.collect_arcs(source, target, weight)
        rowptr, col, given, *counts = merge(arcs[0], arcs[1], weight, owners.num_nodes, owners.rows)
        del arcs, weight
        self._all_arcs, *counts = self.total(torch.tensor([len(col), *counts])).tolist()
        self._adopt(Merged(rowptr, col, given, *counts))
        self.given = None  # only the layer reads it

        self.halo = _renumber(self.col, owners)
        self._incoming = owners.split(self.halo)
        self._outgoing = self.ranks.incoming(self._incoming)
        self._wanted = self.ranks.swap(self.halo, self._incoming, self._outgoing).sub_(self.first_node)

    @property
    def all_nodes(self) -> int:
        return self.owners.num_nodes

    @property
    def all_arcs(self) -> int:
        return self._all_arcs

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

    def deliver(self, rows: Tensor, payload: Tensor) -> tuple[Tensor, Tensor]:
        nodes, far = rows + self.first_node, rows >= self.num_nodes
        nodes[far] = self.halo[rows[far] - self.num_nodes].to(nodes.dtype)
        rows, payload = self.owners.send(nodes, payload)
        return rows, payload

    def total(self, values: Tensor) -> Tensor:
        return self.ranks.total(values)

    def gather(self, values: Tensor) -> Tensor:
        return self.ranks.gather(values)

    def _extremes(self, values: Tensor) -> list[float]:
        return super()._extremes(self.gather(torch.stack(torch.aminmax(values)) if len(values) else values))

    def _median(self, values: Tensor) -> float:
        return sum(self._smallest(values, place) / 2 for place in ((self.all_arcs - 1) // 2, self.all_arcs // 2))

    def _smallest(self, values: Tensor, place: int) -> float:
        """The value at `place` among all ranks' sorted values. Positive floats sort as their bits do."""
        bits, found = values.view(torch.int32 if values.dtype == torch.float32 else torch.int64), 0
        for shift in reversed(range(0, 8 * values.dtype.itemsize, _DIGIT_BITS)):
            digits = (bits >> shift).bitwise_and_((1 << _DIGIT_BITS) - 1)
            counts = self.total(torch.bincount(digits, minlength=1 << _DIGIT_BITS))
            digit = int((counts.cumsum(0) <= place).sum())
            bits, found, place = bits[digits == digit], found | digit << shift, place - int(counts[:digit].sum())
        return float(torch.tensor(found, dtype=bits.dtype).view(values.dtype))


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

"""Products with the rows and columns of the adjacency matrix that belong to a few nodes."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from wmp_torch.engine import backends
from wmp_torch.engine.plain import neighbour_sum
from wmp_torch.graph import Arcs, Graph
from wmp_torch.graph.edge_types import Relation
from wmp_torch.native.jit import kernel


class Submatrix:
    """B = (A + loop·I)[rows, :], for the matrix A of a `relation`. Tables have a width that the kernels take.

    A whole graph on the CPU gets B and Bᵀ as arcs of their own, so that a product costs only the arcs of `rows`.
    Elsewhere, listing those would wait for the device or the other ranks, and products pass over all arcs.
    """

    def __init__(self, graph: Graph, relation: Relation, rows: Tensor, loop: float, backend: str) -> None:
        self._graph = graph
        self._relation = relation
        self.rows = rows
        self._loop = loop
        self._backend = backend
        self._own_arcs = _own_arcs(relation.arcs, rows, loop) if rows.is_cpu and graph.is_whole else None

    def times(self, table: Tensor) -> Tensor:
        """B·table, from [n, width] to [rows, width]."""
        if self._own_arcs is None:
            sums = neighbour_sum(self._graph, table, self._backend, self._relation.arcs)
            return sums.add_(table, alpha=self._loop)[self.rows]
        return self._gather(self._own_arcs[0], table, table.new_empty(len(self.rows), table.shape[1]))

    def transposed_times(self, values: Tensor, out: Tensor) -> Tensor:
        """Bᵀ·values, from [rows, width] into `out` [n, width]."""
        if self._own_arcs is None:
            table = out.zero_().index_copy_(0, self.rows, values)
            sums = neighbour_sum(self._graph, table, self._backend, self._relation.reverse)
            return torch.add(sums, table, alpha=self._loop, out=out)
        return self._gather(self._own_arcs[1], values, out)

    def _gather(self, arcs: Arcs, table: Tensor, out: Tensor) -> Tensor:
        backends.choose(self._backend, table.device).PlainStep(arcs)(table, out)
        return out


def _own_arcs(arcs: Arcs, rows: Tensor, loop: float) -> list[Arcs]:
    """B and Bᵀ, for a `loop` of 0 or 1."""
    weight = np.zeros(0, np.float32) if arcs.weight_in is None else arcs.weight_in.numpy()
    found = []
    for parts in _select_and_transpose(arcs.rowptr.numpy(), arcs.col.numpy(), weight, rows.numpy(), int(loop)):
        rowptr, col, weights = map(torch.from_numpy, parts)
        found.append(Arcs(rowptr, col) if arcs.weight_in is None else Arcs(rowptr, col, weights, weights))
    return found


@kernel()
def _select_and_transpose(
    rowptr: ndarray, col: ndarray, weight: ndarray, rows: ndarray, loop: int
) -> tuple[tuple[ndarray, ndarray, ndarray], tuple[ndarray, ndarray, ndarray]]:
    """A counting sort."""
    own_rowptr = np.zeros(len(rows) + 1, np.int64)
    for place in range(len(rows)):
        own_rowptr[place + 1] = own_rowptr[place] + rowptr[rows[place] + 1] - rowptr[rows[place]] + loop
    slots = own_rowptr[-1]
    own_col = np.empty(slots, np.int32)
    own_weight = np.ones(slots if len(weight) else 0, np.float32)
    for place in range(len(rows)):
        shift = rowptr[rows[place]] - own_rowptr[place]
        end = own_rowptr[place + 1] - loop
        for slot in range(own_rowptr[place], end):
            own_col[np.uint64(slot)] = col[np.uint64(slot + shift)]
        for slot in range(own_rowptr[place], end if len(weight) else 0):
            own_weight[np.uint64(slot)] = weight[np.uint64(slot + shift)]
        if loop:
            own_col[end] = rows[place]

    # Shifted by one, so that filling the rows moves each start to its place.
    back_rowptr = np.zeros(len(rowptr) + 1, np.int64)
    for node in own_col:
        back_rowptr[np.uint64(node + 2)] += 1
    for node in range(1, len(back_rowptr)):
        back_rowptr[node] += back_rowptr[node - 1]
    back_col = np.empty(slots, np.int32)
    back_weight = np.empty(len(own_weight), np.float32)
    for place in range(len(rows)):
        for slot in range(own_rowptr[place], own_rowptr[place + 1]):
            node = np.uint64(own_col[np.uint64(slot)] + 1)
            target = np.uint64(back_rowptr[node])
            back_rowptr[node] += 1
            back_col[target] = place
            if len(weight):
                back_weight[target] = own_weight[np.uint64(slot)]
    return (own_rowptr, own_col, own_weight), (back_rowptr[:-1], back_col, back_weight)

"""Passes that need no arc state: sums over neighbours, diffusions and the damped flow."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from wmp_torch.engine import backends
from wmp_torch.engine.backends.damping import Damping
from wmp_torch.engine.layout import padded
from wmp_torch.graph import Arcs, Graph
from wmp_torch.native import memory


def neighbour_sum(graph: Graph, values: Tensor, backend: str = "auto", arcs: Arcs | None = None) -> Tensor:
    """A·values for [n, columns] floats, over the graph's arcs or others."""
    rows, columns = values.shape
    table = _as_table(values, graph.table_rows)
    graph.exchange(table)
    out = memory.empty((rows, table.shape[1]), values.dtype, values.device)
    arcs = graph.arcs if arcs is None else arcs
    backends.choose(backend, graph.device).PlainStep(arcs.to(values.dtype))(table, out)
    return out[:, :columns]


def diffuse(graph: Graph, own: Tensor, gain: Tensor, steps: int, backend: str = "auto", loop: float = 0.0) -> Tensor:
    """F ← gain·(A·F + loop·F + own), so many `steps` from F = gain·own. `own` is [n, columns], and `gain` [n]."""
    damping = Damping(_as_table(own, len(own)), gain, loop=loop)
    return propagate(graph, damping, 1, steps, backend)[:, : own.shape[1]]


def walk(graph: Graph, start: Tensor, gain: Tensor, backend: str = "auto", loop: float = 0.0) -> Iterator[Tensor]:
    """F ← gain·(A·F + loop·F) without end, from `start` [n, columns]. It and each F are overwritten two steps later."""
    table = _as_table(start, graph.table_rows)
    own_row = torch.zeros_like(gain, dtype=torch.int32)
    flow = PlainFlow(graph, Damping(table.new_zeros(1, table.shape[1]), gain, own_row, loop=loop), 1, backend, table)
    while True:
        yield flow.advance()[:, : start.shape[1]]


def propagate(
    graph: Graph,
    damping: Damping,
    runs: int,
    steps: int,
    backend: str = "auto",
    readings: Sequence[tuple[int, Tensor]] = (),
) -> Tensor:
    """What each node sends after so many plain `steps`. Each of `readings` is a number of steps, and its table."""
    flow = PlainFlow(graph, damping, runs, backend)
    wanted = dict(readings)
    for depth in range(1, steps + 1):
        flow.advance(wanted.get(depth))
    for depth, reading in readings:
        if reading is not wanted[depth]:
            reading.copy_(wanted[depth])
    return flow.sent


class PlainFlow:
    """Plain steps, one at a time. Unless a table to `start` from is given, nodes first send their own evidence."""

    def __init__(self, graph: Graph, damping: Damping, runs: int, backend: str, start: Tensor | None = None) -> None:
        self._graph = graph
        self._step = backends.choose(backend, graph.device).PlainStep(graph.arcs, damping)
        shape = (graph.table_rows, runs * damping.own.shape[1])
        self._spare = memory.empty(shape, damping.own.dtype, graph.device)
        if start is None:
            start = memory.empty(shape, damping.own.dtype, graph.device)
            self._step(None, start)
        self._table = start

    @property
    def sent(self) -> Tensor:
        """[n, runs·span]."""
        return self._table[: self._graph.num_nodes]

    def advance(self, reading: Tensor | None = None) -> Tensor:
        """Returns what is `sent` next.

        The `reading` [n, span] gets what was gathered: the runs' mean, or where one run is blind to a node, that run's.
        """
        self._graph.exchange(self._table)
        self._step(self._table, self._spare, reading)
        self._table, self._spare = self._spare, self._table
        return self.sent


def _as_table(values: Tensor, rows: int) -> Tensor:
    """With a width that the kernels take, and room for other ranks' rows."""
    count, columns = values.shape
    if (rows, padded(columns)) == (count, columns) and values.is_contiguous():
        return values
    table = memory.empty((rows, padded(columns)), values.dtype, values.device)
    table[:count, :columns] = values
    table[:count, columns:] = 0
    return table

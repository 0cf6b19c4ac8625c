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
    spare = memory.empty(tuple(table.shape), table.dtype, table.device)
    no_evidence = table.new_zeros(1, table.shape[1])
    damping = Damping(no_evidence, gain, own_row=torch.zeros_like(gain, dtype=torch.int32), loop=loop)
    step = backends.choose(backend, graph.device).PlainStep(graph.arcs, damping)
    while True:
        graph.exchange(table)
        step(table, spare)
        table, spare = spare, table
        yield table[: len(start), : start.shape[1]]


def propagate(
    graph: Graph,
    damping: Damping,
    runs: int,
    steps: int,
    backend: str = "auto",
    readings: Sequence[tuple[int, Tensor]] = (),
) -> Tensor:
    """What each node sends [n, runs·span] after so many plain steps.

    Each of `readings` is a number of steps, and a table [n, span] for what that step gathers: the runs' mean, or at a
    node to which one run is blind, that run's.
    """
    step = backends.choose(backend, graph.device).PlainStep(graph.arcs, damping)
    shape = (graph.table_rows, runs * damping.own.shape[1])
    table = memory.empty(shape, damping.own.dtype, graph.device)
    spare = memory.empty(shape, damping.own.dtype, graph.device)
    wanted = dict(readings)
    step(None, table)
    for depth in range(1, steps + 1):
        graph.exchange(table)
        step(table, spare, wanted.get(depth))
        table, spare = spare, table
    for depth, reading in readings:
        if reading is not wanted[depth]:
            reading.copy_(wanted[depth])
    return table[: graph.num_nodes]


def _as_table(values: Tensor, rows: int) -> Tensor:
    """With a width that the kernels take, and room for other ranks' rows."""
    count, columns = values.shape
    if (rows, padded(columns)) == (count, columns) and values.is_contiguous():
        return values
    table = memory.empty((rows, padded(columns)), values.dtype, values.device)
    table[:count, :columns] = values
    table[:count, columns:] = 0
    return table

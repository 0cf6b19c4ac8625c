"""The choice of back end, and the plain sum over neighbours that each can take."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor

from wmp_torch.engine.layout import Lanes, padded
from wmp_torch.graph import Arcs, Graph

BACKENDS = ("auto", "fused", "scatter")


def check_backend(backend: str) -> None:
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(map(repr, BACKENDS))}, got {backend!r}")


@cache
def choose(backend: str, device: torch.device) -> ModuleType:
    """The fastest back end that `backend` allows on `device`."""
    check_backend(backend)
    fused = device.type == "cpu" or (device.type == "cuda" and find_spec("triton") is not None)
    if backend == "fused" and not fused:
        raise ValueError(f"backend='fused' needs the CPU, or CUDA with Triton; on {device} use 'auto' or 'scatter'")
    return import_module(f"wmp_torch.engine.backends.{device.type if fused and backend != 'scatter' else 'portable'}")


def neighbour_sum(graph: Graph, values: Tensor, backend: str = "auto", arcs: Arcs | None = None) -> Tensor:
    """A·values for [n, columns] floats, over the graph's arcs or others: one step in which nothing is lost."""
    rows, columns = values.shape
    gain = values.new_ones(padded(columns))
    arcs = (graph.arcs if arcs is None else arcs).to(values.dtype)
    step = choose(backend, graph.device).Step(arcs, Lanes(gain, torch.zeros_like(gain), 2), graph.table_rows, 1)
    table = step.blank()
    table[:rows, :columns], table[:rows, columns:] = values, 0
    graph.exchange(table)
    return step(table)[:rows, :columns]

"""Sums over non-backtracking walks, which need no arc state."""

from collections.abc import Iterator

from torch import Tensor

from wmp_torch.engine.backends import neighbour_sum
from wmp_torch.graph import Graph


def walk_sums(graph: Graph, x: Tensor, backend: str = "auto") -> Iterator[Tensor]:
    """X₀ = x, X₁, ...: each node's sum of x [n] or [n, columns] over the ends of its non-backtracking walks."""
    degree = graph.degree.to(x.dtype)[:, None]
    yield x
    before = x if x.ndim == 2 else x[:, None]
    now, returns, onward = neighbour_sum(graph, before, backend, weighted=False), degree, degree - 1
    while True:
        yield now.reshape(x.shape)
        before, now = now, neighbour_sum(graph, now, backend, weighted=False).addcmul_(returns, before, value=-1)
        returns = onward

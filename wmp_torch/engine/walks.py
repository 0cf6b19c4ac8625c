"""Sums over non-backtracking walks, which need no arc state."""

from collections.abc import Iterator

from torch import Tensor

from wmp_torch.engine.plain import neighbour_sum
from wmp_torch.graph import Graph


def walk_sums(graph: Graph, x: Tensor, backend: str = "auto") -> Iterator[Tensor]:
    """X₀ = x, X₁, ...: each node's sum of x [n] or [n, columns] over the ends of its non-backtracking walks.

    X₂ = AX₁ − DX₀ and Xₜ₊₁ = AXₜ − (D − I)Xₜ₋₁. With weights, a walk counts as their product, D holds Σw², and I the
    square of a node's typical weight Σw²/Σw, which is exact where its weights are equal or 0.
    """
    yield x
    returns = (graph.degree if graph.weight is None else graph.by_row(graph.weight**2, "sum")).to(x.dtype)[:, None]
    onward = returns - (1 if graph.weight is None else (returns / graph.strength[:, None].clamp(min=1e-30)) ** 2)
    before = x if x.ndim == 2 else x[:, None]
    now = neighbour_sum(graph, before, backend)
    while True:
        yield now.reshape(x.shape)
        before, now = now, neighbour_sum(graph, now, backend).addcmul_(returns, before, value=-1)
        returns = onward

"""The trees around a graph's nodes, built for many roots at once under a memory budget."""

import math
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from wmp_torch.engine.walks import walk_sums
from wmp_torch.graph import Graph
from wmp_torch.graph.formats import as_tensor
from wmp_torch.native.settings import plain_settings
from wmp_torch.paper._checks import as_graph, check_choice, check_count
from wmp_torch.paper.forest import Forest
from wmp_torch.paper.growth import grow_cpu, grow_portable

Kind = Literal["breadth_first", "non_backtracking"]

MEMORY = 1e9
# A vertex's share of the forest, of a flow on it, and of the temporaries that build them.
BYTES_PER_VERTEX = 128
# On a CPU, chunks that stay in cache are faster than chunks that fill the budget.
_CPU_CHUNK = 2**17
# The algorithms keep a few rows for each root, however small its tree.
_ROOT_OVERHEAD = 16


@plain_settings
def build_trees(
    graph: Any, depth: int, roots: Any = None, *, kind: Kind = "breadth_first", memory: float = MEMORY
) -> Forest:
    """The trees of `roots` (all nodes by default), as one forest.

    Args:
        graph: anything that `Graph` takes.
        depth: the paper's t.
        roots: node ids, or a boolean mask.
        kind: "breadth_first" holds a node once, below the first parent to reach it. "non_backtracking" holds
            every walk that never turns straight back. They agree where there are no short cycles.
        memory: bytes. Trees that need more raise a MemoryError before they are built.
    """
    graph, roots, vertices = _plan(graph, depth, roots, kind)
    check_fit(float(vertices.sum()), memory, f"{len(roots):,} trees of depth {depth}", "use tree_chunks")
    return _grow_trees(graph, roots, depth, kind)


def tree_chunks(
    graph: Any,
    depth: int,
    roots: Any = None,
    *,
    kind: Kind = "breadth_first",
    memory: float = MEMORY,
    progress: bool = True,
) -> Iterator[Forest]:
    """As `build_trees`, in order, as several forests that each fit in `memory`.

    `progress` shows a bar on standard error once the work has taken two seconds.
    """
    graph, roots, vertices = _plan(graph, depth, roots, kind)
    if len(roots):
        largest = int(vertices.argmax())
        check_fit(vertices[largest], memory, f"the tree of node {int(roots[largest])} at depth {depth}", "use amp")
    room = memory / BYTES_PER_VERTEX
    if graph.device.type == "cpu":
        # Each step clears a mark for every node of the graph, which a chunk must outweigh.
        room = min(room, max(_CPU_CHUNK, graph.num_nodes / 4))
    ends = np.concatenate([[0], vertices.cumsum()])
    bounds = [0]
    while len(bounds) == 1 or bounds[-1] < len(roots):
        bounds.append(max(int(ends.searchsorted(ends[bounds[-1]] + room, "right")) - 1, bounds[-1] + 1))

    def chunks() -> Iterator[Forest]:
        with tqdm(total=len(roots), unit="root", disable=not progress, delay=2, leave=False) as bar:
            for start, stop in pairwise(bounds):
                yield _grow_trees(graph, roots[start:stop], depth, kind)
                bar.update(stop - start)

    return chunks()


def check_fit(vertices: float, memory: float, what: str, advice: str) -> None:
    needed = vertices * BYTES_PER_VERTEX
    if not needed <= memory:
        size = f"{vertices:.3g} vertices, {needed / 1e9:.3g} GB" if math.isfinite(needed) else "over 1e30 vertices"
        raise MemoryError(
            f"{what} would take {size}, and the budget is {memory / 1e9:.3g} GB: lower depth, raise memory, or {advice}"
        )


def _plan(graph: Any, depth: int, roots: Any, kind: Kind) -> tuple[Graph, Tensor, np.ndarray]:
    """Checked input, and an upper bound on each tree's vertices, found by counting walks."""
    check_count(depth, "depth")
    check_choice(kind, "kind", get_args(Kind))
    graph = as_graph(graph)
    roots = _checked_roots(roots, graph)
    vertices = torch.full((len(roots),), 1.0 + _ROOT_OVERHEAD, dtype=torch.float64, device=graph.device)
    for walks in islice(walk_sums(graph, vertices.new_ones(graph.num_nodes)), 1, depth + 1):
        vertices += walks[roots]
        if not walks.any() or walks.max() > 1e30:
            vertices[walks[roots] > 0] = math.inf
            break
    if kind == "breadth_first":
        # A step lists a depth's arcs before it drops the repeats: two integers each on the CPU, a sort elsewhere.
        listed = graph.num_arcs * (16 / BYTES_PER_VERTEX if graph.device.type == "cpu" else 1)
        vertices.clamp_(max=graph.num_nodes + listed + _ROOT_OVERHEAD)
    return graph, roots, vertices.cpu().numpy()


def _checked_roots(roots: Any, graph: Graph) -> Tensor:
    n = graph.num_nodes
    if roots is None:
        return torch.arange(n, device=graph.device)
    ids = torch.atleast_1d(as_tensor(roots, "roots")).to(graph.device)
    if ids.dtype == torch.bool and ids.shape == (n,):
        return ids.nonzero()[:, 0]
    if ids.ndim != 1 or ids.dtype == torch.bool or (len(ids) and ids.is_floating_point()):
        raise ValueError(f"roots must be node ids or {n} booleans, got {ids.dtype} of shape {list(ids.shape)}")
    outside = ids[(ids < 0) | (ids >= n)]
    if len(outside):
        raise ValueError(f"root {int(outside[0])} is not a node: ids are 0..{n - 1}")
    return ids.long().contiguous()


def _grow_trees(graph: Graph, roots: Tensor, depth: int, kind: Kind) -> Forest:
    grow = grow_cpu if graph.device.type == "cpu" else grow_portable
    forest = Forest([roots], [torch.full_like(roots, -1)], [torch.arange(len(roots), device=roots.device)])
    node = parent = tree = roots
    for _ in range(depth):
        if node.numel():
            node, parent, tree = grow(graph, forest, kind == "breadth_first")
        forest.node.append(node)
        forest.parent.append(parent)
        forest.tree.append(tree)
    return forest

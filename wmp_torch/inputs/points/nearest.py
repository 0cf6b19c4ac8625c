"""The nearest points to each query, in bounded memory."""

import math
from typing import Any

import torch
from torch import Tensor

# The most points that are compared pair by pair unasked: about a minute's work on two cores, or on a GPU.
EXACT_POINTS = {"cpu": 250_000, "cuda": 4_000_000}
# Distances held at once, on the CPU so that they stay in its cache.
_TILE = {"cpu": 1 << 21, "cuda": 1 << 27}
_GROUP = 32
# The search rounds off, so this many more are found, and the true distances decide.
_SPARE = 4
_PROBED_CELLS = 12


def nearest(points: Tensor, queries: Tensor, count: int, exact: bool | None = None) -> tuple[Tensor, Tensor]:
    """Squared distances and indices, both [queries, count], the nearest first."""
    if exact is None:
        exact = min(len(points), len(queries)) <= EXACT_POINTS.get(points.device.type, EXACT_POINTS["cpu"])
    found = (_exact if exact else _approximate)(points.float(), queries.float(), min(count + _SPARE, len(points)))
    squares = queries.new_empty(found.shape)
    size = max(1, _TILE["cpu"] // (found.shape[1] * points.shape[1]))
    for rows, candidates, out in zip(queries.split(size), found.split(size), squares.split(size), strict=True):
        torch.sum(points[candidates].to(rows).sub_(rows[:, None]).square_(), dim=2, out=out)
    squares, order = squares.masked_fill_(found < 0, math.inf).sort(stable=True)
    return squares[:, :count], found.gather(1, order[:, :count])


def _exact(points: Tensor, queries: Tensor, count: int) -> Tensor:
    """The `count` nearest lie in the `count` groups whose own nearest is nearest, so only those are sorted."""
    group = _GROUP if len(points) > 2 * _GROUP * count else 1
    groups = -(len(points) // -group)
    table = points.new_zeros(group * groups, points.shape[1] + 1)
    table[: len(points), :-1], table[:, -1] = -2 * points, 1e30
    table[: len(points), -1] = points.square().sum(1)
    size = max(64, _TILE.get(points.device.type, _TILE["cpu"]) // len(table))
    found, tile = (
        torch.empty(len(queries), count, dtype=torch.int64, device=points.device),
        table.new_empty(size, len(table)),
    )
    table, members = table.T.contiguous(), torch.arange(group, device=points.device)[:, None] * groups
    for rows, out in zip(queries.split(size), found.split(size), strict=True):
        scores = torch.mm(torch.nn.functional.pad(rows, (0, 1), value=1), table, out=tile[: len(rows)])
        best = scores.unflatten(1, (group, groups)).amin(1).topk(count, largest=False, sorted=False).indices
        candidates = (best[:, None] + members).flatten(1)
        torch.gather(candidates, 1, scores.gather(1, candidates).topk(count, largest=False).indices, out=out)
    return found


def _approximate(points: Tensor, queries: Tensor, count: int) -> Tensor:
    """By Faiss's inverted file, with −1 where it finds too few."""
    try:
        import faiss
    except ImportError:
        raise ImportError(
            f"an approximate search among {len(points):,} points needs Faiss: pip install faiss-cpu. "
            "wmp.knn_graph(x, exact=True) needs nothing, and takes time in proportion to the square of their number"
        ) from None
    cells = max(1, min(int(2 * len(points) ** 0.5), len(points) // 40))
    stored = points.cpu().numpy()
    index: Any = faiss.index_factory(points.shape[1], f"IVF{cells},Flat")
    index.cp.niter, index.cp.max_points_per_centroid, index.nprobe = 8, 64, _PROBED_CELLS
    index.train(stored)
    index.add(stored)
    return torch.from_numpy(index.search(queries.cpu().numpy(), count)[1]).to(points.device)

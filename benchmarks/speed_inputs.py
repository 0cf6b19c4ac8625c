"""The graphs of the speed benchmark. Each has both directions of every edge."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch import BlockModel, Graph


class Input(NamedTuple):
    edge_index: Tensor
    y: Tensor
    model: BlockModel
    weight: Tensor | None = None
    shown: float = 0.01


def sampled(model: BlockModel, device: str) -> Input:
    return Input(*model.sample(seed=0, device=device), model)


def block(nodes: int, classes: int, device: str, degree: float = 10) -> Input:
    return sampled(BlockModel.planted(nodes, classes, degree, 0.6 if classes == 2 else 0.65), device)


def general(sizes: list[int], degree: float, device: str) -> Input:
    """Every direction has its own θ."""
    rng, shares = np.random.default_rng(0), np.array(sizes) / sum(sizes)
    rates = rng.random((len(sizes),) * 2)
    rates = rates + rates.T + np.diag(rng.uniform(1.2, 3, len(sizes)) / shares)
    return sampled(BlockModel(sizes, rates * degree / (shares @ rates @ shares) / sum(sizes)), device)


def undirected(pairs: Tensor, y: Tensor, theta: float, device: str) -> Input:
    """With a planted model for the runs that are given one; these graphs do not follow it."""
    graph = Graph(pairs, len(y), device=device)
    model = BlockModel.planted(len(y), int(y.max()) + 1, graph.num_arcs / len(y), theta)
    return Input(torch.stack([graph.arcs.slot_rows(), graph.col.long()]), y.to(device), model)


def weighted(nodes: int, classes: int, device: str) -> Input:
    edge_index, y, model, *_ = block(nodes, classes, device)
    pair = edge_index.amin(0) * 7919 + edge_index.amax(0)
    return Input(edge_index, y, model, torch.randn(9973, generator=seeded()).exp().to(device)[pair % 9973])


def power_law(nodes: int, classes: int, device: str) -> Input:
    """A node's expected degree falls as 1/rank, and two hubs are joined to every node."""
    generator, edges = seeded(), 3 * nodes
    source = torch.randint(nodes, (edges,), generator=generator)
    rank = (nodes // classes) ** torch.rand(edges, generator=generator, dtype=torch.float64)
    other = torch.randint(classes, (edges,), generator=generator)
    side = torch.where(torch.rand(edges, generator=generator) < 0.65, source % classes, other)
    hubs = torch.cartesian_prod(torch.arange(2), torch.arange(nodes)).T
    pairs = torch.cat([torch.stack([source, (rank.long() - 1) * classes + side]), hubs], dim=1)
    order = torch.randperm(nodes, generator=generator)
    return undirected(order[pairs], order.argsort() % classes, 0.65, device)


def grid(side: int, device: str) -> Input:
    """Two classes, as a chessboard with squares of 50 by 50 nodes."""
    ids = torch.arange(side * side).view(side, side)
    pairs = torch.cat([torch.stack([table[:-1], table[1:]]).flatten(1) for table in (ids, ids.T)], dim=1)
    return undirected(pairs, (ids // side // 50 + ids % side // 50).flatten() % 2, 0.9, device)


def ring(nodes: int, reach: int, classes: int, shortcuts: int, device: str) -> Input:
    """Each node is joined to the next `reach`, and the class changes every 2,000 nodes."""
    ids = torch.arange(nodes)
    pairs = [torch.stack([ids[:-hop], ids[hop:]]) for hop in range(1, reach + 1)]
    pairs.append(torch.randint(nodes, (2, shortcuts), generator=seeded()))
    return undirected(torch.cat(pairs, dim=1), ids // 2000 % classes, 0.9, device)


def real(path: Path, copies: int, device: str) -> Input:
    """Several `copies` get shuffled ids, and one edge in fifty leads to its target in another copy."""
    data, generator = np.load(path), seeded()
    edges, y = torch.from_numpy(data["edges"]).long(), torch.from_numpy(data["y"]).long()
    if copies > 1:
        copy = torch.arange(copies).repeat_interleave(edges.shape[1])
        other = torch.randint(copies, copy.shape, generator=generator)
        other = other.where(torch.rand(copy.shape, generator=generator) < 0.02, copy)
        order = torch.randperm(copies * len(y), generator=generator)
        edges, y = (
            order[edges.repeat(1, copies) + len(y) * torch.stack([copy, other])],
            y.repeat(copies)[order.argsort()],
        )
    return undirected(edges, y, 0.8, device)._replace(shown=0.02)


def seeded() -> torch.Generator:
    return torch.Generator().manual_seed(0)


Maker = Callable[[str], Input]
_ARCS = {"1k": 10**2, "10k": 10**3, "100k": 10**4, "1M": 10**5, "10M": 10**6, "100M": 10**7}

INPUTS: dict[str, Maker] = {
    f"block-{arcs}-k{classes}": partial(block, nodes, classes) for classes in (2, 8) for arcs, nodes in _ARCS.items()
} | {
    "block-2M-k40": partial(block, 200_000, 40),
    "block-1M-k47": partial(block, 10**5, 47),
    "block-10M-k47": partial(block, 10**6, 47),
    "general-10M-k8": partial(general, [125_000] * 8, 10),
    "weighted-10M-k8": partial(weighted, 10**6, 8),
    "hubs-10M-k8": partial(power_law, 10**6, 8),
    "grid-4M-k2": partial(grid, 1000),
    "path-2M-k2": partial(ring, 10**6, 1, 2, 0),
    # Nothing was tuned on these.
    "aside-dense-6M-k5": partial(block, 120_000, 5, degree=50),
    "aside-unequal-4M-k3": partial(general, [50_000, 150_000, 500_000], 6),
    "aside-smallworld-5M-k12": partial(ring, 600_000, 3, 12, 700_000),
}
# Each real graph, and how many copies of it are joined.
REAL = [(name, 1) for name in ("cora", "pubmed", "twitch_de", "facebook_pages", "blogcatalog_attributed")]
REAL += [(name, 1) for name in ("fb100_johnshopkins55", "elliptic", "github", "tolokers", "fb100_cornell5")]
REAL += [("fb100_cornell5", 8), ("facebook_pages", 36), ("github", 20)]

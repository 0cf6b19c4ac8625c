"""Seeded graphs of the shapes that users bring, the weights that come on them, and the ways that labels get drawn."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator
from scipy.sparse.csgraph import breadth_first_order
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist


class Shape(NamedTuple):
    """Each edge once. `group` is a node's community and `side` marks the side that gets labels, where there are any."""

    edges: np.ndarray
    y: np.ndarray
    group: np.ndarray | None = None
    side: np.ndarray | None = None
    weight: np.ndarray | None = None


def classes(rng: Generator, count: int, k: int | None = None) -> np.ndarray:
    """Of equal or of unequal shares. Every class occurs."""
    k = min(k or rng.choice([2, 2, 3, 4, 6]), count)
    shares = rng.choice([1, 1, 0.6, 0.3 if k < 4 else 0.6]) ** np.arange(k)
    return rng.permutation(np.r_[np.arange(k), rng.choice(k, count - k, p=shares / shares.sum())])


def pick(rng: Generator, group: np.ndarray, wanted: np.ndarray, appeal: np.ndarray | None = None) -> np.ndarray:
    """A random member of each `wanted` group, in proportion to its `appeal`."""
    order = group.argsort(kind="stable")
    mass = np.ones(len(group)) if appeal is None else appeal
    bounds = np.r_[0, np.bincount(group, mass).cumsum()]
    place = mass[order].cumsum().searchsorted(rng.uniform(bounds[wanted], bounds[wanted + 1]))
    return order[place.clip(max=len(group) - 1)]


def planted(rng: Generator, group: np.ndarray, degree: float, inside: float, appeal: np.ndarray | None = None):
    """Edges that stay in their group with the chance `inside`, and otherwise go anywhere."""
    anywhere, count = np.zeros(int(len(group) * degree / 2), int), int(len(group) * degree / 2)
    source, stray = (pick(rng, group * 0, anywhere, appeal) for _ in range(2))
    return np.stack([source, np.where(rng.random(count) < inside, pick(rng, group, group[source], appeal), stray)])


def two_sided(rng: Generator, n: int) -> Shape:
    items = max(8, int(n * rng.choice([0.1, 0.25, 0.5])))
    kind = classes(rng, items, min(rng.choice([2, 2, 3, 5]), items // 4))
    taste = rng.choice(kind, n - items)
    user, appeal = np.arange(n - items).repeat(rng.integers(3, 9)), rng.lognormal(0, rng.choice([0, 1]), items)
    own = rng.random(len(user)) < rng.uniform(0.55, 0.9)
    item = np.where(own, pick(rng, kind, taste[user], appeal), pick(rng, kind * 0, user * 0, appeal))
    friends = rng.integers(n - items, size=(2, rng.choice([0, 0, n // 100 + 1])))
    edges = np.hstack([np.stack([user, item + n - items]), friends])
    return Shape(edges, np.r_[taste, kind], side=np.arange(n) < n - items)


def communities(rng: Generator, n: int) -> Shape:
    count = max(4, n // rng.choice([15, 30, 100, 300]))
    group = rng.permutation(n) % count
    return Shape(planted(rng, group, rng.uniform(6, 12), rng.uniform(0.7, 0.95)), classes(rng, count)[group], group)


def cliques(rng: Generator, n: int) -> Shape:
    """In a ring whose classes alternate, or linked at random."""
    size = rng.choice([6, 10])
    members = np.arange(n // size // 2 * 2 * size).reshape(-1, size)
    inner = members[:, np.stack(np.triu_indices(size, 1))].transpose(1, 0, 2).reshape(2, -1)
    if rng.random() < 0.5:
        links, kind = np.stack([members[:, 0], np.roll(members[:, -1], 1)]), np.arange(len(members)) % 2
    else:
        links, kind = rng.integers(members.size, size=(2, members.size // 4)), classes(rng, len(members))
    return Shape(np.hstack([inner, links]), kind.repeat(size), np.arange(len(members)).repeat(size))


def tree(rng: Generator, n: int) -> Shape:
    """A child keeps its parent's class, unless it founds a new branch."""
    child = np.arange(1, n)
    parent = [(child - 1) // rng.integers(2, 5), (rng.random(n - 1) * child).astype(int)][rng.integers(2)]
    group = np.r_[0, parent]
    founders = rng.choice(child[: n // 4], max(4, int(n * rng.choice([0.003, 0.02, 0.08]))), replace=False)
    group[founders] = founders
    for _ in range(8):
        group = group[group]
    group = np.unique(group, return_inverse=True)[1]
    return Shape(np.stack([parent, child]), classes(rng, group.max() + 1)[group], group)


def patches(rng: Generator, points: np.ndarray, edges: np.ndarray) -> Shape:
    count = max(4, len(points) // rng.choice([100, 500, 2500]))
    group = cKDTree(rng.choice(points, count, replace=False)).query(points)[1]
    return Shape(edges, classes(rng, count)[group], group)


def grid(rng: Generator, n: int) -> Shape:
    ids = np.arange(int(n**0.5) ** 2).reshape(int(n**0.5), -1)
    pairs = [(ids[1:], ids[:-1]), (ids[:, 1:], ids[:, :-1]), (ids[1:, 1:], ids[:-1, :-1])][: rng.integers(2, 4)]
    points = np.stack(np.divmod(ids.ravel(), len(ids)), axis=1)
    return patches(rng, points, np.hstack([np.stack(pair).reshape(2, -1) for pair in pairs]))


def geometric(rng: Generator, n: int) -> Shape:
    points = rng.random((n, 2))
    return patches(rng, points, cKDTree(points).query_pairs((3 / n) ** 0.5, output_type="ndarray").T)


def small_world(rng: Generator, n: int) -> Shape:
    ids, count = np.arange(n), max(4, n // rng.choice([50, 400]))
    hops = [np.stack([ids[hop:], ids[:-hop]]) for hop in range(1, rng.integers(2, 5))]
    shortcuts, group = rng.integers(n, size=(2, int(n * rng.choice([0, 0.02, 0.2])))), ids * count // n
    return Shape(np.hstack([*hops, shortcuts]), classes(rng, count)[group], group)


def cloud(rng: Generator, n: int, dimensions: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points in blobs of unequal spread, their classes and their blobs."""
    count = rng.integers(4, 13)
    group = rng.permutation(n) % count
    centres = rng.normal(size=(count, dimensions)) * rng.uniform(3.5, 7) / dimensions**0.5
    points = centres[group] + rng.normal(size=(n, dimensions)) * rng.uniform(0.6, 1.2, count)[group, None]
    return points, classes(rng, count)[group], group


def nearest_neighbours(rng: Generator, n: int) -> Shape:
    points, y, group = cloud(rng, n, rng.choice([3, 10]) if n < 10_000 else 3)
    near = cKDTree(points).query(points, rng.integers(6, 12))[1][:, 1:]
    return Shape(np.stack([np.arange(n).repeat(near.shape[1]), near.ravel()]), y, group)


def dense_kernel(rng: Generator, n: int) -> Shape:
    points, y, group = cloud(rng, min(n, 1400), 10)
    squares = pdist(points, "sqeuclidean")
    weight = np.exp(-squares / np.quantile(squares, 0.02) * rng.choice([1, 3, 8]))
    return Shape(np.stack(np.triu_indices(len(y), 1)), y, group, weight=weight)


def heavy_tails(rng: Generator, n: int) -> Shape:
    y, appeal = classes(rng, n), 1 + rng.pareto(rng.uniform(1.1, 2), n).clip(max=n / 20)
    return Shape(planted(rng, y, rng.uniform(5, 12), rng.uniform(0.45, 0.85), appeal), y)


def many_components(rng: Generator, n: int) -> Shape:
    count = max(4, n // rng.choice([5, 20]))
    group = np.r_[np.arange(count), pick(rng, np.zeros(count, int), np.zeros(n - count, int), rng.pareto(1.5, count))]
    return Shape(planted(rng, group, rng.uniform(3, 6), 1), classes(rng, count)[group], group)


def mixed(rng: Generator, n: int) -> Shape:
    """Classes 0 and 1 link to each other, and any others to themselves."""
    y = classes(rng, n, rng.choice([2, 3, 4, 5]))
    source, stray = rng.integers(n, size=(2, int(n * rng.uniform(3, 6))))
    partner = pick(rng, y, np.where(y < 2, 1 - y, y)[source])
    return Shape(np.stack([source, np.where(rng.random(len(source)) < rng.uniform(0.55, 0.9), partner, stray)]), y)


def roles(rng: Generator, n: int) -> Shape:
    """Only the degree tells a class, and sometimes not even that."""
    y = classes(rng, n, rng.choice([2, 3]))
    return Shape(planted(rng, y, 8, 0, rng.choice([1.0, 2.0, 3.0]) ** y), y)


SHAPES: list[Callable[[Generator, int], Shape]] = [
    *(two_sided, communities, cliques, tree, grid, geometric, small_world),
    *(nearest_neighbours, dense_kernel, heavy_tails, many_components, mixed, roles),
]
WEIGHTS = ("none", "none", "none", "similarities", "counts", "times", "heavy noise")


def weighted(rng: Generator, shape: Shape, kind: str) -> sp.csr_matrix:
    """The symmetric matrix. Similarities come with as many stray edges again, of far less weight."""
    edges, n, count = shape.edges, len(shape.y), shape.edges.shape[1]
    if shape.weight is not None or kind == "none":
        weight = np.ones(count) if shape.weight is None else shape.weight
    elif kind == "similarities":
        edges = np.hstack([edges, rng.integers(n, size=(2, count))])
        weight = 10 ** rng.normal(np.repeat([0, -rng.uniform(2, 8)], count), 0.5)
    elif kind == "counts":
        weight = rng.geometric(np.where(np.equal(*shape.y[edges]), 0.25, 0.6))
    else:
        weight = rng.uniform(1, 1e8, count) if kind == "times" else rng.lognormal(0, 2.5, count)
    keys, first = np.unique(edges.min(0) * n + edges.max(0), return_index=True)
    upper = sp.triu(sp.coo_matrix((weight[first].astype(np.float32), np.divmod(keys, n)), (n, n)), 1)
    return (upper + upper.T).tocsr()


def ways_of_labelling(shape: Shape) -> list[str]:
    ways = ["random", "random", "class by class", "hubs", "one region", "a fifth wrong"]
    return ways + ["one a community"] * 2 * (shape.group is not None) + ["one side"] * 5 * (shape.side is not None)


def draw_labels(rng: Generator, shape: Shape, matrix: sp.csr_matrix, way: str, count: int) -> np.ndarray:
    """About `count` labels, with −1 elsewhere. A class that the draw misses gets one."""
    y, order = shape.y, rng.permutation(len(shape.y))
    k = y.max() + 1
    if way == "one side":
        order = order[shape.side[order]]
    if way == "class by class":
        chosen = np.concatenate(
            [order[y[order] == c][: min(max(1, count // k), (y == c).sum() // 2)] for c in range(k)]
        )
    elif way == "one a community":
        chosen = order[np.unique(shape.group[order], return_index=True)[1]]
    elif way == "hubs":
        chosen = order[np.argsort(-np.diff(matrix.indptr)[order], kind="stable")[:count]]
    elif way == "one region":
        strong = matrix.multiply(matrix >= np.median(matrix.data))
        chosen = rng.permutation(breadth_first_order(strong, order[0], return_predecessors=False)[: 3 * count])[:count]
    else:
        chosen = order[:count]
    labels = np.full(len(y), -1)
    labels[chosen] = y[chosen]
    if way == "a fifth wrong":
        wrong = chosen[: count // 5]
        labels[wrong] = (y[wrong] + rng.integers(1, k, len(wrong))) % k
    for missed in np.setdiff1d(y, labels):
        labels[next((node for node in order if y[node] == missed), np.argmax(y == missed))] = missed
    return labels

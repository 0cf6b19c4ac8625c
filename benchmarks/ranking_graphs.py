"""The graphs that the network of a ranking learns from. To mend a fault, add its kind."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import ordinary_shapes as shapes
import prior_graphs as graphs
from numpy.random import Generator
from ordinary_shapes import Shape
from peers import adjacency
from prior_graphs import Real, family, log_uniform
from scipy.spatial.distance import cdist

# These judge the network, so it never sees them.
JUDGES = {
    "aifb",
    "airports",
    "amazon",
    "bitcoin",
    "citeseer",
    "coauthor",
    "cora",
    "elliptic",
    "email",
    "fb100",
    "hetero",
}
JUDGES |= {"larva", "lastfm", "yelpchi"}
KINDS = {
    "real": 0.24,
    "real, with new groups": 0.14,
    "real, painted": 0.06,
    "real, by activity": 0.03,
    "towns": 0.2,
    "affiliations": 0.08,
    "routes": 0.04,
    "villages": 0.02,
    "block model": 0.04,
    "web": 0.04,
    "ordinary": 0.05,
    "points": 0.02,
    "pieces": 0.04,
}
_MAKERS = {
    "villages": graphs.villages,
    "block model": graphs.block_model,
    "web": graphs.web,
    "ordinary": graphs.ordinary,
    "pieces": graphs.pieces,
}
_TARGETS = 12


def load_networks(folders: Sequence[Path]) -> Iterator[list[Real]]:
    """For each graph, its ways of giving nodes a class. A file whose `y` is [n, targets] has many."""
    seen = set()
    for path in (path for folder in folders for path in sorted(folder.glob("*.npz"))):
        arrays = np.load(path)
        y = arrays["y"].astype(np.int64)
        key = family(path.stem), len(y)
        if family(path.stem) not in JUDGES and key not in seen:
            seen.add(key)
            matrix = adjacency(arrays["edges"], len(y))
            yield [Real(path.stem, column, matrix, None) for column in y.reshape(len(y), -1).T]


def draw_graph(rng: Generator, networks: Sequence[list[Real]]) -> tuple[str, Shape]:
    kind = str(rng.choice(list(KINDS), p=list(KINDS.values())))
    if not kind.startswith("real"):
        makers = _MAKERS | {"towns": towns, "affiliations": affiliations, "routes": routes}
        return kind, graphs.near_points(rng, None) if kind == "points" else makers[kind](rng)
    # Small graphs, and those with one set of classes, hold less that is new.
    chance = np.array([np.log(len(each[0].y) / 50) * min(len(each), _TARGETS) ** 0.3 for each in networks])
    targets = networks[rng.choice(len(networks), p=chance / chance.sum())]
    shape = graphs.varied(rng, targets[rng.integers(len(targets))])
    if kind == "real" or not shape.edges.size:
        return kind, shape
    if kind == "real, by activity":
        degree = np.bincount(shape.edges.ravel(), minlength=len(shape.y))
        return kind, Shape(shape.edges, _by_activity(rng, degree + rng.random(len(degree))))
    return kind, graphs.painted(rng, shape) if kind == "real, painted" else with_new_groups(rng, shape)


def with_new_groups(rng: Generator, shape: Shape) -> Shape:
    """Many small classes that follow a real graph's communities, from a noisy voter model."""
    n = len(shape.y)
    k = int(log_uniform(rng, 6, 40))
    matrix = adjacency(shape.edges, n)
    degree = np.diff(matrix.indptr).clip(min=1)[:, None]
    votes = np.eye(k, dtype=np.float32)[rng.integers(k, size=n)]
    for _ in range(int(log_uniform(rng, 3, 15))):
        heard = (matrix @ votes + votes) / (degree + 1)
        votes = (heard / heard.mean(0).clip(min=1e-9) ** 0.8) ** 2
        votes /= votes.sum(1, keepdims=True)
    y = votes.argmax(1)
    is_stray = rng.random(n) < rng.uniform(0, 0.4) * degree[:, 0] ** -rng.uniform(0, 0.5)
    return Shape(shape.edges, graphs.renumbered(np.where(is_stray, rng.permutation(y), y)))


def towns(rng: Generator) -> Shape:
    """Classes of uneven size and density, each made of smaller groups, with hubs, triangles and loose pieces."""
    n = int(log_uniform(rng, 600, 15_000))
    k = int(log_uniform(rng, 4, 40))
    shares = rng.lognormal(0, rng.uniform(0.2, 1), k)
    y = graphs.renumbered(rng.choice(k, n, p=shares / shares.sum()))
    parts = (np.bincount(y) / log_uniform(rng, 8, 400)).astype(int) + 1
    group = graphs.renumbered((parts.cumsum() - parts)[y] + (rng.random(n) * parts[y]).astype(int))
    appeal = rng.lognormal(0, rng.uniform(0.4, 1.3), n).clip(max=40)
    appeal *= rng.lognormal(0, rng.uniform(0, 0.7), k)[y] * rng.lognormal(0, 0.3, n)[group]

    degree = log_uniform(rng, 1.5, min(50, 200_000 / n))
    source = shapes.pick(rng, y * 0, np.zeros(int(n * degree / 2), int), appeal)
    if rng.random() < 0.5:
        source = np.r_[source, np.arange(n)]
    allies = graphs.renumbered(y % max(2, k // 3))
    levels = [shapes.pick(rng, level, level[source], appeal) for level in (group, y, allies, y * 0)]
    mix = rng.dirichlet([4, 2.5, 1, 1.5])
    # Hubs may be less true to their class than others are.
    is_loose = rng.random(len(source)) < rng.uniform(-0.3, 0.3) * np.log(appeal[source]).clip(0, 2)
    edges = np.stack([source, np.choose(np.where(is_loose, 3, rng.choice(4, len(source), p=mix)), levels)])

    matrix = adjacency(edges, n)
    first = matrix.indptr[edges[1]]
    further = (first + rng.random(len(source)) * (matrix.indptr[edges[1] + 1] - first)).astype(int)
    closing = np.stack([source, matrix.indices[further.clip(max=matrix.nnz - 1)]])
    edges = np.hstack([edges, closing[:, rng.random(len(source)) < rng.uniform(0, 0.8)]])
    return Shape(edges, graphs.shuffled(rng, y, rng.uniform(0, 0.25) * (rng.random() < 0.6)))


def routes(rng: Generator) -> Shape:
    """Places of very uneven size, which link by a law of gravity. A class is a range of sizes."""
    n = int(log_uniform(rng, 300, 2000))
    size = rng.lognormal(0, rng.uniform(0.8, 2), n)
    places = rng.random((n, 2))
    pull = np.outer(size, size) / (cdist(places, places) + 0.02) ** rng.uniform(0, 2.5)
    np.fill_diagonal(pull, 0)
    linked = rng.random((n, n)) < pull * (log_uniform(rng, 3, 50) * n / pull.sum())
    # Every place has some route.
    first = (pull.cumsum(1) < rng.random((n, 1)) * pull.sum(1, keepdims=True)).sum(1).clip(max=n - 1)
    return Shape(np.hstack([np.stack(np.triu(linked).nonzero()), [np.arange(n), first]]), _by_activity(rng, size))


def _by_activity(rng: Generator, activity: np.ndarray) -> np.ndarray:
    """Ranges of a noisy measure of it. People look for the busiest more often than for any other."""
    logs = np.log(activity)
    noisy = logs + rng.normal(size=len(logs)) * logs.std() * rng.uniform(0.15, 1)
    shares = [rng.uniform(0.65, 0.95)] if rng.random() < 0.5 else np.linspace(0, 1, rng.integers(4, 7))[1:-1]
    return np.digitize(noisy, np.quantile(noisy, shares))


def affiliations(rng: Generator) -> Shape:
    """Nodes that link only through a few kinds of other nodes, as films do through people, or accounts by devices."""
    n = int(log_uniform(rng, 500, 10_000))
    y = shapes.classes(rng, n, rng.choice([2, 3, 4, 8, 15]))
    activity = rng.lognormal(0, rng.uniform(0, 0.7), n) * rng.lognormal(0, 0.2, y.max() + 1)[y]
    edges = []
    first = n
    for _ in range(rng.integers(1, 4)):
        items = max(y.max() + 1, int(n * log_uniform(rng, 0.01, 2)))
        kind = np.r_[np.arange(y.max() + 1), rng.choice(y, items)]
        appeal = rng.lognormal(0, rng.uniform(0.3, 1.5), len(kind))
        each = rng.choice([1, 1, 2, 3, 6])
        source = np.arange(n).repeat(each if rng.random() < 0.5 else rng.poisson(each * activity))
        is_true = rng.random(len(source)) < rng.uniform(0.1, 0.9)
        own = shapes.pick(rng, kind, y[source], appeal)
        edges.append([source, first + np.where(is_true, own, shapes.pick(rng, kind * 0, source * 0, appeal))])
        first += len(kind)
    return Shape(np.hstack(edges), np.r_[y, np.full(first - n, -1)], side=np.arange(first) < n)

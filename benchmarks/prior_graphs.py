"""The graphs that the prior learns from: generated ones, and variants of real ones. To mend a fault, add its kind."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import ordinary_shapes as shapes
import scipy.sparse as sp
from labelled_graphs import load_file
from numpy.random import Generator
from ordinary_shapes import Shape
from scipy.sparse.csgraph import breadth_first_order
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.datasets import load_digits, make_moons
from sklearn.decomposition import PCA
from sklearn.neighbors import kneighbors_graph

import wmp_torch as wmp

_CLOUD_POINTS = 8000


class Real(NamedTuple):
    """A graph's `matrix` and perhaps its `features`, or a cloud's points as `features` and no matrix."""

    name: str
    y: np.ndarray
    matrix: sp.csr_matrix | None
    features: sp.csr_matrix | np.ndarray | None


def family(name: str) -> str:
    """Files whose names begin alike, such as cora and cora_directed, are left out together."""
    return name.partition("_")[0]


def load_real(folders: Sequence[Path]) -> Iterator[Real]:
    """A file has `edges` and `y`, and further classes under y_NAME; or points `x` and `y`. Copies count once."""
    x, y = load_digits(return_X_y=True)
    yield Real("digits", y, None, x.astype(np.float32))
    seen = set()
    for path in (path for folder in folders for path in sorted(folder.glob("*.npz"))):
        arrays = np.load(path)
        if (key := (family(path.stem), len(arrays["y"]))) in seen:
            continue
        seen.add(key)
        if "edges" not in arrays or not arrays["edges"].size:
            points = PCA(50, random_state=0).fit_transform(arrays["x"][:_CLOUD_POINTS].astype(np.float32))
            yield Real(path.stem, renumbered(arrays["y"][:_CLOUD_POINTS]), None, points)
            continue
        data = load_file(path)
        yield Real(path.stem, renumbered(data.y), data.matrix, data.features)
        for name in (name for name in arrays if name.startswith("y_") and arrays[name].shape == data.y.shape):
            yield Real(path.stem, renumbered(arrays[name]), data.matrix, None)


def renumbered(y: np.ndarray) -> np.ndarray:
    compact = np.full(len(y), -1)
    compact[y >= 0] = np.unique(y[y >= 0], return_inverse=True)[1]
    return compact


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def edges_of(matrix: sp.csr_matrix) -> np.ndarray:
    rows = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
    return np.stack([rows, matrix.indices])[:, rows < matrix.indices]


def ordinary(rng: Generator) -> Shape:
    make = rng.choice(shapes.SHAPES)
    return make(rng, int(log_uniform(rng, 50, 600 if make is shapes.dense_kernel else 10_000)))


def varied(rng: Generator, real: Real) -> Shape:
    """A real graph, perhaps cut down, thinned, or with stray edges, merged classes or shuffled ones."""
    matrix = real.matrix
    y = real.y
    if len(y) > 1000 and rng.random() < (0.8 if matrix.nnz > 150_000 or len(y) > 50_000 else 0.2):
        region = breadth_first_order(matrix, rng.choice(matrix.indices), return_predecessors=False)
        order = region if rng.random() < 0.6 and len(region) > 100 else rng.permutation(len(y))
        kept = np.sort(order[: int(len(y) * log_uniform(rng, 0.05, 0.6)) + 100])
        matrix = matrix[kept][:, kept]
        y = y[kept]
    edges = edges_of(matrix)
    if rng.random() < 0.2:
        edges = edges[:, rng.random(edges.shape[1]) < rng.uniform(0.3, 0.8)]
    if rng.random() < 0.12 and edges.size:
        edges = np.hstack([edges, rng.choice(edges.ravel(), (2, int(edges.shape[1] * rng.uniform(0.1, 1))))])
    return Shape(edges, renumbered(_other_classes(rng, y)))


def _other_classes(rng: Generator, y: np.ndarray) -> np.ndarray:
    k = y.max() + 1
    known = y >= 0
    if not known.any():
        return y
    if rng.random() < 0.1:
        # One class against the rest, and perhaps only a part of it.
        rare = (y == rng.integers(k)) & (rng.random(len(y)) < (1 if k > 8 else log_uniform(rng, 0.05, 1)))
        y = np.where(known, rare, -1)
    elif k > 2 and rng.random() < (0.25 if k < 16 else 0.5):
        y = np.where(known, (rng.permutation(k) % rng.integers(2, min(k, 12)))[y], -1)
    return shuffled(rng, y, rng.uniform(0.1, 1.3)) if rng.random() < 0.12 else y


def shuffled(rng: Generator, y: np.ndarray, share: float) -> np.ndarray:
    """A `share` of the nodes take the class of another."""
    known = y >= 0
    return np.where(known & (rng.random(len(y)) < share), rng.choice(y[known], len(y)), y)


def painted(rng: Generator, shape: Shape) -> Shape:
    """New classes on a real graph, so that its degrees and cycles do not give away which evidence will count.

    Their log-odds mix a field that is smooth, one that alternates along the edges, and the degrees near each node.
    """
    n = len(shape.y)
    k = rng.choice([2, 2, 3, 4, 5, 7])
    matrix = sp.csr_matrix((np.ones(shape.edges.shape[1]), shape.edges), (n, n))
    matrix += matrix.T
    degree = np.asarray(matrix.sum(1)).clip(min=1)
    smooth, alternating = rng.normal(size=(2, n, k))
    for _ in range(int(log_uniform(rng, 2, 30))):
        smooth = matrix @ smooth / degree + 0.3 * smooth
        alternating = 0.7 * alternating - matrix @ alternating / degree
    own_degree = _normal_scores(np.log(degree) + rng.normal(0, 0.1, degree.shape))
    roles = np.hstack([own_degree, 0.4 * own_degree**2, 0.5 * _normal_scores(matrix @ own_degree / degree)])
    fields = _normal_scores(smooth), _normal_scores(alternating), roles @ rng.normal(size=(3, k))
    strengths = rng.uniform(0.3, 2.5, 3) * (rng.random(3) < [0.5, 0.25, 0.6])
    log_odds = np.tensordot(strengths, fields, 1) + rng.normal(size=k) * rng.choice([0, 0.5, 1])
    return Shape(shape.edges, renumbered((log_odds + rng.gumbel(size=(n, k))).argmax(1)))


def _normal_scores(values: np.ndarray) -> np.ndarray:
    return ndtri(rankdata(values, axis=0) / (len(values) + 1))


def web(rng: Generator) -> Shape:
    """Sparse, with hubs, and with classes that each have a typical degree and any liking for the others."""
    n = int(log_uniform(rng, 80, 4000))
    y = shapes.classes(rng, n)
    k = y.max() + 1
    appeal = rng.lognormal(0, rng.uniform(0, 0.9), k)[y] * (1 + rng.pareto(rng.uniform(1.1, 2.5), n)).clip(max=n / 4)
    liking = rng.normal(0, rng.uniform(0.2, 1.5), (k, k)) + np.eye(k) * rng.normal(0, 1.5)
    source = np.r_[np.arange(n), shapes.pick(rng, y * 0, np.zeros(int(n * log_uniform(rng, 0.2, 8)), int), appeal)]
    log_odds = (liking + liking.T)[y[source]] / 2 + np.log(np.bincount(y, appeal))
    wanted = (log_odds + rng.gumbel(size=log_odds.shape)).argmax(1)
    return Shape(np.stack([source, shapes.pick(rng, y, wanted, appeal)]), y)


def block_model(rng: Generator) -> Shape:
    """From below the threshold to far above it, planted or general, perhaps with uneven degrees or a hub."""
    n = int(log_uniform(rng, 100, 20_000))
    k = rng.choice([2, 2, 2, 3, 3, 4, 5, 8])
    y = shapes.classes(rng, n, k)
    if k == 2 and rng.random() < 0.25:
        y = (np.arange(n) < max(5, n * log_uniform(rng, 0.02, 0.15))).astype(int)
    shares = np.bincount(y) / n
    degree = log_uniform(rng, 3, 25)
    theta = min((log_uniform(rng, 0.5, 7) / degree) ** 0.5, 0.95) * (rng.random() > 0.1)
    partner = np.arange(k)
    if rng.random() < 0.35:
        paired = 2 * rng.integers(1, k // 2 + 1)
        partner[:paired] ^= 1
    strength = theta * (1 if rng.random() < 0.6 else rng.uniform(0.5, 1.4, k))
    rates = 1 - theta + np.eye(k)[partner] * strength / np.sqrt(shares * shares[partner])
    busy = np.ones(k) if rng.random() < 0.7 else rng.lognormal(0, 0.25, k)
    if shares[-1] < 0.2 and k == 2 and rng.random() < 0.5:
        # A rare class that keeps to itself, and has its share of the other edges too.
        rates = 1 + np.diag([0, log_uniform(rng, 0.2, 1.5) / shares[1]])
        rates[0, 1] = rates[1, 0] = rng.uniform(0.2, 1)
    joint = (rates + rates.T) * np.outer(shares * busy, shares * busy)
    ends = np.divmod(rng.choice(k * k, int(n * degree / 2), p=joint.ravel() / joint.sum()), k)
    appeal = None if rng.random() < 0.8 else rng.lognormal(0, rng.uniform(0.3, 1.1), n)
    edges = np.stack([shapes.pick(rng, y, wanted, appeal) for wanted in ends])
    if rng.random() < 0.06:
        followers = np.flatnonzero(rng.random(n) < rng.uniform(0.3, 1.5))
        edges = np.hstack([edges, np.stack([followers * 0, followers])])
    return Shape(edges, y)


def many_classes(rng: Generator) -> Shape:
    k = int(log_uniform(rng, 10, 70))
    group = rng.permutation(k * rng.integers(10, 60)) % (k * rng.integers(1, 3))
    return Shape(shapes.planted(rng, group, rng.uniform(6, 14), rng.uniform(0.5, 0.9)), group % k, group)


def villages(rng: Generator) -> Shape:
    """Communities in which some members differ, and perhaps hubs, which are truer to their community."""
    shape = shapes.communities(rng, int(log_uniform(rng, 300, 8000)))
    n = len(shape.y)
    appeal = 1 + rng.pareto(1.5, n).clip(max=60) * (rng.random() < 0.5)
    edges = shapes.planted(rng, shape.group, rng.uniform(6, 12), rng.uniform(0.6, 0.9), appeal)
    kin = shapes.pick(rng, shape.y, shape.y[edges[0]], appeal)
    is_road = (shape.group[edges[0]] != shape.group[edges[1]]) & (rng.random(edges.shape[1]) < rng.uniform(0, 0.8))
    edges[1] = np.where(is_road, kin, edges[1])
    differs = (rng.random(n) < rng.uniform(0, 0.3)) & (appeal < 8)
    return Shape(edges, np.where(differs, rng.permutation(shape.y), shape.y), shape.group)


def pieces(rng: Generator) -> Shape:
    """A few or many paths, stars, cliques or complete two-sided graphs, down to the graphs that people try by hand."""
    count = rng.choice([2, 2, 3, int(log_uniform(rng, 4, 300))])
    size = int(log_uniform(rng, 2, max(4, min(400, 2000 / count))))
    kind = rng.choice(["path", "star", "clique", "two sides"], p=[0.4, 0.35, 0.18, 0.07])
    size = size if kind in ("path", "star") else min(size + 1, 12)
    members = np.arange(count * size).reshape(count, size)
    group = np.arange(count).repeat(size)
    y = shapes.classes(rng, count)[group]
    if kind == "two sides":
        return Shape(np.stack(np.meshgrid(members[0], members[1])).reshape(2, -1), group[: 2 * size])
    inner = {"path": np.arange(size - 1) + [[0], [1]], "star": np.arange(1, size) * [[0], [1]]}
    edges = members[:, inner.get(kind, np.stack(np.triu_indices(size, 1)))].transpose(1, 0, 2).reshape(2, -1)
    if rng.random() < 0.5:
        edges = np.hstack([edges, np.stack([members[:-1, -1], members[1:, 0]])])
    if kind == "star":
        is_leaf = np.arange(len(y)) % size > 0
        y = np.where(is_leaf & (rng.random(len(y)) < rng.uniform(0, 0.3)), rng.permutation(y), y)
    return Shape(edges, y, group)


def _blobs(rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Many round ones, or a few long ones that overlap, as in a small table of measurements."""
    if rng.random() < 0.55:
        points, y, group = shapes.cloud(rng, int(log_uniform(rng, 100, 2500)), rng.choice([2, 4, 10, 30]))
        return points, group if rng.random() < 0.6 else y
    y = shapes.classes(rng, int(log_uniform(rng, 80, 800)))
    dimensions = rng.choice([2, 4, 8])
    centres = rng.normal(size=(y.max() + 1, dimensions)) * rng.uniform(2, 5) / dimensions**0.5
    return centres[y] + rng.normal(size=(len(y), dimensions)) * rng.lognormal(-0.3, 0.6, dimensions), y


def near_points(rng: Generator, cloud: Real | None) -> Shape:
    """Some points of a real `cloud`, or generated ones, as `knn_graph` links them or without weights."""
    if cloud is not None:
        classes = rng.permutation(cloud.y.max() + 1)[: rng.integers(2, 2 * cloud.y.max())]
        kept = np.flatnonzero(np.isin(cloud.y, classes))
        chance = np.ones(len(classes)) if rng.random() < 0.7 else rng.uniform(0.15, 1, len(classes))
        kept = kept[rng.random(len(kept)) < chance[renumbered(cloud.y[kept])]]
        kept = rng.permutation(kept)[: int(log_uniform(rng, 600, 5000))]
        points = cloud.features[kept]
        y = renumbered(cloud.y[kept])
    elif rng.random() < 0.3:
        points, y = make_moons(
            int(log_uniform(rng, 200, 2000)), noise=rng.uniform(0.04, 0.2), random_state=rng.integers(1e9)
        )
    else:
        points, y = _blobs(rng)
    if rng.random() < 0.25:
        return Shape(np.stack(kneighbors_graph(points, rng.integers(6, 13)).nonzero()), y)
    if rng.random() < 0.15:
        # Rows that repeat become hubs, which say nothing of how the classes lie.
        is_copied = rng.random(len(y)) < log_uniform(rng, 0.01, 0.15)
        copies = 1 + is_copied * rng.geometric(1 / log_uniform(rng, 3, 40), len(y))
        rows = rng.permutation(np.arange(len(y)).repeat(copies))[:5000]
        points = points[rows]
        y = y[rows]
    graph = wmp.knn_graph(points)
    return Shape(graph.edge_index.numpy(), y, weight=graph.edge_weight.numpy())

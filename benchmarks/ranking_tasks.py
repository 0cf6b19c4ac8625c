"""Which positives a ranking is told of, and personalised PageRank as its peer."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator
from ordinary_shapes import Shape
from peers import adjacency
from prior_graphs import log_uniform

import wmp_torch as wmp
from wmp_torch.fit.positives.links import Selection

WAYS = ("at random", "best connected", "least connected", "one region")
# How often each is drawn for training.
_WAYS = dict(zip(WAYS, [0.5, 0.15, 0.12, 0.14], strict=True)) | {"by degree": 0.09}
# In the mean of log(1 + degree).
_NOTABLE_SHIFT = 0.15


class Task(NamedTuple):
    """
    Attributes:
        labels: 1, 0 or −1 for each node.
        judged: the listed nodes that have a class.
        selection: how the known positives differ from the others, as a place among the fields of `Selection`.
    """

    graph: wmp.Graph
    matrix: sp.csr_matrix
    labels: np.ndarray
    positive: np.ndarray
    judged: np.ndarray
    selection: int


def pagerank(matrix: sp.csr_matrix, known: np.ndarray) -> np.ndarray:
    """With α = 0.85, restarting at the `known` nodes."""
    degree = np.diff(matrix.indptr).clip(min=1)
    restart = np.zeros(matrix.shape[0])
    restart[known] = 1
    mass = restart
    for _ in range(50):
        mass = 0.85 * (matrix @ (mass / degree)) + restart
    return mass


def draw_known(rng: Generator, matrix: sp.csr_matrix, positive: np.ndarray, count: int, way: str) -> np.ndarray:
    """Ties fall at random. A region holds the positives that are the fewest steps from one of them."""
    members = rng.permutation(np.flatnonzero(positive))
    degree = np.diff(matrix.indptr)[members]
    if way == "one region":
        cost = sp.csgraph.dijkstra(matrix, indices=members[0], unweighted=True)[members]
    elif way == "by degree":
        cost = -np.log(degree + 0.1) - rng.gumbel(size=len(members))
    else:
        cost = {"at random": 0 * degree, "best connected": -degree, "least connected": degree}[way]
    return members[np.argsort(cost, kind="stable")[:count]]


def draw_tasks(rng: Generator, kind: str, shape: Shape, count: int) -> Iterator[Task]:
    """Up to so many, on one graph."""
    side = np.ones(len(shape.y), bool) if shape.side is None else shape.side
    y = np.where(side, shape.y, -1)
    sizes = np.bincount(y[y >= 0], minlength=1)
    # People try a ranking on a graph that they can draw.
    fits = (sizes >= (3 if kind == "pieces" else 10)) & (sizes <= 0.5 * sizes.sum())
    if not shape.edges.size or not fits.any():
        return
    graph = wmp.Graph(shape.edges, len(y), shape.weight, node_type=None if side.all() else side.astype(int))
    matrix = adjacency(shape.edges, len(y))
    for _ in range(count):
        positive = y == rng.choice(np.flatnonzero(fits))
        labels, selection = _draw_labels(rng, matrix, y >= 0, positive)
        judged = np.flatnonzero((labels < 0) & (y >= 0))
        if positive[judged].any() and not positive[judged].all():
            yield Task(graph, matrix, labels, positive, judged, selection)


def _draw_labels(
    rng: Generator, matrix: sp.csr_matrix, has_class: np.ndarray, positive: np.ndarray
) -> tuple[np.ndarray, int]:
    """1, 0 or −1 for each node, and the selection. Negatives come from the review of a list, or at random."""
    count = int(log_uniform(rng, 1 if rng.random() < 0.15 else 4, max(4.5, min(500, 0.55 * positive.sum()))))
    way = rng.choice(list(_WAYS), p=list(_WAYS.values()))
    known = draw_known(rng, matrix, positive, min(count, positive.sum() - 1), way)
    log_degree = np.log1p(np.diff(matrix.indptr))
    shift = log_degree[known].mean() - log_degree[positive].mean()
    selection = "clustered" if way == "one region" else "fair"
    if way not in ("at random", "one region") and abs(shift) > _NOTABLE_SHIFT:
        selection = "hubs" if shift > 0 else "leaves"
    labels = np.full(len(positive), -1)
    labels[known] = 1
    others = np.flatnonzero(has_class & (labels < 0))
    draw = rng.random()
    if draw < 0.1:
        mass = pagerank(matrix, known) / np.diff(matrix.indptr).clip(min=1) ** rng.uniform(0.3, 1)
        reviewed = others[np.argsort(-mass[others])[: int(positive.sum() * log_uniform(rng, 0.03, 0.8)) + 1]]
        labels[reviewed] = positive[reviewed]
        if selection == "fair" and positive[reviewed].sum() > count / 4:
            selection = "clustered"
    elif draw < 0.18:
        cleared = rng.permutation(others[~positive[others]])
        labels[cleared[: min(int(count * log_uniform(rng, 0.3, 15)), len(cleared) // 2)]] = 0
    elif draw < 0.23:
        labels[rng.choice(others, int(count * rng.uniform(0, 0.3)))] = 1
    return labels, Selection._fields.index(selection)

"""A task is a graph with some of its classes shown, in one of the ways that `classify` takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import ordinary_shapes as shapes
import prior_graphs as graphs
import scipy.sparse as sp
from numpy.random import Generator
from ordinary_shapes import Shape
from prior_graphs import Real, log_uniform, renumbered
from prior_guesses import generated, graph_network, regression, timid_guesses

import wmp_torch as wmp

# How often each kind of graph is drawn.
KINDS = {
    "real": 0.28,
    "real, painted": 0.05,
    "real with features": 0.04,
    "ordinary": 0.31,
    "block model": 0.12,
    "points": 0.07,
    "pieces": 0.045,
    "villages": 0.05,
    "web": 0.025,
    "many classes": 0.01,
}
# For tasks that all have guesses: the kinds, how much commoner timid guesses are, and how often a network makes them.
_KINDS_FOR_GUESSES = KINDS | {"real with features": 0.3, "block model": 0.25}
_MORE_TIMID = 4
_FROM_A_NETWORK = {"real with features": 0.45, "real": 0.4, "block model": 0.15}
# So small a graph gets no guesses, as all of them might be missing.
_FEW_NODES = 30
_MAKERS = {
    "ordinary": graphs.ordinary,
    "block model": graphs.block_model,
    "pieces": graphs.pieces,
    "villages": graphs.villages,
    "web": graphs.web,
    "many classes": graphs.many_classes,
}
_TIMID = {"real": 0.02, "villages": 0.1, "ordinary": 0.025}
# How often most classes are shuffled: on any kind of graph, the edges may say nothing.
_SHUFFLED = {"ordinary": 0.07, "points": 0.04, "pieces": 0.03, "villages": 0.03}
_WAYS = {"random": 0.53, "class by class": 0.21, "hubs": 0.06, "a fifth wrong": 0.04, "one region": 0.03}
_WAYS |= {"by degree": 0.04, "leaves": 0.01, "hubs of one class": 0.06, "borders": 0.02}


class Task(NamedTuple):
    """`source` names the real data, if any. `options` are those of `classify`."""

    kind: str
    source: str
    graph: wmp.Graph
    y: np.ndarray
    labels: np.ndarray
    options: dict[str, Any]


def draw_task(rng: Generator, real: Sequence[Real], for_guesses: bool) -> Task | None:
    """None where the draw leaves nothing to learn."""
    kind = _choose(rng, _KINDS_FOR_GUESSES if for_guesses else KINDS)
    source = None
    if kind.startswith("real"):
        networks = [one for one in real if one.matrix is not None]
        if kind == "real with features":
            networks = [one for one in networks if one.features is not None and len(one.y) <= 10_000]
        if not networks:
            return None
        source = networks[rng.integers(len(networks))]
        if kind == "real with features":
            shape = Shape(graphs.edges_of(source.matrix), source.y)
        else:
            shape = graphs.varied(rng, source)
    elif kind == "points":
        clouds = [one for one in real if one.matrix is None]
        source = clouds[rng.integers(len(clouds))] if rng.random() < 0.52 else None
        shape = graphs.near_points(rng, source)
    else:
        shape = _MAKERS[kind](rng)
    if kind == "real, painted":
        shape = graphs.painted(rng, shape)
    if rng.random() < _SHUFFLED.get(kind, 0):
        shape = shape._replace(y=graphs.shuffled(rng, shape.y, rng.uniform(0.5, 1.5)))
    if shape.y.max() < 1 or not shape.edges.size or (source and (shape.y >= 0).sum() < 40):
        return None
    if for_guesses and len(shape.y) <= _FEW_NODES:
        return None

    # The fit samples nodes by their ids, so each task has new ones.
    order = rng.permutation(len(shape.y))
    by_node = (None if part is None else part[order] for part in shape[1:4])
    shape = Shape(order.argsort()[shape.edges], *by_node, shape.weight)
    shape = shape._replace(y=renumbered(shape.y))
    graph = _with_weights(rng, shape, kind)
    matrix = sp.csr_matrix((np.ones(graph.num_arcs), graph.col.numpy(), graph.rowptr.numpy()), (len(order),) * 2)
    task = Task(kind, source.name if source else "", graph, shape.y, shape.y, {})
    if rng.random() < _TIMID.get(kind, 0) * (_MORE_TIMID if for_guesses else 1):
        options, y = timid_guesses(rng, task.y)
        return task._replace(y=y, labels=np.full(len(y), -1), options=options)
    task = task._replace(labels=_draw_labels(rng, shape, matrix, kind))
    features = source.features[order] if kind == "real with features" else None
    return _with_options(rng, task, matrix, features, for_guesses)


def _choose(rng: Generator, chances: dict[str, float]) -> str:
    return str(rng.choice(list(chances), p=np.array(list(chances.values())) / sum(chances.values())))


def _with_weights(rng: Generator, shape: Shape, kind: str) -> wmp.Graph:
    chance = 0.3 if kind == "ordinary" else 0.06 * (shape.edges.shape[1] < 50_000)
    if shape.weight is not None or rng.random() > chance:
        return wmp.Graph(shape.edges, len(shape.y), shape.weight)
    return wmp.Graph(shapes.weighted(rng, shape, rng.choice(shapes.WEIGHTS[3:])))


def _draw_labels(rng: Generator, shape: Shape, matrix: sp.csr_matrix, kind: str) -> np.ndarray:
    y = shape.y
    k = y.max() + 1
    known = np.flatnonzero(y >= 0)
    share = log_uniform(rng, 0.003, 0.25) if kind in ("ordinary", "block model") else log_uniform(rng, 0.005, 0.6)
    count = max(5 if kind == "ordinary" else k, int(len(known) * share))
    way = rng.choice(shapes.ways_of_labelling(shape)) if kind == "ordinary" else _choose(rng, _WAYS)
    if way == "class by class" and kind != "ordinary" and rng.random() < 0.5:
        count = k * rng.choice([1, 3, 5, 10, 20, 20, 40])
    if kind == "points" and rng.random() < 0.8:
        count = k * rng.choice([1, 1, 2, 2, 3, 5, 10])
        way = "class by class" if rng.random() < 0.75 else way
    if kind == "real with features":
        count = int(len(known) * log_uniform(rng, 0.04, 0.7))
        way = "random" if rng.random() < 0.8 else "class by class"
    if kind in ("pieces", "villages") and shape.group is not None and rng.random() < (0.5 if kind == "pieces" else 0.1):
        # The first of a group is a path's end, or a star's centre.
        by_degree = np.argsort(np.diff(matrix.indptr) * rng.choice([-1, -1, 0, 1]), kind="stable")
        chosen = by_degree[np.unique(shape.group[by_degree], return_index=True)[1]]
    elif way in ("by degree", "leaves", "hubs of one class", "borders"):
        chosen = known[np.argsort(-_preference(rng, way, matrix, y)[known])[:count]]
    else:
        if len(known) < len(y):
            shape = Shape(shape.edges, y[known])
            matrix = matrix[known][:, known]
        way = way if matrix.nnz else "random"
        labels = np.full(len(y), -1)
        labels[known] = shapes.draw_labels(rng, shape, matrix, way, count)
        return labels
    labels = np.full(len(y), -1)
    labels[chosen] = y[chosen]
    for missed in np.setdiff1d(y[known], labels):
        labels[np.argmax(y == missed)] = missed
    return labels


def _preference(rng: Generator, way: str, matrix: sp.csr_matrix, y: np.ndarray) -> np.ndarray:
    """Nodes are labelled in its falling order. Suggestions favour well-linked nodes, and those between classes."""
    log_degree = np.log1p(np.diff(matrix.indptr))
    noise = rng.gumbel(size=len(y))
    if way == "hubs of one class":
        is_found = y == rng.integers(y.max() + 1)
        place = np.empty(len(y))
        place[is_found] = (-log_degree[is_found]).argsort().argsort()
        place[~is_found] = rng.permutation((~is_found).sum())
        return -place
    if way == "borders":
        rows, columns = matrix.nonzero()
        unlike = np.bincount(rows, y[rows] != y[columns], len(y)) / np.diff(matrix.indptr).clip(min=1)
        return noise + 4 * np.sqrt(unlike) + rng.uniform(0, 1.5) * log_degree
    return noise + log_degree * (rng.uniform(0.7, 4) if way == "by degree" else -4)


def _with_options(
    rng: Generator, task: Task, matrix: sp.csr_matrix, features: sp.csr_matrix | None, for_guesses: bool
) -> Task:
    y = task.y
    labels = task.labels
    options: dict[str, Any] = {"num_classes": int(y.max()) + 1}
    hidden = np.flatnonzero((labels < 0) & (y >= 0))
    chance = 0.35 if task.kind == "block model" else 0.11
    is_guessed = features is not None or (len(y) > _FEW_NODES and rng.random() < chance) or for_guesses
    if for_guesses and rng.random() < _FROM_A_NETWORK.get(task.kind, 0.3):
        options |= graph_network(rng, y, labels, matrix, features)
    elif is_guessed:
        options |= generated(rng, y, labels, matrix) if features is None else regression(rng, features, labels)
    if is_guessed and rng.random() < (0.5 if task.kind == "block model" else 0.33):
        return task._replace(labels=np.full(len(y), -1), options=options)
    if rng.random() < (0.45 if is_guessed else 0.12) and len(hidden) > 40:
        count = int(min(log_uniform(rng, 0.3, 4) * (labels >= 0).sum() + 10, 0.6 * len(hidden), 1000))
        options["val_mask"] = np.isin(np.arange(len(y)), rng.choice(hidden, count, replace=False))
        labels = np.where(options["val_mask"], y, labels)
    if rng.random() < 0.06:
        options["class_shares"] = np.bincount(y[y >= 0])
    if rng.random() < 0.02:
        options["depth"] = int(log_uniform(rng, 1, 30))
    return task._replace(labels=labels, options=options)

"""Which positives a ranking is told of, and personalised PageRank as its peer."""

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator

WAYS = ("at random", "best connected", "least connected", "one region")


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

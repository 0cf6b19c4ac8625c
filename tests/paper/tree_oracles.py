"""Slow, plain statements of what the paper's functions compute, for one tree at a time."""

from itertools import product

import numpy as np

from wmp_torch.blockmodel import BlockModel
from wmp_torch.paper import Forest

# Unequal classes of one mean degree (4), and three classes with eigenvalues of both signs.
UNEQUAL = BlockModel([300, 700], np.array([[11, 1], [1, 37 / 7]]) / 1000)
MIXED = BlockModel([200, 300, 500], np.array([[14, 1, 1], [1, 1, 7], [1, 7, 2]]) / 1000)


def random_tree(seed, depth=3, width=7):
    """One tree whose parents come in no order, and which often has branches that end early."""
    rng = np.random.default_rng(seed)
    sizes = [1, *rng.integers(2, width + 1, depth)]
    return Forest.from_parents(1, [rng.integers(sizes[d], size=sizes[d + 1]) for d in range(depth)])


def parents_and_depths(tree):
    return np.array([-1, *tree.edge_index[0].tolist()]), np.repeat(np.arange(tree.depth + 1), tree.sizes)


def solve_network(tree, theta, grounded):
    """The current into each vertex, and the root's voltage, when a unit current leaves by the grounded vertices."""
    parent, depth = parents_and_depths(tree)
    incidence = np.eye(len(parent))[parent[1:]] - np.eye(len(parent))[1:]
    conductance = theta ** (2.0 * depth[1:])
    laplacian = incidence.T @ (conductance[:, None] * incidence)
    voltage = np.zeros(len(parent))
    voltage[~grounded] = np.linalg.solve(laplacian[~grounded][:, ~grounded], np.eye(len(parent))[0, ~grounded])
    return np.array([1, *conductance * (incidence @ voltage)]), voltage[0]


def all_labellings(tree, transition):
    """Every assignment of classes [count, vertices], and its probability given the root's class."""
    parent, _ = parents_and_depths(tree)
    classes = np.array(list(product(range(len(transition)), repeat=len(parent))))
    return classes, transition[classes[:, parent[1:]], classes[:, 1:]].prod(1)


def printed_algorithm2(tree, labels, transition, theta, w, delta):
    """The root's message, μ and σ², vertex by vertex as the paper prints them."""
    parent, depth = parents_and_depths(tree)
    current, _ = solve_network(tree, theta, depth == tree.depth)
    start = np.where(depth == tree.depth, theta ** (-2 * tree.depth) * current, 0)
    message = start * (w[labels] - (1 - delta) * w.mean())
    mu, sigma2 = delta * np.outer(start, w), (start * np.ptp(w)) ** 2
    for u in range(len(parent) - 1, 0, -1):
        message[parent[u]] += theta * message[u]
        mu[parent[u]] += theta * transition @ mu[u]
        sigma2[parent[u]] += theta**2 * (sigma2[u] + (np.ptp(mu[u]) / 2) ** 2)
    return message[0], mu[0], sigma2[0]

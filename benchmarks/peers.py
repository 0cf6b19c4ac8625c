"""The training-free classifiers that people use today, each untuned and in its fastest form.

A peer is prepared once from a symmetric SciPy CSR matrix. The prepared peer takes labels [n], -1 where unknown, and
returns class scores [n, k], whose row is all zeros where it has no answer. `predict` gives those nodes the majority
class.
"""

import warnings
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components

Prepared = Callable[[np.ndarray], np.ndarray]


def adjacency(edges: np.ndarray, num_nodes: int) -> sp.csr_matrix:
    """The symmetric 0/1 matrix of an edge index, without loops."""
    u, v = edges[:, edges[0] != edges[1]]
    matrix = sp.csr_matrix((np.ones(2 * len(u), np.float32), (np.r_[u, v], np.r_[v, u])), (num_nodes, num_nodes))
    matrix.data[:] = 1
    return matrix


def torch_csr(
    matrix: sp.csr_matrix, device: str | torch.device = "cpu", index: torch.dtype = torch.int64
) -> torch.Tensor:
    with warnings.catch_warnings(action="ignore"):  # torch calls CSR a beta
        indices = (torch.from_numpy(part).to(index) for part in (matrix.indptr, matrix.indices))
        return torch.sparse_csr_tensor(*indices, torch.from_numpy(matrix.data).float(), size=matrix.shape).to(device)


def _normalised(matrix: sp.csr_matrix, device: str | torch.device, index: torch.dtype) -> torch.Tensor:
    scale = sp.diags(np.maximum(np.asarray(matrix.sum(1)).ravel(), 1e-30) ** -0.5)
    return torch_csr((scale @ matrix @ scale).tocsr(), device, index)


def ten_products_on(matrix: sp.csr_matrix, device: str | torch.device) -> Callable[[torch.Tensor], torch.Tensor]:
    """Ten bare steps of label propagation on an int32 CSR tensor: the least that any such method costs."""
    normalised = _normalised(matrix, device, torch.int32)

    def run(y: torch.Tensor) -> torch.Tensor:
        out = start = (y[:, None] == torch.arange(int(y.max()) + 1, device=y.device)).float()
        for _ in range(10):
            out = torch.addmm(start, normalised, out, beta=0.1, alpha=0.9)
        return out

    return run


def label_matrix_propagation_on(
    matrix: sp.csr_matrix, device: str | torch.device = "cpu", index: torch.dtype = torch.int32
) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
    """PyG's `LabelPropagation` of labels and a mask, α = 0.9 and 50 layers, on a normalised CSR tensor."""
    from torch_geometric.nn import LabelPropagation

    normalised = _normalised(matrix, device, index)
    model = LabelPropagation(num_layers=50, alpha=0.9)
    # Passing weights is what stops PyG from normalising again.
    return lambda y, mask: model(y, normalised, mask=mask, edge_weight=normalised.values())


def label_propagation_on(
    matrix: sp.csr_matrix, device: str | torch.device = "cpu", index: torch.dtype = torch.int64
) -> Callable[[torch.Tensor], torch.Tensor]:
    """The same of classes, with -1 for unknown."""
    run = label_matrix_propagation_on(matrix, device, index)
    return lambda y: run(y.clamp(min=0), y >= 0)


def label_propagation(matrix: sp.csr_matrix) -> Prepared:
    run = label_propagation_on(matrix)
    return lambda labels: run(torch.from_numpy(labels).long()).numpy()


def poisson_learning(matrix: sp.csr_matrix) -> Prepared:
    """GraphLearning's Poisson learning, 100 steps. It divides by the degree, so it is spared the isolated nodes."""
    import graphlearning

    linked = np.flatnonzero(np.diff(matrix.indptr))
    model = graphlearning.ssl.poisson(matrix[linked][:, linked], solver="gradient_descent", min_iter=100, max_iter=100)
    component = connected_components(matrix, directed=False)[1]

    def run(labels: np.ndarray) -> np.ndarray:
        scores = np.zeros((len(labels), labels.max() + 1))
        known = np.flatnonzero(labels[linked] >= 0)
        classes, compact = np.unique(labels[linked][known], return_inverse=True)
        scores[np.ix_(linked, classes)] = model.fit(known, compact)
        return scores * np.isin(component, component[labels >= 0])[:, None]

    return run


def diffusion(matrix: sp.csr_matrix) -> Prepared:
    """scikit-network's `DiffusionClassifier`."""
    from sknetwork.classification import DiffusionClassifier

    def run(labels: np.ndarray) -> np.ndarray:
        found = DiffusionClassifier().fit(matrix, labels).probs_.toarray()
        classes = np.unique(labels[labels >= 0])
        if len(classes) == classes[-1] + 1:
            return found
        scores = np.zeros((len(labels), classes[-1] + 1))
        scores[:, classes] = found
        return scores

    return run


def majority(matrix: sp.csr_matrix) -> Prepared:
    """The commonest class among the labels, for every node."""
    return lambda labels: np.zeros((len(labels), labels.max() + 1))


PEERS: dict[str, Callable[[sp.csr_matrix], Prepared]] = {
    "label propagation": label_propagation,
    "Poisson learning": poisson_learning,
    "diffusion": diffusion,
    "majority": majority,
}


def predict(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.where(scores.any(1), scores.argmax(1), np.bincount(labels[labels >= 0]).argmax())

"""The spectral baseline of the paper's experiment."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.linalg import eigsh
from torch import Tensor

from wmp_torch.native.settings import plain_settings
from wmp_torch.paper._checks import as_graph, as_labels
from wmp_torch.paper.walk_counts import label_signs


@plain_settings
def spectral(graph: Any, labels: Any) -> Tensor:
    """Two-class scores [n], positive for class 1: the second adjacency eigenvector of the unlabelled nodes' subgraph.

    The labels only orient the eigenvector, through their edges into that subgraph. Labelled nodes score ±1, and
    nodes that the eigenvector does not reach score 0. The eigenvector is found on the CPU.
    """
    labels = as_labels(labels, 2)
    graph = as_graph(graph, len(labels))
    scores = label_signs(labels.cpu()).numpy()
    hidden = np.flatnonzero(scores == 0)
    adjacency = sp.csr_array(
        (np.ones(graph.num_arcs), graph.col.cpu().numpy(), graph.rowptr.cpu().numpy()), shape=(len(scores),) * 2
    )[hidden]
    subgraph = adjacency[:, hidden]
    if len(hidden) < 3 or not subgraph.nnz:
        raise ValueError(
            f"the spectral method needs three unlabelled nodes and an edge among them; "
            f"there are {len(hidden)} with {subgraph.nnz // 2} edges"
        )
    values, vectors = eigsh(subgraph, 2, which="LA", v0=np.random.default_rng(0).normal(size=len(hidden)))
    vector = vectors[:, values.argmin()]
    vector[abs(vector) < 1e-12] = 0
    scores[hidden] = vector if vector @ (adjacency @ scores) >= 0 else -vector
    return torch.from_numpy(scores).to(graph.device)

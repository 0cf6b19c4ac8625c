"""Features of any form and scale as a few dense columns: their leading principal components."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from wmp_torch.graph import Graph

COMPONENTS, _POWER_STEPS = 256, 3
# More columns than this that are mostly 0 are a bag of words.
_FEW_COLUMNS = 64
# A value is held to this many standard deviations.
_OUTLIER = 5.0
Product = Callable[[Tensor], Tensor]


def embed(graph: Graph, x: Tensor) -> tuple[Tensor, Tensor]:
    """[n, up to 256] columns by falling variance, and [n] which nodes have any feature. The storage does not matter."""
    values = x.values() if x.is_sparse else x
    present, missing = graph.total(torch.stack([values.count_nonzero(), values.isnan().count_nonzero()])).tolist()
    stated = graph.all_nodes * x.shape[1] - missing
    if x.shape[1] > _FEW_COLUMNS and present - missing < stated / 2:
        return _bag_of_words(graph, x if x.is_sparse else x.nan_to_num().to_sparse_coo())
    x = x.to_dense() if x.is_sparse else x
    known = ~x.isnan()
    count = graph.total(known.sum(0)).clamp(min=1)
    scores = (x - (graph.total(x.nansum(0, dtype=torch.float64)) / count).float()).nan_to_num_()
    spread = (graph.total(torch.linalg.vector_norm(scores, dim=0, dtype=torch.float64) ** 2) / count).sqrt()
    scores.mul_(torch.where(spread > 0, 1 / spread, 0).float()).clamp_(-_OUTLIER, _OUTLIER)
    if x.shape[1] > COMPONENTS // 2:
        scores = _components(graph, x.shape[1], scores.matmul, scores.T.matmul)
    return scores, known.any(1)


def _bag_of_words(graph: Graph, x: Tensor) -> tuple[Tensor, Tensor]:
    """Each column over the root mean square of its entries, times √log(n / entries), and then rows of unit length."""
    (row, column), values, (rows, columns) = x.indices(), x.values().nan_to_num().double(), x.shape
    sums = values.new_zeros(columns, 2).index_put_(
        (column,), torch.stack([values.sign(), values], 1) ** 2, accumulate=True
    )
    count, squares = graph.total(sums).T
    rarity = ((1 + graph.all_nodes) / (1 + count)).log().clamp(min=0).sqrt() * (
        count / squares.clamp(min=1e-300)
    ).sqrt()
    values = values * rarity[column]
    length = values.new_zeros(rows).index_put_((row,), values**2, accumulate=True).sqrt()
    with warnings.catch_warnings(action="ignore"):  # torch calls CSR a beta
        unit = (values / length.clamp(min=1e-300)[row]).float()
        unit = torch.sparse_coo_tensor(x.indices(), unit, x.shape, is_coalesced=True, check_invariants=False)
        forward, backward = unit.to_sparse_csr(), unit.T.to_sparse_csr()
    return _components(graph, columns, forward.matmul, backward.matmul), length > 0


def _components(graph: Graph, columns: int, times: Product, transposed_times: Product) -> Tensor:
    """X V, where V spans (XᵀX)³ of a fixed random matrix, turned so that the columns are orthogonal (Halko et al.)."""
    draws = torch.Generator().manual_seed(0)
    basis = torch.randn(columns, min(columns, COMPONENTS), generator=draws, dtype=torch.float32).to(graph.device)
    for _ in range(_POWER_STEPS):
        basis = torch.linalg.qr(graph.total(transposed_times(times(basis))))[0].contiguous()
    scores = times(basis)
    turn = torch.linalg.eigh(graph.total((scores.T @ scores).double()).cpu())[1].flip(1)
    return scores @ turn.to(scores)

"""Features of any form and scale as a few dense columns: their leading principal components."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from wmp_torch.fit.workspace import Workspace

COMPONENTS = 256
_POWER_STEPS = 3
# More columns than this that are mostly 0 are a bag of words.
_FEW_COLUMNS = 64
# A value is held to this many standard deviations.
_OUTLIER = 5.0
Product = Callable[[Tensor], Tensor]


def embed(work: Workspace, x: Tensor) -> tuple[Tensor, Tensor]:
    """[n, up to 256] columns by falling variance, and [n] which nodes have any feature. The storage does not matter."""
    values = x.values() if x.is_sparse else x
    present, missing = work.host_total(torch.stack([values.count_nonzero(), values.isnan().count_nonzero()]))
    stated = work.graph.all_nodes * x.shape[1] - missing
    if x.shape[1] > _FEW_COLUMNS and present - missing < stated / 2:
        return _bag_of_words(work, x if x.is_sparse else x.nan_to_num().to_sparse_coo())
    x = x.to_dense() if x.is_sparse else x
    known = ~x.isnan()
    count = work.total(known.sum(0)).clamp(min=1)
    scores = (x - (work.total(x.nansum(0, dtype=torch.float64)) / count).float()).nan_to_num_()
    spread = (work.total(torch.linalg.vector_norm(scores, dim=0, dtype=torch.float64) ** 2) / count).sqrt()
    scores.mul_(torch.where(spread > 0, 1 / spread, 0).float()).clamp_(-_OUTLIER, _OUTLIER)
    if x.shape[1] > COMPONENTS // 2:
        scores = _components(work, x.shape[1], scores.matmul, scores.T.matmul)
    return scores, known.any(1)


def _bag_of_words(work: Workspace, x: Tensor) -> tuple[Tensor, Tensor]:
    unit = unit_rows(x, word_weights(x, work.graph.all_nodes, work.total))
    present = torch.zeros(len(x), dtype=torch.bool, device=x.device).index_fill_(
        0, x.indices()[0][unit.values() != 0], True
    )
    return _components(work, x.shape[1], *products(unit)), present


def word_weights(x: Tensor, rows: int, total: Product = lambda sums: sums) -> Tensor:
    """[d] float64 for sparse `x`: √log(rows / entries), over the root mean square of the column's entries."""
    values = x.values().nan_to_num().double()
    powers = torch.stack([values.sign(), values], dim=1) ** 2
    count, squares = total(values.new_zeros(x.shape[1], 2).index_put_((x.indices()[1],), powers, accumulate=True)).T
    return (((1 + rows) / (1 + count)).log().clamp(min=0) * count / squares.clamp(min=1e-300)).sqrt()


def unit_rows(x: Tensor, scale: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Sparse `x` with each column times its `scale`, and then each row at length 1."""
    row, column = x.indices()
    values = x.values().nan_to_num().double() * scale[column]
    length = values.new_zeros(len(x)).index_put_((row,), values**2, accumulate=True).sqrt_()
    values = (values / length.clamp(min=1e-300)[row]).to(dtype)
    with warnings.catch_warnings(action="ignore"):  # about checks, which the indices need not pass again
        return torch.sparse_coo_tensor(x.indices(), values, x.shape, is_coalesced=True, check_invariants=False)


def products(x: Tensor) -> tuple[Product, Product]:
    """Multiplication by sparse `x`, and by its transpose."""
    with warnings.catch_warnings(action="ignore"):  # torch calls CSR a beta
        return x.to_sparse_csr().matmul, x.T.to_sparse_csr().matmul


def _components(work: Workspace, columns: int, times: Product, transposed_times: Product) -> Tensor:
    def gram_times(basis: Tensor) -> Tensor:
        return work.total(transposed_times(times(basis)))

    return times(principal_axes(columns, COMPONENTS, gram_times, work.graph.device))


def principal_axes(columns: int, count: int, gram_times: Product, device: torch.device) -> Tensor:
    """[columns, count] by falling variance: the Ritz vectors of XᵀX in the span of (XᵀX)³ of a fixed random matrix."""
    draws = torch.Generator().manual_seed(0)
    basis = torch.randn(columns, min(columns, count), generator=draws, dtype=torch.float32, device="cpu").to(device)
    for _ in range(_POWER_STEPS):
        basis = torch.linalg.qr(gram_times(basis))[0].contiguous()
    return basis @ torch.linalg.eigh((basis.T @ gram_times(basis)).double().cpu())[1].flip(1).to(basis)

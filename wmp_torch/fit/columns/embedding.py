"""Many columns as a few dense ones: their leading principal components."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from wmp_torch.fit.workspace import Workspace

COMPONENTS = 256
_POWER_STEPS = 3
# Keeps the Gram matrix of unit columns positive definite where they are dependent.
_RIDGE = 1e-11
Product = Callable[[Tensor], Tensor]


def column_sums(x: Tensor, values: Tensor) -> Tensor:
    """[any, d], from some `values` [entries, any] for the entries of sparse `x`."""
    return values.new_zeros(x.shape[1], values.shape[1]).index_put_((x.indices()[1],), values, accumulate=True).T


def embed_dense(work: Workspace, x: Tensor) -> Tensor:
    """[n, up to 256], by falling variance."""
    return x @ work.tensor(work.learned("table axes", _axes, work, x.shape[1], x.matmul, x.T.matmul))


def embed_words(work: Workspace, x: Tensor) -> Tensor:
    """The same for a sparse bag of words, which are weighted by their rarity."""
    weights = work.learned("word weights", word_weights, x, work.graph.all_nodes, work.total)
    unit = unit_rows(x, work.tensor(weights))
    times = product(unit)
    return times(work.tensor(work.learned("word axes", lambda: _axes(work, x.shape[1], times, product(unit.T)))))


def word_weights(x: Tensor, rows: int, total: Product = lambda sums: sums) -> Tensor:
    """[d] float64 for sparse `x`: √log(rows / entries), over the root mean square of the column's entries."""
    values = x.values().nan_to_num().double()
    powers = torch.stack([values.sign(), values], dim=1) ** 2
    count, squares = total(column_sums(x, powers))
    return (((1 + rows) / (1 + count)).log().clamp(min=0) * count / squares.clamp(min=1e-300)).sqrt()


def unit_rows(x: Tensor, scale: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Sparse `x` with each column times its `scale`, and then each row at length 1."""
    row, column = x.indices()
    values = x.values().nan_to_num().double() * scale[column]
    length = values.new_zeros(len(x)).index_put_((row,), values**2, accumulate=True).sqrt_()
    values = (values / length.clamp(min=1e-300)[row]).to(dtype)
    with warnings.catch_warnings(action="ignore"):  # about checks, which the indices need not pass again
        return torch.sparse_coo_tensor(x.indices(), values, x.shape, is_coalesced=True, check_invariants=False)


def product(x: Tensor) -> Product:
    """Multiplication by sparse `x`."""
    with warnings.catch_warnings(action="ignore"):  # torch calls CSR a beta
        return x.to_sparse_csr().matmul


def _axes(work: Workspace, columns: int, times: Product, transposed_times: Product) -> Tensor:
    def gram_times(basis: Tensor) -> Tensor:
        return work.total(transposed_times(times(basis)))

    return principal_axes(columns, COMPONENTS, gram_times, work.graph.device)


def principal_axes(columns: int, count: int, gram_times: Product, device: torch.device) -> Tensor:
    """[columns, count] by falling variance: the Ritz vectors of XᵀX in the span of (XᵀX)³ of a fixed random matrix."""
    draws = torch.Generator().manual_seed(0)
    basis = torch.randn(columns, min(columns, count), generator=draws, dtype=torch.float32, device="cpu").to(device)
    for _ in range(_POWER_STEPS):
        basis = _orthonormal(gram_times(basis))
    return basis @ torch.linalg.eigh((basis.T @ gram_times(basis)).double().cpu())[1].flip(1).to(basis)


def _orthonormal(basis: Tensor) -> Tensor:
    """By Cholesky's QR in float64, as Householder's is slow on several threads.

    One pass leaves nearly dependent columns short, and the second mends that.
    """
    basis = basis.double()
    for _ in range(2):
        basis = torch.nn.functional.normalize(basis, dim=0, eps=1e-300)
        gram = (basis.T @ basis).cpu()
        gram.diagonal().add_(_RIDGE)
        basis = basis @ whitening_for(gram).to(basis)
    return basis.float()


def whitening_for(gram: Tensor) -> Tensor:
    """The upper triangular W with Wᵀ·`gram`·W = I."""
    return torch.linalg.cholesky(gram).inverse().T

"""Node features as people have them, as one float32 tensor."""

import warnings
from typing import Any

import torch
from torch import Tensor

from wmp_torch.graph.formats import as_tensor, is_scipy


def read_features(x: Any, size: int | None, device: torch.device, name: str = "x") -> Tensor:
    """[size, d], dense with NaN for missing, or sparse in coalesced COO form."""
    if isinstance(x, dict):
        raise TypeError("x is a dict by node type, and that needs a HeteroData as the graph")
    if is_scipy(x):
        entries = x.tocoo()
        index = torch.stack([as_tensor(part, name).long() for part in (entries.row, entries.col)])
        x = sparse(index, as_tensor(entries.data, name), *x.shape)
    if isinstance(x, Tensor) and x.layout != torch.strided:
        x = x.detach().to_sparse_coo().to(torch.promote_types(x.dtype, torch.float32)).coalesce()
    else:
        x = as_tensor(x, name)
        x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2 or size not in (None, len(x)) or not x.shape[1] or (size is None and not len(x)):
        hint = f": pass its transpose, {name}.T" if x.ndim == 2 and x.shape[1] == size else ""
        raise ValueError(f"{name} must have shape [{size or 'n'}, d], a row for each node, got {list(x.shape)}{hint}")
    x = x.to(device, torch.float32)
    x = x.coalesce() if x.is_sparse else x
    if (infinite := (x.values() if x.is_sparse else x).isinf()).any():
        place = infinite.nonzero()[0]
        row, column = (x.indices()[:, place[0]] if x.is_sparse else place).tolist()
        raise ValueError(f"{name}[{row}, {column}] is infinite, or too large for float32: pass NaN for a missing value")
    return x


def sparse(index: Tensor, values: Tensor, rows: int, columns: int) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # about checks, which the indices need not pass again
        return torch.sparse_coo_tensor(index, values, (rows, columns), check_invariants=False).coalesce()

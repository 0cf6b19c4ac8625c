"""Node features as people have them."""

import warnings
from typing import Any

import torch
from torch import Tensor

from wmp_torch.fit.problem import Features
from wmp_torch.graph.formats import as_tensor, is_a, is_scipy


def read_features(x: Any, size: int | None, device: torch.device, name: str = "x") -> Features:
    """With a row for each of `size` nodes."""
    if isinstance(x, dict):
        raise TypeError("x is a dict by node type, and that needs a HeteroData as the graph")
    features = x if isinstance(x, Features) else _as_features(x, name)
    x = features.values
    if x.ndim != 2 or size not in (None, len(x)) or not x.shape[1] or (size is None and not len(x)):
        hint = f": pass its transpose, {name}.T" if x.ndim == 2 and x.shape[1] == size else ""
        raise ValueError(f"{name} must have shape [{size or 'n'}, d], a row for each node, got {list(x.shape)}{hint}")
    x = x.to(device, torch.float32)
    x = x.coalesce() if x.is_sparse else x
    if (infinite := (x.values() if x.is_sparse else x).isinf()).any():
        place = infinite.nonzero()[0]
        row, column = (x.indices()[:, place[0]] if x.is_sparse else place).tolist()
        cell = f"{name}[{row}, {column if features.names is None else repr(features.names[column])}]"
        raise ValueError(f"{cell} is infinite, or too large for float32: pass NaN for a missing value")
    return features._replace(values=x)


def _as_features(x: Any, name: str) -> Features:
    if is_a(x, "pandas", "Series"):
        x = x.to_frame()
    if is_a(x, "pandas", "DataFrame"):
        from wmp_torch.inputs.frames import read_frame

        return read_frame(x, name)
    if is_scipy(x):
        entries = x.tocoo()
        index = torch.stack([as_tensor(part, name).long() for part in (entries.row, entries.col)])
        x = sparse(index, as_tensor(entries.data, name), *x.shape)
    if isinstance(x, Tensor) and x.layout != torch.strided:
        return Features(x.detach().to_sparse_coo().to(torch.promote_types(x.dtype, torch.float32)).coalesce())
    x = as_tensor(x, name)
    return Features(x[:, None] if x.ndim == 1 else x)


def sparse(index: Tensor, values: Tensor, rows: int, columns: int) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # about checks, which the indices need not pass again
        return torch.sparse_coo_tensor(index, values, (rows, columns), check_invariants=False).coalesce()

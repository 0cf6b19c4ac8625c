"""Points of any form as a few coordinates in which Euclidean distance means likeness."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.chunks import map_dense_rows
from wmp_torch.fit.columns.embedding import principal_axes, product, unit_rows, word_weights
from wmp_torch.fit.columns.kinds import select
from wmp_torch.fit.problem import Features

METRICS = ("auto", "euclidean", "cosine")
# Further components hold more noise than likeness.
COMPONENTS = 50
# Scales and axes come from about this many rows, and a dense chunk holds about this many numbers.
_SAMPLE, _CHUNK = 4096, 1 << 22
# More columns than this, with under a tenth of their entries filled, are a bag of words.
_FEW_COLUMNS, _FILLED = 64, 0.1


class Coordinates(NamedTuple):
    """Maps rows x to ((x − centre) · scale) @ axes, with missing values at the centre.

    Attributes:
        centre: [d], or None for a bag of words, which stays sparse.
        axes: [d, components], or None to keep the columns.
        unit: whether rows are then brought to length 1.
    """

    centre: Tensor | None
    scale: Tensor
    axes: Tensor | None
    unit: bool

    def __call__(self, x: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        if self.centre is None and self.axes is not None:
            points = product(unit_rows(x.to_sparse_coo(), self.scale, dtype))(self.axes.to(dtype))
        else:
            points = map_dense_rows(x, lambda rows: self._of_dense(rows.to(dtype)))
        return torch.nn.functional.normalize(points, out=points) if self.unit else points

    def _of_dense(self, rows: Tensor) -> Tensor:
        rows = (rows - (0 if self.centre is None else self.centre)).mul_(self.scale).nan_to_num_()
        return rows if self.axes is None else rows @ self.axes.to(rows)


def fit_coordinates(x: Tensor, metric: str) -> Coordinates:
    """For `x` [n, d], dense or coalesced. Its storage does not change the result."""
    if metric not in METRICS:
        raise ValueError(f"metric must be one of {', '.join(map(repr, METRICS))}, got {metric!r}")
    rows, columns = x.shape
    values = x.values() if x.is_sparse else x
    filled = sum(int(part.nan_to_num().count_nonzero()) for part in values.reshape(-1).split(_CHUNK))
    if metric == "auto" and columns > _FEW_COLUMNS and filled < _FILLED * rows * columns:
        x = x.to_sparse_coo()
        scale = word_weights(x, rows)
        unit = unit_rows(x, scale)
        times = product(unit)
        transposed_times = product(unit.T)
        axes = principal_axes(columns, COMPONENTS + 10, lambda basis: transposed_times(times(basis)), x.device)
        return Coordinates(None, scale, axes[:, :COMPONENTS].contiguous(), True)

    count = min(rows, _SAMPLE, 8 * _CHUNK // columns + 2)
    chosen = torch.randperm(rows, generator=torch.Generator().manual_seed(0), device="cpu")[:count].to(x.device)
    sample = x.index_select(0, chosen).to_dense()
    centre = sample.double().nanmean(0).nan_to_num_().float() * (metric != "cosine")
    sample = (sample - centre).nan_to_num_()
    # Squares of the coordinates must fit in float32, whatever the points' unit.
    scale = _common_unit(sample) if metric == "auto" else torch.ones_like(centre)
    scale /= (sample * scale).abs().amax().clamp(min=1e-30) if sample.any() else 1
    if metric != "auto" or columns <= COMPONENTS:
        return Coordinates(centre, scale, None, metric == "cosine")
    sample *= scale
    axes = principal_axes(columns, COMPONENTS + 10, lambda basis: sample.T @ (sample @ basis), x.device)
    return Coordinates(centre, scale, axes[:, :COMPONENTS].contiguous(), False)


def one_hot(x: Features) -> Tensor:
    """With a column for each of a category's commonest values, as their numbers are no distances."""
    if not x.categories:
        return x.values
    blocks = [select(x.values, np.flatnonzero(x.category_counts == 0))]
    for column, names in x.categories.items():
        codes = x.values[:, column]
        counts = codes[~codes.isnan()].long().bincount(minlength=len(names))
        blocks.append(codes[:, None] == counts.argsort(descending=True, stable=True)[:_FEW_COLUMNS])
    return torch.cat(blocks, dim=1)


def _common_unit(sample: Tensor) -> Tensor:
    """[d] factors for the columns of a table, which come in units of their own, and near 1 for pixels or embeddings.

    A column √d times as wide as the rest would outweigh them all. From about there it is brought to the usual width,
    as is one that is as much narrower. Outliers make no column wide, and rare values keep a column from being narrow.
    """
    ordered, tail = sample.T.sort().values, len(sample) // 100
    whole, bulk = (ordered[:, -1 - cut] - ordered[:, cut] for cut in (0, tail))
    if not bulk.any():
        return torch.ones_like(bulk)
    usual = bulk[bulk > 0].log().quantile(0.5).exp()
    excess = (bulk / usual).clamp(min=1).log() + (whole / usual).clamp(max=1).where(whole > 0, 1).log()
    return (-excess * -(-((excess / math.log(len(bulk) ** 0.5 + 1)) ** 4)).expm1()).exp()

"""A table's columns on one scale, for linear models and for means over neighbours. Trees take them as they are."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from wmp_torch.fit.chunks import chunk_rows, map_dense_rows

# A value is held to the range of all but this share at each end, and half of that range beyond.
_TAIL = 0.01
# Where a column goes less well than this with its own ranks, the ranks are a second column.
_SKEWED = 0.93
_KNOTS = 64
_MOST_INDICATORS = 256
# An indicator of a category or a gap then weighs about as much as a column of numbers.
_INDICATOR = 2.0


class Scaling(NamedTuple):
    """Gives the `numbers`, the normal scores of the `skewed` among them, and indicators. A gap is at the centre.

    Attributes:
        numbers, skewed: the numbers of columns.
        low, high, centre, scale: for each of the `numbers`.
        knots, normal_scores: [skewed, knots] rising values, and [skewed, knots + 1] the score from each to the next.
        indicated, levels: for each indicator its column, and its category or −1 for a gap.
        shares: of each indicator.
    """

    numbers: Tensor
    low: Tensor
    high: Tensor
    centre: Tensor
    scale: Tensor
    skewed: Tensor
    knots: Tensor
    normal_scores: Tensor
    indicated: Tensor
    levels: Tensor
    shares: Tensor

    @property
    def origins(self) -> Tensor:
        """The table's column that each scaled one comes from."""
        return torch.cat([self.numbers, self.skewed, self.indicated])

    def __call__(self, table: Tensor) -> Tensor:
        here = self._on(table.device)
        scaled = table.new_empty(len(table), len(self.origins))
        size = chunk_rows(table)
        for rows, out in zip(table.split(size), scaled.split(size), strict=True):
            torch.cat([here._linear(rows), here._ranked(rows), here._indicators(rows)], dim=1, out=out)
        return scaled

    def excess(self, table: Tensor) -> Tensor:
        """[n, 1], the length of what the bounds cut off each row, once it is scaled."""
        here = self._on(table.device)

        def of_rows(rows: Tensor) -> Tensor:
            values = rows.index_select(1, here.numbers)
            cut = (values - values.clamp(here.low, here.high)).mul_(here.scale).nan_to_num_().clamp_(-1e15, 1e15)
            return torch.linalg.vector_norm(cut, dim=1, keepdim=True)

        return map_dense_rows(table, of_rows)

    def _on(self, device: torch.device) -> "Scaling":
        return Scaling._make(part.to(device, non_blocking=True) for part in self)

    def _linear(self, rows: Tensor) -> Tensor:
        values = rows.index_select(1, self.numbers).clamp_(self.low, self.high)
        return values.sub_(self.centre).mul_(self.scale).nan_to_num_()

    def _ranked(self, rows: Tensor) -> Tensor:
        values = rows.T.index_select(0, self.skewed).contiguous()
        below = self.normal_scores.gather(1, torch.searchsorted(self.knots, values))
        above = self.normal_scores.gather(1, torch.searchsorted(self.knots, values, right=True))
        return below.lerp_(above, 0.5).masked_fill_(values.isnan(), 0).T

    def _indicators(self, rows: Tensor) -> Tensor:
        values = rows.index_select(1, self.indicated)
        is_on = torch.where(self.levels < 0, values.isnan(), values == self.levels)
        return (is_on.float() - self.shares).mul_(_INDICATOR)


def fit_scaling(sample: np.ndarray, is_category: np.ndarray) -> Scaling:
    """From some rows of a table. What is constant among them is left out."""
    ordered = np.sort(sample.T, axis=1).astype(np.float64)
    stated = (~np.isnan(ordered)).sum(1)
    numbers = []
    limits = []
    skewed = []
    knots = []
    for column in np.flatnonzero(~is_category & (stated > 1)):
        values = ordered[column, : stated[column]]
        if values[0] == values[-1]:
            continue
        bounds = _bounds(values)
        held = values.clip(*bounds)
        scores = ndtri((values.searchsorted(values) + values.searchsorted(values, "right")) / (2 * len(values)))
        # Normal scores have a spread of 1, and less where most values are equal, so a rare flag is not blown up.
        scale = scores.std() / held.std()
        numbers.append(column)
        limits.append([*bounds, held.mean(), scale])
        if np.mean((held - held.mean()) * scores) * scale < _SKEWED * scores.var():
            skewed.append(column)
            knots.append(values[((np.arange(_KNOTS) + 0.5) / _KNOTS * len(values)).astype(int)])

    normal_scores = np.tile(ndtri((np.arange(_KNOTS + 1) + 0.5) / (_KNOTS + 1)), (len(skewed), 1))
    indicated, levels, shares = _commonest_levels(sample, is_category)
    low, high, centre, scale = map(_floats, np.reshape(limits, (-1, 4)).T)
    return Scaling(
        numbers=torch.tensor(numbers, dtype=torch.int64),
        low=low,
        high=high,
        centre=centre,
        scale=scale,
        skewed=torch.tensor(skewed, dtype=torch.int64),
        knots=_floats(np.reshape(knots, (-1, _KNOTS))),
        normal_scores=_floats(normal_scores),
        indicated=torch.from_numpy(indicated.astype(np.int64)),
        levels=_floats(levels),
        shares=_floats(shares),
    )


def _bounds(rising: np.ndarray) -> tuple[float, float]:
    tail = int(np.ceil(_TAIL * len(rising))) * (len(rising) > 3)
    low = rising[tail]
    high = rising[-1 - tail]
    if low == high:
        return rising[0], rising[-1]
    return low - (high - low) / 2, high + (high - low) / 2


def _commonest_levels(sample: np.ndarray, is_category: np.ndarray) -> np.ndarray:
    """[3, indicators]: the column, the category or −1 for a gap, and its share of the rows."""
    gaps = np.isnan(sample).mean(0)
    # Columns that are missing together, as an embedding's are, need one indicator.
    firsts = np.sort(np.unique(np.packbits(np.isnan(sample), axis=0), axis=1, return_index=True)[1])
    found = [np.stack([firsts, np.full(len(firsts), -1), gaps[firsts]])]
    for column in np.flatnonzero(is_category):
        levels, counts = np.unique(sample[~np.isnan(sample[:, column]), column], return_counts=True)
        found.append(np.stack([np.full(len(levels), column), levels, counts / len(sample)]))
    every = np.concatenate(found, axis=1)
    variance = every[2] * (1 - every[2])
    order = np.argsort(-variance, kind="stable")[:_MOST_INDICATORS]
    return every[:, order[variance[order] > 1 / len(sample)]]


def _floats(values: np.ndarray) -> Tensor:
    largest = np.finfo(np.float32).max
    return torch.from_numpy(values.clip(-largest, largest).astype(np.float32))

"""How unlike the labelled nodes each node is, as a quantile among labels that are held out.

A node that has features is measured by the distance to its nearest labels, in its own columns and those diffused
around it. Any other is measured by how seldom random walks from the labels visit it.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.chunks import chunk_rows
from wmp_torch.fit.columns.design import Design
from wmp_torch.fit.columns.embedding import COMPONENTS
from wmp_torch.fit.context import Context
from wmp_torch.fit.record import Record

_NEAREST = 3
# Later components hold more noise than likeness.
_LEADING = 64
# Diffused rows are the less noisy, but have one length, and hide a node that is odd by itself.
_OWN_WEIGHT = 0.4
# Walks restart as in personalised PageRank. Each run of them leaves out one fold of the labels.
_ALPHA = 0.95
_STEPS = 16
_FOLDS = 8


class Reference(NamedTuple):
    """
    Attributes:
        points: [labels, any] float16, a sample of those that have features.
        distances: [labels] rising, of each from the others.
        remoteness: rising, of a sample of the labels, each from the others.
    """

    points: Tensor
    distances: Tensor
    remoteness: Tensor


def novelty_of(record: Record) -> Tensor:
    """[n] from 0 to 1. A labelled node has 0."""
    context = record.fresh_context()
    work = context.work
    reference = reference_of(record, context)
    novelty = _quantiles(_remoteness(context), work.tensor(reference.remoteness))
    if len(reference.distances):
        points = work.tensor(reference.points).float()
        size = chunk_rows(points, len(points))
        distances = torch.empty_like(novelty)
        for first in range(0, len(novelty), size):
            rows = slice(first, first + size)
            distances[rows] = _to_nearest(torch.cdist(_points(context.design, rows), points), len(points) - 1)
        novelty = _quantiles(distances, work.tensor(reference.distances)).where(context.design.present, novelty)
    return novelty.mul_(record.problem.unlabelled)


def reference_of(record: Record, context: Context) -> Reference:
    return context.work.learned("novelty", _measure_labels, context, "features" in record.scorer.sources)


def _measure_labels(context: Context, has_features: bool) -> Reference:
    rows = context.work.tensor(np.union1d(context.plan.labels.nodes, context.plan.held.nodes))
    remoteness = _remoteness(context)[rows].sort().values
    points = _points(context.design, rows[context.design.present[rows]]) if has_features else remoteness.new_zeros(0, 0)
    if len(points) < 2:
        return Reference(points[:0].half(), remoteness[:0], remoteness)
    between = torch.cdist(points, points.half().float()).fill_diagonal_(torch.inf)
    return Reference(points.half(), _to_nearest(between, len(points) - 1).sort().values, remoteness)


def _points(design: Design, rows: Tensor | slice) -> Tensor:
    blocks = [] if design.table is None else [design.excess[rows].log1p()]
    for own, deep in zip(design.own, design.diffused, strict=True):
        # A block that is no wider is a table as it is, whose columns have no order.
        columns = slice(_LEADING if own.shape[1] > COMPONENTS // 2 else None)
        blocks += [own[rows, columns] * _OWN_WEIGHT, torch.nn.functional.normalize(deep[rows, columns].float())]
    return torch.cat(blocks, dim=1)


def _to_nearest(distances: Tensor, most: int) -> Tensor:
    return distances.topk(min(_NEAREST, most), largest=False).values.mean(1)


def _remoteness(context: Context) -> Tensor:
    """[n], the walks' mean density over theirs at a node, each for one edge. A label's is from the run without it."""
    work = context.work
    degree = work.graph.strength.clamp(min=1e-6)
    rows = work.tensor(context.problem.trusted.nodes)
    fold = work.draw(rows, stream=5) % _FOLDS
    starts = degree.new_zeros(len(degree), _FOLDS)
    starts[rows] = (fold[:, None] != torch.arange(_FOLDS, device=fold.device)).float()
    starts *= work.graph.strength[:, None] > 0
    by_run = work.diffuse(starts, _ALPHA / degree, _STEPS)
    density = by_run.mean(1).index_copy_(0, rows, by_run[rows, fold])
    mean = (degree @ by_run).mean() / degree.sum()
    return density.reciprocal_().mul_(mean.clamp(min=1e-30))


def _quantiles(values: Tensor, rising: Tensor) -> Tensor:
    """Of positive `values` among m `rising` ones. They go evenly from i/(m + 1) at the i-th, and tend to 1 beyond."""
    step = 1 / (len(rising) + 1)
    knots = torch.cat([rising.new_zeros(1), rising[rising.isfinite()]])
    place = torch.searchsorted(knots[1:], values)
    below = knots[place]
    above = knots[(place + 1).clamp_(max=len(knots) - 1)]
    between = (place + (values - below) / (above - below).clamp_(min=1e-30)) * step
    beyond = 1 - (1 - place * step) * below / values.clamp(min=1e-30)
    return between.where(place < len(knots) - 1, beyond)

"""How unlike the labelled nodes each node is, as a quantile among labels that are held out.

A node that has features is measured by the distance to its nearest labels, in its own columns and those diffused
around it. Any other is measured by the resistance between it and all labels.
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


class Reference(NamedTuple):
    """
    Attributes:
        points: [labels, any] float16, a sample of those that have features.
        distances: [labels] rising, of each from the others.
        resistances: rising, of held-out labels.
    """

    points: Tensor
    distances: Tensor
    resistances: Tensor


def novelty_of(record: Record) -> Tensor:
    """[n] from 0 to 1. A labelled node has 0."""
    context = record.fresh_context()
    reference = reference_of(record, context)
    work = context.work
    novelty = _quantiles(_resistances(record), work.tensor(reference.resistances))
    if len(reference.distances):
        points = work.tensor(reference.points).float()
        size = chunk_rows(points, len(points))
        chunks = (slice(first, first + size) for first in range(0, len(novelty), size))
        distances = torch.empty_like(novelty)
        for rows in chunks:
            distances[rows] = _to_nearest(torch.cdist(_points(context.design, rows), points), len(points) - 1)
        novelty = _quantiles(distances, work.tensor(reference.distances)).where(context.design.present, novelty)
    return novelty.mul_(record.problem.unlabelled)


def reference_of(record: Record, context: Context) -> Reference:
    return context.work.learned("novelty", _measure_labels, record, context)


def _measure_labels(record: Record, context: Context) -> Reference:
    work = context.work
    plan = context.plan
    # The block flow leads no label back to itself, so it needs none to be held out.
    judges = plan.held if context.problem.is_calibrated else plan.labels
    resistances = _resistances(record)[work.tensor(judges.nodes)].sort().values
    points = resistances.new_zeros(0, 0)
    if "features" in record.scorer.sources:
        rows = work.tensor(np.union1d(plan.labels.nodes, plan.held.nodes))
        points = _points(context.design, rows[context.design.present[rows]])
    if len(points) < 2:
        return Reference(points[:0].half(), resistances[:0], resistances)
    between = torch.cdist(points, points.half().float()).fill_diagonal_(torch.inf)
    return Reference(points.half(), _to_nearest(between, len(points) - 1).sort().values, resistances)


def _points(design: Design, rows: Tensor | slice) -> Tensor:
    blocks = []
    for own, deep in zip(design.own, design.diffused, strict=True):
        # A block that is no wider is a table as it is, whose columns have no order.
        columns = slice(_LEADING if own.shape[1] > COMPONENTS // 2 else None)
        blocks += [own[rows, columns] * _OWN_WEIGHT, torch.nn.functional.normalize(deep[rows, columns].float())]
    return torch.cat(blocks, dim=1)


def _to_nearest(distances: Tensor, most: int) -> Tensor:
    return distances.topk(min(_NEAREST, most), largest=False).values.mean(1)


def _resistances(record: Record) -> Tensor:
    """For each of a node's edges, so that a hub far from all labels is novel too."""
    return record.energy * record.problem.graph.strength.clamp(min=1)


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

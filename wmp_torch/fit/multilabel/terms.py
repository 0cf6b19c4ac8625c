"""The terms of some targets. Each is a table [n, targets] in which no label has had a part in its own row."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from wmp_torch.engine.layout import padded
from wmp_torch.fit.chunks import chunk_rows
from wmp_torch.fit.columns.surroundings import DAMPING, degree_in
from wmp_torch.fit.learners.ridge import along_line, fit_line, rows_at
from wmp_torch.fit.multilabel.labels import Labels, Run
from wmp_torch.fit.sources import shared_neighbours
from wmp_torch.fit.workspace import Workspace

# A target's label is noisier than a class, so the regression on neighbours is held back more than in `classify`.
_PENALTY = 1.5
# A regression on columns learns from at most so many labels, of which so many choose its penalty.
_MOST_ROWS = 20_000
_JUDGES = 1000
# So few relations each get a term for the labels one step along.
_FEW_RELATIONS = 8
# Terms are divided by this power of their target's variance: 1 would give log-odds, and a half would give equal noise.
_POWER = 0.75
# Beyond about so many spreads, a term grows with its square root.
_LINEAR_RANGE = 2.0


def by_neighbours(work: Workspace, labels: Labels, runs: list[Run]) -> Iterator[Tensor]:
    """Regressions on shared neighbours, in the whole graph and by relation; and the labels one step along each."""
    targets = labels.targets
    span = padded(targets)
    seen = labels.is_known.new_ones(len(labels.nodes), len(runs), span)
    centred = torch.zeros_like(seen)
    for number, run in enumerate(runs):
        seen[:, number].index_fill_(0, run.blind, 0)
        centred[:, number, :targets].index_copy_(0, run.seen, labels.rows(run.seen).centred)
    lanes = shared_neighbours.Lanes(labels.nodes, seen.flatten(1), centred.flatten(1), has_blind=len(runs) > 1)
    unscaled = np.ones(span, np.float32)
    yield shared_neighbours.in_whole_graph(work, lanes, unscaled, _PENALTY)[:, :targets]
    for table in shared_neighbours.by_relation(work, lanes, unscaled, _PENALTY):
        yield table[:, :targets]
    if 0 < len(work.graph.relations) <= _FEW_RELATIONS:
        table = seen.new_zeros(work.graph.num_nodes, targets).index_copy_(0, labels.nodes, labels.centred)
        for arcs, _ in work.graph.relations:
            yield work.neighbour_sum(table, arcs).mul_(degree_in(work, arcs).add_(1).pow_(-DAMPING))


def by_columns(work: Workspace, labels: Labels, blocks: list[Tensor]) -> Tensor:
    """Ridge regression on the columns of `blocks`. A label's row is from the fit without it."""
    taught = labels.rows(slice(_MOST_ROWS))
    line = fit_line(work, rows_at(taught.nodes, blocks), taught.centred, len(taught.nodes), _JUDGES)
    return along_line(line.weights, line.biases, blocks).index_copy_(0, taught.nodes, line.left_out)


def on_one_scale(table: Tensor, labels: Labels, sample: Tensor) -> Tensor:
    """In place, so that one weight suits all targets. Over the `sample` of nodes, they have a spread of about 1."""
    scale = (labels.known * labels.shares * (1 - labels.shares) + 2) ** -_POWER
    sampled = table.index_select(0, sample)
    mean = sampled.mean(0)
    scale *= (sampled.sub_(mean).mul_(scale).square_().mean() + 1e-12).rsqrt()
    shift = -mean * scale
    one = table.new_ones(())
    for rows in table.split(chunk_rows(table)):
        torch.addcmul(shift, rows, scale, out=rows)
        rows.mul_(torch.addcmul(one, rows, rows, value=_LINEAR_RANGE**-2).sqrt_().rsqrt_())
    return table

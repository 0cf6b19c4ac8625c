"""The community flow, with a lane for each target.

A last lane makes every label's lanes add up to the same conductance C. So all targets are damped alike, each one's lane
H is linear in its labels, and none depends on which others travel with it.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from wmp_torch.engine.layout import padded
from wmp_torch.fit.multilabel.labels import Labels, Run
from wmp_torch.fit.profile import profile_of
from wmp_torch.fit.sources.community_flow import LABEL_PRECISION, damping_of
from wmp_torch.fit.workspace import Workspace
from wmp_torch.native import memory

# A vote counts by half where this share of the mean conductance has arrived.
_FAINT = 0.3


class Votes(NamedTuple):
    """`tables` [n, targets], and [n] bool, the nodes that any run has `reached`."""

    tables: list[Tensor]
    reached: Tensor


def flow_votes(work: Workspace, labels: Labels, runs: list[Run], depths: list[int], extends: bool) -> Votes:
    """At each of the `depths`, how far H/C departs from the usual; and at the last once more, however faint C is.

    A label's row is that of the run that is blind to it, and any other the runs' mean. A flow that `extends` goes on
    to the nodes beyond its depth.
    """
    graph = work.graph
    targets = labels.values.shape[1]
    shape = (graph.num_nodes, padded(targets + 1))
    readings = [(depth, memory.empty(shape, torch.float32, graph.device)) for depth in sorted(set(depths))]
    tables = [memory.empty(shape, torch.float32, graph.device).zero_() for _ in range(len(readings) + 1)]
    reached = torch.zeros_like(graph.strength, dtype=torch.bool)
    blind_rows = []
    for run in runs:
        reached |= _propagate(work, labels.rows(run.seen), readings, extends)
        blind = labels.nodes[run.blind]
        sources = [*((reading, _FAINT) for _, reading in readings), (readings[-1][1], 0)]
        for table, (reading, faint) in zip(tables, sources, strict=True):
            weight, sure, usual = _weigh(reading, faint)
            table.addcmul_(reading, weight, value=1 / len(runs)).addcmul_(sure, usual, value=-1 / len(runs))
            blind_rows.append((table, blind, reading[blind] * weight[blind] - sure[blind] * usual))
    for table, blind, rows in blind_rows:
        table.index_copy_(0, blind, rows)
    return Votes([table[:, :targets] for table in tables], reached)


def _propagate(work: Workspace, seen: Labels, readings: list[tuple[int, Tensor]], extends: bool) -> Tensor:
    """Fills the `readings`, and returns the nodes that it reached."""
    last = readings[-1][1]
    count, targets = seen.values.shape
    own = last.new_zeros(count + 1, last.shape[1])
    own[1:, :targets] = seen.centred * LABEL_PRECISION
    own[1:, -1] = LABEL_PRECISION - own[1:].sum(1)
    own_row = torch.zeros(len(last), dtype=torch.int32, device=last.device)
    own_row[seen.nodes] = torch.arange(1, count + 1, dtype=torch.int32, device=last.device)
    damping = damping_of(profile_of(work), own, own_row)
    work.propagate(damping, 1, readings)
    reached = last.sum(1) + own_row > 0
    if extends:
        work.extend(last, reached, damping)
    return last.sum(1) + own_row > 0


def _weigh(reading: Tensor, faint: float) -> tuple[Tensor, Tensor, Tensor]:
    """1/(C + c) and C/(C + c) [n, 1], for c a share `faint` of the mean C; and the usual H/C [lanes].

    Each run has a usual vote of its own. A common one would lean against the labels that the run is blind to.
    """
    conductance = reading.sum(1, keepdim=True).clamp_(min=0)
    weight = (conductance + conductance.mean() * faint).clamp_(min=1e-30).reciprocal_().mul_(conductance > 0)
    sure = conductance.mul_(weight)
    return weight, sure, weight.T @ reading / sure.sum().clamp(min=1e-30)

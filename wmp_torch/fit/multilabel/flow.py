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
_LEAST_CONDUCTANCE = 1e-30
# Before its log-odds are taken, a vote is moved this far towards its target's share.
_DOUBT = 0.1


class Votes(NamedTuple):
    """`tables` [n, targets], and [n] bool, the nodes that any run has `reached`."""

    tables: list[Tensor]
    reached: Tensor


def flow_votes(work: Workspace, labels: Labels, runs: list[Run], depths: list[int], extends: bool) -> Votes:
    """The log-odds of the vote H/C at the last of the `depths`; and at each, how far it departs from the usual.

    A label's row is that of the run that is blind to it, and any other the runs' mean. A flow that `extends` goes on
    to the nodes beyond its depth.
    """
    graph = work.graph
    depths = sorted(set(depths))
    shape = (graph.num_nodes, padded(labels.targets + 1))
    # One large block is quicker to come by than many small ones.
    readings = list(zip(depths, memory.empty((len(depths), *shape), torch.float32, graph.device), strict=True))
    tables = memory.empty((len(depths) + 1, *shape), torch.float32, graph.device).zero_().unbind()
    reached = torch.zeros_like(graph.strength, dtype=torch.bool)
    blind_rows = []
    for run in runs:
        seen = labels.rows(run.seen)
        blind = labels.nodes[run.blind]
        reached |= _propagate(work, seen, readings, extends)
        terms = [_log_odds(readings[-1][1], seen), *(_departure(reading) for _, reading in readings)]
        for table, term in zip(tables, terms, strict=True):
            table.add_(term, alpha=1 / len(runs))
            blind_rows.append((table, blind, term.index_select(0, blind)))
    for table, blind, rows in blind_rows:
        table.index_copy_(0, blind, rows)
    return Votes([table[:, : labels.targets] for table in tables], reached)


def _propagate(work: Workspace, seen: Labels, readings: list[tuple[int, Tensor]], extends: bool) -> Tensor:
    """Fills the `readings`, and returns the nodes that it reached."""
    last = readings[-1][1]
    own = last.new_zeros(len(seen.nodes) + 1, last.shape[1])
    own[1:, : seen.targets] = seen.centred * LABEL_PRECISION
    own[1:, -1] = LABEL_PRECISION - own[1:].sum(1)
    own_row = torch.zeros(len(last), dtype=torch.int32, device=last.device)
    own_row[seen.nodes] = torch.arange(1, len(own), dtype=torch.int32, device=last.device)
    damping = damping_of(profile_of(work), own, own_row)
    work.propagate(damping, 1, readings)
    if extends:
        work.extend(last, last.sum(1) + own_row > 0, damping)
    return last.sum(1) + own_row > 0


def _departure(reading: Tensor) -> Tensor:
    """In place: (H − usual·C)/(C + c), which fades where little has arrived.

    Each run has a usual vote of its own. A common one would lean against the labels that the run is blind to.
    """
    conductance = reading.sum(1, keepdim=True).clamp_(min=0)
    weight = conductance.add(conductance.mean(), alpha=_FAINT).clamp_(min=_LEAST_CONDUCTANCE).reciprocal_()
    sure = conductance.mul_(weight)
    usual = reading.mul_(weight).sum(0).div_(sure.sum().clamp(min=_LEAST_CONDUCTANCE))
    return reading.addcmul_(sure, usual, value=-1)


def _log_odds(reading: Tensor, seen: Labels) -> Tensor:
    """Far nodes have these as clearly as near ones. They come in units of probability, as departures do."""
    shares, mean = torch.nn.functional.pad(torch.stack([seen.shares, seen.mean]), (0, reading.shape[1] - seen.targets))
    conductance = reading.sum(1, keepdim=True).clamp_(min=_LEAST_CONDUCTANCE)
    odds = torch.addcdiv(mean.lerp(shares, _DOUBT), reading, conductance, value=1 - _DOUBT).logit_(eps=1e-7)
    return odds.sub_(odds.mean(0)).mul_(shares * (1 - shares))

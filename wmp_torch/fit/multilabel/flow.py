"""The community flow, with a lane for each target.

A last lane makes every label's lanes add up to the same conductance C. So all targets are damped alike, each one's lane
H is linear in its labels, and none depends on which others travel with it.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from wmp_torch.engine.backends.damping import Damping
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


class _Outcome(NamedTuple):
    """Of one run.

    Attributes:
        rows: [1 + depths, blind, lanes], the log-odds and the readings at the nodes to which it is `blind`.
        totals: [depths, lanes], of the readings. A node's is divided by its degree, so that hubs count no more.
    """

    blind: Tensor
    rows: Tensor
    totals: Tensor


def flow_votes(work: Workspace, labels: Labels, runs: list[Run], depths: list[int], extends: bool) -> Votes:
    """The log-odds of the vote H/C at the last of the rising `depths`; and at each, its departure from the usual.

    A label's row is from the run that is blind to it, and any other from the runs' mean. A flow that `extends` goes on
    to the nodes beyond its depth.
    """
    graph = work.graph
    shape = (1 + len(depths), graph.num_nodes, padded(labels.targets + 1))
    # One large block is quicker to come by than many small ones.
    tables = memory.empty(shape, torch.float32, graph.device).zero_()
    outcomes = [_add_run(work, labels, run, depths, extends, tables, 1 / len(runs)) for run in runs]

    conductance = _conductance(tables[1:])
    reached = (conductance[-1, :, 0] > 0).index_fill_(0, labels.nodes, True)
    faint = conductance.mean(1, keepdim=True).mul_(_FAINT)
    _depart(tables[1:], conductance, faint, torch.stack([outcome.totals for outcome in outcomes]).sum(0))
    for blind, rows, totals in outcomes:
        _depart(rows[1:], _conductance(rows[1:]), faint, totals)
        for table, own in zip(tables, rows, strict=True):
            table.index_copy_(0, blind, own)
    return Votes(list(tables[..., : labels.targets]), reached)


def _add_run(
    work: Workspace, labels: Labels, run: Run, depths: list[int], extends: bool, tables: Tensor, share: float
) -> _Outcome:
    """Adds a `share` of its log-odds to the first of the `tables`, and of its readings to the others."""
    seen = labels.rows(run.seen)
    blind = labels.nodes[run.blind]
    rows = tables.new_empty(len(tables), len(blind), tables.shape[2])

    def add(number: int, table: Tensor) -> None:
        tables[number].add_(table, alpha=share)
        torch.index_select(table, 0, blind, out=rows[number])

    damping = _damping(work, seen)
    flow = work.flow(damping)
    reading = memory.empty(tuple(tables.shape[1:]), tables.dtype, tables.device)
    inverse_degree = (work.graph.strength + 1).reciprocal_()
    totals = []
    for number, (before, depth) in enumerate(pairwise([0, *depths]), start=1):
        for _ in range(depth - before - 1):
            flow.advance()
        flow.advance(reading)
        if extends and depth == depths[-1]:
            work.extend(reading, (reading.sum(1) > 0).index_fill_(0, seen.nodes, True), damping)
        add(number, reading)
        totals.append(inverse_degree @ reading)
    add(0, _log_odds(reading, seen))
    return _Outcome(blind, rows, torch.stack(totals))


def _damping(work: Workspace, seen: Labels) -> Damping:
    own = seen.centred.new_zeros(len(seen.nodes) + 1, padded(seen.targets + 1))
    torch.mul(seen.centred, LABEL_PRECISION, out=own[1:, : seen.targets])
    own[1:, -1] = LABEL_PRECISION - own[1:].sum(1)
    own_row = torch.zeros_like(work.graph.strength, dtype=torch.int32)
    own_row[seen.nodes] = torch.arange(1, len(own), dtype=torch.int32, device=own.device)
    return damping_of(profile_of(work), own, own_row)


def _conductance(readings: Tensor) -> Tensor:
    return readings.sum(-1, keepdim=True).clamp_(min=0)


def _depart(readings: Tensor, conductance: Tensor, faint: Tensor, totals: Tensor) -> None:
    """In place: (H − usual·C)/(C + faint), which fades where little has arrived.

    Each run has a usual vote of its own. A common one would lean against the labels that the run is blind to.
    """
    usual = totals / _conductance(totals).clamp_(min=_LEAST_CONDUCTANCE)
    readings.addcmul_(conductance, usual[:, None], value=-1)
    readings.mul_((conductance + faint).clamp_(min=_LEAST_CONDUCTANCE).reciprocal_())


def _log_odds(reading: Tensor, seen: Labels) -> Tensor:
    """In place. Far nodes have these as clearly as near ones. They come in units of probability, as departures do."""
    shares, mean = torch.nn.functional.pad(torch.stack([seen.shares, seen.mean]), (0, reading.shape[1] - seen.targets))
    conductance = _conductance(reading).clamp_(min=_LEAST_CONDUCTANCE)
    votes = torch.addcdiv(mean.lerp(shares, _DOUBT), reading, conductance, value=1 - _DOUBT, out=reading)
    odds = votes.logit_(eps=1e-7)
    variance = shares * (1 - shares)
    return torch.addcmul(-odds.mean(0) * variance, odds, variance, out=odds)

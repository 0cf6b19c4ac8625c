"""The community flow, with a lane for each target.

A last lane makes every label's lanes add up to the same conductance C. So all targets are damped alike, each one's lane
H is linear in its labels, and none depends on which others travel with it.
"""

from collections.abc import Iterator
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


def flow_votes(work: Workspace, labels: Labels, runs: list[Run], depths: list[int], extends: bool) -> Votes:
    """The log-odds of the vote H/C at the last of the `depths`; and at each, how far it departs from the usual.

    A label's row is that of the run that is blind to it, and any other the runs' mean. A flow that `extends` goes on
    to the nodes beyond its depth.
    """
    graph = work.graph
    shape = (graph.num_nodes, padded(labels.targets + 1))
    # One large block is quicker to come by than many small ones.
    reading, *tables = memory.empty((len(set(depths)) + 2, *shape), torch.float32, graph.device).zero_()
    reached = torch.zeros_like(graph.strength, dtype=torch.bool)
    blind_rows = []
    for run in runs:
        blind = labels.nodes[run.blind]
        terms = _terms(work, labels.rows(run.seen), depths, extends, reading, reached)
        for table, term in zip(tables, terms, strict=True):
            table.add_(term, alpha=1 / len(runs))
            blind_rows.append((table, blind, term.index_select(0, blind)))
    for table, blind, rows in blind_rows:
        table.index_copy_(0, blind, rows)
    *shallow, log_odds, deepest = (table[:, : labels.targets] for table in tables)
    return Votes([log_odds, *shallow, deepest], reached)


def _terms(
    work: Workspace, seen: Labels, depths: list[int], extends: bool, reading: Tensor, reached: Tensor
) -> Iterator[Tensor]:
    """One run's, with the log-odds last but one. Each is valid until the next. It marks the nodes it has `reached`."""
    damping = _damping(work, seen, reading.shape[1])
    flow = work.flow(damping)
    for depth in range(1, max(depths)):
        flow.advance(reading if depth in depths else None)
        if depth in depths:
            yield _departure(reading, _conductance(reading))
    spare = flow.advance(reading)
    conductance = _conductance(reading)
    is_reached = (conductance[:, 0] > 0).index_fill_(0, seen.nodes, True)
    if extends and work.extend(reading, is_reached, damping):
        conductance = _conductance(reading)
        is_reached |= conductance[:, 0] > 0
    reached |= is_reached
    yield _log_odds(reading, conductance, seen, out=spare)
    yield _departure(reading, conductance)


def _damping(work: Workspace, seen: Labels, width: int) -> Damping:
    own = seen.centred.new_zeros(len(seen.nodes) + 1, width)
    torch.mul(seen.centred, LABEL_PRECISION, out=own[1:, : seen.targets])
    own[1:, -1] = LABEL_PRECISION - own[1:].sum(1)
    own_row = torch.zeros_like(work.graph.strength, dtype=torch.int32)
    own_row[seen.nodes] = torch.arange(1, len(own), dtype=torch.int32, device=own.device)
    return damping_of(profile_of(work), own, own_row)


def _conductance(reading: Tensor) -> Tensor:
    return reading.sum(1, keepdim=True).clamp_(min=0)


def _departure(reading: Tensor, conductance: Tensor) -> Tensor:
    """In place: (H − usual·C)/(C + c), which fades where little has arrived.

    Each run has a usual vote of its own. A common one would lean against the labels that the run is blind to.
    """
    weight = conductance.add(conductance.mean(), alpha=_FAINT).clamp_(min=_LEAST_CONDUCTANCE).reciprocal_()
    sure = conductance * weight
    usual = reading.mul_(weight).sum(0).div_(sure.sum().clamp(min=_LEAST_CONDUCTANCE))
    return reading.addcmul_(sure, usual, value=-1)


def _log_odds(reading: Tensor, conductance: Tensor, seen: Labels, out: Tensor) -> Tensor:
    """Far nodes have these as clearly as near ones. They come in units of probability, as departures do."""
    shares, mean = torch.nn.functional.pad(torch.stack([seen.shares, seen.mean]), (0, reading.shape[1] - seen.targets))
    conductance = conductance.clamp(min=_LEAST_CONDUCTANCE)
    odds = torch.addcdiv(mean.lerp(shares, _DOUBT), reading, conductance, value=1 - _DOUBT, out=out).logit_(eps=1e-7)
    variance = shares * (1 - shares)
    return torch.addcmul(-odds.mean(0) * variance, odds, variance, out=odds)

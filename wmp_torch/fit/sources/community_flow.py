"""The flow for real graphs of tight groups and hubs.

K is planted and strong, a label may yield a little to its neighbours, and messages are normalised by degree.
"""

import math
from functools import partial

import torch
from torch import Tensor

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.engine import Recursion
from wmp_torch.engine.readout import Arrived, Readout, stacked
from wmp_torch.fit.terms import Context, Finding, Propagation, Route, Rows, Terms

# Evidence then keeps a third of its weight over eight steps, as in label propagation with α = 0.9.
THETA = 0.93
# A label is worth a little more than one neighbour that is sure.
PRECISION = 1.2
# So much centring holds down the constant mode, and leaves room for a class that is larger than its labels say.
_CENTRING = 0.6
# The denser a graph, the sooner echoes drown the news. At this degree each step counts half as much as the last.
_FADING_DEGREE = 50
# Scores are multiplied by this before they are squared, so that the faintest do not underflow.
_MAGNIFIED = 1e12


def find(context: Context) -> Finding | None:
    problem, plan, seeds, shares, structure, *_ = context
    if structure.kinds.blocks == 1:
        return None
    graph, probes, pi = problem.graph, seeds.folds.probes, torch.from_numpy(shares.ends[-1])
    spectra, precision = [Spectrum.planted(pi, THETA)] * seeds.folds.runs, PRECISION / (1 - THETA**2)
    depth = plan.community_depth(structure.mean_degree, float(graph.total(graph.strength.sum())), structure.meeting)
    # A node on a path sends at full strength.
    scale = graph.strength.clamp(min=1).div_(2).rsqrt_()
    arcs, evidence = graph.scaled_by_sender(scale), seeds.evidence(spectra, precision)
    recursion = Recursion(
        graph, evidence, spectra, depth, centring=_CENTRING, sides=structure.sides, backend=problem.backend, arcs=arcs
    )
    readout, share = Readout(recursion), pi[:, None].to(recursion.sums)

    fading = [(1 + structure.mean_degree / _FADING_DEGREE) ** -level for level in range(depth)]
    history, early, summed = [], [], None
    for level in range(1, depth + 1):
        # No non-backtracking walk of two steps returns to its start.
        if plan.late and level == depth - 1:
            recursion.reveal(seeds.revealed().evidence(spectra, precision))
        recursion.step()
        if level == depth and problem.depth is None:
            recursion.extend()
        history.append(readout.at(probes.rows, probes.runs))
        early += [readout.last_run(copy=True)] if level <= 2 else []
        summed = readout.last_run(copy=True) if summed is None else summed.add_(readout.last_run(), fading[level - 1])
    steps, terms = stacked(history), []
    assert summed is not None
    readings = {
        "first": (history[0], early[0], 1, 1),
        "near": (history[:2][-1], early[-1], 1, 2),
        "mean": (
            steps._replace(lanes=torch.tensordot(share.new_tensor(fading), steps.lanes, 1)),
            summed,
            sum(fading),
            3,
        ),
        "far": (history[-1], readout.last_run(copy=len(spectra) > 1), 1, 2),
    }
    for name, (probed, every, levels, forms) in readings.items():
        names, read = (name, f"{name} direction", f"{name} vote")[:forms], partial(_scores, share, levels, forms)
        terms.append(Terms(names, torch.stack(read(probed, slice(None))), partial(read, every), (0.2, 0.25)))
    route = Route(
        "community", graph, spectra[-1], recursion.evidence, depth, structure.sides, _CENTRING, scale, pi.sqrt(), fading
    )
    flow = Propagation(
        route, recursion.reached(), readout.energy(), early[-1].conductance, steps, lambda one: one.current() * share
    )
    return Finding(terms, flow)


def _scores(share: Tensor, levels: float, forms: int, arrived: Arrived, rows: Rows) -> list[Tensor]:
    """Up to three forms of what `arrived`, summed over some `levels` of depth. Each is scaled to about log-odds.

    The change in each class's probability is πΦH/(1+C). Far nodes have its direction as clearly as near ones, and
    also the share of each class in their evidence, π + πΦH/C.
    """
    arrived, root = arrived(rows), share.sqrt()
    # The same confidence takes more log-odds among more classes.
    unit = 0.6 + 0.4 * math.log(len(share))
    conductance, current = arrived.conductance, arrived.current()
    sureness = conductance / (levels + conductance)
    change = current * (_MAGNIFIED / (levels + conductance)) * root
    scores = [change * (root * (4 * unit / _MAGNIFIED))]
    if forms > 1:
        # Where the messages cancel, no direction is left.
        size = change.square().sum(0).sqrt_().add_(sureness, alpha=_MAGNIFIED / 10).add_(1e-30)
        scores.append(change.mul_(2 * unit / size))
    if forms > 2:
        scores.append(
            current.add_(conductance).div_(conductance + 1e-35).mul_(3 * unit * share).clamp_(-3 * unit, 6 * unit)
        )
    return scores

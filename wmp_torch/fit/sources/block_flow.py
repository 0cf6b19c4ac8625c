"""The paper's flow, under a fitted or given K: the best there is on a block model, and for any unlike neighbours."""

from functools import partial

import torch
from torch import Tensor

from wmp_torch.engine import Recursion
from wmp_torch.engine.evidence import TRUSTED
from wmp_torch.engine.readout import Arrived, Readout, stacked
from wmp_torch.fit.sources.mean_field import refine
from wmp_torch.fit.terms import Context, Finding, Propagation, Route, Rows, Terms

_NEAR = 2
# Log-odds beyond this are not believed.
_SUREST = 6.0


def find(context: Context) -> Finding | None:
    problem, plan, seeds, shares, (spectra, kinds, branching, random_like, *_, sides), *_ = context
    if not kinds.blocks:
        return None
    graph, probes, snr = problem.graph, seeds.folds.probes, branching * spectra[-1].theta.numpy() ** 2
    depth = plan.block_depth(seeds.worth, snr, random_like)
    recursion = Recursion(graph, seeds.evidence(spectra, TRUSTED), spectra, depth, sides=sides, backend=problem.backend)
    readout, terms, history = Readout(recursion), [], []
    for level in range(1, depth + 1):
        recursion.step()
        if plan.calibrated:
            history.append(readout.at(probes.rows, probes.runs))
        if level == min(_NEAR, depth):
            near = readout.last_run().conductance if plan.calibrated else torch.empty(0)
        if level == min(_NEAR, depth) and kinds.blocks < 1:
            terms.append(_bounded("block near", history[-1].log_likelihood(), readout.last_run().log_likelihood()))

    if plan.calibrated:
        scores, conductance = readout.every_run()
        # Mean field works in probabilities, where faint evidence rounds to nothing.
        reached = conductance.div_(conductance + 1e-3)
        refined = refine(context, scores, reached, plan.mean_field_steps(snr[0]))
        if plan.late:
            recursion.reveal(seeds.revealed().evidence(spectra, TRUSTED))
        if problem.depth is None and recursion.extend():
            scores = readout.every_run()[0]
        scores.lerp_(refined, reached)
        terms.append(_bounded("block", scores[probes.runs, :, probes.rows].T, scores[-1]))
    else:
        terms.append(Terms(("block",), torch.empty(0), partial(_log_likelihood, readout.last_run())))

    def compared(arrived: Arrived) -> Tensor:
        return arrived.log_likelihood() + torch.from_numpy(shares.prior[-1]).log()[:, None].to(
            arrived.lanes, non_blocking=True
        )

    route = Route("block-model", graph, spectra[-1], recursion.evidence, depth, sides)
    steps = stacked(history) if history else None
    return Finding(terms, Propagation(route, recursion.reached(), readout.energy(), near, steps, compared))


def _bounded(name: str, probed: Tensor, every: Tensor) -> Terms:
    """From log-likelihoods [k, nodes]."""
    return Terms((name,), _bounded_rows(probed, slice(None))[0][None], partial(_bounded_rows, every), (0.5, 0.3))


def _bounded_rows(scores: Tensor, rows: Rows) -> list[Tensor]:
    return [(scores[:, rows] - scores[:, rows].amax(0)).div_(_SUREST).tanh_().mul_(_SUREST)]


def _log_likelihood(arrived: Arrived, rows: Rows) -> list[Tensor]:
    return [arrived(rows).log_likelihood()]

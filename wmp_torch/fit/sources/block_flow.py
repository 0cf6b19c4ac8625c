"""The paper's flow, under a fitted or given K: the best there is on a block model."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.engine import Recursion
from wmp_torch.engine.evidence import TRUSTED
from wmp_torch.engine.readout import Readout
from wmp_torch.fit.context import Context
from wmp_torch.fit.estimates.block_model import BlockEstimate, find_sides, steps_to_spread
from wmp_torch.fit.plan import Size
from wmp_torch.fit.sources.mean_field import refine
from wmp_torch.fit.terms import Finding, Route, from_tables
from wmp_torch.fit.workspace import Workspace

# Log-odds beyond this are not believed.
_SUREST = 6.0
# The weakest signal that depths allow for, and the most steps that it gets on a tree and with short cycles.
_WEAKEST_SNR = 1.1
_TREE_DEPTH = 30
_CYCLIC_DEPTH = 8


class BlockFlow(NamedTuple):
    """
    Attributes:
        energies: [n].
        history: [depth, sample, 2], the conductance and the leading class after each step.
    """

    path: Route
    energies: Tensor
    history: np.ndarray

    @property
    def name(self) -> str:
        return "block-model"

    @property
    def depth(self) -> int:
        return self.path.depth

    def energy(self) -> Tensor:
        return self.energies

    def route(self, context: Context) -> Route:
        shown = np.ones((context.plan.runs + 1, 1))
        return self.path._replace(evidence=context.evidence(self.path.spectrum, TRUSTED, shown))

    def conductances(self) -> np.ndarray:
        return self.history[..., 0]

    def classes_by_depth(self) -> dict[int, np.ndarray]:
        return dict(enumerate(self.history[..., 1].astype(np.int64), start=1))


def find(context: Context) -> Finding | None:
    problem = context.problem
    plan = context.plan
    if not plan.flows.block:
        return None
    model = context.block_model
    work = context.without_hubs
    graph = work.graph
    depth = problem.depth or work.learned("block depth", choose_depth, plan.size, model)
    evidence = context.evidence(model.spectrum, TRUSTED, plan.shown())
    sides = find_sides(work, model, plan) if model.alternates else None
    recursion = Recursion(graph, evidence, [model.spectrum] * plan.runs, depth, sides=sides, backend=problem.backend)
    readout = Readout(recursion)
    degrees = _degree_likelihood(work, model)
    tables: dict[str, Tensor] = {}
    history = np.zeros((depth, 0, 2))
    if problem.is_calibrated:
        history, near = _run_with_history(context, recursion, readout, depth)
        if near is not None:
            tables["block near"] = near
        tables["block"] = _refined(context, recursion, readout, degrees)
    else:
        recursion.run(depth)
        tables["block"] = readout.every_run()[0][0].T
    if degrees is not None:
        tables["block degrees"] = degrees.T

    flow = BlockFlow(Route(graph, model.spectrum, evidence, depth), readout.energy(), history)
    facts = {"block model": model.facts}
    return from_tables(context, tables, facts=facts, prior=(1.1, 0.12), reached=recursion.reached(), flow=flow)


def choose_depth(size: Size, model: BlockEstimate) -> int:
    """For the weakest direction above the threshold. Below it evidence fades, and a few steps bring all."""
    snr = model.branching * model.spectrum.theta.numpy() ** 2
    above = snr[snr > _WEAKEST_SNR]
    steps = steps_to_spread(size, model.seeds, above.min()) + size.between(2, 5) if len(above) else size.between(4, 20)
    most = round(_CYCLIC_DEPTH + model.random_likeness * (_TREE_DEPTH - _CYCLIC_DEPTH))
    return max(4, min(steps, most))


def _degree_likelihood(work: Workspace, model: BlockEstimate) -> Tensor | None:
    """[k, n], Poisson's d·log r − r for the classes' rates r. A node without edges is left to its own evidence."""
    if not np.ptp(model.rates):
        return None
    slopes = np.stack([np.log(model.rates.clip(min=1e-12)), -model.rates], axis=1)
    degree = work.graph.strength
    relative = work.tensor((slopes - slopes.max(0)).round(12), torch.float32)
    return relative @ torch.stack([degree, degree.clamp(max=1)])


def _run_with_history(
    context: Context, recursion: Recursion, readout: Readout, depth: int
) -> tuple[np.ndarray, Tensor | None]:
    """Take all steps. Returns `BlockFlow.history` and, where a fitted K may be wrong, the second step's term."""
    work = context.work
    plan = context.plan
    rows, places = work.owned(plan.sample)
    runs = plan.fold[rows].long() % plan.runs
    steps = []
    near = None
    for level in range(1, depth + 1):
        recursion.step()
        steps.append(readout.at(rows, runs))
        if level == min(2, depth) and plan.flows.plain:
            near = _as_term(context, readout.every_run()[0])
    scores, conductance = readout.of_lanes(torch.stack(steps))
    log_shares = work.tensor(np.log(context.block_model.shares.clip(min=1e-30)), torch.float32)
    leading = (scores + log_shares[:, None]).argmax(1)
    history = work.collect(torch.stack([conductance[:, 0], leading.float()], dim=2), places, len(plan.sample))
    return history, near


def _refined(context: Context, recursion: Recursion, readout: Readout, degrees: Tensor | None) -> Tensor:
    scores, conductance = readout.every_run()
    # Mean field works in probabilities, where faint evidence rounds to nothing.
    reached = conductance.div_(conductance + 1e-3)
    refined = refine(context, scores, reached, degrees)
    if context.problem.depth is None and recursion.extend():
        scores = readout.every_run()[0]
    return _as_term(context, scores.lerp_(refined, reached))


def _as_term(context: Context, scores: Tensor) -> Tensor:
    """[n, k], from each run's log-likelihoods [runs, k, n], which are used up."""
    bounded = scores.sub_(scores.amax(1, keepdim=True)).div_(_SUREST).tanh_().mul_(_SUREST)
    if len(bounded) == 1:
        return bounded[0].T
    return context.out_of_fold(bounded.permute(2, 0, 1), bounded.mean(0).T)

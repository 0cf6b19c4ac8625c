"""Classification under a known block model, to a known depth: nothing is fitted, but for δ if it is left out."""

import torch
from torch import Tensor

from wmp_torch.blockmodel import BlockModel
from wmp_torch.engine import Evidence, Recursion
from wmp_torch.engine.evidence import noisy_beliefs
from wmp_torch.engine.readout import class_scores, energy
from wmp_torch.fit.answer import Fitted, fitted_delta
from wmp_torch.fit.degrees import poisson_slopes
from wmp_torch.fit.flows import Route
from wmp_torch.fit.problem import Problem


def run(problem: Problem) -> Fitted:
    graph, model, depth, delta = problem.graph, problem.model, problem.depth, problem.delta
    assert model is not None and depth is not None
    if delta is None and problem.guesses is not None and problem.guesses.ndim == 1:
        delta = fitted_delta(problem)
    evidence = evidence_for(problem, model, delta)
    recursion = Recursion(graph, evidence, [model.spectrum], depth, backend=problem.backend).run(depth)
    reached, shares = recursion.reached(), model.shares if problem.class_shares is None else problem.class_shares
    scores, route = log_posterior(problem, model, recursion), Route(model.spectrum, evidence, depth)
    return Fitted(scores, reached, energy(recursion), shares, model.spectrum, route, None, delta)


def evidence_for(problem: Problem, model: BlockModel, delta: float | None) -> Evidence:
    """Trusted labels, and guesses elsewhere. Noisy labels need their `delta`."""
    graph, guesses, spectra = problem.graph, problem.guesses, [model.spectrum]
    trusted = Evidence.from_labels(spectra, *problem.trusted)
    if guesses is None:
        return trusted
    if guesses.ndim == 1:
        assert delta is not None
        nodes = (guesses >= 0).nonzero()[:, 0]
        beliefs = noisy_beliefs(model.spectrum.pi, delta).to(graph.device, torch.float32)
        guessed = Evidence.from_guesses(graph, spectra, nodes, beliefs, guesses[nodes])
    else:
        nodes, beliefs = guesses.any(1).nonzero()[:, 0], guesses
        if delta is not None:
            beliefs = delta * guesses + (1 - delta) * model.spectrum.pi.to(guesses)
        guessed = Evidence.from_guesses(graph, spectra, nodes, beliefs[nodes])
    return trusted.over(guessed, graph.num_nodes)


def log_posterior(problem: Problem, model: BlockModel, recursion: Recursion) -> Tensor:
    """[n, k], up to a constant in each row; rows with a trusted label are left to `decide`."""
    scores = class_scores(recursion, recursion.sums if problem.guesses is None else recursion.totals())[:, 0]
    shares = model.shares if problem.class_shares is None else problem.class_shares
    per_arc, constant = poisson_slopes(problem.graph, model)
    # What is equal for all classes must be exactly 0, or it would swamp faint evidence.
    constant = constant + shares.log()
    constant = (constant - constant.max()).round(decimals=12)
    if constant.any():
        scores.add_(constant.to(scores))
    if per_arc.any():
        scores.addr_(problem.graph.degree.to(scores), per_arc.to(scores))
    return scores

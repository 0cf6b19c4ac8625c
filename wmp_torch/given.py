"""Classification under a known block model, to a known depth: nothing is fitted."""

import torch
from torch import Tensor

from wmp_torch.engine import Evidence, Recursion
from wmp_torch.engine.evidence import noisy_beliefs
from wmp_torch.engine.readout import class_scores
from wmp_torch.graph import Graph
from wmp_torch.model import BlockModel
from wmp_torch.problem import Problem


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
    per_arc, constant = _degree_likelihood(problem.graph, model)
    # What is equal for all classes must be exactly 0, or it would swamp faint evidence.
    per_arc, constant = ((term - term.max()).round(decimals=12) for term in (per_arc, constant + shares.log()))
    if constant.any():
        scores.add_(constant.to(scores))
    if per_arc.any():
        scores.addr_(problem.graph.degree.to(scores), per_arc.to(scores))
    return scores


def _degree_likelihood(graph: Graph, model: BlockModel) -> tuple[Tensor, Tensor]:
    """The Poisson log-likelihood of a degree, as slope and intercept, with the model scaled to this graph's density."""
    scale = graph.all_arcs / graph.all_nodes / max(float(model.mean_degrees @ model.shares), 1e-30)
    rate = model.mean_degrees * scale
    return rate.clamp(min=1e-12).log(), -rate

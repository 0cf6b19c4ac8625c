"""The whole fit, from a checked problem to calibrated scores."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.fit.blend import BLOCKS, COMMUNITIES, Blend, fit_blend
from wmp_torch.fit.census import Census, take_census
from wmp_torch.fit.channels import Collected, collect
from wmp_torch.fit.flows import Channel, Flow, Route
from wmp_torch.fit.folds import Folds, draw_folds, gather_held
from wmp_torch.fit.guesses import read_guesses
from wmp_torch.fit.heldout import Heldout, score_heldout
from wmp_torch.fit.problem import Problem
from wmp_torch.fit.strength import excess_agreement, own_weight
from wmp_torch.native import memory

_MOST_DOUBT = 0.02
# Floats in a chunk of scores that stays in a processor's cache.
_CHUNK = 1 << 18


class Fitted(NamedTuple):
    """
    Attributes:
        scores: [n, k] log-posteriors, up to a constant in each row.
        shares: [k] the classes' shares of the nodes.
        route: the flow that counted most.
        doubt: the share of each inferred node's probability to spread evenly over the classes.
    """

    scores: Tensor
    reached: Tensor
    energy: Tensor
    shares: Tensor
    spectrum: Spectrum
    route: Route
    heldout: Heldout | None
    delta: float | None
    doubt: float = 0.0


def fit(problem: Problem) -> Fitted:
    folds = draw_folds(problem)
    guesses = None if problem.guesses is None else read_guesses(problem, folds)
    census = take_census(problem, folds, guesses)
    collected = collect(problem, folds, census, guesses)
    names = ["shares", *(name for channel in collected.channels for name in channel.names)]
    held, informed = _held_scores(problem, folds, collected, census)
    blend = _calibrate(problem, folds, census, collected.odds, names, held, informed)

    weights = dict(zip(names, blend.weights.tolist(), strict=True))
    if problem.model is not None:
        # The model's shares stand, whatever the labels' are.
        weights["shares"] = 1
    constant = weights["shares"] * np.log(census.nodes[-1]) + np.log(census.correction)
    scores = _blended(problem, collected.channels, weights, constant + blend.biases * (problem.model is None))
    flows = [flow for flow in (collected.community, collected.block) if flow is not None]
    flow, reached = flows[-1 if blend.kinds[BLOCKS] > 0.5 else 0], flows[0].reached
    # A class that has few labels has members that none of them resembles.
    doubt = blend.kinds[COMMUNITIES] * min(_MOST_DOUBT, 0.1 * problem.num_classes / max(folds.counts.sum(), 1))
    doubt = float(doubt) if len(folds.labels) else 0.0
    proba = softmax(blend.held.T, axis=1) * (1 - doubt) + doubt / problem.num_classes
    heldout = _heldout(problem, folds, census, flow, proba, informed) if len(folds.labels) else None
    delta = guesses.delta if guesses and problem.guesses is not None and problem.guesses.ndim == 1 else problem.delta
    shares = torch.from_numpy(census.shares)
    return Fitted(scores, reached, flow.energy, shares, collected.spectrum, flow.route, heldout, delta, doubt)


def fitted_delta(problem: Problem) -> float:
    """The strength of noisy labels, where nothing else has to be fitted."""
    return read_guesses(problem, draw_folds(problem)).delta


def _held_scores(problem: Problem, folds: Folds, collected: Collected, census: Census) -> tuple[np.ndarray, np.ndarray]:
    """[channels, k, held nodes] on the host, and whether anything but the degrees speaks of each node."""
    mine = torch.cat([channel.held for channel in collected.channels]).permute(2, 0, 1)
    scores = gather_held(problem.graph, folds.held, mine).transpose(1, 2, 0).astype(np.float64)
    names = np.array([name for channel in collected.channels for name in channel.names])
    informed = scores[names != "degrees"].any((0, 1))
    return np.concatenate([np.log(census.nodes[folds.held.all_runs].T[None]), scores]), informed


def _calibrate(
    problem: Problem,
    folds: Folds,
    census: Census,
    odds: np.ndarray,
    names: list[str],
    held: np.ndarray,
    informed: np.ndarray,
) -> Blend:
    """Fit the blend. Its `held` covers every held-out label."""
    count, k = len(folds.labels), problem.num_classes
    on_labels, on_guesses = held[..., :count], held[..., count:].copy()
    own = on_guesses[-1].copy()
    on_guesses[-1] = 0
    if own.shape[1]:
        # A label is a guess that cannot be wrong.
        known = np.concatenate([np.eye(k)[:, folds.labels], softmax(own, axis=0)], axis=1)
        blend = fit_blend(names, np.concatenate([on_labels, on_guesses], axis=2), known, odds, noisy=True)
        kept = excess_agreement(np.exp(blend.held[:, count:]), known[:, count:]) ** -2
        # The shares and the node's own guess are all that is left where nothing else can be trusted.
        plain = np.isin(names, ["shares", "guess"])
        weights = kept * blend.weights + (1 - kept) * plain
        return Blend(weights, kept * blend.biases, blend.kinds, blend.held[:, :count])

    usable = informed[:count]
    blend = fit_blend(names, on_labels[..., usable], np.eye(k)[:, folds.labels[usable]], odds)
    every = np.log(census.nodes[folds.held.all_runs[:count]].T)
    baseline = every[folds.labels, np.arange(count)].sum()
    every[:, usable] = blend.held
    if problem.guesses is not None and problem.delta is None and not folds.validated and count:
        blend.weights[-1] = own_weight(1 - every[folds.labels, np.arange(count)].sum() / baseline)
    return blend._replace(held=every)


def _blended(problem: Problem, channels: list[Channel], weights: dict[str, float], constant: np.ndarray) -> Tensor:
    graph, k = problem.graph, problem.num_classes
    scores = memory.empty((graph.num_nodes, k), torch.float32, graph.device)
    # What is equal for all classes must be exactly 0, or it would swamp faint evidence.
    start = torch.from_numpy((constant - constant.max()).round(12))[:, None].to(scores)
    size = max(1, _CHUNK // k if graph.device.type == "cpu" else 256 * _CHUNK // k)
    for first in range(0, graph.num_nodes, size):
        rows = slice(first, first + size)
        chunk = start.repeat(1, len(scores[rows]))
        for channel in channels:
            for name, part in zip(channel.names, channel.scores(channel.every[rows]), strict=True):
                chunk.add_(part, alpha=weights[name])
        scores[rows] = chunk.T
    return scores


def _heldout(
    problem: Problem, folds: Folds, census: Census, flow: Flow, proba: np.ndarray, informed: np.ndarray
) -> Heldout:
    count, held = len(folds.labels), folds.held
    scores = flow.by_depth()
    # Where nothing has arrived, the largest class wins.
    prior = torch.from_numpy(np.log(census.nodes[-1]))[:, None].to(scores)
    scores = torch.where(scores.any(1, keepdim=True), scores, prior) if flow.route.voiced else scores + prior
    right = gather_held(problem.graph, held, scores.argmax(1).T)[:count] == folds.labels[:, None]
    by_depth = dict(enumerate(right.mean(0).tolist(), start=1))
    return score_heldout(
        held.nodes[:count], folds.labels, proba, census.nodes[-1], by_depth, int((~informed[:count]).sum())
    )

"""From the terms' scores at the probes to their weights, and to how far the answer may be trusted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, softmax
from torch import Tensor

from wmp_torch.fit.blend import Blend, Prior, fit_blend
from wmp_torch.fit.decision import Smoothing
from wmp_torch.fit.estimates.class_shares import shares_of_beliefs
from wmp_torch.fit.estimates.selection import Shift, compare
from wmp_torch.fit.folds import Probes
from wmp_torch.fit.priors import prior_of
from wmp_torch.fit.terms import Context, Propagation, Terms

# The log-odds, before any label is held out, that what neighbours say is worthless. It matters a quarter as much
# once the second number of labels has been held out, as the blend then finds that out by itself.
_WORTHLESS, _FOUND_OUT_AT = 0.2, 40
# A class with n labels has members that none of them resembles: about this many in n.
_STRANGERS = 0.16
# The same chance for nodes that are unlike all labelled ones.
_UNSEEN_WORTHLESS = 0.9
# And for the prior alone, where labels lie apart.
_APART_WORTHLESS = 0.2
# Guesses from a model that has memorised the labels overstate by about this share of their own doubt.
_OVERFITTED = 0.55
# For nodes that nothing reaches, the graph's shares count as so many held-out labels that nothing reached.
_REMOTE_LABELS = 30
# A class's labels are extreme where three quarters of the nodes lie beyond them all.
_EXTREME = 0.75
_NEGLIGIBLE, _NOTABLE = 0.005, 0.1
# Two steps further on, evidence says this much less about how near the labels are.
_FADING = 0.25


class Trial(NamedTuple):
    """What the blend is fitted to, on the host.

    Attributes:
        scores: [terms, k, probes].
        informed: [probes], whether any evidence reached each.
    """

    prior: Prior
    scores: np.ndarray
    informed: np.ndarray


class Calibration(NamedTuple):
    """
    Attributes:
        blend: its `held` covers every held-out label, and its biases hold the change to the graph's shares.
        shares: [k], the graph's.
        unreached: [k], counts of the classes where no evidence arrives.
        degree, exposure: how the held-out labels differ from the witnesses.
    """

    blend: Blend
    smoothing: Smoothing
    shares: np.ndarray
    unreached: np.ndarray
    degree: Shift
    exposure: Shift


def gather_trial(context: Context, terms: Sequence[Terms]) -> Trial:
    problem, _, seeds, shares, structure, *_ = context
    scores = np.concatenate([seeds.folds.probes.gather(problem.graph, part.probed) for part in terms])
    informs = [part.informs for part in terms for _ in part.names]
    prior = prior_of(terms, structure.kinds, problem.num_classes, shares.by_class)
    return Trial(prior, scores, np.asarray(scores[informs].any((0, 1))))


def calibrate(context: Context, terms: Sequence[Terms], trial: Trial, flow: Propagation) -> Calibration:
    problem, _, seeds, shares, structure, *_ = context
    probes, blend, assumed = seeds.folds.probes, _weigh(context, terms, trial), shares.held[-1]
    traits, target = _traits(context, flow), assumed if shares.known is None else shares.known
    by_hubs, confounded = _chosen_by_degree(probes, traits)
    witnesses = trial.scores[..., probes.witnesses][..., trial.informed[probes.witnesses]]
    beliefs, informed = np.exp(blend.log_proba(witnesses)), trial.informed[probes.held]
    gain = float((blend.held - np.log(assumed)[:, None])[probes.labels, np.arange(len(informed))] @ informed)
    if shares.by_class > _NEGLIGIBLE:
        # Beliefs that gain less than a quarter of a nat for each held-out label count as fewer.
        believed = shares_of_beliefs(beliefs, assumed, np.clip(4 * gain, 0, informed.sum()), shares.by_class)
        target = assumed + (1 - by_hubs.unseen) * (believed - assumed)
    degree, in_all, by_edge = (_compare(probes, traits, row, (target / assumed)[probes.labels]) for row in range(3))
    # Hubs get more for their many edges, and may still lie apart.
    exposure = Shift(max(in_all.lower, by_edge.lower), by_edge.higher * (1 - in_all.lower), by_edge.missed)
    degree = max(degree, by_hubs, key=lambda shift: shift.unseen)

    if structure.kinds.blocks < 1:
        # Labels that keep apart, as with one in each community, show only how distant groups are related. What holds
        # nearer to a label is then left to the prior, which is that neighbours are alike. So is all, where the way
        # that a label was chosen gives its class away.
        apart, alike = (
            max(exposure.lower, confounded) * (1 - structure.unlike),
            trial.prior.mean[0, : len(blend.weights)],
        )
        blend = Blend(blend.weights + apart * (alike - blend.weights), (1 - apart) * blend.biases, blend.held)
        target = target if shares.known is not None else target + apart * (assumed - target)
    if problem.model is not None:
        # The model's shares stand, whatever the labels' are.
        constant = np.array([not part.informs and part.unaided for part in terms for _ in part.names], bool)
        blend = Blend(np.where(constant, 1, blend.weights), 0 * blend.biases, blend.held)

    unseen = max(degree.unseen, exposure.higher * exposure.missed)
    if shares.known is None:
        # Labels in one region of a graph with regions show few independent classes, however many they are.
        target = softmax(np.log(target) * (1 - exposure.higher * exposure.missed * (1 - structure.random_like) / 2))
    overfitted = (
        _OVERFITTED * seeds.guesses.overfitted * (1 - beliefs.max(0).mean()) if seeds.guesses and beliefs.size else 0
    )
    kept = (
        (1 - _untested(context, informed.sum(), gain * (1 - exposure.lower)))
        * (1 - max(_UNSEEN_WORTHLESS * confounded, _APART_WORTHLESS * exposure.lower))
        * (1 - overfitted)
    )
    change, found = np.log(target.clip(min=1e-30) / assumed), target
    if shares.known is None:
        found = shares.counted * np.exp(change)
        found = (1 - unseen) * found / found.sum() + unseen / len(found)
    blend = Blend(blend.weights, blend.biases + change, blend.held + change[:, None])
    # Out of the labels' reach, in small components above all, other classes may be common.
    lone = probes.labels[~informed]
    unreached = _REMOTE_LABELS * found + np.bincount(lone, np.exp(change)[lone], len(found)) * (shares.known is None)
    amount, floor = max(1 - float(kept) - _NEGLIGIBLE, 0), np.maximum(found, unreached / unreached.sum())
    smoothing = Smoothing(amount, floor, _unfamiliar(context, flow, degree, exposure))
    return Calibration(blend, smoothing, found, unreached, degree, exposure)


def _unfamiliar(context: Context, flow: Propagation, degree: Shift, exposure: Shift) -> Tensor | None:
    """[n], where labels are not typical: from 0 within the range of nine tenths of them to near 1 beyond all."""
    graph, probes, found = context.problem.graph, context.seeds.folds.probes, None
    assert flow.history is not None
    for chance, every, probed in (
        (degree.higher, graph.strength, graph.strength[probes.rows]),
        (degree.lower, -graph.strength if degree.lower > _NOTABLE else graph.strength, -graph.strength[probes.rows]),
        (exposure.higher, flow.near, flow.history.conductance[:2][-1]),
    ):
        if chance > _NOTABLE:
            last, usual = np.quantile(probes.gather(graph, probed)[probes.held], [0, 0.1])
            beyond = (
                (usual * (1 - 1e-5 * np.sign(usual)) - every) / (usual - last + 1e-3 * abs(usual) + 1e-30)
            ).clamp_(0, 1)
            beyond *= _UNSEEN_WORTHLESS * (chance - _NOTABLE) / (1 - _NOTABLE)
            found = beyond if found is None else torch.maximum(found, beyond)
    return found


def _untested(context: Context, labels: int, gain: float) -> float:
    """The chance that neighbours mislead, and that so many held-out `labels`, with this `gain` in nats, hide it."""
    if context.problem.model is not None:
        return 0.0
    probes = context.seeds.folds.probes
    count = labels + len(probes.nodes[probes.guessed])
    # Each label was among the seeds that predicted the others, so their gains count half.
    worthless = expit(_WORTHLESS - gain / 2) / (1 + count / _FOUND_OUT_AT) ** 2
    return float(max(worthless, _STRANGERS / max(context.seeds.worth / context.problem.num_classes, 4)))


def weigh_on_labels(trial: Trial, labels: np.ndarray, unreached: np.ndarray) -> Blend:
    """Held-out labels that no evidence reached teach nothing, and get the log-probabilities `unreached` [k, count]."""
    usable, held = np.flatnonzero(trial.informed[: len(labels)]), unreached.copy()
    blend = fit_blend(trial.prior, trial.scores[..., usable], np.eye(len(held))[:, labels[usable]])
    held[:, usable] = blend.held
    return blend._replace(held=held)


def _weigh(context: Context, terms: Sequence[Terms], trial: Trial) -> Blend:
    graph, (_, folds, guesses), k = context.problem.graph, context.seeds, context.problem.num_classes
    probes, count = folds.probes, len(folds.probes.labels)
    by_name = [part for part in terms for _ in part.names]
    if guesses is not None and len(probes.nodes[probes.guessed]):
        own = probes.gather(graph, guesses.log_likelihood[guesses.index[probes.rows]].T)[:, probes.guessed]
        # A label is a guess that cannot be wrong.
        known = np.hstack([np.eye(k)[:, probes.labels], softmax(own, axis=0)])
        blend = fit_blend(trial.prior, trial.scores[..., : known.shape[1]], known, noisy=True)
        kept = _excess_agreement(np.exp(blend.held[:, count:]), known[:, count:]) ** -2
        weights = kept * blend.weights + (1 - kept) * np.array([part.unaided for part in by_name])
        return Blend(weights, kept * blend.biases, blend.held[:, :count])

    shares = np.log(context.shares.held[probes.all_runs[probes.held]].T)
    blend, truth = weigh_on_labels(trial, probes.labels, shares), (probes.labels, np.arange(count))
    for place, part in enumerate(by_name):
        if part.untested is not None and count:
            blend.weights[place] = part.untested(1 - blend.held[truth].sum() / shares[truth].sum())
    return blend


def _excess_agreement(beliefs: np.ndarray, likelihood: np.ndarray) -> float:
    """How many times better guesses agree with their neighbours than they could by being right; at least 1.

    Both are [k, count]: the `beliefs` that neighbours give, and the `likelihood` of each node's own guess. With s the
    relative gain in a guess's probability, independent errors give Σs = Σs². Any excess comes from errors that
    neighbours share, which the graph cannot correct.
    """
    surprise = (beliefs * likelihood).sum(0) / (beliefs.mean(1) @ likelihood) - 1
    information = surprise @ surprise + 1e-12
    return max(1, float(surprise.sum() / information - 2 / information**0.5))


def _traits(context: Context, flow: Propagation) -> np.ndarray:
    """[3, probes]: the degree; the conductance that arrives, the earliest counting most; and that by edge."""
    graph, probes = context.problem.graph, context.seeds.folds.probes
    assert flow.history is not None
    degree, conductance = (
        probes.gather(graph, part) for part in (graph.strength[probes.rows], flow.history.conductance)
    )
    steps = np.arange(len(conductance))
    # The first step is left out, as it reaches only one side of a two-sided graph.
    exposure = np.einsum("t,tn->n", _FADING**steps * (steps > 0), conductance)
    return np.stack([degree, exposure, exposure / np.maximum(degree, 1e-30)])


def _compare(probes: Probes, traits: np.ndarray, row: int, weight: np.ndarray) -> Shift:
    """The held-out labels with the witnesses, where evidence has reached them."""
    held, witnesses = (traits[1, probes.held] > 0) & (weight > 0), traits[1, probes.witnesses] > 0
    return compare(traits[row, probes.held][held], traits[row, probes.witnesses][witnesses], weight[held])


def _chosen_by_degree(probes: Probes, traits: np.ndarray) -> tuple[Shift, float]:
    """Whether the labels of some class nearly all have extreme degrees, and the chance that another's then do not."""
    pooled = _compare(probes, traits, 0, np.ones(len(probes.labels)))
    common = np.flatnonzero(np.bincount(probes.labels) * 10 >= len(probes.labels))
    if pooled.chance < _NEGLIGIBLE or not len(common):
        return Shift(0, 0, 0), 0.0
    unseen = np.array([_compare(probes, traits, 0, 1.0 * (probes.labels == label)).unseen for label in common])
    extreme = expit((unseen - _EXTREME) / 0.03)
    return pooled._replace(missed=float(extreme.max())), float(pooled.chance * np.ptp(extreme))

"""From the blend's weights to the graph's class shares, and to how far the answer may be trusted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from wmp_torch.fit.blend import Blend
from wmp_torch.fit.coverage import (
    NEGLIGIBLE,
    UNSEEN_WORTHLESS,
    chosen_by_degree,
    compare_trait,
    traits_of,
    unfamiliar_nodes,
)
from wmp_torch.fit.decision import Smoothing
from wmp_torch.fit.estimates.class_shares import shares_of_beliefs
from wmp_torch.fit.estimates.selection import Shift
from wmp_torch.fit.terms import Context, Propagation, Terms
from wmp_torch.fit.trial import Trial, weigh

# The log-odds, before any label is held out, that what neighbours say is worthless. It matters a quarter as much
# once the second number of labels has been held out, as the blend then finds that out by itself.
_WORTHLESS, _FOUND_OUT_AT = 0.2, 40
# A class with n labels has members that none of them resembles: about this many in n.
_STRANGERS = 0.16
# The chance that the prior alone is worthless, where labels lie apart.
_APART_WORTHLESS = 0.2
# Guesses from a model that has memorised the labels overstate by about this share of their own doubt.
_OVERFITTED = 0.55
# For nodes that nothing reaches, the graph's shares count as so many held-out labels that nothing reached.
_REMOTE_LABELS = 30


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


def calibrate(context: Context, terms: Sequence[Terms], trial: Trial, flow: Propagation) -> Calibration:
    problem, _, seeds, shares, structure, *_ = context
    probes, blend, assumed = seeds.folds.probes, weigh(context, terms, trial), shares.held[-1]
    traits, target = traits_of(context, flow), assumed if shares.known is None else shares.known
    by_hubs, confounded = chosen_by_degree(probes, traits)
    witnesses = trial.scores[..., probes.witnesses][..., trial.informed[probes.witnesses]]
    beliefs, informed = np.exp(blend.log_proba(witnesses)), trial.informed[probes.held]
    gain = float((blend.held - np.log(assumed)[:, None])[probes.labels, np.arange(len(informed))] @ informed)
    if shares.by_class > NEGLIGIBLE:
        # Beliefs that gain less than a quarter of a nat for each held-out label count as fewer.
        believed = shares_of_beliefs(beliefs, assumed, np.clip(4 * gain, 0, informed.sum()), shares.by_class)
        target = assumed + (1 - by_hubs.unseen) * (believed - assumed)
    degree, in_all, by_edge = (
        compare_trait(probes, traits, row, (target / assumed)[probes.labels]) for row in range(3)
    )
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
        * (1 - max(UNSEEN_WORTHLESS * confounded, _APART_WORTHLESS * exposure.lower))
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
    amount, floor = max(1 - float(kept) - NEGLIGIBLE, 0), np.maximum(found, unreached / unreached.sum())
    smoothing = Smoothing(amount, floor, unfamiliar_nodes(context, flow, degree, exposure))
    return Calibration(blend, smoothing, found, unreached, degree, exposure)


def _untested(context: Context, labels: int, gain: float) -> float:
    """The chance that neighbours mislead, and that so many held-out `labels`, with this `gain` in nats, hide it."""
    if context.problem.model is not None:
        return 0.0
    probes = context.seeds.folds.probes
    count = labels + len(probes.nodes[probes.guessed])
    # Each label was among the seeds that predicted the others, so their gains count half.
    worthless = expit(_WORTHLESS - gain / 2) / (1 + count / _FOUND_OUT_AT) ** 2
    return float(max(worthless, _STRANGERS / max(context.seeds.worth / context.problem.num_classes, 4)))

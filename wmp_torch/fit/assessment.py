"""What the held-out labels say about the predictions that were returned, and about each source."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wmp_torch.fit.estimates.class_shares import drawn_by_class, normalised
from wmp_torch.fit.estimates.selection import compare
from wmp_torch.fit.metrics import Heldout, score_heldout
from wmp_torch.fit.pipeline import Fitted
from wmp_torch.fit.profile import GOLDEN
from wmp_torch.fit.remote import Remote
from wmp_torch.fit.sample import Sample
from wmp_torch.fit.weighing import cross_fitted

# The standard deviation of an accuracy of which nothing is known.
_UNKNOWN = 12**-0.5
# Labels that miss this share of the predicted nodes do not speak for them.
_TOO_MANY = 0.25
# A gap in accuracy is clear from so many standard errors on, and a smaller one is of little account however clear.
_CLEAR_ERRORS = 2.5
_NOTABLE_GAP = 0.15
# Where all are nearly sure, ranks can differ widely over a gap in probability that is smaller than this.
_SLIGHT_GAP = 0.03
# With each step, evidence says this much less about how near the labels are.
_FADING = 0.25


def source_gains(fit: Fitted) -> dict[str, float]:
    """The fall in held-out log-loss as each source joins those before it; NaN where no label could test it."""
    gains = dict.fromkeys(fit.scorer.sources, math.nan)
    if (sample := fit.sample) is None or not len(sample.labels):
        return gains
    weight = _label_weights(sample, graph_shares(fit))
    before = math.log(len(sample.offset))
    stop = 0
    for source, terms in fit.scorer.sources.items():
        start = stop
        stop += len(terms.names)
        proba = cross_fitted(sample, stop)[sample.labels, np.arange(len(weight))]
        loss = -float(np.average(np.log(proba), weights=weight))
        if not start or sample.held[start:stop].any():
            gains[source] = before - loss
        before = loss
    return gains


def graph_shares(fit: Fitted) -> np.ndarray:
    """[k]. As far as the labels were drawn class by class, they are what the blend sees among unlabelled nodes."""
    shares = fit.context.shares
    plan = fit.context.plan
    if shares.known is not None or fit.sample is None or not plan.size.labels:
        return shares.nodes
    by_class = drawn_by_class(plan.validation_counts if plan.size.validation_labels else plan.counts)
    return shares.nodes + by_class * (fit.scorer.blend.proba(fit.sample.unlabelled).mean(1) - shares.nodes)


class _Scored(NamedTuple):
    """The plan's sample, each node by the blend that is for nodes like it.

    Attributes:
        proba: [k, held], from blends that never saw each label.
        is_informed: [held]. The other labels got the class shares.
        at_held, elsewhere: [k, held] and [k, unlabelled], from the blends that gave the answer.
        is_remote: [unlabelled].
        is_unmatched: [held], those that stand in for nodes of a kind that the unlabelled sample lacks.
    """

    proba: np.ndarray
    is_informed: np.ndarray
    at_held: np.ndarray
    elsewhere: np.ndarray
    is_remote: np.ndarray
    is_unmatched: np.ndarray


def _score_sample(fit: Fitted, sample: Sample, is_near: np.ndarray) -> _Scored:
    plan = fit.context.plan
    # Features speak of a node wherever it lies.
    is_informed = is_near[plan.at_held] | ("features" in fit.scorer.sources)
    scored = _Scored(
        proba=np.where(is_informed, cross_fitted(sample), fit.context.shares.nodes[:, None]),
        is_informed=is_informed,
        at_held=fit.scorer.blend.proba(sample.held),
        elsewhere=fit.scorer.blend.proba(sample.unlabelled),
        is_remote=np.zeros(len(plan.unlabelled), bool),
        is_unmatched=np.zeros(len(sample.labels), bool),
    )
    for remote, places in _stand_ins(fit, is_near[plan.at_held]):
        assert remote.sample is not None
        among = remote.in_sample[plan.at_unlabelled]
        scored.proba[:, places] = cross_fitted(remote.sample)[:, places]
        scored.is_informed[places] = True
        scored.at_held[:, places] = remote.scorer.blend.proba(remote.sample.held[..., places])
        scored.elsewhere[:, among] = remote.scorer.blend.proba(remote.sample.unlabelled[..., among])
        scored.is_remote[among] = True
        scored.is_unmatched[places] = not among.any()
    return scored


def assess(fit: Fitted) -> Heldout | None:
    if (sample := fit.sample) is None or not len(sample.labels):
        return None
    plan = fit.context.plan
    flow = fit.leading_flow()
    conductances = flow.conductances()
    is_near = conductances[-1] > 0
    shares = graph_shares(fit)
    weight = _label_weights(sample, shares)
    scored = _score_sample(fit, sample, is_near)
    heldout = score_heldout(plan.held.nodes, sample.labels, scored.proba.T, shares, weight)

    is_informed = is_near[plan.at_unlabelled] | scored.is_remote | ("features" in fit.scorer.sources)
    stated = np.where(is_informed, scored.elsewhere, shares[:, None])
    expected = float(np.where(scored.is_unmatched, scored.at_held.max(0), stated.max(0).mean()).mean())
    shifts = _shifts(fit, scored, conductances, weight)
    unlike = next((reason for reason, unseen in shifts.items() if unseen > _TOO_MANY), None)
    unlike = unlike or contradiction(heldout, expected)
    if _lie_on_one_side(fit, conductances):
        unlike = "they all lie on one side of a two-sided graph"
    # A graph network carries each label to the guesses around it, and no run is blind to those.
    guesses = fit.context.guesses
    if guesses is not None and guesses.study.may_know_labels and not plan.size.validation_labels:
        unlike = "the guesses may have been trained on them, so pass other labels as val_mask"
        shifts[unlike] = 1.0
    # For the nodes that the labels miss, the stated probability is the only estimate that there is.
    untested = float(np.isin(stated.argmax(0), sample.labels, invert=True).mean())
    unseen = 1 - (1 - max(shifts.values())) * (1 - untested)
    unseen *= unseen > 0.01
    by_depth = {
        depth: float(np.average(classes[plan.at_held] == sample.labels, weights=weight))
        for depth, classes in flow.classes_by_depth().items()
    }
    return replace(
        heldout,
        accuracy=heldout.accuracy + unseen * (expected - heldout.accuracy),
        accuracy_error=math.hypot(heldout.accuracy_error, unseen * _UNKNOWN),
        unreached=int((~scored.is_informed).sum()),
        accuracy_by_depth=by_depth,
        unlike=unlike,
    )


def _label_weights(sample: Sample, shares: np.ndarray) -> np.ndarray:
    """Those under which the held-out labels have the graph's class `shares`."""
    return normalised(
        (shares.clip(min=1e-9) / np.bincount(sample.labels, minlength=len(shares)).clip(min=1))[sample.labels]
    )


def _stand_ins(fit: Fitted, is_near: np.ndarray) -> Iterator[tuple[Remote, np.ndarray]]:
    """Each remote blend with the held-out labels that it scores, as many as is its share of the predictions.

    Those that no flow reached go first, and the rest are spread evenly.
    """
    if not fit.remote:
        return
    size = fit.context.plan.size
    predicted = max(fit.scored_count() - size.labels, 1)
    order = np.lexsort((np.arange(len(is_near)) * GOLDEN % 1, is_near))
    stops = np.cumsum([remote.size for remote in fit.remote]) * len(order) / predicted
    yield from zip(fit.remote, np.split(order, stops.round().astype(int)), strict=False)


def _shifts(fit: Fitted, scored: _Scored, conductances: np.ndarray, weight: np.ndarray) -> dict[str, float]:
    """How held-out labels differ from unlabelled nodes: in degree, nearness to other labels and clearness of class.

    Each way comes with the share of the nodes that the labels then miss.
    """
    plan = fit.context.plan
    linked = np.flatnonzero((fit.degrees[plan.at_held] > 0) & ~scored.is_unmatched)
    # The first step is left out, as it reaches only one side of a two-sided graph.
    steps = np.arange(len(conductances))
    nearness = np.einsum("t,tn->n", _FADING**steps * (steps > 0), conductances)
    # A remote node's blend does not count on labels nearby.
    in_all, by_edge = (
        compare(trait[linked], trait[plan.at_unlabelled][~scored.is_remote], weight[linked])
        for trait in (nearness, nearness / np.maximum(fit.degrees, 1e-30))
    )
    missed = by_edge.missed * (1 - scored.is_remote.mean())
    degree = compare(fit.degrees[linked], fit.degrees[plan.at_unlabelled], weight[linked])
    # The same blends speak on both sides and see no class here, so being too sure cannot pass for a shift.
    at_held = scored.at_held.max(0)[linked]
    elsewhere = scored.elsewhere.max(0)
    clarity = compare(at_held, elsewhere, weight[linked])
    if len(linked):
        gap = abs(np.average(at_held, weights=weight[linked]) - elsewhere.mean())
        clarity = clarity._replace(missed=clarity.missed * min(gap / _SLIGHT_GAP, 1))
    # Hubs get more for their many edges, and may still lie apart.
    shifts = {
        "they have more edges" if degree.higher > degree.lower else "they have fewer edges": degree.unseen,
        "they lie apart": max(in_all.lower, by_edge.lower) * missed,
        "they lie close together": by_edge.higher * (1 - in_all.lower) * missed,
        "they are easier" if clarity.higher > clarity.lower else "they are harder": clarity.unseen,
    }
    return {reason: unseen * (1 - scored.is_unmatched.mean()) for reason, unseen in shifts.items()}


def contradiction(heldout: Heldout, stated: float) -> str | None:
    """How their accuracy lies far from the mean probability that is `stated` elsewhere, if so. Either may be at fault.

    Without a signal, that is the news.
    """
    gap = abs(heldout.accuracy - stated)
    if not heldout.signal or gap <= max(_NOTABLE_GAP, _CLEAR_ERRORS * heldout.accuracy_error):
        return None
    return f"they are far {'easier' if heldout.accuracy > stated else 'harder'} than the probabilities say"


def _lie_on_one_side(fit: Fitted, conductances: np.ndarray) -> bool:
    """Walks tell. They are worth their time only if next to no held-out label has a labelled neighbour."""
    context = fit.context
    if context.problem.scored is not None or (conductances[0, context.plan.at_held] > 0).mean() > 0.05:
        return False
    return context.block_model.one_sided

"""The terms' scores at the probes, and the weights that held-out labels and guesses give them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from wmp_torch.fit.blend import Blend, Prior, fit_blend
from wmp_torch.fit.priors import prior_of
from wmp_torch.fit.terms import Context, Terms


class Trial(NamedTuple):
    """What the blend is fitted to, on the host.

    Attributes:
        scores: [terms, k, probes].
        informed: [probes], whether any evidence reached each.
    """

    prior: Prior
    scores: np.ndarray
    informed: np.ndarray


def gather_trial(context: Context, terms: Sequence[Terms]) -> Trial:
    problem, _, seeds, shares, structure, *_ = context
    scores = np.concatenate([seeds.folds.probes.gather(problem.graph, part.probed) for part in terms])
    informs = [part.informs for part in terms for _ in part.names]
    prior = prior_of(terms, structure.kinds, problem.num_classes, shares.by_class)
    return Trial(prior, scores, np.asarray(scores[informs].any((0, 1))))


def weigh_on_labels(trial: Trial, labels: np.ndarray, unreached: np.ndarray) -> Blend:
    """Held-out labels that no evidence reached teach nothing, and get the log-probabilities `unreached` [k, count]."""
    usable, held = np.flatnonzero(trial.informed[: len(labels)]), unreached.copy()
    blend = fit_blend(trial.prior, trial.scores[..., usable], np.eye(len(held))[:, labels[usable]])
    held[:, usable] = blend.held
    return blend._replace(held=held)


def weigh(context: Context, terms: Sequence[Terms], trial: Trial) -> Blend:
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

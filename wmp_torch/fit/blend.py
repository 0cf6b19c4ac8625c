"""Weighs the channels of class scores by how well they predict held-out nodes.

The blend is a conditional logit with one weight for each channel and a bias for each class. Its prior is a mixture
over four kinds of graph, so that a handful of labels picks among sound defaults and thousands overrule them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

COMMUNITIES, BLOCKS, ROLES, NOISE = range(4)

# The mean and the spread of each weight: in a graph of communities, in a block model, where only degrees and the
# nearest labels tell the classes apart, and where nothing does. docs/accuracy.md says what they were tuned on.
PRIORS = {
    "shares": ((0.45, 0.2), (1.0, 0.05), (0.95, 0.1), (1.0, 0.02)),
    "degrees": ((0.05, 0.25), (0.4, 0.3), (0.95, 0.45), (0.0, 0.02)),
    "first": ((-0.15, 0.15), (0.0, 0.02), (-0.1, 0.2), (0.0, 0.02)),
    "near": ((0.05, 0.2), (0.0, 0.02), (0.3, 0.2), (0.0, 0.02)),
    "near direction": ((0.1, 0.3), (0.0, 0.02), (0.15, 0.13), (0.0, 0.02)),
    "middle": ((0.2, 0.25), (0.0, 0.02), (0.25, 0.2), (0.0, 0.02)),
    "middle direction": ((0.45, 0.6), (0.0, 0.02), (0.05, 0.1), (0.0, 0.02)),
    "far": ((0.55, 0.25), (0.0, 0.05), (-0.05, 0.1), (0.0, 0.02)),
    "far direction": ((0.6, 0.5), (0.0, 0.02), (0.0, 0.1), (0.0, 0.02)),
    "block near": ((0.1, 0.1), (0.05, 0.05), (0.05, 0.15), (0.0, 0.02)),
    "block": ((0.1, 0.1), (1.0, 0.25), (0.0, 0.1), (0.0, 0.02)),
    "guess": ((1.0, 0.4), (1.0, 0.2), (1.0, 0.3), (1.0, 0.3)),
}
_BIAS_SPREAD = (0.25, 0.05, 0.1, 0.02)
_NOISE_FROM = 50
_ITERATIONS, _CONVERGED = 25, 1e-3


class Blend(NamedTuple):
    """
    Attributes:
        weights, biases: [channels] and [k].
        kinds: [4], the probability of each kind of graph.
        held: [k, count] log-probabilities of the held-out nodes, each from a blend that was fitted without it.
    """

    weights: np.ndarray
    biases: np.ndarray
    kinds: np.ndarray
    held: np.ndarray


def prior_odds(lean: float, block_like: bool, held: int) -> np.ndarray:
    """The log-odds of the four kinds, before the `held` labels are looked at. A few cannot show that all is noise."""
    noise = math.log(min(held / 300, 1)) if held >= _NOISE_FROM else -math.inf
    return np.array([0.3 + 1.5 * lean + 6 * min(lean, 0), 0.4 - 0.5 * lean + 5 * block_like, 0, noise])


def fit_blend(
    names: Sequence[str], scores: np.ndarray, likelihood: np.ndarray, odds: np.ndarray, noisy: bool = False
) -> Blend:
    """Fit to `scores` [channels, k, count], given the `likelihood` [k, count] of what is known of each node.

    A kind with `odds` of −∞ is left out. The likelihood is one-hot unless it is `noisy`.
    """
    channels, k, _ = scores.shape
    scores = scores - scores.mean(1, keepdims=True)
    kinds, fits = np.flatnonzero(np.isfinite(odds)), []
    for kind in kinds:
        mean, spread = np.array([PRIORS[name][kind] for name in names] + [(0, _BIAS_SPREAD[kind])] * k).T
        fits.append(_fit_kind(scores, likelihood, mean, spread**-2, noisy))
    weights, evidence, held = (np.array(part) for part in zip(*fits, strict=True))
    evidence += odds[kinds]
    posterior = np.zeros(len(odds))
    posterior[kinds] = softmax(evidence)
    # A kind's evidence without a node is its evidence less its success on that node.
    without = softmax(evidence[:, None] - np.log((np.exp(held) * likelihood).sum(1) + 1e-300), axis=0)
    blended = posterior[kinds] @ weights
    return Blend(
        blended[:channels], blended[channels:], posterior, log_softmax((without[:, None] * held).sum(0), axis=0)
    )


def _fit_kind(
    scores: np.ndarray, likelihood: np.ndarray, mean: np.ndarray, precision: np.ndarray, noisy: bool
) -> tuple[np.ndarray, float, np.ndarray]:
    """Newton's method. Returns the weights, Laplace's log-evidence, and the leave-one-out log-probabilities."""
    channels, k, count = scores.shape
    flat = scores.reshape(channels, k * count)

    def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        logits = (weights[:channels] @ flat).reshape(k, count) + weights[channels:, None]
        proba = np.exp(logits - logits.max(0)) + 1e-100
        proba /= proba.sum(0)
        return precision @ (weights - mean) ** 2 / 2 - np.log((proba * likelihood).sum(0)).sum(), logits, proba

    def expectation(proba: np.ndarray) -> np.ndarray:
        return np.concatenate([np.einsum("ckn,kn->cn", scores, proba), proba])

    weights, observed = mean, expectation(likelihood)
    loss, logits, proba = evaluate(weights)
    for _ in range(_ITERATIONS):
        if noisy:
            slopes = expectation(proba - proba * likelihood / (proba * likelihood).sum(0))
            curvature = slopes @ slopes.T
        else:
            expected, weighted = expectation(proba), scores * proba
            slopes, curvature = expected - observed, -expected @ expected.T
            mixed = weighted.sum(2)
            curvature += np.block([[weighted.reshape(flat.shape) @ flat.T, mixed], [mixed.T, np.diag(proba.sum(1))]])
        curvature += np.diag(precision)
        gradient = slopes.sum(1) + precision * (weights - mean)
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < _CONVERGED:
            break
        while (trial := evaluate(weights - step))[0] > loss and gradient @ step > _CONVERGED:
            step /= 3
        weights, (loss, logits, proba) = weights - step, trial

    # Leaving a node out takes one Newton step along its own slope.
    change = np.linalg.inv(curvature) @ slopes
    held = logits + np.einsum("ckn,cn->kn", scores, change[:channels]) + change[channels:]
    evidence = -loss - (np.linalg.slogdet(curvature)[1] - np.log(precision).sum()) / 2
    return weights - step, evidence, log_softmax(held, axis=0)

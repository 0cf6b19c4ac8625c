"""Weighs the terms by how well they predict held-out nodes.

The blend is a conditional logit, p(c) ∝ exp(Σₜ wₜ scoreₜ(c) + b(c)). Its prior is a mixture over four kinds of graph,
so that a handful of labels picks among sound defaults and thousands overrule them.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import log_softmax, softmax

_ITERATIONS, _CONVERGED = 25, 1e-3
# A few labels predict each other, from fewer seeds than the answer has, and err together: n count as n²/(n + 25).
_ERRING_TOGETHER = 25


class Kinds(NamedTuple):
    """A number for graphs of communities, block models, graphs whose classes are roles, and those that tell nothing."""

    communities: float
    blocks: float
    roles: float
    noise: float


class Prior(NamedTuple):
    """The `chances` [kinds], and each kind's `mean` [kinds, terms + k] and `covariance` of the weights and biases."""

    chances: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray

    def of_first(self, terms: int, classes: int) -> "Prior":
        kept = np.r_[:terms, -classes:0]
        return Prior(self.chances, self.mean[:, kept], self.covariance[:, kept[:, None], kept])


class Blend(NamedTuple):
    """
    Attributes:
        weights, biases: [terms] and [k].
        held: [k, count] log-probabilities of the held-out nodes, each from a blend that was fitted without it.
    """

    weights: np.ndarray
    biases: np.ndarray
    held: np.ndarray

    def log_proba(self, scores: np.ndarray) -> np.ndarray:
        return log_softmax(weighted_sum(self.weights, scores) + self.biases[:, None], axis=0)


class Mode(NamedTuple):
    """One kind's posterior by Laplace's method: its mode, the Hessian there, and the log-evidence."""

    weights: np.ndarray
    hessian: np.ndarray
    evidence: float
    held: np.ndarray


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """On torch's threads. NumPy's own would go on spinning, and hold up the next torch operation for milliseconds."""
    return (torch.from_numpy(left) @ torch.from_numpy(right)).numpy()


def weighted_sum(weights: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.einsum("t,tkn->kn", weights, scores)


def credit(count: int) -> float:
    """The power of the likelihood of so many held-out labels."""
    return (count + 1e-3) / (count + _ERRING_TOGETHER)


def fit_blend(prior: Prior, scores: np.ndarray, likelihood: np.ndarray, noisy: bool = False) -> Blend:
    """Fit to `scores` [terms, k, count], given the `likelihood` [k, count] of what is known of each node.

    The likelihood is one-hot unless it is `noisy`.
    """
    scores, kinds, power = (
        scores - scores.mean(1, keepdims=True),
        np.flatnonzero(prior.chances),
        credit(scores.shape[2]),
    )
    precision = np.linalg.inv(prior.covariance[kinds]) / power
    modes = [find_mode(scores, likelihood, *part, noisy) for part in zip(prior.mean[kinds], precision, strict=True)]
    weights, _, evidence, held = (np.array(part) for part in zip(*modes, strict=True))
    evidence = power * evidence + np.log(prior.chances[kinds])
    # A kind's evidence without a node is its evidence less its success on that node.
    without = softmax(evidence[:, None] - power * np.log((np.exp(held) * likelihood).sum(1) + 1e-300), axis=0)
    blended = np.split(softmax(evidence) @ weights, [len(scores)])
    return Blend(blended[0], blended[1], log_softmax((without[:, None] * held).sum(0), axis=0))


def find_mode(scores: np.ndarray, likelihood: np.ndarray, mean: np.ndarray, precision: np.ndarray, noisy: bool) -> Mode:
    """Newton's method on ½(w − mean)ᵀ·precision·(w − mean) − Σᵢ log Σ_c pᵢ(c)·likelihoodᵢ(c)."""
    terms, k, count = scores.shape
    flat = scores.reshape(terms, k * count)

    def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        logits = weighted_sum(weights[:terms], scores) + weights[terms:, None]
        proba = np.exp(logits - logits.max(0)) + 1e-100
        proba /= proba.sum(0)
        penalty = (weights - mean) @ precision @ (weights - mean) / 2
        return penalty - np.log((proba * likelihood).sum(0)).sum(), logits, proba

    def expectation(proba: np.ndarray) -> np.ndarray:
        return np.concatenate([np.einsum("ckn,kn->cn", scores, proba), proba])

    weights, observed = mean, expectation(likelihood)
    loss, logits, proba = evaluate(weights)
    for _ in range(_ITERATIONS):
        if noisy:
            slopes = expectation(proba - proba * likelihood / (proba * likelihood).sum(0))
            hessian = precision + _product(slopes, slopes.T)
        else:
            expected, weighted = expectation(proba), scores * proba
            slopes, hessian, mixed = expected - observed, precision - _product(expected, expected.T), weighted.sum(2)
            hessian[:terms, :terms] += _product(weighted.reshape(flat.shape), flat.T)
            hessian[:terms, terms:] += mixed
            hessian[terms:] += np.hstack([mixed.T, np.diag(proba.sum(1))])
        gradient = slopes.sum(1) + precision @ (weights - mean)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < _CONVERGED:
            break
        while (trial := evaluate(weights - step))[0] > loss and gradient @ step > _CONVERGED:
            step /= 3
        weights, (loss, logits, proba) = weights - step, trial

    # Leaving a node out takes one Newton step along its own slope.
    change = _product(np.linalg.inv(hessian), slopes)
    held = logits + np.einsum("ckn,cn->kn", scores, change[:terms]) + change[terms:]
    evidence = -loss - (np.linalg.slogdet(hessian)[1] - np.linalg.slogdet(precision)[1]) / 2
    return Mode(weights - step, hessian, evidence, log_softmax(held, axis=0))

"""Weighs the terms by how well they predict held-out labels.

The blend is a conditional logit, p(c) ∝ exp(Σₜ wₜ·termₜ(c) + b(c)), with a Gaussian prior on w and b. With a handful of
labels the prior decides, and thousands overrule it.
"""

from typing import NamedTuple

import numpy as np
import torch

_ITERATIONS = 25
# Newton's method takes its last step once that would gain half this many nats.
_CONVERGED = 0.2
ADAPTING_STEPS = 8
# A sample cannot tell smaller shares apart.
SHARE_FLOOR = 0.005


class Prior(NamedTuple):
    """
    Attributes:
        mean, precision: [terms] and [terms, terms], of the weights.
        bias_precision: of each bias, whose mean is 0.
        temperature: multiplies the posterior mode, since held-out labels may be easier or harder than other nodes.
        smoothing: the share of each probability that is spread evenly over the classes.
        adaptation: from 0 to 1, how far the class shares may move from the labels' to those of unlabelled nodes.
    """

    mean: np.ndarray
    precision: np.ndarray
    bias_precision: float
    temperature: float = 1.0
    smoothing: float = 0.0
    adaptation: float = 0.0


class Blend(NamedTuple):
    """`weights` is [terms], and `biases` [k]."""

    weights: np.ndarray
    biases: np.ndarray
    smoothing: float = 0.0

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """[k, nodes], from the terms [terms, k, nodes]."""
        return np.einsum("t,tkn->kn", self.weights.astype(scores.dtype), scores) + self.biases[:, None]

    def proba(self, scores: np.ndarray) -> np.ndarray:
        return _softmax(self.logits(scores)) * (1 - self.smoothing) + self.smoothing / len(self.biases)


def fit_blend(prior: Prior, scores: np.ndarray, labels: np.ndarray, offset: np.ndarray) -> Blend:
    """The posterior mode, by Newton's method, given the terms `scores` [terms, k, count] of some `labels`.

    `offset` [k] is the log of each class's chance of being among them, which the biases are not to learn.
    """
    terms, k, count = scores.shape
    flat = scores.reshape(terms, k * count)
    truth = labels * count + np.arange(count)
    observed = np.concatenate([flat.take(truth, axis=1).sum(1), np.bincount(labels, minlength=k)])
    mean = np.concatenate([prior.mean, np.zeros(k)])
    precision = np.diag(np.full(terms + k, float(prior.bias_precision)))
    precision[:terms, :terms] = prior.precision

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        proba = _softmax(Blend(point[:terms], point[terms:] + offset).logits(scores))
        penalty = (point - mean) @ precision @ (point - mean) / 2
        return penalty - np.log(proba.take(truth)).sum(), proba.astype(scores.dtype)

    point = mean
    loss, proba = evaluate(point)
    for _ in range(_ITERATIONS if count else 0):
        weighted = scores * proba
        expected = np.concatenate([weighted.sum(1), proba])
        mixed = np.einsum("tkn->tk", weighted)
        totals = expected.sum(1)
        hessian = precision - _gram(expected, expected)
        hessian[:terms, :terms] += _gram(weighted.reshape(flat.shape), flat)
        hessian[:terms, terms:] += mixed
        hessian[terms:, :terms] += mixed.T
        hessian[terms:, terms:] += np.diag(totals[terms:])
        gradient = totals - observed + precision @ (point - mean)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < _CONVERGED:
            point = point - step
            break
        next_loss, proba = evaluate(point - step)
        while next_loss > loss and gradient @ step > _CONVERGED / 100:
            step /= 3
            next_loss, proba = evaluate(point - step)
        point = point - step
        loss = next_loss
    point = prior.temperature * point
    return Blend(point[:terms], point[terms:], prior.smoothing)


def adapt_shares(blend: Blend, unlabelled: np.ndarray, shares: np.ndarray, adaptation: float) -> Blend:
    """Move the biases from the labels' class `shares` towards those of the `unlabelled` nodes' own probabilities.

    With an `adaptation` of 1 this is expectation maximisation (Saerens, Latinne and Decaestecker, 2002).
    """
    proba = _softmax(blend.logits(unlabelled))
    ratio = np.ones(len(shares))
    for _ in range(ADAPTING_STEPS):
        found = ratio * np.einsum("kn,n->k", proba, 1 / np.einsum("k,kn->n", ratio, proba)) / proba.shape[1]
        ratio = ((found + SHARE_FLOOR) / (shares + SHARE_FLOOR)) ** adaptation
    return blend._replace(biases=blend.biases + np.log(ratio))


def _softmax(logits: np.ndarray) -> np.ndarray:
    """Over the first axis. The floor keeps logarithms finite, and products clear of slow subnormal numbers."""
    odds = np.exp(logits - logits.max(0)) + 1e-12
    return odds / odds.sum(0)


def _gram(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """On torch's threads. NumPy's own would go on spinning, and hold up the next torch operation for milliseconds."""
    return (torch.from_numpy(left) @ torch.from_numpy(right).T).numpy()

"""Weighs the terms by how well they predict held-out labels.

The blend is a conditional logit, p(c) ∝ exp(Σₜ wₜ·termₜ(c) + b(c)), with a Gaussian prior on w and b. With a handful of
labels the prior decides, and thousands overrule it. The first term is the logarithm of the class shares.
"""

from typing import Any, NamedTuple

import numpy as np

from wmp_torch.fit.likelihood import LEAST_ODDS, derivatives, log_loss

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
        temperature: multiplies the evidence, since held-out labels may be easier or harder than other nodes.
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
    """The tempered posterior mode, given the terms `scores` [terms, k, count] of some `labels`.

    `offset` [k] is the log of each class's chance of being among them, which the biases are not to learn.
    """
    terms, k, _ = scores.shape
    mean = np.concatenate([prior.mean, np.zeros(k)])
    precision = np.diag(np.full(terms + k, float(prior.bias_precision)))
    precision[:terms, :terms] = prior.precision
    point = scale_evidence(posterior_mode(mean, precision, scores, labels, offset)[0], prior.temperature)
    return Blend(point[:terms], point[terms:], prior.smoothing)


def scale_evidence(point: Any, factor: Any) -> Any:
    """Weights [..., any] in NumPy or torch, with `factor` times their distance from those of the class shares alone.

    So where the labels show no signal, no temperature can make one.
    """
    scaled = point * factor
    scaled[..., :1] += 1 - factor
    return scaled


def posterior_mode(
    mean: np.ndarray, precision: np.ndarray, scores: np.ndarray, labels: np.ndarray, offset: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights and then the biases, by Newton's method; and the Hessian of the log-posterior near them."""
    scores = np.ascontiguousarray(scores, np.float32)
    labels = np.ascontiguousarray(labels)
    proba = np.empty(scores.shape[1:], np.float32)
    point = mean
    loss = log_loss(scores, labels, point, offset, proba)
    for _ in range(_ITERATIONS):
        gradient, hessian = derivatives(scores, labels, proba)
        gradient += precision @ (point - mean)
        hessian += precision
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < _CONVERGED:
            return point - step, hessian
        while True:
            moved = point - step - mean
            next_loss = log_loss(scores, labels, point - step, offset, proba) + moved @ precision @ moved / 2
            if not (next_loss > loss and gradient @ step > _CONVERGED / 100):
                break
            step /= 3
        point = point - step
        loss = next_loss
    return point, hessian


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
    """Over the first axis."""
    odds = np.exp(logits - logits.max(0)) + LEAST_ODDS
    return odds / odds.sum(0)

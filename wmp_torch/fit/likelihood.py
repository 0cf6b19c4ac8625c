"""The conditional logit's likelihood, p(c) ∝ exp(Σₜ wₜ·termₜ(c) + b(c)), and its derivatives in the point (w, b).

A sample is so small that NumPy would spend its time between the operations, and BLAS's threads would go on spinning
and hold up torch's.
"""

import math
from functools import partial

import numpy as np
from numpy import ndarray

from wmp_torch.native.jit import inline, kernel

# Keeps logarithms finite, and products clear of slow subnormal numbers.
LEAST_ODDS = 1e-12


@kernel()
def log_loss(scores: ndarray, labels: ndarray, point: ndarray, offset: ndarray, proba: ndarray) -> float:
    """Summed over the `labels`, whose terms are `scores` [terms, k, count]. Fills `proba` [k, count]."""
    terms, k, count = scores.shape
    for label in range(k):
        for node in range(count):
            proba[label, node] = point[terms + label] + offset[label]
        for term in range(terms):
            weight = np.float32(point[term])
            for node in range(count):
                proba[label, node] += weight * scores[term, label, node]
    loss = 0.0
    for node in range(count):
        top = proba[0, node]
        for label in range(k):
            top = max(top, proba[label, node])
        total = 0.0
        for label in range(k):
            proba[label, node] = math.exp(proba[label, node] - top) + LEAST_ODDS
            total += proba[label, node]
        for label in range(k):
            proba[label, node] /= total
        loss -= math.log(proba[labels[node], node])
    return loss


def derivatives(scores: ndarray, labels: ndarray, proba: ndarray) -> tuple[ndarray, ndarray]:
    """The gradient and the Hessian of `log_loss`, where it left these `proba`."""
    terms, k, count = scores.shape
    gradient = np.zeros(terms + k)
    hessian = np.empty((terms + k, terms + k))
    scaled = np.empty((terms, k * count), np.float32)
    _derivatives(scores, labels, proba, np.sqrt(proba), scaled, np.empty(count, np.float32), gradient, hessian)
    return gradient, hessian


@partial(inline, reorder_sums=True)
def _dot(left: ndarray, row: int, first: int, right: ndarray, other: int) -> float:
    """Of a row of `left`, from its `first` column on, and a whole row of `right`."""
    total = np.float32(0)
    for column in range(right.shape[1]):
        total += left[row, np.uint64(first + column)] * right[other, column]
    return float(total)


@kernel()
def _derivatives(
    scores: ndarray, labels: ndarray, proba: ndarray, roots: ndarray, scaled: ndarray, expected: ndarray,
    gradient: ndarray, hessian: ndarray,
) -> None:  # fmt: skip
    """The Hessian is the covariance under `proba`. Terms are centred before they are multiplied, so nothing cancels."""
    terms, k, count = scores.shape
    for term in range(terms):
        for node in range(count):
            expected[node] = 0
        for label in range(k):
            for node in range(count):
                expected[node] += proba[label, node] * scores[term, label, node]
        for node in range(count):
            gradient[term] += expected[node] - scores[term, labels[node], node]
        for label in range(k):
            for node in range(count):
                centred = scores[term, label, node] - expected[node]
                scaled[term, np.uint64(label * count + node)] = roots[label, node] * centred
            hessian[term, terms + label] = _dot(scaled, term, label * count, roots, label)
            hessian[terms + label, term] = hessian[term, terms + label]
        for other in range(term + 1):
            hessian[term, other] = hessian[other, term] = _dot(scaled, term, 0, scaled, other)

    for label in range(k):
        for other in range(label + 1):
            covariance = -_dot(proba, label, 0, proba, other)
            hessian[terms + label, terms + other] = hessian[terms + other, terms + label] = covariance
        gradient[terms + label] = _dot(roots, label, 0, roots, label)
        hessian[terms + label, terms + label] += gradient[terms + label]
    for label in labels:
        gradient[terms + label] -= 1

"""Weighs a ranking's further terms beside its links, by logistic regression of hidden positives on the background.

The odds of a positive against unlabelled nodes rise with the chance of being one (Elkan and Noto, 2008), so they rank.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

# The background counts as so many nodes for each positive, which makes the fit look at the top of the list.
_BACKGROUND = 10
# The spread of the weight of the links' log-odds about 1, and of a further term's about 0, if it is of use or not.
_LINKS_SPREAD = 0.4
_USEFUL_SPREAD = 1.2
_USELESS_SPREAD = 0.02
# The log-odds, before any positive is seen, that a simple term is of use, and that any other adds to those.
_DOUBTS = (-1, -3)
_ITERATIONS = 20
# Newton's method ends once a step would gain half this many nats.
_CONVERGED = 1e-3


class Rows(NamedTuple):
    """The positives and the background, with the `terms` [terms, rows] of which the first is the links' log-odds.

    Attributes:
        weights: of the positives with a sum of their effective number, and of the background with a sum of 1.
        nuisance: [rows], which may explain why a positive is known, and is no part of its score.
    """

    terms: np.ndarray
    is_positive: np.ndarray
    weights: np.ndarray
    nuisance: np.ndarray

    def thinned(self, most: int) -> "Rows":
        """With all positives, and at most so many rows of the background."""
        step = int((~self.is_positive).sum()) // most + 1
        kept = np.flatnonzero(self.is_positive | ((~self.is_positive).cumsum() % step == 0))
        rows = Rows(*(part[..., kept] for part in self))
        return rows._replace(weights=rows.weights / np.where(rows.is_positive, 1, rows.weights @ ~rows.is_positive))


def weigh(rows: Rows, is_simple: np.ndarray) -> np.ndarray:
    """[terms]. A further term gets room as far as it plainly adds to the links, and to the simple terms.

    `is_simple` has a flag for each further term.
    """
    count = rows.weights @ rows.is_positive
    weights = rows.weights * np.where(rows.is_positive, 1, _BACKGROUND * count)
    columns = np.vstack([np.ones_like(rows.nuisance), rows.nuisance, rows.terms])
    # The offset, the nuisance and the links are always inside.
    inside, further = np.split(np.arange(len(columns)), [3])
    mean = np.zeros(len(columns))
    mean[inside] = -np.log(_BACKGROUND), 0, 1
    spread = np.full(len(columns), _USEFUL_SPREAD)
    spread[inside] = 10, 1, _LINKS_SPREAD

    def mode_from(point: np.ndarray, inside: np.ndarray) -> np.ndarray:
        return _posterior_mode(columns[inside], rows.is_positive, weights, mean[inside], spread[inside], point[inside])

    point = mean.copy()
    point[inside] = mode_from(point, inside)
    for added, doubt in zip((further[is_simple], further[~is_simple]), _DOUBTS, strict=True):
        gradient, hessian = _derivatives(columns, rows.is_positive, weights, point)
        evidence = _evidence(gradient[added], hessian + np.diag(spread**-2), inside, added)
        spread[added] = _USELESS_SPREAD + _USEFUL_SPREAD * expit(evidence + doubt)
        inside = np.concatenate([inside, added])
        point[inside] = mode_from(point, inside)
    # Useless scores lean against the positives that were left out of them, and must not earn a negative weight.
    return point[-len(rows.terms) :].clip(min=0)


def _evidence(gradient: np.ndarray, hessian: np.ndarray, inside: np.ndarray, added: np.ndarray) -> np.ndarray:
    """By Laplace's approximation, the log of the Bayes factor for each `added` column beside those `inside`."""
    across = hessian[np.ix_(inside, added)]
    explained = np.einsum("at,at->t", across, np.linalg.solve(hessian[np.ix_(inside, inside)], across))
    information = hessian.diagonal()[added] - explained
    return (gradient.clip(max=0) ** 2 / information - np.log(information * _USEFUL_SPREAD**2)) / 2


def log_loss(scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> float:
    """With the offset that suits the `scores`."""
    columns = np.stack([np.ones_like(scores), scores])
    mean = np.array([0.0, 1.0])
    point = _posterior_mode(columns, is_positive, weights, mean, np.array([100, 1e-3]), mean)
    return _loss(columns, is_positive, weights, point) / weights.sum()


def _posterior_mode(
    columns: np.ndarray, is_positive: np.ndarray, weights: np.ndarray, mean: np.ndarray, spread: np.ndarray,
    point: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """By Newton's method from `point`."""

    def objective(point: np.ndarray) -> float:
        return _loss(columns, is_positive, weights, point) + np.square((point - mean) / spread).sum() / 2

    value = objective(point)
    for _ in range(_ITERATIONS):
        gradient, hessian = _derivatives(columns, is_positive, weights, point)
        gradient += (point - mean) / spread**2
        step = np.linalg.solve(hessian + np.diag(spread**-2.0), gradient)
        while gradient @ step > _CONVERGED and (reached := objective(point - step)) > value:
            step /= 3
        point = point - step
        if gradient @ step <= _CONVERGED:
            break
        value = reached
    return point


def _loss(columns: np.ndarray, is_positive: np.ndarray, weights: np.ndarray, point: np.ndarray) -> float:
    logits = np.einsum("t,tn->n", point, columns)
    softplus = np.log1p(np.exp(-abs(logits))) + logits.clip(min=0)
    return float(np.einsum("n,n->", weights, softplus - logits * is_positive))


def _derivatives(
    columns: np.ndarray, is_positive: np.ndarray, weights: np.ndarray, point: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    proba = expit(np.einsum("t,tn->n", point, columns))
    gradient = np.einsum("tn,n->t", columns, weights * (proba - is_positive))
    return gradient, np.einsum("tn,sn->ts", columns * (weights * proba * (1 - proba)), columns)

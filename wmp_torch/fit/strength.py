"""How far guesses can be trusted: δ for noisy labels, and for class probabilities the power that calibrates them.

Validation labels settle it. A model that was trained on the trusted labels looks perfect on them, so those only set
an upper limit.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

LEAST_DELTA, MOST_DELTA = 0.02, 0.99
_USUAL_DELTA, _DELTA_SPREAD = 0.65, 0.25
_POWERS = np.geomspace(1 / 8, 32, 33)
_POWER_SPREAD = 1.5
_USUAL_CONFIDENCE = 0.5


class Beside(NamedTuple):
    """The `guesses` [count] or [count, k] of nodes that have `labels` [count] too."""

    guesses: np.ndarray
    labels: np.ndarray


def delta_from_labels(validation: Beside, trusted: Beside, k: int) -> float:
    (seen, doubt), (found, error) = _slope(trusted, k), _slope(validation, k)
    usual = min(_USUAL_DELTA, seen + doubt / 2)
    delta = usual + (found - usual) * _DELTA_SPREAD**2 / (_DELTA_SPREAD**2 + error**2)
    return float(np.clip(delta, LEAST_DELTA, MOST_DELTA))


def power_from_labels(validation: Beside, trusted: Beside, shares: np.ndarray) -> float:
    """For guesses that are log-likelihoods. Without validation labels, timid guesses are sharpened a little."""
    guesses, labels = validation if len(validation.labels) else trusted
    if not len(labels):
        return 1.0
    log_proba = log_softmax(_POWERS[:, None, None] * guesses + np.log(shares), axis=2)
    posterior = log_proba[:, np.arange(len(labels)), labels].sum(1) - 0.5 * (np.log(_POWERS) / _POWER_SPREAD) ** 2
    best = float(np.exp(softmax(posterior) @ np.log(_POWERS)))
    if len(validation.labels):
        return best
    return min(best, max(1, float(np.interp(_USUAL_CONFIDENCE, np.exp(log_proba.max(2)).mean(1), _POWERS))))


def own_weight(explained: float) -> float:
    """The weight of a node's own guess, beside neighbours that already explain this share of the log-loss.

    Where neighbours are alike their guesses err together, so a node's own says less that is new.
    """
    return float(np.clip(1.3 - 1.75 * explained, 0.5, 1))


def excess_agreement(beliefs: np.ndarray, likelihood: np.ndarray) -> float:
    """How many times better guesses agree with their neighbours than they could by being right; at least 1.

    Both are [k, count]: the `beliefs` that neighbours give, and the `likelihood` of each node's own guess. Any excess
    comes from errors that neighbours share, which the graph cannot correct.
    """
    surprise = (beliefs * likelihood).sum(0) / (beliefs.mean(1) @ likelihood) - 1
    information = surprise @ surprise + 1e-12
    return max(1, float(surprise.sum() / information - 2 / information**0.5))


def _slope(beside: Beside, k: int) -> tuple[float, float]:
    """δ and its standard error: the slope of the guesses on the labels, whatever classes wrong guesses favour."""
    shares = np.bincount(beside.labels, minlength=k) / max(len(beside.labels), 1)
    if np.count_nonzero(shares) < 2:
        return 1.0, 1e3
    hits, spread = (beside.guesses == beside.labels) - shares[beside.guesses], 1 - shares @ shares
    return float(hits.mean() / spread), float((hits.var() * len(hits) + 0.25) ** 0.5 / len(hits) / spread)

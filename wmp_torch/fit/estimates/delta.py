"""How far guesses can be trusted: δ for noisy labels, and for class probabilities the power that calibrates them.

Validation labels settle it. A model that was trained on the trusted labels looks perfect on them, so those only set
an upper limit.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

LEAST_DELTA = 0.02
MOST_DELTA = 0.99
# A classifier that is worth passing is right about three times in four.
_USUAL_DELTA = 0.65
_DELTA_SPREAD = 0.25
_POWERS = np.geomspace(1 / 8, 32, 33)
_POWER_SPREAD = 1.5
# Guesses that are on average less sure than this are taken to be timid.
_USUAL_CONFIDENCE = 0.5


class Checked(NamedTuple):
    """The `guesses` [count] or [count, k] of nodes that have `labels` [count] too."""

    guesses: np.ndarray
    labels: np.ndarray

    @property
    def accuracy(self) -> float:
        """0 if there are none."""
        likeliest = self.guesses if self.guesses.ndim == 1 else self.guesses.argmax(1)
        return float((likeliest == self.labels).sum() / max(len(self.labels), 1))


def delta_from_labels(validation: Checked, trusted: Checked, k: int) -> float:
    """The posterior mean, from a normal prior that the trusted labels can only lower."""
    seen, doubt = _slope(trusted, k)
    found, error = _slope(validation, k)
    usual = min(_USUAL_DELTA, seen + doubt / 2)
    delta = usual + (found - usual) * _DELTA_SPREAD**2 / (_DELTA_SPREAD**2 + error**2)
    return float(np.clip(delta, LEAST_DELTA, MOST_DELTA))


def power_from_labels(validation: Checked, trusted: Checked, shares: np.ndarray) -> float:
    """The posterior mean of log β in softmax(β·guesses + log shares). Without validation labels, timid ones gain."""
    guesses, labels = validation if len(validation.labels) else trusted
    if not len(labels):
        return 1.0
    log_proba = log_softmax(_POWERS[:, None, None] * guesses + np.log(shares), axis=2)
    posterior = log_proba[:, np.arange(len(labels)), labels].sum(1) - 0.5 * (np.log(_POWERS) / _POWER_SPREAD) ** 2
    best = float(np.exp(softmax(posterior) @ np.log(_POWERS)))
    if len(validation.labels):
        return best
    return min(best, max(1, float(np.interp(_USUAL_CONFIDENCE, np.exp(log_proba.max(2)).mean(1), _POWERS))))


def _slope(checked: Checked, k: int) -> tuple[float, float]:
    """δ and its standard error: the slope of the guesses on the labels, whatever classes wrong guesses favour."""
    shares = np.bincount(checked.labels, minlength=k) / max(len(checked.labels), 1)
    if np.count_nonzero(shares) < 2:
        return 1.0, 1e3
    hits = (checked.guesses == checked.labels) - shares[checked.guesses]
    spread = 1 - shares @ shares
    return float(hits.mean() / spread), float((hits.var() * len(hits) + 0.25) ** 0.5 / len(hits) / spread)

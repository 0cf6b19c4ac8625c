"""The guesses that the prior learns from. Each function returns options for `classify`."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator
from prior_graphs import log_uniform
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression

# A graph network's features are cut to so many columns, and to fewer where arcs · columns would pass the next number.
_MOST_COLUMNS = 300
_MOST_PRODUCTS = 10_000_000
_TRAINING_LABELS = 1500
_POWERS = np.geomspace(0.2, 3, 12)


def timid_guesses(rng: Generator, groups: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
    """With their true classes. They stay near the class shares and are right to, but drift with the `groups`."""
    shares = rng.dirichlet(np.full(rng.choice([2, 2, 3, 5]), 2)) + 0.03
    drift = rng.normal(size=(groups.max() + 2, len(shares)))[groups]
    drift += rng.normal(size=drift.shape) * rng.choice([0, 0.3, 1])
    guesses = softmax(np.log(shares) + drift * log_uniform(rng, 0.03, 0.4), axis=1)
    return {"guesses": guesses}, (np.log(guesses) + rng.gumbel(size=guesses.shape)).argmax(1)


def regression(rng: Generator, features: sp.csr_matrix, labels: np.ndarray) -> dict[str, Any]:
    shown = np.flatnonzero(labels >= 0)
    model = LogisticRegression(alpha=1 / log_uniform(rng, 0.1, 10), max_iter=25).fit(features[shown], labels[shown])
    proba = model.predict_proba(features)
    return {"guesses": proba if rng.random() < 0.8 else proba.argmax(1)}


def generated(rng: Generator, y: np.ndarray, labels: np.ndarray, matrix: sp.csr_matrix) -> dict[str, Any]:
    """The paper's noisy labels, or a model's output: useless or good, timid or bold, perhaps wrong in patches."""
    k = y.max() + 1
    truth = _filled_in(rng, y)
    missing = rng.random(len(y)) < (rng.random() < 0.12) * rng.uniform(0.3, 0.9)
    if rng.random() < 0.4:
        delta = log_uniform(rng, 0.1, 0.9)
        noisy = np.where(rng.random(len(y)) < delta, truth, rng.integers(k, size=len(y)))
        return {"guesses": np.where(missing, -1, noisy), "delta": delta if rng.random() < 0.2 else None}
    noise = _patchy_noise(rng, matrix, k)
    separation = rng.uniform(0.3, 2.5)
    logits = separation * (noise + separation * np.eye(k)[truth] * (rng.random() > 0.08))
    if rng.random() < 0.12:
        # The model has found next to nothing, and knows it.
        logits = noise * log_uniform(rng, 0.03, 0.3)
    logits += np.log(np.bincount(truth, minlength=k) + 1) * (rng.random() < 0.8)
    if rng.random() < 0.5:
        # The model was trained on the labels.
        logits[labels >= 0] += rng.uniform(1, 8) * np.eye(k)[labels[labels >= 0]]
    proba = softmax(logits * rng.lognormal(0, 0.5 * (rng.random() < 0.4)), axis=1)
    return {"guesses": proba * ~missing[:, None] if rng.random() < 0.7 else np.where(missing, -1, proba.argmax(1))}


def graph_network(
    rng: Generator, y: np.ndarray, labels: np.ndarray, matrix: sp.csr_matrix, features: sp.csr_matrix | None
) -> dict[str, Any]:
    """A linear one, trained on the labels. Neighbours' guesses then repeat each other, and the labels beside them."""
    k = y.max() + 1
    width = int(min(log_uniform(rng, 16, _MOST_COLUMNS), 8 + _MOST_PRODUCTS / (matrix.nnz + 10 * len(y))))
    truth = _filled_in(rng, y)
    if features is None:
        centres = rng.normal(size=(k, width)) * log_uniform(rng, 0.5, 3) / width**0.5
        x = (centres[truth] + _patchy_noise(rng, matrix, width)).astype(np.float32)
    else:
        x = _leading_components(rng, features, max(width, _MOST_COLUMNS // 3))
    x = _propagated(rng, matrix, x - x.mean(0))
    x /= np.sqrt(np.square(x).sum(1).mean()) + 1e-9

    shown = rng.permutation(np.flatnonzero(labels >= 0))[:_TRAINING_LABELS]
    if len(np.unique(labels[shown])) < 2:
        return generated(rng, y, labels, matrix)
    model = LogisticRegression(alpha=1 / log_uniform(rng, 1, 100), max_iter=25).fit(x[shown], labels[shown])
    proba = np.zeros((len(y), k))
    proba[:, model.classes_] = model.predict_proba(x)
    if rng.random() < 0.6:
        proba = _roughly_calibrated(rng, proba, truth)
    return {"guesses": proba if rng.random() < 0.8 else proba.argmax(1)}


def _roughly_calibrated(rng: Generator, proba: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """As a network is that stopped early."""
    logits = np.log(proba + 1e-9)
    nodes = rng.choice(len(truth), 300)
    fits = [log_softmax(power * logits[nodes], axis=1)[np.arange(len(nodes)), truth[nodes]].sum() for power in _POWERS]
    return softmax(logits * _POWERS[np.argmax(fits)] * rng.lognormal(0, 0.3), axis=1)


def _filled_in(rng: Generator, y: np.ndarray) -> np.ndarray:
    return np.where(y >= 0, y, rng.choice(y[y >= 0], len(y)))


def _patchy_noise(rng: Generator, matrix: sp.csr_matrix, width: int) -> np.ndarray:
    """[n, width] of unit variance. Half the time, neighbours share a part of it."""
    shared = rng.normal(size=(matrix.shape[0], width))
    for _ in range(rng.integers(1, 5)):
        shared = (matrix @ shared + shared) / (np.diff(matrix.indptr) + 1)[:, None]
    mix = rng.uniform(0, 0.95) * (rng.random() < 0.5)
    return (1 - mix**2) ** 0.5 * rng.normal(size=shared.shape) + mix * shared / shared.std()


def _leading_components(rng: Generator, features: sp.csr_matrix, width: int) -> np.ndarray:
    """Roughly, by one step of the power method."""
    features = features.astype(np.float32)
    draws = rng.standard_normal((features.shape[0], min(width, features.shape[1])), np.float32)
    return features @ np.linalg.qr(features.T @ draws)[0]


def _propagated(rng: Generator, matrix: sp.csr_matrix, x: np.ndarray) -> np.ndarray:
    """As by a GCN, by APPNP, or by GraphSAGE, which keeps a node's own columns apart."""
    scale = sp.diags((np.diff(matrix.indptr) + 1.0) ** -0.5)
    step = (scale @ (matrix + sp.identity(matrix.shape[0])) @ scale).astype(np.float32)
    restart = rng.choice([0, 0, 0.1, 0.3])
    spread = x
    for _ in range(rng.integers(3, 7) if restart else rng.integers(1, 4)):
        spread = np.float32(1 - restart) * (step @ spread) + np.float32(restart) * x
    return np.hstack([spread, x * np.float32(rng.uniform(0.2, 1))]) if rng.random() < 0.25 else spread

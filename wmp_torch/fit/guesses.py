"""Noisy labels and class probabilities, as likelihoods of a strength that is fitted unless it was given.

A model that was trained on the trusted labels looks perfect on them. So a guess beside a trusted label can lower the
strength but never raise it, and is used for nothing else.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import log_softmax, softmax
from torch import Tensor

from wmp_torch.engine import Evidence
from wmp_torch.fit.folds import Folds, guessed_nodes, is_large, sample_labels
from wmp_torch.fit.moments import Moments, fit_delta, moments_of
from wmp_torch.fit.walks import Walks, count_walks
from wmp_torch.problem import Labelled, Problem
from wmp_torch.spectrum import Spectrum

_WEAK_DELTA, _MOST_DELTA = 0.2, 0.99
# No guess rules a class out: it may be overruled.
_FLOOR = 1e-3
_POWERS = np.geomspace(1 / 8, 32, 33)
_POWER_SPREAD = 0.7
# Neighbours' guesses err together, so that many of them weigh as much as one label.
_GUESSES_PER_LABEL = 4


@dataclass(frozen=True)
class Guesses:
    """
    Attributes:
        nodes: [count], the rows whose guess counts.
        index: [n], each node's row of `log_likelihood`, whose last row is zeros.
        log_likelihood: [table, k].
        shares, pi: [k], the classes' shares of the nodes and of the arc ends.
        delta: the strength of each node's likeliest class, as a noisy label.
        walks, count: the walks between those labels, and the number of labels.
    """

    nodes: Tensor
    index: Tensor
    log_likelihood: Tensor
    shares: np.ndarray
    pi: np.ndarray
    delta: float
    walks: Walks
    count: int

    def moments(self) -> Moments:
        return _moments(self.walks, self.pi, self.count, self.delta)

    def evidence(self, problem: Problem, folds: Folds, spectra: Sequence[Spectrum]) -> Evidence:
        assert problem.guesses is not None and folds.guess_group is not None
        table, rows, group = self.log_likelihood, self.index[self.nodes], folds.guess_group[self.nodes]
        beliefs = (table + spectra[-1].pi.clamp(min=1e-30).log().to(table)).softmax(1)
        shown = torch.from_numpy(folds.shown).to(table.device)
        if problem.guesses.ndim == 2:
            return Evidence.from_guesses(problem.graph, spectra, self.nodes, beliefs[rows], None, shown[group])
        beliefs, shown = beliefs.repeat(len(shown), 1), shown.repeat_interleave(len(table), dim=0)
        return Evidence.from_guesses(problem.graph, spectra, self.nodes, beliefs, group * len(table) + rows, shown)


def read_guesses(problem: Problem, folds: Folds) -> Guesses:
    assert problem.guesses is not None and folds.guess_group is not None
    graph, guesses, k, nodes = problem.graph, problem.guesses, problem.num_classes, guessed_nodes(problem)
    soft, degree = guesses.ndim == 2, graph.degree[nodes]
    labels = guesses[nodes].argmax(1) if soft else guesses[nodes]
    tallies = degree.new_zeros(k, 2).index_add_(0, labels, torch.stack([torch.ones_like(degree), degree], dim=1))
    by_node, by_end = graph.total(tallies).cpu().numpy().T + 1 / k
    count, by_node, by_end = round(by_node.sum()) - 1, by_node / by_node.sum(), by_end / by_end.sum()

    groups = 2 if is_large(graph) else len(folds.shown)
    walks = count_walks(problem, nodes, labels, folds.guess_group[nodes] % groups, groups, count * _WEAK_DELTA**2)
    index = torch.full((graph.num_nodes,), len(nodes) if soft else k, device=graph.device)
    index[nodes] = torch.arange(len(nodes), device=graph.device) if soft else labels
    if soft:
        delta = _delta_from_walks(problem, walks, by_end, count, 1.0)
        table, shares, pi = _from_probabilities(problem, nodes, degree)
    else:
        delta = _delta_of_labels(problem, walks, by_end, count)
        shares, pi = (_without_noise(seen, delta) for seen in (by_node, by_end))
        table = torch.eye(k, dtype=torch.float32, device=graph.device)
        table *= float(np.log1p(k * delta / (1 - min(delta, _MOST_DELTA))))
    return Guesses(nodes, index, torch.cat([table, table.new_zeros(1, k)]), shares, pi, delta, walks, count)


def fit_power(own: np.ndarray, beliefs: np.ndarray, shares: np.ndarray) -> float:
    """The power of their likelihoods `own` [k, count] at which guesses best agree with the graph's `beliefs`."""
    if not own.size:
        return 1.0
    guessed = softmax(_POWERS[:, None, None] * own + np.log(shares)[:, None], axis=1)
    guessed /= guessed.mean(2, keepdims=True) + 1e-30
    graph = shares[:, None] * beliefs / (beliefs.mean(1, keepdims=True) + 1e-30)
    return _mean_power(np.log((guessed * graph).sum(1) + 1e-30).sum(1) / _GUESSES_PER_LABEL, _POWER_SPREAD)


def _mean_power(log_likelihood: np.ndarray, spread: float) -> float:
    return float(np.exp(softmax(log_likelihood - 0.5 * (np.log(_POWERS) / spread) ** 2) @ np.log(_POWERS)))


def _from_probabilities(problem: Problem, nodes: Tensor, degree: Tensor) -> tuple[Tensor, np.ndarray, np.ndarray]:
    assert problem.guesses is not None
    graph, k, beliefs = problem.graph, problem.num_classes, problem.guesses[nodes]
    sums = graph.total(torch.stack([torch.ones_like(degree), degree]).double() @ beliefs.double()).cpu().numpy() + 1 / k
    shares, pi = sums / sums.sum(1, keepdims=True)
    kept = min(problem.delta or 1, 1 - _FLOOR)
    table = beliefs.mul_(torch.from_numpy(kept / shares).to(beliefs)).add_(1 - kept).log_()
    if problem.delta is not None:
        return table, shares, pi

    def best_power(labelled: Labelled) -> float:
        guessed, labels = _guesses_beside(problem, labelled)
        scores = _POWERS[:, None, None] * np.log(guessed * kept / shares + 1 - kept) + np.log(shares)
        return _mean_power(log_softmax(scores, axis=2)[:, np.arange(len(labels)), labels].sum(1), 2 * _POWER_SPREAD)

    power = best_power(problem.validation) if _any(problem, problem.validation) else min(1, best_power(problem.trusted))
    return table.mul_(power), shares, pi


def _delta_of_labels(problem: Problem, walks: Walks, by_end: np.ndarray, count: int) -> float:
    if problem.delta is not None:
        return problem.delta

    def from_agreement(labelled: Labelled, errors: float) -> float:
        guessed, labels = _guesses_beside(problem, labelled)
        right, k = ((guessed == labels).sum() + 1) / (len(labels) + 2), problem.num_classes
        right += errors * (right * (1 - right) / (len(labels) + 1)) ** 0.5
        return float(np.clip((right * k - 1) / (k - 1), 0.02, _MOST_DELTA))

    if _any(problem, problem.validation):
        return from_agreement(problem.validation, 0)
    return _delta_from_walks(problem, walks, by_end, count, from_agreement(problem.trusted, 2))


def _delta_from_walks(problem: Problem, walks: Walks, by_end: np.ndarray, count: int, most: float) -> float:
    known, delta = None if problem.model is None else problem.model.spectrum, most
    # The classes' true shares depend on δ, and δ a little on them.
    for _ in range(3):
        pi = _without_noise(by_end, delta) if known is None else known.pi.numpy().clip(min=1e-9)
        delta = fit_delta(_moments(walks, pi, count, delta), walks.lean, most, known)
    return delta


def _moments(walks: Walks, pi: np.ndarray, count: int, delta: float) -> Moments:
    return moments_of(walks, np.ones((walks.expected.shape[1], 1), bool), pi, np.array([count]), delta)


def _without_noise(seen: np.ndarray, delta: float) -> np.ndarray:
    """The classes' shares, from those of their noisy labels."""
    shares = np.maximum((seen - (1 - delta) / len(seen)) / delta, seen / 10)
    return shares / shares.sum()


def _any(problem: Problem, labelled: Labelled) -> bool:
    return bool(problem.graph.total(torch.tensor(len(labelled.nodes))))


def _guesses_beside(problem: Problem, labelled: Labelled) -> tuple[np.ndarray, np.ndarray]:
    """The guesses and the labels of a bounded sample of nodes that have both."""
    assert problem.guesses is not None
    nodes, labels = sample_labels(problem, labelled, 50_000 // problem.num_classes)
    guessed, labels = (problem.graph.gather(part).cpu().numpy() for part in (problem.guesses[nodes], labels))
    present = guessed >= 0 if guessed.ndim == 1 else guessed.any(1)
    return guessed[present], labels[present]

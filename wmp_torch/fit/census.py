"""How common each class is, among the nodes and among the ends of arcs."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import gammaln, softmax

from wmp_torch.fit.folds import Folds
from wmp_torch.fit.guesses import Guesses
from wmp_torch.fit.problem import Problem

# The guesses' class shares count as at most this many labels.
_GUESSED_LABELS = 50
_PLENTY, _ADDED = 100, 4.0 ** np.arange(7)


class Census(NamedTuple):
    """
    Attributes:
        nodes, ends: [runs, k], smoothed shares in the evidence that each run sees.
        shares: [k], the answer where no evidence arrives.
        correction: [k], what turns shares in the evidence into shares in the graph.
    """

    nodes: np.ndarray
    ends: np.ndarray
    shares: np.ndarray
    correction: np.ndarray

    @property
    def pi(self) -> np.ndarray:
        """[k] the classes' shares of the graph's arc ends."""
        return _normalised(self.ends[-1] * self.correction)


def take_census(problem: Problem, folds: Folds, guesses: Guesses | None) -> Census:
    graph, (nodes, labels), (groups, k) = problem.graph, problem.trusted, folds.counts.shape
    degree = graph.rowptr[nodes + 1] - graph.rowptr[nodes]
    ends = graph.total(degree.new_zeros(groups * k).index_add_(0, folds.label_group * k + labels, degree))
    ends_seen = folds.shown.T @ ends.cpu().numpy().reshape(groups, k) * graph.all_nodes / max(graph.all_arcs, 1)
    nodes_seen, smoothing = folds.shown.T @ folds.counts, _smoothing(folds.counts.sum(0))
    every = folds.counts.sum(0)
    if guesses is not None:
        every = every + _GUESSED_LABELS * guesses.shares
        nodes_seen, ends_seen = nodes_seen + _GUESSED_LABELS * guesses.shares, ends_seen + _GUESSED_LABELS * guesses.pi
        smoothing = 1 / k
    seen = _normalised(nodes_seen + smoothing)
    known = problem.class_shares
    if known is None and problem.model is not None:
        known = problem.model.shares.to(torch.float64)
    if known is None:
        shares, correction = _normalised(every.clip(min=0.5)), np.ones(k)
    else:
        shares, correction = known.numpy(), known.numpy().clip(min=1e-30) / seen[-1]
    return Census(seen, _normalised(ends_seen + smoothing), shares, correction)


def _smoothing(counts: np.ndarray) -> float:
    """The labels to add to each class: one, or by empirical Bayes many, if plenty of labels are spread evenly."""
    total, k = counts.sum(), len(counts)
    if total < _PLENTY:
        return 1.0
    evidence = gammaln(k * _ADDED) - gammaln(total + k * _ADDED)
    evidence += gammaln(counts + _ADDED[:, None]).sum(1) - k * gammaln(_ADDED)
    kept = softmax(evidence) @ (total / (total + k * _ADDED))
    return float(total * (1 / kept - 1) / k)


def _normalised(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(-1, keepdims=True)

"""How common each class is, among the nodes and among the ends of arcs."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, logit, softmax

from wmp_torch.fit.plan import Plan
from wmp_torch.fit.problem import Problem
from wmp_torch.fit.seeds import Seeds

# The guesses' class shares count as at most this many labels.
_GUESSED_LABELS = 50
# The Dirichlet concentrations that shares are drawn with, from any shares to equal ones.
_CONCENTRATIONS = 4.0 ** np.arange(7)
# With fewer labels, even counts are no sign of even shares.
_PLENTY = 100
# One in five sets of labels is drawn class by class, and then one class in ten falls short of the quota.
_BY_CLASS, _SHORT = 0.2, 0.1
# The unlabelled nodes' beliefs are only as good as their calibration: they count as so many for each held-out label.
_BELIEFS_PER_LABEL = 8


class ClassShares(NamedTuple):
    """
    Attributes:
        nodes, ends: [runs, k], smoothed shares among the seeds that each run sees.
        known: [k], the graph's shares, if they were given.
        held: [runs, k], smoothed shares among the labels that judge the runs.
        counted: [k], the shares that the labels show, by Laplace's rule.
        by_class: the chance that those labels were drawn class by class, and so say nothing of the shares.
    """

    nodes: np.ndarray
    ends: np.ndarray
    known: np.ndarray | None
    held: np.ndarray
    counted: np.ndarray
    by_class: float

    @property
    def prior(self) -> np.ndarray:
        """[runs, k] the graph's shares as far as the seeds tell."""
        return self.nodes if self.known is None else self.nodes * self.known.clip(min=1e-30) / self.nodes[-1]

    @property
    def pi(self) -> np.ndarray:
        """[k] the classes' shares of the graph's arc ends."""
        return _normalised(self.ends[-1] * self.prior[-1] / self.nodes[-1])


def count_classes(problem: Problem, plan: Plan, seeds: Seeds) -> ClassShares:
    graph, (nodes, labels), folds, k = problem.graph, problem.trusted, seeds.folds, problem.num_classes
    given = problem.class_shares if problem.class_shares is not None or not problem.model else problem.model.shares
    known = None if given is None else given.numpy()
    if known is not None and not plan.calibrated:
        shares = known.clip(min=1e-30)[None]
        return ClassShares(shares, shares, known, shares, known, 0.0)
    degree, counts = graph.strength[nodes].double(), folds.counts.sum(0)
    by_fold = degree.new_zeros(folds.counts.size).index_put_((folds.label_fold * k + labels,), degree, accumulate=True)
    ends = graph.total(by_fold).cpu().numpy().reshape(-1, k)
    by_node, by_end = folds.shown.T @ folds.counts, folds.shown.T @ ends * counts.sum() / max(ends.sum(), 1e-30)
    smoothing, by_class = _smoothing(counts), drawn_by_class(counts)
    if (guesses := seeds.guesses) is not None:
        by_node, by_end = by_node + _GUESSED_LABELS * guesses.shares, by_end + _GUESSED_LABELS * guesses.pi
        smoothing, counts, by_class = 1 / k, counts + _GUESSED_LABELS * guesses.shares, 0.0
    held = shares = _normalised(by_node + smoothing)
    if plan.size.validation_labels:
        validation = np.bincount(folds.probes.labels, minlength=k)
        same = expit(_evidence(counts + validation, 1) - _evidence(counts, 1) - _evidence(validation, 1))
        counts, by_class = validation + same * (1 - by_class) * counts, drawn_by_class(validation)
        held = np.tile(_normalised(counts + _smoothing(counts)), (folds.runs, 1))
    counted = _normalised(counts + 1)
    return ClassShares(shares, _normalised(by_end + smoothing), known, held, counted, by_class * (known is None))


def drawn_by_class(counts: np.ndarray) -> float:
    """The posterior chance that each class was given one quota, give or take a label, against a draw at random."""
    total, quota = counts.sum(), counts.max()
    at_random = gammaln(total + 1) - gammaln(counts + 1).sum() + np.logaddexp.reduce(_evidence(counts, _CONCENTRATIONS))
    each = (1 - _SHORT) * 0.8 * 0.2 ** (quota - counts) + _SHORT / (quota + 1) * (counts < np.sort(counts)[-2])
    odds = np.log(each + 1e-300).sum() - at_random + np.log(len(_CONCENTRATIONS) * _BY_CLASS / (1 - _BY_CLASS))
    return float(expit(odds))


def shares_of_beliefs(proba: np.ndarray, assumed: np.ndarray, held_out: float, by_class: float) -> np.ndarray:
    """The shares that unlabelled nodes show, whose probabilities `proba` [k, nodes] are under the `assumed` shares.

    Expectation maximisation finds the π that maximises Σᵢ log Σ_c pᵢ(c) π(c)/assumed(c) + Σ_c log π(c). It counts as
    far as the labels were drawn `by_class`, a chance that this likelihood updates, less Schwarz's penalty.
    """
    ratio, shares, worth = proba / assumed[:, None], assumed, min(_BELIEFS_PER_LABEL * held_out, proba.shape[1] / 2)
    if not proba.size:
        return assumed
    for _ in range(60):
        shares = _normalised(len(shares) * assumed + worth * shares * (ratio @ (1 / (shares @ ratio))) / proba.shape[1])
    evidence = worth * np.log(shares @ ratio).mean() - (len(shares) - 1) / 2 * np.log1p(held_out / len(shares) / 4)
    return assumed + expit(logit(by_class) + evidence) * (shares - assumed)


def _evidence(counts: np.ndarray, concentration: np.ndarray | float) -> np.ndarray:
    """The log-probability of a sequence with these counts, under shares from a symmetric Dirichlet distribution."""
    each = np.asarray(concentration)[..., None]
    whole = gammaln(len(counts) * each) - gammaln(counts.sum() + len(counts) * each)
    return whole[..., 0] + (gammaln(counts + each) - gammaln(each)).sum(-1)


def _smoothing(counts: np.ndarray) -> float:
    """The labels to add to each class: one, or by empirical Bayes many, where plenty of labels are spread evenly."""
    total, k = max(counts.sum(), 1), len(counts)
    weight = softmax(_evidence(counts, _CONCENTRATIONS) - np.arange(len(_CONCENTRATIONS)) * _PLENTY / 10 / total)
    return float(total * (1 / (weight @ (total / (total + k * _CONCENTRATIONS))) - 1) / k)


def _normalised(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(-1, keepdims=True)

"""How common each class is."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, softmax

from wmp_torch.fit.plan import Plan
from wmp_torch.fit.problem import Problem

# The guesses' class shares count as so many labels.
GUESSED_LABELS = 50
# The Dirichlet concentrations that shares are drawn with, from any shares to equal ones.
_CONCENTRATIONS = 4.0 ** np.arange(7)
# With fewer labels, even counts are no sign of even shares.
_PLENTY = 100
# One in five sets of labels is drawn class by class, and then one class in ten falls short of the quota.
_BY_CLASS = 0.2
_SHORT = 0.1


class ClassShares(NamedTuple):
    """
    Attributes:
        nodes: [k], the graph's shares, as given or as the labels show them by Laplace's rule.
        known: [k], those that were given, directly or by a model.
        held_offset: [k], the log of each class's chance of being held out, less their mean.
    """

    nodes: np.ndarray
    known: np.ndarray | None
    held_offset: np.ndarray


def count_classes(problem: Problem, plan: Plan, guessed: np.ndarray | None) -> ClassShares:
    """`guessed` [k] is the shares that any guesses show."""
    given = problem.class_shares
    if given is None and problem.model is not None:
        given = problem.model.shares
    known = None if given is None else given.numpy()
    counts = plan.counts if guessed is None else plan.counts + GUESSED_LABELS * guessed
    judging = plan.counts
    if plan.size.validation_labels:
        judging = plan.validation_counts
        same = expit(_evidence(counts + judging, 1) - _evidence(counts, 1) - _evidence(judging, 1))
        counts = judging + same * (1 - drawn_by_class(plan.counts)) * counts

    held = np.bincount(plan.held.labels, minlength=len(counts))
    offset = np.log(held + 0.5) - np.log(judging + 0.5 if known is None else known.clip(min=1e-9))
    return ClassShares(normalised(counts + 1) if known is None else known, known, offset - offset.mean())


def drawn_by_class(counts: np.ndarray) -> float:
    """The posterior chance that each class was given one quota, give or take a label, against a draw at random."""
    quota = counts.max()
    orders = gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()
    at_random = orders + np.logaddexp.reduce(_evidence(counts, _CONCENTRATIONS)) - np.log(len(_CONCENTRATIONS))
    near_quota = (1 - _SHORT) * 0.8 * 0.2 ** (quota - counts)
    short = _SHORT / (quota + 1) * (counts < np.sort(counts)[-2])
    by_class = np.log(near_quota + short + 1e-300).sum()
    return float(expit(by_class - at_random + np.log(_BY_CLASS / (1 - _BY_CLASS))))


def labels_to_add(counts: np.ndarray) -> float:
    """To each class: one, or by empirical Bayes many, where plenty of labels are spread evenly."""
    total = max(counts.sum(), 1)
    k = len(counts)
    posterior = softmax(_evidence(counts, _CONCENTRATIONS) - np.arange(len(_CONCENTRATIONS)) * _PLENTY / 10 / total)
    kept = posterior @ (total / (total + k * _CONCENTRATIONS))
    return float(total * (1 / kept - 1) / k)


def normalised(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum()


def _evidence(counts: np.ndarray, concentration: np.ndarray | float) -> np.ndarray:
    """The log-probability of a sequence with these counts, under shares from a symmetric Dirichlet distribution."""
    each = np.asarray(concentration)[..., None]
    whole = gammaln(len(counts) * each) - gammaln(counts.sum() + len(counts) * each)
    return whole[..., 0] + (gammaln(counts + each) - gammaln(each)).sum(-1)

"""Scores new points as a fit scored its own: by their neighbours' vote, and by models of their columns.

The fitted points teach it, each with a class that is drawn from its probabilities, so that their doubt is kept.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.blend import Blend, Prior, fit_blend
from wmp_torch.fit.columns.scaling import Scaling, fit_scaling
from wmp_torch.fit.learners.logistic import Logistic, fit_logistic
from wmp_torch.fit.learners.trees import Examples, Trees, fit_trees

TEACHERS = 4000
# One teacher in so many weighs the models that the others fit.
_JUDGES = 4
# A vote for no class is no proof against it.
_FLOOR = 0.02
# The weights of the vote, the logistic regression and the trees start from the vote alone.
_PRIOR = Prior(np.array([1.0, 0, 0]), np.eye(3) / 0.5**2, bias_precision=10)


class Student(NamedTuple):
    scaling: Scaling
    logistic: Logistic
    trees: Trees
    blend: Blend

    def __call__(self, columns: Tensor, vote: np.ndarray) -> np.ndarray:
        """[count, k] probabilities, from `columns` [count, any] and the neighbours' mean probabilities."""
        return self.blend.proba(self.terms(columns, vote)).T

    def terms(self, columns: Tensor, vote: np.ndarray) -> np.ndarray:
        scores = [self.logistic(self.scaling(columns).double()).numpy(), self.trees([columns]).numpy()]
        return np.stack([np.log(vote + _FLOOR / vote.shape[1]), *scores]).transpose(0, 2, 1)


def teach(columns: Tensor, vote: np.ndarray, proba: np.ndarray, rng: np.random.Generator) -> Student:
    """From two or more points in random order. A point has no part in its own `vote`."""
    k = proba.shape[1]
    labels = rng.multinomial(1, proba).argmax(1)
    judges = np.arange(len(labels)) % _JUDGES == 0
    rows = columns.numpy()
    scaling = fit_scaling(rows, np.zeros(rows.shape[1], bool))
    logistic = fit_logistic(scaling(columns).numpy()[~judges], labels[~judges], k)
    examples = Examples(rows[~judges], labels[~judges], rows[judges], labels[judges])
    student = Student(scaling, logistic, fit_trees([examples], k, (), smooth=False)[0], Blend(_PRIOR.mean, np.zeros(k)))
    terms = student.terms(torch.from_numpy(rows[judges]), vote[judges])
    return student._replace(blend=fit_blend(_PRIOR, terms, labels[judges], np.zeros(k)))

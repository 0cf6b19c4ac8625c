"""Weighs a ranking's further terms beside its links, by logistic regression of hidden positives on the background.

The odds of a positive against unlabelled nodes rise with the chance of being one (Elkan and Noto, 2008), so they rank.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from wmp_torch.fit.positives.logistic import Expansion, Logistic, Prior

# The background counts as so many nodes for each positive, which makes the fit look at the top of the list.
_BACKGROUND = 10
# The spread of the weight of the links' log-odds about 1, and of a further term's about 0, if it is of use or not.
_LINKS_SPREAD = 0.4
_USEFUL_SPREAD = 1.2
_USELESS_SPREAD = 0.02
# The log-odds, before any positive is seen, that a simple term is of use, and that any other adds to those.
_DOUBTS = (-1, -3)


class Rows(NamedTuple):
    """So many `positives` and then the background, in float64 on the host.

    Attributes:
        terms: [terms, rows], of which the first is the links' log-odds.
        weights: [fits, rows], of the positives with a sum of their effective number, and of the background with 1.
        nuisance: [rows], which may explain why a positive is known, and is no part of its score.
    """

    positives: int
    terms: Tensor
    weights: Tensor
    nuisance: Tensor

    def thinned(self, most: int) -> "Rows":
        """With all positives, and at most so many rows of the background."""
        positives = self.positives
        step = (len(self.nuisance) - positives) // most + 1
        terms, weights, nuisance = (
            torch.cat([part[..., :positives], part[..., positives + step - 1 :: step]], dim=-1)
            for part in (self.terms, self.weights, self.nuisance)
        )
        weights[:, positives:] /= weights[:, positives:].sum(1, keepdim=True)
        return Rows(positives, terms, weights, nuisance)

    def without(self, is_hidden: np.ndarray) -> "Rows":
        """A fit for each row of `is_hidden` [fits, positives]."""
        weights = self.weights.repeat(len(is_hidden), 1)
        weights[:, : self.positives].masked_fill_(torch.from_numpy(is_hidden), 0)
        return self._replace(weights=weights)

    def regression(self, columns: Tensor, odds: float) -> Logistic:
        """On an offset and the `columns`. The background counts `odds` times as much as the positives."""
        signed = torch.cat([torch.ones_like(columns[:1]), columns])
        signed[:, self.positives :].neg_()
        weights = self.weights.clone()
        weights[:, self.positives :] *= odds * weights[:, : self.positives].sum(1, keepdim=True)
        return Logistic(signed, weights)

    def offsets(self, scores: Tensor, odds: float) -> np.ndarray:
        """[fits], the best ones if `scores` are log-ratios of the positives' density to the background's."""
        background = slice(self.positives, None)
        highest = scores[background].max()
        mean = self.weights[:, background] @ (scores[background] - highest).exp_()
        return mean.mul_(odds).log_().add_(highest).neg_().numpy()


def weigh(rows: Rows, is_simple: np.ndarray) -> np.ndarray:
    """[fits, terms]. A further term gets room as far as it plainly adds to the links, and to the simple terms.

    `is_simple` has a flag for each further term.
    """
    whole = rows.regression(torch.cat([rows.nuisance[None], rows.terms]), _BACKGROUND)
    # The offset, the nuisance and the links are always inside.
    inside, further = np.split(np.arange(len(whole.columns)), [3])
    prior = Prior(np.zeros(len(whole.columns)), np.full((len(rows.weights), len(whole.columns)), _USEFUL_SPREAD))
    prior.mean[inside] = -np.log(_BACKGROUND), 0, 1
    prior.spread[:, inside] = 10, 1, _LINKS_SPREAD
    points = np.tile(prior.mean, (len(rows.weights), 1))
    points[:, 0] = rows.offsets(rows.terms[0], _BACKGROUND)

    def modes_with(inside: np.ndarray) -> np.ndarray:
        return whole.among(inside).posterior_modes(points[:, inside], prior.among(inside))

    points[:, inside] = modes_with(inside)
    for added, doubt in zip((further[is_simple], further[~is_simple]), _DOUBTS, strict=True):
        if len(added):
            evidence = _evidence(whole.expand(points, prior), inside, added)
            prior.spread[:, added] = _USELESS_SPREAD + _USEFUL_SPREAD * expit(evidence + doubt)
            inside = np.concatenate([inside, added])
            points[:, inside] = modes_with(inside)
    # Useless scores lean against the positives that were left out of them, and must not earn a negative weight.
    return points[:, -len(rows.terms) :].clip(min=0)


def _evidence(expansion: Expansion, inside: np.ndarray, added: np.ndarray) -> np.ndarray:
    """By Laplace's approximation, the log of the Bayes factor for each `added` column beside those `inside`."""
    hessians = expansion.hessians
    across = hessians[:, inside[:, None], added]
    explained = (across * np.linalg.solve(hessians[:, inside[:, None], inside], across)).sum(1)
    information = hessians[:, added, added] - explained
    gain = expansion.gradients[:, added].clip(max=0) ** 2 / information
    return (gain - np.log(information * _USEFUL_SPREAD**2)) / 2


def log_loss(rows: Rows, scores: Tensor) -> float:
    """On the positives and as many other nodes, with the offset that suits the `scores`."""
    regression = rows.regression(scores[None], odds=1)
    prior = Prior(mean=np.array([0.0, 1.0]), spread=np.array([[100, 1e-3]]))
    points = regression.posterior_modes(prior.mean[None], prior)
    # About its own mode, the prior adds nothing.
    return float(regression.expand(points, prior._replace(mean=points[0])).losses[0] / regression.weights.sum())

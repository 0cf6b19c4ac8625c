"""Weighs the terms of many targets at once, by logistic regressions that share a prior.

Target j has the weights wⱼ ~ N(μ, Σ). Newton's steps on all wⱼ alternate with expectation maximisation of μ and Σ. So a
target with a handful of positives is weighed like the others, and one that plainly differs goes its own way.

Passes over the cases are torch's. The small matrices are NumPy's, whose calls take less time.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.multilabel.cases import Cases

_ITERATIONS = 15
# The steps end once they gain half this many nats for each target.
_CONVERGED = 0.3
# No step moves the log-odds of a case by more.
_LONGEST_STEP = 6
# Before any label is seen: the spread of a weight's μ about its expected value, and of a target's weight about μ.
_SPREAD_OF_MEAN = 0.35
_SPREAD_OF_WEIGHTS = 0.1
# That guess at Σ counts as so many targets.
_PRIOR_TARGETS = 2


class Blends(NamedTuple):
    """
    Attributes:
        weights, intercepts: [targets, terms] and [targets].
        left_out: [targets, cases], each case's log-odds under the weights that the other cases give.
    """

    weights: Tensor
    intercepts: Tensor
    left_out: Tensor

    def add_to(self, logits: Tensor, tables: list[Tensor]) -> Tensor:
        """In place. `logits` and each term's table are [n, targets]."""
        for table, weights in zip(tables, self.weights.T.contiguous().to(logits, non_blocking=True), strict=True):
            logits.addcmul_(table, weights)
        return logits.add_(self.intercepts.to(logits, non_blocking=True))


class _Posterior(NamedTuple):
    """Each target's `modes` and `covariances`, which include the doubt about μ; and the `spread` Σ between them."""

    modes: np.ndarray
    covariances: np.ndarray
    spread: np.ndarray


class Start(NamedTuple):
    """What is assumed before any case is seen.

    Attributes:
        logits: [targets, cases or 1], to which the terms add.
        weights: [terms], as expected.
        intercepts: [targets], where the steps begin. Their mean is the expected one.
        spread: of the targets' intercepts about their mean, and of that mean.
    """

    logits: Tensor
    weights: Tensor
    intercepts: Tensor
    spread: float


class _Prior(NamedTuple):
    """Of μ, its `mean` and `precision`; and a guess at the `spread` Σ."""

    mean: np.ndarray
    precision: np.ndarray
    spread: np.ndarray


def fit_blends(cases: Cases, terms: Tensor, start: Start) -> Blends:
    """For the `terms` [targets, terms, cases]."""
    targets, count, _ = terms.shape
    columns = torch.cat([terms, torch.ones_like(terms[:, :1])], dim=1)
    is_positive = cases.is_positive.float()
    is_case = is_positive + cases.is_negative
    worth = is_case * cases.worth
    point = np.zeros((targets, count + 1))
    point[:, -1] = start.intercepts.numpy()
    logits = (start.logits + (cases.bias + start.intercepts)[:, None]).expand_as(is_case).clone()
    prior = _Prior(
        mean=np.append(start.weights.numpy(), point[:, -1].mean()),
        precision=np.linalg.inv(_diagonal(count, _SPREAD_OF_MEAN, start.spread)),
        spread=_diagonal(count, _SPREAD_OF_WEIGHTS, start.spread),
    )
    spread = prior.spread

    for _ in range(_ITERATIONS):
        proba = logits.sigmoid()
        errors = (proba - is_positive).mul_(worth)
        curvature = (proba * (1 - proba)).mul_(worth)
        gradient = (errors[:, None] @ columns.mT)[:, 0].numpy()
        hessian = ((columns * curvature[:, None]) @ columns.mT).double().numpy()
        posterior = _share_prior(hessian, np.matvec(hessian, point) - gradient, spread, prior)
        spread = posterior.spread
        step = posterior.modes - point
        change = (_as_floats(step)[:, None] @ columns)[:, 0].mul_(is_case)
        length = (_LONGEST_STEP / change.abs().amax(1, keepdim=True)).clamp_(max=1)
        point += step * length.numpy()
        logits.addcmul_(change, length)
        if (step * np.matvec(hessian, step)).sum() < _CONVERGED * targets:
            break

    # Its whole error counts here, as that also reaches it through the other cases' terms.
    own_part = _own_part(terms, curvature, _as_floats(posterior.covariances[:, :-1, :-1]))
    left_out = logits + own_part * (logits.sigmoid() - is_positive) - cases.bias[:, None]
    return Blends(_as_floats(point[:, :-1]), _as_floats(point[:, -1]), left_out)


def _share_prior(hessian: np.ndarray, pull: np.ndarray, spread: np.ndarray, prior: _Prior) -> _Posterior:
    """One step of expectation maximisation, for the log-likelihoods pull·w − wᵀ·hessian·w/2."""
    targets = len(pull)
    precision = np.linalg.inv(spread)
    covariances = np.linalg.inv(hessian + precision)
    alone = np.matvec(covariances, pull)
    # With each target's weights integrated out.
    information = targets * precision - precision @ covariances.sum(0) @ precision
    doubt = np.linalg.inv(information + prior.precision)
    mean = doubt @ (precision @ alone.sum(0) + prior.precision @ prior.mean)
    following = covariances @ precision
    modes = alone + following @ mean
    scatter = (modes - mean).T @ (modes - mean) + covariances.sum(0) + _PRIOR_TARGETS * prior.spread
    return _Posterior(modes, covariances + following @ doubt @ following.mT, scatter / (targets + _PRIOR_TARGETS))


def _own_part(terms: Tensor, curvature: Tensor, covariances: Tensor) -> Tensor:
    """[targets, cases], how far a case's error moves its own log-odds: h/(1 − curvature·h), with the leverage h.

    The intercept's part is left out. It would rank every positive below the negatives where there is no signal.
    """
    shares = curvature / curvature.sum(1, keepdim=True).clamp(min=1e-30)
    centred = terms - terms @ shares[..., None]
    leverage = (covariances @ centred).mul_(centred).sum(1)
    return leverage / (1 - curvature * leverage).clamp_(min=0.1)


def _diagonal(terms: int, of_weights: float, of_intercept: float) -> np.ndarray:
    """A covariance with these spreads."""
    return np.diag(np.square([of_weights] * terms + [of_intercept]))


def _as_floats(values: np.ndarray) -> Tensor:
    return torch.from_numpy(values).float()

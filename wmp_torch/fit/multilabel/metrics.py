"""Scores of many targets, on labels that had no part in their own prediction."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from wmp_torch.fit.metrics import CLEAR
from wmp_torch.fit.multilabel.cases import Cases


class ByTarget(NamedTuple):
    """Each is [targets] on the CPU. A score is NaN where a target lacks held-out positives or negatives.

    Attributes:
        positives, negatives: how many were held out and scored.
        auc: the area under the ROC curve.
        log_loss, baseline_log_loss: in nats; the baseline gives every node the target's share.
        signal: whether the log-loss is clearly below the baseline.
    """

    positives: Tensor
    negatives: Tensor
    auc: Tensor
    log_loss: Tensor
    baseline_log_loss: Tensor
    signal: Tensor


@dataclass(frozen=True, eq=False)
class MultilabelHeldout:
    """The scores `by_target`, and their means over the targets that have them."""

    auc: float
    log_loss: float
    baseline_log_loss: float
    by_target: ByTarget = field(repr=False)


class HeldCases(NamedTuple):
    """The `logits` [targets, cases] of those targets that `is_fitted` flags among all."""

    cases: Cases
    logits: Tensor
    is_fitted: Tensor


def score_targets(held: HeldCases) -> MultilabelHeldout | None:
    """None if no target has held-out labels of both kinds."""
    from scipy.stats import rankdata  # slow to import, and no other call needs it

    cases = held.cases
    positives = cases.is_positive.sum(1)
    negatives = cases.is_negative.sum(1)
    is_scored = (positives > 0) & (negatives > 0)
    if not is_scored.any():
        return None

    def mean_loss(logits: Tensor) -> Tensor:
        of_positives, of_negatives = _losses(cases, logits)
        return torch.lerp(of_negatives / negatives, of_positives / positives, cases.shares)

    baseline = cases.shares.logit()[:, None]
    bias = cases.bias[:, None]
    gain = _losses(cases, baseline + bias).sum(0) - _losses(cases, held.logits + bias).sum(0)
    ranks = rankdata(held.logits.where(cases.is_positive | cases.is_negative, math.inf).numpy(), axis=1)
    wins = (torch.from_numpy(ranks) * cases.is_positive).sum(1).float() - positives * (positives + 1) / 2
    scores = [wins / (positives * negatives), mean_loss(held.logits), mean_loss(baseline)]

    def of_all(values: Tensor, fill: float) -> Tensor:
        return values.new_full(held.is_fitted.shape, fill).masked_scatter_(held.is_fitted, values)

    auc, loss, baseline_loss = (of_all(score, math.nan) for score in scores)
    signal = of_all(is_scored & (gain * cases.worth > math.log(CLEAR)), False)
    by_target = ByTarget(of_all(positives, 0), of_all(negatives, 0), auc, loss, baseline_loss, signal)
    return MultilabelHeldout(float(auc.nanmean()), float(loss.nanmean()), float(baseline_loss.nanmean()), by_target)


def _losses(cases: Cases, logits: Tensor) -> Tensor:
    """[2, targets], summed over the positives and over the negatives."""
    return torch.stack([softplus(-logits) * cases.is_positive, softplus(logits) * cases.is_negative]).sum(2)

"""Ridge regression of the classes on a node's degree and those around it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.context import Context
from wmp_torch.fit.terms import Finding, Rows, Terms
from wmp_torch.fit.workspace import Request

_PENALTY = 4


class Linear(NamedTuple):
    """`traits` [n, t] times `slopes` [t, span]."""

    traits: Tensor
    slopes: np.ndarray

    def add_to(self, scores: Tensor, weights: np.ndarray, rows: Rows) -> None:
        traits = self.traits[rows]
        slopes = torch.from_numpy(self.slopes).to(scores.device, non_blocking=True)
        scores[: len(traits)].addmm_(traits, slopes, alpha=float(weights[0]))


def per_share(context: Context) -> np.ndarray:
    """[span]. A regression gives changes of probability. Times this, those are about log-odds."""
    counts = context.work.learned.keep("label counts", context.plan.counts)
    scale = np.zeros(context.plan.size.span, np.float32)
    scale[: len(counts)] = 4 / (len(counts) * (counts + 0.5) / (counts.sum() + len(counts) / 2) + 0.02)
    return scale


def find(context: Context) -> Finding | None:
    plan = context.plan
    learned = context.work.learned
    if not learned.keep("uses degrees", context.problem.model is None and plan.size.labels > 0):
        return None
    traits = context.profile.traits
    if learned.is_final:
        kept = Linear(traits, learned["degree slopes"])
        requests = [Request(traits, plan.sample)]
        return Finding(requests, lambda sampled: Terms(("degrees",), (sampled @ kept.slopes)[None], kept))

    def terms(labelled: np.ndarray, sampled: np.ndarray) -> Terms:
        count = len(labelled)
        span = plan.size.span
        # Classes first, as NumPy is slow along short rows.
        x = np.ascontiguousarray(labelled.T)
        centre = x.sum(1) / count
        x -= centre[:, None]
        sizes = np.bincount(plan.labels.labels, minlength=span)
        by_class = np.stack([np.bincount(plan.labels.labels, row, span) for row in x])
        covariance = np.einsum("an,bn->ab", x, x)
        inverse = np.linalg.inv(covariance + _PENALTY * np.eye(len(x)))
        slopes = (inverse @ by_class).astype(np.float32)
        scores = sampled @ slopes
        if not plan.size.validation_labels:
            own = np.eye(span, dtype=np.float32)[plan.held.labels] - (sizes / count).astype(np.float32)
            scores[plan.at_held] = centre @ slopes + _left_out(
                sampled[plan.at_held] - centre, own, slopes, inverse, count
            )

        scale = per_share(context)
        class_means = by_class[0, : plan.size.classes] / np.maximum(sizes[: plan.size.classes], 1)
        spreads = np.sqrt(covariance.diagonal()[:3] / count) - 1
        facts = {"degrees of labels": [*centre[:3], *spreads, np.sqrt(class_means @ class_means / len(class_means))]}
        linear = Linear(traits, learned.keep("degree slopes", slopes * scale))
        return Terms(("degrees",), (scores * scale)[None], linear, facts=facts)

    return Finding([Request(traits, plan.labels.nodes), Request(traits, plan.sample)], terms)


def _left_out(x: np.ndarray, y: np.ndarray, slopes: np.ndarray, inverse: np.ndarray, count: int) -> np.ndarray:
    """Each centred row's prediction by the fit without it: y − e/(1 − h), with the error e and the leverage h."""
    leverage = np.minimum(np.einsum("na,na->n", x @ inverse, x) + 1 / count, 0.99).astype(np.float32)
    # The intercept of each fit is taken out, or the node's own class would show in it.
    return y - (y - x @ slopes) / (1 - leverage[:, None]) + y / max(count - 1, 1)

"""From a fit to every node's probability of each target."""

from typing import NamedTuple

import torch
from torch import Tensor

from wmp_torch.fit.multilabel.labels import Labels
from wmp_torch.fit.multilabel.metrics import HeldCases
from wmp_torch.fit.multilabel.pipeline import fit_targets
from wmp_torch.fit.problem import Problem

# Nothing but a label makes a probability 0 or 1.
_SUREST = 13.0


class Answers(NamedTuple):
    """As in `MultilabelResult`. `held` is None if no target was fitted."""

    proba: Tensor
    given: Tensor
    reached: Tensor
    held: HeldCases | None


def answer_targets(problem: Problem, trusted: Labels, validation: Labels | None) -> Answers:
    """A target that lacks positives or negatives, and a node that nothing reaches, get the labels' shares."""
    is_fitted = ((trusted.positives > 0) & (trusted.positives < trusted.known)).cpu()
    reached = torch.zeros_like(problem.graph.strength, dtype=torch.bool)
    proba = trusted.shares.expand(len(reached), -1)
    held = None
    if is_fitted.any():
        places = slice(None) if is_fitted.all() else is_fitted.nonzero()[:, 0].to(reached.device)
        fitted = fit_targets(problem, trusted.columns(places), validation and validation.columns(places))
        held = HeldCases(fitted.cases, fitted.left_out, is_fitted)
        reached = fitted.reached if problem.scored is None else fitted.reached & problem.scored
        found = fitted.logits.clamp_(-_SUREST, _SUREST).sigmoid_()
        torch.where(reached[:, None], found, trusted.shares[places], out=found)
        proba = found if isinstance(places, slice) else proba.index_copy(1, places, found)

    proba = proba.contiguous()
    is_known = trusted.is_known.bool()
    proba[trusted.nodes] = torch.where(is_known, trusted.is_positive, proba[trusted.nodes])
    given = torch.zeros_like(proba, dtype=torch.bool).index_copy_(0, trusted.nodes, is_known)
    return Answers(proba, given, reached, held)

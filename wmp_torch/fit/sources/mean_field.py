"""The block flow's last steps: each node is scored again by the block model's likelihood of its neighbours' beliefs."""

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.context import Context
from wmp_torch.native.sums import long_product

# No edge is taken to be impossible.
_RAREST = 0.03
# From this SNR on, one step does nearly all that more can.
_CLEAR_SNR = 2.5


def refine(context: Context, scores: Tensor, reached: Tensor, degrees: Tensor | None) -> Tensor:
    """New log-likelihoods [runs, k, n] from old ones: Σᵤ log(Σ_c A(·, c) bᵤ(c)), with A = K/π and beliefs b.

    Halfway, a fitted K is fitted again to the beliefs of the nodes that are `reached` [runs, 1, n], from 0 to 1.
    `degrees` [k, n] is the log-likelihood of each node's degree.
    """
    model = context.block_model
    work = context.without_hubs
    theta = model.spectrum.theta
    affinity = 1 + (model.spectrum.phi * theta) @ model.spectrum.phi.T
    affinity = work.tensor(affinity.clamp(min=_RAREST), scores.dtype)
    fewest = 1 if model.branching * theta[0] ** 2 > _CLEAR_SNR else 3
    steps = work.learned.keep("mean field steps", context.plan.size.between(fewest, 6))
    prior = _own_log_likelihood(context, scores)
    if degrees is not None:
        prior += degrees

    def around(values: Tensor) -> Tensor:
        return work.neighbour_sum(values.flatten(0, 1).T).T.unflatten(0, values.shape[:2])

    def affinity_of(beliefs: Tensor) -> Tensor:
        joint = work.total(long_product(beliefs * reached, around(beliefs).mT)) + 1e-3
        ends = joint.sum(2, keepdim=True)
        return (joint * ends.sum(1, keepdim=True) / (ends * ends.mT)).clamp(min=_RAREST).to(beliefs)

    degree = work.graph.strength * reached
    for step in range(steps):
        beliefs = (prior + scores).softmax(1).add_(1e-20)  # subnormal numbers are slow
        if step == 2 and steps > 3 and context.problem.model is None:
            # One for each run. Where a fit is applied to a few labels, there may be only one.
            affinity = work.tensor(work.learned("mean field affinity", affinity_of, beliefs))[: len(beliefs)]
        ends = work.total((beliefs * degree).sum(2, keepdim=True).double()) + 1e-30
        # Measured against a random neighbour, or the largest class would swallow the rest.
        typical = affinity @ (ends / ends.sum(1, keepdim=True)).to(scores)
        scores = around((affinity / typical @ beliefs).log_())
    return scores


def _own_log_likelihood(context: Context, like: Tensor) -> Tensor:
    """[runs, k, n]: the log class shares, and what each run sees of a node's own guess and label."""
    work = context.work
    log_shares = work.tensor(np.log(context.block_model.shares.clip(min=1e-30)), like.dtype)
    scores = log_shares[:, None].expand_as(like).contiguous()
    if (guesses := context.guesses) is not None:
        seen = work.tensor(context.plan.shown())[context.plan.fold.long()]
        scores.addcmul_(guesses.log_likelihood[guesses.index].T, seen.T[:, None])
    is_other = torch.arange(like.shape[1], device=like.device)[:, None] != context.labels
    scores[..., context.nodes] += is_other * context.seen().T[:, None] * -1e30
    return scores

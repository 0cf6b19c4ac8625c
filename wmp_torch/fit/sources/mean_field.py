"""The block flow's last steps: each node is scored again by the block model's likelihood of its neighbours' beliefs."""

import torch
from torch import Tensor

from wmp_torch.engine import neighbour_sum
from wmp_torch.fit.terms import Context
from wmp_torch.native.sums import long_product

# No edge is taken to be impossible.
_RAREST = 0.03


def refine(context: Context, scores: Tensor, reached: Tensor, steps: int) -> Tensor:
    """New log-likelihoods [runs, k, n] from old ones: Σᵤ log(Σ_c A(·, c) bᵤ(c)), with A = K/π and beliefs b.

    Halfway, a fitted K is fitted again to the beliefs of the nodes that are `reached` [runs, 1, n], from 0 to 1.
    """
    problem, plan, seeds, shares, structure, *_ = context
    graph, degrees = problem.graph, context.degrees
    affinity = torch.stack([1 + (run.phi * run.theta) @ run.phi.T for run in structure.spectra])
    affinity, log_shares = (
        affinity.clamp(min=_RAREST).to(scores),
        torch.from_numpy(shares.prior).log().to(scores, non_blocking=True),
    )
    prior = torch.zeros_like(scores) if degrees is None else degrees.slopes @ degrees.traits
    seeds.add_to(prior.add_(log_shares[..., None]))

    def around(values: Tensor) -> Tensor:
        return neighbour_sum(graph, values.flatten(0, 1).T, problem.backend).T.unflatten(0, values.shape[:2])

    degree = graph.strength * reached
    for step in range(steps):
        if plan.late and step == steps - 1:
            # One step cannot bring a label back to its own node.
            seeds.revealed()._replace(guesses=None).add_to(prior)
        beliefs = (prior + scores).softmax(1).add_(1e-20)  # subnormal numbers are slow
        if step == 2 and steps > 3 and problem.model is None:
            joint = graph.total(long_product(beliefs * reached, around(beliefs).mT)) + 1e-3
            ends = joint.sum(2, keepdim=True)
            affinity = (joint * ends.sum(1, keepdim=True) / (ends * ends.mT)).clamp(min=_RAREST).to(scores)
        ends = graph.total((beliefs * degree).sum(2, keepdim=True).double()) + 1e-30
        # Measured against a random neighbour, or the largest class would swallow the rest.
        typical = affinity @ (ends / ends.sum(1, keepdim=True)).to(scores)
        scores = around((affinity / typical @ beliefs).log_())
    return scores

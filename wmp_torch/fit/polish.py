"""Scores each node again by the block model's likelihood of its neighbours' beliefs."""

from collections.abc import Sequence

import torch
from torch import Tensor

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.engine import neighbour_sum
from wmp_torch.fit.census import Census
from wmp_torch.fit.degrees import Degrees
from wmp_torch.fit.folds import Folds
from wmp_torch.fit.guesses import Guesses
from wmp_torch.fit.problem import Problem
from wmp_torch.native.sums import long_product

# No edge is taken to be impossible.
_RAREST = 0.03


def polish(
    problem: Problem,
    folds: Folds,
    census: Census,
    guesses: Guesses | None,
    degrees: Degrees,
    spectra: Sequence[Spectrum],
    steps: int,
    scores: Tensor,
) -> Tensor:
    """New log-likelihoods [runs, k, n] from old ones. Halfway, a fitted K is fitted again to the beliefs."""
    graph, (nodes, labels), k = problem.graph, problem.trusted, problem.num_classes
    affinity = torch.stack([1 + (run.phi * run.theta) @ run.phi.T for run in spectra]).clamp(min=_RAREST).to(scores)
    shown = torch.from_numpy(folds.shown.T).to(graph.device)
    slopes = degrees.slopes.mT.clone()
    slopes[:, :, -1] += torch.from_numpy(census.nodes * census.correction).log().to(slopes)
    prior = slopes @ degrees.traits.T
    if guesses is not None:
        prior.addcmul_(
            guesses.log_likelihood[guesses.index].T, folds.guesses_shown[folds.guess_group].T[:, None].float()
        )
    ruled_out = (torch.arange(k, device=graph.device)[:, None] != labels).to(prior) * -1e30

    def clamp(groups: Tensor) -> None:
        prior.index_add_(2, nodes, ruled_out * groups[:, None, folds.label_group])

    def around(values: Tensor) -> Tensor:
        return neighbour_sum(graph, values.flatten(0, 1).T, problem.backend).T.unflatten(0, values.shape[:2])

    strength = graph.degree.float() if graph.weight is None else around(scores.new_ones(1, 1, graph.num_nodes))[0, 0]
    clamp(shown)
    for step in range(steps):
        if folds.late and step == steps - 1:
            # One step cannot bring a label back to its own node.
            clamp(torch.ones_like(shown))
        beliefs = (prior + scores).softmax(1)
        if step == 2 and steps > 3 and problem.model is None:
            joint = graph.total(long_product(beliefs, around(beliefs).mT)) + 1e-3
            ends = joint.sum(2, keepdim=True)
            affinity = (joint * ends.sum(1, keepdim=True) / (ends * ends.mT)).clamp(min=_RAREST).to(scores)
        ends = graph.total((beliefs * strength).sum(2, keepdim=True).double()) + 1e-30
        # Measured against a random neighbour, or the largest class would swallow the rest.
        typical = affinity @ (ends / ends.sum(1, keepdim=True)).to(scores)
        scores = around((affinity / typical @ beliefs).log_())
    return scores

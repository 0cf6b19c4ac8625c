"""The stages of a fit, which `classify`, `rank` and the cluster share.

| stage                   | where      | job                                                  |
| plan                    | the host   | folds, runs, and a sample of nodes                   |
| sources                 | the device | passes over the graph that leave tables of scores    |
| sample, prior and blend | the host   | one weight for each term, from the sampled rows      |
| scoring                 | the device | one pass over the nodes                              |
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.blend import Blend
from wmp_torch.fit.context import Context, prepare
from wmp_torch.fit.estimates.class_shares import normalised
from wmp_torch.fit.problem import Problem
from wmp_torch.fit.remote import Remote, fit_remote, has_remote_blends
from wmp_torch.fit.sample import Sample, make_sample
from wmp_torch.fit.scoring import Scorer
from wmp_torch.fit.sources import SOURCES
from wmp_torch.fit.terms import Flow, NoFlow, Terms
from wmp_torch.fit.weighing import consult, tested, weigh

# For nodes that nothing reaches, the graph's shares count as so many held-out labels that nothing reached.
_REMOTE_LABELS = 30


class Fitted(NamedTuple):
    """
    Attributes:
        sample: None if nothing was fitted, or a fit was applied.
        degrees: of the sampled nodes.
        remote: for nodes that no flow reaches, in place of the `scorer`.
    """

    context: Context
    scorer: Scorer
    sample: Sample | None
    degrees: np.ndarray
    remote: list[Remote]

    def reached(self) -> Tensor:
        """[n] bool, the scored nodes that any evidence has reached."""
        marks = [terms.reached for terms in self.scorer.sources.values()]
        reached = _any_of(self.context, [*marks, *(remote.nodes for remote in self.remote)])
        scored = self.context.problem.scored
        return reached if scored is None else reached & scored

    def reached_by_flows(self) -> Tensor:
        return _reached_by_flows(self.context, self.scorer.sources)

    def scored_count(self) -> int:
        """Over all ranks."""
        scored = self.context.problem.scored
        return self.context.plan.size.nodes if scored is None else int(self.context.work.host_total(scored.sum()))

    def shares_unreached(self) -> np.ndarray:
        """[k]. Out of the labels' reach, in small components above all, other classes may be common."""
        return self.context.work.learned("shares out of reach", self._estimate_shares_unreached)

    def _estimate_shares_unreached(self) -> np.ndarray:
        shares = self.context.shares
        held = self.context.plan.held
        if shares.known is not None:
            return shares.nodes
        is_lone = self.leading_flow().conductances()[-1, : len(held.nodes)] == 0
        weight = np.exp(-shares.held_offset)[held.labels]
        lone = np.bincount(held.labels[is_lone], weight[is_lone], len(shares.nodes))
        return normalised(_REMOTE_LABELS * shares.nodes + lone * len(weight) / max(weight.sum(), 1e-30))

    def leading_flow(self) -> Flow:
        """The one whose weighted terms differ most between the classes."""
        weights = self.scorer.weights()
        k = self.context.plan.size.classes

        def sway(name: str) -> float:
            sampled = self.scorer.sources[name].sampled[..., :k]
            return float(np.ptp(np.einsum("t,tnk->nk", weights[name][: len(sampled)], sampled), axis=1).sum())

        flows = {name: terms.flow for name, terms in self.scorer.sources.items() if terms.flow is not None}
        if not flows:
            return NoFlow(self.context.work.graph)
        return flows[max(flows, key=sway)] if len(flows) > 1 else flows.popitem()[1]


def fit(problem: Problem) -> Fitted:
    context = prepare(problem)
    sources, degrees = consult(context, SOURCES)
    if problem.is_calibrated:
        sample = make_sample(context, sources.values())
        blend = weigh(sample)
    else:
        sample = None
        blend = Blend(np.ones(sum(len(terms.names) for terms in sources.values())), np.zeros(problem.num_classes))
    if sample is not None and has_remote_blends(context):
        blend = tested(blend, sample)
    scorer = Scorer(context.work, sources, context.work.learned.keep("blend", blend), context.plan.size.span)
    return Fitted(context, scorer, sample, degrees, remote_blends(context, sources))


def remote_blends(context: Context, sources: dict[str, Terms]) -> list[Remote]:
    if not has_remote_blends(context):
        return []
    unreached = ~_reached_by_flows(context, sources)
    scored = context.problem.scored
    return fit_remote(context, sources, unreached if scored is None else unreached & scored)


def _reached_by_flows(context: Context, sources: dict[str, Terms]) -> Tensor:
    return _any_of(context, [terms.reached for terms in sources.values() if terms.flow is not None])


def _any_of(context: Context, marks: list[Tensor | None]) -> Tensor:
    present = [mark for mark in marks if mark is not None]
    return reduce(torch.logical_or, present or [torch.zeros_like(context.plan.fold, dtype=torch.bool)])

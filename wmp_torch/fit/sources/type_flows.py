"""A fit on each type of edge alone, as one term. A useless type then cannot drown a good one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from torch import Tensor

from wmp_torch.fit.context import Context
from wmp_torch.fit.learned import Learned
from wmp_torch.fit.plan import choose_flows
from wmp_torch.fit.profile import profile_of
from wmp_torch.fit.sample import make_sample
from wmp_torch.fit.scoring import Scorer
from wmp_torch.fit.terms import Finding, Source, Terms, from_tables
from wmp_torch.fit.weighing import blends_without, consult, weigh
from wmp_torch.fit.worth import held_out_gains, spread_for
from wmp_torch.graph import Graph

_FEW_TYPES = 4
# The log-odds, before any label is seen, that all edges together do better than one given type.
_TOGETHER = 3.0


class _Scores(NamedTuple):
    """Log-likelihoods: a `table` [n, k], and at the `held` labels those of a run and a blend that never saw each."""

    table: Tensor
    held: np.ndarray


def find(context: Context, sources: Mapping[str, Source]) -> Finding | None:
    """`sources` are those of a graph that has no types."""
    graph = context.work.graph
    if context.problem.model is not None or not 1 < graph.type_count <= _FEW_TYPES:
        return None
    parts = {f"type {number}": part for number, part in enumerate(graph.by_type)}
    found = {name: _fit(context, name, part, sources) for name, part in parts.items()}
    finding = from_tables(context, {name: scores.table for name, scores in found.items()})
    if context.work.learned.is_final:
        return finding
    # This fit only sets the others' prior, and is not kept.
    aside = replace(context, work=replace(context.work, learned=Learned()))
    together = _fit(aside, "all types", graph.untyped, sources)
    held = np.stack([scores.held for scores in (*found.values(), together)])
    gains = np.array(list(held_out_gains(context, Terms((*found, "all types"), held)).values()))
    gains[-1] += _TOGETHER
    is_best = softmax(gains)[:-1]

    def terms(*sampled: np.ndarray) -> Terms:
        terms = finding.terms(*sampled)
        terms.sampled[:, context.plan.at_held] = held[:-1]
        return replace(terms, prior=(is_best, spread_for(gains[:-1].max())), worth=float(is_best.sum()))

    return finding._replace(terms=terms)


def _fit(context: Context, name: str, graph: Graph, sources: Mapping[str, Source]) -> _Scores:
    work = replace(context.work.within(name), graph=graph)
    problem = replace(context.problem, graph=graph, x=None, guesses=None)
    size = context.plan.size._replace(arcs=graph.all_arcs, guesses=0)
    flows = work.learned("flows", choose_flows, problem, size, profile_of(work))._replace(runs=context.plan.runs)
    plan = replace(context.plan, size=size, flows=flows)
    alone = replace(context, problem=problem, work=work, plan=plan, guesses=None)

    terms = consult(alone, sources)[0]
    sample = None if work.learned.is_final else make_sample(alone, terms.values())
    scorer = Scorer(work, terms, work.learned("blend", weigh, sample), size.span)
    scores = scorer(slice(0, graph.num_nodes), graph.num_nodes)
    log_shares = np.log(context.shares.nodes.clip(min=1e-30)).astype(np.float32)
    held = np.empty((len(plan.held.nodes), size.classes), np.float32)
    if sample is not None:
        for places, blend in blends_without(sample):
            held[places] = blend.logits(sample.held[..., places]).T
    return _Scores(scores - work.tensor(log_shares), held - log_shares)

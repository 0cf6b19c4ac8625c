"""A fit on each type of edge alone, as one term. A useless type then cannot drown a good one."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import softmax
from torch import Tensor

from wmp_torch.fit.context import Context
from wmp_torch.fit.plan import choose_flows
from wmp_torch.fit.profile import profile_of
from wmp_torch.fit.sample import make_sample
from wmp_torch.fit.scoring import Scorer
from wmp_torch.fit.terms import Finding, Source, Terms, from_tables, held_out_gains
from wmp_torch.fit.weighing import blends_without, consult, weigh
from wmp_torch.graph import Graph

_FEW_TYPES = 4
# The log-odds, before any label is seen, that all edges together do better than one given type.
_TOGETHER = 3.0


def find(context: Context, sources: Mapping[str, Source]) -> Finding | None:
    """`sources` are those of a graph that has no types."""
    graph = context.work.graph
    if context.problem.model is not None or not 1 < graph.type_count <= _FEW_TYPES:
        return None
    parts = {f"type {number}": part for number, part in enumerate(graph.by_type)}
    parts["all types"] = graph.untyped
    finding = from_tables(context, {name: _scores(context, part, sources) for name, part in parts.items()})

    def terms(*sampled: np.ndarray) -> Terms:
        terms = finding.terms(*sampled)
        gains = np.array(list(held_out_gains(context, terms).values()))
        gains[-1] += _TOGETHER
        is_best = softmax(gains)[:-1]
        return replace(terms.among(terms.names[:-1]), prior=(is_best, 0.25), worth=float(is_best.sum()))

    return finding._replace(terms=terms)


def _scores(context: Context, graph: Graph, sources: Mapping[str, Source]) -> Tensor:
    """[n, k] log-likelihoods. A held-out label's come from a run and a blend that never saw it."""
    work = replace(context.work, graph=graph)
    problem = replace(context.problem, graph=graph, x=None, guesses=None)
    size = context.plan.size._replace(arcs=graph.all_arcs, guesses=0)
    flows = choose_flows(problem, size, profile_of(work))._replace(runs=context.plan.runs)
    plan = replace(context.plan, size=size, flows=flows)
    alone = replace(context, problem=problem, work=work, plan=plan, guesses=None)

    terms = consult(alone, sources)[0]
    sample = make_sample(alone, terms.values())
    scores = Scorer(work, terms, weigh(sample), size.span)(slice(0, graph.num_nodes), graph.num_nodes)
    held = np.empty(sample.held.shape[1:], np.float32)
    for places, blend in blends_without(sample):
        held[:, places] = blend.logits(sample.held[..., places])
    rows, places = work.owned(plan.held.nodes)
    scores[rows] = work.tensor(held.T)[places]
    return scores - work.tensor(np.log(context.shares.nodes.clip(min=1e-30)), scores.dtype)

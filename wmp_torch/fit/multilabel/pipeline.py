"""The stages of a fit to many targets: terms and blends, a slice at a time; then what the targets say of each other."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from wmp_torch.engine import budget
from wmp_torch.fit.columns.design import Design
from wmp_torch.fit.estimates.edge_weights import with_useful_weights
from wmp_torch.fit.multilabel.blend import Start, fit_blends
from wmp_torch.fit.multilabel.cases import Cases
from wmp_torch.fit.multilabel.columns import regressors
from wmp_torch.fit.multilabel.correlations import from_other_targets, number_of_others
from wmp_torch.fit.multilabel.flow import flow_votes
from wmp_torch.fit.multilabel.labels import Labels, Run, plan_runs
from wmp_torch.fit.multilabel.terms import by_columns, by_neighbours, on_one_scale
from wmp_torch.fit.plan import SAMPLED_LABELS, Size
from wmp_torch.fit.problem import Labelled, Problem
from wmp_torch.fit.profile import even_sample, profile_of
from wmp_torch.fit.sources.community_flow import reading_depths
from wmp_torch.fit.workspace import Workspace
from wmp_torch.native import memory

_MOST_HELD = 50_000
_FEW_LABELS = 100
# Trusted labels predict each other, so each pair is counted at both its ends.
_MUTUAL = 0.5
# How far the targets' intercepts may differ: in a first blend, and in one that adds to its answer.
_FREE = 1.0
_SETTLED = 0.1
# Where the labels are too few to tell, like links to like: the weight of the flow's log-odds, which are the first term.
_HOMOPHILY = 1.0
# A regression can be of no use, but hardly worse than that. The regressions' weights are expected to have this sum.
_REGRESSIONS = 0.7


class Fitted(NamedTuple):
    """
    Attributes:
        logits: [n, targets].
        reached: [n] bool.
        left_out: [targets, cases], the log-odds of the `cases` without their own labels.
    """

    logits: Tensor
    reached: Tensor
    cases: Cases
    left_out: Tensor


@dataclass(frozen=True)
class _Job:
    """Labels are in random order, and the `sample` is of the scored nodes and of those that judge.

    The flow is read at some rising `depths`.
    """

    problem: Problem
    work: Workspace
    trusted: Labels
    validation: Labels | None
    runs: list[Run]
    sample: Tensor
    depths: list[int]


def fit_targets(problem: Problem, trusted: Labels, validation: Labels | None) -> Fitted:
    """Each target has trusted labels of both kinds."""
    job = _prepare(problem, trusted, validation)
    graph = job.work.graph
    targets = trusted.targets
    labelled = job.work.to_host(job.trusted.nodes[:SAMPLED_LABELS])
    design = Design(job.work, problem.x, labelled, Size(graph.num_nodes, graph.num_arcs, targets, len(trusted.nodes)))
    blocks = regressors(design, targets)
    cases = _hold_out(job)
    logits = trusted.is_known.new_zeros(graph.num_nodes, targets)
    left_out = torch.empty(cases.nodes.shape)
    for part in budget.target_slices(graph.num_nodes, targets, len(blocks), graph.device):
        left_out[part], reached = _fit_slice(job, part, cases.among(part), blocks, logits[:, part])
    if design.own:
        reached |= design.present
    if targets > 1:
        # A target's log-odds must not carry a label to its twin.
        cases.write(left_out, logits)
        left_out = _add_other_targets(job, cases, logits, left_out)
    if targets > 1 and not trusted.is_known.all():
        _add_own_labels(job, cases, logits, left_out)
    return Fitted(logits, reached, cases, left_out)


def _prepare(problem: Problem, trusted: Labels, validation: Labels | None) -> _Job:
    work = Workspace(problem.graph, problem.backend, problem.seed)
    trusted = trusted.shuffled(work)
    validation = validation and validation.shuffled(work)
    if work.graph.weight is not None:
        work = replace(work, graph=with_useful_weights(work, _as_classes(work, trusted)))
    runs = plan_runs(trusted, is_validated=validation is not None)
    even = profile_of(work).nodes if problem.scored is None else even_sample(work, problem.scored)[0]
    # The labels may reach so small a part of the graph that an even sample misses it.
    sample = torch.cat([work.tensor(even), (validation or trusted).nodes[: len(even) // 4]])
    depths = reading_depths(profile_of(work), len(trusted.nodes) < _FEW_LABELS, problem.depth)
    # The fourth reading adds nothing to those beside it.
    del depths[3]
    return _Job(problem, work, trusted, validation, runs, sample, sorted(set(depths)))


def _hold_out(job: _Job) -> Cases:
    if job.validation is not None:
        return Cases.of(job.validation.rows(slice(_MOST_HELD)), job.validation.shares)
    blind = torch.cat([run.blind for run in job.runs]).sort().values
    return Cases.of(job.trusted.rows(blind[:_MOST_HELD]), job.trusted.shares, _MUTUAL)


def _as_classes(work: Workspace, labels: Labels) -> Labelled:
    """To judge edge weights by: the most variable of the targets that each node has, or 0 for none."""
    sample = labels.rows(slice(SAMPLED_LABELS))
    variance, target = (sample.is_positive * labels.shares * (1 - labels.shares)).max(1)
    return Labelled(*work.to_host(torch.stack([sample.nodes, (target + 1) * (variance > 0)])))


def _fit_slice(job: _Job, part: slice, cases: Cases, blocks: list[list[Tensor]], out: Tensor) -> tuple[Tensor, Tensor]:
    """Adds the log-odds to `out`. Returns those of the cases, and the nodes that the flow reached."""
    work = job.work
    labels = job.trusted.columns(part)
    tables, reached = _along_edges(job, labels)
    tables += [by_columns(work, labels, own) for own in blocks]
    tables = [on_one_scale(table, labels, job.sample) for table in tables]

    expected = torch.zeros(len(tables))
    expected[0] = _HOMOPHILY
    regressions = expected[1 + len(job.depths) :]
    regressions.fill_(_REGRESSIONS / len(regressions))
    shares = labels.shares.logit().cpu()
    # Trusted labels that judge the terms bring their shares with them, which must not count twice.
    offset = torch.zeros_like(shares) if job.validation is None else shares
    terms = cases.read(tables)
    if job.validation is None:
        # A run that is blind to a target's only positive, or only negative, cannot show how well it is found.
        terms[(torch.minimum(labels.positives, labels.known - labels.positives) < 2).cpu()] = 0
    blends = fit_blends(cases, terms, Start(offset[:, None], expected, shares - offset, _FREE))
    blends.add_to(out, tables).add_(work.tensor(offset))
    return blends.left_out, reached


def _along_edges(job: _Job, labels: Labels) -> tuple[list[Tensor], Tensor]:
    """The terms that pass over the edges, and the nodes that the flow reached."""
    graph = job.work.graph
    parts = budget.cached_slices(graph.num_nodes, labels.targets, graph.device)
    if len(parts) == 1:
        return _along_edges_at_once(job, labels)
    joined: list[Tensor] = []
    for part in parts:
        tables, reached = _along_edges_at_once(job, labels.columns(part))
        joined = joined or [memory.empty((len(table), labels.targets), table.dtype, table.device) for table in tables]
        # Each is let go once it is copied, which makes room for the next part.
        for whole in joined:
            whole[:, part] = tables.pop(0)
    return joined, reached


def _along_edges_at_once(job: _Job, labels: Labels) -> tuple[list[Tensor], Tensor]:
    regressions = list(by_neighbours(job.work, labels, job.runs))
    votes = flow_votes(job.work, labels, job.runs, job.depths, extends=job.problem.depth is None)
    return [*votes.tables, *regressions], votes.reached


def _on_top_of(logits: Tensor, terms: int) -> Start:
    return Start(logits, torch.zeros(terms), torch.zeros(len(logits)), _SETTLED)


def _add_other_targets(job: _Job, cases: Cases, logits: Tensor, left_out: Tensor) -> Tensor:
    """In place. Returns the new log-odds of the cases."""
    tables = [from_other_targets(logits - logits[job.sample].mean(0), job.trusted, job.runs), number_of_others(logits)]
    tables[1] -= tables[1][job.sample].mean(0)
    blends = fit_blends(cases, cases.read(tables), _on_top_of(left_out, len(tables)))
    blends.add_to(logits, tables)
    return blends.left_out


def _add_own_labels(job: _Job, cases: Cases, logits: Tensor, left_out: Tensor) -> None:
    """In place, at the trusted nodes: what the labels that one has say of those that it lacks."""
    trusted = job.trusted
    own = torch.zeros_like(logits)
    for labels in filter(None, (trusted, job.validation)):
        own[labels.nodes] = torch.addcmul(labels.is_positive, labels.is_known, trusted.mean, value=-1)
    own /= (trusted.shares * (1 - trusted.shares)).sqrt()
    table = from_other_targets(own, trusted, job.runs)
    blends = fit_blends(cases, cases.read([table]), _on_top_of(left_out, 1))
    logits[trusted.nodes] = blends.add_to(logits[trusted.nodes], [table[trusted.nodes]])

"""The stages of a ranking: its links, and then any further evidence beside them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.columns.design import Design
from wmp_torch.fit.plan import SAMPLED_LABELS, Size
from wmp_torch.fit.positives.background import Background
from wmp_torch.fit.positives.batch import Batch, batch_size
from wmp_torch.fit.positives.blend import Rows, log_loss, weigh
from wmp_torch.fit.positives.evidence import degree_terms, feature_terms, other_walks, variants_of
from wmp_torch.fit.positives.known import FOLDS, Known
from wmp_torch.fit.positives.links import LinkScores, Selection, link_scores
from wmp_torch.fit.positives.places import ties_among
from wmp_torch.fit.problem import Problem
from wmp_torch.fit.workspace import Workspace

# Each source begins with so many simple terms.
_SIMPLE_TERMS = 2
# In spreads of a term.
_LINEAR_RANGE = 3
# The blends that only test the list can do with so many rows of the background.
_TESTING_ROWS = 10_000


class Ranked(NamedTuple):
    """
    Attributes:
        score: [n] log-odds, which become the ranking's score in place.
        held: [positives], their log-odds from walks and fits that are blind to each.
        parts: each source's part [n] of the log-odds.
        ties: where each positive would have been listed, as `ties_among` gives it, if its score alone does not tell.
    """

    known: Known
    score: Tensor
    held: Tensor
    parts: dict[str, Tensor]
    selection: Selection
    ties: np.ndarray | None = None


def fit_positives(problems: Sequence[Problem], weights: Tensor | None = None) -> Iterator[list[Ranked]]:
    """For `problems` that differ only in their known nodes, a batch at a time."""
    first = problems[0]
    graph = first.graph
    work = Workspace(graph, first.backend, first.seed)
    works = [work, *(replace(work, graph=variant) for variant in variants_of(graph))]
    design = _design(work, problems)
    for sets in batched(Known.of_each(problems, weights), batch_size(graph)):
        scores = [link_scores(own, Batch(list(sets))) for own in works]
        yield [
            _with_further_evidence(design, known, links, on_variants)
            for known, links, *on_variants in zip(sets, *scores, strict=True)
        ]


def _design(work: Workspace, problems: Sequence[Problem]) -> Design:
    graph = work.graph
    labelled = np.unique(np.concatenate([problem.trusted.nodes for problem in problems]))
    size = Size(graph.num_nodes, graph.num_arcs, classes=2, labels=int(problems[0].trusted.labels.sum()))
    return Design(work, problems[0].x, labelled[:: len(labelled) // SAMPLED_LABELS + 1], size)


def _with_further_evidence(design: Design, known: Known, links: LinkScores, on_variants: list[LinkScores]) -> Ranked:
    work = design.work
    by_links, parts, selection = links
    if design.x is None and not on_variants and not work.graph.relations:
        return Ranked(known, by_links, by_links[known.positives], parts, selection)

    background = Background.of(work, known, selection.by_degree)
    further = list(_further_terms(design, background, selection, on_variants))
    terms = torch.stack([by_links, *(term.scores for term in further)])
    is_simple = np.array([term.is_simple for term in further], bool)
    rows = _rows(work, background, terms)
    links_weight, *others = weigh(rows, is_simple)[0].tolist()
    parts = {name: part * links_weight for name, part in parts.items()}
    for term, weight in zip(further, others, strict=True):
        parts[term.source] = parts.get(term.source, 0) + term.scores * weight
    score = torch.stack(list(parts.values())).sum(0)
    ties = _cross_fitted_ties(work, known, rows.thinned(_TESTING_ROWS), terms, is_simple)
    return Ranked(known, score, score[known.positives], parts, selection, ties)


class _Term(NamedTuple):
    source: str
    scores: Tensor
    is_simple: bool


def _further_terms(
    design: Design, background: Background, selection: Selection, on_variants: list[LinkScores]
) -> Iterator[_Term]:
    # The links of hubs say little about those of other nodes.
    sources: list[tuple[str, Iterator[Tensor], Tensor | float]] = [
        ("other walks", other_walks(design.work, background, on_variants), 1.0),
        ("direction and types", degree_terms(design, background), background.support() * (1 - selection.hubs)),
        ("features", feature_terms(design, background), 1.0),
    ]
    for source, terms, trust in sources:
        for place, term in enumerate(terms):
            yield _Term(source, _tempered(background.standardised(term)).mul_(trust), place < _SIMPLE_TERMS)


def _tempered(term: Tensor) -> Tensor:
    """A node that lies far out on one term must not outweigh all else."""
    return term.div_(_LINEAR_RANGE).asinh_().mul_(_LINEAR_RANGE)


def _rows(work: Workspace, background: Background, terms: Tensor) -> Rows:
    """The positives come first."""
    known = background.known
    nodes = torch.cat([known.positives, background.rows])
    weights = torch.cat([known.weights * (known.count / len(known.weights)), background.weights])
    log_degree = work.graph.degree.index_select(0, nodes).float().log1p_()
    nuisance = (log_degree - log_degree[: len(known.positives)].mean()) * background.by_degree
    table = torch.cat([terms.index_select(1, nodes), torch.stack([weights, nuisance])]).cpu().double()
    return Rows(len(known.positives), terms=table[:-2], weights=table[-2:-1], nuisance=table[-1])


def _cross_fitted_ties(work: Workspace, known: Known, rows: Rows, terms: Tensor, is_simple: np.ndarray) -> np.ndarray:
    """Each blend has a scale of its own, so a positive's place is found in the list of a blend that never saw it."""
    fold = work.to_host(known.fold)
    is_hidden = fold == np.arange(min(FOLDS, len(fold)))[:, None]
    scores = work.to_host(work.tensor(weigh(rows.without(is_hidden), is_simple), terms.dtype) @ terms)
    rising = np.sort(scores.compress(work.to_host(known.listed), axis=1))
    held = scores[fold, work.to_host(known.positives)]
    ties = np.zeros((2, len(fold)), np.int64)
    for hidden, own in zip(is_hidden, rising, strict=True):
        ties[:, hidden] = ties_among(own[::-1], held[hidden])
    return ties


def source_gains(problem: Problem, ranked: Ranked) -> dict[str, float]:
    """How far each source lowers the log-loss of those before it, on hidden positives and as many other nodes."""
    known = ranked.known
    work = Workspace(problem.graph, problem.backend, problem.seed)
    background = Background.of(work, known, ranked.selection.by_degree)
    rows = _rows(work, background, torch.stack(list(ranked.parts.values())))
    losses = [np.log(2), *(log_loss(rows, scores) for scores in rows.terms.cumsum(0))]
    return dict(zip(ranked.parts, (-np.diff(losses)).tolist(), strict=True))

"""The fit for positives alone. Unlabelled nodes drawn at random stand in for the other class.

The odds of a positive against such a background rise with the chance of being one (Elkan and Noto, 2008), so they rank.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from wmp_torch.fit.assessment import Ledger
from wmp_torch.fit.decision import Scorer
from wmp_torch.fit.folds import uniform
from wmp_torch.fit.pipeline import consult, leading_flow, prepare
from wmp_torch.fit.priors import outside_evidence
from wmp_torch.fit.problem import Labelled, Problem
from wmp_torch.fit.terms import Route
from wmp_torch.fit.trial import gather_trial, weigh

# The background: three for each positive within these numbers, and at most a fifth of the unlabelled nodes.
_FEWEST, _MOST = 200, 5000
# The slopes that a probability may have in the score, and the spread of their logarithm before any label is seen.
_SLOPES, _SLOPE_SPREAD = np.geomspace(0.25, 4, 13), 0.4


class Ranked(NamedTuple):
    """
    Attributes:
        score: [n], the log-odds against a typical unlabelled node.
        held_nodes, held_scores: the positives that were held out, with their scores from the others.
        typical: rows that stand for the unlabelled nodes.
        unlisted: [n] bool on the host, the background.
    """

    score: Tensor
    held_nodes: np.ndarray
    held_scores: np.ndarray
    scorer: Scorer
    route: Route
    energy: Tensor
    ledger: Ledger
    typical: Tensor
    unlisted: np.ndarray


def fit_positives(problem: Problem) -> Ranked:
    """`problem` has its positives in class 1, any cleared nodes in class 0, and some unlabelled nodes."""
    graph, (nodes, labels), unlabelled = problem.graph, problem.trusted, problem.unlabelled.nonzero()[:, 0]
    size = min(max(_FEWEST, 3 * int(labels.sum())), _MOST, max(1, len(unlabelled) // 5))
    background = unlabelled[uniform(graph, unlabelled, problem.seed + 1).topk(size).indices]
    nodes, order = torch.cat([nodes, background]).sort()
    trusted = Labelled(nodes, torch.cat([labels, torch.zeros_like(background)])[order])
    context = prepare(replace(problem, trusted=trusted, background=background))
    findings, probes = consult(context), context.seeds.folds.probes
    terms = [part for finding in findings.values() for part in finding.terms]
    trial = gather_trial(context, terms)
    # That nothing reaches a node is evidence here: positives lie near positives.
    trial = trial._replace(informed=np.ones_like(trial.informed))
    blend = weigh(context, terms, trial)
    scorer = Scorer({name: finding.terms for name, finding in findings.items()}, blend.weights, blend.biases)

    score, held = scorer(slice(None), graph.device).diff(dim=0)[0], np.diff(blend.held, axis=0)[0]
    # A background node's own stand-in label can only have lowered its score, and so can the lack of a fold.
    drawn, stand_ins = (
        probes.rows[probes.held][probes.labels == 0],
        torch.from_numpy(held[probes.labels == 0]).to(score, non_blocking=True),
    )
    score[drawn] = score[drawn].maximum(stand_ins)
    typical = unlabelled[:: len(unlabelled) // 512 + 1]
    usual, flow = float(score[typical].median()), leading_flow(findings, blend.weights, trial.scores)
    names = {source: [name for part in found.terms for name in part.names] for source, found in findings.items()}
    ledger = Ledger(names, trial, probes, context.shares.held[-1], 0.0, outside_evidence(terms))
    unlisted = np.zeros(graph.num_nodes, bool)
    unlisted[background.cpu().numpy()] = True
    positives = probes.nodes[probes.held][probes.labels == 1], held[probes.labels == 1] - usual
    return Ranked(score - usual, *positives, scorer, flow.route, flow.energy, ledger, typical, unlisted)


def logistic_for(scores: np.ndarray, held: np.ndarray, share: float) -> tuple[float, float]:
    """The slope a and offset b under which σ(a·score + b) has the mean `share` over the list's `scores`.

    A positive's score then has a density in proportion to that probability, so the `held` ones choose a.
    """
    low, high = -_SLOPES * scores.max() - 40, -_SLOPES * scores.min() + 40
    for _ in range(40):
        middle = (low + high) / 2
        above = expit(_SLOPES[:, None] * scores + middle[:, None]).mean(1) > share
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    fit = np.log(expit(_SLOPES[:, None] * held + low[:, None]) + 0.01 * share).sum(1)
    best = (fit - 0.5 * (np.log(_SLOPES) / _SLOPE_SPREAD) ** 2).argmax()
    return float(_SLOPES[best]), float(low[best])

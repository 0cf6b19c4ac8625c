"""The fit for positives alone. Unlabelled nodes drawn at random stand in for the other class.

The odds of a positive against such a background rise with the chance of being one (Elkan and Noto, 2008), so they rank.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from torch import Tensor

from wmp_torch.fit.pipeline import fit
from wmp_torch.fit.problem import Labelled, Problem
from wmp_torch.fit.record import Record
from wmp_torch.fit.scoring import Scorer
from wmp_torch.fit.weighing import blends_without
from wmp_torch.fit.workspace import Workspace

# The background: three for each positive within these numbers, and at most a fifth of the unlabelled nodes.
_FEWEST = 200
_MOST = 5000
# The slopes that a probability may have in the score, and the spread of their logarithm before any label is seen.
_SLOPES = np.geomspace(0.25, 4, 13)
_SLOPE_SPREAD = 0.4


class Ranked(NamedTuple):
    """
    Attributes:
        score: [n], the log-odds against a typical unlabelled node.
        held_nodes, held_places: the positives that were held out, and where the others would have listed them.
        typical: rows that stand for the unlabelled nodes.
    """

    score: Tensor
    held_nodes: np.ndarray
    held_places: np.ndarray
    record: Record
    typical: Tensor


def with_background(problem: Problem) -> Problem:
    """`problem` has its positives in class 1, any cleared nodes in class 0, and some unlabelled nodes."""
    unlabelled = problem.unlabelled.nonzero()[:, 0]
    size = min(max(_FEWEST, 3 * int(problem.trusted.labels.sum())), _MOST, max(1, len(unlabelled) // 5))
    work = Workspace(problem.graph, seed=problem.seed)
    background = work.to_host(unlabelled[work.draw(unlabelled, stream=1).topk(size).indices])
    nodes = np.concatenate([problem.trusted.nodes, background])
    labels = np.concatenate([problem.trusted.labels, np.zeros_like(background)])
    return replace(problem, trusted=Labelled(nodes, labels).among(nodes.argsort()), background=background)


def fit_positives(problem: Problem) -> Ranked:
    unlabelled = problem.unlabelled.nonzero()[:, 0]
    typical = unlabelled[:: len(unlabelled) // 512 + 1]
    problem = with_background(problem)
    fitted = fit(problem)
    score = _log_odds(fitted.scorer)
    score -= score[typical].median()

    assert fitted.sample is not None
    held = fitted.context.plan.held
    # Each blend has a scale of its own, so a positive's place is found in the list of the blend that never saw it.
    places_in_list = np.zeros(len(held.nodes), np.int64)
    for places, blend in blends_without(fitted.sample):
        rivals = _log_odds(fitted.scorer._replace(blend=blend))[unlabelled]
        own = np.diff(blend.logits(fitted.sample.held[..., places]), axis=0)[0]
        places_in_list[places] = places_among(np.sort(fitted.context.work.to_host(rivals))[::-1], own)
    is_positive = held.labels == 1
    return Ranked(score, held.nodes[is_positive], places_in_list[is_positive], Record.of(problem, fitted), typical)


def _log_odds(scorer: Scorer) -> Tensor:
    count = scorer.work.graph.num_nodes
    return scorer(slice(0, count), count).diff(dim=1)[:, 0]


def places_among(falling: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The places, from 1, of some `scores` in a list of `falling` ones. They are spread evenly among equals."""
    first, last = (np.searchsorted(-falling, -scores + slack) for slack in (-1e-5, 1e-5))
    return first + ((last - first) * ((np.arange(len(scores)) * 0.618 + 0.5) % 1)).astype(int) + 1


def logistic_for(scores: np.ndarray, held: np.ndarray, share: float) -> tuple[float, float]:
    """The slope a and offset b under which σ(a·score + b) has the mean `share` over the list's `scores`.

    A positive's score then has a density in proportion to that probability, so the `held` ones choose a.
    """

    def offset_for(slope: float) -> float:
        bracket = -slope * scores.max() - 40, -slope * scores.min() + 40
        return brentq(lambda offset: expit(slope * scores + offset).mean() - share, *bracket, xtol=1e-6)

    offsets = np.array([offset_for(slope) for slope in _SLOPES])
    likelihood = np.log(expit(_SLOPES[:, None] * held + offsets[:, None]) + 0.01 * share).sum(1)
    best = (likelihood - 0.5 * (np.log(_SLOPES) / _SLOPE_SPREAD) ** 2).argmax()
    return float(_SLOPES[best]), float(offsets[best])

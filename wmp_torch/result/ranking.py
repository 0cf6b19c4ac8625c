"""What `rank` returns."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.metrics import share_error
from wmp_torch.fit.positives import Ranked, fit_positives, logistic_for, places_among
from wmp_torch.fit.problem import Problem
from wmp_torch.graph import Graph
from wmp_torch.native.settings import plain_settings
from wmp_torch.result.explain import Explanation, explain_rows
from wmp_torch.result.named_rows import rows_of, with_names
from wmp_torch.result.summary import count_of, describe_graph, layout


@dataclass(frozen=True, eq=False)
class Recovery:
    """Where known positives came in the list when they were hidden. It holds for others as far as they are alike.

    Attributes:
        nodes, ranks: [count], the held-out positives and the places that they would have had, from 1.
        listed: the length of the list.
        remaining: how many positives the list holds, if their share was given.
    """

    nodes: np.ndarray = field(repr=False)
    ranks: np.ndarray = field(repr=False)
    listed: int
    remaining: float | None = None

    @classmethod
    def among(cls, falling: np.ndarray, nodes: np.ndarray, scores: np.ndarray, remaining: float | None) -> "Recovery":
        """For `nodes` with these `scores` in a list of `falling` ones."""
        return cls(nodes, places_among(falling, scores), len(falling), remaining)

    @property
    def count(self) -> int:
        return len(self.ranks)

    @property
    def auc(self) -> float:
        """The chance that a positive comes before a random node of the list."""
        return 1 - float(self.ranks.mean() - 1) / self.listed

    @property
    def signal(self) -> bool:
        """Whether the AUC is above ½ by 2.33 standard errors, which chance does once in 100 tries."""
        return (self.auc - 0.5) * math.sqrt(12 * self.count) > 2.33

    def recall(self, top: int) -> float:
        """The share of the positives not yet known that the `top` of the list can be expected to hold."""
        return float((self.ranks <= top).mean())

    def recall_error(self, top: int) -> float:
        return share_error(self.recall(top), self.count)

    def precision(self, top: int) -> float:
        """The share of the `top` that is positive; NaN unless the share of positives was given."""
        return math.nan if self.remaining is None else min(self.recall(top) * self.remaining / min(top, self.listed), 1)

    @property
    def lengths(self) -> list[int]:
        """Round lengths of list at which to quote these: from where enough hidden positives fall to measure them."""
        tops = [top for power in range(1, 10) for top in (10**power, 3 * 10**power) if 2 * top <= self.listed] or [1]
        return [top for top in tops if (self.ranks <= top).sum() > min(self.count // 10, 2)] or tops[-1:]


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """Every node's likeness to the known positives. Print it for a summary.

    Attributes:
        score: [n] float32, the log-odds against a typical unlabelled node. It is +inf at known positives, and −inf at
            known negatives and at nodes of other types.
        order: the nodes of the list, the likeliest first. Known nodes are not in it.
        rank: [n] int64, each node's place in the list from 1, or 0 if it is not in it.
        proba: [n] float32 if the share of positives was given, and else None.
        heldout: None if no positive could be held out.
        table: the list under the user's ids, sorted by rank, from `rank_table` or for a pandas Series of flags.
        ids: from `rank_table`, the name of each row of the tensors.
    """

    score: Tensor
    order: Tensor
    rank: Tensor
    proba: Tensor | None
    heldout: Recovery | None
    graph: Graph
    positives: Tensor
    negatives: Tensor
    fitted: Ranked
    backend: str
    table: Any = None
    ids: Any = None
    notes: tuple[str, ...] = ()

    @property
    def sources(self) -> dict[str, float]:
        """The sources of evidence that ran, and how far each lowered the held-out log-loss of those before it."""
        return {name: gain for name, gain in self.fitted.record.gains.items() if name != "class shares"}

    def explain(self, node: Any, top: int | None = 10) -> Explanation:
        """What lifts `node` above a typical one: the sources, and the `top` known nodes or all."""
        return self.explain_each([node], top)[0]

    def explain_each(self, nodes: Iterable[Any], top: int | None = 10) -> list[Explanation]:
        """`explain` for many nodes, in far less time than one by one."""
        return self.explain_rows(rows_of(nodes, self.ids, len(self.score)), top)

    @plain_settings
    def explain_rows(self, rows: np.ndarray, top: int | None) -> list[Explanation]:
        record = self.fitted.record
        listed = self.rank[rows].cpu().numpy() > 0
        margins = rows[listed], np.tile([-1.0, 1.0], (int(listed.sum()), 1))
        measured_from = self.fitted.typical, record.problem.background
        found = iter(explain_rows(record.fit, record.route, record.energy, *margins, top, *measured_from))
        explanations = [next(found) if inside else Explanation([], {"given": 1.0}) for inside in listed]
        return with_names(explanations, self.ids, ("negative", "positive"))

    def first_rows(self, count: int | None) -> "Ranking":
        """Without the nodes of other types, which come last."""
        proba = None if self.proba is None else self.proba[:count]
        return replace(self, score=self.score[:count], rank=self.rank[:count], proba=proba)

    def __repr__(self) -> str:
        known = [count_of(len(self.positives), "known positive"), count_of(len(self.negatives), "known negative")]
        lines = [("graph", describe_graph(self.graph)), ("evidence", ", ".join(known[: 1 + bool(len(self.negatives))]))]
        lines.append(("listed", count_of(len(self.order), "node")))
        if (heldout := self.heldout) is None:
            lines.append(("held out", "none: too few positives to test on, so the list's worth is unknown"))
        else:
            tops = heldout.lengths[::2][:4]
            found = ", ".join(f"{heldout.recall(top):.0%} in the top {top:,}" for top in tops)
            gains = ", ".join(f"{name} {gain:+.3f}" for name, gain in self.sources.items() if not math.isnan(gain))
            lines.append(
                ("held out", f"of {count_of(heldout.count, 'hidden positive')}, {found}; AUC {heldout.auc:.2f}")
            )
            if self.proba is not None:
                lines.append(
                    ("precision", ", ".join(f"{heldout.precision(top):.0%} of the top {top:,}" for top in tops))
                )
            lines.append(("sources", f"each lowers the log-loss by: {gains}"))
            if not heldout.signal:
                lines.append(("warning", "hidden positives did not come clearly higher than chance would put them"))
        return layout(self.graph, self.backend, lines, self.notes)


def ranking_of(problem: Problem, share: float | None) -> Ranking:
    nodes, labels = problem.trusted.on(problem.graph.device)
    listed = problem.unlabelled.nonzero()[:, 0]
    positives, negatives = nodes[labels == 1], nodes[labels == 0]
    if not len(listed):
        raise ValueError("every node is known already, so there is nothing to rank")
    remaining = None if share is None else share * (len(listed) + len(nodes)) - len(positives)
    if remaining is not None and not 0 < remaining < len(listed):
        low, high = (count / (len(listed) + len(nodes)) for count in (len(positives), len(positives) + len(listed)))
        raise ValueError(f"share is {share}, but the known nodes put it between {low:.3g} and {high:.3g}")
    fitted = fit_positives(problem)
    scores, order = fitted.score[listed].sort(descending=True, stable=True)
    order, score = listed[order], torch.full_like(fitted.score, -math.inf).index_fill_(0, positives, math.inf)
    score[order], rank = scores, torch.zeros_like(score, dtype=torch.int64)
    rank[order] = torch.arange(1, len(order) + 1, device=order.device)
    falling, proba, heldout = scores.cpu().double().numpy(), None, None
    if len(fitted.held_nodes):
        heldout = Recovery(fitted.held_nodes, fitted.held_places, len(falling), remaining)
    if remaining is not None:
        step = len(order) // 20_000 + 1
        held_scores = falling.take(fitted.held_places - 1, mode="clip")
        slope, offset = logistic_for(falling[step // 2 :: step], held_scores, remaining / len(order))
        proba = (slope * score + offset).sigmoid_()
    return Ranking(score, order, rank, proba, heldout, problem.graph, positives, negatives, fitted, problem.backend)

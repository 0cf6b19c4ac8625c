"""What `rank` returns."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.positives.pipeline import Ranked, fit_positives, source_gains
from wmp_torch.fit.positives.places import curve_for, matched_auc, places_of, ties_among
from wmp_torch.fit.positives.recall import Trial
from wmp_torch.fit.problem import Problem
from wmp_torch.graph import Graph
from wmp_torch.inputs.call import Call
from wmp_torch.inputs.known import count_listed
from wmp_torch.native import memory
from wmp_torch.native.settings import plain_settings
from wmp_torch.result.explain import Explanation, as_shares, strongest
from wmp_torch.result.intervals import round_tops
from wmp_torch.result.known_nearby import known_parts
from wmp_torch.result.named_rows import rows_of, with_names
from wmp_torch.result.naming import Names
from wmp_torch.result.reasons import Reasons
from wmp_torch.result.recovery import Recovery
from wmp_torch.result.summary import count_of, describe_graph, layout
from wmp_torch.result.telling import Comparison

# So many of the list's first nodes, beside the known positives, show what it favours.
_FAVOURED = 50


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """Every node's likeness to the known positives. Print it for a summary.

    Attributes:
        score: [n] float32, the log-odds against a typical unlabelled node. It is +inf at known positives, and −inf at
            known negatives and at nodes of other types.
        order: the nodes of the list, the likeliest first. Known nodes are not in it.
        proba: [n] float32 if the share of positives was given, and else None.
        remaining: how many positives the list holds, if their share was given.
        table: the list under the user's ids, sorted by rank, from `rank_table` or for a pandas Series of flags.
        ids: from `rank_table`, the name of each row of the tensors.
    """

    score: Tensor
    order: Tensor
    proba: Tensor | None
    problem: Problem
    fitted: Ranked
    remaining: float | None
    table: Any = None
    ids: Any = None
    notes: tuple[str, ...] = ()

    @cached_property
    def rank(self) -> Tensor:
        """[n] int64, each node's place in the list from 1, or 0 if it is not in it."""
        places = torch.arange(1, len(self.order) + 1, device=self.order.device)
        return self.order.new_zeros(len(self.score)).scatter_(0, self.order, places)

    @property
    def graph(self) -> Graph:
        return self.problem.graph

    @property
    def positives(self) -> Tensor:
        return self.fitted.known.positives

    @property
    def negatives(self) -> Tensor:
        return self.fitted.known.negatives

    @cached_property
    @plain_settings
    def heldout(self) -> Recovery | None:
        """How the positives were recovered when they were hidden; None if there is only one."""
        known = self.fitted.known
        if len(known.positives) < 2:
            return None
        if (ties := self.fitted.ties) is None:
            ties = ties_among(self.score.index_select(0, self.order).cpu().numpy(), self.fitted.held.cpu().numpy())
        auc = matched_auc(known, known.band.index_select(0, self.order).cpu().numpy(), ties)
        trial = Trial(places_of(ties), len(self.order), len(known.negatives), self.fitted.selection, self.remaining)
        return Recovery(known.positives.cpu().numpy(), trial, auc)

    @cached_property
    @plain_settings
    def sources(self) -> dict[str, float]:
        """The sources of evidence that ran, and how far each lowered the held-out log-loss of those before it."""
        return source_gains(self.problem, self.fitted)

    def explain(self, node: Any, top: int | None = 10) -> Explanation:
        """What lifts `node` above a typical one: the sources, and the `top` known nodes or all."""
        return self.explain_each([node], top)[0]

    def explain_each(self, nodes: Iterable[Any], top: int | None = 10) -> list[Explanation]:
        """`explain` for many nodes, in far less time than one by one."""
        return self.explain_rows(rows_of(nodes, self.ids, len(self.score)), top)

    @plain_settings
    def explain_rows(self, rows: np.ndarray, top: int | None) -> list[Explanation]:
        listed = self.rank[rows].cpu().numpy() > 0
        found = iter(self._explain_listed(rows[listed], top))
        explanations = [next(found) if inside else Explanation([], {"given": 1.0}) for inside in listed]
        return with_names(explanations, self.ids, ("negative", "positive"))

    def _explain_listed(self, rows: np.ndarray, top: int | None) -> list[Explanation]:
        known = self.fitted.known
        comparison = Comparison.of(rows, torch.cat([known.positives, self.order[:_FAVOURED]]), self.order)
        parts = np.stack(
            [(part[rows] - part[comparison.others].median()).cpu().numpy() for part in self.fitted.parts.values()], 1
        )
        shares = as_shares(list(self.fitted.parts), parts.astype(np.float64))
        explanations = [
            Explanation(strongest(*nearby, top), sources)
            for nearby, sources in zip(known_parts(self.graph, known, rows), shares, strict=True)
        ]
        names = Names(self.graph, self.ids)
        reasons = Reasons(names, self.problem.x, self.problem.backend, classes=None)
        reasons.add_to(explanations, comparison)
        return explanations

    def as_asked(self, call: Call, index: Any) -> "Ranking":
        """With the rows and notes of the `call`, and a table under any `index`."""
        ranking = replace(self if call.rows is None else self.first_rows(call.rows), notes=call.notes)
        if index is None:
            return ranking
        from wmp_torch.result.table import with_list

        return with_list(ranking, index)

    def first_rows(self, count: int) -> "Ranking":
        """Without the nodes of other types, which come last."""
        proba = None if self.proba is None else self.proba[:count]
        return replace(self, score=self.score[:count], proba=proba)

    def __repr__(self) -> str:
        known = [count_of(len(self.positives), "known positive"), count_of(len(self.negatives), "known negative")]
        lines = [("graph", describe_graph(self.graph)), ("evidence", ", ".join(known[: 1 + bool(len(self.negatives))]))]
        lines.append(("listed", count_of(len(self.order), "node")))
        if (heldout := self.heldout) is None:
            lines.append(("held out", "none: too few positives to test on, so the list's worth is unknown"))
        else:
            lines += _held_out_lines(heldout)
            gains = ", ".join(f"{name} {gain:+.3f}" for name, gain in self.sources.items())
            lines.append(("sources", f"each lowers the log-loss by: {gains}"))
        return layout(self.graph, self.problem.backend, lines, self.notes)


def _held_out_lines(heldout: Recovery) -> list[tuple[str, str]]:
    tops = heldout.lengths[::2][:3]
    hidden = count_of(heldout.count, "hidden positive")
    lines = [
        ("held out", f"{hidden}, AUC {heldout.auc:.2f}; a range holds the truth nine times in ten"),
        ("recall", ", ".join(f"{heldout.recall_interval(top)} in the top {top:,}" for top in tops)),
    ]
    if heldout.remaining is not None:
        lines.append(("precision", ", ".join(f"{heldout.precision_interval(top)} of the top {top:,}" for top in tops)))
    if heldout.unlike:
        lines.append(("note", f"the known positives say little of the others, as {heldout.unlike}"))
    if not heldout.signal:
        lines.append(("warning", "hidden positives did not come clearly higher than other nodes with as many links"))
    return lines


def ranking_of(problem: Problem, weights: Tensor | None, share: float | None) -> Ranking:
    listed = count_listed(problem)
    remaining = None if share is None else _remaining(problem, listed, share)
    [ranking] = rank_each([problem], weights)
    if remaining is None:
        return ranking
    ranking = replace(ranking, remaining=remaining)
    return replace(ranking, proba=_probabilities(ranking, remaining))


def rank_each(problems: Sequence[Problem], weights: Tensor | None = None) -> Iterator[Ranking]:
    """For `problems` that differ only in their known nodes."""
    lists = chain.from_iterable(map(_with_orders, fit_positives(problems, weights)))
    for problem, (fitted, order) in zip(problems, lists, strict=True):
        typical = fitted.score[order[len(order) // 2, None]]
        fitted.held.sub_(typical)
        score = fitted.score.sub_(typical).index_fill_(0, fitted.known.positives, math.inf)
        yield Ranking(score, order, proba=None, problem=problem, fitted=fitted, remaining=None)


def _with_orders(batch: list[Ranked]) -> Iterator[tuple[Ranked, Tensor]]:
    """Nodes that are not listed get a score of −inf."""
    scores = torch.stack([fitted.score.masked_fill_(~fitted.known.listed, -math.inf) for fitted in batch])
    for fitted, order in zip(batch, _falling_order(scores), strict=True):
        yield fitted, order[: fitted.known.listed_count]


def _falling_order(scores: Tensor) -> Tensor:
    """In each row. One integer holds a score's bits and its node, and those sort several times faster."""
    bits = scores.view(torch.int32)
    falling = (bits >> 31).bitwise_and_(0x7FFFFFFF).bitwise_xor_(bits).bitwise_not_()
    keys = memory.empty(tuple(bits.shape), torch.int64, bits.device).copy_(falling)
    keys.bitwise_left_shift_(32).add_(torch.arange(bits.shape[1], device=bits.device))
    if keys.is_cpu:
        keys.numpy().sort()
    else:
        keys = keys.sort().values
    return keys.bitwise_and_(0xFFFFFFFF)


def _remaining(problem: Problem, listed: int, share: float) -> float:
    positives = int(problem.trusted.labels.sum())
    total = listed + len(problem.trusted.nodes)
    if not 0 < (remaining := share * total - positives) < listed:
        between = f"between {positives / total:.3g} and {(positives + listed) / total:.3g}"
        raise ValueError(f"share is {share}, but the known nodes put it {between}")
    return remaining


def _probabilities(ranking: Ranking, remaining: float) -> Tensor:
    """They add up to the recall that is expected of each length of list, as nearly as a logistic curve can."""
    falling = ranking.score[ranking.order].cpu().double().numpy()
    heldout = ranking.heldout
    recalls = {} if heldout is None else {top: heldout.recall_interval(top) for top in round_tops(len(falling))}
    ceiling, slope, offset = curve_for(falling, remaining, recalls)
    return (slope * ranking.score + offset).sigmoid_().mul_(ceiling).index_fill_(0, ranking.positives, 1)

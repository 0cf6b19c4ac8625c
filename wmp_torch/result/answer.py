"""What `classify` returns."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from wmp_torch.blockmodel import BlockModel
from wmp_torch.fit.answers import Answers
from wmp_torch.fit.conformal import check_coverage, threshold_for
from wmp_torch.fit.cross_validation import cross_validate
from wmp_torch.fit.metrics import Heldout
from wmp_torch.fit.novelty import novelty_of
from wmp_torch.fit.record import Record
from wmp_torch.graph import Graph
from wmp_torch.inputs.call import Call
from wmp_torch.native.settings import plain_settings
from wmp_torch.result.explain import Explanation, Influence, explain_rows
from wmp_torch.result.named_rows import rows_of, with_names
from wmp_torch.result.naming import Names
from wmp_torch.result.reasons import Reasons
from wmp_torch.result.suggest import suggestions
from wmp_torch.result.summary import summarise
from wmp_torch.result.telling import Comparison

if TYPE_CHECKING:
    from wmp_torch.reuse import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A class and probabilities for every node. Print it for a summary.

    Attributes:
        pred: [n] int64, the likeliest class. Trusted labels come back unchanged.
        proba: [n, k] float32, calibrated on held-out labels unless both model and depth were given.
        given: [n] bool, the nodes whose trusted label was given.
        reached: [n] bool. Where it is False no evidence arrived, and `proba` is the class shares.
        graph: the prepared graph, which further calls can use.
        nodes: from `distributed.classify`, the ids of this rank's rows.
        table: the predictions as a data frame, from `classify_table` or for labels that are names or a pandas Series.
        ids, classes: from `classify_table` or for named classes, the name of each row and each column of `proba`.
        notes: further lines of the summary.
        applied: the fit that gave it, if it came from `Fit.apply`.
    """

    pred: Tensor
    proba: Tensor
    given: Tensor
    reached: Tensor
    graph: Graph
    record: Record
    nodes: Tensor | None = None
    table: Any = None
    ids: Any = None
    classes: Any = None
    notes: tuple[str, ...] = ()
    applied: "Fit | None" = None

    @classmethod
    def of(cls, answers: Answers) -> "Result":
        record = answers.record
        return cls(answers.pred, answers.proba, answers.given, record.reached, record.problem.graph, record)

    def as_asked(self, call: Call) -> "Result":
        """With the rows, names and notes of the `call`."""
        result = self if call.rows is None else self.first_rows(call.rows)
        if call.notes:
            result = replace(result, notes=call.notes)
        if call.index is None and call.classes is None:
            return result
        from wmp_torch.result.table import with_predictions

        return with_predictions(result, call.index, call.classes)

    @property
    def energy(self) -> Tensor:
        """[n], of the leading flow: small where evidence is strong, and infinite where none arrived."""
        return self.record.energy[: len(self.pred)]

    @property
    def model(self) -> BlockModel:
        """As given or fitted."""
        return self.record.model

    @property
    def depth(self) -> int:
        """Of the leading flow, as given or fitted."""
        return self.record.flow.depth

    @property
    def heldout(self) -> Heldout | None:
        """Scores on held-out labels; None if none could be held out, or nothing was fitted."""
        return self.record.heldout

    @property
    def delta(self) -> float | None:
        """The strength δ of noisy labels, as given or fitted."""
        return self.record.delta

    @property
    def sources(self) -> dict[str, float]:
        """The sources of evidence that ran, and how far each lowered the held-out log-loss of those before it."""
        return dict(self.record.gains)

    @cached_property
    def fit(self) -> "Fit":
        """What was learned, without the graph: to `save`, or to `apply` to other nodes."""
        from wmp_torch.reuse import Fit

        self._require_whole("fit")
        return self.applied or Fit.of(self.record, self.classes)

    @plain_settings
    def sets(self, coverage: float = 0.9) -> Tensor:
        """[n, k] bool, for each node the classes among which is the true one, for a share `coverage` of the nodes.

        A set that holds one class is an answer, and any other abstains. A trusted label is alone in its set.
        """
        check_coverage(coverage)
        threshold = 0.0
        if (heldout := self.heldout) is not None:
            own = heldout.proba.gather(1, heldout.labels[:, None])[:, 0]
            threshold = threshold_for(own.numpy(), heldout.weight.numpy(), coverage)
        return self.proba >= torch.where(self.given, 1.0, threshold)[:, None]

    @property
    def novelty(self) -> Tensor:
        """[n] from 0 to 1: how unlike every labelled node a node is, as a quantile among held-out labels."""
        self._require_whole("novelty")
        return self._novelty[: len(self.pred)]

    @cached_property
    @plain_settings
    def _novelty(self) -> Tensor:
        with torch.no_grad():
            return novelty_of(self.record)

    @plain_settings
    def audit(self) -> Any:
        """A data frame of every given label, each judged without itself, the least believable first.

        Its columns are node, label, the label's probability, and the likeliest class. It takes several fits.
        """
        from wmp_torch.result.table import audit_table

        self._require_whole("audit")
        return audit_table(self.record.problem.labelled, self.cross_validated, self.ids, self.classes)

    @cached_property
    @plain_settings
    def cross_validated(self) -> np.ndarray:
        """[labels, k], for trusted and validation labels by rising row: probabilities from fits that never saw each."""
        self.record.fresh_context()
        with torch.no_grad():
            return cross_validate(self.record.problem)

    def explain(self, node: Any, top: int | None = 10) -> Explanation:
        """What decided between the two likeliest classes of `node`: the sources, and the `top` labels or all.

        Results that have `ids` take and give the user's own ids.
        """
        return self.explain_each([node], top)[0]

    def explain_each(self, nodes: Iterable[Any], top: int | None = 10) -> list[Explanation]:
        """`explain` for many nodes, in far less time than one by one."""
        return self.explain_rows(rows_of(nodes, self.ids, len(self.pred)), top)

    @plain_settings
    def explain_rows(self, rows: np.ndarray, top: int | None, label: int | None = None) -> list[Explanation]:
        """For the predicted class, or for `label`, against the likeliest other."""
        self._require_whole("explain")
        route = self.record.route
        pred, proba, given, reached = (
            part[rows].cpu().numpy() for part in (self.pred, self.proba, self.given, self.reached)
        )
        classes = np.array(route.classes or range(proba.shape[1]))
        first = classes == (pred if label is None else np.full_like(pred, label))[:, None]
        contrasts = first - np.eye(len(classes))[np.where(first, -1, proba[:, classes]).argmax(1)]
        fitted = reached & ~given & first.any(1)
        by_fit = explain_rows(self.record.fit, route, self.record.energy, rows[fitted], contrasts[fitted], top)
        self._add_reasons(by_fit, rows[fitted], classes[first[fitted].argmax(1)])
        found = iter(by_fit)
        explanations = [
            next(found)
            if is_fitted
            else Explanation([Influence(row, own_label, 1.0)], {"given": 1.0})
            if own
            else Explanation([], {"class shares": 1.0})
            for row, own_label, own, is_fitted in zip(rows.tolist(), pred.tolist(), given, fitted, strict=True)
        ]
        return with_names(explanations, self.ids, self.classes)

    def _add_reasons(self, explanations: list[Explanation], rows: np.ndarray, labels: np.ndarray) -> None:
        """A node is compared with those that were given its label, or were found to have it."""
        problem = self.record.problem
        classes = self.classes or range(self.proba.shape[1])
        names = Names(problem.graph, self.ids)
        reasons = Reasons(names, problem.x, problem.backend, classes)
        answered = self.reached | self.given
        for label in np.unique(labels).tolist():
            places = np.flatnonzero(labels == label)
            members, others = ((answered & side).nonzero()[:, 0] for side in (self.pred == label, self.pred != label))
            reasons.add_to([explanations[place] for place in places], Comparison.of(rows[places], members, others))

    def suggest(self, count: int) -> Any:
        """The `count` nodes whose labels would help most, spread over the graph, the best first.

        They come as a tensor of rows, or as a list of the user's own ids where the result has `ids`.
        """
        rows = self.suggest_rows(count)
        return rows if self.ids is None else self.ids[rows.tolist()].tolist()

    @plain_settings
    def suggest_rows(self, count: int) -> Tensor:
        if (count := operator.index(count)) < 0:
            raise ValueError(f"count must not be negative, got {count}")
        self._require_whole("suggest")
        return suggestions(
            self.record.scorer.work.graph, self.proba, self.record.energy, self.record.problem.unlabelled, count
        )

    def first_rows(self, count: int) -> "Result":
        """Without the nodes of other types, which come last."""
        return replace(self, **{name: getattr(self, name)[:count] for name in ("pred", "proba", "given", "reached")})

    def _require_whole(self, method: str) -> None:
        if self.graph.num_nodes != self.graph.all_nodes:
            raise ValueError(f"{method} needs the whole graph on one device, and this result is one rank's part")

    @plain_settings
    def __repr__(self) -> str:
        return summarise(self.graph, self.record, self.classes, self.notes)

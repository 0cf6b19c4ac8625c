"""What `classify` returns with `multilabel=True`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from wmp_torch.fit.multilabel.answers import answer_targets
from wmp_torch.fit.multilabel.metrics import HeldCases, MultilabelHeldout, score_targets
from wmp_torch.fit.problem import Problem
from wmp_torch.graph import Graph
from wmp_torch.inputs.messages import listing
from wmp_torch.inputs.targets import TargetsCall
from wmp_torch.native.settings import plain_settings
from wmp_torch.result.summary import count_of, describe_graph, extremes, layout


@dataclass(frozen=True, eq=False, repr=False)
class MultilabelResult:
    """Each node's probability of each target. Print it for a summary.

    Attributes:
        pred: [n, targets] bool, where `proba` is above a half.
        proba: [n, targets] float32, calibrated on held-out labels. Trusted labels come back as 0 and 1.
        given: [n, targets] bool, the trusted labels that were given.
        reached: [n] bool. Where it is False no evidence arrived, and `proba` is the targets' shares.
        targets: the name of each column, from a data frame or from `classify_table`, and else its number.
        table: the predictions as a data frame, from `classify_table` or for a data frame of labels.
        ids: from `classify_table`, the name of each row.
        notes: further lines of the summary.
    """

    pred: Tensor
    proba: Tensor
    given: Tensor
    reached: Tensor
    targets: list[Any]
    problem: Problem
    held: HeldCases | None
    notes: tuple[str, ...] = ()
    table: Any = None
    ids: Any = None

    @property
    def graph(self) -> Graph:
        """The prepared graph, which further calls can use."""
        return self.problem.graph

    @cached_property
    @plain_settings
    def heldout(self) -> MultilabelHeldout | None:
        """Scores on held-out labels, as means and by target; None if no target has such labels of both kinds."""
        return None if self.held is None else score_targets(self.held)

    def first_rows(self, count: int | None) -> "MultilabelResult":
        """Without the nodes of other types, which come last."""
        return replace(self, **{name: getattr(self, name)[:count] for name in ("pred", "proba", "given", "reached")})

    @plain_settings
    def __repr__(self) -> str:
        evidence = [count_of(len(self.problem.trusted.nodes), "labelled node")]
        if validated := len(self.problem.validation.nodes):
            evidence.append(count_of(validated, "validation node"))
        unreached = int((~self.reached & self.problem.inferred[: len(self.reached)]).sum())
        lines = [
            ("graph", describe_graph(self.graph)),
            ("evidence", f"{', '.join(evidence)}; {count_of(len(self.targets), 'target')}"),
            *_held_out_lines(self.heldout, self.targets),
            ("unreached", count_of(unreached, "node") + (", left at the targets' shares" if unreached else "")),
        ]
        return layout(self.graph, self.problem.backend, lines, self.notes)


def solve_targets(asked: TargetsCall) -> MultilabelResult:
    call, trusted, validation = asked
    with torch.no_grad():
        proba, given, reached, held = answer_targets(call.problem, trusted, validation)
    targets = call.classes or list(range(trusted.targets))
    notes = [*call.notes, *_unfitted(targets, trusted.positives.tolist(), trusted.known.tolist())]
    if not call.problem.inferred.any() and trusted.is_known.all():
        notes.append("every label was given, so none is predicted: mark unknown ones with NaN, or pass a mask")
    result = MultilabelResult(proba > 0.5, proba, given, reached, targets, call.problem, held, tuple(notes))
    result = result.first_rows(call.rows)
    if call.index is None:
        return result
    from wmp_torch.result.table import with_targets

    return with_targets(result, call.index)


def _unfitted(targets: Sequence[Any], positives: list[float], known: list[float]) -> list[str]:
    lacking: dict[str, list[str]] = {}
    for name, found, count in zip(targets, positives, known, strict=True):
        if found in (0, count):
            kind = "label" if not count else "negative label" if found else "positive label"
            lacking.setdefault(kind, []).append(str(name))
    return [
        f"no {kind} for {count_of(len(names), 'target')}, so every node gets its share: {listing(names)}"
        for kind, names in lacking.items()
    ]


def _held_out_lines(heldout: MultilabelHeldout | None, targets: Sequence[Any]) -> list[tuple[str, str]]:
    if heldout is None:
        return [("held out", "none: no target has labels of both kinds to test on, so the accuracy is unknown")]
    auc = heldout.by_target.auc
    scored = int(auc.isfinite().sum())
    losses = f"log-loss {heldout.log_loss:.3f} (shares alone {heldout.baseline_log_loss:.3f})"
    lines = [("held out", f"AUC {heldout.auc:.2f}, {losses}, as means of {count_of(scored, 'target')}")]
    lines += extremes(targets, auc.tolist())
    if clear := int(heldout.by_target.signal.sum()):
        lines.append(("signal", f"{clear:,} of {scored:,} are predicted clearly better than by their shares"))
    else:
        lines.append(("warning", "no target is predicted clearly better than by its share"))
    return lines

"""What a fit has learned, applied to another problem. The sources run as they did, and nothing is fitted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.blockmodel import BlockModel
from wmp_torch.fit.answers import Answers, by_blends, with_labels
from wmp_torch.fit.assessment import contradiction
from wmp_torch.fit.blend import Blend
from wmp_torch.fit.context import prepare
from wmp_torch.fit.estimates.class_shares import normalised
from wmp_torch.fit.keeping import FALLBACKS, Baseline, evidence_density, fallback_shares
from wmp_torch.fit.learned import Learned
from wmp_torch.fit.metrics import Heldout, score_heldout
from wmp_torch.fit.pipeline import Fitted, remote_blends
from wmp_torch.fit.problem import Problem
from wmp_torch.fit.profile import GOLDEN
from wmp_torch.fit.record import Record, on_demand
from wmp_torch.fit.remote import LINKED, RemoteBlends, has_remote_blends
from wmp_torch.fit.scoring import Scorer
from wmp_torch.fit.sources import SOURCES
from wmp_torch.fit.weighing import consult

# A blend holds for labels down to this share of the density, and of each class's part, that it was fitted at.
_THINNEST = 0.5


class Supply(NamedTuple):
    """New labels beside the fit's. Both are 1 where the blend holds.

    Attributes:
        plenty: their density, over the least that will do.
        balance: the share of the classes that has its part of them.
    """

    plenty: float
    balance: float

    @classmethod
    def of(cls, density: np.ndarray, baseline: Baseline) -> "Supply":
        expected = normalised(baseline.density)
        found = density / max(density.sum(), 1e-30)
        lacking = (_THINNEST * expected - found).clip(min=0) / (_THINNEST * expected).clip(min=1e-30)
        plenty = min(density.sum() / baseline.density.sum() / _THINNEST, 1)
        return cls(float(plenty), 1 - float(lacking @ baseline.shares))


def apply_learned(problem: Problem, values: dict[str, Any]) -> Answers:
    """`values` come from `keeping.complete`."""
    learned = Learned(values, is_final=True)
    absent = learned["absent classes"]
    context = prepare(problem if absent is None else absent.narrowed(problem), learned)
    size = context.plan.size
    if size.labels + size.guesses:
        sources, degrees = consult(context, SOURCES)
        blend = learned["blend"]
    else:
        sources, degrees = consult(context, {"class shares": SOURCES["class shares"]})
        blend = Blend(np.ones(1), np.zeros(size.classes))
    scorer = Scorer(context.work, sources, blend, size.span)
    fitted = Fitted(context, scorer, None, degrees, remote_blends(context, sources))
    record = Applied.of(problem, fitted, absent)
    pred, proba = by_blends(record)
    if record.distrust is not None:
        _lean_on_fallback(fitted, record.distrust, pred, proba)
    answers = with_labels(record, pred, proba)
    return answers._replace(record=replace(record, proba=answers.proba))


def _lean_on_fallback(fitted: Fitted, distrust: Tensor, pred: Tensor, proba: Tensor) -> None:
    """In place, move each node's log-probabilities by its `distrust` towards those that need no label."""
    context = fitted.context
    rows = distrust.nonzero()[:, 0]
    if has_remote_blends(context):
        fallback = RemoteBlends(context, fitted.scorer.sources).make(LINKED)[0](rows, len(rows))
    else:
        fallback = context.work.tensor(context.shares.nodes, proba.dtype).log()
    logits = proba[rows].clamp_(min=1e-30).log_().lerp_(fallback, distrust[rows, None])
    pred[rows] = logits.argmax(1)
    proba[rows] = logits.softmax(1)


@dataclass(frozen=True, eq=False)
class Applied(Record):
    """The held-out labels are the fit's. `proba` is the answer, once there is one."""

    proba: Tensor | None = None

    @property
    def baseline(self) -> Baseline:
        return self.fit.context.work.learned["baseline"]

    @cached_property
    def supply(self) -> Supply:
        if not self.problem.is_calibrated:
            return Supply(plenty=1.0, balance=1.0)
        return Supply.of(evidence_density(self.fit.context, self.fit.scored_count()), self.baseline)

    @on_demand
    def distrust(self) -> Tensor | None:
        """[n], from 0 to 1. Under thin labels the main blend holds only near them, and under lopsided ones nowhere."""
        plenty, balance = self.supply
        if plenty == balance == 1 or not self.flow.depth:
            return None
        nearness = self.energy.reciprocal() / max(self.baseline.conductance, 1e-30)
        trust = balance**2 * (1 - (1 - plenty**0.5) / (1 + nearness))
        return (1 - trust) * (self.fit.reached_by_flows() & self.problem.inferred)

    @on_demand
    def model(self) -> BlockModel:
        return self.baseline.model

    @on_demand
    def gains(self) -> dict[str, float]:
        return self.baseline.gains if self.flow.depth else {}

    @on_demand
    def heldout(self) -> Heldout | None:
        heldout = self.baseline.heldout
        if heldout is None:
            return None
        shares = fallback_shares(self, self.distrust)
        before = self.baseline.fallback_shares
        more = np.array([max(shares[kind] - before[kind], 0) for kind in FALLBACKS])
        if more.any():
            heldout = self._scored_by_fallbacks(heldout, more / max(1 - sum(before.values()), more.sum()))
        assert self.proba is not None
        stated = self.proba.amax(1)[self.problem.inferred]
        if heldout.unlike is None and len(stated):
            return replace(heldout, unlike=contradiction(heldout, float(stated.mean())))
        return heldout

    def _scored_by_fallbacks(self, heldout: Heldout, shares: np.ndarray) -> Heldout:
        """With these `shares` of its labels, spread evenly, scored by each of the `FALLBACKS`."""
        proba = heldout.proba.clone()
        order = np.argsort(np.arange(heldout.count) * GOLDEN % 1)
        stops = (shares.cumsum() * heldout.count).round().astype(int)
        for kind, places in zip(FALLBACKS, np.split(order, stops), strict=False):
            if len(places):
                proba[places] = self._widened(self.baseline.fallback_proba[kind][places])
        nodes, labels, weight = (part.numpy() for part in (heldout.nodes, heldout.labels, heldout.weight))
        found = score_heldout(nodes, labels, proba.numpy(), self._widened(self.baseline.shares).numpy(), weight)
        return replace(found, unlike=heldout.unlike)

    def _widened(self, proba: np.ndarray) -> Tensor:
        present = torch.from_numpy(proba).float()
        return present if self.absent is None else self.absent.widened(present, 0)

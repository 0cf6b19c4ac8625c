"""A finished fit. What only some readers want is worked out when it is first asked for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from wmp_torch.blockmodel import BlockModel
from wmp_torch.fit.absent_classes import Absent
from wmp_torch.fit.assessment import assess, graph_shares, source_gains
from wmp_torch.fit.columns.fingerprints import fingerprints
from wmp_torch.fit.context import Context
from wmp_torch.fit.metrics import Heldout
from wmp_torch.fit.pipeline import Fitted
from wmp_torch.fit.plan import Size
from wmp_torch.fit.problem import Problem
from wmp_torch.fit.scoring import Scorer
from wmp_torch.fit.terms import Flow, Route
from wmp_torch.native.settings import plain_settings

_MARKED_ROWS = 256


def on_demand[Value](method: Callable[[Any], Value]) -> "cached_property[Value]":
    """Under the settings of the call itself, whatever the reader's are."""

    @wraps(method)
    @plain_settings
    def in_settings(record: "Record") -> Value:
        with torch.no_grad():
            return method(record)

    return cached_property(in_settings)


def _marks_of(problem: Problem) -> Tensor | None:
    """The fingerprints of some dense rows."""
    if problem.x is None or problem.x.values.is_sparse:
        return None
    values = problem.x.values
    return fingerprints(values[:: len(values) // _MARKED_ROWS + 1])


@dataclass(frozen=True, eq=False)
class Record:
    """Counts are over all ranks.

    Attributes:
        problem: as it was given.
        absent: the classes that were left out of the `fit`.
        reached: [n] bool.
        marks: of the features, which are the caller's own and may be changed after the call.
    """

    problem: Problem
    fit: Fitted
    absent: Absent | None
    reached: Tensor
    marks: Tensor | None

    @classmethod
    def of(cls, problem: Problem, fit: Fitted, absent: Absent | None = None) -> Self:
        # A new context has none of the columns that were made for the learners.
        return cls(problem, fit._replace(context=replace(fit.context)), absent, fit.reached(), _marks_of(problem))

    def fresh_context(self) -> Context:
        """In which the columns are made again, and are not kept."""
        marks = _marks_of(self.problem)
        if marks is not None and self.marks is not None and not torch.equal(marks, self.marks):
            raise ValueError("x was changed in place after the call, and is needed as it was: call again")
        return replace(self.fit.context)

    @property
    def size(self) -> Size:
        return self.fit.context.plan.size

    @property
    def scorer(self) -> Scorer:
        return self.fit.scorer

    @property
    def given(self) -> frozenset[str]:
        """The settings that were not fitted."""
        return frozenset(name for name in ("model", "depth", "delta") if getattr(self.problem, name) is not None)

    @property
    def delta(self) -> float | None:
        guesses = self.fit.context.guesses
        return self.problem.delta if guesses is None or guesses.soft else guesses.noise.delta

    @on_demand
    def flow(self) -> Flow:
        return self.fit.leading_flow()

    @on_demand
    def energy(self) -> Tensor:
        return self.flow.energy()

    @on_demand
    def route(self) -> Route:
        route = self.flow.route(self.fit.context)
        return route if self.absent is None else route._replace(classes=self.absent.present.tolist())

    @on_demand
    def heldout(self) -> Heldout | None:
        heldout = assess(self.fit)
        return heldout if heldout is None or self.absent is None else self.absent.heldout(heldout)

    @on_demand
    def gains(self) -> dict[str, float]:
        return source_gains(self.fit)

    @on_demand
    def unreached(self) -> int:
        return self.fit.scored_count() - int(self.fit.context.work.host_total(self.reached.count_nonzero()))

    @property
    def remote(self) -> int:
        """How many nodes were scored though no flow reached them."""
        return sum(remote.size for remote in self.fit.remote)

    @on_demand
    def model(self) -> BlockModel:
        if self.problem.model is not None:
            return self.problem.model
        spectrum = self.fit.context.block_model.spectrum
        shares = torch.from_numpy(graph_shares(self.fit))
        if self.absent is not None:
            spectrum = self.absent.spectrum(spectrum)
            shares = self.absent.proba(shares)
        sizes = np.diff((shares.numpy().cumsum() * self.size.nodes).round(), prepend=0)
        return BlockModel.from_spectrum(spectrum, sizes, self.size.arcs / self.size.nodes)

    def settle(self) -> None:
        """Work out now, while all ranks are here, what needs them all. Then one rank can print alone."""
        for name in ("model", "heldout", "unreached"):
            getattr(self, name)

"""What a source of evidence gives back: class scores, called terms, that the blend gives one weight each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.engine import Evidence
from wmp_torch.fit.context import Context
from wmp_torch.fit.workspace import Request
from wmp_torch.graph import Graph

Rows = slice | Tensor


class Scores(Protocol):
    """A source's terms at any node. Unlike a closure, it can be pickled with the result that keeps it."""

    def add_to(self, scores: Tensor, weights: np.ndarray, rows: Rows) -> None:
        """Add the terms of some `rows`, times their `weights`, to the top left of `scores` [padded rows, span]."""


class Tables(NamedTuple):
    """One term for each table [n, k]."""

    tables: Sequence[Tensor]

    def add_to(self, scores: Tensor, weights: np.ndarray, rows: Rows) -> None:
        for table, weight in zip(self.tables, weights.tolist(), strict=True):
            part = table[rows]
            scores[: len(part), : part.shape[1]].add_(part, alpha=weight)


class Route(NamedTuple):
    """What it takes to follow a flow back to its labels.

    Attributes:
        sender_scale: [n], multiplies what each node sends.
        class_scale: [k], multiplies each class's score.
        classes: the numbers of its classes, if some were left out.
    """

    graph: Graph
    spectrum: Spectrum
    evidence: Evidence
    depth: int
    sender_scale: Tensor | None = None
    class_scale: Tensor | None = None
    classes: list[int] | None = None


class Flow(Protocol):
    """A flow that has run."""

    @property
    def name(self) -> str: ...

    @property
    def depth(self) -> int: ...

    def energy(self) -> Tensor:
        """[n], small where evidence is strong."""

    def route(self, context: Context) -> Route: ...

    def conductances(self) -> np.ndarray:
        """[depths, sample]: how much had arrived at the sampled nodes after 1, 2, 3 and more steps."""

    def classes_by_depth(self) -> dict[int, np.ndarray]:
        """The class that led at each sampled node after some numbers of steps."""


class NoFlow(NamedTuple):
    """Where a fit is applied without labels."""

    graph: Graph
    name: str = "no"
    depth: int = 0

    def energy(self) -> Tensor:
        return torch.full_like(self.graph.strength, torch.inf)

    def route(self, context: Context) -> Route:
        spectrum = Spectrum.planted(torch.from_numpy(context.shares.nodes), 0.0)
        return Route(self.graph, spectrum, context.evidence(spectrum, 0.0, np.ones((context.plan.runs + 1, 1))), 0)

    def conductances(self) -> np.ndarray:
        return np.zeros((1, 0))

    def classes_by_depth(self) -> dict[int, np.ndarray]:
        return {}


@dataclass(frozen=True)
class Terms:
    """
    Attributes:
        sampled: [terms, sample, k or more], at the plan's sample.
        constant: [terms, k], for as many of the last names as are the same at every node.
        scores: of the others.
        facts: numbers of about unit size that the learned prior may read, under a name for each group.
        prior: the mean and spread of each weight, where the learned prior does not know the term or is not used.
        worth: for evidence that the learned prior has not seen, how plainly it is of use, from 0 to 1.
        reached: [n] bool, the nodes that the terms speak of.
        columns: the names of the features that count, each with its share, the largest first.
    """

    names: tuple[str, ...]
    sampled: np.ndarray
    scores: Scores | None = None
    constant: np.ndarray | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)
    prior: tuple[float | np.ndarray, float] = (0.0, 0.5)
    worth: float = 0.0
    reached: Tensor | None = None
    flow: Flow | None = None
    columns: Mapping[str, float] = field(default_factory=dict)

    def tables(self, names: Sequence[str]) -> dict[str, Tensor]:
        """Of those `names` that are here, where each term is a table."""
        assert isinstance(self.scores, Tables)
        return {name: table for name, table in zip(self.names, self.scores.tables, strict=True) if name in names}


class Finding(NamedTuple):
    """What a source leaves on the device. Its `terms` are made from what was read for its `requests`."""

    requests: Sequence[Request]
    terms: Callable[..., Terms]


def from_tables(context: Context, tables: dict[str, Tensor], **fields: Any) -> Finding:
    """One term for each named table [n, k]. `fields` are those of `Terms`."""
    terms = Terms(tuple(tables), np.zeros(0), Tables(list(tables.values())), **fields)
    requests = [Request(table, context.plan.sample) for table in tables.values()]
    return Finding(requests, lambda *sampled: replace(terms, sampled=np.stack(sampled)))


def read_tables(context: Context, tables: dict[str, Tensor], **fields: Any) -> Terms:
    """The same, in a transfer of their own."""
    finding = from_tables(context, tables, **fields)
    return finding.terms(*context.work.read(*finding.requests))


Source = Callable[[Context], Finding | None]

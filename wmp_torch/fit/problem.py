"""A checked job: what `classify` hands to the fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from wmp_torch.blockmodel import BlockModel
from wmp_torch.graph import Graph
from wmp_torch.graph.edge_types import MAX_TYPE


class Labelled(NamedTuple):
    """Rising rows of a graph, and their classes, both [count] int64."""

    nodes: Tensor
    labels: Tensor


@dataclass(frozen=True)
class Problem:
    """Tensors with a row for each node lie on the graph's device.

    Attributes:
        trusted: the labels to propagate.
        validation: labels that only choose and calibrate.
        guesses: [n] int64 with −1 for none, or [n, k] float32 whose rows sum to 1, or to 0 for none.
        class_shares: [k] float64 on the CPU, positive, with a sum of 1.
        x: [n, d] float32 features, dense or coalesced sparse.
        background: for a ranking, the nodes of class 0 that were drawn at random. Its other nodes were cleared.
    """

    graph: Graph
    trusted: Labelled
    validation: Labelled
    guesses: Tensor | None
    num_classes: int
    delta: float | None = None
    class_shares: Tensor | None = None
    model: BlockModel | None = None
    depth: int | None = None
    backend: str = "auto"
    seed: int = 0
    x: Tensor | None = None
    background: Tensor | None = None

    @cached_property
    def scored(self) -> Tensor | None:
        """[n] bool, the nodes of a type that has labels, if the graph has types."""
        if (types := self.graph.node_type) is None:
            return None
        named = torch.cat([types[part.nodes] for part in (self.trusted, self.validation)])
        return self.graph.total(named.bincount(minlength=MAX_TYPE + 1))[types] > 0

    @property
    def unlabelled(self) -> Tensor:
        """[n] bool, the scored nodes that have no label of either kind."""
        nodes = torch.ones_like(self.graph.strength, dtype=torch.bool) if self.scored is None else self.scored.clone()
        return nodes.index_fill_(0, torch.cat([self.trusted.nodes, self.validation.nodes]), False)

    @cached_property
    def guessed(self) -> Labelled:
        """The guesses that count, as their likeliest classes. One beside a label may have been trained on it."""
        if self.guesses is None:
            return Labelled(self.trusted.nodes[:0], self.trusted.labels[:0])
        soft = self.guesses.ndim == 2
        said = self.guesses.any(1) if soft else self.guesses >= 0
        nodes = said.index_fill_(0, self.trusted.nodes, False).nonzero()[:, 0]
        return Labelled(nodes, self.guesses[nodes].argmax(1) if soft else self.guesses[nodes])

"""A checked job: what `classify` hands to the fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.blockmodel import BlockModel
from wmp_torch.graph import Graph
from wmp_torch.graph.edge_types import MAX_TYPE


class Labelled(NamedTuple):
    """Some nodes and their classes, both [count] int64 on the host."""

    nodes: np.ndarray
    labels: np.ndarray

    def among(self, places: np.ndarray | slice) -> "Labelled":
        return Labelled(self.nodes[places], self.labels[places])

    def on(self, device: torch.device) -> tuple[Tensor, Tensor]:
        both = torch.from_numpy(np.stack(self)).to(device, non_blocking=True)
        return both[0], both[1]


class Features(NamedTuple):
    """
    Attributes:
        values: [n, d] float32 with NaN for a gap, dense or coalesced sparse. A category is its number, from 0.
        names: of the columns, if they came with any.
        categories: for some columns, by their numbers, the names of their categories.
        notes: lines for the summary, on how they were read.
        levels: like `categories`, for those that have an order. They count as numbers.
    """

    values: Tensor
    names: tuple[str, ...] | None = None
    categories: Mapping[int, tuple[str, ...]] = {}
    notes: tuple[str, ...] = ()
    levels: Mapping[int, tuple[str, ...]] = {}

    @property
    def category_counts(self) -> np.ndarray:
        """[d], with 0 for a column of numbers."""
        counts = np.zeros(self.values.shape[1], np.int64)
        counts[list(self.categories)] = [len(names) for names in self.categories.values()]
        return counts

    def name(self, column: int) -> str:
        return f"column {column}" if self.names is None else self.names[column]


NO_LABELS = Labelled(np.zeros(0, np.int64), np.zeros(0, np.int64))


@dataclass(frozen=True)
class Problem:
    """Tensors with a row for each node lie on the graph's device.

    Attributes:
        trusted: the labels to propagate, by rising row of this rank's graph.
        validation: labels that only choose and calibrate, likewise.
        guesses: [n] int64 with −1 for none, or [n, k] float32 whose rows sum to 1, or to 0 for none.
        class_shares: [k] float64 on the CPU, positive, with a sum of 1.
        scored_types: the types of node to score, if not those that have labels.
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
    x: Features | None = None
    scored_types: tuple[int, ...] | None = None

    @property
    def is_calibrated(self) -> bool:
        """With both a model and a depth given, nothing is fitted, and each term counts once."""
        return self.model is None or self.depth is None

    @cached_property
    def scored(self) -> Tensor | None:
        """[n] bool, the nodes of a type that has labels, if the graph has types."""
        if (types := self.graph.node_type) is None:
            return None
        if self.scored_types is not None:
            return torch.isin(types, types.new_tensor(self.scored_types))
        return self.graph.total(types[self._labelled_rows()].bincount(minlength=MAX_TYPE + 1))[types] > 0

    @cached_property
    def unlabelled(self) -> Tensor:
        """[n] bool, the scored nodes that have no label of either kind."""
        return self._scored_without(self._labelled_rows())

    @property
    def inferred(self) -> Tensor:
        """[n] bool, the scored nodes that have no trusted label."""
        return self._scored_without(self.trusted.on(self.graph.device)[0])

    @property
    def labelled(self) -> Labelled:
        """The labels of both kinds, by rising row."""
        both = Labelled(*np.concatenate([np.stack(self.trusted), np.stack(self.validation)], axis=1))
        return both.among(both.nodes.argsort())

    def _scored_without(self, rows: Tensor) -> Tensor:
        nodes = torch.ones_like(self.graph.strength, dtype=torch.bool) if self.scored is None else self.scored.clone()
        return nodes.index_fill_(0, rows, False)

    def _labelled_rows(self) -> Tensor:
        rows = np.concatenate([self.trusted.nodes, self.validation.nodes])
        return torch.from_numpy(rows).to(self.graph.device, non_blocking=True)

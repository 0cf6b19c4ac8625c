"""Every column that needs no label. Each block is made once, for all runs."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.columns.embedding import COMPONENTS, embed_dense, embed_words
from wmp_torch.fit.columns.kinds import Kinds, find_kinds, select
from wmp_torch.fit.columns.scaling import fit_scaling
from wmp_torch.fit.columns.surroundings import close_mean_around, degrees_nearby, diffused, mean_around, relations_of
from wmp_torch.fit.learners.ridge import standardised
from wmp_torch.fit.problem import Features
from wmp_torch.fit.profile import even_sample
from wmp_torch.fit.workspace import Request, Workspace
from wmp_torch.graph import Arcs

# Neighbours' features enter the ridge by so many leading columns, for each relation if those are few.
_NEAR_COLUMNS = 128
_FEW_RELATIONS = 4
# Trees take so many of a table's columns, and the neighbours' means of so many of those and of the degrees.
TREE_COLUMNS = 192
_TREE_MEANS = 24
_TREE_DEGREES = 9
# Trees see a mean in steps of about this share of its spread, so that they do not split on rounding errors.
_RESOLUTION = 1 / 16


class Table(NamedTuple):
    """
    Attributes:
        raw: [n, any], the columns that trees take.
        names: of those.
        categories: the places of the categories among them.
        scaled: [n, any], all columns on one scale.
        origins: for each scaled column, the place of the raw one that it comes from, or −1.
        leading: the places of the scaled columns whose means over neighbours trees take.
    """

    raw: Tensor
    names: list[str]
    categories: list[int]
    scaled: Tensor
    origins: np.ndarray
    leading: np.ndarray


@dataclass(frozen=True)
class Design:
    """`labelled` is a sample of the labelled nodes, whose rows must not be missed when the columns are scaled."""

    work: Workspace
    x: Features | None
    labelled: np.ndarray

    @cached_property
    def _kinds(self) -> Kinds:
        return Kinds(None, np.zeros(0, np.int64)) if self.x is None else find_kinds(self.work, self.x)

    @cached_property
    def present(self) -> Tensor:
        """[n] bool, the nodes that have any feature."""
        present = torch.zeros_like(self.work.graph.strength, dtype=torch.bool)
        if (words := self._kinds.words) is not None:
            present.index_fill_(0, words.indices()[0][words.values().nan_to_num() != 0], True)
        return present if self.table is None else present | ~self.table.raw.isnan().all(1)

    @cached_property
    def table(self) -> Table | None:
        """None if there is no such column, or none that varies."""
        work = self.work
        columns = self._kinds.table
        if self.x is None or not len(columns):
            return None
        values = select(self.x.values, columns).to_dense()
        nodes = np.union1d(even_sample(work, ~values.isnan().all(1))[0], self.labelled)
        sample = work.read(Request(values, nodes))[0]
        is_category = self.x.category_counts[columns] > 0
        scaling = fit_scaling(sample, is_category)
        if not len(scaling.origins):
            return None
        rank = np.argsort(np.argsort(-_oddness(sample), kind="stable"))
        leading = np.argsort(rank[scaling.origins.numpy()], kind="stable")[:_TREE_MEANS]
        for_trees = np.flatnonzero(rank < TREE_COLUMNS)
        return Table(
            raw=select(values, for_trees),
            names=[self.x.name(column) for column in columns[for_trees]],
            categories=np.flatnonzero(is_category[for_trees]).tolist(),
            scaled=scaling(values),
            origins=np.where(rank < TREE_COLUMNS, (rank < TREE_COLUMNS).cumsum() - 1, -1)[scaling.origins.numpy()],
            leading=np.sort(leading),
        )

    @cached_property
    def linear(self) -> Tensor:
        """The table's scaled columns, or the leading components of many."""
        assert self.table is not None
        scaled = self.table.scaled
        return embed_dense(self.work, scaled) if scaled.shape[1] > COMPONENTS // 2 else scaled

    @cached_property
    def own(self) -> list[Tensor]:
        """The table and the words, for the ridge."""
        blocks = [] if self.table is None else [standardised(self.work, self.linear.clone())]
        if self._kinds.words is not None:
            blocks.append(standardised(self.work, embed_words(self.work, self._kinds.words)))
        return blocks

    @cached_property
    def diffused(self) -> list[Tensor]:
        return [standardised(self.work, torch.nn.functional.normalize(diffused(self.work, own))) for own in self.own]

    @cached_property
    def around(self) -> list[list[Tensor]]:
        """For each of `own`: the neighbours' means by relation, and the mean of their neighbours' means."""
        work = self.work
        found = []
        for own in self.own:
            leading = own[:, :_NEAR_COLUMNS]
            near = [standardised(work, mean_around(work, leading, arcs)) for arcs in self._ways]
            second = mean_around(work, mean_around(work, leading[:, : _NEAR_COLUMNS // 2]))
            found.append([*near, standardised(work, second, 0.7)])
        return found

    @cached_property
    def degrees(self) -> Tensor:
        return standardised(self.work, degrees_nearby(self.work, relations_of(self.work)))

    @cached_property
    def around_for_trees(self) -> Tensor:
        """Degrees and types, and the means of those and of the table's columns: by relation, and further out."""
        work = self.work
        degrees = degrees_nearby(work, work.graph.relations)
        own = degrees[:, : min(degrees.shape[1] // 2, _TREE_DEGREES)]
        if self.table is not None:
            own = torch.cat([own, select(self.table.scaled, self.table.leading)], dim=1)
        near = mean_around(work, own)
        by_relation = [near if arcs is None else mean_around(work, own, arcs) for arcs in self._ways]
        second = mean_around(work, near)
        blocks = [degrees, *by_relation, close_mean_around(work, own), second, mean_around(work, second)]
        return rounded(work, torch.cat(blocks, dim=1))

    @property
    def _ways(self) -> list[Arcs | None]:
        relations = self.work.graph.relations
        return [relation.arcs for relation in relations] if 0 < len(relations) <= _FEW_RELATIONS else [None]


def rounded(work: Workspace, block: Tensor) -> Tensor:
    """In place. Devices and ranks add in different orders, and should still grow the same trees."""
    sums = torch.stack(
        [block.sum(0, dtype=torch.float64), torch.linalg.vector_norm(block, dim=0, dtype=torch.float64) ** 2]
    )
    mean, square = work.total(sums) / work.graph.all_nodes
    spread = (square - mean**2).clamp(min=1e-8).sqrt()
    step = (spread * _RESOLUTION).log2().floor().exp2().float()
    # No short fraction, such as a mean of flags, lies on a boundary that is shifted by an irrational number.
    return block.div_(step).add_(2**-0.5).floor_()


def _oddness(sample: np.ndarray) -> np.ndarray:
    """How unlike the usual column each one is, by its quantiles and gaps. An embedding's columns are all alike."""
    quantiles = np.quantile(np.nan_to_num(sample), [0.02, 0.25, 0.5, 0.75, 0.98], axis=0).astype(np.float64)
    usual = np.median(quantiles, axis=1, keepdims=True)
    distance = abs(quantiles - usual).sum(0) / (abs(quantiles).sum(0) + abs(usual).sum() + 1e-30)
    return distance + np.isnan(sample).mean(0)

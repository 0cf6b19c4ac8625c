"""Every column that needs no label. Each block is made once, for all runs. Those of neighbours are float16."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.columns.embedding import COMPONENTS, embed_dense, embed_words
from wmp_torch.fit.columns.fingerprints import fingerprints
from wmp_torch.fit.columns.kinds import find_kinds, select, sparse_entries
from wmp_torch.fit.columns.scaling import Scaling, fit_scaling
from wmp_torch.fit.columns.surroundings import close_mean_around, degrees_nearby, diffused, mean_around, relations_of
from wmp_torch.fit.learners.ridge import column_means, standardised
from wmp_torch.fit.plan import Size
from wmp_torch.fit.problem import Features
from wmp_torch.fit.profile import even_sample
from wmp_torch.fit.workspace import Request, Workspace
from wmp_torch.graph import Arcs

# Neighbours' features enter the ridge by so many leading columns, for each relation if those are few.
_NEAR_COLUMNS = 128
_FEW_RELATIONS = 4
# Trees take so many of a table's columns, or as many as keep columns · labels · classes within the next number.
_TREE_COLUMNS = 192
_TREE_CELLS = 2_000_000
# They take the neighbours' means of so many of those, and of so many degrees and types.
_TREE_MEANS = 24
_TREE_DEGREES = 9
# Trees see a mean in steps of about this share of its spread, so that they do not split on rounding errors.
_RESOLUTION = 1 / 16
# A pass over the graph holds several tables at once, so a block of more numbers than this goes a few columns at a time.
_LARGE_BLOCK = 1 << 24
_FEW_COLUMNS = 16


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


class Layout(NamedTuple):
    """How a `Table` is made: `for_trees` flags its raw columns, and the rest is as there."""

    scaling: Scaling
    for_trees: np.ndarray
    leading: np.ndarray


@dataclass(frozen=True)
class Design:
    """`labelled` holds some of the nodes that have labels."""

    work: Workspace
    x: Features | None
    labelled: np.ndarray
    size: Size

    @cached_property
    def _split(self) -> tuple[Tensor | None, np.ndarray]:
        """The words as a sparse matrix, if there are any, and the numbers of the table's columns."""
        if self.x is None:
            return None, np.zeros(0, np.int64)
        entries = cache(partial(sparse_entries, self.x.values))
        kinds = self.work.learned("kinds", find_kinds, self.work, self.x, entries)
        return select(entries(), kinds.words) if len(kinds.words) else None, kinds.table

    @cached_property
    def present(self) -> Tensor:
        """[n] bool, the nodes that have any feature."""
        present = torch.zeros_like(self.work.graph.strength, dtype=torch.bool)
        if (words := self._split[0]) is not None:
            present.index_fill_(0, words.indices()[0][words.values().nan_to_num() != 0], True)
        return present if self.table is None else present | ~self.table.raw.isnan().all(1)

    def fingerprints(self, rows: Tensor) -> Tensor:
        """Equal for nodes whose features are equal."""
        of_words = self._word_fingerprints[rows]
        return of_words if self.table is None else of_words + fingerprints(self.table.raw[rows])

    @cached_property
    def _word_fingerprints(self) -> Tensor:
        words = self._split[0]
        return torch.zeros_like(self.present, dtype=torch.int64) if words is None else fingerprints(words)

    @cached_property
    def table(self) -> Table | None:
        """None if there is no such column, or none that varies."""
        columns = self._split[1]
        if self.x is None or not len(columns):
            return None
        values = select(self.x.values, columns).to_dense()
        is_category = self.x.category_counts[columns] > 0
        if (layout := self.work.learned("layout", self._lay_out, values, is_category)) is None:
            return None
        for_trees = layout.for_trees
        return Table(
            raw=select(values, np.flatnonzero(for_trees)),
            names=[self.x.name(column) for column in columns[for_trees]],
            categories=np.flatnonzero(is_category[for_trees]).tolist(),
            scaled=standardised(self.work, "table", layout.scaling(values)),
            origins=np.where(for_trees, for_trees.cumsum() - 1, -1)[layout.scaling.origins.numpy()],
            leading=layout.leading,
        )

    @cached_property
    def excess(self) -> Tensor:
        """[n, 1], how far each row of the table lies beyond the bounds of its scaled columns."""
        assert self.x is not None
        return self.work.learned["layout"].scaling.excess(select(self.x.values, self._split[1]))

    def _lay_out(self, values: Tensor, is_category: np.ndarray) -> Layout | None:
        # The labelled type of node may be too rare for an even sample.
        nodes = np.union1d(even_sample(self.work, ~values.isnan().all(1))[0], self.labelled)
        sample = self.work.read(Request(values, nodes))[0]
        scaling = fit_scaling(sample, is_category)
        if not len(scaling.origins):
            return None
        rank = np.argsort(np.argsort(-_oddness(sample), kind="stable"))
        leading = np.argsort(rank[scaling.origins.numpy()], kind="stable")[:_TREE_MEANS]
        size = self.size
        return Layout(scaling, rank < max(_TREE_COLUMNS, _TREE_CELLS // (size.labels * size.classes)), np.sort(leading))

    @cached_property
    def own(self) -> list[Tensor]:
        """For linear models: the table's columns or their leading components, and then the words' components."""
        work = self.work
        blocks = []
        if self.table is not None:
            scaled = self.table.scaled
            is_wide = scaled.shape[1] > COMPONENTS // 2
            blocks.append(standardised(work, "table components", embed_dense(work, scaled)) if is_wide else scaled)
        if (words := self._split[0]) is not None:
            blocks.append(standardised(work, "word components", embed_words(work, words)))
        return blocks

    @cached_property
    def diffused(self) -> list[Tensor]:
        """Each of `own`, diffused, with its rows at one length."""
        found = []
        for number, own in enumerate(self.own):
            deep = _by_columns(self.work, partial(diffused, self.work), own)
            deep /= torch.linalg.vector_norm(deep, dim=1, keepdim=True).clamp_(min=1e-12)
            found.append(standardised(self.work, f"diffused {number}", deep).half())
        return found

    def around(self) -> list[list[Tensor]]:
        """For each of `own`: the neighbours' means by relation, and the mean of their neighbours' means."""
        return [self._around(self.work.within(f"around {number}"), own) for number, own in enumerate(self.own)]

    def _around(self, work: Workspace, own: Tensor) -> list[Tensor]:
        blocks = []
        for way, arcs in enumerate(self._ways):
            near = _by_columns(work, partial(mean_around, work, arcs=arcs), own[:, :_NEAR_COLUMNS])
            blocks.append(standardised(work, f"way {way}", near).half())
        leading = own[:, : _NEAR_COLUMNS // 2]
        second = _by_columns(work, lambda part: mean_around(work, mean_around(work, part)), leading)
        return [*blocks, standardised(work, "second", second, 0.7).half()]

    @cached_property
    def degrees(self) -> Tensor:
        return standardised(self.work, "degrees", degrees_nearby(self.work, relations_of(self.work)))

    @cached_property
    def around_for_trees(self) -> Tensor:
        """Degrees and types, and the means of those and of the table's columns: by relation, and further out."""
        work = self.work.within("for trees")
        degrees = degrees_nearby(work, work.graph.relations)
        own = degrees[:, : min(degrees.shape[1] // 2, _TREE_DEGREES)]
        if self.table is not None:
            own = torch.cat([own, select(self.table.scaled, self.table.leading)], dim=1)
        blocks = [rounded(work, f"way {way}", mean_around(work, own, arcs)) for way, arcs in enumerate(self._ways)]
        blocks.append(rounded(work, "close", close_mean_around(work, own)))
        further = mean_around(work, own)
        for steps in (2, 3):
            further = mean_around(work, further)
            blocks.append(rounded(work, f"{steps} steps", further))
        return torch.cat([rounded(work, "degrees", degrees), *blocks], dim=1)

    @property
    def _ways(self) -> list[Arcs | None]:
        relations = self.work.graph.relations
        return [relation.arcs for relation in relations] if 0 < len(relations) <= _FEW_RELATIONS else [None]


def rounded(work: Workspace, name: str, block: Tensor) -> Tensor:
    """As float16 numbers of steps. Devices and ranks add in different orders, and should still grow the same trees."""
    step, origin = work.tensor(work.learned(f"{name}/steps", _steps_of, work, block))
    # No short fraction, such as a mean of flags, lies on a boundary that is shifted by an irrational number.
    steps = (block / step).add_(2**-0.5).floor_()
    return steps.sub_(origin).clamp_(-2048, 2048).half()


def _steps_of(work: Workspace, block: Tensor) -> Tensor:
    """[2, columns]: the length of a step, and the mean in steps."""
    mean = column_means(work, block)
    spread = column_means(work, (block - mean.float()).square_()).clamp(min=1e-8).sqrt()
    step = (spread * _RESOLUTION).log2().floor().exp2()
    return torch.stack([step, (mean / step).round()]).float()


def _by_columns(work: Workspace, function: Callable[[Tensor], Tensor], block: Tensor) -> Tensor:
    if work.graph.all_nodes * block.shape[1] <= _LARGE_BLOCK:
        return function(block)
    found = block.new_empty(block.shape)
    for part, out in zip(block.split(_FEW_COLUMNS, 1), found.split(_FEW_COLUMNS, 1), strict=True):
        out.copy_(function(part))
    return found


def _oddness(sample: np.ndarray) -> np.ndarray:
    """How unlike the usual column each one is, by its quantiles and gaps. An embedding's columns are all alike."""
    quantiles = np.quantile(np.nan_to_num(sample), [0.02, 0.25, 0.5, 0.75, 0.98], axis=0).astype(np.float64)
    usual = np.median(quantiles, axis=1, keepdims=True)
    distance = abs(quantiles - usual).sum(0) / (abs(quantiles).sum(0) + abs(usual).sum() + 1e-30)
    return distance + np.isnan(sample).mean(0)

"""Which of a node's own columns and numbers of links mark it as one of a group."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import kl_div
from torch import Tensor

from wmp_torch.engine import neighbour_sum
from wmp_torch.fit.problem import Features
from wmp_torch.result.naming import Names, cell_text, number_text

_MOST_ROWS = 500
# Two numbers are alike if no more than this share of the others lies between them.
_ALIKE = 0.12
# In nats: how much likelier the group's values must be if those like the node's are commoner in it.
_PLAIN = 2.0
_MOST_NAMED = 2


class Comparison(NamedTuple):
    """The `rows` to explain, some `members` of the group that they are said to be in, and some `others`."""

    rows: np.ndarray
    members: np.ndarray
    others: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, members: Tensor, others: Tensor) -> "Comparison":
        return cls(rows, *(nodes[:: len(nodes) // _MOST_ROWS + 1].cpu().numpy() for nodes in (members, others)))


class _Mark(NamedTuple):
    """`typical` is the others' median."""

    column: int
    value: float
    typical: float


def telling_columns(x: Features, comparison: Comparison) -> list[list[str]]:
    """For each row, phrases such as "plan = trial" and "age = 3 (typical: 400)"."""
    block = x.values.index_select(0, torch.from_numpy(np.concatenate(comparison)).to(x.values.device))
    columns = np.arange(block.shape[1])
    if block.is_sparse:
        entries = block.coalesce().indices()
        own = entries[1, entries[0] < len(comparison.rows)].unique()
        block = block.index_select(1, own).to_dense()
        columns = own.cpu().numpy()

    def phrase(mark: _Mark) -> str:
        column = int(columns[mark.column])
        name = x.name(column)
        if np.isnan(mark.value):
            return f"{name} is missing" + " or rare" * (column in x.categories)
        typical = "" if column in x.categories else cell_text(x, column, mark.typical)
        return f"{name} = {cell_text(x, column, mark.value)}" + (typical and f" (typical: {typical})")

    marks = _marks(block.cpu().numpy(), comparison, x.category_counts[columns] > 0)
    return [[phrase(mark) for mark in of_row] for of_row in marks]


def telling_links(names: Names, comparison: Comparison, backend: str) -> list[list[str]]:
    """For each row, phrases such as "incoming 'negative' links: 7 (typical: 0)"."""
    graph = names.graph.with_weight(None)
    nodes = np.concatenate(comparison)
    degree = graph.strength.clamp(min=1)
    around = neighbour_sum(graph, degree.log()[:, None], backend)[:, 0].div_(degree).exp_().round_()
    counts = {"links": graph.strength, "links of its usual neighbour": around * (graph.strength > 0)}
    columns = {
        title: values[torch.from_numpy(nodes).to(graph.device)].cpu().numpy() for title, values in counts.items()
    }
    for relation in names.relations:
        count = relation.rowptr[nodes + 1] - relation.rowptr[nodes]
        if not np.array_equal(count, columns["links"]):
            columns[relation.links] = count
    titles = list(columns)
    marks = _marks(np.stack(list(columns.values()), axis=1, dtype=np.float32), comparison, np.zeros(len(titles), bool))
    return [
        [f"{titles[mark.column]}: {number_text(mark.value)} (typical: {number_text(mark.typical)})" for mark in of_row]
        for of_row in marks
    ]


def _marks(block: np.ndarray, comparison: Comparison, is_category: np.ndarray) -> Iterator[list[_Mark]]:
    """For each row, the columns in which values like its own are most plainly commoner among the members."""
    bounds = np.cumsum([len(comparison.rows), len(comparison.members)])
    values = torch.from_numpy(block).T.contiguous()
    is_gap = values.isnan()
    filled = values.masked_fill(is_gap, torch.inf)
    rising = filled[:, bounds[1] :].sort().values
    midrank = (torch.searchsorted(rising, filled) + torch.searchsorted(rising, filled, right=True)) / 2
    quantile = midrank / max(rising.shape[1], 1)
    # On this scale, a gap or a category is like only itself.
    scale = torch.where(torch.from_numpy(is_category)[:, None], values, quantile).masked_fill_(is_gap, -1)
    own, members, others = (part.contiguous() for part in scale.tensor_split(bounds.tolist(), dim=1))

    def count_alike(group: Tensor) -> np.ndarray:
        rising = group.sort().values
        return (torch.searchsorted(rising, own + _ALIKE) - torch.searchsorted(rising, own - _ALIKE)).numpy()

    found = count_alike(members)
    expected = (count_alike(others) + 1) / (others.shape[1] + 1) * members.shape[1]
    typical = _medians(values[:, bounds[1] :])
    is_number = ~(is_category[:, None] | is_gap[:, : bounds[0]].numpy())
    is_usual = is_number & (abs(own.numpy() - 0.5) < 2 * _ALIKE)
    evidence = kl_div(found, expected) * ((found > 1.25 * expected) & ~is_usual)
    for row, by_column in enumerate(evidence.T):
        best = np.argsort(-by_column, kind="stable")[:_MOST_NAMED]
        # Beside a plain mark, a far weaker one is no reason.
        plain = best[by_column[best] > max(_PLAIN, by_column.max(initial=0) / 10)]
        yield [_Mark(column, float(block[row, column]), float(typical[column])) for column in plain.tolist()]


def _medians(values: Tensor) -> np.ndarray:
    """Of each row's numbers, and NaN where it has none."""
    return torch.nn.functional.pad(values, (0, 1), value=torch.nan).nanmedian(1).values.numpy()

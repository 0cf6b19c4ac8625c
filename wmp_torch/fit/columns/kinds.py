"""Tells words from the columns of a table. One matrix may hold both, and a column may count as both."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.chunks import sum_over_chunks
from wmp_torch.fit.columns.embedding import column_sums
from wmp_torch.fit.problem import Features
from wmp_torch.fit.workspace import Workspace

# More columns than this that are mostly 0 are a bag of words.
_FEW_COLUMNS = 64
# A column whose entries differ is an amount from this share of entries on, and from the next it is no word.
_AMOUNT = 0.1
_FULL = 0.9
# Beside a bag of words, a table also takes so many of the commonest flags.
_MOST_FLAGS = 32


class Kinds(NamedTuple):
    """The rising numbers of the columns that are `words`, and of those of the `table`."""

    words: np.ndarray
    table: np.ndarray


def sparse_entries(x: Tensor) -> Tensor:
    return x if x.is_sparse else x.nan_to_num().to_sparse_coo()


def find_kinds(work: Workspace, x: Features, sparse: Callable[[], Tensor]) -> Kinds:
    """`sparse` gives the `sparse_entries` of `x`, which only words are worth."""
    values = x.values
    every = np.arange(values.shape[1])
    if len(every) <= _FEW_COLUMNS:
        return Kinds(every[:0], every)
    gaps, count = work.host_total(_counts(values))
    filled = (count - gaps) / np.maximum(work.graph.all_nodes - gaps, 1)
    is_category = x.category_counts > 0
    if ((filled < 0.5) & ~is_category).sum() <= _FEW_COLUMNS:
        return Kinds(every[:0], every)

    entries = sparse()
    stated = entries.values().nan_to_num().double()
    total, squares = work.host_total(column_sums(entries, torch.stack([stated, stated.square()], dim=1)))
    is_flag = (count - gaps) * squares <= total**2 * (1 + 1e-5)
    is_word = ~is_category & (is_flag | (filled < _FULL))
    in_table = ~is_word
    # Many such columns are counts of words, or pixels.
    if (is_word & ~is_flag).sum() <= _FEW_COLUMNS:
        in_table = in_table | (~is_flag & (filled >= _AMOUNT))
    table = every[in_table]
    if len(table):
        commonest = np.argsort(-filled, kind="stable")
        table = np.union1d(table, commonest[(is_word & is_flag)[commonest]][:_MOST_FLAGS])
    return Kinds(every[is_word], table)


def select(x: Tensor, columns: np.ndarray) -> Tensor:
    """Some `columns` of `x`, which is dense or coalesced."""
    if len(columns) == x.shape[1]:
        return x
    chosen = x.index_select(1, torch.from_numpy(columns).to(x.device, non_blocking=True))
    return chosen.coalesce() if x.is_sparse else chosen


def _counts(x: Tensor) -> Tensor:
    """[2, d]: each column's gaps, and its entries other than 0, gaps included."""
    if x.is_sparse:
        return column_sums(x, torch.stack([x.values().isnan(), x.values() != 0], dim=1).double())

    def count(rows: Tensor) -> Tensor:
        return torch.stack([rows.isnan().float().sum(0), rows.ne(0).float().sum(0)]).double()

    return sum_over_chunks(x, count)

"""Rows of a result, under the user's own ids where there are any."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from wmp_torch.result.explain import Explanation, Influence


def rows_of(nodes: Iterable[Any], ids: Any, count: int) -> np.ndarray:
    """`ids` is a pandas index with one id for each row, or None. Text ids may be given as numbers."""
    if ids is None:
        rows = np.array([operator.index(node) for node in nodes], np.int64)
        if len(wrong := rows[(rows < 0) | (rows >= count)]):
            raise IndexError(f"node {wrong[0]} is out of range: the graph has nodes 0 to {count - 1}")
        return rows
    found = []
    for node in nodes:
        if not (names := [name for name in (node, str(node)) if name in ids]):
            raise KeyError(f"no node has the id {node!r}; ids look like {ids[0]!r}")
        if not isinstance(row := ids.get_loc(names[0]), int | np.integer):
            raise KeyError(f"several nodes have the id {node!r}")
        found.append(row)
    return np.array(found, np.int64)


def with_names(explanations: list[Explanation], ids: Any, classes: Any) -> list[Explanation]:
    rows = [one.node for labels in explanations for one in labels]
    names = iter(rows if ids is None else ids[rows].tolist())
    for labels in explanations:
        labels[:] = [
            Influence(next(names), classes[label] if classes else label, weight) for _, label, weight in labels
        ]
    return explanations

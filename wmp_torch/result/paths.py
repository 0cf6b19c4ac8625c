"""The shortest path between two nodes, and of those the one that passes the least busy nodes."""

from typing import NamedTuple

import numpy as np

from wmp_torch.graph import Graph


class _Front(NamedTuple):
    """The rising `nodes` at one distance from an end, with their `cost` and their `parent`'s place in the last."""

    nodes: np.ndarray
    cost: np.ndarray
    parent: np.ndarray


class Paths:
    """A node on the way costs the logarithm of its degree, and an arc that of the inverse of its weight."""

    def __init__(self, graph: Graph) -> None:
        self._rowptr = graph.rowptr.cpu().numpy()
        self._col = graph.col.cpu().numpy()
        self._weight = None if graph.weight is None else graph.weight.cpu().numpy()

    def between(self, start: int, end: int) -> list[int]:
        """Its nodes, with both ends; or none if they are not linked. The search grows from both."""
        sides = [[_Front(np.array([node]), np.zeros(1), np.zeros(1, np.int64))] for node in (start, end)]
        while all(len(side[-1].nodes) for side in sides):
            met, *places = np.intersect1d(sides[0][-1].nodes, sides[1][-1].nodes, True, return_indices=True)
            if len(met):
                cost = sum(side[-1].cost[at] for side, at in zip(sides, places, strict=True))
                best = (cost + np.log(self._degree(met) + 1)).argmin()
                ours, theirs = (_back(side, at[best]) for side, at in zip(sides, places, strict=True))
                return ours[::-1] + theirs[1:]
            smaller = min(sides, key=lambda side: self._degree(side[-1].nodes).sum())
            smaller.append(self._grown(smaller))
        return []

    def _degree(self, nodes: np.ndarray) -> np.ndarray:
        return self._rowptr[nodes + 1] - self._rowptr[nodes]

    def _grown(self, side: list[_Front]) -> _Front:
        front = side[-1]
        degree = self._degree(front.nodes)
        parent = np.repeat(np.arange(len(degree)), degree)
        slots = np.arange(len(parent)) + (self._rowptr[front.nodes + 1] - degree.cumsum())[parent]
        cost = (front.cost + np.log(degree + 1))[parent]
        if self._weight is not None:
            cost -= np.log(self._weight[slots].clip(min=1e-30))
        nodes = self._col[slots]
        order = np.lexsort((cost, nodes))
        cheapest = order[np.unique(nodes[order], return_index=True)[1]]
        # In an undirected graph, a neighbour that was seen before lies in one of the last two fronts.
        new = cheapest[~np.isin(nodes[cheapest], np.concatenate([earlier.nodes for earlier in side[-2:]]))]
        return _Front(nodes[new], cost[new], parent[new])


def _back(side: list[_Front], place: int) -> list[int]:
    nodes = []
    for front in reversed(side):
        nodes.append(int(front.nodes[place]))
        place = front.parent[place]
    return nodes

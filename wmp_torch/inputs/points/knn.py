"""The graph of nearest neighbours."""

import operator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wmp_torch.fit.columns.fingerprints import fingerprints
from wmp_torch.graph import Graph
from wmp_torch.inputs.node_features import read_features
from wmp_torch.inputs.points.coordinates import Coordinates, fit_coordinates, one_hot
from wmp_torch.inputs.points.nearest import nearest
from wmp_torch.native.settings import plain_settings

NEIGHBOURS = 15
# The furthest neighbour weighs e⁻⁷ of a point at no distance.
_DECAY = 7
_FEW_COPIES = 3


@plain_settings
def knn_graph(
    x: Any, k: int = NEIGHBOURS, *, metric: str = "auto", exact: bool | None = None, device: Any = None
) -> Graph:
    """Link each point to its `k` nearest, with the weight exp(−7d²/d_k²), averaged over an edge's two directions.

    Args:
        x: [n, d], dense or sparse, with NaN for missing; or a data frame. Copies of a point count as one neighbour.
        metric: "auto" brings columns to a common unit, or weighs words by their rarity, and takes 50 principal
            components. "euclidean" and "cosine" take the columns as they are.
        exact: whether to compare all pairs. By default up to 250,000 points on a CPU, and past that Faiss searches.
        device: where to work; by default where `x` is.
    """
    return Cloud.of(x, k, metric, device).graph(exact)


class Cloud(NamedTuple):
    """
    Attributes:
        points: [distinct, components], the coordinates of the rows that are the first of their kind.
        rows: [distinct], those rows.
        place: [n], each row's place among them.
    """

    coordinates: Coordinates
    points: Tensor
    rows: Tensor
    place: Tensor
    k: int

    @classmethod
    def of(cls, x: Any, k: int, metric: str, device: Any = None) -> "Cloud":
        if operator.index(k) < 1:
            raise ValueError(f"the number of neighbours must be 1 or more, got {k}")
        device = torch.device(device or (x.device if isinstance(x, Tensor) else "cpu"))
        x = one_hot(read_features(x, None, device))
        coordinates = fit_coordinates(x, metric)
        place = fingerprints(x).unique(return_inverse=True)[1]
        every = torch.arange(len(x), device=x.device)
        first = every.new_full((len(x),), len(x)).scatter_reduce_(0, place, every, "amin")[place]
        rows = (first == every).nonzero()[:, 0]
        return cls(coordinates, coordinates(x)[rows], rows, torch.searchsorted(rows, first), k)

    def cpu(self) -> "Cloud":
        moved = (part.cpu() if isinstance(part, Tensor) else part for part in self.coordinates)
        return Cloud(Coordinates._make(moved), self.points.cpu(), self.rows.cpu(), self.place.cpu(), self.k)

    def graph(self, exact: bool | None = None) -> Graph:
        rows, every = self.rows, torch.arange(len(self.place), device=self.rows.device)
        squares, found = nearest(self.points, self.points, min(self.k + 1, len(rows)), exact)
        weight, itself = _similarity(squares), found == every[: len(rows), None]
        # A copy links to its first row as to a nearest neighbour. Many copies share the weight of a few.
        weight = weight.where(~itself, weight.where(~itself, 0).amax(1, keepdim=True).clamp(min=1e-4))
        share = (_FEW_COPIES / self.place.bincount()).clamp(max=1)[self.place].where(rows[self.place] != every, 1)
        ends = torch.stack([every.repeat_interleave(found.shape[1]), rows[found][self.place].flatten()])
        weight = (weight[self.place] * share[:, None] / 2).flatten() * (ends[0] != ends[1])
        kept = (weight > 0).nonzero()[:, 0]
        ends, weight = ends[:, kept], weight[kept]
        graph = Graph(torch.cat([ends, ends.flip(0)], dim=1), len(every), weight.repeat(2))
        # Neighbours that name each other are no repeats of the user's.
        graph.repeats = 0
        return graph

    def around(self, x: Any) -> tuple[Tensor, Tensor]:
        """For new points, their nearest distinct points' places and weights, both [count, k]. Rows add up to 1."""
        queries = self.coordinates(one_hot(read_features(x, None, self.points.device)), torch.float64)
        squares, found = nearest(self.points, queries, min(self.k, len(self.points)), exact=True)
        return found, torch.nn.functional.normalize(_similarity(squares), p=1)


def _similarity(squares: Tensor) -> Tensor:
    furthest = squares.nan_to_num(posinf=0).amax(1, keepdim=True)
    return (squares * (-_DECAY / furthest.clamp(min=1e-30))).exp_()

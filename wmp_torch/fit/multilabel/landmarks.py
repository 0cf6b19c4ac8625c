"""Where a node lies in the graph: how near it is to each of some landmarks.

A column is the logarithm of how much likelier than chance a short walk joins the node to one landmark. DeepWalk
factorises the matrix of all such columns (Qiu et al., WSDM 2018), and a few of them serve a regression as well.
"""

from itertools import islice

import torch
from torch import Tensor

from wmp_torch.fit.workspace import DRAW_RANGE, Workspace
from wmp_torch.graph.edge_types import Relation
from wmp_torch.native import memory

_STEPS = 3
_SMOOTHING_STEPS = 2
# Wider tables take longer for each column, as they leave the cache.
_ABREAST = 32


def landmark_columns(work: Workspace, count: int) -> Tensor:
    """[n, count], in rows of length 1 at most. Landmarks are drawn in proportion to their degrees."""
    graph = work.graph
    degree = graph.strength + 1
    uniform = (work.draw(torch.arange(graph.num_nodes, device=graph.device), stream=3) + 0.5) / DRAW_RANGE
    landmarks = (uniform.log_() / degree).topk(min(count, graph.num_nodes)).indices
    columns = memory.empty((graph.num_nodes, count), torch.float16, graph.device)
    squares = torch.zeros_like(degree)
    for first in range(0, count, _ABREAST):
        part = columns[:, first : first + _ABREAST]
        nearness = _log_nearness(work, landmarks[first : first + _ABREAST], part.shape[1], degree)
        squares += torch.linalg.vector_norm(nearness, dim=1).square_()
        part.copy_(nearness)
    return columns.div_(squares.sqrt_().clamp_(min=1e-3).half()[:, None])


def _log_nearness(work: Workspace, landmarks: Tensor, width: int, degree: Tensor) -> Tensor:
    """[n, width], centred. A step may stay where it is, which the `degree` counts."""
    graph = work.graph
    start = torch.eye(len(landmarks), width, device=degree.device) * (degree.sum() / degree[landmarks, None])
    inverse = degree.reciprocal()
    table = memory.empty((len(degree), width), torch.float32, degree.device)
    work.submatrix(Relation(graph.arcs, graph.arcs), landmarks, loop=1).transposed_times(start, table)
    walk = work.walk(table.mul_(inverse[:, None]), inverse, loop=1)
    *_, density = islice(walk, _STEPS - 1)
    # In place, so that the walk goes on from the logarithms.
    density.log1p_()
    *_, smoothed = islice(walk, _SMOOTHING_STEPS)
    return smoothed.sub_(smoothed.mean(0))

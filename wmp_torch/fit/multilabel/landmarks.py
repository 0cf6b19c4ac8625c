"""Where a node lies in the graph: how near it is to each of some landmarks.

A column is the logarithm of how much likelier than chance a short walk joins the node to one landmark. DeepWalk
factorises the matrix of all such columns (Qiu et al., WSDM 2018), and a few of them serve a regression as well.
"""

import torch
from torch import Tensor

from wmp_torch.fit.workspace import DRAW_RANGE, Workspace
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
    columns = memory.empty((graph.num_nodes, count), torch.float32, graph.device)
    for first in range(0, count, _ABREAST):
        part = columns[:, first : first + _ABREAST]
        part.copy_(_log_nearness(work, landmarks[first : first + _ABREAST], part.shape[1], degree))
    return columns.div_(torch.linalg.vector_norm(columns, dim=1, keepdim=True).clamp_(min=1e-3))


def _log_nearness(work: Workspace, landmarks: Tensor, width: int, degree: Tensor) -> Tensor:
    """[n, width], centred. A step may stay where it is, which the `degree` counts."""
    walks = degree.new_zeros(len(degree), width)
    walks[landmarks, torch.arange(len(landmarks), device=degree.device)] = degree.sum() / degree[landmarks]
    inverse = degree.reciprocal()[:, None]

    def step(table: Tensor) -> Tensor:
        return work.neighbour_sum(table).add_(table).mul_(inverse)

    for _ in range(_STEPS):
        walks = step(walks)
    walks.log1p_()
    for _ in range(_SMOOTHING_STEPS):
        walks = step(walks)
    return walks.sub_(walks.mean(0))

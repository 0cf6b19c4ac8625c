"""The two sides of a graph whose edges nearly all run between them, as between users and items."""

import torch
from torch import Tensor

from wmp_torch.engine import neighbour_sum
from wmp_torch.fit.folds import Sample, owned
from wmp_torch.fit.problem import Problem


def find_sides(problem: Problem, sample: Sample, steps: int) -> Tensor:
    """[n] (a − b)/(a + b), with a and b the chances that a random walk is at one label after `steps` and one less.

    It is ±1 on the two sides, and tends to 0 where the graph has none.
    """
    graph = problem.graph
    rows, places = owned(graph, sample.nodes)
    degrees = graph.total(graph.strength.new_zeros(len(sample.nodes)).index_copy_(0, places, graph.strength[rows]))
    now = before = torch.zeros_like(graph.strength).index_fill_(0, rows[places == degrees.argmax()], 1e20)[:, None]
    inverse = graph.strength.clamp(min=1e-10).reciprocal()[:, None]
    for _ in range(steps):
        before, now = now, neighbour_sum(graph, now, problem.backend) * inverse
    return ((now - before) / (now + before + 1e-30))[:, 0]

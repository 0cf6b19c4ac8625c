"""Sums over non-backtracking walks, and the uniform-flow algorithm that the paper calls AMP."""

from itertools import islice
from typing import Any

import torch
from torch import Tensor

from wmp_torch.engine.walks import walk_sums
from wmp_torch.native.settings import plain_settings
from wmp_torch.paper._checks import as_graph, as_labels, check_count


@plain_settings
def amp(graph: Any, labels: Any, depth: int) -> Tensor:
    """Two-class scores under the uniform flow, positive for class 1, in O(depth · edges).

    A node's score is the sum of the labels (+1, −1, and 0 for unknown) at the ends of its non-backtracking walks
    of exactly `depth` steps. For θ < 0, multiply by (−1)^depth.

    Args:
        graph: anything that `Graph` takes.
        labels: [n] of 0, 1 and -1 for unknown; or [n, draws], to score many draws at once.

    Returns:
        float64 scores in the shape of `labels`. A 0 is no answer.
    """
    check_count(depth, "depth")
    labels = as_labels(labels, 2, draws=True)
    graph = as_graph(graph, len(labels))
    for steps, scores in enumerate(islice(walk_sums(graph, label_signs(labels.to(graph.device))), depth + 1)):
        if not scores.sum().isfinite():
            raise OverflowError(f"at depth {steps} this graph has more walks than float64 can count: lower depth")
    return scores


def label_signs(labels: Tensor) -> Tensor:
    """+1 for class 1, −1 for class 0, and 0 for unknown."""
    return torch.tensor([0.0, -1.0, 1.0], dtype=torch.float64, device=labels.device)[labels + 1]

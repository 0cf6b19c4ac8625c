"""The protocol of the paper's Section 5, for any two-class graph."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from wmp_torch.graph import Graph
from wmp_torch.native.settings import plain_settings
from wmp_torch.paper._checks import as_graph, as_labels, check_count
from wmp_torch.paper.simulate import partial_labels
from wmp_torch.paper.walk_counts import label_signs

# The paper's table for the political blogs: median error in percent, by δ.
PUBLISHED_ERRORS = {
    0.1: {"AMP 2": 6.31, "AMP 3": 5.22, "AMP 4": 5.01, "spectral": 6.68},
    0.05: {"AMP 2": 7.71, "AMP 3": 5.44, "AMP 4": 5.08, "spectral": 6.66},
    0.025: {"AMP 2": 10.20, "AMP 3": 5.71, "AMP 4": 5.66, "spectral": 6.63},
}


@plain_settings
def experiment(
    graph: Any,
    y: Any,
    methods: Mapping[str, Callable[[Graph, Tensor], Tensor]],
    delta: float,
    draws: int = 50,
    *,
    answered_only: bool = False,
) -> dict[str, Tensor]:
    """Each method's error in percent [draws] on the hidden nodes, where draw i is `partial_labels(y, delta, seed=i)`.

    A method maps the graph and the partial labels to scores [n], positive for class 1. A score of 0 counts as wrong,
    or with `answered_only` is left out.
    """
    check_count(draws, "draws", 1)
    y = as_labels(y, 2, unknown=False)
    graph = as_graph(graph, len(y))
    y = y.to(graph.device)
    errors = {name: torch.empty(draws, dtype=torch.float64) for name in methods}
    for draw in range(draws):
        labels = partial_labels(y, delta, seed=draw)
        for name, method in methods.items():
            margin = (method(graph, labels) * label_signs(y))[labels < 0]
            right = margin[margin != 0] > 0 if answered_only else margin > 0
            errors[name][draw] = 100 * (~right).double().mean()
    return errors

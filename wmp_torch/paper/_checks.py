"""Input checks that the paper's functions share."""

from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from wmp_torch.blockmodel import BlockModel
from wmp_torch.graph import Graph
from wmp_torch.graph.formats import as_tensor

Device = torch.device | str | None


def as_graph(graph: Any, num_nodes: int | None = None) -> Graph:
    """Any form that `Graph` takes, unweighted. `num_nodes` is the number of labels, if there are any."""
    if not isinstance(graph, Graph):
        graph = Graph(graph, num_nodes)
    if num_nodes not in (None, graph.num_nodes):
        raise ValueError(f"the graph has {graph.num_nodes} nodes, but there are {num_nodes} labels")
    if graph.weight is not None:
        raise ValueError("the paper's algorithms have no edge weights: pass a plain edge index, or use classify")
    return graph


def as_labels(labels: Any, num_classes: int, *, draws: bool = False, unknown: bool = True) -> Tensor:
    """int64 [n], or [n, draws] if allowed, with -1 for unknown."""
    labels = as_tensor(labels, "labels")
    if not draws and labels.shape[1:] == (1,):
        labels = labels[:, 0]
    if not 1 <= labels.ndim <= 1 + draws:
        raise ValueError(f"labels must have shape [n]{' or [n, draws]' * draws}, got {list(labels.shape)}")
    whole = labels.nan_to_num(-1).long() if labels.is_floating_point() else labels.long()
    bad = (whole < -unknown) | (whole >= num_classes)
    if labels.is_floating_point():
        bad |= whole != labels.nan_to_num(-1)
    if bad.any():
        where = bad.nonzero()[0].tolist()
        raise ValueError(
            f"labels must be classes 0..{num_classes - 1}{', or -1 for unknown' * unknown}, "
            f"but labels{where} is {labels[tuple(where)].item()}"
        )
    return whole


def check_count(value: Any, name: str, least: int = 0) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, got {value!r}")


def check_delta(delta: float) -> None:
    if not 0 <= delta <= 1:
        raise ValueError(f"delta must be in [0, 1], got {delta}")


def check_model(model: Any) -> None:
    if not isinstance(model, BlockModel):
        raise TypeError(f"model must be a BlockModel, got {type(model).__name__}")


def check_range(theta: float, depth: int) -> None:
    if abs(theta) ** depth < 1e-125:
        raise OverflowError(f"θ^(−2t) is too large for float64 at θ = {theta:.3g}, t = {depth}: lower depth")


def check_choice(value: Any, name: str, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {value!r}")

"""The forms of a call that are rewritten before they are checked: points, `HeteroData`, and classes with names."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from wmp_torch.fit.problem import Problem
from wmp_torch.graph.formats import is_a
from wmp_torch.inputs.checked import read_device, read_mask, read_problem
from wmp_torch.inputs.hetero import flatten
from wmp_torch.inputs.names import has_names, number_classes
from wmp_torch.inputs.points import knn_graph

_OF_EDGES = ("edge_weight", "directed", "edge_type", "node_type")


class Call(NamedTuple):
    """
    Attributes:
        rows: how many of the first nodes the caller asked about, if not all.
        names: the nodes' and the classes', as two pandas indexes, if the classes have names.
    """

    problem: Problem
    rows: int | None
    names: tuple[Any, Any] | None


def read_call(given: dict[str, Any], settings: dict[str, Any], device: Any) -> Call:
    """`given` holds the arguments that describe nodes and edges."""
    rows = names = None
    if given["graph"] is None:
        given = given | _of_points(given, settings, device)
    if is_a(given["graph"], "torch_geometric.data", "HeteroData"):
        given, rows = flatten(given["graph"], given)
    elif named := {name: given[name] for name in ("labels", "guesses") if has_names(given[name])}:
        given, settings, names = _numbered(given, settings, named)
    edges = {name: given.pop(name) for name in _OF_EDGES}
    return Call(read_problem(**given, device=device, edges=edges, **settings), rows, names)


def _of_points(given: dict[str, Any], settings: dict[str, Any], device: Any) -> dict[str, Any]:
    if given["x"] is None:
        raise ValueError("there is neither a graph nor points: pass a graph, or x to link each row to its nearest")
    for name in _OF_EDGES:
        if given[name] is not None and given[name] is not False:
            raise ValueError(f"{name} describes a graph, and none was given: leave it out")
    learnable = given["labels"] is not None and (settings["model"] is None or settings["depth"] is None)
    graph = knn_graph(given["x"], device=None if device is None else read_device(device))
    if (stated := len(given["guesses"] if given["labels"] is None else given["labels"])) != graph.num_nodes:
        raise ValueError(f"x has {graph.num_nodes} rows and the labels have {stated}: pass one for each point")
    return {"graph": graph, "x": given["x"] if learnable else None}


def _numbered(given: dict[str, Any], settings: dict[str, Any], named: dict[str, Any]) -> tuple[Any, Any, Any]:
    import pandas as pd

    first, shown = next(iter(named.values())), None
    for name in {"labels", "guesses"} - set(named):
        if given[name] is not None and (name == "labels" or getattr(given[name], "ndim", 1) == 1):
            raise ValueError(f"{next(iter(named))} holds names and {name} holds numbers: name the classes in both")
    if "labels" in named and given["mask"] is not None:
        masks = (name for name in ("mask", "val_mask") if given[name] is not None)
        shown = (
            torch.stack([read_mask(given[name], name, len(first), torch.device("cpu")) for name in masks])
            .any(0)
            .numpy()
        )
    classes, numbers = number_classes(named, shown)
    if is_a(table := given["guesses"], "pandas", "DataFrame"):
        if missing := [name for name in classes if name not in table.columns]:
            raise ValueError(f"guesses has no column for the class {missing[0]!r}")
        numbers["guesses"] = table[classes].to_numpy()
    if isinstance(shares := settings["class_shares"], Mapping):
        settings = settings | {"class_shares": [shares.get(name, 0) for name in classes]}
    if settings["num_classes"] not in (None, len(classes)):
        raise ValueError(f"num_classes is {settings['num_classes']}, but {len(classes)} classes are named")
    nodes = first.index if isinstance(first, pd.Series) else pd.RangeIndex(len(first))
    return given | numbers, settings, (nodes.to_flat_index(), pd.Index(classes, tupleize_cols=False))

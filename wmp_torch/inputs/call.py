"""The forms of a call that are rewritten before they are checked: points, `HeteroData`, and pandas' names."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from wmp_torch.fit.problem import Problem
from wmp_torch.graph.formats import is_a
from wmp_torch.inputs import hetero
from wmp_torch.inputs.aligned import align, index_of
from wmp_torch.inputs.checked import read_device, read_problem
from wmp_torch.inputs.messages import SEVERAL_LABELS
from wmp_torch.inputs.names import has_names
from wmp_torch.inputs.points import knn_graph

_OF_EDGES = ("edge_weight", "directed", "edge_type", "node_type")
# In the order in which one of them sets the order of the rows.
_BY_NODE = ("labels", "guesses", "x", "mask", "val_mask", "node_type")


class Call(NamedTuple):
    """
    Attributes:
        rows: how many of the first nodes the caller asked about, if not all.
        index: of the labels or guesses, if they came from pandas.
        classes: their names, if they have any.
        notes: lines for the summary.
    """

    problem: Problem
    rows: int | None
    index: Any
    classes: Any
    notes: tuple[str, ...]


def read_call(given: dict[str, Any], settings: dict[str, Any], device: Any, unknown: Any = None) -> Call:
    """`given` holds the arguments that describe nodes and edges."""
    return read_lined_up(*line_up(given), settings, device, unknown)


def read_lined_up(
    given: dict[str, Any], target: str | None, settings: dict[str, Any], device: Any, unknown: Any = None
) -> Call:
    """From what `line_up` returns."""
    settings = dict(settings)
    _check_one_label_each(given["labels"])
    index = index_of(given["guesses"] if given["labels"] is None else given["labels"])
    notes: list[str] = []
    classes = _read_classes(given, settings, unknown, notes)
    rows = None
    if target is not None:
        rows = len(given["labels"])
        given = hetero.flatten(given, target)
    problem = as_problem(given, settings, device)
    notes += () if problem.x is None else problem.x.notes
    return Call(problem, rows, index, classes, tuple(notes))


def line_up(given: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
    """With all that has a row for each node in one order; and the labelled type of a `HeteroData`."""
    if hetero.is_hetero(given["graph"]):
        target = hetero.labelled_type(given["graph"], given["labels"])
        return given | hetero.of_labelled_type(given, target), target
    return given | align({name: given[name] for name in _BY_NODE}, has_graph=given["graph"] is not None), None


def as_problem(given: dict[str, Any], settings: dict[str, Any], device: Any, learns: bool = True) -> Problem:
    """Once classes are numbers, and a `HeteroData` is flat. Only a call that `learns` needs labels."""
    given = dict(given)
    if given["graph"] is None:
        given |= _of_points(given, settings, device)
    type_names = given.pop("type_names", None)
    edges = {name: given.pop(name) for name in _OF_EDGES}
    problem = read_problem(**given, device=device, edges=edges, learns=learns, **settings)
    if type_names is not None:
        problem.graph.type_names = type_names
    return problem


def _check_one_label_each(labels: Any) -> None:
    """The forms that suggest several labels a node. A plain matrix is told from one-hot rows by its values."""
    if sp.issparse(labels) or getattr(labels, "layout", torch.strided) != torch.strided:
        raise TypeError(f"labels is sparse: pass one-hot rows as a dense matrix, and {SEVERAL_LABELS}")
    if is_a(labels, "pandas", "DataFrame"):
        if labels.shape[1] > 1 and labels[:1].to_numpy().dtype.kind == "O":
            raise TypeError(f"labels has several columns, which are not plain numbers: pass one, or {SEVERAL_LABELS}")
    elif isinstance(labels, list | tuple) or getattr(labels, "dtype", None) == np.dtype(object):
        lengths = {len(cell) for cell in labels if isinstance(cell, list | set | np.ndarray)}
        if len(lengths) > 1:
            raise TypeError(f"labels holds lists of several lengths: {SEVERAL_LABELS}, with a matrix [n, targets]")


def _read_classes(given: dict[str, Any], settings: dict[str, Any], unknown: Any, notes: list[str]) -> Any:
    """Number the classes in `given` and `settings`, and return any names. pandas is imported only if need be."""
    if has_names(given["labels"]) or has_names(given["guesses"]):
        from wmp_torch.inputs.classes import number_classes

        return number_classes(given, settings, unknown, notes)
    if unknown is not None:
        raise ValueError("unknown is for classes that have names; among class numbers, mark an unknown one with -1")
    shares = settings["class_shares"]
    if isinstance(shares, Mapping) or index_of(shares) is not None or is_a(given["guesses"], "pandas", "DataFrame"):
        from wmp_torch.inputs.classes import order_by_number

        order_by_number(given, settings)
    return None


def _of_points(given: dict[str, Any], settings: dict[str, Any], device: Any) -> dict[str, Any]:
    if given["x"] is None:
        raise ValueError("there is neither a graph nor points: pass a graph, or x to link each row to its nearest")
    if given["labels"] is None and given["guesses"] is None:
        raise ValueError("points need labels too: pass labels, guesses or both, with one row for each point")
    for name in _OF_EDGES:
        if given[name] is not None and given[name] is not False:
            raise ValueError(f"{name} describes a graph, and none was given: leave it out")
    learnable = given["labels"] is not None and (settings["model"] is None or settings["depth"] is None)
    graph = knn_graph(given["x"], device=None if device is None else read_device(device))
    if (stated := len(given["guesses"] if given["labels"] is None else given["labels"])) != graph.num_nodes:
        raise ValueError(f"x has {graph.num_nodes} rows and the labels have {stated}: pass one for each point")
    return {"graph": graph, "x": given["x"] if learnable else None}

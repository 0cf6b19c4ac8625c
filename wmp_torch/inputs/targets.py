"""A call with several labels for each node: a matrix [n, targets] of 0, 1 and NaN."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from wmp_torch.engine import budget
from wmp_torch.fit.multilabel.labels import Labels
from wmp_torch.graph.formats import as_tensor, is_a
from wmp_torch.inputs.aligned import index_of
from wmp_torch.inputs.call import Call, line_up, read_lined_up
from wmp_torch.inputs.checked import device_for
from wmp_torch.inputs.messages import show
from wmp_torch.inputs.names import MAX_TARGETS

_OF_CLASSES = ("guesses", "delta", "num_classes", "class_shares", "unknown", "model")
_FROM_LISTS = "make one from lists of labels with scikit-learn's MultiLabelBinarizer, or use wmp.classify_table"


class TargetsCall(NamedTuple):
    """The `call` has the labelled nodes, all in one class, and its `classes` are the targets' names."""

    call: Call
    trusted: Labels
    validation: Labels | None


def read_targets_call(given: dict[str, Any], settings: dict[str, Any], device: Any, unknown: Any) -> TargetsCall:
    for name in _OF_CLASSES:
        if (given | settings | {"unknown": unknown})[name] is not None:
            raise ValueError(f"{name} is for one class a node, and multilabel=True does not take it")
    if given["labels"] is None:
        raise ValueError("multilabel=True needs labels: a matrix [n, targets] of 0, 1 and NaN")
    given, kind = line_up(given)
    index = index_of(given["labels"])
    names = _names(given["labels"])
    budget.check_targets(*_checked_shape(given["labels"]), device_for(given["graph"], device))
    values = _matrix(given["labels"])
    is_labelled = _is_known(values).any(1)
    call = read_lined_up(given | {"labels": is_labelled.long() - 1}, kind, settings | {"class_range": (0, 1)}, device)
    problem = call.problem
    if not len(problem.trusted.nodes):
        raise ValueError("there is no label at all: every entry is unknown (NaN or -1), or outside mask")
    _check_values(values, problem.labelled.nodes)
    trusted = _labels(values, problem.trusted.nodes, problem.graph.device)
    validation = _labels(values, problem.validation.nodes, problem.graph.device)
    call = call._replace(index=index, classes=names)
    return TargetsCall(call, trusted, validation if len(validation.nodes) else None)


def _names(labels: Any) -> list[Any] | None:
    if not is_a(labels, "pandas", "DataFrame"):
        return None
    if labels.columns.has_duplicates:
        again = show(str(labels.columns[labels.columns.duplicated()][0]))
        raise ValueError(f"labels has two columns named {again}: give each target a name of its own")
    return labels.columns.tolist()


def _checked_shape(labels: Any) -> tuple[int, int]:
    """Before a sparse matrix is spread out."""
    try:
        shape = np.shape(labels)
    except ValueError:
        shape = (len(labels),)
    if len(shape) != 2 or not shape[1]:
        raise ValueError(f"with multilabel=True, labels is a matrix [n, targets], got {list(shape)}: {_FROM_LISTS}")
    if shape[1] > MAX_TARGETS:
        raise ValueError(f"labels has {shape[1]:,} targets, and a call takes {MAX_TARGETS:,}: pass them in groups")
    return shape[0], shape[1]


def _matrix(labels: Any) -> Tensor:
    if is_a(labels, "pandas", "DataFrame"):
        labels = _frame_values(labels)
    if sp.issparse(labels):
        return as_tensor(labels.toarray(), "labels")
    return as_tensor(labels.to_dense() if isinstance(labels, Tensor) else labels, "labels")


def _frame_values(frame: Any) -> np.ndarray:
    values = np.empty(frame.shape, np.float32)
    for place, (name, column) in enumerate(frame.items()):
        try:
            values[:, place] = column.to_numpy(np.float32, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise TypeError(f"the column {show(str(name))} of labels must hold 0, 1 and NaN: {error}") from None
    return values


def _is_known(values: Tensor) -> Tensor:
    return (values == values) & (values != -1) if values.is_signed() else torch.ones_like(values, dtype=torch.bool)


def _check_values(values: Tensor, nodes: np.ndarray) -> None:
    """Nothing outside the masks is looked at."""
    own = values[torch.from_numpy(nodes)]
    is_negative = own == 0
    if len(wrong := (_is_known(own) & ~is_negative & (own != 1)).nonzero()):
        row, target = wrong[0].tolist()
        cause = f"labels[{nodes[row]}, {target}] is {own[row, target].item()}"
        raise ValueError(f"{cause}, and with multilabel=True a label is 0 or 1, or NaN or -1 where it is unknown")
    if not is_negative.any() and (own < 0).any():
        raise ValueError(
            "labels holds only 1 and -1, and -1 could mean no or unknown: pass labels > 0 if it means no, and use "
            "wmp.rank_sets where only positives are known"
        )


def _labels(values: Tensor, nodes: np.ndarray, device: torch.device) -> Labels:
    rows = torch.from_numpy(nodes)
    own = values.index_select(0, rows.to(values.device)).to(device)
    return Labels(rows.to(device), (own == 1).float(), _is_known(own).float())

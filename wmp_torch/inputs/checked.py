"""The graph, the labels and the settings of a call, as a `Problem`."""

import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wmp_torch.blockmodel import BlockModel
from wmp_torch.engine import budget
from wmp_torch.fit.problem import NO_LABELS, Labelled, Problem
from wmp_torch.graph import Graph
from wmp_torch.graph.formats import as_tensor, listed_arcs, stated_size
from wmp_torch.inputs.messages import SEVERAL_LABELS
from wmp_torch.inputs.node_features import read_features
from wmp_torch.inputs.unknown import wrapped_minus_one

MAX_CLASSES = 1024
MAX_DEPTH = 10_000
# Probabilities that were rounded, or kept in half precision, miss a sum of 1 by this much.
ROW_SUM_SLACK = 0.05


@dataclass(frozen=True)
class Known:
    """What was said about `size` nodes. Guesses lie on the work's device."""

    size: int
    trusted: Labelled
    validation: Labelled
    guesses: Tensor | None
    one_hot_columns: int | None = None


def read_problem(
    graph: Any,
    labels: Any,
    mask: Any,
    val_mask: Any,
    guesses: Any,
    x: Any,
    device: Any,
    edges: dict[str, Any],
    learns: bool = True,
    **options: Any,
) -> Problem:
    """Check everything, and only then build the graph, with the keywords in `edges`."""
    for name, value in edges.items() if isinstance(graph, Graph) else ():
        if value is not None and value is not False and not (name == "directed" and graph.directed):
            raise ValueError(f"a prepared Graph has its weights, direction and types already: pass {name} to wmp.Graph")
    device = device_for(graph, device)
    known = read_known(labels, mask, val_mask, guesses, device)
    size = graph.num_nodes if isinstance(graph, Graph) else stated_size(graph)
    if size is not None and size > known.size:
        raise ValueError(
            f"the graph has {size} nodes, but {'guesses' if labels is None else 'labels'} has {known.size} rows: "
            "pass one for each node, with -1 where it is unknown"
        )
    settings = read_settings(known, **options)
    if x is not None:
        x = read_features(x, known.size, device)
        budget.check_features(known.size, x.values.shape[1], device)
    typed = [edges["directed"] or None, edges["edge_type"], edges["node_type"]]
    is_typed = any(part is not None for part in typed) or (isinstance(graph, Graph) and graph.relations)
    if learns and (x is not None or is_typed):
        check_learnable(len(known.trusted.nodes), settings)
    job: dict[str, Any] = settings | {"validated": len(known.validation.nodes) > 0}
    if isinstance(graph, Graph):
        graph = graph.to(device).with_nodes(known.size)
    else:
        budget.check_job(known.size, listed_arcs(graph), device, built=False, **job)
        graph = Graph(graph, known.size, **edges, device=device)
    budget.check_job(known.size, graph.num_arcs, device, built=True, **job)
    return Problem(graph, known.trusted, known.validation, known.guesses, x=x, **settings)


def check_learnable(labels: int, settings: dict[str, Any]) -> None:
    if not labels:
        raise ValueError("what x, direction and types say of the classes is learned from trusted labels: pass some")
    if settings["model"] is not None and settings["depth"] is not None:
        raise ValueError(
            "with both model and depth nothing is fitted, so x, direction and types cannot be used: leave one out"
        )


def read_known(labels: Any, mask: Any, val_mask: Any, guesses: Any, device: torch.device) -> Known:
    if labels is None and guesses is None:
        raise ValueError("there is no label at all: pass labels, guesses or both")
    guesses = None if guesses is None else _read_guesses(as_tensor(guesses, "guesses").to(device))
    if labels is None:
        if mask is not None or val_mask is not None:
            raise ValueError("mask and val_mask select among labels, and no labels were given")
        return Known(len(guesses), NO_LABELS, NO_LABELS, guesses)

    labels = as_tensor(labels, "labels").to(device)
    if labels.ndim not in (1, 2):
        raise ValueError(f"labels must have shape [n], or [n, k] for one-hot rows, got {list(labels.shape)}")
    labels = labels.reshape(-1) if labels.shape[1:] == (1,) else labels
    if guesses is not None and len(guesses) != len(labels):
        raise ValueError(f"labels has {len(labels)} rows and guesses has {len(guesses)}: pass one for each node")
    shown = None if mask is None else read_mask(mask, "mask", len(labels), device)
    validation = NO_LABELS
    if val_mask is not None:
        held = read_mask(val_mask, "val_mask", len(labels), device)
        if shown is not None and (both := (shown & held).nonzero()).numel():
            raise ValueError(f"node {int(both[0])} is in both mask and val_mask, which must not overlap")
        shown = ~held if shown is None else shown
        validation = _read_classes(labels, held, "labels")
    return Known(len(labels), _read_classes(labels, shown, "labels"), validation, guesses, *labels.shape[1:])


def read_settings(
    known: Known,
    *,
    delta: Any,
    num_classes: Any,
    class_shares: Any,
    model: Any,
    depth: Any,
    backend: str,
    seed: Any,
    class_range: tuple[int, int] | None = None,
) -> dict[str, Any]:
    """The other fields of a `Problem`. `class_range` is that of all ranks' evidence, if `known` is only a part."""
    if model is not None and not isinstance(model, BlockModel):
        raise TypeError(f"model must be a wmp.BlockModel, got {type(model).__name__}")
    if delta is not None:
        if known.guesses is None:
            raise ValueError("delta is the strength of guesses, and no guesses were given")
        if not 0 < (delta := float(delta)) <= 1:
            raise ValueError(f"delta must lie above 0 and at most 1, got {delta}")
    if depth is not None and not 1 <= (depth := _integer(depth, "depth")) <= MAX_DEPTH:
        raise ValueError(f"depth must lie between 1 and {MAX_DEPTH}, got {depth}")
    shares = None if class_shares is None else _read_shares(class_shares)
    soft = known.guesses if known.guesses is not None and known.guesses.ndim == 2 else None
    claims = {
        "num_classes": None if num_classes is None else _integer(num_classes, "num_classes"),
        "model": None if model is None else model.num_classes,
        "class_shares": None if shares is None else len(shares),
        "labels": known.one_hot_columns,
        "guesses": None if soft is None else soft.shape[1],
    }
    classes = _count_classes(known, class_range or evidence_range(known), claims)
    options = {"delta": delta, "class_shares": shares, "model": model, "depth": depth, "backend": backend}
    return {"num_classes": classes, "seed": _integer(seed, "seed"), **options}


def evidence_range(known: Known) -> tuple[int, int]:
    """The lowest and highest class that propagated evidence speaks of; the second is −1 if there is none."""
    classes = known.trusted.labels
    if known.guesses is not None and known.guesses.ndim == 2 and len(known.guesses):
        return 0, int(classes.max(initial=known.guesses.shape[1] - 1))
    if known.guesses is not None and known.guesses.ndim == 1:
        classes = np.concatenate([classes, np.flatnonzero(torch.bincount(known.guesses + 1)[1:].cpu().numpy())])
    return int(classes.min(initial=MAX_CLASSES)), int(classes.max(initial=-1))


def _count_classes(known: Known, class_range: tuple[int, int], claims: dict[str, int | None]) -> int:
    low, high = class_range
    if high < 0:
        raise ValueError("there is no label at all: every entry is unknown (-1 or NaN), or outside mask")
    if low == high and claims["model"] is None:
        raise ValueError(
            f"every label is of class {low}, so there is nothing to tell apart: wmp.rank lists the nodes like them"
        )
    if len(known.validation.labels):
        high = max(high, int(known.validation.labels.max()))
    stated = {name: count for name, count in claims.items() if count is not None}
    if len(set(stated.values())) > 1:
        raise ValueError("the numbers of classes disagree: " + ", ".join(f"{k} has {v}" for k, v in stated.items()))
    name, count = next(iter(stated.items()), ("labels", high + 1))
    if high >= count:
        raise ValueError(f"class {high} occurs, but {name} allows for {count} classes, numbered from 0")
    if not 2 <= count <= MAX_CLASSES:
        raise ValueError(f"{name} has {count} classes; between 2 and {MAX_CLASSES} are supported")
    return count


def read_device(device: Any) -> torch.device:
    try:
        device = torch.device(device)
    except RuntimeError:
        raise ValueError(f"device must be one that torch knows, such as 'cpu' or 'cuda:0', got {device!r}") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device is {device}, but torch finds {torch.cuda.device_count()} CUDA devices here")
    if device.type == "mps":
        raise ValueError("device is mps, which lacks the float64 that the fit needs: pass device='cpu'")
    return device


def device_for(graph: Any, device: Any) -> torch.device:
    """The one that was asked for, or else the graph's."""
    return read_device(_device_of(graph) if device is None else device)


def _device_of(graph: Any) -> torch.device:
    if not isinstance(graph, Tensor | Graph):
        graph = getattr(graph, "adj_t", None) if getattr(graph, "edge_index", None) is None else graph.edge_index
    return graph.device if isinstance(graph, Tensor | Graph) else torch.device("cpu")


def _integer(value: Any, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None


def _read_classes(values: Tensor, selected: Tensor | None, name: str) -> Labelled:
    """The known entries among those selected. Nothing else is looked at."""
    if values.ndim == 2:
        values = _from_one_hot(values, selected)
    if values.dtype == torch.uint8 and (values if selected is None else values[selected]).eq(255).any():
        raise wrapped_minus_one(name, "uint8", 255)
    if values.dtype in (torch.bool, torch.uint8):
        values = values.long()
    known = (values != -1) & (values == values) if values.is_floating_point() else values != -1
    nodes = (known if selected is None else known & selected).nonzero()[:, 0]
    wide = torch.float64 if values.is_floating_point() else torch.int64
    rows, classes = torch.stack([nodes.to(wide), values[nodes].to(wide)]).cpu().numpy()
    wrong = classes != classes.clip(0, MAX_CLASSES - 1).round()
    if wrong.any():
        node = int(rows[wrong][0])
        raise ValueError(
            f"{name}[{node}] is {values[node].item()}: a class is a whole number from 0 to {MAX_CLASSES - 1}, and -1 "
            "or NaN means unknown. Probabilities go in as guesses [n, k]"
        )
    return Labelled(rows.astype(np.int64), classes.astype(np.int64))


def _from_one_hot(rows: Tensor, selected: Tensor | None) -> Tensor:
    """A row of zeros or of NaN is unknown."""
    ones, others = (rows == 1).sum(1), ((rows != 0) & (rows != 1)).any(1) & ~rows.isnan().all(1)
    wrong = (ones > 1) | others
    if len(found := (wrong if selected is None else wrong & selected).nonzero()):
        node = int(found[0])
        if others[node]:
            advice = f"class probabilities go in as guesses [n, k], and {SEVERAL_LABELS}"
            raise ValueError(f"row {node} of labels is not one-hot: {advice}")
        raise ValueError(f"row {node} of labels has {int(ones[node])} ones, but a node has one class: {SEVERAL_LABELS}")
    return torch.where(ones == 1, (rows == 1).byte().argmax(1), -1)


def read_mask(mask: Any, name: str, size: int, device: torch.device) -> Tensor:
    mask = as_tensor(mask, name).to(device)
    if mask.ndim != 1 and mask.shape[1:] != (1,):
        raise ValueError(
            f"{name} must have shape [n], got {list(mask.shape)}: of several splits pass one, {name}[:, 0]"
        )
    mask = mask.reshape(-1)
    if mask.dtype == torch.bool:
        if len(mask) != size:
            raise ValueError(f"{name} has {len(mask)} flags and labels has {size} rows: pass one for each node")
        return mask
    flags = torch.zeros(size, dtype=torch.bool, device=device)
    if not len(mask):
        return flags
    if mask.is_floating_point():
        raise TypeError(f"{name} must hold booleans or node indices, got {mask.dtype}: pass {name}.bool() for flags")
    low, high = torch.stack(torch.aminmax(mask)).tolist()
    if (len(mask) == size or len(mask) > 2) and low >= 0 and high <= 1:
        raise ValueError(
            f"{name} holds {len(mask)} integers that are all 0 or 1, so it could be flags or node indices: "
            f"pass {name}.bool() for flags"
        )
    if low < 0 or high >= size:
        raise ValueError(f"{name} has node index {low if low < 0 else high}, outside the range 0 to {size - 1}")
    return flags.index_fill_(0, mask.long(), True)


def _read_guesses(guesses: Tensor) -> Tensor:
    if guesses.ndim == 1 or guesses.shape[1:] == (1,):
        nodes, classes = _read_classes(guesses.reshape(-1), None, "guesses").on(guesses.device)
        return classes.new_full((len(guesses),), -1).index_copy_(0, nodes, classes)
    if guesses.ndim != 2:
        raise ValueError(f"guesses must be labels [n] or class probabilities [n, k], got shape {list(guesses.shape)}")
    guesses = guesses.float()
    total = guesses.sum(1, keepdim=True)
    blank = guesses.isnan().all(1) | (guesses == 0).all(1)
    wrong = ~(blank | ((guesses >= 0).all(1) & ((total[:, 0] - 1).abs() <= ROW_SUM_SLACK)))
    if wrong.any():
        node = int(wrong.nonzero()[0])
        raise ValueError(
            f"guesses must be class probabilities, but row {node} sums to {float(total[node]):.3g} and its least entry "
            f"is {float(guesses[node].min()):.3g}: for logits or log-probabilities pass guesses.softmax(1)"
        )
    if len(guesses) and blank.all():
        raise ValueError("every row of guesses is empty (all 0 or all NaN)")
    return torch.where(blank[:, None], 0, guesses / total)


def _read_shares(class_shares: Any) -> Tensor:
    shares = as_tensor(class_shares, "class_shares").cpu().double()
    if shares.ndim != 1 or not (shares > 0).all() or not math.isfinite(shares.sum()):
        raise ValueError(f"class_shares must be one positive number for each class, got {shares.tolist()}")
    return shares / shares.sum()

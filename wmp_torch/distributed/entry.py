"""The main job, across ranks."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.distributed import ProcessGroup

from wmp_torch.api import solve
from wmp_torch.blockmodel import BlockModel
from wmp_torch.distributed import shares
from wmp_torch.distributed.owners import Owners
from wmp_torch.distributed.part import GraphPart
from wmp_torch.distributed.ranks import Ranks
from wmp_torch.engine import backends, budget
from wmp_torch.fit.problem import Problem
from wmp_torch.graph.edge_types import read_types
from wmp_torch.graph.formats import read_arcs
from wmp_torch.inputs.checked import check_learnable, evidence_range, read_settings
from wmp_torch.native import memory
from wmp_torch.native.settings import plain_settings
from wmp_torch.result import Result


@plain_settings
def classify(
    edge_index: Any,
    nodes: Any = None,
    labels: Any = None,
    *,
    num_nodes: int,
    x_nodes: Any = None,
    x: Any = None,
    edge_weight: Any = None,
    directed: bool = False,
    edge_type: Any = None,
    type_nodes: Any = None,
    node_type: Any = None,
    val_mask: Any = None,
    guess_nodes: Any = None,
    guesses: Any = None,
    delta: float | None = None,
    num_classes: int | None = None,
    class_shares: Any = None,
    model: BlockModel | None = None,
    depth: int | None = None,
    device: torch.device | str | None = None,
    backend: str = "auto",
    seed: int = 0,
    group: ProcessGroup | None = None,
    timeout: float | None = None,
) -> Result:
    """`wmp.classify` for a graph that is spread over the ranks of a `torchrun` job. Every rank calls it.

    A rank passes any share of the edges, labels and guesses, or none, and the same options as the others. Bad input on
    one rank raises its error on all.

    Args:
        edge_index: [2, m], this rank's share of the arcs, by their ids in the whole graph.
        nodes, labels: [count] ids of any nodes, and their trusted classes; −1 or NaN is unknown.
        num_nodes: of the whole graph.
        x_nodes, x: ids of any nodes, and their rows of features.
        type_nodes, node_type: ids of any nodes, and their types; 0 where no rank gives one.
        edge_weight, edge_type: [m], on every rank that has edges or on none.
        val_mask: [count] booleans, true for the labels that choose and calibrate and are never propagated.
        guess_nodes, guesses: ids of any nodes, and their noisy labels or rows of class probabilities.
        directed, delta, num_classes, class_shares, model, depth, backend, seed: as for `wmp.classify`.
        device: by default that of `edge_index`. "cuda" is the GPU of this rank's `LOCAL_RANK`.
        group: by default all ranks. If no process group exists, one is started: NCCL on GPUs, Gloo on CPUs.
        timeout: sets the group's longest wait for a rank, in seconds. A group that is started here has 600.

    Returns:
        The result for the nodes that this rank owns, whose ids are `result.nodes`. The model, the depth and the
        held-out scores are those of the whole graph, and the same on every rank.
    """
    if device is None:
        device = edge_index.device if isinstance(edge_index, torch.Tensor) else "cpu"
    ranks = Ranks(device, group, timeout)
    device = ranks.device
    options = {"delta": delta, "num_classes": num_classes, "class_shares": class_shares, "model": model}
    options |= {"depth": depth, "backend": backend, "seed": seed}

    with ranks.together():
        backends.choose(backend, device)
        if not hasattr(num_nodes, "__index__") or num_nodes < 1:
            raise ValueError(f"num_nodes must be the whole graph's number of nodes, got {num_nodes!r}")
        source, target, weight, *_ = read_arcs([[], []] if edge_index is None else edge_index, num_nodes, edge_weight)
        labelled = shares.read_labels(nodes, labels, val_mask, num_nodes, device)
        guessed = shares.read_guesses(guess_nodes, guesses, num_nodes, device)
        edge_type = None if edge_type is None else read_types(edge_type, "edge_type", len(source), "edge")
        features, types, as_read = shares.read_node_values(x_nodes, x, type_nodes, node_type, num_nodes, device)
        facts: dict[str, Any] = {name: shares.describe(value) for name, value in options.items()}
        facts |= {"num_nodes": int(num_nodes), "the kind of device": device.type}
        facts["edge_weight"] = None if not len(source) else "none" if weight is None else "weights"
        facts["the shape of a guess"] = None if guessed is None else list(guessed.values.shape[1:])
        facts |= {"directed": bool(directed), "edge_type": edge_type is not None if len(source) else None}
        facts["the columns of x"] = None if features is None else features.values.shape[1]
        facts["the frame x (use one CategoricalDtype for a column)"] = as_read and shares.describe_columns(as_read)
        facts["node_type"] = None if types is None else True
    facts = shares.agree(ranks, facts)
    edge_type = (source[:0].long() if edge_type is None else edge_type) if facts["edge_type"] else None
    if facts["edge_weight"] == "weights":
        precise = ranks.total(torch.tensor(weight is not None and weight.dtype == torch.float64))
        weight = (torch.empty(0) if weight is None else weight).to(torch.float64 if precise else torch.float32)
    else:
        weight = None

    with (
        memory.shared_by(ranks.sharing_memory()),
        torch.cuda.device(device) if device.type == "cuda" else nullcontext(),
    ):
        owners = Owners(ranks, facts["num_nodes"], source, target)
        known = shares.collect_known(owners, labelled, guessed, facts["the shape of a guess"])
        lows, highs, held = zip(
            *ranks.share([*evidence_range(known), int(known.validation.labels.max(initial=-1))]), strict=True
        )
        with ranks.together():
            # A class that only validation labels have counts too, wherever they lie.
            everywhere = replace(known, validation=known.validation._replace(labels=np.array(held)))
            settings = read_settings(everywhere, class_range=(min(lows), max(highs)), **options)
            job = settings | {"validated": max(held) >= 0}
            budget.check_job(len(owners.rows), owners.ends // 2, device, built=False, **job)
        if columns := facts["the columns of x"]:
            with ranks.together():
                budget.check_features(len(owners.rows), columns, device)
            is_sparse = bool(ranks.total(torch.tensor(features is not None and features.values.is_sparse)))
            values = shares.collect_features(owners, features, columns, is_sparse)
            x = shares.named_like(ranks, values, as_read)
        if columns or directed or facts["edge_type"] or facts["node_type"]:
            check_learnable(int(ranks.total(torch.tensor(len(known.trusted.nodes)))), settings)
        part = GraphPart(owners, source, target, weight, directed, edge_type)
        part.node_type = shares.collect_types(owners, types) if facts["node_type"] else None
        with ranks.together():
            budget.check_job(part.table_rows, part.num_arcs, device, built=True, **job)
        result = solve(Problem(part, known.trusted, known.validation, known.guesses, x=x, **settings))
        result.record.settle()
    return replace(result, nodes=torch.arange(owners.rows.start, owners.rows.stop, device=device))

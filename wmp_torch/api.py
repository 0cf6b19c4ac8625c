"""The main jobs."""

from typing import Any, Literal, overload

import torch

from wmp_torch.blockmodel import BlockModel
from wmp_torch.engine import backends
from wmp_torch.fit.answers import answer
from wmp_torch.fit.problem import Problem
from wmp_torch.inputs.call import read_call
from wmp_torch.inputs.known import read_ranking_call
from wmp_torch.inputs.sets import read_sets_call
from wmp_torch.inputs.targets import read_targets_call
from wmp_torch.native.settings import plain_settings
from wmp_torch.result import Result
from wmp_torch.result.multilabel import MultilabelResult, solve_targets
from wmp_torch.result.ranking import Ranking, ranking_of
from wmp_torch.result.rankings import Rankings, rankings_of


@overload
def classify(
    graph: Any, labels: Any = None, mask: Any = None, *, multilabel: Literal[False] = False, **options: Any
) -> Result: ...
@overload
def classify(
    graph: Any, labels: Any, mask: Any = None, *, multilabel: Literal[True], **options: Any
) -> MultilabelResult: ...
@plain_settings  # type: ignore[misc]
def classify(
    graph: Any,
    labels: Any = None,
    mask: Any = None,
    *,
    multilabel: bool = False,
    x: Any = None,
    edge_weight: Any = None,
    directed: bool = False,
    edge_type: Any = None,
    node_type: Any = None,
    val_mask: Any = None,
    guesses: Any = None,
    delta: float | None = None,
    num_classes: int | None = None,
    class_shares: Any = None,
    unknown: Any = None,
    model: BlockModel | None = None,
    depth: int | None = None,
    device: torch.device | str | None = None,
    backend: str = "auto",
    seed: int = 0,
) -> Result | MultilabelResult:
    """Label every node of a graph from a few known or noisy labels.

    Weighted message passing with minimum-energy flows, from "Weighted Message Passing and Minimum Energy Flow for
    Heterogeneous Stochastic Block Models with Side Information" (Cai, Liang and Rakhlin, JMLR 2020).

    Args:
        graph: an edge index [2, m], a square matrix (dense, or sparse in SciPy or torch), a PyG `Data` (its `y` is
            never read), an igraph graph, a networkx graph whose nodes are 0 to n−1, or a prepared `Graph`. With
            `HeteroData`, `labels` is {node type: labels}, and the result's rows are that type's nodes. None is
            `knn_graph(x)`.
        labels: trusted classes [n], with −1 or NaN for unknown; one-hot rows [n, k], with zeros for unknown; or class
            names, which give the result `classes` and a `table`. Other pandas objects are aligned to the index of a
            Series, and the result has a `table` under it.
        mask: booleans or node indices. Labels outside it and `val_mask` have no effect.
        multilabel: whether a node may have several labels. `labels` is then a matrix or data frame [n, targets] of 0, 1
            and NaN for unknown, and the result is a `MultilabelResult`. It takes no guesses, model or class shares.
        x: [n, d] features, dense or sparse, with NaN for missing; or a data frame of numbers, booleans, categories and
            dates. With `HeteroData`, a dict by node type.
        edge_weight: [m], not negative.
        directed: whether an arc's direction is evidence.
        edge_type, node_type: [m] and [n] integers. Only the types of node that have labels are scored.
        val_mask: labels that choose and calibrate, and are never propagated.
        guesses: noisy labels [n] or class probabilities [n, k]. They may be overruled.
        delta: the strength δ of `guesses`; fitted when left out.
        num_classes: for when the labels lack a class.
        class_shares: [k], or a dict or Series by class, for when the labels were not drawn at random.
        unknown: the names that mean "no label" beside a missing value; by default -1 and words such as "unknown".
        model: the block model; fitted when left out.
        depth: the number of steps; fitted when left out.
        device: where to work; by default where the graph is.
        backend: "fused", "scatter" for the portable step, or "auto" for the fastest that applies.
        seed: draws the held-out folds.
    """
    backends.check_backend(backend)
    settings = {"delta": delta, "num_classes": num_classes, "class_shares": class_shares, "model": model}
    settings |= {"depth": depth, "backend": backend, "seed": seed}
    given = {"graph": graph, "labels": labels, "mask": mask, "val_mask": val_mask, "guesses": guesses, "x": x}
    given |= {"edge_weight": edge_weight, "directed": directed, "edge_type": edge_type, "node_type": node_type}
    if multilabel:
        return solve_targets(read_targets_call(given, settings, device, unknown))
    call = read_call(given, settings, device, unknown)
    return solve(call.problem).as_asked(call)


@plain_settings
def rank(
    graph: Any,
    known: Any,
    *,
    weights: Any = None,
    negatives: Any = None,
    num_nodes: int | None = None,
    share: float | None = None,
    x: Any = None,
    edge_weight: Any = None,
    directed: bool = False,
    edge_type: Any = None,
    node_type: Any = None,
    device: torch.device | str | None = None,
    backend: str = "auto",
    seed: int = 0,
) -> Ranking:
    """List a graph's nodes by their likeness to some known positives, such as bad accounts.

    Args:
        graph: as for `classify`. With `HeteroData`, `known` is {node type: nodes}.
        known, negatives: node indices or booleans: the positives, and any nodes that were cleared.
        weights: how much each positive counts: one for each entry of `known`, be those indices or booleans.
        num_nodes: by default what the input states, or else the largest id of an edge plus one.
        share: of all nodes of the positives' type that are positive, known ones included. It gives probabilities.
        x, edge_weight, directed, edge_type, node_type, device, backend: as for `classify`.
        seed: on a large graph, draws the nodes against which features, direction and types are weighed.
    """
    backends.check_backend(backend)
    if share is not None and not 0 < share < 1:
        raise ValueError(f"share must lie between 0 and 1, got {share}")
    given = {"graph": graph, "x": x}
    given |= {"edge_weight": edge_weight, "directed": directed, "edge_type": edge_type, "node_type": node_type}
    settings: dict[str, Any] = {"device": device, "backend": backend, "seed": seed}
    call, weights, index = read_ranking_call(given, known, negatives, weights, num_nodes, **settings)
    with torch.no_grad():
        return ranking_of(call.problem, weights, share).as_asked(call, index)


@plain_settings
def rank_sets(
    graph: Any,
    sets: Any,
    *,
    num_nodes: int | None = None,
    x: Any = None,
    edge_weight: Any = None,
    directed: bool = False,
    edge_type: Any = None,
    node_type: Any = None,
    device: torch.device | str | None = None,
    backend: str = "auto",
    seed: int = 0,
) -> Rankings:
    """`rank` for many sets of known positives on one graph, such as gene sets, in far less time than one by one.

    Args:
        sets: a dict from each set's name to what `rank` takes as `known`, or a data frame with a column of flags each.
        graph, num_nodes, x, edge_weight, directed, edge_type, node_type, device, backend, seed: as for `rank`.

    Returns:
        A dict with a `Ranking` for each name. Its `heldout` lists each set's held-out AUC and `signal`.
    """
    backends.check_backend(backend)
    given = {"graph": graph, "x": x}
    given |= {"edge_weight": edge_weight, "directed": directed, "edge_type": edge_type, "node_type": node_type}
    return rankings_of(*read_sets_call(given, sets, num_nodes, device=device, backend=backend, seed=seed))


def solve(problem: Problem) -> Result:
    """Answer a checked problem, on one device or on one rank's part of a graph."""
    with torch.no_grad():
        return Result.of(answer(problem))

"""The main job."""

from typing import Any

import torch

from wmp_torch import given
from wmp_torch.blockmodel import BlockModel
from wmp_torch.engine import backends, readout
from wmp_torch.fit.answer import Fitted
from wmp_torch.fit.classes import fit_present_classes
from wmp_torch.fit.folds import guessed_nodes
from wmp_torch.fit.problem import Problem
from wmp_torch.inputs.checked import read_problem
from wmp_torch.result import Result
from wmp_torch.result.summary import Record


def classify(
    graph: Any,
    labels: Any = None,
    mask: Any = None,
    *,
    edge_weight: Any = None,
    val_mask: Any = None,
    guesses: Any = None,
    delta: float | None = None,
    num_classes: int | None = None,
    class_shares: Any = None,
    model: BlockModel | None = None,
    depth: int | None = None,
    device: torch.device | str | None = None,
    backend: str = "auto",
    seed: int = 0,
) -> Result:
    """Label every node of a graph from a few known or noisy labels.

    Weighted message passing with minimum-energy flows, from "Weighted Message Passing and Minimum Energy Flow for
    Heterogeneous Stochastic Block Models with Side Information" (Cai, Liang and Rakhlin, JMLR 2020).

    Args:
        graph: an edge index [2, m], a SciPy or torch sparse matrix, a PyG `Data` (its `y` is never read), a networkx
            graph whose nodes are 0 to n−1, or a prepared `Graph`.
        labels: trusted classes, [n] or [n, 1], with −1 or NaN for unknown.
        mask: booleans or node indices. Labels outside it and `val_mask` have no effect.
        edge_weight: [m], not negative.
        val_mask: labels that choose and calibrate, and are never propagated.
        guesses: noisy labels [n] or class probabilities [n, k]. They may be overruled.
        delta: the strength δ of `guesses`; fitted when left out.
        num_classes: for when the labels lack a class.
        class_shares: [k], for when the labels were not drawn at random.
        model: the block model; fitted when left out.
        depth: the number of steps; fitted when left out.
        device: where to work; by default where the graph is.
        backend: "fused", "scatter" for the portable step, or "auto" for the fastest that applies.
        seed: draws the held-out folds.
    """
    backends.check_backend(backend)
    settings = {"delta": delta, "num_classes": num_classes, "class_shares": class_shares, "model": model}
    settings |= {"depth": depth, "backend": backend, "seed": seed}
    return solve(read_problem(graph, labels, mask, val_mask, guesses, edge_weight, device, **settings))


def solve(problem: Problem) -> Result:
    """Answer a checked problem, on one device or on one rank's part of a graph."""
    with torch.no_grad(), torch.autocast(problem.graph.device.type, enabled=False):
        fitted = fit_present_classes(problem) if problem.model is None or problem.depth is None else given.run(problem)
        answer = readout.decide(fitted.scores, fitted.reached, fitted.shares, *problem.trusted)
        if fitted.doubt:
            doubt = fitted.reached.index_fill(0, problem.trusted.nodes, False).to(answer.proba) * fitted.doubt
            answer.proba.lerp_(doubt.new_tensor(1 / problem.num_classes), doubt[:, None])
        graph, model, route = problem.graph, problem.model or _fitted_model(problem, fitted), fitted.route
        record = _record(problem, fitted)
        return Result(*answer, fitted.reached, fitted.energy, model, route.depth, fitted.heldout, graph, record, route)


def _fitted_model(problem: Problem, fitted: Fitted) -> BlockModel:
    nodes = problem.graph.all_nodes
    sizes = (fitted.shares.cumsum(0) * nodes).round().diff(prepend=fitted.shares.new_zeros(1))
    return BlockModel.from_spectrum(fitted.spectrum, sizes, problem.graph.all_arcs / nodes)


def _record(problem: Problem, fitted: Fitted) -> Record:
    guessed = 0 if problem.guesses is None else len(guessed_nodes(problem))
    unreached = len(fitted.reached) - int(fitted.reached.count_nonzero())
    counts = torch.tensor([len(problem.trusted.nodes), len(problem.validation.nodes), guessed, unreached])
    labels, validation, guessed, unreached = problem.graph.total(counts).tolist()
    named = frozenset(name for name in ("model", "depth", "delta") if getattr(problem, name) is not None)
    return Record(labels, validation, guessed, unreached, fitted.delta, named, fitted.route.voiced)

"""Many sets of known nodes on one graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from wmp_torch.engine import budget
from wmp_torch.fit.problem import Labelled, Problem
from wmp_torch.graph.formats import as_tensor
from wmp_torch.inputs.aligned import align
from wmp_torch.inputs.call import Call
from wmp_torch.inputs.checked import read_mask
from wmp_torch.inputs.hetero import is_hetero, labelled_type
from wmp_torch.inputs.known import count_listed, read_ranking_call
from wmp_torch.inputs.names import has_names


class SetsCall(NamedTuple):
    """A `call` on the graph, each set's `problems` by name, and the `index` of their flags if they have one."""

    call: Call
    problems: dict[Any, Problem]
    index: Any


def read_sets_call(given: dict[str, Any], sets: Any, num_nodes: int | None, **settings: Any) -> SetsCall:
    """`settings` are the device, the backend and the seed."""
    kind, named = _by_name(sets, given["graph"])
    flags = {name: nodes for name, nodes in named.items() if _are_flags(name, nodes)}
    # Flags say how many nodes there are, and in which order. Without them, any node stands in while the graph is read.
    leader = next(iter(flags.values()), None)
    first = [0] if leader is None else leader
    call, _, index = read_ranking_call(
        given, first if kind is None else {kind: first}, None, None, num_nodes, **settings
    )
    graph = call.problem.graph
    budget.check_sets(graph.num_nodes, len(named), graph.device)
    problems = {}
    for name, nodes in named.items():
        with _naming(name):
            if name in flags:
                nodes = align({"mask": leader, "known": nodes}, has_graph=True).get("known", nodes)
            problems[name] = _problem(call, nodes)
    return SetsCall(call, problems, index)


def _by_name(sets: Any, graph: Any) -> tuple[str | None, dict[Any, Any]]:
    """The type of node that the sets of a `HeteroData` hold, and each set's nodes."""
    if not hasattr(sets, "items"):
        raise TypeError(f"sets must be a dict from each set's name to its nodes, got {type(sets).__name__}")
    named = dict(sets.items())
    if not named or len(named) < len(sets.keys()):
        raise ValueError("sets must hold at least one set, and each under a name of its own")
    kind = None
    if is_hetero(graph):
        kind, *others = {labelled_type(graph, nodes, "each set") for nodes in named.values()}
        if others:
            raise ValueError(f"the sets hold nodes of the types {sorted([kind, *others])}: pass one type at a time")
        named = {name: nodes[kind] for name, nodes in named.items()}
    return kind, {name: list(nodes) if isinstance(nodes, set | frozenset) else nodes for name, nodes in named.items()}


def _are_flags(name: Any, nodes: Any) -> bool:
    with _naming(name):
        if has_names(nodes):
            raise TypeError("it holds names: for ids of your own, use wmp.rank_sets_table")
        values = as_tensor(nodes, "known")
        are_flags = values.dtype == torch.bool
        if not (values.any() if are_flags else values.numel()):
            raise ValueError("it holds no node, and a ranking starts from at least one")
        return are_flags


def _problem(call: Call, nodes: Any) -> Problem:
    size = call.rows or call.problem.graph.num_nodes
    rows = np.flatnonzero(read_mask(nodes, "known", size, torch.device("cpu")).numpy())
    problem = replace(call.problem, trusted=Labelled(rows, np.ones_like(rows)))
    count_listed(problem)
    return problem


@contextmanager
def _naming(name: Any) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise type(error)(f"the set {name!r}: {error}") from None

"""A new graph's types of node and of edge, in the order of a fit's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from wmp_torch.fit.problem import Problem
from wmp_torch.graph import Graph
from wmp_torch.inputs.messages import listing, show
from wmp_torch.reuse.schema import UNTYPED, Types, edge_names, node_names


def with_types_of(types: Types, problem: Problem) -> Problem:
    scored = tuple(number for number, name in node_names(problem.graph).items() if name in types.scored)
    problem = replace(problem, graph=_reordered(problem.graph, types), scored_types=scored)
    if problem.scored is not None:
        nodes = problem.trusted.nodes
        if len(strays := nodes[~problem.scored.cpu().numpy()[nodes]]):
            labelled = listing(types.scored)
            raise ValueError(f"node {strays[0]} has a label, and the fit labels only nodes of type {labelled}")
    return problem


def _reordered(graph: Graph, types: Types) -> Graph:
    if graph.directed != types.directed:
        raise ValueError(f"the prepared Graph has directed={graph.directed}, and the fit's had {types.directed}")
    if types.nodes or graph.node_order:
        graph = graph.with_node_order(_in_order(node_names(graph), types.nodes, "node"))
    if not graph.num_arcs and types.edges:
        return graph.with_edge_order((-1,) * len(types.edges), types.relations)
    if types.edges or graph.edge_order:
        graph = graph.with_edge_order(_in_order(edge_names(graph), types.edges, "edge"), types.relations)
    return graph


def _in_order(found: Mapping[int, str], known: Sequence[str], what: str) -> tuple[int, ...]:
    """The graph's number for each `known` type. It may lack some, but have no other."""
    has_types = bool(set(found.values()) - {UNTYPED})
    had_types = bool(set(known) - {UNTYPED})
    if has_types and not had_types:
        raise ValueError(f"the fit was made without types of {what}: leave them out, or fit again with them")
    if had_types and not has_types:
        raise ValueError(f"the fit was made with the types of {what} {listing(known)}, and none were given")
    if new := [name for name in found.values() if name not in known]:
        raise ValueError(f"the fit knows no {what} of type {show(new[0])}; it knows {listing(known)}")
    numbers = {name: number for number, name in found.items()}
    return tuple(numbers.get(name, -1) for name in known)

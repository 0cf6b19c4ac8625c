"""What a fit was given, by name: its classes, columns, types and settings."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from wmp_torch.blockmodel import BlockModel
from wmp_torch.fit.problem import Features, Problem
from wmp_torch.graph import Graph

# The one type of a directed graph's edges, where none is given.
UNTYPED = "(untyped)"


class Columns(NamedTuple):
    """`width` counts them, and the rest is as in `Features`."""

    width: int
    names: Sequence[str] | None
    categories: Mapping[int, Sequence[str]]
    levels: Mapping[int, Sequence[str]]

    @classmethod
    def of(cls, x: Features) -> "Columns":
        return cls(x.values.shape[1], x.names, dict(x.categories), dict(x.levels))

    @property
    def category_names(self) -> list[str]:
        """Of the columns that hold categories, in an order or not."""
        return [] if self.names is None else [self.names[place] for place in (*self.categories, *self.levels)]


class Types(NamedTuple):
    """
    Attributes:
        nodes, edges: the types' names, in the graph's order.
        scored: those of the nodes that had labels.
        relations: as `Graph.relation_numbers`.
    """

    directed: bool
    nodes: Sequence[str]
    edges: Sequence[str]
    scored: Sequence[str]
    relations: Sequence[int]

    @classmethod
    def of(cls, problem: Problem) -> "Types":
        graph = problem.graph
        nodes = node_names(graph)
        scored = [] if graph.node_type is None else graph.node_type[problem.scored].unique().tolist()
        scored_names = [nodes[number] for number in scored]
        edges = edge_names(graph)
        return cls(graph.directed, list(nodes.values()), list(edges.values()), scored_names, graph.relation_numbers)


class Schema(NamedTuple):
    """
    Attributes:
        classes: their names, if they have any.
        guesses: "labels" or "probabilities", if there were any.
        is_weighted: whether the edges differed in weight.
        model, depth, delta, seed: as they were given.
    """

    num_classes: int
    classes: Sequence[Any] | None
    columns: Columns | None
    types: Types
    guesses: str | None
    is_weighted: bool
    model: BlockModel | None
    depth: int | None
    delta: float | None
    seed: int

    @classmethod
    def of(cls, problem: Problem, classes: Sequence[Any] | None) -> "Schema":
        return cls(
            num_classes=problem.num_classes,
            classes=None if classes is None else [_plain(name) for name in classes],
            columns=None if problem.x is None else Columns.of(problem.x),
            types=Types.of(problem),
            guesses=kind_of_guesses(problem),
            is_weighted=problem.graph.weight is not None,
            model=problem.model,
            depth=problem.depth,
            delta=problem.delta,
            seed=problem.seed,
        )


def kind_of_guesses(problem: Problem) -> str | None:
    if problem.guesses is None:
        return None
    return "probabilities" if problem.guesses.ndim == 2 else "labels"


def node_names(graph: Graph) -> dict[int, str]:
    """Of the types that occur, by their numbers, in the graph's order."""
    return {number: graph.type_names.nodes.get(number, str(number)) for number in graph.node_order}


def edge_names(graph: Graph) -> dict[int, str]:
    if graph.has_edge_types:
        return {number: graph.type_names.edges.get(number, str(number)) for number in graph.edge_order}
    if graph.is_typed_by_ends:
        return {number: f"kind {number >> 8} to kind {number & 255}" for number in graph.edge_order}
    return dict.fromkeys(graph.edge_order, UNTYPED)


def _plain(name: Any) -> Any:
    """A class that is neither text nor a number, such as a date, goes by its text."""
    return name if isinstance(name, str | int | float) else str(name)

"""Nodes, links and attributes as a reader knows them."""

import calendar
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wmp_torch.fit.problem import Features
from wmp_torch.graph import Graph
from wmp_torch.graph.edge_types import MOST_TYPES

_WEEKDAY = " (weekday)"
# The columns that are made from a date, beside its own.
OF_DATES = (_WEEKDAY, " (hour)")


class NamedRelation(NamedTuple):
    """A relation's arcs on the host. `way` is "incoming", "outgoing", or empty where there is no direction."""

    title: str
    way: str
    rowptr: np.ndarray
    col: np.ndarray

    def has(self, row: int, neighbour: int) -> bool:
        return neighbour in self.col[self.rowptr[row] : self.rowptr[row + 1]]

    @property
    def links(self) -> str:
        """As in "incoming 'negative' links"."""
        return " ".join(filter(None, [self.way, self.title and f"'{self.title}'", "links"]))


@dataclass(frozen=True)
class Names:
    """`ids` is a pandas index for the first rows, or None."""

    graph: Graph
    ids: Any

    @cached_property
    def node_type(self) -> np.ndarray:
        types = self.graph.node_type
        return np.broadcast_to(0, self.graph.num_nodes) if types is None else types.cpu().numpy()

    def node(self, row: int) -> str:
        """One of a kind that has no labels goes with the name of its kind."""
        names = self.graph.type_names
        kind = int(self.node_type[row])
        if not kind or kind not in names.nodes:
            return str(row if self.ids is None or row >= len(self.ids) else self.ids[row])
        place = row - int(self.node_type.searchsorted(kind))
        return f"{names.nodes[kind]} {names.ids[kind][place] if kind in names.ids else place}"

    @cached_property
    def relations(self) -> list[NamedRelation]:
        graph = self.graph
        ways = ("incoming", "outgoing") if graph.directed else ("", "")
        return [
            NamedRelation(
                self._title(number >> graph.directed), ways[number & 1], *(part.cpu().numpy() for part in arcs[:2])
            )
            for number, (arcs, _) in zip(graph.relation_numbers, graph.relations, strict=False)
        ]

    def link(self, row: int, neighbour: int) -> list[str]:
        """The arcs between two neighbours, as in "bob -> ann 'cash'", where that says more than the nodes do."""
        ways: dict[str, set[str]] = {}
        for relation in self.relations:
            if not self.graph.is_typed_by_ends and relation.has(row, neighbour):
                ways.setdefault(relation.title, set()).add(relation.way)
        ours, theirs = (self.node(end) for end in (row, neighbour))
        # A link to a device, of the type "devices.csv", goes without saying.
        kinds = {self.graph.type_names.nodes.get(int(self.node_type[end]), "") for end in (row, neighbour)}
        said = []
        for title, found in ways.items():
            if len(kinds) == 1 or (title and not title.casefold().startswith(tuple(kinds))):
                arrow = "<->" if len(found) == 2 else "->" if self.graph.directed else "--"
                ends = (theirs, ours) if found == {"incoming"} else (ours, theirs)
                said.append(f" {arrow} ".join(ends) + (title and f" '{title}'"))
        return said

    def _title(self, place: int) -> str:
        graph = self.graph
        names = graph.type_names
        number = graph.edge_order[place]
        if place == MOST_TYPES - 1 and len(graph.edge_order) > MOST_TYPES:
            return "other"
        if graph.has_edge_types:
            return names.titles.get(number, names.edges.get(number, f"type {number}"))
        if not graph.is_typed_by_ends or number < 0:
            return ""
        kinds = (graph.node_order[end] for end in divmod(number, 256))
        return "-".join(names.nodes.get(kind, f"type {kind}") for kind in kinds)


def cell_text(x: Features, column: int, value: float) -> str:
    """A value as it was given, as far as float32 keeps it; and nothing for a gap."""
    name = x.name(column)
    if np.isnan(value):
        return ""
    if (levels := x.categories.get(column, x.levels.get(column))) is not None:
        return levels[int(value)]
    if x.names is not None and name + _WEEKDAY in x.names:
        return str(np.datetime64(int(np.floor(value)), "D"))
    if name.endswith(_WEEKDAY) and value in range(7):
        return calendar.day_name[int(value)]
    return number_text(value)


def number_text(value: float) -> str:
    return f"{value:.0f}" if 1e6 <= abs(value) < 1e12 else f"{value:.7g}"

"""An explanation in words that a reader can check: paths to known nodes, columns with values, and numbers of links."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

from wmp_torch.fit.problem import Features
from wmp_torch.result.explain import Explanation, Influence
from wmp_torch.result.naming import Names
from wmp_torch.result.paths import Paths
from wmp_torch.result.telling import Comparison, telling_columns, telling_links

MOST_NAMED = 3
# A longer path is told by its length.
_MOST_STEPS = 5
# Evidence with less than this share of all that speaks for an answer is left out.
_NOTABLE = 0.12
# So is a known node that counts less than this share of what the strongest does.
_FAINT = 0.1
# What can be named for a source. For any other it is the paths.
_NAMED = {
    "class shares": (),
    "known negatives": (),
    "own guess": ("guess",),
    "degrees": ("links",),
    "direction and types": ("links", "paths"),
    "features": ("columns",),
    "surroundings": ("links", "columns"),
}
# What is said where nothing can be named.
_VAGUE = {
    "paths": "known nodes far from it",
    "guess": "its own guess",
    "links": "the numbers of links around it",
    "columns": "its attributes and its neighbours', taken together",
}


@dataclass(frozen=True)
class Reasons:
    """Known nodes go with the names of their `classes`, or in a ranking, which has None, as known."""

    names: Names
    x: Features | None
    backend: str
    classes: Sequence[Any] | None

    def add_to(self, explanations: Sequence[Explanation], comparison: Comparison) -> None:
        """One for each of the `comparison`'s rows, whose labels are still rows and numbers."""
        links = cache(lambda: telling_links(self.names, comparison, self.backend))
        columns = cache(lambda: self.x and telling_columns(self.x, comparison))
        for place, (row, explanation) in enumerate(zip(comparison.rows.tolist(), explanations, strict=True)):
            kinds = _notable_kinds(explanation)
            for kind in kinds:
                if kind == "paths":
                    explanation.reasons += self._of_paths(row, explanation[:MOST_NAMED])
                elif kind == "guess":
                    explanation.reasons.append(_VAGUE[kind])
                elif by_row := links() if kind == "links" else columns():
                    explanation.reasons += by_row[place]
            if kinds and not explanation.reasons:
                explanation.reasons += [_VAGUE[kinds[0]], *self._of_paths(row, explanation[:1])]

    @cached_property
    def _paths(self) -> Paths:
        return Paths(self.names.graph)

    def _of_paths(self, row: int, influences: Sequence[Influence]) -> list[str]:
        """The shortest first. Known nodes on one way share a phrase, and one that lies behind another is left out."""
        by_way: dict[tuple[int, ...], list[Influence]] = {}
        for one in influences:
            if one.weight > _FAINT * abs(influences[0].weight) and one.node != row:
                by_way.setdefault(tuple(self._paths.between(row, one.node)[:-1]), []).append(one)
        named = {one.node for ends in by_way.values() for one in ends}
        return [self._phrase(way, by_way[way]) for way in sorted(by_way, key=len) if named.isdisjoint(way)]

    def _phrase(self, way: tuple[int, ...], ends: list[Influence]) -> str:
        """`way` leads from the node up to the `ends`."""
        names = self.names
        if self.classes is None:
            known = "known " + ", ".join(names.node(one.node) for one in ends)
        else:
            known = ", ".join(f"{names.node(one.node)} ({self.classes[one.label]})" for one in ends)
        if len(way) > _MOST_STEPS:
            return f"{len(way)} steps from {known}"
        through = ", ".join(map(names.node, way[1:]))
        if len(way) == 2 and names.node_type[way[0]] != names.node_type[way[1]]:
            phrase = f"shares {through} with {known}"
        else:
            phrase = f"linked to {known}" + (through and f" through {through}")
        steps = [*pairwise(way), *((way[-1], one.node) for one in ends)]
        arcs = ", ".join(arc for step in steps for arc in names.link(*step))
        return phrase + (arcs and f" [{arcs}]")


def _notable_kinds(explanation: Explanation) -> list[str]:
    """The strongest first."""
    shares: dict[str, float] = {}
    for source, share in explanation.sources.items():
        for kind in _NAMED.get(source, ("paths",)):
            shares[kind] = shares.get(kind, 0) + share
    in_favour = sum(share for share in explanation.sources.values() if share > 0)
    least = min(_NOTABLE * in_favour, max(shares.values(), default=0))
    return [
        kind for kind in sorted(shares, key=lambda kind: -shares[kind]) if shares[kind] >= least and shares[kind] > 0
    ]


def in_words(explanation: Explanation) -> str:
    return "; ".join(explanation.reasons) or "nothing singles it out"

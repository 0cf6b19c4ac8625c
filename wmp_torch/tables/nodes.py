"""A graph's ids, for the other tables to be matched with."""

from dataclasses import dataclass

from wmp_torch.inputs.messages import show
from wmp_torch.tables.column import Column, count_among
from wmp_torch.tables.vocabulary import kind_of


@dataclass(frozen=True)
class Nodes:
    """A graph's ids by kind, as a column for each file of edges. The kind of ends that name none is ""."""

    origin: str
    kinds: dict[str, list[Column]]

    def count(self, ids: Column, kind: str | None = None) -> int:
        """How many of the distinct `ids` are nodes: of any kind, or of this one or none."""
        return count_among(ids, self.columns(kind))

    def columns(self, kind: str | None = None) -> list[Column]:
        return [nodes for name, parts in self.kinds.items() if kind is None or name in (kind, "") for nodes in parts]

    def has(self, cell: str) -> bool:
        return self.count(Column.of_text([cell])) > 0

    def kind_named(self, name: str) -> str | None:
        """The kind that a column is named for, as device_id is."""
        return kind if (kind := kind_of(name)) and kind in self.kinds else None


def mismatch(ids: Column, nodes: Column) -> str:
    return f"ids here look like {show(ids.cell(0))} and there like {show(nodes.cell(0))}"

"""A job's graph and its other tables, each matched to the graph's nodes."""

from collections.abc import Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from wmp_torch.inputs.messages import show
from wmp_torch.tables.column import count_among
from wmp_torch.tables.edges import Network, joined_networks
from wmp_torch.tables.header import Expected
from wmp_torch.tables.ids import Ids, find_ids
from wmp_torch.tables.labels import Labels, find_label, read_labels, read_table
from wmp_torch.tables.networks import nodes_of, read_network
from wmp_torch.tables.options import Options, for_table
from wmp_torch.tables.sheet import Sheet
from wmp_torch.tables.sources import read_sheet

if TYPE_CHECKING:
    from wmp_torch.reuse.schema import Schema


class JobTables[Own: Options]:
    """`sources` lists the tables by role. The first table of labels says which kind of node has them.

    For a fit that is applied, its `schema` says that.
    """

    def __init__(
        self, edges: Any, sources: Mapping[str, list[Any]], options: Own, schema: "Schema | None" = None
    ) -> None:
        role, first = next(((role, found[0]) for role, found in sources.items() if found), ("labels", None))
        self.parts = read_network(edges, options, first, "known" if "known" in sources else role)
        self.nodes = nodes_of(self.parts)
        scored = () if schema is None else schema.types.scored
        self.kind = next((kind for kind in scored if kind in self.nodes.kinds), None)
        self.schema = schema
        self.options = options
        is_node = cache(self.nodes.has)
        self._sheets = {
            role: [read_sheet(source, Expected(role, options, is_node)) for source in found]
            for role, found in sources.items()
        }

    @cached_property
    def network(self) -> Network:
        """All edges, once the labels have been read."""
        return joined_networks(self.parts, self.kind)

    def each(self, role: str) -> list[tuple[Sheet, Own]]:
        """An option that names a column holds for the tables that have it."""
        names = {role: [name for sheet in sheets for name in sheet.names] for role, sheets in self._sheets.items()}
        labels = [name for role in names if role != "features" for name in names[role]]
        every = labels + names["features"]
        found = []
        for sheet in self._sheets[role]:
            options = for_table(self.options, ["id_column"], sheet.names, every)
            found.append((sheet, for_table(options, ["label_column"], sheet.names, labels)))
        return found

    def labels(self, role: str, trusted: bool = True) -> list[Labels]:
        tables = []
        for sheet, options in self.each(role):
            tables.append(read_table(sheet, options, self.nodes, trusted, self.kind))
            self._settle_kind(sheet, tables[-1].ids)
        return tables

    def ids(self, sheet: Sheet, options: Options) -> Ids:
        ids = find_ids(sheet, options, self.nodes, self.kind)
        self._settle_kind(sheet, ids)
        return ids

    def attributes(self) -> tuple[Sheet, Ids]:
        """The graph's node attributes, in place of a table of labels."""
        graph = self.parts[0]
        if (sheet := graph.attributes) is None:
            raise ValueError(f"{graph.origin} holds only edges; give a table of labels too, or --guesses")
        ids = Ids(None, graph.nodes)
        self._settle_kind(sheet, ids)
        return sheet, ids

    def own_labels(self) -> Labels:
        sheet, ids = self.attributes()
        return read_labels(sheet, ids, find_label(sheet, ids, self.options, len(sheet.rows)), self.options)

    def _settle_kind(self, sheet: Sheet, ids: Ids) -> None:
        """The kind that the column is named for; else the first, unless another has twice as many of the ids."""
        if self.kind is None:
            counts = {kind: count_among(ids.column, nodes) for kind, nodes in self.nodes.kinds.items() if kind}
            likely = (kind for kind in counts if 2 * counts[kind] > max(counts.values()))
            self.kind = ids.kind or next(likely, next(iter(counts), None))
        elif ids.kind not in (None, self.kind):
            raise sheet.error(
                f"its ids are of {show(ids.kind or '')} nodes, but the first table's are of {show(self.kind)} nodes, "
                "and only one kind has labels"
            )

"""A table such as account,device,ip,card, in which each named column is a type of edge from the row's node."""

from dataclasses import replace

import numpy as np

from wmp_torch.tables.column import union
from wmp_torch.tables.edges import Network, find_weight, joined_networks, network_of_sheet
from wmp_torch.tables.options import Options, column_list
from wmp_torch.tables.sheet import Sheet
from wmp_torch.tables.vocabulary import SOURCE, kind_of


def network_of_links(sheet: Sheet, options: Options) -> Network:
    """An empty cell is no edge. Columns whose names are alike, as phone1 and phone2 are, hold one kind of node."""
    if not sheet.has_header:
        raise sheet.error("--links needs a header row, as each column's name says what kind of node it holds")
    if options.target is not None:
        raise sheet.error("--links names the columns at the edges' other end; leave out --target")
    sheet.require_rows()
    links = list(dict.fromkeys(sheet.find(name, "--links") for name in column_list(options.links, sheet.names)))
    source = _find_source(sheet, links, options)
    sheet.require_filled(source, "source")
    parts = {}
    for link in links:
        if len(rows := np.flatnonzero(~sheet[link].among([""]))):
            parts[sheet.names[link]] = _network_of_column(sheet.take(rows), source, link, links, options)
        else:
            sheet.note(f"{sheet.describe([link])} is empty")
    if not parts:
        raise sheet.error(f"there are no edges, as no cell of {sheet.describe(links)} is filled")
    # A row whose cells are all empty still names a node.
    alone = Network(
        sheet.origin, {_kind(sheet, source, options): union([sheet[source]])[0]}, np.zeros((2, 0), int), None
    )
    network = joined_networks([*parts.values(), alone], names=[*parts, ""])
    return replace(network, origin=sheet.origin, notes=sheet.notes + network.notes)


def _find_source(sheet: Sheet, links: list[int], options: Options) -> int:
    if options.source is not None:
        if (source := sheet.find(options.source, "--source")) in links:
            raise sheet.error(f"--source and --links both name {sheet.describe([source])}")
        return source
    free = [at for at in sheet.data_columns() if at not in (*links, find_weight(sheet, options))]
    for likely in (free, sheet.named(SOURCE), sheet.named_as_ids()):
        if len(found := [at for at in likely if at in free]) == 1:
            return found[0]
    raise sheet.error("cannot tell which column holds the node that each row links from; name it with --source")


def _network_of_column(sheet: Sheet, source: int, link: int, links: list[int], options: Options) -> Network:
    kinds = list(dict.fromkeys(_kind(sheet, end, options) for end in (source, link)))
    # The other links lose their names, so that the summary does not call them unused.
    names = ["" if at in links and at != link else name for at, name in enumerate(sheet.names)]
    ends = replace(options, source=names[source], target=names[link], bipartite=len(kinds) == 2)
    network = network_of_sheet(replace(sheet, names=names, notes=[]), ends)
    return replace(network, kinds=dict(zip(kinds, network.kinds.values(), strict=True)))


def _kind(sheet: Sheet, position: int, options: Options) -> str:
    return "" if options.bipartite is False else kind_of(sheet.names[position]) or "node"

"""Named sets of nodes, from a GMT file or a dict, matched to a graph's ids."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wmp_torch.inputs.messages import listing, show
from wmp_torch.inputs.unknown import listed
from wmp_torch.tables.classes import Classes
from wmp_torch.tables.column import Column, positions
from wmp_torch.tables.dialect import is_quoted, long_cells, records
from wmp_torch.tables.job_tables import JobTables
from wmp_torch.tables.named import NamedInput, one_or_none, place, with_features
from wmp_torch.tables.options import Options
from wmp_torch.tables.paths import GMT, format_suffix, parsing, read_text
from wmp_torch.tables.sheet import Sheet
from wmp_torch.tables.sources import as_path


class _Sets(NamedTuple):
    """Each set's `members` by name, and from a file its `descriptions`."""

    origin: str
    members: dict[Any, list[Any]]
    descriptions: list[str]


def read_sets(edges: Any, sets: Any, options: Options, features: Any) -> tuple[NamedInput, dict[Any, np.ndarray]]:
    """The job, and each set's rows. Ids that the graph lacks are left out, and so are sets that have no other."""
    origin, members, descriptions = _read(sets, options)
    ids = pd.Series(list(chain.from_iterable(members.values())), dtype=object).infer_objects()
    sheet = Sheet(origin, ["node"], [ids], range(len(ids)), role="known")
    if not len(ids):
        raise sheet.error("no set has a member")
    tables = JobTables(edges, {"known": [sheet], "features": one_or_none(features)}, options)
    column = tables.ids(*tables.each("known")[0]).column
    job = place(tables, [], Classes(pd.Index([]), [], None))[0]
    nodes = Column.of_values(job.nodes)
    spelt = nodes.text.take(nodes.codes)
    if 2 * (positions(Column.of_text(descriptions).text, spelt) >= 0).sum() > len(set(descriptions)):
        raise sheet.error(
            "most lines have a node where GMT has a description, in their second cell; put one before the members"
        )

    found = positions(column.text, spelt)[column.codes]
    ends = np.cumsum([len(own) for own in members.values()])
    rows = {name: np.unique(own[own >= 0]) for name, own in zip(members, np.split(found, ends[:-1]), strict=True)}
    job.notes += _left_out(origin, column.take(found < 0), [str(name) for name, own in rows.items() if not len(own)])
    job.labels = np.full(job.num_nodes, -1)
    job = with_features(job, tables, [])
    job.labels = None
    return job, {name: own for name, own in rows.items() if len(own)}


def _left_out(origin: str, strays: Column, empty: list[str]) -> list[str]:
    notes = []
    if len(strays):
        notes.append(f"{origin}: {len(strays.text):,} ids are not in the graph, such as {show(strays.cell(0))}")
    if empty:
        notes.append(f"{origin}: left out, as none of their members is in the graph: {listing(empty)}")
    return notes


def _read(sets: Any, options: Options) -> _Sets:
    if isinstance(sets, Mapping):
        return _Sets("sets", {name: listed(members) for name, members in sets.items()}, [])
    if (path := as_path(sets)) is None or format_suffix(path) != GMT:
        raise TypeError(f"sets must be a dict from each set's name to its ids, or the path of a {GMT} file")
    return _read_gmt(path, options)


def _read_gmt(path: Path, options: Options) -> _Sets:
    """A line holds a set's name, a description and then its members, with tabs between them."""
    data = read_text(path, options.encoding)
    with long_cells(), parsing(path, "GMT"):
        lines = list(records(data.decode().split("\n"), "\t", is_quoted(data, str(path), "\t", every_row=True)))
    sets = _Sets(str(path), {}, [])
    for number, cells in enumerate(lines, 1):
        name, *rest = [cell.strip() for cell in cells] or [""]
        if not any(rest) and (not name or name.startswith("#")):
            continue
        if not rest or not name:
            form = "a name, a description and the members, with tabs between them"
            raise ValueError(f"{path}, row {number}: a line of GMT holds {form}")
        members = list(filter(None, rest[1:]))
        if set(sets.members.setdefault(name, members)) != set(members):
            raise ValueError(f"{path}, row {number}: an earlier set is named {show(name)} too; rename one")
        # A set that is named for a node, as a factor's targets are, may repeat that.
        sets.descriptions.append("" if rest[0] == name else rest[0])
    return sets

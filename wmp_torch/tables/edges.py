"""Edge tables as a `Network`: which columns are the ends, the weight and the type, and the ends' kinds."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from wmp_torch.inputs.columns import ColumnReader
from wmp_torch.inputs.messages import listing, show
from wmp_torch.inputs.unknown import NUMBER
from wmp_torch.tables import lookalikes
from wmp_torch.tables.column import Column, positions, union
from wmp_torch.tables.options import Options
from wmp_torch.tables.placeholders import without_placeholders
from wmp_torch.tables.sheet import Sheet
from wmp_torch.tables.vocabulary import END, KIND, SOURCE, TARGET, WEIGHT, id_space, is_named, kind_of

_ENDS = "name an edge's two ends with --source and --target"


@dataclass
class Network:
    """
    Attributes:
        kinds: each kind's nodes, which are numbered in this order. The kind of a graph with only one is "".
        edge_index: [2, edges].
        types: [edges] from 0, if they differ.
        type_names: by those numbers. A fit keeps them, so files go by their places, and in `type_titles` by name.
        attributes: one row for each node of a graph file.
    """

    origin: str
    kinds: dict[str, Column]
    edge_index: np.ndarray
    weights: np.ndarray | None
    types: np.ndarray | None = None
    attributes: Sheet | None = None
    notes: list[str] = field(default_factory=list)
    type_names: dict[int, str] = field(default_factory=dict)
    type_titles: dict[int, str] = field(default_factory=dict)

    @property
    def nodes(self) -> Column:
        return next(iter(self.kinds.values()))


def network_of_sheet(sheet: Sheet, options: Options, split_if_apart: bool = False) -> Network:
    """Where the ends' names suggest two kinds and their ids have none in common, `split_if_apart` believes that."""
    if not len(sheet.rows):
        raise sheet.error("there are no edges")
    ends, weight_at = find_columns(sheet, options)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(sheet.__getitem__, ends))
    sheet = without_placeholders(sheet, ends, options)
    for position, what in zip(ends, ("source", "target"), strict=True):
        sheet.require_filled(position, what)
    if not options.exact:
        lookalikes.check_ends(sheet, ends)
    kinds = _find_kinds(sheet, ends, options, split_if_apart)
    split = len(kinds) == 2
    columns = [sheet[end] for end in ends]
    groups = [[column] for column in columns] if split else [columns]
    nodes, cells = zip(*map(union, groups), strict=True)
    edge_index = np.stack([part for parts in cells for part in parts])
    edge_index[1] += len(nodes[0]) * split
    network = Network(sheet.origin, dict(zip(kinds, nodes, strict=True)), edge_index, None, notes=sheet.notes)
    describe_edges(network, sheet, options, weight_at, ends)
    if not options.exact and (odd := lookalikes.describe_odd_ids(network.nodes.text)):
        sheet.note(odd)
    return network


def _find_kinds(sheet: Sheet, ends: tuple[int, int], options: Options, split_if_apart: bool) -> list[str]:
    """The kind of each end, or one for both."""
    names = [sheet.names[end] for end in ends]
    kinds = [kind_of(name) for name in names]
    differ = sheet.has_header and all(kinds) and kinds[0] != kinds[1]
    are_roles = any(is_named(name, f"{SOURCE}|{TARGET}") for name in names)
    if options.bipartite is not None:
        split = options.bipartite
    elif differ and not are_roles and all(is_named(name, KIND) for name in names):
        source, target = (sheet[end].text for end in ends)
        if (shared := positions(source, target) >= 0).any():
            example = show(source[shared.argmax()].as_py())
            advice = "pass --bipartite if so, or --no-bipartite if that is one node"
            raise sheet.error(f"{listing(names)} may be two kinds of node, and both have the id {example}; {advice}")
        split = split_if_apart
    else:
        split = sheet.is_bipartite or (differ and all(map(id_space, names)))
    if not split:
        return [""]
    return kinds if differ else ["source", "target"]


def describe_edges(
    network: Network, sheet: Sheet, options: Options, weight_at: int | None, ends: Sequence[int] = ()
) -> None:
    """Give `network` the weights and types in `sheet`, and note which columns were used."""
    sign_at, type_at = (
        None if name is None else sheet.find(name, option)
        for name, option in ((options.sign, "--sign"), (options.edge_type, "--edge-type"))
    )
    if weight_at is not None:
        advice = "; --no-weights ignores the column, and --sign reads negative numbers"
        network.weights = abs(sheet.numbers(weight_at, "weight", advice, signed=weight_at == sign_at))
    if sign_at is not None or type_at is not None:
        network.types = np.zeros(len(sheet.rows), np.int32)
        names = [""]
        if sign_at is not None:
            network.types += sheet.numbers(sign_at, "sign", signed=True) < 0
        if type_at is not None:
            codes, names = _read_types(sheet, type_at, options, network.notes)
            network.types += 2 * codes
        is_signed = sign_at is not None
        network.type_names = _by_sign(names, ("(+)", "(-)") if is_signed else ("", ""))
        network.type_titles = _by_sign(names, ("positive", "negative") if is_signed else ("", ""))
    roles = {"weighted by": weight_at, "with signs from": sign_at, "with types from": type_at}
    used = f"{len(sheet.rows):,} edges" + (f" from {sheet.describe(ends)}" if ends else "")
    used += "".join(f", {role} {sheet.describe([at])}" for role, at in roles.items() if at is not None)
    used += f", between {listing(list(network.kinds))} nodes" if len(network.kinds) > 1 else ""
    unused = [i for i, name in enumerate(sheet.names) if name and i not in (*ends, *roles.values())]
    network.notes.append(f"{sheet.origin}: {used}" + (f"; not used: {sheet.list_columns(unused)}" if unused else ""))


def _by_sign(names: list[str], signs: tuple[str, str]) -> dict[int, str]:
    return dict(enumerate(f"{name} {sign}".strip() for name in names for sign in signs))


def _read_types(sheet: Sheet, position: int, options: Options, notes: list[str]) -> tuple[np.ndarray, list[str]]:
    """Numbers, and their names. They are categories, and an empty cell is one too."""
    reader = ColumnReader(exact=options.exact)
    column = sheet[position]
    types = reader.categories(column.text, column.codes, sheet.names[position])
    notes += [f"{sheet.origin}: {note}" for note in reader.notes]
    return types.cat.codes.to_numpy(np.int32) + 1, ["", *types.cat.categories]


def find_weight(sheet: Sheet, options: Options) -> int | None:
    if isinstance(options.weight, bool | None):
        return None if options.weight is False else next(iter(sheet.named(WEIGHT)), None)
    return sheet.find(options.weight, "--weight")


def find_columns(sheet: Sheet, options: Options) -> tuple[tuple[int, int], int | None]:
    """The two ends, and the weight."""
    asked = {
        "--source": options.source,
        "--target": options.target,
        "--sign": options.sign,
        "--edge-type": options.edge_type,
    }
    given = {option: sheet.find(name, option) for option, name in asked.items() if name is not None}
    weight_at, width = find_weight(sheet, options), len(sheet.names)
    if width < 2:
        raise sheet.error(
            f"{show(sheet[0].cell(0))} is one column, and edges need two; --delimiter names a separator", 0
        )
    stated = [given[option] for option in ("--source", "--target") if option in given]
    if len(stated) < 2 and width > 2:
        _check_not_another_format(sheet)
    free = [i for i, name in enumerate(sheet.names) if name and i != weight_at and i not in given.values()]
    patterns = ("source", "target"), (SOURCE, TARGET), (END,), (KIND,)
    plain, named, numbered, kinds = ([i for one in group for i in sheet.named(one) if i in free] for group in patterns)
    for guess in ([], plain, named, free if sheet.has_header else free[: 2 - len(stated)], numbered, kinds):
        if len(set(ends := stated + guess)) == len(ends) == 2:
            ends = ends[::-1] if "--target" in given and "--source" not in given else ends
            unnamed = (
                not sheet.has_header
                and width > 2
                and options.weight is None
                and ends == [0, 1]
                and 2 not in given.values()
            )
            return (ends[0], ends[1]), _unnamed_weight(sheet) if unnamed else weight_at
    raise sheet.error(f"cannot tell the ends among the columns {sheet.list_columns(range(width))}; {_ENDS}")


def _check_not_another_format(sheet: Sheet) -> None:
    width, count, stems = len(sheet.names), len(sheet.rows), [kind_of(name) for name in sheet.names]
    neighbours: Any
    triples: Any
    if sheet.has_header:
        square = count == width - 1 and sheet[0].among(sheet.names).all()
        neighbours = any(
            name.endswith("3") and stems.count(stem) > 2 for name, stem in zip(sheet.names, stems, strict=True)
        )
        triples = False
    else:
        first, second, third = sheet[0], sheet[1], sheet[2]
        square, numeric = False, third.matches(NUMBER).any()
        known = (positions(third.text, first.text) >= 0) | (positions(third.text, second.text) >= 0)
        neighbours = (known.any() and not numeric) or (
            known.all() and len(first.text) == count < 2 * len(third.text) and count > 4
        )
        neighbours |= width > 4 and not third.cell(0).startswith("{")
        triples = not second.matches(NUMBER).any() and (positions(second.text, first.text) < 0).all()
        triples &= (
            (known.any() or not numeric or first.matches(NUMBER).all())
            and len(second.text) <= len(third.text)
            and not _holds_times(third)
        )
    if square or (count == width and all(sheet.floats(i)[i] == 0 for i in range(width))):
        raise sheet.error(
            "this is an adjacency matrix; list one edge a row, pass the matrix to wmp.classify, or " + _ENDS
        )
    if triples:
        raise sheet.error(f'rows like "Ann likes Bob" go in a file named .sif; or {_ENDS}')
    if neighbours and not (sheet.named(SOURCE) and sheet.named(TARGET)):
        raise sheet.error(f"lists of neighbours go in a file named .adjlist, without a header; or {_ENDS}")


def _holds_times(column: Column) -> bool:
    return bool(column.matches(r"^\d{9,}$|^\d{4}-\d\d-").all())


def _unnamed_weight(sheet: Sheet) -> int | None:
    """A third column of numbers is the weight, as in KONECT, unless it holds times, as in SNAP."""
    if (third := sheet[2]).matches("^{.*weight").any():
        raise sheet.error(
            "its weights are in dicts; save it with networkx.write_weighted_edgelist, or pass --no-weights"
        )
    if _holds_times(third) or not third.matches(r"^[-+]?[\d.,]+([eE][-+]?\d+)?$").any():
        return None
    if (zero := sheet.floats(2) == 0).any():
        advice = "pass --no-weights if the third column holds times or ratings, or --weight 3 if not"
        raise sheet.error(f"a weight of 0 would drop this edge; {advice}", zero.argmax())
    return 2


def joined_networks(parts: Sequence[Network], first: str | None = None, names: Sequence[str] = ()) -> Network:
    """One network, with the kind `first` first. Nodes of no kind get the first.

    Each part is a type of edge, under one of the `names` or else as a file.
    """
    named_kinds = [kind for part in parts for kind in part.kinds if kind] or [""]
    order = list(dict.fromkeys([first or named_kinds[0], *named_kinds]))
    if len(parts) == 1 and order == list(parts[0].kinds):
        return parts[0]
    kinds, count = {}, 0
    number: dict[tuple[int, str], np.ndarray] = {}
    for kind in order:
        members = [(at, name) for at, part in enumerate(parts) for name in part.kinds if (name or order[0]) == kind]
        kinds[kind], cells = union([parts[at].kinds[name] for at, name in members])
        number |= {member: places + count for member, places in zip(members, cells, strict=True)}
        count += len(kinds[kind])
    edges = [
        np.concatenate([number[at, name] for name in part.kinds])[part.edge_index] for at, part in enumerate(parts)
    ]
    # Each file's weights have a unit of their own.
    weights = [
        np.ones(part.edge_index.shape[1]) if part.weights is None else part.weights / (part.weights.mean() or 1)
        for part in parts
    ]
    types = [
        np.full(part.edge_index.shape[1], at) + len(parts) * (0 if part.types is None else part.types)
        for at, part in enumerate(parts)
    ]
    type_names = _joined_names(
        names or [f"file {at + 1}" for at in range(len(parts))], [part.type_names for part in parts]
    )
    type_titles = _joined_names(
        names or ["" if part.type_titles else Path(part.origin).name for part in parts],
        [part.type_titles for part in parts],
    )
    return replace(
        Network(", ".join(part.origin for part in parts), kinds, np.hstack(edges), None),
        weights=np.concatenate(weights) if any(part.weights is not None for part in parts) else None,
        types=np.concatenate(types) if len(parts) > 1 else parts[0].types,
        type_names=type_names if len(parts) > 1 else parts[0].type_names,
        type_titles=type_titles if len(parts) > 1 else parts[0].type_titles,
        notes=[note for part in parts for note in part.notes],
    )


def _joined_names(of_parts: Sequence[str], of_types: Sequence[dict[int, str]]) -> dict[int, str]:
    return {
        at + len(of_parts) * number: f"{of_parts[at]} {name}".strip()
        for at, names in enumerate(of_types)
        for number, name in (names or {0: ""}).items()
    }

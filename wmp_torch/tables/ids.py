"""A table's ids, checked, and the kind of node that they name."""

import re
from typing import NamedTuple

from wmp_torch.inputs.messages import show
from wmp_torch.tables import lookalikes
from wmp_torch.tables.column import Column
from wmp_torch.tables.header import LISTS
from wmp_torch.tables.id_search import IdSearch, unescaped
from wmp_torch.tables.nodes import Nodes, mismatch
from wmp_torch.tables.options import Options
from wmp_torch.tables.sheet import Sheet
from wmp_torch.tables.vocabulary import NODE


class Ids(NamedTuple):
    """`position` is None where no column holds the ids, and `kind` where the column is named for none."""

    position: int | None
    column: Column
    kind: str | None = None


def find_ids(sheet: Sheet, options: Options, nodes: Nodes | None, labelled: str | None = None) -> Ids:
    """`labelled` is the kind of node that has labels, if settled. Without `nodes`, an option names the column."""
    sheet.require_rows()
    if options.id_column is not None:
        position = sheet.find(options.id_column, "--id-column")
    else:
        assert nodes is not None
        position = _choose(sheet, IdSearch(sheet, options, nodes, labelled))
    sheet.require_filled(position, "id")
    ids = unescaped(sheet, position, nodes)
    is_total = len(ids) > 2 and re.fullmatch(r"(?i)((grand )?totals?|sum):?", ids.cell(-1))
    if is_total and not (nodes and nodes.has(ids.cell(-1))):
        raise sheet.error(f"{show(ids.cell(-1))} is a row of totals and not a node; delete it", -1)
    _check_not_flags(sheet, position)
    if not options.exact:
        lookalikes.check_ids(sheet, position)
    return Ids(position, ids, nodes.kind_named(sheet.names[position]) if nodes and sheet.has_header else None)


def likely_ids(sheet: Sheet) -> list[int]:
    """With no graph to compare them with: the columns that are named as ids, or else the first."""
    data = sheet.data_columns()
    if named := sheet.named(NODE) or sheet.named_as_ids():
        return named
    if len(data) > 1 or sheet.role in LISTS:
        return data[:1]
    # The only column holds the values, so any index holds the ids.
    return [at for at in range(len(sheet.names)) if at not in data][:1] or [0]


def _choose(sheet: Sheet, search: IdSearch) -> int:
    """Candidates that agree are as good as one."""
    candidates = search.candidates()
    if not candidates:
        raise _none_found(sheet, search)
    first, *others = candidates
    for other in others:
        if (differ := sheet[first].differs(sheet[other])).any():
            cells = " and ".join(show(sheet[at].cell(differ.argmax())) for at in (first, other))
            is_bare_list = sheet.role in LISTS and not sheet.has_header
            advice = "list one id on each line" if is_bare_list else "name the column of ids 'node'"
            cause = f"{sheet.describe([first, other])} both hold nodes, here {cells}"
            raise sheet.error(f"{cause}; {advice}, or choose with --id-column", differ.argmax())
    chosen = next((at for at in candidates if at in sheet.data_columns()), first)
    if sheet.role in LISTS and (beside := search.nodes_beside(chosen)):
        strays = sheet[beside[0]]
        row = strays.matches(".")[strays.codes].argmax()
        raise sheet.error(f"{show(strays.cell(row))} stands beside an id; list one id on each line", row)
    return chosen


def _none_found(sheet: Sheet, search: IdSearch) -> ValueError:
    at = search.likeliest()
    _check_not_flags(sheet, at)
    lookalikes.check_ids(sheet, at)
    subject = "none of its ids" if sheet.role == "features" else "no labelled id"
    examples = mismatch(sheet[at], search.nodes.columns(search.kinds[at] or search.labelled)[0])
    advice = f"; if the ids are not in {sheet.describe([at])}, name their column 'node' or pass --id-column"
    return sheet.error(f"{subject} is in {search.nodes.origin}: {examples}" + advice * (len(sheet.names) > 1))


def _check_not_flags(sheet: Sheet, position: int) -> None:
    ids = sheet[position]
    if sheet.role in LISTS and len(ids) > 2 >= len(ids.text) and ids.matches("(?i)^(0|1|true|false)$").all():
        raise sheet.error(f"its {len(ids):,} values are all 0 or 1, so they are flags and not ids; list the nodes' ids")

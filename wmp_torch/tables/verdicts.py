"""The tables of a ranking: lists of known nodes, or tables that say yes or no of each."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from wmp_torch.tables.column import Column
from wmp_torch.tables.labels import Labels, find_ids, plausible_labels, read_labels
from wmp_torch.tables.lookalikes import folded
from wmp_torch.tables.options import Options
from wmp_torch.tables.sheet import Sheet, listing

CLASSES = pa.array(["negative", "positive"])
YES = r"\+?1|y|yes|t|true|x|positive|bad|fraud|illicit|spam|confirmed"
NO = r"0|n|no|f|false|negative|good|ok|cleared|clean|licit|legit(imate)?"


def read_verdicts(
    sheet: Sheet, options: Options, nodes: list[Column], positive: Sequence[str] | bool, listed_as: int = 1
) -> Labels:
    """A list without verdicts is of the class `listed_as`. `positive` holds the values that mean yes, or is True."""
    id_at, ids = find_ids(sheet, options, nodes)
    others = [i for i, name in enumerate(sheet.names) if i != id_at and name]
    verdicts = [
        i for i in others if sheet[i].matches(f"(?i)^({YES}|{NO}|)(\\.0)?$").all() and sheet[i].matches(".").any()
    ]
    if (
        not listed_as
        or positive is True
        or not (others and (options.label_column or positive or verdicts or plausible_labels(sheet, others)))
    ):
        sheet.note(f"{len(ids):,} known {CLASSES[listed_as]}s from {sheet.describe([id_at])}")
        return Labels(sheet, ids, np.arange(len(ids)), Column(np.full(len(ids), listed_as), CLASSES), [id_at])
    found = plausible_labels(sheet, others) or verdicts
    if options.label_column is None and len(found) > 1:
        advice = "choose with --label-column, or pass --all-positive if every row is one"
        raise sheet.error(f"any of {sheet.list_columns(found)} could say which nodes are positive; {advice}")
    name = options.label_column or (
        str(found[0] + 1) if found and not sheet.has_header else sheet.names[found[0]] if found else None
    )
    return as_verdicts(read_labels(sheet, ids, id_at, replace(options, label_column=name), 2**62), positive)


def as_verdicts(table: Labels, positive: Sequence[str] | bool) -> Labels:
    values = table.classes.text.to_pylist()
    yes, no = (np.array([bool(re.fullmatch(words, folded(value))) for value in values]) for words in (YES, NO))
    if isinstance(positive, bool) or not positive:
        if not (yes | no).all() and len(values) > 1 and not positive:
            advice = "name the positives' with --positive, or pass --all-positive if every row is one"
            raise table.sheet.error(f"its classes are {listing(values)}; {advice}")
        yes = ~no | bool(positive)
    else:
        yes = np.isin(list(map(folded, values)), list(map(folded, positive))) | (yes & (yes | no).all())
    return replace(table, classes=Column(yes[table.classes.codes].astype(np.int32), CLASSES))

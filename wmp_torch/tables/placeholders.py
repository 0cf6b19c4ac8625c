"""Words such as NULL at the end of an edge, which would link all rows that lack that end."""

import numpy as np
import pyarrow.compute as pc

from wmp_torch.inputs.messages import show
from wmp_torch.inputs.spelling import matches
from wmp_torch.inputs.unknown import PERHAPS_UNKNOWN, UNKNOWN, is_unknown
from wmp_torch.tables.column import Column
from wmp_torch.tables.options import Options
from wmp_torch.tables.sheet import Sheet

_PLACEHOLDER = f"{UNKNOWN}|{PERHAPS_UNKNOWN}"
_SURE = f"{UNKNOWN}|^None$"
_LONGEST = len("unlabelled")


def without_placeholders(sheet: Sheet, ends: tuple[int, int], options: Options) -> Sheet:
    """Rows go if `options.unknown` names their word. A word that repeats at one end only is asked about."""
    found = [_placeholders(sheet[end]) for end in ends]
    dropped = np.zeros(len(sheet.rows) if any(found) else 0, bool)
    for end, words, at_other_end in zip(ends, found, found[::-1], strict=True):
        for word, is_sure in words.items():
            rows = sheet[end].among([word])
            said = f"{show(word)} stands in {rows.sum():,} rows of {sheet.describe([end])}"
            if options.unknown is not None and is_unknown(word, options.unknown):
                dropped |= rows
                sheet.note(f"{said}, which were left out")
            elif rows.sum() < 2 or options.exact:
                continue
            elif is_sure and word not in at_other_end:
                advice = f"pass --unknown={word} to leave them out, or --exact if it is a node"
                raise sheet.error(f"{said}, and may mean that there is none; {advice}", rows.argmax())
            else:
                sheet.note(f"{said}, and is a node; --unknown={word} leaves them out")
    if not dropped.any():
        return sheet
    if dropped.all():
        raise sheet.error("every edge has an end that --unknown names")
    return sheet.take(np.flatnonzero(~dropped))


def _placeholders(ids: Column) -> dict[str, bool]:
    """Each with whether it is seldom anything else."""
    short = ids.text.filter(pc.less_equal(pc.binary_length(ids.text), _LONGEST))
    words = short.filter(pc.invert(pc.ascii_is_decimal(short)))
    words = words.filter(matches(words, _PLACEHOLDER))
    return dict(zip(words.to_pylist(), matches(words, _SURE).tolist(), strict=True))

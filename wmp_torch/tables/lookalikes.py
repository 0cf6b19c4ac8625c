"""Values that differ as text, where a person or a spreadsheet probably meant the same thing."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wmp_torch.inputs.messages import ONE_LABEL, show
from wmp_torch.inputs.spelling import flags, folded, matches
from wmp_torch.tables.column import Column, canonical
from wmp_torch.tables.sheet import Sheet

CELL_ERROR = r"#(DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!|N/A)"
WHOLE = r"^-?\d+$"
ROUNDED = r"\d[.,]\d+E\+\d+"
FORMATTED = f"^({ROUNDED}|{CELL_ERROR}|-|[1-9]\\d{{0,2}}([,. \u00a0\u202f]\\d{{3}})+|[０-９]+)$"
_LIST = r"""\[['"].*['"],? *['"].*\]"""
ADVICE = "correct it, or pass --exact to take every value as it is"


def check_ids(sheet: Sheet, position: int) -> None:
    """Among whole numbers, 1,200 and 1.23E+18 are a spreadsheet's work, and match nothing."""
    ids = sheet[position]
    # Most columns are cleared without a search of every id.
    if pc.all(pc.ascii_is_decimal(ids.text)).as_py() or not matches(ids.text[:1], f"{FORMATTED}|{WHOLE}").all():
        return
    formatted = ids.matches(FORMATTED)
    if not formatted.any():
        return
    whole = ids.matches(WHOLE)
    if (formatted | whole).all() and (whole.any() or ids.matches(ROUNDED).any()):
        row = int(formatted[ids.codes].argmax())
        raise sheet.error(f"the id {show(ids.cell(row))} looks like a number changed by a spreadsheet; {ADVICE}", row)


def check_ends(sheet: Sheet, ends: tuple[int, int]) -> None:
    """7 and 7.0 are two ids. If one column has only the first kind and one the second, a program added the point."""
    for plain, other in (ends, ends[::-1]):
        check_ids(sheet, other)
        example = sheet[other].cell(0)
        if example.endswith(".0") and sheet[other].matches(r"^\d+\.0$").all() and sheet[plain].matches(WHOLE).all():
            cause = f"one end's ids are written like {show(example)} and the other's like {show(sheet[plain].cell(0))}"
            raise sheet.error(f"{cause}, so none would match; {ADVICE}", 0)


def check_classes(sheet: Sheet, classes: Column, rows: np.ndarray | None, are_single: bool = True) -> None:
    """`rows` are the rows that the cells of `classes` came from, or None if they came from the header.

    Classes that `are_single` must not look like lists of classes.
    """
    seen: dict[str, tuple[str, str]] = {}
    names, keys, spellings = (
        text.to_pylist() for text in (classes.text, folded(classes.text), canonical(classes.text))
    )
    alone = set(names)
    for name, key, spelling in zip(names, keys, spellings, strict=True):
        twin, its_spelling = seen.setdefault(key, (name, spelling))
        if re.fullmatch(CELL_ERROR, name):
            cause = f"the class {show(name)} is a spreadsheet's error"
        elif its_spelling != spelling:
            cause = f"the classes {show(name)} and {show(twin)} look like one"
        elif are_single and _is_list(name, alone):
            cause = f"{show(name)} looks like several classes, and {ONE_LABEL}"
        else:
            continue
        raise sheet.error(f"{cause}; {ADVICE}", None if rows is None else rows[classes.among([name]).argmax()])


def _is_list(name: str, classes: set[str]) -> bool:
    """As a program writes one, or of other `classes`."""
    parts = name.split() if name.replace(" ", "").isdecimal() else re.split(r"\s*[,;|]\s*", name)
    return (len(parts) > 1 and classes.issuperset(parts)) or re.fullmatch(_LIST, name) is not None


def describe_odd_ids(text: pa.Array) -> str | None:
    """Ids are exact, since aB3 and Ab3 may well be two. The summary points out those that may be slips."""
    whole = flags(pc.ascii_is_decimal(text))
    if 0 < (~whole).sum() <= 0.1 * len(text):
        odd = text.filter(~whole)
        return f"all ids are plain numbers but {len(odd):,}, such as {show(odd[0].as_py())}, which are nodes too"
    is_ascii = pc.all(pc.string_is_ascii(text)).as_py()
    plain = pc.utf8_rtrim(pc.ascii_lower(text) if is_ascii else pc.utf8_lower(pc.utf8_normalize(text, "NFKD")), ".")
    if plain == text:
        return None
    counts = pc.value_counts(plain)
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if not len(repeated):
        return None
    one, other = text.filter(pc.equal(plain, repeated[0]))[:2].to_pylist()
    return f"ids that look alike are separate nodes: {len(repeated):,} such as {show(one)} and {show(other)}"

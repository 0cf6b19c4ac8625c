"""The tables of a ranking: lists of known nodes, or tables that say yes or no of each."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from wmp_torch.inputs.messages import listing, show
from wmp_torch.inputs.spelling import folded, matches
from wmp_torch.inputs.unknown import NUMBER, is_unknown
from wmp_torch.tables.column import Column, positions
from wmp_torch.tables.ids import Ids
from wmp_torch.tables.labels import Labels, read_labels
from wmp_torch.tables.options import Options
from wmp_torch.tables.sheet import Sheet
from wmp_torch.tables.vocabulary import LABEL

CLASSES = pa.array(["negative", "positive", "unsure"])
UNSURE = 2
_BAD = "positive|bad|fraud|illicit|spam|confirmed"
_YES = rf"^(\+?1|y|yes|t|true|x|{_BAD})$"
_NO = r"^(0|n|no|f|false|negative|good|ok|cleared|clean|licit|legit(imate)?)$"
_UNSURE = "^(unsure|not sure|uncertain|unclear|undecided|maybe)$"
_DENIAL = rf"\b(no[nt]?|un|false)\W*(a )?({_BAD})"
_VERDICT = f"{LABEL}|verdicts?|decisions?|(is)?({_BAD})"
_ALL_POSITIVE = "pass --all-positive if every row is one"


def read_list(sheet: Sheet, ids: Ids, label: int, taken: Sequence[int] = ()) -> Labels:
    """Every row is of the class `label`, whatever else it holds."""
    column = ids.column
    unused = [at for at in sheet.data_columns() if at not in (ids.position, *taken)]
    used = f"{len(column):,} known {CLASSES[label]}s from {sheet.describe([ids.position or 0])}"
    sheet.note(used + (f"; not used: {sheet.list_columns(unused)}" if unused else ""))
    return Labels(sheet, ids, np.arange(len(column)), Column(np.full(len(column), label), CLASSES), [])


def read_verdicts(
    sheet: Sheet, ids: Ids, options: Options, positive: Sequence[str] | bool, first: Labels | None, taken: Sequence[int]
) -> Labels | None:
    """`first` is the job's first table, if this is a later one. None for a later one that has no verdict yet.

    `positive` holds the values that mean yes. True makes a list of the first table, and of any without verdicts.
    The columns that are `taken` have another job.
    """
    others = [at for at in sheet.data_columns() if at not in (ids.position, *taken)]
    found = [at for at in sheet.named(_VERDICT) if at in others]
    if options.label_column is not None:
        found = [sheet.find(options.label_column, "--label-column")]
    if positive is True and (first is None or not found):
        return read_list(sheet, ids, 1, taken)
    marks = [] if isinstance(positive, bool) else positive
    if marks and options.label_column is None:
        holders = [at for at in others if _among(sheet[at].text, marks).any()]
        found = [at for at in found if at in holders] or holders or found
    if len(found) > 1:
        cause = f"any of {sheet.list_columns(found)} could say which nodes are positive"
        raise sheet.error(f"{cause}; choose with --label-column, or {_ALL_POSITIVE}")
    if found and first is not None and sheet[found[0]].matches(r"^\s*$").all():
        sheet.note(f"{sheet.describe(found)} holds no verdict yet")
        return None
    if found:
        return as_verdicts(read_labels(sheet, ids, found[0], options), marks, first)
    for position in others:
        _check_not_verdicts(sheet, position)
    return read_list(sheet, ids, 1, taken)


def as_verdicts(table: Labels, positive: Sequence[str] | bool, first: Labels | None = None) -> Labels:
    """Where `positive` names values, the other values of the first table mean no, in later tables too.

    If the first table is a list, any word that is not a known yes means no.
    """
    text = table.classes.text
    words = folded(text)
    yes = matches(words, _YES)
    no = matches(words, _NO)
    unsure = matches(words, _UNSURE)
    if positive is True:
        yes[:] = True
    elif positive:
        first = first or table
        seen = _among(text, [cell for at in first.columns for cell in first.sheet[at].text.to_pylist()])
        no |= seen | (not first.columns)
        yes = _among(text, positive) | (yes & ~seen)
    if not (understood := yes | no | unsure).all():
        row = table.rows[(~understood)[table.classes.codes].argmax()]
        cause = f"cannot tell if {listing(text.filter(~understood).to_pylist())} means yes or no"
        advice = f"write yes, no or unsure, name the positives' with --positive, or {_ALL_POSITIVE}"
        if matches(text, NUMBER).all():
            advice += "; --known-weights reads numbers as the positives' weights"
        raise table.sheet.error(f"{cause}; {advice}", row)
    verdicts = np.select([yes, unsure], [1, UNSURE], 0).astype(np.int32)
    return replace(table, classes=Column(verdicts[table.classes.codes], CLASSES))


def verdict_words(positive: Sequence[str] | bool) -> list[str]:
    """For each of `CLASSES`, a word that is read back as that class, even where `positive` makes "no" mean yes."""
    if isinstance(positive, bool) or not positive:
        return ["no", "yes", "unsure"]
    denials = pa.array(["no", "cleared", "negative"])
    return [denials[_among(denials, positive).argmin()].as_py(), positive[0], "unsure"]


def read_weights(table: Labels, position: int) -> np.ndarray:
    """For each of the table's rows. Only those of positives are read, and the others are NaN."""
    is_positive = table.classes.codes == 1
    weights = np.full(len(table.rows), np.nan)
    weights[is_positive] = table.sheet.take(table.rows[is_positive]).numbers(position, "weight")
    if (is_zero := weights == 0).any():
        raise table.sheet.error("a weight of 0 says nothing; delete the row, or say no", table.rows[is_zero.argmax()])
    return weights


def is_review_list(sheet: Sheet) -> bool:
    """As `wmp rank` writes it."""
    return all(map(sheet.named, ("rank", "node", "score", "label")))


def check_positive_is_used(tables: Sequence[Labels], positive: Sequence[str] | bool) -> None:
    """A value that is misspelt would leave the verdicts unread, and every row a positive."""
    if isinstance(positive, bool) or not positive or any(table.columns for table in tables):
        return
    sheet = tables[0].sheet
    if len(sheet.data_columns()) > 1:
        raise sheet.error(f"no cell holds {listing(positive)}, which --positive names; correct it, or {_ALL_POSITIVE}")


def _among(text: pa.Array, values: Sequence[str]) -> np.ndarray:
    return positions(folded(text), folded(pa.array(values, pa.string()))) >= 0


def _check_not_verdicts(sheet: Sheet, position: int) -> None:
    """A column that splits the rows in two, or has words like "cleared", would make positives of what it denies."""
    column = sheet[position]
    words = folded(column.text)
    yes = matches(words, _YES)
    no = matches(words, _NO)
    if yes.all():
        return
    filled = np.array([not is_unknown(cell) for cell in column.text[:10].to_pylist()])
    few = len(words) <= len(filled) and filled.sum() <= 2 and len(words) > 1
    splits = few and (len(words) < len(column) or (yes | no).any())
    if splits or ((yes | no) & matches(words, r"^\pL\pL")).any() or matches(words, _DENIAL).any():
        telling = (~yes & column.matches("."))[column.codes]
        row = (telling if telling.any() else ~yes[column.codes]).argmax()
        cause = f"{sheet.describe([position])} has {show(column.cell(row))}, and may say which nodes are positive"
        raise sheet.error(f"{cause}; name it with --label-column or its yes with --positive, or {_ALL_POSITIVE}", row)

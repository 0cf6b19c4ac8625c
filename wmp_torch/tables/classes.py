"""The classes that a job's labels, validation labels, guesses and shares have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from wmp_torch.inputs.messages import listing, show
from wmp_torch.inputs.names import class_mismatch, shares_in_order
from wmp_torch.inputs.spelling import folded
from wmp_torch.inputs.unknown import is_unknown
from wmp_torch.tables.column import Column, positions, union
from wmp_torch.tables.labels import Labels
from wmp_torch.tables.options import Options


class Classes(NamedTuple):
    """`codes` holds for each table the numbers of its `classes`."""

    names: pd.Index
    codes: list[np.ndarray]
    shares: np.ndarray | None


def common_classes(
    labels: Sequence[Labels], others: Sequence[Labels], class_shares: Mapping[Any, float] | None, options: Options
) -> Classes:
    """A table's Red or 1.0 is an earlier table's red or 1. The `others` must have the classes of the `labels`."""
    tables = [*labels, *others]
    named = {name for table in tables for name in table.classes.text.to_pylist()}
    stated = {
        name: share
        for name, share in (class_shares or {}).items()
        if str(name) in named or not is_unknown(str(name), options.unknown)
    }
    columns = [table.classes for table in tables]
    columns.append(Column.of_values(pd.Series(list(stated), dtype=object).infer_objects()))
    classes, (*codes, share_codes) = united(columns, options)
    spelt = np.array(classes.text.to_pylist(), object)

    trusted = spelt[np.unique(np.concatenate(codes[: len(labels)]))] if labels else []
    for table, numbers in zip(others, codes[len(labels) :], strict=True):
        is_soft = table.probabilities is not None
        cause = class_mismatch(list(trusted), list(spelt[np.unique(numbers)]), exhaustive=is_soft)
        if cause and (is_soft or not options.exact):
            advice = "add its column" if is_soft else "rename them, or pass --exact if they are all different classes"
            raise table.sheet.error(f"{cause}; {advice}")
    if len(classes) < 2:
        raise tables[0].sheet.error(f"every label is {show(spelt[0])}, so there is nothing to tell apart; see wmp rank")
    shares = None
    if class_shares is not None:
        by_name = dict(zip(spelt[share_codes], stated.values(), strict=True))
        shares = shares_in_order(by_name, list(spelt), "--class-shares")
    # As the first table has them, not as a header or an option does.
    found, place = np.unique(codes[0], return_index=True)
    first = tables[0].classes
    names = first.values()[first.codes[place]] if len(found) == len(classes) else classes.values()
    return Classes(names, codes, shares)


def united(columns: Sequence[Column], options: Options) -> tuple[Column, list[np.ndarray]]:
    """The names in all `columns`, sorted, and each column's cells as places among them."""
    return union(columns if options.exact else _respelt(columns))


def classes_as(names: Sequence[Any], tables: Sequence[Labels], options: Options) -> Classes:
    """Those of a fit, which has these `names`. A table may lack some, unless it holds probabilities."""
    index = pd.Index(names, tupleize_cols=False)
    columns = [Column.of_values(pd.Series(list(names), dtype=object).infer_objects())]
    columns += [table.classes for table in tables]
    known, *others = columns if options.exact else _respelt(columns)
    spelt = known.text.take(known.codes)
    codes = [positions(column.text, spelt)[column.codes] for column in others]
    for table, found in zip(tables, codes, strict=True):
        if (new := found < 0).any():
            cause = (
                f"the fit has no class {show(table.classes.cell(new.argmax()))}; it has {listing(spelt.to_pylist())}"
            )
            raise table.sheet.error(cause, None if table.probabilities is not None else table.rows[new.argmax()])
        if table.probabilities is not None and len(found) < len(names):
            raise table.sheet.error(f"it needs a column for each of the fit's classes, {listing(spelt.to_pylist())}")
    return Classes(index, codes, None)


def _respelt(columns: Sequence[Column]) -> list[Column]:
    """Each name as the first column that has it spells it."""
    spelling: dict[str, str] = {}
    respelt = []
    for column in columns:
        pairs = zip(folded(column.text).to_pylist(), column.text.to_pylist(), strict=True)
        names = [spelling.setdefault(key, name) for key, name in pairs]
        respelt.append(replace(column, text=pa.array(names, pa.string())) if len(set(names)) == len(names) else column)
    return respelt

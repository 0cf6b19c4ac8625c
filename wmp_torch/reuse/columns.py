"""New features in the columns and categories of a fit."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.problem import Features
from wmp_torch.graph.formats import is_a
from wmp_torch.inputs.messages import listing, show
from wmp_torch.reuse.schema import Columns


def with_categories(x: Any, columns: Columns, prefix: str = "") -> Any:
    """A frame's columns that were categories stay so, though today they may all look like numbers."""
    if isinstance(x, dict):
        return {kind: with_categories(part, columns, f"{kind}: ") for kind, part in x.items()}
    if not is_a(x, "pandas", "DataFrame"):
        return x
    names = set(columns.category_names)
    return x.astype({title: "category" for title in x.columns if f"{prefix}{title}" in names})


def in_columns(x: Features, columns: Columns) -> Features:
    """By name where both have names, and else by position."""
    notes = list(x.notes)
    places = _places(x, columns, notes)
    values = x.values
    if places != list(range(values.shape[1])):
        values = values.index_select(1, torch.tensor(places, device=values.device))
        values = values.coalesce() if values.is_sparse else values
    ours = {**columns.categories, **columns.levels}
    theirs = {**x.categories, **x.levels}
    codes = {}
    for place, source in enumerate(places):
        if place in ours and source in theirs:
            codes[place] = _codes(x.name(source), theirs[source], ours[place], notes)
        elif (place in ours or source in theirs) and not _column(values, place).isnan().all():
            now = "numbers" if place in ours else "categories"
            then = "categories" if place in ours else "numbers"
            raise ValueError(f"x: {show(x.name(source))} holds {now}, and the fit had {then} there")
    return Features(
        values=_recoded(values, codes),
        names=None if columns.names is None else tuple(columns.names),
        categories={place: tuple(names) for place, names in columns.categories.items()},
        notes=tuple(notes),
        levels={place: tuple(names) for place, names in columns.levels.items()},
    )


def _places(x: Features, columns: Columns, notes: list[str]) -> list[int]:
    """Where `x` has each of the fit's columns."""
    width = x.values.shape[1]
    if x.names is None or columns.names is None or list(x.names) == list(columns.names):
        if width != columns.width:
            raise ValueError(f"x has {width:,} columns, and the fit had {columns.width:,}")
        return list(range(width))
    places = {name: place for place, name in enumerate(x.names)}
    if missing := [name for name in columns.names if name not in places]:
        raise ValueError(f"the features lack the fit's column {listing(missing)}; they have {listing(x.names)}")
    wanted = Counter(columns.names)
    if repeated := [name for name, count in (wanted | Counter(x.names)).items() if count > 1 and name in wanted]:
        raise ValueError(f"several columns are named {show(repeated[0])}: give the columns in the fit's order")
    if unused := [name for name in x.names if name not in wanted]:
        notes.append(f"the fit has no use for the column {listing(unused)}")
    return [places[name] for name in columns.names]


def _codes(column: str, theirs: Sequence[str], ours: Sequence[str], notes: list[str]) -> np.ndarray:
    """The fit's number for each of `theirs`. A category may be spelt in another case, and a new one is a gap."""
    numbers = {name.strip().casefold(): number for number, name in enumerate(ours)}
    numbers |= {name: number for number, name in enumerate(ours)}
    codes = np.array([numbers.get(name, numbers.get(name.strip().casefold(), np.nan)) for name in theirs], np.float32)
    if new := [name for name, code in zip(theirs, codes, strict=True) if np.isnan(code)]:
        if ours and len(new) == len(theirs):
            notes.append(
                f"suspect: the fit knows no category of {show(column)}: {listing(new)} against {listing(ours)}"
            )
        else:
            notes.append(f"in {show(column)}, categories that the fit does not know count as missing: {listing(new)}")
    return codes


def _column(values: Tensor, place: int) -> Tensor:
    return values.select(1, place).to_dense()


def _recoded(values: Tensor, codes: dict[int, np.ndarray]) -> Tensor:
    changed = {place: new for place, new in codes.items() if not np.array_equal(new, np.arange(len(new)))}
    if not changed:
        return values
    recoded = values.to_dense().clone()
    for place, new in changed.items():
        table = torch.from_numpy(np.append(new, np.float32(np.nan))).to(values.device)
        recoded[:, place] = table[recoded[:, place].nan_to_num(-1).long()]
    return recoded.to_sparse_coo() if values.is_sparse else recoded

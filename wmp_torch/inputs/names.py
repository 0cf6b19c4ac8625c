"""Classes that go by names, as in a pandas column."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wmp_torch.inputs.messages import CellError, listing
from wmp_torch.inputs.unknown import describe_dropped, find_unknown

# Where a row of predictions comes from, and what begins the name of a class's column.
SOURCES = ("given", "inferred", "none")
PROBABILITY_PREFIX = "p_"
# The correlations of targets take the square of their number.
MAX_TARGETS = 4096


def has_names(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return any(isinstance(value, str) or value is None for value in values)
    dtype = getattr(getattr(values, "dtype", None), "categories", values)
    return getattr(getattr(dtype, "dtype", None), "kind", "") in ("O", "U", "S", "T")


def as_name(value: Any) -> str:
    """The text by which a class or category is matched. A gap turns a column's 1 into 1.0, and that is the same."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def named_classes(values: Any, name: str, unknown: Any, notes: list[str]) -> list[Any]:
    """The distinct values of a pandas Series that are classes. `notes` is told of the labels that were dropped."""
    counts = values.value_counts(sort=False)
    counts = counts[counts > 0]
    spelt = [str(value) for value in counts.index]
    try:
        dropped = find_unknown(spelt + [""] * values.hasnans, unknown)
    except CellError as error:
        advice = f"pass unknown=[] if it is a class, or unknown=[{error.cell!r}] if not"
        raise ValueError(f"{name}: {error}; {advice}") from None
    sizes = {text: int(count) for text, count in zip(spelt, counts, strict=True) if text in dropped}
    notes += [f"{name}: {line}" for line in describe_dropped(sizes, "unknown=")]
    return [value for value, text in zip(counts.index.tolist(), spelt, strict=True) if text not in dropped]


def sort_classes(classes: Sequence[Any], categories: Sequence[Any]) -> list[Any]:
    """Without repeats: the `categories` in their order, then numbers, then text."""
    places = {category: place for place, category in enumerate(categories)}
    return sorted(set(classes), key=lambda value: (places.get(value, len(places)), isinstance(value, str), value))


def class_mismatch(labels: Sequence[Any], others: Sequence[Any], exhaustive: bool = False) -> str | None:
    """Why the classes `others` are not those of the `labels`, or None.

    A sample may lack a class, so one side may hold the other. An `exhaustive` list, as of probabilities, may lack none.
    """
    ours = set(labels)
    theirs = set(others)
    if ours <= theirs or (theirs <= ours and not exhaustive):
        return None
    missing = [str(name) for name in labels if name not in theirs]
    return f"the labels' class {listing(missing)} is not among its {listing([str(name) for name in others])}"


def shares_in_order(shares: Mapping[Any, Any], classes: Sequence[Any], option: str) -> np.ndarray:
    ordered = np.array([shares.get(name, np.nan) for name in classes], float)
    if not (valid := np.isfinite(ordered) & (ordered > 0)).all():
        lacking = [str(name) for name, is_valid in zip(classes, valid, strict=True) if not is_valid]
        raise ValueError(f"{option} needs a share above 0 for {listing(lacking)}")
    return ordered

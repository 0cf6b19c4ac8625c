"""Which names stand for "no label"."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from wmp_torch.inputs.messages import CellError, listing

NUMBER = r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?$"
UNKNOWN = r"^(?i:nan|#?n/a|null|<na>|\\N|\?|unknown|unlabell?ed)$"
# Among numbers these are gaps. Among names, NA may be North America.
PERHAPS_UNKNOWN = r"^(NA|None|none|--?|—|\.)$"
_MINUS_ONE = r"^-1(\.0*)?$"


def is_unknown(name: str, stated: Any = None) -> bool:
    """The empty name always is. Any names that the user `stated` take the place of the usual ones."""
    if stated is not None:
        # pandas makes floats of whole numbers that have gaps.
        marks = [f"{mark}{point}" for mark in listed(stated) for point in ("", ".0")]
        return not name or name in marks
    return re.match(f"^$|{UNKNOWN}|{PERHAPS_UNKNOWN}|{_MINUS_ONE}", name) is not None


def find_unknown(names: Sequence[str], stated: Any = None) -> list[str]:
    """Which of a column's distinct `names` mean "no label".

    Raises:
        CellError: for a name that could as well be a class.
    """
    unknown = [name for name in names if is_unknown(name, stated)]
    classes = [name for name in names if name not in unknown]
    for name in unknown:
        if stated is None and _could_be_a_class(name, classes, other_gaps=len(unknown) > 1):
            raise CellError(name, "could be a class or mean 'unknown'")
    return unknown


def _could_be_a_class(name: str, classes: list[str], other_gaps: bool) -> bool:
    numeric = all(re.match(NUMBER, other) for other in classes)
    if re.match(PERHAPS_UNKNOWN, name):
        return not numeric and not {other.lower() for other in classes} <= {"true", "false"}
    if not numeric or not re.match(_MINUS_ONE, name):
        return False
    # -1 is on the scale of -1, 1 and of -2..2, and of -1, 0, 1 if gaps are marked otherwise.
    numbers = sorted(map(float, classes))
    return numbers == [1] or min(numbers, default=0) < 0 or (other_gaps and numbers == [0, 1])


def describe_dropped(counts: Mapping[str, int], option: str) -> list[str]:
    """A line for the summary, if any of the unknown labels that are counted here had a name."""
    named = [name for name in counts if name]
    total = sum(counts[name] for name in named)
    return [f"{total:,} named {listing(named)} count as 'no label'; {option} changes that"] if named else []


def wrapped_minus_one(name: str, kind: str, largest: int) -> ValueError:
    return ValueError(
        f"{name} is {kind} and holds {largest}, which is what -1 becomes in that type: pass signed integers, with -1 "
        "for unknown"
    )


def listed(values: Any) -> list:
    """An option that takes one value or several."""
    if values is None:
        return []
    return list(values) if hasattr(values, "__iter__") and not isinstance(values, str) else [values]

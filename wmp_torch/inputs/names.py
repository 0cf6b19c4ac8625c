"""Classes that go by names, as in a pandas column."""

import re
from typing import Any

import numpy as np

# Where a row of predictions comes from, and what begins the name of a class's column.
SOURCES, PROBABILITY_PREFIX = ("given", "inferred", "none"), "p_"
UNKNOWN = r"^(?i:nan|#?n/a|null|<na>|\\N|\?|unknown|unlabell?ed)$"


def has_names(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return any(isinstance(value, str) or value is None for value in values)
    dtype = getattr(getattr(values, "dtype", None), "categories", values)
    return getattr(getattr(dtype, "dtype", None), "kind", "") in ("O", "U", "S", "T")


def number_classes(columns: dict[str, Any], shown: np.ndarray | None) -> tuple[list[Any], dict[str, np.ndarray]]:
    """The classes that the `columns` name, and the columns as their numbers. Of the first, only `shown` rows count.

    Classes are sorted, or in the order of the categories. None, NaN, -1, "" and words such as "unknown" are no class.
    """
    import pandas as pd

    parts = {name: pd.Series(values).reset_index(drop=True) for name, values in columns.items()}
    first = next(iter(parts))
    parts[first] = parts[first] if shown is None else parts[first].where(shown)
    found = [value for part in parts.values() for value in part.dropna().drop_duplicates().tolist()]
    classes = [value for value in dict.fromkeys(found) if not re.match(f"^(-1(\\.0)?)?$|{UNKNOWN}", str(value))]
    order = list(getattr(parts[first].dtype, "categories", []))
    classes.sort(
        key=lambda value: (order.index(value) if value in order else len(order), isinstance(value, str), value)
    )
    index = pd.Index(classes, dtype=object)
    return classes, {name: index.get_indexer(part.astype(object)) for name, part in parts.items()}

"""Arrow's arrays of text: what they match, and which of them a person would take for the same."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def to_arrow(values: Any) -> pa.ChunkedArray:
    """A pandas Series or index, in however many pieces it is stored."""
    cells = pa.array(values)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def flags(booleans: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return booleans.to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(text, pattern))


def folded(text: pa.Array) -> pa.Array:
    """One spelling for Red, red. and RED, and one for 1 and 1.0."""
    lower = pc.utf8_lower(pc.utf8_normalize(pc.utf8_trim_whitespace(text), "NFKD"))
    return pc.replace_substring_regex(lower, r"(\d)\.0$|(.)\.$", r"\1\2")

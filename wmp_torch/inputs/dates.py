"""Dates and times of day as people write them."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wmp_torch.inputs.messages import CellError
from wmp_torch.inputs.spelling import matches

_MONTH = "(?i:(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]{0,6})"
_TIME = r"([ T,]+\d\d?:\d\d.*)?$"
_YEAR_FIRST = rf"^\d{{4}}[-/.]\d\d?[-/.]\d\d?{_TIME}|^(19|20)\d\d-(0[1-9]|1[0-2])$"
_YEAR_LAST = rf"^(\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d){_TIME}"
_WORDED = rf"^([A-Z][a-z]+,? )?(\d\d?[-. ]+{_MONTH}[-., ]+\d+|{_MONTH}[-. ]+(\d\d?,? )?\d{{4}}){_TIME}"
_CLOCK = r"^\d\d?:\d\d(:\d\d(\.\d+)?)?$"
_EPOCH = pd.Timestamp("1970-01-01", tz="UTC")
DATE = "|".join([_YEAR_FIRST, _YEAR_LAST, _WORDED, _CLOCK])


def read_dates(text: pa.Array) -> pd.Index:
    """Times in UTC, or durations since midnight, in the form of the first. NaT for a string of any other form.

    Raises:
        CellError: if day and month could be in either order.
    """
    first = text.filter(matches(text, DATE))[:1]
    if matches(first, _CLOCK)[0]:
        clocks = pc.replace_substring_regex(_only(text, _CLOCK), r"^(\d+:\d+)$", r"\1:00")
        return pd.to_timedelta(pd.Index(clocks.to_pandas()), errors="coerce")
    if matches(first, _YEAR_FIRST)[0]:
        return _parse(_only(text, _YEAR_FIRST), "ISO8601")
    if matches(first, _WORDED)[0]:
        return _parse(_only(_only(text, _WORDED), r"\d{4}"), "mixed")
    parts = pc.extract_regex(text, r"^(?P<day>\d\d?[-/.]\d\d?[-/.]\d{4})[ T,]*(?P<time>.*)")
    days = pc.replace_substring_regex(pc.struct_field(parts, "day"), "[/.]", "-")
    times = _parse(pc.utf8_replace_slice(pc.struct_field(parts, "time"), 0, 0, "1970-01-01 "), "mixed") - _EPOCH
    one, other = (_parse(days, form) + times for form in ("%m-%d-%Y", "%d-%m-%Y"))
    if one.notna().sum() != other.notna().sum():
        return max(one, other, key=lambda dates: dates.notna().sum())
    if len(differ := np.flatnonzero(one.notna() & (one != other))):
        raise CellError(text[differ[0]].as_py(), "could have its day or its month first")
    return one


def _only(text: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(text, pattern), text, None)


def _parse(text: pa.Array, form: str) -> pd.DatetimeIndex:
    with warnings.catch_warnings(action="ignore"):
        return pd.to_datetime(pd.Index(text.to_pandas()), format=form, errors="coerce", utc=True)

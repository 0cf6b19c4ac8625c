"""Numbers as people write them: 1,234.5, 1.234,5, $543, 12 %, (7) or 80 kg."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wmp_torch.inputs.messages import CellError, DecimalMarkError, show
from wmp_torch.inputs.spelling import flags, matches

# The marks that a decimal may have, the usual one first.
POINT_FIRST = ".,"
COMMA_FIRST = ",."
# Unicode's whole class of letters would take milliseconds to compile, for each column.
_LETTERS = r"A-Za-z\x{f8}-\x{52f}\x{4e00}-\x{9fff}"
_PARTS = (
    rf"^(?P<sign>[+(-]?) ?(?P<currency>[A-Z]{{0,2}}\p{{Sc}} ?|[{_LETTERS}]{{1,3}}\.? |)(?P<inner_sign>[+(-]?)"
    r"(?P<digits>[\d.,]*\d(?:[\d.,' ’]*\d)?\.?)(?P<exponent>[eE][+-]?\d+|) ?"
    rf"(?P<unit>%|\p{{Sc}}|°?[{_LETTERS}][{_LETTERS}\d/]{{0,7}}|)\)?$"
)
_BEGINNING = rf"^[^{_LETTERS}]*([{_LETTERS}]{{1,3}}[^{_LETTERS}]*)?[0-9０-９]"
_DIGITS = {
    ".": r"^(\d*|[1-9]\d{0,2}([, '’]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?$",
    ",": r"^(\d*|[1-9]\d{0,2}([. '’]\d{3})+)(,\d+)?$",
}
_ORDINAL = "^(?i:st|nd|rd|th)$"


class Numerals(NamedTuple):
    """Some strings, taken apart.

    Attributes:
        readings: for each decimal mark, the values, with NaN where a string is no number.
        units: "" for none.
    """

    text: pa.Array
    readings: dict[str, np.ndarray]
    units: pa.Array

    @classmethod
    def of(cls, text: pa.Array, decimals: str = POINT_FIRST) -> "Numerals":
        plain = pc.replace_substring(pc.utf8_normalize(pc.utf8_trim_whitespace(text), "NFKD"), "−", "-")
        parts = pc.extract_regex(plain, _PARTS)
        part = {field.name: pc.struct_field(parts, field.name).fill_null("") for field in parts.type}
        negative = matches(part["sign"], "[(-]") | matches(part["inner_sign"], "[(-]")
        percent = matches(part["unit"], "%")
        scale = np.where(negative, -1, 1) / np.where(percent, 100, 1)
        scale[matches(part["unit"], _ORDINAL)] = np.nan
        readings = {mark: scale * _read(part["digits"], part["exponent"], mark) for mark in decimals}
        units = _joined(pc.utf8_trim_whitespace(part["currency"]), pc.if_else(percent, "", part["unit"]))
        return cls(text, readings, units)

    def count_alike(self, counts: np.ndarray) -> int:
        """How many cells are numbers with no word beside them, or the commonest. String i fills `counts[i]`."""
        weights = counts * self._is_number
        is_worded = matches(self.units, r"^[^\p{Sc}]+$")
        words = self.units.dictionary_encode().indices.to_numpy()
        return int(weights[~is_worded].sum() + np.bincount(words, weights * is_worded).max(initial=0))

    def values(self) -> np.ndarray:
        """By the decimal mark that reads most strings, with NaN for the rest.

        Raises:
            CellError: if units differ, or the two marks give values that differ by more than a common factor.
        """
        self._check_units()
        usual, *other = self.readings
        read = {mark: (~np.isnan(values)).sum() for mark, values in self.readings.items()}
        if not other or read[usual] != read[other[0]]:
            return self.readings[max(read, key=read.__getitem__)]
        point = self.readings["."]
        comma = self.readings[","]
        differ = (point != comma) & ~np.isnan(point) & ~np.isnan(comma)
        doubtful = differ & flags(pc.match_substring(self.text, other[0]))
        if not doubtful.any():
            return self.readings[usual]
        if (doubtful == self._is_number).all():
            return point
        at = doubtful.argmax()
        raise DecimalMarkError(self.text[at].as_py(), f"could be {point[at]:g} or {comma[at]:g}")

    @property
    def _is_number(self) -> np.ndarray:
        return ~np.isnan(list(self.readings.values())).all(0)

    def _check_units(self) -> None:
        """A bare number may stand among amounts of one currency, but 900 beside 12k is not in the same unit."""
        is_bare_amount = matches(self.units, "^$") & matches(self.units, r"\p{Sc}").any()
        places = np.flatnonzero(self._is_number & ~is_bare_amount)
        units = self.units.take(places)
        if len(units) and (differ := flags(pc.not_equal(units, units[0]))).any():
            first, odd = (self.text[place].as_py() for place in (places[0], places[differ.argmax()]))
            raise CellError(odd, f"is in another unit than {show(first)}")


def mostly_numbers(text: pa.Array, counts: np.ndarray, least: float, decimals: str) -> Numerals | None:
    """None unless over `least` cells are numbers of one kind. String i fills `counts[i]` cells."""
    # Taking strings apart is slow, and most text does not begin like a number.
    if counts[matches(text, _BEGINNING)].sum() <= least:
        return None
    numerals = Numerals.of(text, decimals)
    return numerals if numerals.count_alike(counts) > least else None


def plain_numbers(cells: pa.Array | pa.ChunkedArray, decimals: str) -> np.ndarray | None:
    """The quick way, if every cell is empty or a number with no mark but the usual decimal one."""
    if decimals.startswith(","):
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    try:
        cells.slice(0, 100).cast(pa.float64())  # Arrow is slow to fail on a long column
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _read(digits: pa.Array, exponent: pa.Array, mark: str) -> np.ndarray:
    valid = matches(digits, _DIGITS[mark]) & matches(digits, r"\d")
    bare = pc.replace_substring(pc.replace_substring_regex(digits, rf"[^\d{mark}]", ""), ",", ".")
    return pc.if_else(valid, _joined(bare, exponent), "nan").cast(pa.float64()).to_numpy()


def _joined(first: pa.Array, second: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(first, second, "")

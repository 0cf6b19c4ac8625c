"""Keep a cell of a CSV file from running as a spreadsheet formula, in a way that can be undone."""

import pyarrow as pa
import pyarrow.compute as pc

from wmp_torch.inputs.unknown import NUMBER

_FORMULA = r"[=+\-@\t\r]"


def escape(text: pa.Array) -> pa.Array:
    """Put an apostrophe before =x, and one more before '=x. Numbers such as -1 stay as they are."""
    risky = pc.match_substring_regex(text, f"^'*{_FORMULA}")
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unescape(text: pa.Array) -> pa.Array:
    """Undo `escape`. Text that `escape` cannot have written comes back unchanged."""
    restored = pc.replace_substring_regex(text, f"^'('*{_FORMULA})", r"\1")
    return restored if escape(restored) == text else text

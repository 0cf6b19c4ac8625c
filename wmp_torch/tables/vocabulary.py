"""Column names that say what a column holds. Each is matched without case, spaces or punctuation."""

import re

_NOUN = "(node|vertex|user)?(id|name)?"
SOURCE = f"(source|src|from|start|origin){_NOUN}"
TARGET = f"(target|tgt|dst|dest|destination|to|end){_NOUN}"
END = ".+[12]|(node|vertex|user|id)[ab]"
WEIGHT = "(edge)?weights?"
NODE = "id|(node|vertex)s?(id|name)?|name"
LABEL = "(node|class)?labels?|class(es)?"

# Likely in a header, but not enough to tell a column's job.
MAYBE_NODE = ".*id|user(name)?|key|index|account"
HEADER_WORD = "|".join(
    [SOURCE, TARGET, WEIGHT, NODE, LABEL]
    + ["(node|vertex|user|id|v|col|column)[12ab]", "(user|account|item|paper)(id|name)?"]
    + ["category|group|community|cluster|type|value|guess|follower|sender|citing|cited|parent"]
)


def is_named(name: str, pattern: str) -> bool:
    """Whether a column name fits the pattern, once its case, spaces and punctuation are gone."""
    return re.fullmatch(pattern, re.sub(r"[\W_]+", "", name).casefold()) is not None


def is_edge_column(position: int, name: str, asked_for: tuple[str, ...]) -> bool:
    """Whether a column of an edge table may be needed. The others are never held in memory."""
    asked = name.casefold() in map(str.casefold, asked_for) or str(position + 1) in asked_for
    return position < 4 or asked or is_named(name, "|".join([SOURCE, TARGET, END, WEIGHT]))

"""Column names that say what a column holds. Each is matched without case, spaces or punctuation."""

import re

_NOUN = "(node|vertex|user|account|address)?(id|name)?"
SOURCE = f"(source|src|from|start|origin|sender|payer|caller|follower|citing|rater){_NOUN}"
TARGET = f"(target|tgt|dst|dest|destination|to|end|receiver|recipient|payee|callee|followe[de]|cited|ratee){_NOUN}"
END = ".+[12]|(node|vertex|user|id)[ab]"
WEIGHT = "(edge)?weights?"
NODE = "id|(node|vertex)s?(id|name)?|name"
LABEL = "(node|class)?labels?|class(es)?"
_THINGS = (
    "user|item|account|device|customer|product|merchant|card|movie|actor|author|paper|gene|disease|drug|ip|phone"
    "|email|address|tag|group"
)
# Two ends that are named like this, and differently, may be two kinds of node.
KIND = f".+id|{_THINGS}"
# What pandas calls an index without a name, once that is a column.
INDEX = "|index|unnamed0|level0"

# Likely in a header, but not enough to tell a column's job.
HEADER_WORD = "|".join(
    [SOURCE, TARGET, WEIGHT, NODE, LABEL, "(node|vertex|user|id|v|col|column)[12ab]"]
    + ["(user|account|item|paper|device)s?(id|name)?|category|group|community|cluster|type|value|guess|parent|index"]
)


def plain(name: str) -> str:
    """Neo4j's headers also lose their id space and type, as in :START_ID(Person) and weight:int."""
    return re.sub(r"\(.*\)$|:(int|long|float|double|string|boolean)$|[\W_]", "", name).casefold()


def is_named(name: str, pattern: str) -> bool:
    return re.fullmatch(pattern, plain(name)) is not None


def is_named_as_id(name: str) -> bool:
    """As node, account, userid, newId and cell_id are, and paid is not."""
    ends_in_id = re.search(r"[\W_](?i:id)$|[a-z]I[Dd]$|:ID\b", name) is not None
    return ends_in_id or is_named(name, f"{NODE}|key|user(name)?|account|({_THINGS})s?id")


def id_space(name: str) -> str | None:
    """The kind of node that one of Neo4j's headers states, as :START_ID(Person) does."""
    found = re.search(r"[:_]ID\((.+)\)$", name)
    return found[1] if found else None


def kind_of(name: str) -> str:
    """What account_id, Accounts and account2 have in common."""
    return re.sub(r"s?(id|name)?\d*$", "", plain(id_space(name) or name))

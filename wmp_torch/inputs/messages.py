"""A user's values in a message."""

from collections.abc import Sequence

SEVERAL_LABELS = "for several labels a node, pass multilabel=True to wmp.classify"
ONE_LABEL = "a node has one label, unless classify gets --multilabel"


class CellError(ValueError):
    """A value that can be read in no way, or in two. The caller knows where it stands, and adds that."""

    def __init__(self, cell: str, cause: str) -> None:
        super().__init__(f"{show(cell)} {cause}")
        self.cell = cell


class DecimalMarkError(CellError):
    """A number whose point or comma could mark thousands or decimals."""


def show(value: str) -> str:
    """Short, and safe for one line of a terminal."""
    return repr(value if len(value) <= 60 else value[:57] + "...")


def listing(values: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(map(show, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"

"""How tables are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

ColumnName = str | int | None


@dataclass(frozen=True)
class Options:
    """The keywords that `classify_table` and `rank_table` share. A column is given by name, or by number from 1.

    Attributes:
        source, target, weight: columns of the edges. `weight=False` ignores weights.
        edge_type, sign: a column whose values are types of edge, and one of numbers whose signs are.
        directed: whether an edge's direction is evidence.
        bipartite: whether an edge's two ends are different kinds of node, even where their ids are equal.
        id_attribute: the node attribute that names the nodes of a graph file.
        id_column, label_column, guess_column: columns of the other tables; `label_column` may be a node attribute.
        feature_columns: of `features`, or without that of the labels' table or the graph's attributes.
        unknown: the values that mean "no label", beside an empty cell.
        edge_header, label_header: whether a text table's first row holds column names.
        delimiter, encoding: of text files. The delimiter " " is any run of white space.
        exact: accept values that look like slips: the classes "red" and "Red", or an id like 1.23E+18.
    """

    source: ColumnName = None
    target: ColumnName = None
    weight: ColumnName | bool = None
    edge_type: ColumnName = None
    sign: ColumnName = None
    directed: bool = False
    bipartite: bool | None = None
    id_attribute: str | None = None
    id_column: ColumnName = None
    label_column: ColumnName = None
    guess_column: ColumnName = None
    feature_columns: Sequence[str | int] | str | None = None
    unknown: Sequence[object] | str | None = None
    edge_header: bool | None = None
    label_header: bool | None = None
    delimiter: str | None = None
    encoding: str = "utf-8"
    exact: bool = False


def listed(values: Any) -> list:
    if values is None:
        return []
    return list(values) if hasattr(values, "__iter__") and not isinstance(values, str) else [values]

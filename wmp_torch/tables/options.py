"""How tables are read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from wmp_torch.inputs.unknown import listed

ColumnName = str | int | None


@dataclass(frozen=True)
class Options:
    """The keywords that `classify_table` and `rank_table` share. A column is given by name, or by number from 1.

    Attributes:
        source, target, weight: columns of the edges. `weight=False` ignores weights.
        links: columns such as device, ip and card, each a type of edge from the row's `source`.
        edge_type, sign: a column whose values are types of edge, and one of numbers whose signs are.
        directed: whether an edge's direction is evidence.
        bipartite: whether an edge's two ends are different kinds of node, even where their ids are equal.
        id_attribute: the node attribute that names the nodes of a graph file.
        id_column, label_column, guess_column: columns of the other tables; `label_column` may be a node attribute.
        feature_columns: of `features`, or without that of the labels' table or the graph's attributes.
        category_columns: features that are categories, though they look like numbers or dates.
        unknown: the values that mean "no label", beside an empty cell.
        edge_header, label_header: whether a text table's first row holds column names.
        delimiter, encoding: of text files. The delimiter " " is any run of white space.
        decimal: "." or ",", where numbers like 1,200 leave that open.
        exact: accept values that look like slips: the classes "red" and "Red", or an id like 1.23E+18.
    """

    source: ColumnName = None
    target: ColumnName = None
    weight: ColumnName | bool = None
    links: Sequence[str | int] | str | None = None
    edge_type: ColumnName = None
    sign: ColumnName = None
    directed: bool = False
    bipartite: bool | None = None
    id_attribute: str | None = None
    id_column: ColumnName = None
    label_column: ColumnName = None
    guess_column: ColumnName = None
    feature_columns: Sequence[str | int] | str | None = None
    category_columns: Sequence[str | int] | str | None = None
    unknown: Sequence[object] | str | None = None
    edge_header: bool | None = None
    label_header: bool | None = None
    delimiter: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    exact: bool = False
    multilabel: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal is '.' or ',', got {self.decimal!r}")


@dataclass(frozen=True)
class MultilabelOptions(Options):
    """For tables that give a node several labels. `label_separator` stands between those in one cell."""

    label_separator: str | None = None
    multilabel: ClassVar[bool] = True


def count_of_reasons(reasons: int) -> int:
    if reasons < 0:
        raise ValueError(f"reasons is a number of nodes to explain, from 0 up, got {reasons}")
    return reasons


def refuse(options: Mapping[str, Any], job: str) -> None:
    """Any of the `options` that was given, as this `job` has no use for it."""
    for name, value in options.items():
        if value is not None and (not isinstance(value, int | list) or value):
            raise ValueError(f"--{name.replace('_', '-')} is not available with {job}")


def column_list(columns: Any, names: Sequence[str]) -> list[Any]:
    """An option's columns. Commas separate them, unless one of the table's `names` holds them."""
    return columns.split(",") if isinstance(columns, str) and columns not in names else listed(columns)


def named_columns(options: Options, names: Sequence[str]) -> list[Any]:
    """The columns that the user gave a job other than that of the ids."""
    several = column_list(options.feature_columns, names) + column_list(options.category_columns, names)
    return [name for name in (options.label_column, options.guess_column, *several) if name is not None]


def for_table[Own: Options](options: Own, fields: Sequence[str], names: Sequence[str], all_names: Sequence[str]) -> Own:
    """Of several tables, each takes those of the columns named in `fields` that it has, unless none has them."""
    elsewhere = set(map(str.casefold, all_names)) - set(map(str.casefold, names))
    changes: dict[str, Any] = {field: None for field in fields if str(getattr(options, field)).casefold() in elsewhere}
    return replace(options, **changes)

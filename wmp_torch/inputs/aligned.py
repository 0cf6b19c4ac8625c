"""pandas objects with a row for each node, brought into one order by their indexes."""

from typing import Any

from wmp_torch.graph.formats import is_a
from wmp_torch.inputs.messages import show

# These hold flags for all nodes, or else some nodes' numbers, whose index says nothing.
_SELECTIONS = ("mask", "val_mask", "known", "negatives")


def index_of(values: Any) -> Any:
    """None for anything but a pandas Series or data frame."""
    return values.index if is_a(values, "pandas", "Series") or is_a(values, "pandas", "DataFrame") else None


def align(arguments: dict[str, Any], has_graph: bool) -> dict[str, Any]:
    """The pandas objects among `arguments`, in the order of the first. Row i of that is node i of a graph."""
    indexed = {name: values for name, values in arguments.items() if index_of(values) is not None}
    indexed = {name: values for name, values in indexed.items() if name not in _SELECTIONS or _holds_flags(values)}
    if not indexed:
        return {}
    leader, first = next(iter(indexed.items()))
    if has_graph:
        _check_not_shuffled(leader, first.index, "the graph")
    aligned = {name: _reindexed(name, values, leader, first.index) for name, values in indexed.items()}
    anchor = next(name for name, values in arguments.items() if values is not None)
    moved = [name for name in aligned if aligned[name] is not indexed[name]]
    if moved and anchor != leader:
        raise ValueError(
            f"{leader} and {moved[0]} differ in index, and {anchor} has none to tell the order of the nodes: "
            "put both in that order"
        )
    return aligned


def _holds_flags(values: Any) -> bool:
    return all(dtype.kind == "b" for dtype in (values.dtypes if values.ndim == 2 else [values.dtype]))


def _reindexed(name: str, values: Any, leader: str, index: Any) -> Any:
    if values.index.equals(index):
        return values
    if _is_default(values.index) or (_is_default(index) and len(values) == len(index)):
        _check_not_shuffled(name, values.index, leader)
        _check_not_shuffled(leader, index, name)
        return values
    by_position = f"pass {name}.reset_index(drop=True) to match rows by position"
    for owner, ids in ((leader, index), (name, values.index)):
        if ids.has_duplicates:
            again = show(str(ids[ids.duplicated()][0]))
            raise ValueError(f"{name} and {leader} differ in index, and that of {owner} repeats {again}; {by_position}")
    strays = values.index[index.get_indexer(values.index) < 0]
    if len(strays):
        raise ValueError(
            f"the index of {name} has {len(strays):,} ids that the index of {leader} lacks, such as "
            f"{show(str(strays[0]))} against {show(str(index[0])) if len(index) else 'none'}; give {leader} a row "
            f"for each node, or {by_position}"
        )
    return values.reindex(index, fill_value=False) if name in _SELECTIONS else values.reindex(index)


def _is_default(index: Any) -> bool:
    """0 to n−1 in order, which pandas gives to rows that have no ids."""
    return _holds_positions(index) and index.is_monotonic_increasing


def _holds_positions(index: Any) -> bool:
    if index.dtype.kind not in "iu" or not len(index) or index.hasnans:
        return False
    return index.min() == 0 and index.max() == len(index) - 1 and index.is_unique


def _check_not_shuffled(name: str, index: Any, other: str) -> None:
    """A shuffled frame keeps its old row numbers, and nothing tells whether `other` was made before that or after."""
    if _holds_positions(index) and not index.is_monotonic_increasing:
        raise ValueError(
            f"the index of {name} holds 0 to {len(index) - 1} in another order than {other}: pass {name}.sort_index() "
            f"if it numbers the nodes, or {name}.reset_index(drop=True) if row i is node i"
        )

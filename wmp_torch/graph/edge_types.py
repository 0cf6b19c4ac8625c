"""Directions and types of edge, as subsets of a graph's slots."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wmp_torch.graph.arcs import Arcs
from wmp_torch.graph.formats import as_tensor

MAX_TYPE = 2**16 - 1
# The rarer types count as one.
MOST_TYPES = 16


class Relation(NamedTuple):
    """The arcs by which each row hears from its neighbours in one relation, and the same arcs from their other ends."""

    arcs: Arcs
    reverse: Arcs


class TypeNames(NamedTuple):
    """What the types of `nodes` and of `edges` are called, by their numbers. Any other goes by its number.

    Where types of node have names, the nodes come type by type.

    Attributes:
        titles: of the types of edge, where a reader knows them by other names than a kept fit does.
        ids: for some types of node, each node's id.
    """

    nodes: Mapping[int, str] = {}
    edges: Mapping[int, str] = {}
    titles: Mapping[int, str] = {}
    ids: Mapping[int, Any] = {}


def read_types(types: Any, name: str, count: int | None, each: str) -> Tensor:
    """[count] int64."""
    types = as_tensor(types, name)
    if types.numel() and types.is_floating_point():
        raise TypeError(f"{name} must hold integers, got {types.dtype}: pass {name}.long()")
    if types.shape[1:] not in ((), (1,)) or not types.ndim or count not in (None, len(types)):
        raise ValueError(f"{name} must have one entry for each {each}, [{count}], got shape {list(types.shape)}")
    types = types.reshape(-1).long()
    if len(wrong := ((types < 0) | (types > MAX_TYPE)).nonzero()):
        place = int(wrong[0])
        raise ValueError(f"{name}[{place}] is {int(types[place])}: number the types from 0 to at most {MAX_TYPE:,}")
    return types


def commonest_first(counts: Tensor) -> tuple[int, ...]:
    """The types that occur, from their `counts`."""
    counts = counts.cpu()
    present = counts.nonzero()[:, 0]
    return tuple(present[counts[present].argsort(descending=True, stable=True)].tolist())


def places_in_order(types: Tensor, order: Sequence[int]) -> Tensor:
    """Each of the `types`' place in the `order`, whose entries of −1 stand for types that do not occur."""
    table = torch.zeros(MAX_TYPE + 2, dtype=torch.int64, device="cpu")
    table[list(order)] = torch.arange(len(order), device="cpu")
    return table.to(types.device, non_blocking=True)[types]


def renumbered(keys: Tensor, numbers: Tensor, directed: bool) -> Tensor:
    """The keys of `typed_slots`, with the type t under its new number, `numbers[t]`."""
    relation = keys >> 40
    relation = numbers[relation >> directed] << directed | relation & directed
    return (relation << 40 | keys & 2**40 - 1).unique()


def typed_slots(arcs: Arcs, first: int, source: Tensor, target: Tensor, kind: Tensor, directed: bool) -> Tensor:
    """Rising keys, relation · 2⁴⁰ + slot, for rows from node `first` on whose `col` holds node ids.

    An arc of type t lies in relation t of both its rows, or if `directed` in 2t of its target's row and 2t + 1 of
    its source's.
    """
    slots, keys = (arcs.slot_rows() + first) << 32 | arcs.col, []
    for outward, (row, neighbour) in enumerate([(target, source), (source, target)] if len(slots) else []):
        wanted = row.long() << 32 | neighbour
        slot = torch.searchsorted(slots, wanted).clamp_(max=len(slots) - 1)
        keys.append(((2 * kind + outward if directed else kind) << 40 | slot)[slots[slot] == wanted])
    return torch.cat(keys).unique() if keys else slots

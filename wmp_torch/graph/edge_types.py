"""Directions and types of edge, as subsets of a graph's slots."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from wmp_torch.graph.arcs import Arcs
from wmp_torch.graph.formats import as_tensor

MAX_TYPE = 2**16 - 1
# The rarer types count as one.
_MOST_TYPES = 16


class Relation(NamedTuple):
    """The arcs by which each row hears from its neighbours in one relation, and the same arcs from their other ends."""

    arcs: Arcs
    reverse: Arcs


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


def common_types(counts: Tensor) -> Tensor:
    """New numbers for types with these `counts`, the commonest first."""
    return counts.argsort(descending=True, stable=True).argsort().clamp_(max=_MOST_TYPES - 1)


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

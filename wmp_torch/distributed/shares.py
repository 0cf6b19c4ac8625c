"""One rank's share of the arguments: checked where it is given, compared between ranks, and sent to its owners."""

import hashlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wmp_torch.blockmodel import BlockModel
from wmp_torch.distributed.owners import Owners
from wmp_torch.distributed.ranks import Ranks
from wmp_torch.fit.problem import Features, Labelled
from wmp_torch.graph.edge_types import read_types
from wmp_torch.graph.formats import as_tensor
from wmp_torch.inputs.checked import Known, read_known
from wmp_torch.inputs.node_features import read_features, sparse


@dataclass(frozen=True)
class Statements:
    """What one rank was told about any nodes: row i of `values` speaks of `nodes[i]`."""

    nodes: Tensor
    values: Tensor


def read_labels(nodes: Any, labels: Any, val_mask: Any, num_nodes: int, device: torch.device) -> Statements:
    """The known labels. `values` is [count, 2]: the class, and 1 for a validation label."""
    nodes, labels = _paired(nodes, labels, "nodes", "labels", num_nodes, device)
    if val_mask is not None and (val_mask := as_tensor(val_mask, "val_mask")).numel() and val_mask.dtype != torch.bool:
        raise TypeError(f"val_mask must hold one boolean for each of nodes, got {val_mask.dtype}")
    known = read_known(labels, None, val_mask, None, device)
    places, classes = Labelled(*np.concatenate([known.trusted, known.validation], axis=1)).on(device)
    held = torch.arange(len(places), device=device) >= len(known.trusted.nodes)
    return Statements(nodes[places], torch.stack([classes, held.long()], dim=1))


def read_guesses(nodes: Any, guesses: Any, num_nodes: int, device: torch.device) -> Statements | None:
    """The guesses that say something, or None if there are none: an empty share need not have the others' shape."""
    nodes, guesses = _paired(nodes, guesses, "guess_nodes", "guesses", num_nodes, device)
    if guesses.ndim == 2 and guesses.shape[1] > 1 and not guesses.nan_to_num().any():
        return None
    values = read_known(None, None, None, guesses, device).guesses
    assert values is not None
    said = values >= 0 if values.ndim == 1 else values.any(1)
    return Statements(nodes[said], values[said]) if said.any() else None


def read_node_values(
    x_nodes: Any, x: Any, type_nodes: Any, node_type: Any, num_nodes: int, device: torch.device
) -> tuple[Statements | None, Statements | None, Features | None]:
    """The features and the types that this rank lists, and the features as they were read."""
    features = types = given = None
    if x is not None:
        nodes = _paired(x_nodes, x_nodes, "x_nodes", "x", num_nodes, device)[0]
        given = read_features(x, len(nodes), device)
        features = Statements(nodes, given.values)
    if node_type is not None:
        nodes, values = _paired(type_nodes, node_type, "type_nodes", "node_type", num_nodes, device)
        types = Statements(nodes, read_types(values, "node_type", len(nodes), "node"))
    return features, types, given


def describe_columns(x: Features) -> str:
    """Ranks must agree on this, or one number would stand for two columns or categories."""
    checksum = _checksum(repr((x.names, x.categories)).encode())
    return f"names and categories with checksum {checksum}" if x.names else "no names"


def named_like(ranks: Ranks, values: Tensor, x: Features | None) -> Features:
    """`values` with the names and categories that those ranks have which were given any `x`."""
    names, categories = next(filter(None, ranks.share(x and [x.names, list(x.categories.items())])))
    return Features(values, names and tuple(names), {column: tuple(levels) for column, levels in categories})


def collect_features(owners: Owners, said: Statements | None, columns: int, is_sparse: bool) -> Tensor:
    """[owned, columns]. A node that no rank lists has no features, and a node that several list has one rank's."""
    size, device = len(owners.rows), owners.ranks.device
    nodes = torch.zeros(0, dtype=torch.int64, device=device) if said is None else said.nodes
    x = torch.zeros(0, columns, dtype=torch.float32, device=device) if said is None else said.values
    if not is_sparse:
        rows, values = owners.send(nodes, x)
        return values.new_full((size, columns), torch.nan).index_copy_(0, rows, values)
    x = x.to_sparse_coo().coalesce()
    rows, column, values = owners.send(nodes[x.indices()[0]], x.indices()[1], x.values())
    keys, place = (rows * columns + column).unique(return_inverse=True)
    values = values.new_empty(len(keys)).index_copy_(0, place, values)
    return sparse(torch.stack([keys // columns, keys % columns]), values, size, columns)


def collect_types(owners: Owners, said: Statements | None) -> Tensor:
    """[owned]. A node that no rank lists is of type 0."""
    types = torch.zeros(len(owners.rows), dtype=torch.int64, device=owners.ranks.device)
    return types.index_copy_(0, *_collect(owners, said or Statements(types[:0], types[:0]), "types"))


def describe(value: Any) -> str:
    """An option as short text that is equal on two ranks only if the option is."""
    if isinstance(value, BlockModel):
        return f"a BlockModel with checksum {_checksum(value.sizes.numpy().tobytes() + value.probs.numpy().tobytes())}"
    return repr(value.tolist() if hasattr(value, "tolist") else list(value) if isinstance(value, tuple) else value)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def agree(ranks: Ranks, facts: dict[str, Any]) -> dict[str, Any]:
    """The facts that the ranks state. All that state one, by a value other than None, must state it alike."""
    shared, agreed = ranks.share(facts), {}
    for name in facts:
        stated = [(rank, theirs[name]) for rank, theirs in enumerate(shared) if theirs[name] is not None]
        first, agreed[name] = stated[0] if stated else (0, None)
        for rank, value in stated:
            if value != agreed[name]:
                raise ValueError(f"the ranks disagree on {name}: rank {first} has {agreed[name]}, rank {rank} {value}")
    return agreed


def collect_known(owners: Owners, labels: Statements, guesses: Statements | None, shape: list[int] | None) -> Known:
    """What any rank said about the owned nodes. `shape` is that of one guess, if any rank has guesses."""
    size, device = len(owners.rows), owners.ranks.device
    rows, values = _collect(owners, labels, "labels")
    labelled = Labelled(rows.cpu().numpy(), values[:, 0].cpu().numpy())
    is_validation = values[:, 1].cpu().numpy() == 1
    trusted = labelled.among(~is_validation)
    validation = labelled.among(is_validation)
    if shape is None:
        return Known(size, trusted, validation, None)
    nothing, dtype = (0, torch.float32) if shape else (-1, torch.int64)
    spread = torch.full((size, *shape), nothing, dtype=dtype, device=device)
    rows, values = _collect(owners, guesses or Statements(labels.nodes[:0], spread[:0]), "guesses")
    return Known(size, trusted, validation, spread.index_copy_(0, rows, values))


def _collect(owners: Owners, said: Statements, name: str) -> tuple[Tensor, Tensor]:
    """Rising owned rows and their values. A node may be listed more than once, but only with one value."""
    rows, values = owners.send(said.nodes, said.values)
    rows, order = rows.sort(stable=True)
    values, again = values[order], rows.diff(prepend=rows.new_tensor([-1])) == 0
    with owners.ranks.together():
        differs = (values != values.roll(1, 0)).view(len(rows), math.prod(values.shape[1:])).any(1)
        if (again & differs).any():
            place = int((again & differs).nonzero()[0])
            node, (one, other) = int(rows[place]) + owners.rows.start, values[place - 1 : place + 1].tolist()
            if name == "labels" and one[0] == other[0]:
                raise ValueError(f"node {node} is listed both with and without val_mask")
            one, other = (one[0], other[0]) if name == "labels" else (one, other)
            raise ValueError(f"node {node} has two different {name}, {one} and {other}")
    return rows[~again], values[~again]


def _paired(
    nodes: Any, values: Any, nodes_name: str, name: str, num_nodes: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    nodes = as_tensor([] if nodes is None else nodes, nodes_name).to(device)
    values = as_tensor([] if values is None else values, name).to(device)
    if nodes.numel() and (nodes.is_floating_point() or nodes.dtype == torch.bool):
        raise TypeError(f"{nodes_name} must hold integer node ids, got {nodes.dtype}: of a mask pass mask.nonzero()")
    if nodes.ndim != 1 and nodes.shape[1:] != (1,) or values.shape[:1] != nodes.shape[:1]:
        raise ValueError(
            f"{name} must have one row for each id in {nodes_name}, "
            f"got the shapes {list(values.shape)} and {list(nodes.shape)}"
        )
    nodes = nodes.reshape(-1).long()
    outside = ((nodes < 0) | (nodes >= num_nodes)).nonzero()
    if len(outside):
        place = int(outside[0])
        raise ValueError(f"{nodes_name}[{place}] is {int(nodes[place])}, outside the range 0 to {num_nodes - 1}")
    return nodes, values

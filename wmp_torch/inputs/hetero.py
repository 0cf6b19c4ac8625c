"""PyG's `HeteroData` as one graph with types. The labelled type's nodes come first."""

import warnings
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from wmp_torch.fit.problem import Features
from wmp_torch.graph.edge_types import TypeNames
from wmp_torch.graph.formats import as_tensor, as_torch_sparse, is_a
from wmp_torch.inputs.aligned import align
from wmp_torch.inputs.node_features import read_features, sparse

_BY_NODE = ("labels", "guesses", "mask", "val_mask")
EdgeType = tuple[str, str, str]


def is_hetero(graph: Any) -> bool:
    return is_a(graph, "torch_geometric.data", "HeteroData")


def labelled_type(data: Any, labels: Any, name: str = "labels") -> str:
    if not isinstance(labels, dict) or len(labels) != 1 or not set(labels) <= set(node_types(data)):
        raise ValueError(f"with HeteroData, {name} is a dict with one of its node types as key: {node_types(data)}")
    return next(iter(labels))


def of_labelled_type(given: dict[str, Any], target: str) -> dict[str, Any]:
    """The labels and masks out of their dicts, and these and `x` in the order of the nodes."""
    x = given["x"]
    types = node_types(given["graph"])
    if x is not None and (not isinstance(x, dict) or not set(x) <= set(types)):
        raise ValueError(f"with HeteroData, x is a dict by node type, such as data.x_dict, with keys among {types}")
    own = {name: given[name][target] if isinstance(given[name], dict) else given[name] for name in _BY_NODE}
    features = {}
    for kind, values in (x or {}).items():
        name = f"x[{kind!r}]"
        beside = own if kind == target else {}
        features[kind] = align(beside | {name: values}, has_graph=True).get(name, values)
    return own | align(own, has_graph=True) | {"x": features or None}


def flatten(given: dict[str, Any], target: str) -> dict[str, Any]:
    """The arguments of `classify` for the whole graph."""
    data = given["graph"]
    for name in ("edge_weight", "edge_type", "node_type"):
        if given[name] is not None:
            raise ValueError(f"HeteroData brings its own weights and types: leave out {name}")
    sizes = {target: len(given["labels"])}
    sizes |= {kind: count_nodes(data, kind) for kind in node_types(data) if kind != target}
    if (size := count_nodes(data, target)) > sizes[target]:
        raise ValueError(
            f"the graph has {size} nodes of type {target!r}, but labels has {sizes[target]} rows: "
            "pass one for each node, with -1 where it is unknown"
        )
    first = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))

    parts = []
    weights = []
    for key in data.edge_types:
        edge_index, weight = _edges(data, key)
        for ends, kind in zip(edge_index, key[::2], strict=True):
            if len(ends) and not 0 <= ends.min() <= ends.max() < sizes[kind]:
                raise ValueError(f"an edge of type {key} has an id outside the {sizes[kind]} nodes of type {kind!r}")
        parts.append(edge_index + edge_index.new_tensor([[first[key[0]]], [first[key[2]]]]))
        weights.append(weight)
    edges = torch.cat(parts, dim=1) if parts else torch.zeros(2, 0, dtype=torch.int64)
    flat = {
        "graph": edges,
        "directed": True,
        "edge_type": torch.repeat_interleave(torch.tensor([part.shape[1] for part in parts], dtype=torch.int64)),
        "edge_weight": _joined_weights(parts, weights),
        "node_type": torch.repeat_interleave(torch.tensor(list(sizes.values()))),
        "type_names": TypeNames(dict(enumerate(sizes)), dict(enumerate(map(" ".join, data.edge_types)))),
        "x": None if given["x"] is None else _block_diagonal(given["x"], sizes, first, edges.device),
    }
    return flat | {name: _padded(given[name], name, sizes[target], sum(sizes.values())) for name in _BY_NODE}


def count_nodes(data: Any, kind: str) -> int:
    with warnings.catch_warnings(action="ignore"):  # that PyG cannot tell the number
        if kind in data.node_types and (stated := data[kind].num_nodes):
            return stated
    ends = [_edges(data, key)[0][end] for key in data.edge_types for end in (0, 1) if key[2 * end] == kind]
    return max((int(ids.max()) + 1 for ids in ends if len(ids)), default=0)


def node_types(data: Any) -> list[str]:
    return list(dict.fromkeys([*data.node_types, *(end for key in data.edge_types for end in key[::2])]))


def _edges(data: Any, key: EdgeType) -> tuple[Tensor, Tensor | None]:
    """The edge index and any weights."""
    store = data[key]
    if "edge_index" in store:
        return store.edge_index, store.get("edge_weight")
    if "adj_t" not in store:
        raise ValueError(f"the edges of type {key} have neither edge_index nor adj_t")
    entries = as_torch_sparse(store.adj_t).detach().to_sparse_coo().coalesce()
    return entries.indices().flip(0), entries.values()


def _joined_weights(parts: list[Tensor], weights: list[Tensor | None]) -> Tensor | None:
    if all(weight is None for weight in weights):
        return None
    filled = [part.new_ones(part.shape[1]) if own is None else own for part, own in zip(parts, weights, strict=True)]
    return torch.cat([weight.float() for weight in filled])


def _padded(values: Any, name: str, size: int, total: int) -> Tensor | None:
    """With nothing known of the other types' nodes. Indices stay as they are."""
    if values is None or (values := as_tensor(values, name)).dtype != torch.bool and name.endswith("mask"):
        return values
    if len(values) != size:
        raise ValueError(f"{name} has {len(values)} rows, and the labelled type has {size} nodes")
    if name.endswith("mask") or values.shape[1:] not in ((), (1,)):
        return torch.cat([values, values.new_zeros(total - size, *values.shape[1:])])
    values = values if values.is_floating_point() else values.long()
    return torch.cat([values, values.new_full((total - size, *values.shape[1:]), -1)])


def _block_diagonal(x: Any, sizes: dict[str, int], first: dict[str, int], device: torch.device) -> Features:
    """Each type has columns of its own, in which the other types' values are missing."""
    features = {kind: read_features(x[kind], sizes[kind], device, f"x[{kind!r}]") for kind in x}
    names: list[str] = []
    categories: dict[int, tuple[str, ...]] = {}
    levels: dict[int, tuple[str, ...]] = {}
    for kind, part in features.items():
        categories |= {len(names) + column: named for column, named in part.categories.items()}
        levels |= {len(names) + column: named for column, named in part.levels.items()}
        names += [f"{kind}: {part.name(column)}" for column in range(part.values.shape[1])]
    blocks = {kind: part.values for kind, part in features.items()}
    notes = tuple(note for part in features.values() for note in part.notes)
    return Features(_joined(blocks, sizes, first, device), tuple(names), categories, notes, levels)


def _joined(blocks: dict[str, Tensor], sizes: dict[str, int], first: dict[str, int], device: torch.device) -> Tensor:
    *starts, columns = accumulate((block.shape[1] for block in blocks.values()), initial=0)
    placed = [(first[kind], start, block) for (kind, block), start in zip(blocks.items(), starts, strict=True)]
    if any(block.is_sparse for block in blocks.values()):
        entries = [
            (block.to_sparse_coo(), torch.tensor([[row], [start]], device=device)) for row, start, block in placed
        ]
        index = torch.cat([block.indices() + corner for block, corner in entries], dim=1)
        return sparse(index, torch.cat([block.values() for block, _ in entries]), sum(sizes.values()), columns)
    whole = torch.full((sum(sizes.values()), columns), torch.nan, dtype=torch.float32, device=device)
    for row, start, block in placed:
        whole[row : row + len(block), start : start + block.shape[1]] = block
    return whole

"""PyG's `HeteroData` as one graph with types. The labelled type's nodes come first."""

from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from wmp_torch.fit.problem import Features
from wmp_torch.graph.formats import as_tensor
from wmp_torch.inputs.node_features import read_features, sparse

_BY_NODE = ("labels", "mask", "val_mask", "guesses")


def flatten(data: Any, given: dict[str, Any]) -> tuple[dict[str, Any], int]:
    """The arguments of `classify` for the whole graph, and how many of its first nodes are of the labelled type."""
    labels, known = (
        given["labels"],
        list(dict.fromkeys([*data.node_types, *(end for key in data.edge_types for end in key[::2])])),
    )
    if not isinstance(labels, dict) or len(labels) != 1 or not set(labels) <= set(known):
        raise ValueError(f"with HeteroData, labels is a dict with one of its node types as key: {known}")
    for name in ("edge_weight", "edge_type", "node_type"):
        if given[name] is not None:
            raise ValueError(f"HeteroData brings its own weights and types: leave out {name}")
    (target,) = labels
    types = [target, *(kind for kind in known if kind != target)]
    own = {name: given[name][target] if isinstance(given[name], dict) else given[name] for name in _BY_NODE}
    sizes = {target: len(own["labels"])} | {kind: count_nodes(data, kind) for kind in types[1:]}
    first, total = dict(zip(types, accumulate(sizes.values(), initial=0), strict=False)), sum(sizes.values())

    stores = {key: data[key] for key in data.edge_types}
    for key, store in stores.items():
        for ends, kind in zip(store.edge_index, key[::2], strict=True):
            if len(ends) and not 0 <= ends.min() <= ends.max() < sizes[kind]:
                raise ValueError(f"an edge of type {key} has an id outside the {sizes[kind]} nodes of type {kind!r}")
    parts = [
        store.edge_index + store.edge_index.new_tensor([[first[key[0]]], [first[key[2]]]])
        for key, store in stores.items()
    ]
    edges = torch.cat(parts, dim=1) if parts else torch.zeros(2, 0, dtype=torch.int64)
    weights = [store.get("edge_weight", edges.new_ones(store.edge_index.shape[1])).float() for store in stores.values()]
    flat = {
        "graph": edges,
        "directed": True,
        "edge_type": torch.repeat_interleave(torch.tensor([part.shape[1] for part in parts], dtype=torch.int64)),
        "edge_weight": torch.cat(weights) if any("edge_weight" in store for store in stores.values()) else None,
        "node_type": torch.repeat_interleave(torch.tensor(list(sizes.values()))),
        "x": None if given["x"] is None else _block_diagonal(given["x"], sizes, first, edges.device),
    }
    return flat | {name: _padded(own[name], name, sizes[target], total) for name in _BY_NODE}, sizes[target]


def count_nodes(data: Any, kind: str) -> int:
    if kind in data.node_types and (stated := data[kind].num_nodes):
        return stated
    ends = [data[key].edge_index[end] for key in data.edge_types for end in (0, 1) if key[2 * end] == kind]
    return max((int(ids.max()) + 1 for ids in ends if len(ids)), default=0)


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


def _block_diagonal(x: Any, sizes: dict[str, int], first: dict[str, int], device: torch.device) -> Features | None:
    """Each type has columns of its own, in which the other types' values are missing."""
    if not isinstance(x, dict) or not set(x) <= set(sizes):
        raise ValueError(
            f"with HeteroData, x is a dict by node type, such as data.x_dict, with keys among {list(sizes)}"
        )
    features = {kind: read_features(x[kind], sizes[kind], device, f"x[{kind!r}]") for kind in x}
    if not features:
        return None
    names: list[str] = []
    categories: dict[int, tuple[str, ...]] = {}
    for kind, part in features.items():
        categories |= {len(names) + column: levels for column, levels in part.categories.items()}
        names += [f"{kind}: {part.name(column)}" for column in range(part.values.shape[1])]
    blocks = {kind: part.values for kind, part in features.items()}
    return Features(_joined(blocks, sizes, first, device), tuple(names), categories)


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

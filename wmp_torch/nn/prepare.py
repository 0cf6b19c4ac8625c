"""From what the layer is called with to rows of arcs, remembered for as long as the input stays the same."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from wmp_torch.graph import Graph
from wmp_torch.nn.ops import not_negative

# A data set held in memory must not keep a prepared copy of every graph in it.
_REMEMBERED = 4
_recent = WeakTensorKeyDictionary()


class _Prepared:
    """A private copy of an edge index, and its graph."""

    def __init__(self, edge_index: Tensor, num_nodes: int) -> None:
        self.graph = Graph(edge_index, num_nodes)
        self.edge_index = edge_index.clone()

    def matches(self, edge_index: Tensor, num_nodes: int) -> bool:
        # Comparing values also catches writes that torch does not count, as through NumPy.
        same_kind = (self.graph.num_nodes, self.graph.device) == (num_nodes, edge_index.device)
        return same_kind and torch.equal(self.edge_index, edge_index)

    @cached_property
    def places(self) -> Tensor:
        """[2, m] each arc's two places in the flattened [2, slots] weights. Loops lie past the end."""
        graph, (source, target) = self.graph, self.edge_index.long()
        keys = graph.arcs.slot_rows() << 32 | graph.col
        places = torch.searchsorted(keys, torch.stack([target << 32 | source, source << 32 | target]))
        places[1] += graph.num_arcs
        return places.masked_fill_(source == target, 2 * graph.num_arcs)


def prepare(edges: Any, edge_weight: Tensor | None, x: Tensor) -> tuple[Graph, Tensor | None]:
    """The graph on the rows of `x`, and the [2, slots] weights that were given beside it, if any."""
    if isinstance(edges, Graph):
        if edge_weight is not None:
            raise ValueError(
                "a Graph has lost the order of its arcs, so edge_weight cannot go with it: build it as "
                "wmp.Graph(edge_index, num_nodes, edge_weight), or pass the edge index itself to learn the weights"
            )
        if (edges.num_nodes, edges.table_rows) != (x.shape[0], x.shape[0]):
            raise ValueError(
                f"x has {x.shape[0]} nodes and the Graph {edges.num_nodes}: pass num_nodes when you build the Graph"
            )
        _same_device("the Graph", edges.device, x)
        return edges, None
    return (torch.compiler.disable(_from_tensor) if torch.compiler.is_compiling() else _from_tensor)(
        edges, edge_weight, x
    )


def _from_tensor(edges: Any, edge_weight: Tensor | None, x: Tensor) -> tuple[Graph, Tensor | None]:
    if not isinstance(edges, Tensor):
        raise TypeError(
            f"edge_index must be a [2, m] tensor, a torch sparse matrix or a wmp.Graph, got {type(edges).__name__}"
        )
    _same_device("edge_index", edges.device, x)
    edges = edge_index = torch.func.debug_unwrap(edges)
    if edges.layout != torch.strided:
        if edges.shape != (len(x), len(x)) or edge_weight is not None:
            raise ValueError(
                f"a sparse adj_t must have shape [{len(x)}, {len(x)}] and hold its own weights, got {list(edges.shape)}"
                + " and edge_weight" * (edge_weight is not None)
            )
        entries = edges.to_sparse_coo().coalesce()
        # As in PyG's layers, a row lists the arcs that arrive.
        edge_index, edge_weight = entries.indices().flip(0), entries.values()
    elif hasattr(edges, "as_tensor"):  # PyG's EdgeIndex
        edge_index = edges.as_tensor()

    # What is remembered must be plain tensors, which a later call in any mode can use.
    with torch._C._DisableFuncTorch(), torch.inference_mode(False):
        prepared = _recent.get(edges)
        if prepared is None or not prepared.matches(edge_index, len(x)):
            if len(_recent) >= _REMEMBERED:
                _recent.clear()
            prepared = _recent[edges] = _Prepared(edge_index, len(x))
        if edge_weight is None:
            return prepared.graph, None
        places, slots = prepared.places, prepared.graph.num_arcs

    if not isinstance(edge_weight, Tensor) or edge_weight.shape not in (places.shape[1:], (places.shape[1], 1)):
        found = list(edge_weight.shape) if isinstance(edge_weight, Tensor) else type(edge_weight).__name__
        raise ValueError(f"edge_weight must be a tensor of shape [{places.shape[1]}], one for each arc, got {found}")
    _same_device("edge_weight", edge_weight.device, x)
    weight = not_negative(edge_weight.flatten().to(x.dtype), "edge_weight")
    return prepared.graph, weight.new_zeros(2 * slots + 1).index_add(0, places.flatten(), weight.repeat(2))[:-1].view(
        2, slots
    )


def _same_device(name: str, device: torch.device, x: Tensor) -> None:
    if device != x.device:
        raise ValueError(f"{name} is on {device} and x on {x.device}: move it with .to(x.device)")

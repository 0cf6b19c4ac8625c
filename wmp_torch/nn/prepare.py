"""From what the layer is called with to rows of arcs, remembered for as long as the input stays the same."""

from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.library import custom_op
from torch.utils.weak import WeakTensorKeyDictionary

from wmp_torch.graph import Graph
from wmp_torch.graph.formats import as_torch_sparse
from wmp_torch.nn.checks import check_device, checked_weights
from wmp_torch.nn.passes.adjoint import reverse_slots

# A data set held in memory must not keep a prepared copy of every graph in it.
_REMEMBERED = 4
_recent = WeakTensorKeyDictionary()


class Rows(NamedTuple):
    """What the layer reads of a `Graph`."""

    rowptr: Tensor
    col: Tensor
    given: Tensor | None = None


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
    def slots(self) -> tuple[Tensor, Tensor]:
        """[m] each arc's slot, one past the last for a loop; and [slots] each slot's reverse."""
        graph, (source, target) = self.graph, self.edge_index.long()
        slot = torch.searchsorted(graph.arcs.slot_rows() << 32 | graph.col, target << 32 | source)
        return slot.masked_fill_(source == target, graph.num_arcs), reverse_slots(graph.arcs)


def prepare(edges: Any, edge_weight: Tensor | None, x: Tensor, transformed: bool) -> tuple[Graph | Rows, Tensor | None]:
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
        check_device("the Graph", edges.device, x)
        return edges, None
    if torch.compiler.is_compiling() and not torch.compiler.is_exporting():
        return torch.compiler.disable(_from_tensor)(edges, edge_weight, x, transformed)
    return _from_tensor(edges, edge_weight, x, transformed)


def is_transformed(*tensors: Tensor | None) -> bool:
    """Whether `torch.func` or forward-mode autograd is at work. A custom operator would give them zeros."""
    if torch.compiler.is_compiling():
        return False
    # Under `grad` and `jvp` every new tensor is wrapped, and under `vmap` the mapped ones are.
    return any(
        torch.func.debug_unwrap(one) is not one or forward_ad.unpack_dual(one).tangent is not None
        for one in (torch.empty(0), *tensors)
        if isinstance(one, Tensor) and one.layout == torch.strided
    )


def _remembered(key: Tensor, edge_index: Tensor, num_nodes: int) -> _Prepared:
    """What is remembered must be plain tensors, which a later call in any mode can use."""
    with torch.inference_mode(False):
        prepared = _recent.get(key)
        if prepared is None or not prepared.matches(edge_index, num_nodes):
            if len(_recent) >= _REMEMBERED:
                _recent.clear()
            prepared = _recent[key] = _Prepared(edge_index, num_nodes)
        return prepared


@custom_op("wmp::sorted_arcs", mutates_args=())
def sorted_arcs(edge_index: Tensor, num_nodes: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`rowptr`, `col` and `_Prepared.slots`. An operator runs beneath `torch.func`, and can be exported."""
    prepared = _remembered(edge_index, edge_index, num_nodes)
    with torch.inference_mode(False):
        slot, reverse = prepared.slots
    return prepared.graph.rowptr.clone(), prepared.graph.col.clone(), slot.clone(), reverse.to(torch.int64, copy=True)


@sorted_arcs.register_fake
def _(edge_index: Tensor, num_nodes: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    slots = torch.library.get_ctx().new_dynamic_size()
    sizes = (num_nodes + 1, torch.int64), (slots, torch.int32), (edge_index.shape[1], torch.int64), (slots, torch.int64)
    rowptr, col, slot, reverse = (edge_index.new_empty(size, dtype=dtype) for size, dtype in sizes)
    return rowptr, col, slot, reverse


def _from_tensor(
    edges: Any, edge_weight: Tensor | None, x: Tensor, transformed: bool
) -> tuple[Graph | Rows, Tensor | None]:
    if not isinstance(edges := as_torch_sparse(edges), Tensor):
        raise TypeError(
            f"edge_index must be a [2, m] tensor, a sparse matrix or a wmp.Graph, got {type(edges).__name__}"
        )
    check_device("edge_index", edges.device, x)
    if torch.jit.is_tracing():
        raise TypeError("torch.jit.trace would fix the graph of this one call for good: use torch.compile")
    edge_index, count = edges, x.shape[0]
    if edges.layout != torch.strided:
        if edges.shape != (count, count) or edge_weight is not None:
            raise ValueError(
                f"a sparse adj_t must have shape [{count}, {count}] and hold its own weights, got {list(edges.shape)}"
                + " and edge_weight" * (edge_weight is not None)
            )
        entries = edges.to_sparse_coo().coalesce()
        # As in PyG's layers, a row lists the arcs that arrive.
        edge_index, edge_weight = entries.indices().flip(0), entries.values()
    elif hasattr(edges, "as_tensor"):  # PyG's EdgeIndex
        edge_index = edges.as_tensor()

    graph: Graph | Rows
    if transformed or torch.compiler.is_exporting():
        rowptr, col, slot, reverse = sorted_arcs(edge_index, count)
        graph = Rows(rowptr, col)
        if edge_weight is None:
            flags = x.new_zeros(reverse.shape[0] + 1).index_fill(0, slot, 1)[:-1]
            return graph, torch.stack([flags, flags.index_select(0, reverse)])
    else:
        graph = (prepared := _remembered(edges, edge_index, count)).graph
        if edge_weight is None:
            return graph, None
        with torch.inference_mode(False):
            slot, reverse = prepared.slots

    if not isinstance(edge_weight, Tensor) or edge_weight.shape not in (slot.shape, (*slot.shape, 1)):
        found = list(edge_weight.shape) if isinstance(edge_weight, Tensor) else type(edge_weight).__name__
        raise ValueError(f"edge_weight must be a tensor of shape [{len(slot)}], one for each arc, got {found}")
    check_device("edge_weight", edge_weight.device, x)
    weight = checked_weights(edge_weight.flatten().to(x.dtype), "edge_weight")
    inward = weight.new_zeros(reverse.shape[0] + 1).index_add(0, slot, weight)[:-1]
    return graph, torch.stack([inward, inward.index_select(0, reverse)])

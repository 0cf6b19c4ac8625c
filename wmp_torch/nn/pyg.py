"""PyG's tools know a layer by its class. It is a `MessagePassing` where PyG works, and else a `Module`."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import Module

if TYPE_CHECKING:
    _Base = Module
else:
    try:
        from torch_geometric.nn import MessagePassing as _Base

        # A PyG that is too old for this torch fails on import, and one too old for this Python fails here.
        _Base(aggr=None)
    except (ImportError, AttributeError, TypeError):
        _Base = Module


class Layer(_Base):
    __repr__ = Module.__repr__

    def __init__(self) -> None:
        super().__init__(**({} if _Base is Module else {"aggr": None}))

    def masked(self, edges: Any, edge_weight: Tensor | None) -> Tensor | None:
        """The weights, times the mask that one of PyG's explainers has set."""
        mask = getattr(self, "_edge_mask", None)
        if not getattr(self, "explain", False) or mask is None:
            return edge_weight
        if getattr(edges, "layout", None) != torch.strided:
            raise ValueError("an explainer's edge mask needs the graph as an edge index")
        mask = mask.sigmoid() if self._apply_sigmoid else mask
        return mask if edge_weight is None else mask * edge_weight.flatten()

"""What `classify` returns."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from wmp_torch.graph import Graph
from wmp_torch.model import BlockModel


@dataclass(frozen=True, eq=False)
class Result:
    pred: Tensor
    proba: Tensor
    reached: Tensor
    energy: Tensor
    model: BlockModel
    depth: int
    heldout: Any
    graph: Graph
    nodes: Tensor | None = None
    table: Any = None
    classes: Any = None
    notes: tuple[str, ...] = ()

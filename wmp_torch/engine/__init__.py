"""Flows for every node at once: the paper's as a recursion on arcs, and a plain one that keeps no arc state."""

from wmp_torch.engine.evidence import Evidence
from wmp_torch.engine.plain import neighbour_sum
from wmp_torch.engine.recursion import Recursion

__all__ = ["Evidence", "Recursion", "neighbour_sum"]

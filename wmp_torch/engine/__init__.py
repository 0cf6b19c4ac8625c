"""The minimum-energy flow for every node at once, as a recursion on arcs."""

from wmp_torch.engine.backends import neighbour_sum
from wmp_torch.engine.evidence import Evidence
from wmp_torch.engine.recursion import Recursion

__all__ = ["Evidence", "Recursion", "neighbour_sum"]

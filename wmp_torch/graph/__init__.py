"""Checked input, as rows of arcs."""

from wmp_torch.graph.arcs import Arcs
from wmp_torch.graph.prepared import Graph

__all__ = ["Arcs", "Graph"]

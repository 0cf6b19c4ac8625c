"""Keeps a strong direction from leaking into the weaker ones, where it would outgrow their signal."""

import torch
from torch import Tensor

from wmp_torch.engine.layout import Corrections, Layout
from wmp_torch.graph import Graph

# A direction is stronger than another if its |θ| is larger by this much.
_GAP = 0.02
_RIDGE = 1e-5


class Deflation:
    """Subtracts from each centred current its least-squares fit on the stronger ones, over the contested nodes."""

    def __init__(self, graph: Graph, layout: Layout, stronger: Tensor) -> None:
        self._graph, self._layout, self._stronger = graph, layout, stronger.to(graph.device)
        self._lane = layout.current_lane[0].to(graph.device)
        self._pick = torch.eye(layout.span, device=graph.device)[:, self._lane]
        self._pick_conductance = torch.eye(layout.span, device=graph.device)[
            :, self._lane // layout.group * layout.group
        ]

    @classmethod
    def where_needed(cls, graph: Graph, layout: Layout, theta: Tensor) -> "Deflation | None":
        stronger = theta.abs()[:, :, None] > theta.abs()[:, None, :] + _GAP
        return cls(graph, layout, stronger) if stronger.any() else None

    def __call__(self, table: Tensor, tallied: Tensor, corrections: Corrections) -> Tensor:
        runs, span, rows = len(self._stronger), self._layout.span, len(corrections.region)

        def by_run(values: Tensor) -> Tensor:
            return values[..., : runs * span].unflatten(-1, (runs, span))

        gated = by_run(table[:rows] * corrections.gate.index_select(0, corrections.region)).transpose(0, 1)
        pick, pick_conductance = self._pick.to(table.dtype), self._pick_conductance.to(table.dtype)
        shift = (by_run(tallied * corrections.strength) @ pick) / (by_run(tallied) @ pick_conductance).clamp(min=1e-30)
        currents = gated @ (pick - shift[:, None, :] * pick_conductance)
        gram = self._graph.total((currents.mT @ currents).double())

        # The directions come by falling |θ|, so the stronger ones are a prefix, and one Cholesky factor fits them all.
        ridge = gram.diagonal(dim1=1, dim2=2) * _RIDGE + 1e-30
        factor, failed = torch.linalg.cholesky_ex(gram + torch.diag_embed(ridge), upper=True)
        fit = torch.linalg.solve_triangular(factor, factor * self._stronger, upper=True)
        fit = torch.where(failed[:, None, None] == 0, fit, 0).to(table.dtype)
        by_run(table[:rows]).sub_((currents @ (fit @ pick.T)).transpose(0, 1))
        return table

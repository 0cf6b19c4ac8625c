"""Keeps the directions of a general K apart, and each at its own size."""

import torch
from torch import Tensor

from wmp_torch.engine.layout import Corrections, Layout
from wmp_torch.graph import Graph
from wmp_torch.native.sums import long_product

# A direction is stronger than another if its |θ| is larger by this much.
_GAP = 0.02
_RIDGE = 1e-5
# Calibrated currents have ΣH² = ΣC(1+C). Saturation takes a little off that.
_POWER = 0.8
_MAX_BOOST = 1.15
# Floats that stay in the CPU's cache.
_BLOCK = 1 << 18


class Deflation:
    """Two linear corrections of the centred currents, over the contested nodes.

    A strong direction leaks into weaker ones and outgrows their signal, so each loses its least-squares fit on the
    stronger ones. It also uses up the room that saturation leaves, so each is scaled towards its calibrated power;
    one below the threshold holds only noise at depth, and is never scaled up.
    """

    def __init__(self, graph: Graph, layout: Layout, theta: Tensor, stronger: Tensor) -> None:
        self._graph, self._layout, self._stronger = graph, layout, stronger.to(graph.device)
        self._others: tuple[Tensor, Tensor] | None = None
        ends, linked = graph.total(torch.stack([graph.strength.sum(), graph.strength.clamp(max=1).sum()])).tolist()
        above_threshold = theta.detach().square() * ends > linked
        self._max_scale = torch.where(above_threshold, _MAX_BOOST, 1.0).to(graph.device, torch.float64)
        lanes = torch.stack([layout.current_lane[0], layout.conductance_lane[0]])
        self._pick = torch.eye(layout.span, dtype=torch.float64)[lanes].mT.to(graph.device)

    @classmethod
    def where_needed(cls, graph: Graph, layout: Layout, theta: Tensor) -> "Deflation | None":
        stronger = theta.abs()[:, :, None] > theta.abs()[:, None, :] + _GAP
        return cls(graph, layout, theta, stronger) if stronger.any() else None

    def __call__(self, table: Tensor, tallied: Tensor, corrections: Corrections) -> Tensor:
        runs, span, rows = len(self._stronger), self._layout.span, len(corrections.region)

        def by_run(values: Tensor) -> Tensor:
            return values[:, : runs * span].unflatten(1, (runs, span)).transpose(0, 1)

        # Nearly every node is contested, so the others are blanked for the while, and nothing large is copied.
        owned, (others, gate) = table[:rows], self._uncontested(corrections)
        aside = owned[others]
        owned[others] = aside * gate
        products = self._graph.total(long_product(by_run(owned).mT, by_run(owned)))
        pick_current, pick_conductance = self._pick
        conductance = by_run(tallied[None]).double() @ pick_conductance
        shift = by_run((tallied * corrections.strength)[None]).double() @ pick_current / conductance.clamp(min=1e-30)
        centre = pick_current - shift * pick_conductance
        gram = centre.mT @ products @ centre

        # The directions come by falling |θ|, so the stronger ones are a prefix, and one Cholesky factor fits them all.
        ridge = (products.diagonal(dim1=1, dim2=2) @ pick_current) * _RIDGE + 1e-30
        factor, failed = torch.linalg.cholesky_ex(gram + torch.diag_embed(ridge), upper=True)
        fit = torch.linalg.solve_triangular(factor, factor * self._stronger, upper=True)
        identity = torch.eye(len(ridge[0]), dtype=fit.dtype, device=fit.device)
        mix = identity - torch.where(failed[:, None, None] == 0, fit, 0)

        calibrated = conductance[:, 0] + products.diagonal(dim1=1, dim2=2) @ pick_conductance
        power = (mix * (gram @ mix)).sum(1)
        scale = (_POWER * calibrated.clamp(min=1e-30) / power.clamp(min=1e-30)).sqrt().minimum(self._max_scale)
        change = (centre @ (mix * scale[:, None] - identity) @ pick_current.T).to(table.dtype)
        for block in owned.split(_BLOCK // table.shape[1]) if table.is_cpu else [owned]:
            by_run(block).add_(by_run(block) @ change)
        owned[others] += aside * (1 - gate)
        return table

    def _uncontested(self, corrections: Corrections) -> tuple[Tensor, Tensor]:
        if self._others is None:
            somewhere = (corrections.gate[:, : len(self._stronger) * self._layout.span] == 0).any(1)
            nodes = somewhere.index_select(0, corrections.region).nonzero()[:, 0]
            self._others = nodes, corrections.gate[corrections.region[nodes]]
        return self._others

"""The loop over depth, with the corrections that graphs with cycles need."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from wmp_torch.blockmodel.spectrum import MAX_THETA, Spectrum
from wmp_torch.engine import backends
from wmp_torch.engine.deflation import Deflation
from wmp_torch.engine.evidence import Evidence
from wmp_torch.engine.frontier import Own, extend
from wmp_torch.engine.layout import Corrections, Layout, leaders
from wmp_torch.graph import Arcs, Graph
from wmp_torch.native.sums import long_product


class Recursion:
    """Conductances and currents on the tree of non-backtracking walks, for several runs in one pass over the arcs.

    Args:
        graph, evidence: what to propagate, and where.
        spectra: one for each run.
        depth: the most steps that will be taken.
        centring: the share of the mean current to remove after each step; one number, or one for each run.
        sides: [n] from −1 to 1. In the directions with θ > 0, centring then takes out the mean on each side.
        deflation: whether to keep strong directions out of weaker ones.
        saturation: whether to hold beliefs within the classes' own range.
        replay: whether to do without arc state; by default only where it would not fit.
        arcs: the graph's arcs with other weights, as from `graph.scaled_by_sender`.

    With the three corrections off this is the bare recursion, which on a tree is the paper's flow.

    Attributes:
        depth: the steps taken so far.
        sums: [n, width], the messages that arrived in the last step, packed by `layout`, before any correction.
    """

    def __init__(
        self,
        graph: Graph,
        evidence: Evidence,
        spectra: Sequence[Spectrum],
        depth: int,
        *,
        centring: float | Sequence[float] = 1.0,
        sides: Tensor | None = None,
        deflation: bool = True,
        saturation: bool = True,
        backend: str = "auto",
        dtype: torch.dtype = torch.float32,
        replay: bool | None = None,
        arcs: Arcs | None = None,
    ) -> None:
        self.graph, self.evidence, self.spectra, self.depth = graph, evidence, spectra, 0
        self.theta = torch.stack([spectrum.theta for spectrum in spectra]).clamp(-MAX_THETA, MAX_THETA)
        self.layout = layout = Layout.for_theta(self.theta.detach().numpy())
        self._backend_name = backend
        self._backend = backends.choose(backend, graph.device)

        # One transfer takes every coefficient to the device.
        strength = np.broadcast_to(centring, len(spectra))
        reach = [saturation / max(spectrum.limit, 1) for spectrum in spectra]
        by_run = torch.from_numpy(np.array([np.ones(len(spectra)), strength, reach])[..., None])
        lanes = layout.lanes(self.theta)
        rows = torch.cat([lanes.gain[None], lanes.loss[None], layout.pack(by_run.new_zeros(()), by_run)])
        gain, loss, *per_lane = rows.to(graph.device, dtype, non_blocking=True)
        self.lanes = lanes._replace(gain=gain, loss=loss)
        self.arcs = (graph.arcs if arcs is None else arcs).to(dtype)
        self._step = self._backend.Step(self.arcs, self.lanes, graph.table_rows, depth, replay)

        self._deflation = Deflation.where_needed(graph, layout, self.theta) if deflation else None
        self._tallies = bool(strength.any()) or self._deflation is not None
        region, contested = _contested(graph, evidence, self._tallies)
        gate = contested.new_zeros(len(contested), layout.width, dtype=dtype)
        gate[:, : len(spectra) * layout.span] = contested.repeat_interleave(layout.span, dim=1)
        own = layout.pack(evidence.precision, evidence.current).to(graph.device, dtype, non_blocking=True).contiguous()
        current, strength, reach = per_lane
        index = evidence.index(graph.num_nodes)
        self._corrections = Corrections(index, own, region, gate, current, strength, reach, layout.group, layout.span)
        self._sides = None
        if sides is not None:
            # They lie in one component, so one row of the gate holds for them all.
            gated = graph.total(sides.abs().to(dtype) @ gate[region]) * gain > 0
            self._sides = torch.stack([sides, torch.ones_like(sides)]).to(dtype), strength * gated
        self._table = self._step.blank().zero_()

    @property
    def sums(self) -> Tensor:
        return self._table[: self.graph.num_nodes]

    def step(self) -> None:
        """Go one level deeper. What `read` returned stays valid, and `sums` does not."""
        table, corrections = self._table, self._corrections
        tallied = corrections.gate[0]
        if self.depth and self._sides is not None:
            self._remove_alternation(*self._sides)
        if self.depth and self._tallies:
            tallied = self.graph.total(self._backend.tally(table, corrections))
        if self.depth and self._deflation is not None:
            table = self._deflation(table, tallied, corrections)
        totals = self._backend.settle(table, tallied, corrections)
        self.graph.exchange(totals)
        self._table = self._step(totals)
        self.depth += 1

    def _remove_alternation(self, sides_and_ones: Tensor, strength: Tensor) -> None:
        """H − s·C·ΣsH/ΣC. On a two-sided graph this mode grows as fast as the constant one, and floods the rest."""
        moment, total = self.graph.total(long_product(sides_and_ones[None], self.sums[None]))[0]
        shift = strength * (moment / leaders(total, self.layout.group).clamp(min=1e-30)).to(strength)
        spread = torch.block_diag(*shift.view(-1, 1, self.layout.group))
        self.sums.addmm_(self.sums[:, :: self.layout.group] * sides_and_ones[0, :, None], spread, alpha=-1)

    def run(self, steps: int) -> "Recursion":
        for _ in range(steps):
            self.step()
        return self

    def extend(self) -> int:
        """Carry evidence on to the nodes that no run has reached, as the last act. Returns the steps that took."""
        own = Own(self._corrections.own, self._corrections.evidence, self.layout.span)
        return extend(self.graph, self.arcs, self.sums, self.reached(), own, self.lanes, self._backend_name)

    def reached(self) -> Tensor:
        """[n] bool: whether the node has evidence of its own or has had a message, in any run."""
        if not self.sums.is_cpu:
            return self.sums.any(1).index_fill_(0, self.evidence.nodes, True)
        # Reductions along short rows are slow on the CPU, and one lane settles nearly every node.
        found = self.sums[:, int(self.layout.current_lane[-1, 0])].bool().index_fill_(0, self.evidence.nodes, True)
        rest = (~found).nonzero()[:, 0]
        sizes = self.sums.index_select(0, rest).abs_() @ self.sums.new_ones(self.layout.width)
        return found.index_copy_(0, rest, sizes.bool())

    def totals(self, nodes: Tensor | None = None) -> Tensor:
        """[nodes, width], `sums` plus the nodes' own evidence."""
        index, own = self._corrections.own, self._corrections.evidence
        if nodes is None:
            return self.sums + own.index_select(0, index)
        return self.sums.index_select(0, nodes) + own.index_select(0, index[nodes])

    def read(self, nodes: Tensor | None = None, own: bool = True) -> tuple[Tensor, Tensor]:
        """H and C, each [nodes, runs, k−1]; without the nodes' `own` evidence, if that is False."""
        return self.layout.unpack(self.totals(nodes) if own else self.sums if nodes is None else self.sums[nodes])


def _contested(graph: Graph, evidence: Evidence, needed: bool) -> tuple[Tensor, Tensor]:
    """Each node's region, and [regions, runs] whether its evidence favours two classes or more. Region 0 never does.

    Centring a component whose evidence agrees would flip right answers.
    """
    runs = evidence.leaning.shape[1]
    nowhere = torch.zeros(1, runs, dtype=torch.bool, device=graph.device)
    if not needed:
        return torch.zeros(graph.num_nodes, dtype=torch.int32, device=graph.device), nowhere
    component, count = graph.components
    home, leaning = component[evidence.nodes], evidence.leaning.to(graph.device, non_blocking=True)[evidence.rows]
    present = leaning >= 0
    # Classes agree exactly where their variance is 0, and sums are what ranks can combine.
    powers = torch.stack([present.long(), leaning * present, leaning.square() * present], dim=1)
    number, first, second = graph.total(powers.new_zeros(count, 3, runs).index_add_(0, home, powers)).unbind(1)
    mean = first // number.clamp(min=1)
    contested = (first != mean * number) | (second != mean * first)
    if count <= 1024:
        return component + 1, torch.cat([nowhere, contested])
    anywhere = contested.any(1)
    region = anywhere.cumsum(0, dtype=torch.int32) * anywhere
    return region.index_select(0, component), torch.cat([nowhere, contested[anywhere]])

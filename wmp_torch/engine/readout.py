"""From packed conductances and currents to what they say of the classes."""

from typing import NamedTuple

import torch
from torch import Tensor

from wmp_torch.engine.recursion import Recursion


class Arrived(NamedTuple):
    """The messages that reached some nodes in one run each. Classes come first, as torch reduces that axis fastest.

    Attributes:
        lanes: [..., nodes, span].
        matrices: [2, runs, k, span], which turn a run's lanes into ΦH − ½Φ²C and into ΦH.
        runs: [nodes], or None where all nodes are read from the last run.
    """

    lanes: Tensor
    matrices: Tensor
    runs: Tensor | None = None

    def __call__(self, rows: slice | Tensor) -> "Arrived":
        return self._replace(lanes=self.lanes[rows])

    def first(self, count: int) -> "Arrived":
        return Arrived(self.lanes[..., :count, :], self.matrices, None if self.runs is None else self.runs[:count])

    def add_(self, other: "Arrived", weight: float) -> "Arrived":
        self.lanes.add_(other.lanes, alpha=weight)
        return self

    @property
    def conductance(self) -> Tensor:
        """[..., nodes] Σc in the leading direction."""
        return self.lanes[..., 0].clamp(min=0)

    def log_likelihood(self) -> Tensor:
        """[..., k, nodes] ΦH − ½Φ²C."""
        return self._times(self.matrices[0])

    def current(self) -> Tensor:
        """[..., k, nodes] ΦH. Over 1 + C, it is the relative change in each class's probability."""
        return self._times(self.matrices[1])

    def _times(self, matrix: Tensor) -> Tensor:
        if self.runs is None:
            return matrix[-1] @ self.lanes.mT
        by_run = (self.lanes @ matrix.flatten(0, 1).T).unflatten(-1, matrix.shape[:2])
        return by_run[..., torch.arange(len(self.runs), device=matrix.device), self.runs, :].mT


class Readout:
    """Reads a recursion at its present depth."""

    def __init__(self, recursion: Recursion) -> None:
        self._recursion, layout, spectra = recursion, recursion.layout, recursion.spectra
        self._shared = all(spectrum is spectra[-1] for spectrum in spectra)
        phi = torch.stack([spectrum.phi for spectrum in spectra[-1 if self._shared else 0 :]])
        matrices = phi.new_zeros(2, *phi.shape[:2], layout.span)
        matrices[..., layout.current_lane[0]] = phi
        matrices[0].index_add_(2, layout.conductance_lane[0], phi**2, alpha=-0.5)
        self._matrices = matrices.to(recursion.sums, non_blocking=True)

    def last_run(self, copy: bool = False) -> Arrived:
        """For every node. Unless it is a `copy`, the next step overwrites it."""
        lanes = self._by_run()[:, -1]
        return Arrived(lanes.clone() if copy else lanes, self._matrices)

    def at(self, rows: Tensor, runs: Tensor) -> Arrived:
        layout = self._recursion.layout
        lanes = self._recursion.sums.view(-1, layout.span).index_select(0, runs.add(rows, alpha=self._slots))
        return Arrived(lanes, self._matrices, None if self._shared else runs)

    def every_run(self) -> tuple[Tensor, Tensor]:
        """Log-likelihoods [runs, k, n] and conductances [runs, 1, n]."""
        lanes = self._by_run().permute(1, 2, 0)
        return self._matrices[0].expand(len(lanes), -1, -1) @ lanes, lanes[:, :1].clamp(min=0)

    def energy(self) -> Tensor:
        """[n] 1 / ((1−θ²) Σc) in the last run's leading direction. It is infinite where no flow arrived."""
        return self.last_run().conductance.mul_(1 - float(self._recursion.theta[-1, 0]) ** 2).reciprocal_()

    @property
    def _slots(self) -> int:
        return self._recursion.layout.width // self._recursion.layout.span

    def _by_run(self) -> Tensor:
        runs, span = len(self._recursion.spectra), self._recursion.layout.span
        return self._recursion.sums[:, : runs * span].unflatten(1, (runs, span))


def stacked(readings: list[Arrived]) -> Arrived:
    """Readings of the same nodes, along a new first axis."""
    return readings[0]._replace(lanes=torch.stack([reading.lanes for reading in readings]))

"""From packed conductances and currents to what they say of the classes."""

from torch import Tensor

from wmp_torch.engine.recursion import Recursion


class Readout:
    """Reads a recursion whose runs share one spectrum, at its present depth.

    Classes come before nodes, as torch reduces that axis fastest.
    """

    def __init__(self, recursion: Recursion) -> None:
        self._recursion = recursion
        layout = recursion.layout
        phi = recursion.spectra[-1].phi
        matrix = phi.new_zeros(len(phi), layout.span)
        matrix[:, layout.current_lane[0]] = phi
        matrix.index_add_(1, layout.conductance_lane[0], phi**2, alpha=-0.5)
        self._matrix = matrix.to(recursion.sums, non_blocking=True)

    def at(self, rows: Tensor, runs: Tensor) -> Tensor:
        """[rows, span], the lanes of one run for each row."""
        layout = self._recursion.layout
        places = runs.add(rows, alpha=layout.width // layout.span)
        return self._recursion.sums.view(-1, layout.span).index_select(0, places)

    def of_lanes(self, lanes: Tensor) -> tuple[Tensor, Tensor]:
        """From [any, nodes, span], the log-likelihoods ΦH − ½Φ²C [any, k, nodes] and the leading C [any, 1, nodes]."""
        lanes = lanes.mT
        return self._matrix.expand(len(lanes), -1, -1) @ lanes, lanes[:, :1].clamp(min=0)

    def every_run(self) -> tuple[Tensor, Tensor]:
        """`of_lanes` for all runs and nodes."""
        return self.of_lanes(self._by_run().transpose(0, 1))

    def energy(self) -> Tensor:
        """[n] 1 / ((1−θ²) Σc) in the leading direction, of the runs' mean. It is infinite where no flow arrived."""
        conductance = self._by_run()[..., 0].clamp(min=0)
        conductance = conductance[:, 0] if conductance.shape[1] == 1 else conductance.mean(1)
        return conductance.mul_(1 - float(self._recursion.theta[-1, 0]) ** 2).reciprocal_()

    def _by_run(self) -> Tensor:
        runs = len(self._recursion.spectra)
        span = self._recursion.layout.span
        return self._recursion.sums[:, : runs * span].unflatten(1, (runs, span))

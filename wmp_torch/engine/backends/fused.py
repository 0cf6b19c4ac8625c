"""The buffers behind every back end's step.

A step pulls along rows, with no atomics and no map from an arc to its reverse. The slot of u in row v starts
from the message u→v of two steps ago. From v's totals it recomputes the message v→u of one step ago, and from u's
totals the new message u→v. Where the slots do not fit in memory, the totals of every step are kept in their place,
and each edge replays the same exchange from the start.

So each message is computed twice, once in each end's row, and the two copies must agree bit for bit: under a weight
above 1/θ their difference grows at every step. Weights therefore go into the gain, where nothing can be contracted
into the next subtraction.
"""

from torch import Tensor

from wmp_torch.engine import budget
from wmp_torch.engine.layout import Lanes
from wmp_torch.graph import Arcs
from wmp_torch.native import memory


class FusedStep:
    """Maps node totals [table_rows, width] to the sums of the messages that arrive in each owned row, `depth` times.

    It remembers what it needs of earlier calls, so that no message goes back along the arc that it came by.
    A table that it returns is its own: the caller turns it into the next totals in place and hands it back.
    Between calls, the caller may set `arcs` to the same slots with other weights.
    """

    def __init__(self, arcs: Arcs, lanes: Lanes, table_rows: int, depth: int, replay: bool | None = None) -> None:
        self.arcs, self.lanes, self._depth, self._taken = arcs, lanes, depth, 0
        width, dtype, device = len(lanes.gain), lanes.gain.dtype, lanes.gain.device
        if replay is None:
            needs = budget.needs(table_rows, len(arcs.col), width * dtype.itemsize, depth)
            replay = budget.must_replay(*needs, depth, device)
        self.replay = replay
        # The totals after even and after odd steps.
        counts = (max(1, (depth + 1) // 2), max(1, depth // 2)) if replay else (1, 1)
        self._totals = [memory.empty((count, table_rows, width), dtype, device) for count in counts]
        arrays = 0 if replay else budget.slot_arrays(depth)
        self._slots = [memory.borrowed((self.slot_count(), width), dtype, device, self) for _ in range(arrays)]

    def slot_count(self) -> int:
        """The order of the slots in memory, and any padding, is the kernel's own affair."""
        return len(self.arcs.col)

    def blank(self) -> Tensor:
        return self._totals[0][0]

    def __call__(self, totals: Tensor) -> Tensor:
        taken, parity = self._taken, self._taken % 2
        if taken >= self._depth:
            raise RuntimeError(f"this step was set up for a depth of {self._depth}")
        self._taken += 1
        theirs, ours = self._totals[parity], self._totals[1 - parity]
        if self.replay:
            # The last table stands apart, so that the others can be freed while the caller reads it.
            last = self._taken == self._depth
            out = memory.empty(ours.shape[1:], ours.dtype, ours.device) if last else ours[(taken + 1) // 2]
            theirs, ours = theirs[: taken // 2 + 1], ours[: (taken + 1) // 2]
        else:
            ours, out = ours if taken else ours[:0], ours[0]
        if totals.data_ptr() != (latest := theirs[-1]).data_ptr():
            latest.copy_(totals)
        slots = self._slots[parity] if parity < len(self._slots) else None
        self.pull(
            theirs, ours, slots, slots is not None and taken >= 2, not self.replay and taken + 2 < self._depth, out
        )
        if self._taken == self._depth:
            self._totals, self._slots = [], []
        return out

    def pull(self, theirs: Tensor, ours: Tensor, slots: Tensor | None, read: bool, write: bool, out: Tensor) -> None:
        """Run each slot's exchange, and put each row's sum in `out`, which may be the one table of `ours`.

        Args:
            theirs: [exchanges, table_rows, width], the totals that u sends from.
            ours: the totals that v sends from before each of those. It lacks the first where u begins.
            slots: [slots, width], if `read` the message to start from, and if `write` the place for the last one.
        """
        raise NotImplementedError

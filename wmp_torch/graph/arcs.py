"""The compressed rows that the steps read."""

from typing import NamedTuple

import torch
from torch import Tensor


class Arcs(NamedTuple):
    """Row v has one slot for each neighbour u, whichever way their arcs point.

    Attributes:
        rowptr: [rows + 1] int64.
        col: [slots] int32, the row of u in a table of nodes. The table starts with the rows here, and may go on.
        weight_in: [slots], multiplies the message u→v; None where every weight is 1.
        weight_out: [slots], multiplies the message v→u; None together with `weight_in`.
    """

    rowptr: Tensor
    col: Tensor
    weight_in: Tensor | None = None
    weight_out: Tensor | None = None

    @property
    def num_rows(self) -> int:
        return self.rowptr.shape[0] - 1

    def to(self, dtype: torch.dtype) -> "Arcs":
        """The same arcs with weights of another precision."""
        if self.weight_in is None or self.weight_out is None:
            return self
        return self._replace(weight_in=self.weight_in.to(dtype), weight_out=self.weight_out.to(dtype))

    def squared(self) -> "Arcs":
        return Arcs(self.rowptr, self.col, *(None if weight is None else weight**2 for weight in self[2:]))

    def among(self, slots: Tensor) -> "Arcs":
        """The same rows, with only some rising `slots`."""
        weights = (None if weight is None else weight[slots] for weight in self[2:])
        return Arcs(torch.searchsorted(slots, self.rowptr), self.col[slots], *weights)

    def slot_rows(self) -> Tensor:
        """[slots] the row that each slot lies in."""
        return torch.repeat_interleave(self.rowptr.diff(), output_size=self.col.shape[0])

    def slots_of(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The slots of some rows, and for each slot the position of its row in `rows`."""
        return expand_ranges(self.rowptr[rows], self.rowptr[rows + 1])


def expand_ranges(start: Tensor, stop: Tensor) -> tuple[Tensor, Tensor]:
    """All integers of the ranges [start, stop), and the range that each came from."""
    length = stop - start
    which = torch.repeat_interleave(length)
    return torch.arange(len(which), device=start.device) + (stop - length.cumsum(0))[which], which

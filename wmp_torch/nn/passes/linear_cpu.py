"""`linear.fill_factors` for the CPU, in Numba."""

from functools import cache

import numpy as np
from numpy import ndarray
from torch import Tensor

from wmp_torch.engine.backends.cpu.wide import row_bounds
from wmp_torch.graph import Arcs
from wmp_torch.native import memory, threads
from wmp_torch.native.jit import Kernel, kernel


def fill_factors(arcs: Arcs, theta: Tensor, factors: Tensor, totals: Tensor) -> None:
    rowptr, col = arcs.rowptr.numpy(), arcs.col.numpy()
    weight_in, weight_out = (None if weight is None else weight.numpy() for weight in arcs[2:])
    tables, rate = totals.numpy(), theta.numpy()[()]
    sent = memory.empty((2, len(col)), totals.dtype).zero_().numpy()
    conduct, bounds = _conduct(tables.dtype, weight_in is not None), row_bounds(rowptr, 2)
    for factor, earlier, later in zip(factors.numpy(), tables[:-1], tables[1:], strict=True):
        threads.run(conduct, bounds, rowptr, col, weight_in, weight_out, rate, earlier, *sent, *factor, later)


@cache
def _conduct(dtype: np.dtype, weighted: bool) -> Kernel:
    one = dtype.type(1)

    @kernel(dtype, weighted)
    def conduct(
        start: int, stop: int, rowptr: ndarray, col: ndarray, weight_in: ndarray, weight_out: ndarray, theta: float,
        earlier: ndarray, sent_in: ndarray, sent_out: ndarray, factor_in: ndarray, factor_out: ndarray, totals: ndarray,
    ) -> None:  # fmt: skip
        for row in range(start, stop):
            own, total = earlier[np.uint64(row)], 0.0
            for slot in range(np.uint64(rowptr[row]), np.uint64(rowptr[row + 1])):
                theirs, ours = earlier[np.uint32(col[slot])] - sent_out[slot], own - sent_in[slot]
                inward, outward = theta / (one + theirs), theta / (one + ours)
                if weighted:
                    inward, outward = inward * weight_in[slot], outward * weight_out[slot]
                arrived = theta * inward * theirs
                factor_in[slot], factor_out[slot] = inward, outward
                sent_in[slot], sent_out[slot] = arrived, theta * outward * ours
                total += arrived
            totals[row] += total

    return conduct

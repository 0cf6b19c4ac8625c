"""The fused steps for CUDA: the launches of the Triton kernels. None of them waits for the device."""

from typing import Any

import torch
from torch import Tensor

from wmp_torch.engine.backends import portable
from wmp_torch.engine.backends.cuda import kernels
from wmp_torch.engine.backends.damping import Damping
from wmp_torch.engine.backends.fused import FusedStep
from wmp_torch.engine.backends.segments import segments_of
from wmp_torch.engine.layout import Corrections, Lanes
from wmp_torch.graph import Arcs

_TALLY_PROGRAMS = 512


def launch(kernel: Any, grid: tuple[int, ...], *args: Any, **constants: Any) -> None:
    """Launch on the device of the first argument. A fused multiply-add would round a message's two copies apart."""
    if all(grid):
        with torch.cuda.device_of(args[0]):
            kernel[grid](*args, **constants, enable_fp_fusion=False)


def probe(device: torch.device) -> None:
    """Build and launch the smallest kernel."""
    index, table = (
        torch.zeros(2, dtype=torch.int32, device=device),
        torch.zeros(2, 2, dtype=torch.float32, device=device),
    )
    launch(kernels.tally, (1, 1), table, index, table, table.clone(), 2, WIDTH=2, ROWS=1024, LANES=2)


def tile(width: int, group: int) -> dict[str, int]:
    """The shape of a program of `pull`, as measured on an H100."""
    slots, vectors = min(8, max(2, 32 // width)), 256 if width <= 8 else 128
    return {"ITEMS": vectors // slots // max(1, group // 4), "SLOTS": slots, "num_warps": 4}


def _pull(
    arcs: Arcs, lanes: Lanes | None, theirs: Tensor, ours: Tensor, slots: Tensor | None, out: Tensor, **flags: bool
) -> None:
    """As `FusedStep.pull`. Without `lanes` it only adds up the rows of `theirs`."""
    start, length, row, hubs, hubptr, pieces = segments_of(arcs.rowptr)
    width = out.shape[1]
    gain, loss, group = (None, None, min(width, 16)) if lanes is None else lanes
    shape = tile(width, group)
    partial = out.new_empty(max(1, pieces), width)
    launch(
        kernels.pull, (-(-len(row) * (width // group) // shape["ITEMS"]),),
        start, length, row, arcs.col, arcs.weight_in, arcs.weight_out, gain, loss, theirs, ours, slots, out, partial,
        len(row), pieces, theirs.shape[1], len(theirs),
        WIDTH=width, GROUP=group, WEIGHTED=arcs.weight_in is not None, REPLAY=len(theirs) > 1,
        LATE=len(theirs) - len(ours), PLAIN=lanes is None, **flags, **shape,
    )  # fmt: skip
    joined = min(width, 16)
    grid = (len(hubs), width // joined)
    launch(kernels.join_hubs, grid, hubs, hubptr, partial, out, WIDTH=width, PIECES=64, LANES=joined)


class CudaStep(FusedStep):
    def pull(self, theirs: Tensor, ours: Tensor, slots: Tensor | None, read: bool, write: bool, out: Tensor) -> None:
        _pull(self.arcs, self.lanes, theirs, ours, slots, out, READ=read, WRITE=write)


class PlainStep(portable.PlainStep):
    def gather(self, table: Tensor, out: Tensor) -> None:
        _pull(self.arcs, None, table[None], table[None][:0], None, out, READ=False, WRITE=False)

    def damp(self, damping: Damping, table: Tensor | None, out: Tensor, reading: Tensor | None) -> None:
        own, gain, index, fold, loss, loop = damping
        span = own.shape[1]
        runs = out.shape[1] // span
        lanes = 1 << (span - 1).bit_length()
        rows = max(1, 1024 // (runs * lanes))
        launch(
            kernels.damp, (-(-len(gain) // rows),), out, table, reading, own, gain, index, fold, loss, loop, len(gain),
            SPAN=span, RUNS=runs, LANES=lanes, ROWS=rows, LOOP=bool(loop) and table is not None,
            READ=reading is not None, INDEXED=index is not None, FOLDED=fold is not None,
        )  # fmt: skip


def tally(sums: Tensor, corrections: Corrections) -> Tensor:
    rows, width = len(corrections.region), sums.shape[1]
    lanes = min(width, 16)
    block = 2048 // lanes
    subtotals = sums.new_empty(min(_TALLY_PROGRAMS, -(-rows // block)), width)
    launch(
        kernels.tally, (len(subtotals), width // lanes), sums, corrections.region, corrections.gate, subtotals,
        rows, WIDTH=width, ROWS=block, LANES=lanes,
    )  # fmt: skip
    return subtotals.sum(0)


def settle(sums: Tensor, tallied: Tensor, corrections: Corrections) -> Tensor:
    *tensors, group, span = corrections
    rows, width = len(corrections.own), sums.shape[1]
    lanes = 1 << (span - 1).bit_length()
    items = max(1, 1024 // lanes)
    launch(
        kernels.settle, (-(-rows * (width // span) // items),), sums, tallied, *tensors, rows,
        WIDTH=width, SPAN=span, GROUP=group, GROUPS=lanes // group, ITEMS=items,
    )  # fmt: skip
    return sums

"""The few collectives that the job needs, for tensors of any type on any device."""

import atexit
import json
import math
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from wmp_torch.native import memory

DEFAULT_TIMEOUT = 600
_ERRORS = (MemoryError, TypeError, ValueError, OSError, RuntimeError)


class Ranks:
    """This process among the others. Every method is a collective: all ranks call it, in the same order.

    Args:
        device: where this rank works. "cuda" without a number is the GPU of its `LOCAL_RANK`.
        group: by default all ranks; they are joined here if the caller has not done so.
        timeout: the longest wait for another rank, in seconds.
    """

    def __init__(self, device: Any, group: dist.ProcessGroup | None = None, timeout: float | None = None) -> None:
        if timeout is not None and not 0 < timeout < math.inf:
            raise ValueError(f"timeout must be a positive number of seconds, got {timeout}")
        self.device = _own_device(torch.device(device))
        if not dist.is_initialized():
            _join(self.device, timedelta(seconds=timeout or DEFAULT_TIMEOUT))
        self.group, self.rank, self.size = group, dist.get_rank(group), dist.get_world_size(group)
        if self.rank < 0:
            raise ValueError("this process is not a member of the group that it passed")
        if timeout is not None:
            _set_timeout(group or dist.group.WORLD, timedelta(seconds=timeout))
        # NCCL moves only CUDA tensors, and Gloo's all-to-all only those on the CPU.
        backends = dist.get_backend_config(group)
        self._wire = torch.device("cpu")
        if "nccl" in backends and (self.device.type == "cuda" or "cpu" not in backends):
            self._wire = self.device if self.device.type == "cuda" else _own_device(torch.device("cuda"))

    def total(self, values: Tensor) -> Tensor:
        """The sum over ranks, taken in 64 bits. For booleans it says whether any is true."""
        wide = torch.float64 if values.is_floating_point() else torch.int64
        summed = values.to(self._wire, wide, copy=True, memory_format=torch.contiguous_format)
        self._call(dist.all_reduce, summed)
        return summed.to(values.device, values.dtype)

    def gather(self, values: Tensor) -> Tensor:
        """All ranks' rows, in rank order."""
        return self.swap(values.repeat(self.size, *[1] * (values.ndim - 1)), [len(values)] * self.size)

    def share(self, value: Any) -> list[Any]:
        """Every rank's `value`, which is small and goes as JSON."""
        line = torch.frombuffer(bytearray(json.dumps(value).encode() + b"\n"), dtype=torch.uint8)
        return [json.loads(text) for text in self.gather(line).numpy().tobytes().splitlines()]

    def incoming(self, outgoing: list[int]) -> list[int]:
        """How many rows each rank has for this one, given how many this one has for each."""
        return self.swap(torch.tensor(outgoing), [1] * self.size, [1] * self.size).tolist()

    def swap(
        self, values: Tensor, outgoing: list[int], incoming: list[int] | None = None, out: Tensor | None = None
    ) -> Tensor:
        """Send the first `outgoing[0]` rows to rank 0, and so on. Returns the rows that arrive, in rank order."""
        incoming = self.incoming(outgoing) if incoming is None else incoming
        if out is None:
            out = memory.empty((sum(incoming), *values.shape[1:]), values.dtype, values.device)
        row = math.prod(values.shape[1:]) * values.dtype.itemsize
        if row:
            direct = out.device == self._wire and out.is_contiguous()
            arrived = out if direct else memory.empty(out.shape, out.dtype, self._wire)
            sizes = ([count * row for count in counts] for counts in (incoming, outgoing))
            self._call(dist.all_to_all_single, _as_bytes(arrived), _as_bytes(values.to(self._wire)), *sizes)
            if not direct:
                out.copy_(arrived)
        return out

    def sharing_memory(self) -> int:
        """How many ranks, this one included, draw on the memory of this rank's device."""
        place = socket.gethostname()
        if self.device.type == "cuda":
            place += str(torch.cuda.get_device_properties(self.device).uuid)
        return self.share(place).count(place)

    @contextmanager
    def together(self) -> Iterator[None]:
        """If the block, which holds no collective, fails on any rank, raise the first such rank's error on all."""
        error, report = None, None
        try:
            yield
        except Exception as caught:
            kind = next((index for index, kind in enumerate(_ERRORS) if isinstance(caught, kind)), -1)
            error, report = caught, [kind, str(caught) if kind >= 0 else repr(caught)]
        if int(self.total(torch.tensor(int(error is not None)))):
            reports = self.share(report)
            rank, (kind, message) = next((rank, report) for rank, report in enumerate(reports) if report)
            everywhere = reports.count(reports[rank]) == self.size
            raise _ERRORS[kind](message if everywhere else f"rank {rank}: {message}") from error

    def _call(self, collective: Callable[..., Any], *args: Any) -> None:
        try:
            collective(*args, group=self.group)
        except RuntimeError as error:
            raise ConnectionError(
                f"rank {self.rank} lost contact with another rank, which died or was silent past the timeout: {error}"
            ) from error


def _set_timeout(group: Any, timeout: timedelta) -> None:
    """Older releases of torch, which will not change, have only a private function for it."""
    if hasattr(group, "set_timeout"):
        group.set_timeout(timeout)
    else:
        dist.distributed_c10d._set_pg_timeout(timeout, group)


def _as_bytes(values: Tensor) -> Tensor:
    flat = values.contiguous().view(-1)
    # A tensor of one element or none counts as contiguous whatever its stride.
    return flat.as_strided((len(flat),), (1,)).view(torch.uint8)


def _own_device(device: torch.device) -> torch.device:
    if device.type != "cuda":
        return device
    index = device.index
    if index is None and torch.cuda.is_available():
        # Slurm can show each task only its own GPU.
        alone = torch.cuda.device_count() == 1 or "LOCAL_RANK" not in os.environ
        index = torch.cuda.current_device() if alone else int(os.environ["LOCAL_RANK"])
    if index is None or index >= torch.cuda.device_count():
        raise ValueError(
            f"this rank is to use cuda:{index or 0}, but torch finds {torch.cuda.device_count()} CUDA devices here: "
            "start one rank for each GPU, as torchrun --nproc-per-node gpu does"
        )
    return torch.device("cuda", index)


def _join(device: torch.device, timeout: timedelta) -> None:
    if not {"RANK", "WORLD_SIZE"} <= set(os.environ):
        raise ValueError(
            "this process is not a rank of a job: start it with torchrun, or call "
            "torch.distributed.init_process_group first. In a single process use wmp.classify"
        )
    if device.type == "cuda":
        torch.cuda.set_device(device)
        dist.init_process_group("nccl", timeout=timeout, device_id=device)
    else:
        dist.init_process_group("gloo", timeout=timeout)
    atexit.register(_leave_job)


def _leave_job() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()

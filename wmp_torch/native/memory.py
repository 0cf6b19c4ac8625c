"""Large buffers, and how much room there is for them."""

import math
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import Tensor

_CACHE_LINE = 64
_HUGE_PAGES_FROM = 1 << 22
_LARGEST_KEPT = 1 << 26
# So at most 128 MiB stay with the process between calls.
returned: deque[Tensor] = deque(maxlen=2)
_SHARERS = ContextVar("sharers", default=1)


def empty(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device | str = "cpu") -> Tensor:
    """Like `torch.empty`. NumPy asks Linux for huge pages, which makes first touches and random reads far cheaper."""
    size = math.prod(shape) * dtype.itemsize
    if size < _HUGE_PAGES_FROM or torch.device(device).type != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return torch.from_numpy(raw[start : start + size]).view(dtype).view(shape)


@contextmanager
def shared_by(processes: int) -> Iterator[None]:
    """Count on only one share of what is free: this many processes are about to allocate alike."""
    token = _SHARERS.set(processes)
    try:
        yield
    finally:
        _SHARERS.reset(token)


def borrowed(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device, owner: object) -> Tensor:
    """Like `empty`, for a buffer that nothing uses once `owner` is gone. The next owner may then get the same pages.

    On a graph of a million arcs, fresh pages take as long to clear as the steps take to run.
    """
    size = math.prod(shape) * dtype.itemsize
    if device.type != "cpu" or not _HUGE_PAGES_FROM <= size <= _LARGEST_KEPT:
        return empty(shape, dtype, device)
    try:
        buffer = returned.pop()
    except IndexError:
        buffer = torch.empty(0)
    if len(buffer) < size:
        with torch.inference_mode(False):
            buffer = empty((size,), torch.uint8)
    weakref.finalize(owner, returned.append, buffer)
    return buffer[:size].view(dtype).view(shape)


def available(device: torch.device) -> int:
    """The bytes that this process can still take on `device`."""
    sharers = _SHARERS.get()
    if device.type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        allowed = int(total * torch.cuda.get_per_process_memory_fraction(device.index))
        # `memory_reserved` and `memory_allocated` each flatten these, which takes longer than a small step.
        stats = torch.cuda.memory_stats_as_nested_dict(device)
        reserved, allocated = (stats[name]["all"]["current"] for name in ("reserved_bytes", "allocated_bytes"))
        return min(allowed, free // sharers + reserved) - allocated
    process = psutil.Process()
    usage = process.memory_info()
    room = [psutil.virtual_memory().available // sharers, *(limit // sharers - usage.rss for limit in _cgroup_limits())]
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(limit - usage.vms)
    return max(0, min(room))


def _cgroup_limits() -> list[int]:
    """Containers and Slurm jobs get less than the machine has."""
    membership = Path("/proc/self/cgroup")
    limits = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers)
        for folder in (Path(group), *Path(group).parents) if name else ():
            file = Path(f"/sys/fs/cgroup/{controllers}/{folder}/{name}")
            if file.exists() and (limit := file.read_text().strip()).isdigit():
                limits.append(int(limit))
    return limits

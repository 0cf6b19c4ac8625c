"""Large buffers, and how much room there is for them."""

import math
import re
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
_CGROUP_FILES = {"": ("max", "current", "stat"), "memory": ("limit_in_bytes", "usage_in_bytes", "stat")}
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
        try:
            # `memory_reserved` and `memory_allocated` each flatten these, which takes longer than a small step.
            stats = torch.cuda.memory_stats_as_nested_dict(device)
            reserved, allocated = (stats[name]["all"]["current"] for name in ("reserved_bytes", "allocated_bytes"))
        except (RuntimeError, KeyError):  # another allocator, such as RAPIDS', whose pool may hold all that seems taken
            return allowed // sharers
        return min(allowed, free // sharers + reserved) - allocated
    process = psutil.Process()
    room = [free // sharers for free in (psutil.virtual_memory().available, *_cgroup_room())]
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(limit - process.memory_info().vms)
    return max(0, min(room))


def _cgroup_room(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> Iterator[int]:
    """Containers and Slurm jobs get less than the machine has. All their processes count, but not their file cache."""
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        for folder in (Path(group), *Path(group).parents) if controllers in _CGROUP_FILES else ():
            with suppress(OSError, ValueError):  # there is no limit here
                limit, used, stats = (
                    Path(f"{root}/{controllers}/{folder}/memory.{name}").read_text()
                    for name in _CGROUP_FILES[controllers]
                )
                cached = dict(re.findall(r"(?m)^(?:total_)?((?:in)?active_file) (\d+)", stats))
                yield int(limit) - int(used) + sum(map(int, cached.values()))

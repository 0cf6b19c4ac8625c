"""Time and peak memory of a call, and the machine that they were measured on."""

import ctypes
import gc
import platform
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from wmp_torch.native import memory


def peak_memory(device: torch.device, reset: bool) -> int:
    """The peak in bytes since the last reset. On the CPU it is the process's resident size, and needs Linux."""
    if device.type == "cuda":
        if reset:
            torch.cuda.reset_peak_memory_stats(device)
        return torch.cuda.max_memory_allocated(device)
    if reset:
        memory.returned.clear()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def once(call: Callable[[], Any], device: torch.device) -> tuple[float, Any]:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    start = time.perf_counter()
    result = call()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - start, result


def warm(call: Callable[[], Any], device: torch.device, seconds: float, cold_over: float = float("inf")) -> dict:
    """The median time of the calls after the first, for about `seconds`, and the first call's peak memory.

    A first call that takes longer than `cold_over` stands alone: what warming saves is lost in it.
    """
    gc.collect(0)
    base = peak_memory(device, reset=True)
    first, result = once(call, device)
    peak, times = peak_memory(device, reset=False) - base, [first] if first > cold_over else []
    while sum(times) < seconds or (len(times) < 3 and sum(times) < 4 * seconds):
        times.append(once(call, device)[0])
    return {
        "seconds": statistics.median(times),
        "least": min(times),
        "most": max(times),
        "peak": peak,
        "result": result,
    }


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo").read_text()
    name = next(iter(re.findall(r"model name\s*: (.*)", info)), platform.machine())
    return f"{name}, {torch.get_num_threads()} threads"

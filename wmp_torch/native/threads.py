"""Threads for kernels that release the GIL: torch's OpenMP threads where they can be had, and a pool elsewhere.

Numba's own `parallel=True` changes torch's thread count and kills forked DataLoader workers.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch

from wmp_torch.native import openmp
from wmp_torch.native.settings import is_forked

# A task touches at least this many floats, so that handing it over takes little of its time.
_GRAIN = 1 << 16
_TASKS_PER_THREAD = 8


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not outlive a fork."""
    return ThreadPoolExecutor(threads, thread_name_prefix="wmp")


def task_count(work: int) -> int:
    """How many tasks to cut a job into that touches `work` floats."""
    threads = torch.get_num_threads()
    if threads == 1 or work < 2 * _GRAIN:
        return 1
    return min(work // _GRAIN, threads * max(1, min(_TASKS_PER_THREAD, work // (8 * _GRAIN * threads))))


def even_bounds(size: int, work: int) -> list[int]:
    tasks = task_count(work)
    return [size * task // tasks for task in range(tasks + 1)]


def split(offsets: np.ndarray, work_each: int) -> list[int]:
    """Bounds among some ranges, such as rows of slots, that give each task as many of the items in them."""
    cuts = even_bounds(int(offsets[-1]), int(offsets[-1]) * work_each)[1:-1]
    return [0, *(np.searchsorted(offsets, cuts).tolist() if cuts else []), len(offsets) - 1]


def run(kernel: Callable[..., object], bounds: Sequence[int], *args: object) -> None:
    """Call `kernel(start, stop, *args)` for each pair of neighbouring bounds, on torch's number of threads."""
    threads = torch.get_num_threads()
    if threads == 1 or len(bounds) <= 2:
        for start, stop in zip(bounds, bounds[1:], strict=False):
            kernel(start, stop, *args)
    elif openmp.entry and not is_forked(os.getpid()):
        openmp.run(kernel, bounds, args, threads)
    else:
        list(_pool(threads, os.getpid()).map(lambda start, stop: kernel(start, stop, *args), bounds, bounds[1:]))

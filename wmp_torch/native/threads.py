"""Threads for kernels that release the GIL.

Numba's own `parallel=True` changes torch's thread count and kills forked DataLoader workers. The kernels run on
torch's OpenMP threads where those can be had: they spin for milliseconds after every torch operation, and would
fight a pool of ours for the cores.
"""

import ctypes
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import numpy as np
import torch

# Handing a task to a thread takes about as long as this many floats of work.
_GRAIN = 1 << 18
_TASKS_PER_THREAD = 8
_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)

_openmp = getattr(ctypes.CDLL(None), "GOMP_parallel", None) if os.name == "posix" else None


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="wmp")


def _forget_threads() -> None:
    """Neither kind of thread outlives a fork, and OpenMP cannot start afresh."""
    global _openmp
    _openmp = None
    _pool.cache_clear()


if os.name == "posix":
    os.register_at_fork(after_in_child=_forget_threads)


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
    tasks = iter(list(zip(bounds, bounds[1:], strict=False)))
    errors: list[BaseException] = []

    def work(_: object = None) -> None:
        try:
            for start, stop in tasks:
                kernel(start, stop, *args)
        except BaseException as error:  # it cannot pass through OpenMP
            errors.append(error)

    threads = torch.get_num_threads()
    if min(threads, len(bounds) - 1) <= 1:
        work()
    elif _openmp is not None:
        # A smaller team would make OpenMP end the other threads, and start them again for torch.
        _openmp(_Task(work), None, threads, 0)
    else:
        others = [_pool().submit(work) for _ in range(min(threads, len(bounds) - 1) - 1)]
        work()
        wait(others)
    if errors:
        raise errors[0]

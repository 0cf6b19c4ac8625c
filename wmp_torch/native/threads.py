"""A thread pool for kernels that release the GIL.

Numba's own `parallel=True` changes torch's thread count and kills forked DataLoader workers.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import torch

# Handing a task to a thread takes about as long as this many floats of work.
_GRAIN = 1 << 18
_TASKS_PER_THREAD = 8


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="wmp")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def task_count(work: int) -> int:
    """How many tasks to cut a job into that touches `work` floats."""
    threads = torch.get_num_threads()
    if threads == 1 or work < 2 * _GRAIN:
        return 1
    return min(work // _GRAIN, threads * max(1, min(_TASKS_PER_THREAD, work // (8 * _GRAIN * threads))))


def even_bounds(size: int, work: int) -> list[int]:
    tasks = task_count(work)
    return [size * task // tasks for task in range(tasks + 1)]


def run(kernel: Callable[..., object], bounds: Sequence[int], *args: object) -> None:
    """Call `kernel(start, stop, *args)` for each pair of neighbouring bounds, on torch's number of threads."""
    tasks = iter(list(zip(bounds, bounds[1:], strict=False)))

    def work() -> None:
        for start, stop in tasks:
            kernel(start, stop, *args)

    others = [_pool().submit(work) for _ in range(min(torch.get_num_threads(), len(bounds) - 1) - 1)]
    try:
        work()
    finally:
        if others:
            wait(others)
    for other in others:
        other.result()

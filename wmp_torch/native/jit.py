"""Numba compilation, cached on disk."""

from collections.abc import Callable
from typing import Any

import numba

from wmp_torch.native.cache import KernelCache

Kernel = Callable[..., Any]


def kernel(*variant: object) -> Callable[[Kernel], Kernel]:
    """Compile a function that releases the GIL. `variant` lists every constant that a closure was built for."""

    def compile_(function: Kernel) -> Kernel:
        function.__qualname__ = "_".join([function.__name__, *map(str, variant)])
        dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
        dispatcher._cache = KernelCache(function)
        return dispatcher

    return compile_


def inline(function: Kernel, reorder_sums: bool = False) -> Kernel:
    """Make a function callable from kernels. A loop that adds up floats is vectorised only if it may `reorder_sums`."""
    fastmath = {"reassoc", "contract"} if reorder_sums else False
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(error_model="numpy", fastmath=fastmath, **options)(function)

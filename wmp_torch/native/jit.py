"""Numba compilation, cached on disk."""

from collections.abc import Callable
from typing import Any

import numba

Kernel = Callable[..., Any]


def kernel(*variant: object) -> Callable[[Kernel], Kernel]:
    """Compile a function that releases the GIL.

    `variant` lists the constants that a closure was built for. Each variant gets cache files of its own,
    because Numba does not lock them against two processes that compile different variants at once.
    """

    def compile_(function: Kernel) -> Kernel:
        function.__qualname__ = "_".join([function.__name__, *map(str, variant)])
        return numba.njit(nogil=True, cache=True, error_model="numpy", no_cfunc_wrapper=True)(function)

    return compile_


def inline(function: Kernel) -> Kernel:
    """Make a function callable from kernels."""
    return numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)

"""Keeps the caller's global settings out of a call, and puts them back after it."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

# Linux marks a process that was forked and has not run a new program.
_FORKED_FLAG = 0x40
_DEVICE_TYPES = ("cpu", "cuda", "mps", "xpu")
_inside, _lock, _IMPORTED_BY = threading.local(), threading.Lock(), os.getpid()
# The settings that all threads share are put back when the last call ends.
_shared, _calls = ExitStack(), 0


def plain_settings[Function: Callable[..., Any]](function: Function) -> Function:
    """Run with torch's and NumPy's defaults: the CPU, float32, no autocast, and no error for an underflow."""

    @wraps(function)
    def wrapped(*args: Any, **named: Any) -> Any:
        if torch.compiler.is_compiling() or getattr(_inside, "call", False):
            return function(*args, **named)
        with _plain():
            return function(*args, **named)

    return cast(Function, wrapped)


@cache
def is_forked(process: int) -> bool:
    """OpenMP's threads do not outlive a fork, and a child that asks for them waits for ever."""
    with suppress(OSError):
        return bool(int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]) & _FORKED_FLAG)
    return process != _IMPORTED_BY


@contextmanager
def _plain() -> Iterator[None]:
    with ExitStack() as undo, np.errstate(all="warn", under="ignore"):
        _enter_shared()
        undo.callback(_leave_shared)
        if torch.empty(0).device.type != "cpu":
            undo.enter_context(torch.device("cpu"))
        for kind in filter(torch.is_autocast_enabled, _DEVICE_TYPES):
            undo.enter_context(torch.autocast(kind, enabled=False))
        if is_forked(os.getpid()) and (threads := torch.get_num_threads()) > 1:
            torch.set_num_threads(1)
            undo.callback(torch.set_num_threads, threads)
        _inside.call = True
        undo.callback(setattr, _inside, "call", False)
        yield


def _enter_shared() -> None:
    global _calls
    with _lock:
        _calls += 1
        if (dtype := torch.get_default_dtype()) != torch.float32:
            torch.set_default_dtype(torch.float32)
            _shared.callback(torch.set_default_dtype, dtype)
        # Each back end has a switch of its own. Where one is set, the common one may refuse to be read.
        switches = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
        reduced = [(one, one.fp32_precision) for one in switches if one.fp32_precision in ("tf32", "bf16")]
        for switch, value in reduced:
            _shared.callback(setattr, switch, "fp32_precision", value)
        with suppress(RuntimeError):
            if (precision := torch.get_float32_matmul_precision()) != "highest":
                _shared.callback(torch.set_float32_matmul_precision, precision)
                torch.set_float32_matmul_precision("highest")
        for switch, _ in reduced:
            switch.fp32_precision = "ieee"


def _leave_shared() -> None:
    global _calls
    with _lock:
        _calls -= 1
        if not _calls:
            _shared.close()


def _after_fork() -> None:
    """The other threads' calls did not come along."""
    global _calls, _lock
    _lock, _calls = threading.Lock(), int(getattr(_inside, "call", False))
    if not _calls:
        _shared.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

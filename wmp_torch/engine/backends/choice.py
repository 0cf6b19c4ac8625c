"""The choice of back end."""

from functools import cache
from importlib import import_module
from types import ModuleType

import torch

BACKENDS = ("auto", "fused", "scatter")
_OLDEST_GPU = (7, 0)


def check_backend(backend: str) -> None:
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(map(repr, BACKENDS))}, got {backend!r}")


@cache
def choose(backend: str, device: torch.device) -> ModuleType:
    """The fastest back end that `backend` allows on `device`."""
    check_backend(backend)
    if backend == "scatter" or (obstacle := obstacle_to_kernels(device)) and backend == "auto":
        return import_module("wmp_torch.engine.backends.portable")
    if obstacle:
        raise ValueError(f"backend='fused' cannot run on {device}, as {obstacle}; use 'auto' or 'scatter'")
    return import_module(f"wmp_torch.engine.backends.{device.type}")


@cache
def obstacle_to_kernels(device: torch.device) -> str | None:
    """Why the fused step cannot run, if so. Only building a kernel shows whether Triton has all that it needs."""
    if device.type != "cuda":
        return None if device.type == "cpu" else "there are kernels only for the CPU and CUDA"
    if (capability := torch.cuda.get_device_capability(device)) < _OLDEST_GPU:
        return f"the GPU's compute capability {capability[0]}.{capability[1]} is too old for Triton"
    try:
        import_module("wmp_torch.engine.backends.cuda.launches").probe(device)
    except Exception as error:  # a missing compiler, header, library or folder: each raises something else
        return f"Triton cannot build its kernels ({type(error).__name__}: {' '.join(str(error).split())[:200]})"
    return None

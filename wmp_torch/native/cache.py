"""Compiled kernels on disk, outside the package.

Numba's own cache is keyed on one source file, lives beside it, and has an index that two writers can cross. Here each
compilation is one file, named by everything that it was made from. Any failure to read or write it costs a compilation.
"""

import hashlib
import inspect
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize

_SETTINGS = ("OPT", "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "ENABLE_AVX")


def cache_folder() -> Path:
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(root, "wmp_torch")


class KernelCache(caching.NullCache):
    """What a Numba dispatcher asks of its cache. A file is a SHA-256 checksum, then the pickled compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__module__, function.__qualname__, function.__code__.co_firstlineno
        self._sources = sorted(map(_digest, {*_files_of(function), *Path(__file__).parent.glob("*.py")}))

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(OSError, RuntimeError):  # RuntimeError: there is no home
            stored = self._path(signature, context.codegen()).read_bytes()
            if stored[:32] == hashlib.sha256(stored[32:]).digest():
                return compiler.CompileResult._rebuild(context, *pickle.loads(stored[32:]))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # it holds addresses of this process
            return
        with suppress(OSError, RuntimeError):
            path, payload = self._path(signature, compiled.codegen), serialize.dumps(compiled._reduce())
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, signature: Any, codegen: Any) -> Path:
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        settings = [getattr(numba.config, name, None) for name in _SETTINGS]
        # The magic tuple names the platform, the CPU and its features.
        key = repr((self._name, str(signature), self._sources, codegen.magic_tuple(), versions, settings))
        return cache_folder() / hashlib.sha256(key.encode()).hexdigest()


def _files_of(function: Callable[..., Any]) -> set[Path]:
    """The function's own file, and those of the compiled functions that it calls."""
    called = (function.__globals__.get(name, name) for name in function.__code__.co_names)
    inner = (_files_of(value.py_func) for value in called if hasattr(value, "py_func"))
    return {Path(inspect.getfile(function))}.union(*inner)


@cache
def _digest(source: Path) -> str:
    return hashlib.sha256(source.read_bytes()).hexdigest()

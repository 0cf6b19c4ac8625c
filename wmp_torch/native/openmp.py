"""Runs a compiled kernel on torch's own OpenMP threads, without the GIL.

Those threads spin for milliseconds after every torch operation, and would fight a pool of ours for the cores.
"""

import ctypes
import hashlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from wmp_torch.native.jit import Kernel, kernel

_I32, _I64, _POINTER = ir.IntType(32), ir.IntType(64), ir.IntType(8).as_pointer()
_WORKER = ir.FunctionType(ir.VoidType(), [_POINTER])
_GOMP_PARALLEL = ir.FunctionType(ir.VoidType(), [_WORKER.as_pointer(), _POINTER, _I32, _I32])

# The address of GOMP_parallel, where torch has loaded it.
entry: int | None = None
if os.name == "posix":
    entry = ctypes.cast(getattr(ctypes.CDLL(None), "GOMP_parallel", 0), ctypes.c_void_p).value

_launchers: dict[tuple[Any, ...], tuple[Kernel, int]] = {}


def run(body: Any, bounds: Sequence[int], args: tuple[Any, ...], threads: int) -> None:
    """Call `body(start, stop, *args)`, which returns nothing, for each pair of neighbouring bounds."""
    key = (body, *((arg.dtype, arg.ndim, arg.flags.num) if type(arg) is np.ndarray else type(arg) for arg in args))
    if key not in _launchers:
        _launchers[key] = _launcher(body, tuple(map(body.typeof_pyval, (0, 0, *args))))
    launch, address = _launchers[key]
    if launch(entry, threads, address, np.asarray(bounds, np.int64), args):
        raise MemoryError(f"the kernel {body.__name__} could not allocate its buffers")


def _launcher(body: Any, signature: tuple[Any, ...]) -> tuple[Kernel, int]:
    body.compile(signature)
    compiled = body.overloads[signature]

    @kernel(hashlib.sha256(str(signature).encode()).hexdigest()[:16])
    def launch(parallel: int, threads: int, address: int, bounds: np.ndarray, args: tuple[Any, ...]) -> bool:
        return _in_parallel(parallel, threads, address, bounds, args)

    return launch, compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic
def _in_parallel(_: Any, parallel: Any, threads: Any, address: Any, bounds: Any, args: Any) -> Any:
    """Each thread takes tasks from a shared counter until none is left. Returns whether any task raised."""
    signature = (types.int64, types.int64, *args)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        edges = context.make_array(bounds)(context, builder, values[3])
        job = cgutils.make_anonymous_struct(builder, [_I64(0), _I64(0), values[2], edges.data, edges.nitems, values[4]])
        shared = cgutils.alloca_once_value(builder, job)

        worker = ir.Function(builder.module, _WORKER, builder.module.get_unique_name("worker"))
        worker.linkage = "internal"
        first, take, work, done = map(worker.append_basic_block, ("first", "take", "work", "done"))
        inner = ir.IRBuilder(first)
        fields = inner.bitcast(worker.args[0], shared.type)
        counter, failed, *rest = (cgutils.gep_inbounds(inner, fields, 0, place) for place in range(6))
        body, edge, count, arguments = map(inner.load, rest)
        inner.branch(take)

        inner.position_at_end(take)
        task = inner.atomic_rmw("add", counter, _I64(1), "monotonic")
        after = inner.add(task, _I64(1))
        inner.cbranch(inner.icmp_signed("<", after, count), work, done)

        inner.position_at_end(work)
        ends = [inner.load(inner.gep(edge, [place])) for place in (task, after)]
        body = inner.inttoptr(body, context.call_conv.get_function_type(types.none, signature).as_pointer())
        arguments = [*ends, *cgutils.unpack_tuple(inner, arguments, len(args))]
        status, _ = context.call_conv.call_function(inner, body, types.none, signature, arguments)
        with inner.if_then(status.is_error):
            inner.atomic_rmw("or", failed, _I64(1), "monotonic")
        inner.branch(take)

        inner.position_at_end(done)
        inner.ret_void()

        team = [worker, builder.bitcast(shared, _POINTER), builder.trunc(values[1], _I32), _I32(0)]
        builder.call(builder.inttoptr(values[0], _GOMP_PARALLEL.as_pointer()), team)
        return builder.load(cgutils.gep_inbounds(builder, shared, 0, 1))

    return types.int64(parallel, threads, address, bounds, args), generate

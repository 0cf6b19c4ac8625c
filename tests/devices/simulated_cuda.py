"""Tensors that claim to lie on cuda:N, and are worked on by the CPU. It is no GPU run.

It catches what a CUDA build refuses: tensors on two devices, `.numpy()` on a device, integer matrix products, and host
or strided pointers in a launch. It counts operations and waits. The CPU kernels stand in for Triton's, so it cannot
show a missing CUDA kernel or a race between streams.
"""

import sys
import types
import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from wmp_torch.engine import backends
from wmp_torch.engine.backends import choice, cpu, portable, segments
from wmp_torch.native import memory

CPU, aten = torch.device("cpu"), torch.ops.aten
INDEXING = {aten.index, aten.index_put_, aten.index_put, aten._index_put_impl_}
PRODUCTS = {aten.mm, aten.bmm, aten.addmm, aten.addmm_, aten.baddbmm, aten.mv, aten.dot, aten.addmv}
WAITING = {aten._local_scalar_dense, aten.nonzero, aten.equal, aten.bincount, aten._unique2, aten.unique_consecutive}
WAITING |= {aten.masked_select, aten.is_nonzero, aten.mode}


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


class Machine:
    """`operations` and `waits` are counted by the line of the package that caused them."""

    def __init__(self):
        self.operations, self.waits = Counter(), Counter()
        self.suspended, self.ambient, self._homes = False, CPU, weakref.WeakKeyDictionary()

    @contextmanager
    def plainly(self):
        before, self.suspended = self.suspended, True
        try:
            yield
        finally:
            self.suspended = before

    def _storage(self, tensor):
        with torch._C.DisableTorchFunction(), self.plainly():
            if tensor.layout != torch.strided:
                tensor = tensor._values() if tensor.is_sparse else tensor.values()
            return tensor.untyped_storage()

    def home(self, tensor):
        return self._homes.get(self._storage(tensor), CPU)

    def place(self, result, device):
        for tensor in tensors_in(result) if device != CPU else ():
            self._homes[self._storage(tensor)] = device
        return result

    def count(self, tally):
        frame = sys._getframe()
        while frame and "/wmp_torch/" not in frame.f_code.co_filename:
            frame = frame.f_back
        if frame:
            tally[f"{frame.f_code.co_filename.rpartition('/wmp_torch/')[2]}:{frame.f_lineno}"] += 1

    def move(self, tensor, *args, device=None, dtype=None, non_blocking=False, **options):
        for value in args:
            if isinstance(value, Tensor):
                device, dtype = self.home(value), value.dtype
            elif isinstance(value, torch.dtype):
                dtype = value
            elif value is not None:
                device = value
        source, dtype = self.home(tensor), dtype or tensor.dtype
        if device is None or (device := numbered(device)) == source:
            return Tensor.to(tensor, dtype, **options)
        if tensor.numel() and not (non_blocking and source == CPU):
            self.count(self.waits)
        with self.plainly():
            return self.place(Tensor.to(tensor, dtype, **options | {"copy": True}), device)

    def launch(self, body, *args):
        pointers = tensors_in(*args)
        assert len(homes := set(map(self.home, pointers))) == 1 and CPU not in homes, f"a launch on {homes}"
        assert all(pointer.is_contiguous() for pointer in pointers), "a launch with a strided pointer"
        self.count(self.operations)
        with self.plainly():
            return self.place(body(), *homes)


def numbered(device):
    device = torch.device(device)
    return torch.device("cuda", device.index or 0) if device.type == "cuda" else device


class Functions(TorchFunctionMode):
    """What names or asks for a device."""

    def __init__(self, machine):
        super().__init__()
        self.machine = machine

    def __torch_function__(self, function, _, args=(), named=None):
        machine, named, name = self.machine, dict(named or {}), getattr(function, "__name__", "")
        if machine.suspended:
            return function(*args, **named)
        if name == "__get__" and (asked := function.__self__.__name__) in ("device", "is_cpu", "is_cuda"):
            home = machine.home(args[0])
            return home if asked == "device" else asked == f"is_{home.type}"
        if name in ("to", "cpu"):
            return machine.move(*args, **named, **({"device": CPU} if name == "cpu" else {}))
        ambient = next((home for home in map(machine.home, tensors_in(args)) if home != CPU), CPU)
        if ambient != CPU and name in ("numpy", "__array__"):
            raise TypeError(f"cannot convert a tensor on {ambient} to NumPy")
        if ambient != CPU and name == "tolist":
            machine.count(machine.waits)
        if (device := named.get("device") or (ambient if name == "new_tensor" else None)) is not None:
            if (device := numbered(device)) != CPU and not name.endswith("empty"):
                machine.count(machine.waits if name.endswith("tensor") else machine.operations)
            with machine.plainly():
                return machine.place(function(*args, **named | {"device": "cpu"}), device)
        # What C++ makes inside a function lies where the function's inputs do.
        before, machine.ambient = machine.ambient, ambient
        try:
            return function(*args, **named)
        finally:
            machine.ambient = before


class Operators(TorchDispatchMode):
    """What computes."""

    def __init__(self, machine):
        super().__init__()
        self.machine = machine

    def __torch_dispatch__(self, operator, _, args=(), named=None):
        machine, named, kind = self.machine, named or {}, operator.overloadpacket
        if machine.suspended:
            return operator(*args, **named)
        with machine.plainly():
            tensors = tensors_in(args, named)
            devices = {machine.home(one) for one in tensors} - {CPU} if tensors else {machine.ambient} - {CPU}
            if not devices:
                return operator(*args, **named)
            host = [one for one in tensors if machine.home(one) == CPU]
            indices = [index for index in args[1] if index is not None] if kind in INDEXING else []
            if kind in WAITING or (kind is aten.copy_ and any(one.ndim for one in host)):
                machine.count(machine.waits)
            if kind is aten.repeat_interleave and not named.get("output_size"):
                machine.count(machine.waits)
            for _ in (index for index in indices if index.dtype == torch.bool or machine.home(index) == CPU):
                machine.count(machine.waits)
            if not operator.is_view and "empty" not in kind.__name__ and kind is not aten._unsafe_view:
                machine.count(machine.operations)
            if kind is aten.copy_:
                return operator(*args, **named)
            written = [args[0]] if indices or kind.__name__.endswith("_") else tensors_in(named.get("out"))
            mixed = any(one.ndim and not any(one is index for index in indices) for one in host)
            if len(devices) > 1 or mixed or CPU in map(machine.home, written):
                raise RuntimeError(f"{operator} got tensors on two devices")
            if kind in PRODUCTS and not tensors[-1].is_floating_point():
                raise RuntimeError(f"{operator} of integers is not implemented for CUDA")
            return machine.place(operator(*args, **named), *devices)


def kernels_for(machine):
    class Step(cpu.Step):
        _sliced = None

        def pull(self, *args):
            pointers = self.arcs, self.lanes, segments.segments_of(self.arcs.rowptr), args
            machine.launch(lambda: cpu.Step.pull(self, *args), *pointers)

    class PlainStep(cpu.PlainStep):
        def __init__(self, arcs, damping=None):
            self._pointers = arcs, damping, segments.segments_of(arcs.rowptr)
            with machine.plainly():
                super().__init__(arcs, damping)

        def __call__(self, *args):
            machine.launch(lambda: cpu.PlainStep.__call__(self, *args), *self._pointers, args)
            if self._pointers[1] is not None and args[0] is not None:
                # Triton damps in a launch of its own.
                machine.count(machine.operations)

    def launching(kernel):
        return lambda *args: machine.launch(lambda: kernel(*args), *args)

    return types.SimpleNamespace(
        PlainStep=PlainStep, Step=Step, tally=launching(cpu.tally), settle=launching(cpu.settle)
    )


@contextmanager
def simulated_cuda(obstacle=None):
    """Two devices of 20 GB. With an `obstacle`, the fused kernels cannot be built."""
    machine = Machine()
    kernels, real = kernels_for(machine), backends.choose

    def choose(backend, device):
        return (
            real(backend, device) if device.type == "cpu" else portable if backend == "scatter" or obstacle else kernels
        )

    patches = [mock.patch.object(module, "choose", choose) for module in (backends, choice)]
    patches += [
        mock.patch.object(memory, "available", lambda device: 20 << 30),
        mock.patch("wmp_torch.result.summary.obstacle_to_kernels", lambda device: obstacle),
        mock.patch.multiple(
            torch.cuda,
            device_count=lambda: 2,
            device=lambda device: ExitStack(),
            get_device_properties=lambda device: types.SimpleNamespace(uuid=str(device)),
            is_current_stream_capturing=lambda: False,
        ),
        mock.patch.object(torch, "autocast", lambda *args, **named: ExitStack()),
    ]
    with ExitStack() as stack:
        for context in (*patches, Functions(machine), Operators(machine)):
            stack.enter_context(context)
        yield machine

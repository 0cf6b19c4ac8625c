"""The fused back end for the CPU, in Numba."""

from wmp_torch.engine.backends.cpu.nodes import settle, tally
from wmp_torch.engine.backends.cpu.plain import PlainStep
from wmp_torch.engine.backends.cpu.wide import CpuStep as Step

__all__ = ["PlainStep", "Step", "settle", "tally"]

"""The fused back end for CUDA, in Triton."""

from wmp_torch.engine.backends.cuda.launches import CudaStep as Step
from wmp_torch.engine.backends.cuda.launches import PlainStep, settle, tally

__all__ = ["PlainStep", "Step", "settle", "tally"]

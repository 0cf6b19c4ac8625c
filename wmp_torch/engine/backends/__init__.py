"""The back ends. Each is a module or a package with `PlainStep`, `Step`, `tally` and `settle`, as in `portable`."""

from wmp_torch.engine.backends.choice import check_backend, choose, obstacle_to_kernels

__all__ = ["check_backend", "choose", "obstacle_to_kernels"]

"""The back ends. Each is a module or a package with `Step`, `tally` and `settle`, as in `portable`."""

from wmp_torch.engine.backends.choice import check_backend, choose, neighbour_sum, obstacle_to_kernels

__all__ = ["check_backend", "choose", "neighbour_sum", "obstacle_to_kernels"]

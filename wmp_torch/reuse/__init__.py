"""A fit that is kept, in memory or in a file, and applied to other graphs."""

from wmp_torch.reuse.fit import Fit, load_fit

__all__ = ["Fit", "load_fit"]

"""One graph across the ranks of a `torch.distributed` job."""

from wmp_torch.distributed.entry import classify

__all__ = ["classify"]

"""What `classify` returns, with its summary and its reasons."""

from wmp_torch.result.answer import Result

__all__ = ["Result"]

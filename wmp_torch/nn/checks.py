"""Checks on the values of tensors, which do not break a compiled graph."""

import torch
from torch import Tensor
from torch.library import custom_op

# Taking a heavy message out of a node's totals again leaves a relative error of about weight · ε.
_HEAVIEST = {torch.float32: 1e4, torch.float64: 1e12}


def checked_weights(weights: Tensor, name: str) -> Tensor:
    limit = _HEAVIEST[weights.dtype]
    rule = f"weights multiply messages, and must lie between 0 and {limit:g}; divide large ones by their mean"
    return _checked(weights, limit, name, rule)


def checked_precision(precision: Tensor) -> Tensor:
    return _checked(precision, torch.finfo(precision.dtype).max, "precision", "it must be finite and not negative")


def check_device(name: str, device: torch.device, x: Tensor) -> None:
    if device != x.device:
        raise ValueError(f"{name} is on {device} and x on {x.device}: move it with .to(x.device)")


def _checked(values: Tensor, limit: float, name: str, rule: str) -> Tensor:
    if torch.compiler.is_compiling():
        return checked_copy(values, limit, name, rule)
    _check(torch.func.debug_unwrap(values).detach(), limit, name, rule)
    return values


def _check(values: Tensor, limit: float, name: str, rule: str) -> None:
    if not (valid := (values >= 0) & (values <= limit)).all():
        place = (~valid).nonzero()[0].tolist()
        raise ValueError(f"{name}{place} is {float(values[*place]):g}: {rule}")


@custom_op("wmp::checked_copy", mutates_args=())
def checked_copy(values: Tensor, limit: float, name: str, rule: str) -> Tensor:
    _check(values, limit, name, rule)
    return values.clone()


checked_copy.register_fake(lambda values, *_: torch.empty_like(values))
checked_copy.register_autograd(lambda ctx, upstream: (upstream, None, None, None))

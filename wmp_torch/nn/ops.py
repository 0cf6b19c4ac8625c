"""The fused passes as torch operators, which autograd and `torch.compile` treat as units.

`weights` is [2, slots], for u→v and for v→u, or None. Every arc stands in it twice, once in the row of each end.
"""

from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from wmp_torch.graph import Arcs
from wmp_torch.native.settings import plain_settings
from wmp_torch.nn.passes import adjoint, linear


def arcs_of(rowptr: Tensor, col: Tensor, weights: Tensor | None) -> Arcs:
    return Arcs(rowptr, col) if weights is None else Arcs(rowptr, col, *weights.contiguous().unbind())


@custom_op("wmp::transmissions", mutates_args=())
@plain_settings
def transmissions(
    rowptr: Tensor, col: Tensor, weights: Tensor | None, theta: Tensor, precision: Tensor, depth: int
) -> tuple[Tensor, Tensor]:
    """`linear.transmissions`. It has no gradient."""
    return linear.transmissions(arcs_of(rowptr, col, weights), theta, precision.contiguous(), depth)


@transmissions.register_fake
def _(rowptr: Tensor, col: Tensor, weights: Any, theta: Tensor, precision: Tensor, depth: int) -> tuple[Tensor, Tensor]:
    return precision.new_empty(depth, 2, col.shape[0]), precision.new_empty(depth + 1, *precision.shape)


@custom_op("wmp::carry", mutates_args=())
@plain_settings
def carry(
    rowptr: Tensor, col: Tensor, factors: Tensor, before: Tensor, after: Tensor, depths: list[int], x: Tensor,
    transposed: bool,
) -> Tensor:  # fmt: skip
    """`linear.carry` or its transpose, with a gradient for `x` only. Each is the other's, to any order."""
    run = linear.carry_back if transposed else linear.carry
    # A large result is a view of raw memory, and autograd would refuse to let a view be changed in place.
    return run(Arcs(rowptr, col), factors.contiguous(), depths, before, after, x).data


@carry.register_fake
def _(
    rowptr: Tensor, col: Tensor, factors: Tensor, before: Tensor, after: Tensor, depths: list[int], x: Tensor,
    transposed: bool,
) -> Tensor:  # fmt: skip
    return x.new_empty(x.shape[1:] if transposed else (len(depths), *x.shape))


def _save_carry(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *constants, ctx.depths, _, ctx.transposed = inputs
    ctx.save_for_backward(*constants)


def _carry_back(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    return *(None,) * 6, carry(*ctx.saved_tensors, ctx.depths, upstream, not ctx.transposed), None


carry.register_autograd(_carry_back, setup_context=_save_carry)


@custom_op("wmp::flow", mutates_args=())
@plain_settings
def flow(
    rowptr: Tensor, col: Tensor, weights: Tensor | None, gain: Tensor, evidence: Tensor, group: int, depth: int,
    keep: bool,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """`adjoint.forward`. Gradients need `keep`. An arc's gradient is reported in one of its two places, v→u."""
    return adjoint.forward(arcs_of(rowptr, col, weights), gain.contiguous(), evidence, group, depth, keep)


@flow.register_fake
def _(
    rowptr: Tensor, col: Tensor, weights: Any, gain: Tensor, evidence: Tensor, group: int, depth: int, keep: bool
) -> tuple[Tensor, Tensor]:
    blocks, rows, width = evidence.shape
    return evidence.new_empty(blocks, rows, width), evidence.new_empty(blocks, depth if keep else 0, rows, width)


@custom_op("wmp::flow_backward", mutates_args=())
@plain_settings
def flow_backward(
    rowptr: Tensor, col: Tensor, weights: Tensor | None, gain: Tensor, history: Tensor, upstream: Tensor, group: int,
    to_weights: bool,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """`adjoint.backward`."""
    arcs = arcs_of(rowptr, col, weights)
    return adjoint.backward(arcs, gain.contiguous(), history.contiguous(), upstream, group, to_weights)


@flow_backward.register_fake
def _(
    rowptr: Tensor, col: Tensor, weights: Any, gain: Tensor, history: Tensor, upstream: Tensor, group: int, wanted: bool
) -> tuple[Tensor, Tensor, Tensor]:
    return gain.new_empty(gain.shape), gain.new_empty(upstream.shape), gain.new_empty(col.shape[0] if wanted else 0)


def _save_flow(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, ctx.group, ctx.depth, keep = inputs
    if not keep:
        raise ValueError("flow needs keep=True where its inputs require gradients")
    ctx.save_for_backward(*tensors, output[1])
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _flow_back(ctx: Any, upstream: Tensor | None, _: Any) -> tuple[Tensor | None, ...]:
    rowptr, col, weights, gain, evidence, history = ctx.saved_tensors
    if upstream is None:
        return (None,) * 8
    wanted = ctx.needs_input_grad[2]
    if torch.is_grad_enabled():
        # The gradient is going to be differentiated, which only the portable step allows.
        def last_totals(gain: Tensor, evidence: Tensor, weights: Tensor | None = weights) -> Tensor:
            return adjoint.forward_portable(arcs_of(rowptr, col, weights), gain, evidence, ctx.group, ctx.depth)

        d_gain, d_evidence, *rest = torch.func.vjp(last_totals, gain, evidence, *[weights] * wanted)[1](upstream)
        d_weights = rest[0] if wanted else None
    else:
        d_gain, d_evidence, outward = flow_backward(rowptr, col, weights, gain, history, upstream, ctx.group, wanted)
        d_weights = torch.stack([torch.zeros_like(outward), outward]) if wanted else None
    return None, None, d_weights, d_gain, d_evidence, None, None, None


flow.register_autograd(_flow_back, setup_context=_save_flow)

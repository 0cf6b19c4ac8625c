"""The layer's function, by the fastest route that gives the gradients that are wanted.

Precisions are in units of 1 / (1−θ²), as in `passes.adjoint`.
"""

from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn.functional import pad

from wmp_torch.engine import backends
from wmp_torch.engine.backends import portable
from wmp_torch.graph import Graph
from wmp_torch.nn import ops
from wmp_torch.nn.checks import checked_weights
from wmp_torch.nn.passes import adjoint
from wmp_torch.nn.prepare import Rows

_BLOCK_LANES = 16
# The backward pass waits on a chain of divisions, and a CPU can run two vectors of them side by side.
_CPU_BLOCK_LANES = 32
# With everything fixed, the linear map depends on the graph alone. Each graph keeps those of its last few settings.
_SETTINGS_KEPT = 2
_LinearMap = tuple[Tensor, Tensor, Tensor]
_maps: WeakKeyDictionary[Graph, dict[tuple, _LinearMap]] = WeakKeyDictionary()


def propagate(
    x: Tensor, graph: Graph | Rows, weights: Tensor | None, precision: Tensor | None, theta: float | Tensor,
    strength: float, depths: list[int], backend: str, transformed: bool,
) -> Tensor:  # fmt: skip
    """[depths, n, channels]: the layer at ascending depths.

    The inputs are checked and of one dtype: x [n, channels], precision [n, 1 or channels], θ [] or [channels].
    """
    fused = _is_fused(backend, x.device) and not transformed
    if fused and isinstance(theta, float) and weights is None and precision is None and not _is_recorded(x):
        return ops.carry(graph.rowptr, graph.col, *_fixed_map(x, graph, theta, strength, depths), depths, x, False)

    theta, weights, precision = _as_tensors(x, graph, theta, weights, precision)
    shared = theta.ndim == 0 and precision.shape[1] == 1
    learning = torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in (theta, weights, precision))
    if fused and shared and not learning:
        linear_map = _linear_map(graph, theta, weights, precision, strength, depths)
        return ops.carry(graph.rowptr, graph.col, *linear_map, depths, x, False)

    channels = x.shape[1]
    group = _lanes_for(channels + 1) if shared else 2
    gain = _pack((theta * theta).view(1, -1), theta.expand(1, channels), group)[:, 0]
    evidence = _pack(strength * precision, precision * x, group)
    keep, results = learning or (torch.is_grad_enabled() and x.requires_grad), []
    for depth in depths:
        if fused:
            totals = ops.flow(graph.rowptr, graph.col, weights, gain, evidence, group, depth, keep)[0]
        else:
            arcs = ops.arcs_of(graph.rowptr, graph.col, weights)
            totals = adjoint.forward_portable(arcs, gain, evidence, group, depth)
        conductance, current = totals.transpose(0, 1).flatten(1).unflatten(1, (-1, group)).split([1, group - 1], dim=2)
        scale = _readout(conductance[:, : 1 if shared else channels, 0], theta, strength)
        results.append(current.flatten(1)[:, :channels] * scale)
    return torch.stack(results) if len(results) > 1 else results[0].unsqueeze(0)


def alone(x: Tensor, precision: Tensor | None, theta: float | Tensor, strength: float) -> Tensor:
    """The layer at depth 0."""
    return x if precision is None else x * (precision * _readout(strength * precision, theta, strength))


def _readout(conductance: Tensor, theta: float | Tensor, strength: float) -> Tensor:
    """1 / (1 + C), scaled so that a node alone keeps its x."""
    loss = 1 - theta * theta
    return (loss + strength) / (loss + conductance)


def _as_tensors(
    x: Tensor,
    graph: Graph | Rows,
    theta: float | Tensor,
    weights: Tensor | None = None,
    precision: Tensor | None = None,
) -> tuple[Tensor, Tensor | None, Tensor]:
    if weights is None and graph.given is not None:
        weights = graph.given.to(x.dtype)
        if graph.given.is_floating_point():
            weights = checked_weights(weights, "the weight in Graph.given")
    theta = theta if isinstance(theta, Tensor) else x.new_full((), theta)
    return theta, weights, x.new_ones(x.shape[0], 1) if precision is None else precision


def _linear_map(
    graph: Graph | Rows, theta: Tensor, weights: Tensor | None, precision: Tensor, strength: float, depths: list[int]
) -> _LinearMap:
    """The arguments of `ops.carry`."""
    own = strength * precision[:, 0]
    factors, totals = ops.transmissions(graph.rowptr, graph.col, weights, theta, own, depths[-1])
    return factors, precision[:, 0], _readout(torch.stack([totals[depth] for depth in depths]), theta, strength)


def _fixed_map(x: Tensor, graph: Any, theta: float, strength: float, depths: list[int]) -> _LinearMap:
    known, settings = _maps.setdefault(graph, {}), (theta, strength, *depths, x.dtype)
    if (found := known.get(settings)) is None:
        if len(known) >= _SETTINGS_KEPT:
            known.clear()
        with torch.inference_mode(False):
            found = known[settings] = _linear_map(graph, *_as_tensors(x, graph, theta), strength, depths)
    return found


def _pack(conductance: Tensor, current: Tensor, group: int) -> Tensor:
    """[blocks, rows, lanes] from currents [rows, channels], and one conductance for all or, in pairs, one for each."""
    rows, channels = current.shape
    groups = -(-channels // (group - 1))
    lanes = _lanes_for(groups * group, _CPU_BLOCK_LANES if current.is_cpu and group == 2 else _BLOCK_LANES)
    blocks = -(-groups * group // lanes)
    room = blocks * lanes // group
    conductance = conductance.expand(rows, room) if conductance.shape[1] == 1 else pad(conductance, (0, room - groups))
    current = pad(current, (0, room * (group - 1) - channels))
    parts = (part.unflatten(1, (blocks, lanes // group, -1)).transpose(0, 1) for part in (conductance, current))
    return torch.cat(list(parts), dim=3).flatten(2)


def _lanes_for(count: int, block: int = _BLOCK_LANES) -> int:
    """The power of two that holds `count` lanes, or a full block."""
    lanes = 2
    while lanes < block and lanes < count:
        lanes *= 2
    return lanes


@torch.compiler.assume_constant_result
def _is_fused(backend: str, device: torch.device) -> bool:
    return backends.choose(backend, device) is not portable


def _is_recorded(x: Tensor) -> bool:
    """Whether this call is going to be run again as it stands, when a remembered map may be gone."""
    return torch.compiler.is_compiling() or (x.is_cuda and torch.cuda.is_current_stream_capturing())

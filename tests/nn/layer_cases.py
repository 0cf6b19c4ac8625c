"""Inputs for the layer, and its definition written out arc by arc, with nothing from the package."""

from typing import NamedTuple

import torch
from torch.testing import assert_close

from wmp_torch.nn import WMPConv


def reference(x, edge_index, weight=None, precision=None, theta=0.99, strength=0.3, depth=10):
    """Dense [source, target, channel] messages, straight from the layer's equations."""
    n = len(x)
    if weight is None:
        w = x.new_zeros(n, n).index_put(tuple(edge_index), x.new_ones(()))
    else:
        w = x.new_zeros(n, n).index_put(tuple(edge_index), weight, accumulate=True)
    w = (w * (1 - torch.eye(n, device=x.device)))[..., None]
    theta = torch.as_tensor(theta, dtype=x.dtype, device=x.device)
    unit = strength / (1 - theta**2)
    p = unit * torch.ones_like(x) * (1 if precision is None else precision.view(n, -1))
    c = h = x.new_zeros(n, n, x.shape[1])
    for _ in range(depth):
        cavity_c = (p + c.sum(0))[:, None] - c.transpose(0, 1)
        cavity_h = (p * x + h.sum(0))[:, None] - h.transpose(0, 1)
        a = 1 / (1 + (1 - theta**2) * cavity_c)
        c, h = w * theta**2 * cavity_c * a, w * theta * cavity_h * a
    return (p * x + h.sum(0)) / (1 + p + c.sum(0)) * (1 + unit) / unit


def random_arcs(nodes, arcs, seed=0, hub=0):
    """One-way arcs, two-way arcs, repeats and loops; the last node has none."""
    generator = torch.Generator().manual_seed(seed)
    index = torch.randint(nodes - 1, (2, arcs), generator=generator)
    spokes = torch.stack([torch.arange(hub), torch.zeros(hub, dtype=torch.int64)])
    index = torch.cat([index, spokes], dim=1)
    return torch.cat([index, index.flip(0)[:, ::2], index[:, :2], index[:1, :1].expand(2, 1)], dim=1)


class Case(NamedTuple):
    channels: int
    depth: int
    theta: str = "fixed"  # or "one", "each"
    weight: float = 0  # the largest, if there are any
    precision: str | None = None  # or "node", "channel"
    dtype: torch.dtype = torch.float64


CASES = [
    Case(3, 5),
    Case(18, 4, dtype=torch.float32),
    Case(3, 6, "one", 2, "node"),
    Case(2, 1, "each"),
    Case(9, 5, "each", 2, "channel", torch.float32),
    Case(17, 2, "one", dtype=torch.float32),
]
HEAVY = [Case(8, 10, "fixed", 100, dtype=torch.float32), Case(9, 10, "each", 100, dtype=torch.float32)]


def assert_matches_reference(case, device="cpu", backend="auto", nodes=24, hub=0):
    """The output and every gradient."""
    torch.manual_seed(case.channels)
    edge_index = random_arcs(nodes, 2 * nodes, case.depth, hub)
    shapes = {"node": (nodes,), "channel": (nodes, case.channels)}
    x, upstream = torch.randn(2, nodes, case.channels, dtype=case.dtype)
    weight = case.weight * torch.rand(edge_index.shape[1], dtype=case.dtype) if case.weight else None
    precision = (3 * torch.rand(shapes[case.precision], dtype=case.dtype) - 0.5).relu() if case.precision else None
    theta = torch.linspace(-0.9, 0.95, case.channels) if case.theta == "each" else -0.8 if case.theta == "one" else 0.99
    conv = WMPConv(case.depth, theta=theta, learn=None if case.theta == "fixed" else "theta", backend=backend)
    conv.to(device, case.dtype)

    def results(function, dtype):
        inputs = [None if t is None else t.to(device, dtype).clone().requires_grad_() for t in (x, weight, precision)]
        out = function(inputs[0], edge_index.to(device), *inputs[1:])
        leaves = [t for t in inputs if t is not None] + list(conv.parameters())
        return [t.double() for t in (out, *torch.autograd.grad(out, leaves, upstream.to(out)))]

    learned = 0.99 if case.theta == "fixed" else conv.theta
    expected = results(lambda *inputs: reference(*inputs, theta=learned, depth=case.depth), torch.float64)
    tolerance = 1e-10 if case.dtype == torch.float64 else 1e-4
    for found, wanted in zip(results(conv, case.dtype), expected, strict=True):
        assert (found - wanted).abs().max() <= tolerance * wanted.abs().max(), case


def trained(device, *args, **settings):
    conv = WMPConv(*args, learn="depths", **settings).to(device, torch.float64)
    torch.nn.init.normal_(conv.raw_mix)
    return conv


def values(device, *shape):
    return (torch.rand(shape, dtype=torch.float64, device=device) + 0.1).requires_grad_()


def assert_mix_matches_reference(depth, depths, theta=0.99, weighted=False, device="cpu"):
    conv, edge_index, x = trained(device, depth, theta=theta), random_arcs(10, 20).to(device), values(device, 10, 3)
    given = [values(device, edge_index.shape[1]), values(device, 10)] if weighted else []
    assert conv.depths == depths
    wanted = sum(
        weight * reference(x, edge_index, *given, theta=theta, depth=each)
        for weight, each in zip(conv.mix, depths, strict=True)
    )
    found, leaves = conv(x, edge_index, *given), [x, conv.raw_mix, *given]
    assert_close(*([out, *torch.autograd.grad(out.square().sum(), leaves)] for out in (found, wanted)))

"""Learned weights for the depths, and dropout."""

import pytest
import torch
from layer_cases import assert_mix_matches_reference, random_arcs, reference, trained, values
from torch.autograd import gradcheck, gradgradcheck
from torch.func import functional_call
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from wmp_torch import BlockModel, Graph
from wmp_torch.nn import WMPConv
from wmp_torch.nn.passes import linear


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("depth", "depths"), [(1, [0, 1]), (2, [0, 1, 2]), (3, [0, 1, 2, 3]), (7, [0, 1, 2, 7])])
@pytest.mark.parametrize("theta", [0.99, [0.5, -0.25, 0.75]], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_it_is_a_weighted_sum_of_the_layer_at_each_depth(depth, depths, theta, weighted, device):
    assert_mix_matches_reference(depth, depths, theta, weighted, device)


def test_several_passes_and_a_depth_that_was_lowered(monkeypatch, device):
    monkeypatch.setattr(linear, "_STATE_BYTES", 0)
    conv, edge_index, x = trained(device), random_arcs(10, 20).to(device), values(device, 10, 35)
    conv.depth = 1
    wanted = conv.mix[0] * x + conv.mix[1:].sum() * reference(x, edge_index, depth=1)
    assert_close(*([out, *torch.autograd.grad(out.square().sum(), x)] for out in (conv(x, edge_index), wanted)))


def test_it_starts_as_the_fixed_layer(device):
    x, edge_index = torch.randn(10, 3, device=device), random_arcs(10, 20).to(device)
    assert_close(WMPConv(learn="depths").to(device)(x, edge_index), WMPConv()(x, edge_index))
    assert (WMPConv().depths, WMPConv().mix.tolist()) == ([10], [1])


def test_a_node_of_no_precision_has_no_say_at_any_depth(device):
    conv, edge_index, x = trained(device), random_arcs(10, 20).to(device), values(device, 10, 3)
    precision = (torch.arange(10, device=device) % 2).double()
    (gradient,) = torch.autograd.grad(conv(x, edge_index, precision=precision).square().sum(), x)
    assert not gradient[::2].any() and gradient[1::2].all()


@pytest.mark.parametrize("channels", [None, 3])
def test_other_shapes(channels, device):
    conv, edge_index = trained(device, channels=channels), random_arcs(10, 20).to(device)
    x, precision = values(device, 4, 10, 3), values(device, 10, 3)
    each_alone = torch.stack([conv(each, edge_index, precision=precision) for each in x])
    assert_close(conv(x, edge_index, precision=precision), each_alone)
    assert conv(x.half(), edge_index).dtype == torch.float16
    assert conv(x[:, :0], edge_index[:, :0]).shape == (4, 0, 3)
    assert conv(x[:0], edge_index).shape == (0, 10, 3)


def test_derivatives_of_every_kind(device):
    conv, edge_index = trained(device, 4), random_arcs(6, 7).to(device)

    def function(x, raw_mix):
        return functional_call(conv, {"raw_mix": raw_mix}, (x, edge_index))

    inputs = values(device, 6, 2), values(device, 4)
    assert gradcheck(function, inputs, check_forward_ad=True, nondet_tol=1e-12)
    assert gradgradcheck(function, inputs, nondet_tol=1e-12)
    assert_close(torch.func.jacrev(function, (0, 1))(*inputs), torch.autograd.functional.jacobian(function, inputs))


def test_it_learns_that_neighbours_differ():
    edge_index, y = BlockModel.planted(2000, 2, mean_degree=5, theta=-0.8).sample(seed=0)
    x = torch.eye(2)[y] + 2 * torch.randn(2000, 2)
    conv, graph = WMPConv(learn="depths"), Graph(edge_index, 2000)
    optimiser = torch.optim.Adam(conv.parameters(), 0.01)
    for _ in range(100):
        optimiser.zero_grad()
        cross_entropy(conv(x, graph)[::4], y[::4]).backward()
        optimiser.step()
    own, smoothed, learned = ((out.argmax(1) == y).float().mean() for out in (x, WMPConv()(x, graph), conv(x, graph)))
    assert conv.mix[1] < 0
    assert learned > max(own, smoothed) + 0.1


@pytest.mark.parametrize("settings", [{}, {"learn": "transition", "channels": 3}, {"learn": "depths"}], ids=str)
def test_dropout_works_only_in_training_and_keeps_the_mean(settings, device):
    plain, conv = (WMPConv(3, dropout=dropout, **settings).to(device) for dropout in (0, 0.25))
    x, edge_index = torch.randn(6, 3, device=device), random_arcs(6, 7).to(device)
    draws = conv(x.expand(1000, 6, 3), edge_index)
    assert draws.std(0).min() > 0
    assert ((draws.mean(0) - plain(x, edge_index)).abs() < 5 * draws.std(0) / 1000**0.5).all()
    assert torch.equal(conv.eval()(x, edge_index), plain(x, edge_index))


def test_dropout_zeroes_its_share_and_spares_the_learned_depth_0(device):
    x, no_edges = torch.ones(4000, 5, device=device), torch.zeros(2, 0, dtype=torch.int64, device=device)
    conv = WMPConv(1, learn="depths", dropout=0.2).to(device)
    conv.load_state_dict({"raw_mix": torch.tensor([2.0, 0.0])})  # weights 10 and 1
    found, counts = conv(x, no_edges).round(decimals=3).unique(return_counts=True)
    assert found.tolist() == pytest.approx([10, 10 + 1 / 0.8])
    assert int(counts[0]) == pytest.approx(0.2 * x.numel(), rel=0.06)

"""What the layer computes, and its gradients."""

import pytest
import torch
from layer_cases import CASES, HEAVY, Case, assert_matches_reference, random_arcs, reference
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.func import functional_call
from torch.testing import assert_close

from wmp_torch import Graph
from wmp_torch.nn import WMPConv, checks, ops
from wmp_torch.nn.passes import linear


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("backend", ["fused", "scatter"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_output_and_gradients_follow_the_equations(case, backend, device):
    assert_matches_reference(case, device, backend)


@pytest.mark.parametrize("case", [CASES[0], CASES[2]], ids=str)
def test_a_hub_that_is_summed_in_pieces(case, device):
    assert_matches_reference(case, device, nodes=301, hub=300)


@pytest.mark.parametrize("depth", range(1, 6))
def test_every_shallow_depth(depth, device):
    assert_matches_reference(Case(3, depth), device)
    assert_matches_reference(Case(3, depth, "one", 2, "node"), device)


@pytest.mark.parametrize("theta", [0.8, -0.6])
def test_on_a_tree_it_is_the_gaussian_posterior_mean(theta, device):
    """Signals of variance 1 with correlation θ along edges, each seen through noise of precision p."""
    nodes, strength = 12, 0.7
    child = torch.arange(1, nodes)
    edge_index = torch.stack([child, (torch.rand(nodes - 1) * child).long()])
    edge_index = torch.cat([edge_index, edge_index.flip(0)], dim=1)
    adjacency = torch.zeros(nodes, nodes).double().index_put(tuple(edge_index), torch.ones(()).double())
    prior = torch.eye(nodes) + (theta**2 * adjacency.sum(1).diag() - theta * adjacency) / (1 - theta**2)
    x, sureness, unit = torch.randn(nodes, 3).double(), torch.rand(nodes).double(), strength / (1 - theta**2)
    mean = torch.linalg.solve(prior + (unit * sureness).diag(), unit * sureness[:, None] * x)
    conv = WMPConv(nodes, theta=theta, strength=strength)
    assert_close(
        conv(x.to(device), edge_index.to(device), precision=sureness.to(device)).cpu(), mean * (1 + unit) / unit
    )


@pytest.mark.parametrize("backend", ["fused", "scatter"])
@pytest.mark.parametrize("case", HEAVY, ids=str)
def test_heavy_weights_do_not_amplify_rounding(case, backend, device):
    assert_matches_reference(case, device, backend)


@pytest.mark.parametrize("learn", [None, "theta"])
def test_heavy_weights_on_a_large_graph_with_few_channels(learn, device):
    edge_index, x = random_arcs(60_000, 80_000).to(device), torch.randn(60_000, 1, device=device)
    weight, conv = 100 * torch.rand(edge_index.shape[1], device=device), WMPConv(learn=learn).to(device)
    found, wanted = (
        (out := conv(leaf.requires_grad_(), edge_index, weight), *torch.autograd.grad(out.square().sum(), leaf))
        for leaf in (x.clone(), x.double())
    )
    assert_close(found, wanted, rtol=1e-3, atol=1e-3, check_dtype=False)


def test_a_learned_transition_propagates_along_its_eigenvectors(device):
    conv = WMPConv(4, theta=[-0.7, 0.1, 0.9], learn="transition").to(device, torch.float64)
    torch.nn.init.normal_(conv.rotation)
    theta, basis = torch.linalg.eigh(conv.transition.detach())
    assert theta.tolist() == pytest.approx([-0.7, 0.1, 0.9], abs=1e-6)
    x, edge_index = torch.randn(10, 3).double().to(device), random_arcs(10, 20).to(device)
    assert_close(conv(x, edge_index), reference(x @ basis, edge_index, theta=theta, depth=4) @ basis.T)


def test_fixed_weights_precisions_and_thetas(device):
    x, edge_index = torch.randn(10, 3).double().to(device), random_arcs(10, 20).to(device)
    weight, precision = torch.rand(edge_index.shape[1]).to(x), torch.rand(10).to(x)
    for theta in (0.5, [0.5, -0.25, 0.0]):
        conv = WMPConv(theta=theta).to(device)
        assert_close(conv(x, edge_index, weight, precision), reference(x, edge_index, weight, precision, theta))
        assert_close(conv(x, Graph(edge_index, 10, weight)), reference(x, edge_index, weight, theta=theta))
        assert gradcheck(
            lambda x, conv=conv: conv(x, edge_index, weight, precision), x.requires_grad_(), fast_mode=True
        )


def test_channels_that_go_in_several_passes(monkeypatch, device):
    monkeypatch.setattr(linear, "_STATE_BYTES", 0)
    assert_matches_reference(Case(34, 4, dtype=torch.float32), device)


@pytest.mark.parametrize("conv", [WMPConv(0), WMPConv(0, learn="theta"), WMPConv(theta=0)], ids=repr)
def test_no_depth_or_no_correlation_is_the_identity(conv, device):
    x = torch.randn(10, 3, device=device, requires_grad=True)
    out = conv.to(device)(x, random_arcs(10, 20).to(device))
    assert_close(out, x)
    assert_close(torch.autograd.grad(out.sum(), x)[0], torch.ones_like(x))


@pytest.fixture
def everything(device):
    """A function of every input that has a gradient, and values for them."""
    conv, edge_index = WMPConv(4, channels=2, learn="transition").to(device), random_arcs(6, 7).to(device)

    def function(x, weight, precision, raw_theta, rotation):
        return functional_call(conv, {"raw_theta": raw_theta, "rotation": rotation}, (x, edge_index, weight, precision))

    inputs = (
        torch.randn(6, 2),
        torch.rand(edge_index.shape[1]) + 0.1,
        torch.rand(6) + 0.1,
        torch.randn(2),
        torch.randn(1),
    )
    return function, tuple(each.to(device, torch.float64).requires_grad_() for each in inputs)


def test_gradcheck(everything):
    assert gradcheck(*everything, nondet_tol=1e-12)


def test_second_derivatives(everything, device):
    assert gradgradcheck(*everything, fast_mode=True, nondet_tol=1e-12)
    edge_index = random_arcs(6, 7).to(device)
    assert gradgradcheck(lambda x: WMPConv(4)(x, edge_index), everything[1][0])


def test_gradients_that_keep_their_graph_are_the_same_gradients(everything):
    function, inputs = everything
    first, second = (
        torch.autograd.grad(function(*inputs).square().sum(), inputs, create_graph=keep) for keep in (False, True)
    )
    assert_close(first, second)


def test_torch_func_and_forward_mode(everything):
    function, inputs = everything
    jacobians = torch.autograd.functional.jacobian(function, inputs)
    for transform in (torch.func.jacrev, torch.func.jacfwd):
        assert_close(transform(function, argnums=tuple(range(5)))(*inputs), jacobians)
    with forward_ad.dual_level():
        out = function(forward_ad.make_dual(inputs[0], torch.ones_like(inputs[0])), *inputs[1:])
        assert_close(forward_ad.unpack_dual(out).tangent, jacobians[0].sum((2, 3)))


def test_torch_func_on_the_default_layer_leaves_it_usable(device):
    conv, edge_index, x = WMPConv(), random_arcs(10, 20).to(device), torch.randn(4, 10, 3, device=device).double()
    found = torch.func.grad(lambda x, edge_index: conv(x, edge_index).square().sum())(x[0], edge_index)
    assert_close(found, torch.func.grad(lambda x: reference(x, edge_index).square().sum())(x[0]))
    assert_close(torch.func.jvp(lambda x: conv(x, edge_index), (x[0],), (x[1],))[1], reference(x[1], edge_index))
    assert_close(torch.vmap(conv, (0, None))(x, edge_index), conv(x, edge_index))


def test_opcheck(device):
    graph = Graph(random_arcs(10, 20).to(device), 10)
    rows, weights = (graph.rowptr, graph.col), graph.given.double()

    def values(*shape):
        return torch.rand(shape, dtype=torch.float64, device=device)

    gain, x, evidence = (values(*shape).requires_grad_() for shape in [(2, 4), (10, 3), (2, 10, 4)])
    for op, args in [
        (ops.transmissions, (*rows, weights, values(), values(10), 3)),
        (ops.carry, (*rows, values(3, 2, graph.num_arcs), values(10), values(2, 10), [1, 3], x, False)),
        (ops.carry, (*rows, values(3, 2, graph.num_arcs), values(10), values(2, 10), [1, 3], evidence, True)),
        (ops.flow, (*rows, weights.clone().requires_grad_(), gain, evidence, 4, 3, True)),
        (ops.flow_backward, (*rows, weights, values(2, 4), values(2, 3, 10, 4), values(2, 10, 4), 4, True)),
        (checks.checked_copy, (x, 1.0, "x", "at most 1")),
    ]:
        assert set(torch.library.opcheck(op, args).values()) == {"SUCCESS"}


@pytest.mark.parametrize(("learn", "channels"), [(None, 30), ("theta", 30), ("depths", 40)])
def test_nothing_of_arcs_by_channels_is_saved(learn, channels, device):
    nodes, saved = 60, []
    graph = Graph(torch.ones(nodes, nodes).nonzero().T.to(device))
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor.numel()), lambda _: None):
        WMPConv(learn=learn).to(device)(torch.randn(nodes, channels, device=device, requires_grad=True), graph)
    assert 0 < sum(saved) < graph.num_arcs * channels


@pytest.mark.parametrize(
    ("learn", "channels"), [(None, 18), ("theta", 18), ("transition", 18), ("depths", 18), ("depths", 3)]
)
def test_a_large_graph_gives_the_same_bits_twice_and_the_portable_answer(learn, channels, device):
    edge_index, x = random_arcs(9000, 36000, hub=3000).to(device), torch.randn(9000, channels, device=device)
    settings = {"learn": learn, "channels": channels if learn == "transition" else None}
    theta = torch.linspace(-0.5, 0.9, channels) if learn == "transition" else 0.9

    def results(backend, dtype):
        conv, leaf = WMPConv(6, theta=theta, backend=backend, **settings).to(device, dtype), x.to(dtype).clone()
        if conv.raw_mix is not None:
            torch.nn.init.constant_(conv.raw_mix, 0.25)
        out = conv(leaf.requires_grad_(), edge_index.clone())
        return [out, *torch.autograd.grad(out.square().sum(), [leaf, *conv.parameters()])]

    first = results("fused", torch.float32)
    assert all(map(torch.equal, first, results("fused", torch.float32)))
    for found, wanted in zip(first, results("scatter", torch.float64), strict=True):
        assert (found - wanted).norm() < 1e-4 * wanted.norm()

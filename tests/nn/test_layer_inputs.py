"""Awkward and wrong inputs to the layer."""

import gc
import weakref

import pytest
import torch
from layer_cases import random_arcs, reference
from torch.testing import assert_close

from wmp_torch import Graph
from wmp_torch.nn import WMPConv, prepare

PATH = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])


@pytest.fixture(params=[None, "theta", "depths"])
def conv(request, device):
    """The two fused routes, and several depths at once."""
    torch.manual_seed(0)
    return WMPConv(theta=0.9, learn=request.param).to(device)


def expected(x, edge_index, weight=None):
    return reference(x.double(), edge_index, weight, theta=0.9).to(x.dtype)


def test_each_call_uses_the_graph_that_it_was_given(conv, device):
    x, first, second = torch.randn(9, 3, device=device), random_arcs(9, 12, 1).to(device), random_arcs(9, 12, 2)
    for edge_index in (first, second.to(device), first):
        assert_close(conv(x, edge_index), expected(x, edge_index))
    first.copy_(second)
    assert_close(conv(x, first), expected(x, first))
    first.data[0, :5] = 8  # a write that torch does not count
    assert_close(conv(x, first), expected(x, first))
    more = torch.cat([x, x])
    assert_close(conv(more, first), expected(more, first))


def test_settings_changed_between_calls_take_effect():
    conv, x, graph = WMPConv(), torch.randn(3, 3).double(), Graph(PATH)
    conv(x, graph)
    conv.depth, conv.strength = 1, 2.0
    assert_close(conv(x, graph), reference(x, PATH, depth=1, strength=2))
    assert_close(WMPConv(1, theta=0.5, strength=2)(x, graph), reference(x, PATH, theta=0.5, depth=1, strength=2))


def test_what_is_remembered_goes_with_the_edge_index():
    edge_index = PATH.clone()
    WMPConv()(torch.randn(3, 3), edge_index)
    graph = weakref.ref(prepare._recent[edge_index].graph)
    del edge_index
    gc.collect()
    assert graph() is None
    held = [PATH.clone() for _ in range(20)]
    for edge_index in held:
        WMPConv()(torch.randn(3, 3), edge_index)
    assert len(prepare._recent) <= 4


@pytest.mark.parametrize("form", [lambda index: index, Graph], ids=["edge index", "Graph"])
def test_a_single_arc_works_one_way(form, conv, device):
    edges = form(torch.tensor([[0], [1]], device=device))
    jacobian = torch.autograd.functional.jacobian(lambda x: conv(x, edges), torch.randn(2, device=device))
    assert jacobian[0, 1] == 0 and jacobian[1, 0] > 0.1


def test_a_batch_is_the_same_as_each_graph_alone(conv, device):
    data = pytest.importorskip("torch_geometric.data")
    graphs = [data.Data(torch.randn(size, 3) + size, random_arcs(size, size, size)).to(device) for size in (4, 9, 6)]
    batch = data.Batch.from_data_list(graphs)
    assert_close(conv(batch.x, batch.edge_index), torch.cat([conv(each.x, each.edge_index) for each in graphs]))


def test_a_sampled_subgraph_that_covers_the_depth_gives_its_seeds_their_full_answer(conv, device):
    utils = pytest.importorskip("torch_geometric.utils")
    conv.depth, x, edge_index = 2, torch.randn(200, 3, device=device), random_arcs(200, 300).to(device)
    seeds = torch.arange(5, device=device)
    nodes, sampled, place, _ = utils.k_hop_subgraph(
        seeds, 2, edge_index, relabel_nodes=True, num_nodes=200, directed=True
    )
    assert len(nodes) < 100
    assert_close(conv(x[nodes], sampled)[place], conv(x, edge_index)[seeds])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_summed_in_float32(dtype, conv, device):
    leaves = torch.arange(1, 4097, device=device)
    x = torch.ones(4097, 3, dtype=dtype, device=device, requires_grad=True)
    with torch.autocast(device.type, dtype):
        out = conv(x, torch.stack([leaves, torch.zeros_like(leaves)]))
    # Each leaf sends θp / 1.3 and θ²p / 1.3.
    p = 0.3 / (1 - 0.81)
    hub = (1 + 4096 * 0.9 / 1.3) * (1 + p) / (1 + p + 4096 * 0.81 * p / 1.3)
    assert_close(out[0], torch.full_like(out[0], hub))
    out[0].sum().backward()
    assert float(x.grad[:, 0].double().sum()) == pytest.approx(hub, rel=1e-2)


@pytest.mark.parametrize("learn", ["transition", "depths"])
def test_autocast_leaves_what_is_learned_in_float32(learn, device):
    conv, x = WMPConv(theta=[0.1, 0.5], learn=learn).to(device), torch.randn(3, 2, device=device)
    for parameter in conv.parameters():
        torch.nn.init.normal_(parameter)
    with torch.autocast(device.type, torch.bfloat16):
        out = conv(x, PATH.to(device))
    assert torch.equal(out, conv(x, PATH.to(device)))


@pytest.mark.parametrize("shape", [(4, 3), (0, 3), (4, 0)])
@pytest.mark.parametrize("weighted", [False, True])
def test_no_edges(shape, weighted, conv, device):
    x = torch.randn(shape, device=device, requires_grad=True)
    weight = torch.ones(0, device=device, requires_grad=True) if weighted else None
    out = conv(x, torch.zeros(2, 0, dtype=torch.int64, device=device), weight)
    out.sum().backward()
    assert_close(out, x)
    assert_close(x.grad, torch.ones_like(x))
    assert conv.raw_theta is None or conv.raw_theta.grad is None or conv.raw_theta.grad.abs() < 1e-5
    assert all(each.grad is None or each.grad.isfinite().all() for each in conv.parameters())


def test_no_precision_anywhere_and_a_theta_pushed_to_its_end(device):
    conv, x = WMPConv(learn="theta").to(device), torch.randn(3, 3, device=device, requires_grad=True)
    torch.nn.init.constant_(conv.raw_theta, 100)
    precision = torch.zeros(3, device=device, requires_grad=True)
    out = conv(x, PATH.to(device), precision=precision)
    assert not out.any()
    assert all(each.isfinite().all() for each in torch.autograd.grad(out.sum(), [x, precision, conv.raw_theta]))


def test_an_arc_of_weight_zero_still_has_a_gradient(conv, device):
    x, weight = torch.randn(3, 3, device=device).double(), torch.tensor([0, 0, 1, 0.0], device=device).double()
    found, wanted = (
        torch.autograd.grad(function(x, PATH.to(device), weight.requires_grad_()).sum(), weight)[0].float()
        for function in (conv, expected)
    )
    assert wanted.all()
    assert_close(found, wanted)


def test_other_shapes_and_forms(conv, device):
    x, edge_index = torch.randn(2, 4, 9, 3, device=device), random_arcs(9, 12).to(device)
    weight = torch.rand(edge_index.shape[1], device=device).double()
    wanted = expected(x[1, 2], edge_index)
    assert_close(conv(x, edge_index)[1, 2], wanted)
    assert_close(conv(x[1, 2, :, 0], edge_index.int()), wanted[:, 0])
    assert_close(conv(x[1, 2].T.contiguous().T, edge_index.T.contiguous().T), wanted)
    adj_t = torch.sparse_coo_tensor(edge_index.flip(0), weight, (9, 9), check_invariants=True)
    assert_close(conv(x[1, 2], adj_t), expected(x[1, 2], edge_index, weight))
    assert_close(conv(x[1, 2], adj_t.to_sparse_csr()), expected(x[1, 2], edge_index, weight))
    assert_close(conv(x[1, 2], pytest.importorskip("torch_geometric").EdgeIndex(edge_index)), wanted)


def test_leading_axes_with_a_theta_and_a_precision_for_each_channel():
    conv, x, precision = WMPConv(theta=[0.5, -0.5]), torch.randn(3, 3, 2), torch.rand(3, 2)
    assert_close(conv(x, PATH, precision=precision), torch.stack([conv(each, PATH, precision=precision) for each in x]))


def test_a_large_output_can_be_changed_in_place(conv, device):
    x = torch.randn(70_000, 16, device=device, requires_grad=True)
    conv(x, PATH.to(device)).relu_().sum().backward()
    assert_close(x.grad[3:], (x[3:] > 0).float())


def test_training_after_inference_mode(conv, device):
    x, edge_index = torch.randn(3, 3, device=device, requires_grad=True), PATH.to(device).clone()
    weight = torch.ones(4, device=device, requires_grad=True)
    for given in (None, weight):
        with torch.inference_mode():
            before = conv(x, edge_index, given)
            assert_close(conv(x, edge_index.clone(), given), before)
        out = conv(x, edge_index, given)
        out.sum().backward()
        assert_close(out, before)


X = torch.ones(3, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: WMPConv(-1), "depth must not be negative"),
        (lambda: WMPConv(theta=1), "theta must lie between"),
        (lambda: WMPConv(theta=[0, torch.nan]), "theta must lie between"),
        (lambda: WMPConv(theta=[0, 0], channels=3), "one for each channel"),
        (lambda: WMPConv(channels=0), "channels must be at least 1"),
        (lambda: WMPConv(strength=0), "strength must be positive"),
        (lambda: WMPConv(dropout=1), "dropout must be at least 0 and below 1"),
        (lambda: WMPConv(0, learn="depths"), "needs a depth of 1 or more"),
        (lambda: WMPConv(learn=True), "learn must be one of"),
        (lambda: WMPConv(learn="transition"), "pass channels="),
        (lambda: WMPConv(backend="gpu"), "backend must be one of"),
        (lambda: WMPConv(channels=3)(X, PATH), "has 3 channels"),
        (lambda: WMPConv()(X.long(), PATH), "floating-point"),
        (lambda: WMPConv()(X, PATH.tolist()), "got list"),
        (lambda: WMPConv()(X, PATH.T), "transpose"),
        (lambda: WMPConv()(X, PATH.float()), "must hold integers"),
        (lambda: WMPConv()(X, PATH * 10**12), "outside the range 0 to 2"),
        (lambda: WMPConv()(X, PATH - 1), "node id -1"),
        (lambda: WMPConv()(X, PATH.to("meta")), "is on meta and x on cpu"),
        (lambda: WMPConv()(X, torch.eye(4).to_sparse()), r"must have shape \[3, 3\]"),
        (lambda: WMPConv()(X, Graph(PATH, 4)), "x has 3 nodes and the Graph 4"),
        (lambda: WMPConv()(X, Graph(PATH), torch.ones(4)), "lost the order"),
        (lambda: WMPConv()(X, PATH, torch.ones(3)), r"shape \[4\], one for each arc"),
        (lambda: WMPConv()(X, PATH, torch.tensor([1, 1, -1, 1])), r"edge_weight\[2\] is -1"),
        (lambda: WMPConv()(X, PATH, torch.tensor([1, torch.nan, 1, 1])), r"edge_weight\[1\] is nan"),
        (lambda: WMPConv()(X, PATH, precision=torch.tensor([1, 1, torch.inf])), r"precision\[2\] is inf"),
        (lambda: WMPConv()(X, PATH, torch.tensor([1, 1, 1, 1e9])), r"edge_weight\[3\] is 1e\+09.* between 0 and 10000"),
        (lambda: WMPConv()(X, Graph(PATH, 3, [1, 1, 1, 1e9])), "between 0 and 10000"),
        (lambda: torch.jit.trace(WMPConv(), (X, PATH)), "would fix the graph"),
        (lambda: WMPConv()(X, PATH, precision=torch.ones(2)), r"shape \[3\] or \[3, 1\] or \[3, 2\], got \[2\]"),
        (lambda: WMPConv(channels=2, learn="transition")(X, PATH, precision=X), r"shape \[3\] or \[3, 1\], got"),
    ],
)
def test_wrong_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()

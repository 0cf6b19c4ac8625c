"""The layer among torch's other machinery."""

import copy
import gc
import io
import math
import multiprocessing

import pytest
import torch
from layer_cases import random_arcs
from torch import distributed
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from torch.utils.data import DataLoader

from wmp_torch import Graph
from wmp_torch.nn import WMPConv

SETTINGS = [{}, {"learn": "theta"}, {"theta": [0.5, -0.5, 0.1], "learn": "transition"}, {"learn": "depths"}]
needs_fork = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")


def results(conv, function, *args, **named):
    """The output, and the gradients of everything that has one."""
    leaves = [each for each in (*args, *named.values(), *conv.parameters()) if getattr(each, "requires_grad", False)]
    out = function(*args, **named)
    return [out, *torch.autograd.grad(out.square().sum(), leaves)]


@pytest.mark.parametrize(
    ("settings", "shapes"),
    [
        ({}, {}),
        ({"theta": [0.1, 0.2]}, {}),
        ({"learn": "theta"}, {"raw_theta": ()}),
        ({"learn": "theta", "channels": 4}, {"raw_theta": (4,)}),
        ({"learn": "transition", "channels": 4}, {"raw_theta": (4,), "rotation": (6,)}),
        ({"learn": "depths", "dropout": 0.5}, {"raw_mix": (4,)}),
        ({"learn": "depths", "depth": 2, "theta": [0.1, 0.2]}, {"raw_mix": (3, 2)}),
    ],
)
def test_the_stored_format_holds_only_what_is_learned(settings, shapes):
    conv = WMPConv(**settings)
    conv(torch.ones(5, conv.channels or 1), random_arcs(5, 5))
    assert {name: tuple(value.shape) for name, value in conv.state_dict().items()} == shapes


def test_the_stored_format_keeps_its_meaning():
    """Checkpoints that people have saved depend on these values."""
    conv = WMPConv(channels=3, learn="transition")
    conv.load_state_dict({"raw_theta": torch.tensor([1.0, -0.5, 0.0]), "rotation": torch.tensor([0.0, 0.5, 0.0])})
    theta = torch.tensor([0.999 * math.tanh(1), 0.999 * math.tanh(-0.5), 0])
    basis = torch.tensor([[0.6, 0, -0.8], [0, 1, 0], [0.8, 0, 0.6]])
    assert_close(conv.theta, theta)
    assert_close(conv.transition, basis @ theta.diag() @ basis.T)

    conv = WMPConv(learn="depths")
    conv.load_state_dict({"raw_mix": torch.tensor([0.5, -0.25, 0.0, 0.5])})
    assert dict(zip(conv.depths, conv.mix.tolist(), strict=True)) == {0: 2.5, 1: -1.25, 2: 0, 10: 3.5}


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_copies_checkpoints_and_reset(settings, device):
    conv, x, edge_index = (
        WMPConv(**settings).to(device),
        torch.randn(9, 3, device=device),
        random_arcs(9, 12).to(device),
    )
    fresh = conv(x, edge_index)
    for parameter in conv.parameters():
        torch.nn.init.normal_(parameter)
    trained, file, loaded = conv(x, edge_index), io.BytesIO(), WMPConv(**settings).to(device)
    torch.save(conv, file)
    loaded.load_state_dict(conv.state_dict())
    copies = [copy.deepcopy(conv), torch.load(io.BytesIO(file.getvalue()), weights_only=False), loaded]
    conv.reset_parameters()
    assert torch.equal(conv(x, edge_index), fresh)
    assert all(torch.equal(each(x, edge_index), trained) for each in copies)


@pytest.mark.parametrize("learn", [None, "transition", "depths"])
def test_built_on_the_meta_device(learn):
    with torch.device("meta"):
        conv = WMPConv(theta=[0.5, -0.25], learn=learn)
    conv.to_empty(device="cpu").reset_parameters()
    assert_close(conv.transition, torch.tensor([[0.5, 0], [0, -0.25]]))


@pytest.fixture
def compiler():
    torch.compiler.reset()
    yield torch.compile
    torch.compiler.reset()


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_compiled_whole_then_on_a_graph_of_another_size(settings, compiler, device):
    conv = WMPConv(4, **settings).to(device)
    compiled = compiler(conv, fullgraph=True, backend="aot_eager")
    for nodes in (9, 14, 23):
        graph, x = Graph(random_arcs(nodes, 2 * nodes).to(device), nodes), torch.randn(nodes, 3, device=device)
        precision = torch.rand(nodes, device=device, requires_grad=True) if settings else None
        args = (x.requires_grad_(), graph, None, precision)
        assert_close(results(conv, compiled, *args), results(conv, conv, *args))
    if settings:
        with pytest.raises(ValueError, match=r"precision\[0\] is -"):
            compiled(x, graph, None, -precision)


@pytest.mark.parametrize("learn", [None, "theta", "depths"])
def test_compiled_by_inductor(learn, compiler, device):
    conv, x = WMPConv(4, theta=0.9, learn=learn).to(device), torch.randn(9, 3, device=device, requires_grad=True)
    graph = Graph(random_arcs(9, 18).to(device), 9)
    assert_close(results(conv, compiler(conv, fullgraph=True), x, graph), results(conv, conv, x, graph))


def test_compiled_on_an_edge_index(compiler, device):
    conv = WMPConv(4)
    compiled = compiler(conv, backend="aot_eager")
    for nodes in (9, 14):
        edge_index, x = random_arcs(nodes, nodes).to(device), torch.randn(nodes, 3, device=device, requires_grad=True)
        args = (x, edge_index, torch.rand(edge_index.shape[1], device=device, requires_grad=True))
        assert_close(results(conv, compiled, *args), results(conv, conv, *args))


@pytest.mark.cuda
@pytest.mark.parametrize("learn", [None, "theta", "depths"])
def test_recorded_as_a_cuda_graph(learn):
    conv, graph = WMPConv(theta=0.9, learn=learn).cuda(), Graph(random_arcs(301, 600, hub=300).cuda(), 301)
    sample, x = (torch.randn(301, 3, device="cuda", requires_grad=True) for _ in range(2))

    class OnGraph(torch.nn.Module):
        def forward(self, x):
            return self.conv(x, graph)

    model = OnGraph()
    model.conv = copy.deepcopy(conv)
    recorded = torch.cuda.make_graphed_callables(model, (sample,))
    assert_close(results(model, recorded, x), results(conv, conv, x, graph))


def smooth(seeds):
    x = torch.randn(20_000, 3, generator=torch.Generator().manual_seed(seeds[0]))
    return WMPConv(3)(x, random_arcs(20_000, 80_000, seeds[0]))


@needs_fork
def test_inside_forked_workers_after_the_parent_has_used_its_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        wanted = [smooth([seed]) for seed in range(2)]
        loader = DataLoader(range(2), num_workers=2, collate_fn=smooth, multiprocessing_context="fork", timeout=300)
        assert_close(list(loader), wanted)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)


def train_on_one_rank(rank, folder):
    distributed.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    conv = WMPConv(4, **SETTINGS[2])
    model = DistributedDataParallel(conv)
    for _ in range(2):
        model.zero_grad()
        model(*batch_of(rank)).square().sum().backward()
    torch.save([parameter.grad for parameter in conv.parameters()], f"{folder}/{rank}.pt")
    # If the wrapper outlives the group, it joins Gloo's threads with the GIL held, and they may be waiting for it.
    del model
    gc.collect()
    distributed.barrier()
    distributed.destroy_process_group()


def batch_of(rank):
    """The second rank's graph has no edges."""
    edge_index = random_arcs(9, 12)[:, : 0 if rank else None]
    return torch.randn(9, 3, generator=torch.Generator().manual_seed(rank)), Graph(edge_index, 9)


def test_distributed_data_parallel_averages_the_gradients(tmp_path):
    conv = WMPConv(4, **SETTINGS[2])
    loss = sum(conv(*batch_of(rank)).square().sum() for rank in range(2)) / 2
    wanted = list(torch.autograd.grad(loss, list(conv.parameters())))
    torch.multiprocessing.spawn(train_on_one_rank, (str(tmp_path),), nprocs=2)
    for rank in range(2):
        assert_close(torch.load(tmp_path / f"{rank}.pt"), wanted)

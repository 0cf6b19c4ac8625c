"""Every entry point on simulated devices gives the CPU's answer, on the device that was asked for."""

import os
import sys
from pathlib import Path

import networkx as nx
import pytest
import torch
from jobs import EDGES, JOBS, LABELS, MODEL, NODE, RING, WEIGHT, X, Y
from simulated_cuda import simulated_cuda

import wmp_torch as wmp
from wmp_torch.engine.backends import choice
from wmp_torch.fit import cross_validation
from wmp_torch.native import memory

DEVICE = torch.device("cuda", 1)


@pytest.mark.parametrize("name", JOBS)
def test_the_answer_is_the_cpu_s(name, monkeypatch):
    # A report's audit fits once for each fold, and simulated fits are slow.
    monkeypatch.setattr(cross_validation, "_FOLDS", 2)
    expected = JOBS[name]("cpu")
    with simulated_cuda():
        found = JOBS[name](DEVICE)
        assert found.device == DEVICE
        found = found.cpu()
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + torch.ones(3),
        lambda x: x + torch.ones(3, device="cuda:0"),
        lambda x: x.numpy(),
        lambda x: torch.ones(3)[x.long()],
        lambda x: x.long() @ x.long(),
    ],
)
def test_the_simulation_refuses_what_cuda_does(fault):
    with simulated_cuda(), pytest.raises((RuntimeError, TypeError)):
        fault(torch.ones(3, device=DEVICE))


@pytest.mark.parametrize("learn", [None, "theta", "transition", "depths"])
def test_the_layer(learn, monkeypatch):
    """Its fused passes are operators that the simulation cannot enter, and Triton's interpreter covers those."""

    def run(device):
        conv, x = wmp.nn.WMPConv(3, theta=0.7, channels=8, learn=learn), X.to(device).requires_grad_()
        state = {name: value.detach().to(device) for name, value in conv.named_parameters()}
        out = torch.func.functional_call(conv, state, (x, EDGES.to(device), WEIGHT.to(device)))
        assert out.device == device
        return out.detach().cpu()

    expected = run(torch.device("cpu"))
    with simulated_cuda(obstacle="no compiler"):
        found = run(DEVICE)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_two_ranks(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "distributed")
    from cluster_launch import torchrun

    status, log = torchrun(2, __file__, tmp_path)
    assert status == 0, log[-4000:]
    found = torch.cat([torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1)])
    torch.testing.assert_close(found, wmp.classify(EDGES, LABELS, x=X, edge_weight=WEIGHT).proba, atol=2e-3, rtol=0)


def cost(graph, labels, **options):
    """Waits and operations of a call on a prepared graph."""
    with simulated_cuda() as machine:
        graph, labels = wmp.Graph(graph, len(labels), device=DEVICE), labels.to(DEVICE)
        for _ in range(2):
            machine.waits.clear()
            machine.operations.clear()
            wmp.classify(graph, labels, **options)
    return machine.waits.total(), machine.operations.total()


def test_waits_and_operations_do_not_grow():
    model = wmp.BlockModel.planted(20_000, 4, 8, 0.6)
    edges, y = model.sample(seed=0)
    labels = torch.where(torch.arange(20_000) % 50 == 0, y, -1)
    for (waits, operations), most in [
        (cost(edges, labels, model=model, depth=8), (7, 110)),
        (cost(edges, labels), (45, 630)),
        (cost(RING, torch.where(NODE % 200 == 0, Y, -1), model=MODEL), (70, 1000)),
    ]:
        assert waits <= most[0] and operations <= most[1], (waits, operations)


@pytest.mark.parametrize(
    ("step", "options"),
    [(50, {}), (5, {}), (50, {"num_classes": 5})],
    ids=["few", "shared neighbours", "absent classes"],
)
def test_a_graph_with_hubs_waits_four_times(step, options):
    network = nx.powerlaw_cluster_graph(5000, 5, 0.5, seed=0)
    nodes = torch.arange(5000)
    labels = torch.where(nodes % step == 0, nodes % 3, -1)
    waits, operations = cost(torch.tensor(list(network.edges)).T, labels, **options)
    assert waits <= 4 and operations <= 200, (waits, operations)


@pytest.mark.parametrize("options", [{}, {"model": MODEL}])
def test_no_step_waits_for_the_device(options):
    assert cost(EDGES, LABELS, depth=4, **options)[0] == cost(EDGES, LABELS, depth=9, **options)[0]


def test_without_kernels_the_portable_step_is_taken_and_named():
    with simulated_cuda(obstacle="there is no C compiler"):
        result = wmp.classify(EDGES.to(DEVICE), LABELS)
        assert "portable step was taken, as there is no C compiler" in str(result)
        assert (result.pred.cpu() == Y).float().mean() > 0.95


@pytest.mark.parametrize("capability, cause", [((6, 1), "6.1 is too old"), ((9, 0), "Triton cannot build")])
def test_what_stops_triton_is_found_out(capability, cause, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setitem(sys.modules, "wmp_torch.engine.backends.cuda.launches", None)
    monkeypatch.setattr(choice, "obstacle_to_kernels", choice.obstacle_to_kernels.__wrapped__)
    assert choice.choose.__wrapped__("auto", DEVICE).__name__.endswith("portable")
    with pytest.raises(ValueError, match=cause):
        choice.choose.__wrapped__("fused", DEVICE)


def test_an_allocator_without_statistics(monkeypatch):
    def refuse(device):
        raise RuntimeError("CUDAPluggableAllocator does not yet support getDeviceStats")

    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1 << 20, 8 << 30))
    monkeypatch.setattr(torch.cuda, "get_per_process_memory_fraction", lambda index: 1.0)
    monkeypatch.setattr(torch.cuda, "memory_stats_as_nested_dict", refuse)
    assert memory.available(DEVICE) == 8 << 30


if __name__ == "__main__":
    rank = int(os.environ["RANK"])
    torch.distributed.init_process_group("gloo")
    with simulated_cuda():
        mine = slice(rank, None, 2)
        evidence = {"x_nodes": NODE[mine], "x": X[mine], "edge_weight": WEIGHT[mine]}
        result = wmp.distributed.classify(
            EDGES[:, mine], NODE[mine], LABELS[mine], num_nodes=600, device=f"cuda:{rank}", **evidence
        )
        assert result.proba.device == torch.device("cuda", rank)
        proba = result.proba.cpu()
    torch.save(proba, Path(sys.argv[1], f"{rank}.pt"))
    torch.distributed.destroy_process_group()

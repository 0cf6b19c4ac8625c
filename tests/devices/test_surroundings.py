"""Global settings, forks and limits on memory."""

import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from jobs import EDGES, JOBS, WEIGHT, X
from torch.utils._python_dispatch import TorchDispatchMode

import wmp_torch as wmp
from wmp_torch.engine import budget
from wmp_torch.native import memory


def layer(device):
    x = X.clone().requires_grad_()
    out = wmp.nn.WMPConv(3)(x, EDGES.clone(), WEIGHT) + wmp.nn.WMPConv(3)(
        x, EDGES.clone(), WEIGHT.clone().requires_grad_()
    )
    return torch.cat([out.detach(), *torch.autograd.grad(out.square().sum(), x)])


def paper(device):
    model = wmp.BlockModel.planted(200, 2, 5, 0.8)
    edges, y = model.sample(seed=1)
    return wmp.paper.belief_propagation(edges, wmp.paper.noisy_labels(y, 0.5, 2), model, 3, delta=0.5)


def state():
    matmul = torch.backends.cuda.matmul.fp32_precision, torch.get_float32_matmul_precision()
    return torch.get_default_device(), torch.get_default_dtype(), matmul, np.geterr(), torch.get_num_threads()


@contextmanager
def unusual_settings():
    torch.set_default_device("meta")
    torch.set_default_dtype(torch.float64)
    torch.set_float32_matmul_precision("medium")
    torch.use_deterministic_algorithms(True)
    try:
        with np.errstate(all="raise"):
            yield
    finally:
        torch.set_default_device(None)
        torch.set_default_dtype(torch.float32)
        torch.set_float32_matmul_precision("highest")
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("job", [*JOBS.values(), layer, paper], ids=[*JOBS, "layer", "paper"])
def test_global_settings_change_nothing_and_are_not_changed(job):
    expected, draws = job("cpu"), torch.get_rng_state()
    with unusual_settings():
        before, found = state(), job("cpu")
        assert state() == before
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-5)
    assert torch.equal(draws, torch.get_rng_state())


def test_no_product_is_taken_in_reduced_precision():
    seen = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, _, args=(), named=None):
            if "mm" in operator.__name__:
                seen.add(torch.backends.cuda.matmul.allow_tf32)
            return operator(*args, **named or {})

    with unusual_settings(), Watch():
        JOBS["features"]("cpu")
    assert seen == {False}


FORKING = """
import multiprocessing, sys, torch
torch.set_num_threads(3)

def job():
    import wmp_torch as wmp
    edges, y = wmp.BlockModel.planted(20_000, 4, 10, 0.6).sample(seed=0)
    result = wmp.classify(edges, y, torch.arange(0, 20_000, 50))
    wmp.rank(result.graph, [1, 2, 3])
    assert torch.get_num_threads() == 3
    return (result.pred.numpy() == y.numpy()).mean()

{}
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(job).get(200) > 0.85
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork, and Linux's mark on a forked process")
@pytest.mark.parametrize("before", ["job()", "torch.ones(1 << 22).exp()"])
def test_a_forked_child_works_whatever_its_parent_did(before):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("NUM_THREADS")}
    run = subprocess.run(
        [sys.executable, "-c", FORKING.format(before)], env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    "line, files",
    [
        ("0::/job/step", {"job/memory.max": 1000, "job/memory.current": 900, "job/step/memory.max": "max"}),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": 1000, "memory/job/memory.usage_in_bytes": 900}),
    ],
)
def test_other_processes_in_the_cgroup_count_and_its_file_cache_does_not(tmp_path, line, files):
    for name, value in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
        (tmp_path / name).with_name("memory.stat").write_text("anon 650\ninactive_file 200\nactive_file 50\n")
    (tmp_path / "cgroup").write_text(line + "\n")
    assert list(memory._cgroup_room(tmp_path / "cgroup", tmp_path)) == [350]


def test_the_portable_step_keeps_to_the_budget():
    model = wmp.BlockModel.planted(40_000, 8, 25, 0.6)
    edges, y = model.sample(seed=0)
    graph, largest = wmp.Graph(edges, len(y)), []

    assert graph.components

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, _, args=(), named=None):
            out = operator(*args, **named or {})
            if (
                isinstance(out, torch.Tensor)
                and not operator.is_view
                and not operator.__name__.startswith(("empty", "lift"))
            ):
                largest.append(out.nbytes)
            return out

    with Watch():
        wmp.classify(graph, y, torch.arange(0, len(y), 50), model=model, depth=6, backend="scatter")
    # Beside the two arrays of slots that the budget counts, nothing is as large as a tenth of it.
    assert max(largest) < budget.needs(len(y), graph.num_arcs, 32, 6)[0] / 10

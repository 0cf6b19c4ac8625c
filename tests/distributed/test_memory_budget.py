"""One device with little memory: a job drops its arc state, or is refused before any work."""

import re
import subprocess
import sys

import pytest
import torch

import wmp_torch as wmp
from wmp_torch.engine import budget
from wmp_torch.engine.backends.fused import FusedStep
from wmp_torch.graph import merge
from wmp_torch.inputs import checked
from wmp_torch.native import memory

# Its arc state is 2 × 1.2 million × 256 bytes, and a table of its nodes is 5 MB.
MODEL = wmp.BlockModel.planted(20_000, 47, 60, 0.3)


@pytest.fixture(scope="module")
def job():
    edge_index, y = MODEL.sample(seed=0)
    return edge_index, y.masked_fill(torch.arange(len(y)) % 20 > 0, -1)


@pytest.mark.parametrize("model", [MODEL, None], ids=["given", "fitted"])
def test_a_job_that_does_not_fit_replays_and_gives_the_same_answer(job, device, model, monkeypatch):
    replays, set_up = [], FusedStep.__init__
    monkeypatch.setattr(FusedStep, "__init__", lambda step, *args: set_up(step, *args) or replays.append(step.replay))
    monkeypatch.setattr(memory, "available", lambda device: 10**11)
    roomy = wmp.classify(*job, model=model, depth=4, device=device)
    assert not any(replays)
    monkeypatch.setattr(memory, "available", lambda device: 3 * 10**8)
    tight = wmp.classify(*job, model=model, depth=4, device=device)
    assert any(replays)
    torch.testing.assert_close(tight.proba, roomy.proba, atol=1e-5, rtol=0)


@pytest.mark.parametrize("options", [{"model": MODEL, "depth": 8}, {}], ids=["given", "fitted"])
def test_a_job_that_cannot_fit_is_refused_before_its_graph_is_built(job, options, monkeypatch):
    monkeypatch.setattr(memory, "available", lambda device: 2 * 10**7)
    monkeypatch.setattr(checked.Graph, "__init__", lambda *args, **options: pytest.fail("the graph was built"))
    with pytest.raises(MemoryError, match=r"needs 0\.\d+ GB .* wmp\.distributed\.classify"):
        wmp.classify(*job, **options)


@pytest.mark.parametrize("options", [{"model": MODEL, "depth": 4}, {"depth": 4}], ids=["given", "fitted"])
def test_the_early_refusal_states_what_the_steps_will_ask_for(job, options, monkeypatch):
    asked = []
    monkeypatch.setattr(budget, "must_replay", lambda *needs: asked.append(min(needs[:2])) or True)
    wmp.classify(*job, **options)
    assert 0.8 < asked[0] / max(asked[2:]) < 1.25


def test_features_that_cannot_fit_are_refused(job, monkeypatch):
    monkeypatch.setattr(memory, "available", lambda device: 10**8)
    with pytest.raises(MemoryError, match="these features need"):
        wmp.classify(*job, x=torch.zeros(20_000, 200))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("rows", [range(5000), range(1200, 3100), range(4990, 5000)], ids=str)
def test_a_sort_that_does_not_fit_goes_in_pieces(device, rows, weighted, monkeypatch):
    draws = torch.Generator().manual_seed(0)
    index = (torch.rand(2, 50_000, generator=draws) ** 3 * 4000).int()
    weight = torch.randint(4, (50_000,), generator=draws).float() if weighted else None
    expected = merge.merge_cpu.merge(*index, weight, 5000, rows)
    monkeypatch.setattr(merge, "_FEW_ARCS", 0)
    monkeypatch.setattr(memory, "available", lambda device: 2_000_000)
    pieces = merge.merge_in_pieces(*index.to(device), weight.to(device) if weighted else None, 5000, rows)
    for ours, theirs in zip(pieces, expected, strict=True):
        assert torch.equal(torch.as_tensor(ours).cpu(), torch.as_tensor(theirs))


@pytest.mark.cuda
def test_a_gpu_with_little_room_gives_the_same_answer():
    model = wmp.BlockModel.planted(400_000, 8, 50, 0.3)
    edge_index, y = model.sample(device="cuda")
    job = {"graph": edge_index, "labels": y, "mask": torch.arange(0, len(y), 50), "model": model, "depth": 6}
    expected = wmp.classify(**job).proba
    torch.cuda.empty_cache()
    # One sort of its arcs would take 2 GB, and their state 1.3 GB.
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 9e8) / torch.cuda.mem_get_info()[1])
    try:
        tight = wmp.classify(**job).proba
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    torch.testing.assert_close(tight, expected, atol=1e-5, rtol=0)


LIMITED = """
import resource, psutil, torch, wmp_torch as wmp

def classify(nodes, room=None):
    model = wmp.BlockModel.planted(nodes, 47, 50, 0.4)
    edge_index, y = model.sample()
    if room:
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + room, -1))
    result = wmp.classify(edge_index, y, torch.arange(0, nodes, 20), model=model, depth=5)
    print("right:", float((result.pred == y).float().mean()))

torch.set_num_threads(1)
classify(3000)
classify(60_000, room=400_000_000)  # the arc state alone is 1.5 GB
classify(60_000, room=100_000_000)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on address space")
def test_under_a_real_limit_a_job_replays_and_a_larger_need_is_refused():
    ended = subprocess.run([sys.executable, "-c", LIMITED], capture_output=True, text=True)
    assert [float(share) > 0.95 for share in re.findall(r"right: (.*)", ended.stdout)] == [True, True], ended.stderr
    assert re.search(r"MemoryError: this job needs 0\.1\d? GB or more at depth 5", ended.stderr)

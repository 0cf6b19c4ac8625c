"""The fused steps against the portable one, and the portable one against the resistor network."""

import multiprocessing

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from step_cases import CASES, Case, assert_matches_portable, recursion_for

from wmp_torch import Graph
from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.engine import Evidence, Recursion, backends, neighbour_sum
from wmp_torch.engine.backends import cpu, portable
from wmp_torch.engine.backends.cpu import narrow
from wmp_torch.engine.layout import Lanes
from wmp_torch.engine.readout import Readout
from wmp_torch.graph import Arcs
from wmp_torch.native import memory, openmp

BARE = {"centring": 0, "deflation": False, "saturation": False, "dtype": torch.float64}


@pytest.fixture(params=["torch", "torch-scatter"])
def scatter(request, monkeypatch):
    found = pytest.importorskip("torch_scatter").scatter_sum if request.param == "torch-scatter" else None
    monkeypatch.setattr(portable, "scatter_sum", found)


@pytest.mark.parametrize("seed", range(6))
def test_portable_step_solves_the_resistor_network(seed, scatter):
    rng = np.random.default_rng(seed)
    nodes, theta = 60, rng.uniform(0.3, 0.9) * (-1) ** seed
    parent, level = np.array([rng.integers(max(0, v - 12), v) for v in range(1, nodes)]), np.zeros(nodes, int)
    for child, above in enumerate(parent, 1):
        level[child] = level[above] + 1
    depth = int(np.median(level))
    leaves = np.flatnonzero(level == depth)
    labels = rng.integers(2, size=len(leaves))

    # A unit current enters at the root, and the leaves are grounded. An edge into level d has resistance θ^(−2d).
    conductance = sp.coo_array((theta ** (2 * level[1:]), (parent, np.arange(1, nodes))), (nodes, nodes)).toarray()
    conductance += conductance.T
    laplacian, inner = np.diag(conductance.sum(1)) - conductance, level < depth
    potential = np.linalg.solve(laplacian[inner][:, inner], np.eye(inner.sum())[0])
    flow = conductance[leaves][:, inner] @ potential

    spectrum = Spectrum.planted(torch.tensor([0.3, 0.7]), theta)
    evidence = Evidence.from_labels([spectrum], torch.tensor(leaves), torch.tensor(labels), precision=1e12)
    graph = Graph(np.stack([parent, np.arange(1, nodes)]))
    recursion = Recursion(graph, evidence, [spectrum], depth, backend="scatter", **BARE).run(depth)
    current, total = (float(values[0]) for values in recursion.read())
    assert float(Readout(recursion).energy()[0]) == pytest.approx(potential[0], rel=1e-8)
    assert current / total == pytest.approx(theta**-depth * flow @ spectrum.phi[labels, 0].numpy(), rel=1e-8)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_fused_step_matches_the_portable_one(case, device):
    assert_matches_portable(case, device, nodes=1500, depth=7)


@pytest.mark.parametrize("case", [CASES[0], CASES[2]._replace(planted=True), Case(2, True, 2, True, False)], ids=str)
def test_narrow_rows_side_by_side_match_the_portable_step(case, monkeypatch):
    monkeypatch.setattr(narrow, "MIN_SLOTS", 0)
    monkeypatch.setattr(cpu.nodes, "MIN_ROWS_ABREAST", 0)
    assert_matches_portable(case, nodes=3001, depth=7)


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
@pytest.mark.parametrize("replay", [False, True])
def test_shallow_runs_keep_enough_state(depth, replay, device):
    assert_matches_portable(CASES[0]._replace(replay=replay), device, depth=depth)


@pytest.mark.parametrize("narrow_from", [0, 10**9])
def test_heavy_weights_do_not_amplify_rounding(narrow_from, device, monkeypatch):
    """On separate edges the echo cancels exactly, so each end hears the same at every depth."""
    monkeypatch.setattr(narrow, "MIN_SLOTS", narrow_from)
    spectrum, nodes = Spectrum.planted(torch.tensor([0.3, 0.7]), 0.95), torch.arange(200, device=device)
    graph = Graph(nodes.view(-1, 2).T)
    arcs = graph.scaled_by_sender(torch.linspace(1.1, 2, 200, device=device))
    evidence = Evidence.from_labels([spectrum], nodes, nodes % 3 // 2, precision=0.5)
    recursion = Recursion(graph, evidence, [spectrum], 200, arcs=arcs, **(BARE | {"dtype": torch.float32}))
    first = recursion.run(1).sums.clone()
    torch.testing.assert_close(recursion.run(199).sums, first, atol=0, rtol=1e-4)


def test_portable_step_with_and_without_torch_scatter(scatter):
    assert_matches_portable(CASES[2])


def test_fused_step_gives_the_same_bits_on_any_number_of_threads(device, monkeypatch):
    before, sums = torch.get_num_threads(), []
    try:
        for threads, entry in ((1, None), (3, openmp.entry), (3, None)):
            monkeypatch.setattr(openmp, "entry", entry)
            torch.set_num_threads(threads)
            sums.append(recursion_for(CASES[3], device, nodes=40_000).run(5).sums)
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert torch.equal(sums[0], sums[1]) and torch.equal(sums[1], sums[2])


@pytest.mark.parametrize("backend", ["fused", "scatter"])
@pytest.mark.parametrize("columns", [1, 7, 40])
def test_neighbour_sum_is_the_sparse_product(columns, backend, device):
    upper = sp.triu(sp.random_array((300, 300), density=0.05, random_state=0), 1) > 0
    values = torch.randn(300, columns, generator=torch.Generator().manual_seed(0))
    sums = neighbour_sum(Graph(upper, device=device), values.to(device), backend)
    np.testing.assert_allclose(sums.cpu(), (upper + upper.T) @ values.numpy(), atol=1e-4)


def test_a_hub_of_a_million_keeps_its_digits(device):
    leaves = torch.arange(1, 1_000_001, device=device)
    values = torch.full((1_000_001, 2), 0.1, device=device)
    total = neighbour_sum(Graph(torch.stack([leaves, leaves * 0])), values)[0, 0]
    assert float(total) == pytest.approx(1e5, rel=1e-4)


def test_offsets_past_2_to_the_31(device):
    """Only the last row has slots, and they lie past 2³¹ floats, so the CPU never touches the rest."""
    width, first = 1024, 2**21 + 1
    if memory.available(device) < 10e9:
        pytest.skip("needs 10 GB of address space")
    rowptr, col = torch.tensor([first, first, first + 2]), torch.zeros(first + 2, dtype=torch.int32)
    gain = torch.full((width,), 0.5, device=device)
    arcs = Arcs(rowptr.to(device), col.to(device))
    step = backends.choose("fused", device).Step(arcs, Lanes(gain, gain * 0, 16), 2, 3, replay=False)
    for _ in range(3):
        sums = step(torch.ones(2, width, device=device))
    # Each slot carries (1 − (1 − 1/2) / 2) / 2 after three steps.
    assert (sums[1] == 2 * 0.375).all()


def _reached_in_child(queue):
    torch.set_num_threads(1)
    queue.put(bool(recursion_for(CASES[0], nodes=40_000).run(3).reached()[0]))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_works_in_a_forked_worker():
    recursion_for(CASES[0], nodes=40_000).run(3)
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=_reached_in_child, args=(queue,), daemon=True)
    child.start()
    assert queue.get(timeout=300)
    child.join()

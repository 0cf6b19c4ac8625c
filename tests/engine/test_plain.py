"""The plain step and what stands on it, against dense matrices."""

import numpy as np
import pytest
import torch
from plain_cases import PLAIN_CASES, assert_matches_formula

from wmp_torch import Graph
from wmp_torch.engine.plain import diffuse, walk
from wmp_torch.engine.submatrix import Submatrix


def dense(arcs):
    matrix = torch.zeros(arcs.num_rows, arcs.num_rows)
    matrix[arcs.slot_rows().cpu(), arcs.col.cpu()] = 1 if arcs.weight_in is None else arcs.weight_in.cpu()
    return matrix


@pytest.mark.parametrize("backend", ["fused", "scatter"])
@pytest.mark.parametrize("case", PLAIN_CASES, ids=str)
def test_the_step_follows_its_formula(case, backend, device):
    assert_matches_formula(case, device, backend)


def test_a_diffusion_settles_at_the_solution_of_its_system(device):
    rng = np.random.default_rng(0)
    graph = Graph(rng.integers(60, size=(2, 150)), 60, device=device)
    own = torch.from_numpy(rng.normal(size=(60, 5))).float()
    gain = 0.7 / (graph.strength + 1)
    expected = torch.linalg.solve(torch.diag(1 / gain.cpu() - 1) - dense(graph.arcs), own)
    torch.testing.assert_close(diffuse(graph, own.to(device), gain, 50, loop=1).cpu(), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("backend", ["fused", "scatter"])
@pytest.mark.parametrize("columns", [1, 5, 32])
@pytest.mark.parametrize("loop", [0, 1])
def test_a_walk_takes_powers_of_its_matrix(columns, loop, backend, device):
    rng = np.random.default_rng(0)
    graph = Graph(rng.integers(60, size=(2, 150)), 62, rng.random(150), device=device)
    expected = torch.from_numpy(rng.normal(size=(62, columns))).float()
    gain = 1 / (graph.strength + 1)
    steps = walk(graph, expected.to(device, copy=True), gain, backend, loop)
    for _ in range(4):
        expected = gain.cpu()[:, None] * (dense(graph.arcs) @ expected + loop * expected)
        torch.testing.assert_close(next(steps).cpu(), expected)


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("loop", [0, 1])
def test_products_with_some_rows_of_a_directed_graph(whole, weighted, loop, device, monkeypatch):
    rng = np.random.default_rng(0)
    graph = Graph(
        rng.integers(40, size=(2, 90)), 42, rng.random(90) if weighted else None, directed=True, device=device
    )
    monkeypatch.setattr(Graph, "is_whole", whole)
    rows = torch.tensor([0, 3, 4, 17, 41])
    submatrix = Submatrix(graph, graph.relations[0], rows.to(device), loop, "auto")
    expected = (dense(graph.relations[0].arcs) + loop * torch.eye(42))[rows]
    for width in (32, 4):
        table = torch.from_numpy(rng.normal(size=(42, width))).float()
        torch.testing.assert_close(submatrix.times(table.to(device)).cpu(), expected @ table)
        product = submatrix.transposed_times(table[:5].to(device), torch.empty_like(table, device=device))
        torch.testing.assert_close(product.cpu(), expected.T @ table[:5])

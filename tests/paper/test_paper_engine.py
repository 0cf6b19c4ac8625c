"""On trees, the bare recursion behind `classify` is the paper's algorithm."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from wmp_torch import paper
from wmp_torch.blockmodel import BlockModel
from wmp_torch.engine import Evidence, Recursion
from wmp_torch.graph import Graph


def bare_engine(forest, labels, model, backend):
    """H/C and E* = 1/((1−θ²)C) at the roots, for each eigenvector, from exact labels at depth t only."""
    leaves = forest.node[-1][labels[forest.node[-1]] >= 0]
    evidence = Evidence.from_labels([model.spectrum], leaves, labels[leaves], precision=1e12)
    bare = {"centring": 0, "deflation": False, "saturation": False, "dtype": torch.float64, "backend": backend}
    recursion = Recursion(Graph(forest.edge_index, len(labels)), evidence, [model.spectrum], forest.depth, **bare)
    current, conductance = (part[:, 0] for part in recursion.run(forest.depth).read(forest.node[0]))
    return (current / conductance).nan_to_num(0), 1 / ((1 - model.spectrum.theta**2).to(forest.device) * conductance)


@pytest.mark.parametrize("backend", ["scatter", "fused"])
@pytest.mark.parametrize("seed", range(12))
def test_the_bare_engine_equals_the_algorithms_on_trees(seed, backend, device):
    rng = np.random.default_rng(seed)
    k, depth = 2 + seed % 3, 1 + seed % 4
    rates = rng.uniform(0.3, 1, (k, k)) + 4 * np.eye(k)[rng.permutation(k)]
    model = BlockModel(rng.integers(200, 500, k), (rates + rates.T) / 1500)
    forest, y = paper.galton_watson(model, depth, 30, seed=seed, device=device)
    if seed % 2:
        y = paper.partial_labels(y, 0.5, seed=seed)
        y[: -forest.sizes[-1]] = -1
    message, energy = bare_engine(forest, y, model, backend)
    out = paper.algorithm2(forest, y, model, w=model.spectrum.phi, delta=1)
    assert out.energy.isfinite().sum() > 10
    close = {"rtol": 1e-8, "atol": 1e-8}
    assert_close(out.message, message, **close)
    assert_close(out.energy, energy, **close)
    if k == 2:
        first = paper.algorithm1(forest, y, model, delta=1)
        assert_close(first.energy, energy[:, 0], **close)
        # Both put the class means at the same places, up to scale and origin.
        low, high = model.spectrum.phi[:, 0].tolist()
        ours = (first.message - first.mu[:, 0]) / 2
        answered = first.pred >= 0
        assert_close(ours[answered], (message[answered, 0] - low) / (high - low), **close)

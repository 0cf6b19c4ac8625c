import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from wmp_torch.blockmodel import BlockModel


def random_model(seed):
    rng = np.random.default_rng(seed)
    k = rng.integers(2, 7)
    probs = rng.random((k, k)) ** 3 / 20
    return BlockModel(rng.integers(20, 400, k), probs + probs.T)


@pytest.mark.parametrize("a, b", [(8, 2), (1.5, 8.5), (3, 3)])
def test_two_equal_classes_match_the_closed_form(a, b):
    model = BlockModel([500, 500], np.array([[a, b], [b, a]]) / 1000)
    assert model.theta == pytest.approx((a - b) / (a + b))
    assert model.snr == pytest.approx((a - b) ** 2 / (2 * (a + b)))
    assert model.mean_degrees.tolist() == pytest.approx([(a + b) / 2] * 2)


@pytest.mark.parametrize("seed", range(8))
def test_spectrum_matches_a_general_eigensolver(seed):
    model = random_model(seed)
    mean = model.probs.numpy() @ np.diag(model.sizes.numpy())
    transition = mean / mean.sum(1, keepdims=True)
    theta = sorted(np.linalg.eigvals(transition).real, key=abs)[-2]
    assert model.transition.numpy() == pytest.approx(transition)
    assert model.theta == pytest.approx(theta)
    assert model.snr == pytest.approx(np.linalg.eigvals(mean).real.max() * theta**2)
    assert_close(model.transition @ model.eigenvectors, model.eigenvectors * model.spectrum.theta)
    assert model.eigenvectors.norm(dim=0).numpy() == pytest.approx(1)


@pytest.mark.parametrize("seed", range(4))
def test_from_spectrum_recovers_the_model(seed):
    model = random_model(seed)
    again = BlockModel.from_spectrum(model.spectrum, model.sizes, float(model.shares @ model.mean_degrees))
    assert_close(again.probs, model.probs)
    assert BlockModel.from_spectrum(model.spectrum, model.sizes, 1e9).probs.max() == 1


@pytest.mark.parametrize("k, theta", [(2, 0.6), (2, -1), (3, -0.4), (7, 1), (7, 0)])
def test_planted_has_the_asked_degree_and_theta(k, theta):
    model = BlockModel.planted(1000, k, 6, theta)
    assert model.num_nodes == 1000
    assert model.mean_degrees.tolist() == pytest.approx([6] * k)
    assert model.spectrum.theta.tolist() == pytest.approx([theta] * (k - 1))
    assert model.snr == pytest.approx(6 * theta**2)


@pytest.mark.parametrize(
    "sizes, probs, theta",
    [
        ([5, 5], [[0, 0], [0, 0]], 0),
        ([5, 5], [[1, 0], [0, 1]], 1),
        ([5, 0], [[0.5, 0.1], [0.1, 0.5]], 0),
        ([5, 0, 5], [[0.3, 0.1, 0.1], [0.1, 0.3, 0.1], [0.1, 0.1, 0.3]], 0.5),
        ([5, 5, 5], [[0, 1, 0], [1, 0, 0], [0, 0, 0]], -1),
    ],
)
def test_degenerate_models_are_finite(sizes, probs, theta):
    model = BlockModel(sizes, probs)
    assert model.theta == pytest.approx(theta)
    assert math.isfinite(model.snr) and model.eigenvectors.isfinite().all()
    assert model.transition.sum(1).tolist() == pytest.approx([1] * len(sizes))
    assert model.sample()[1].bincount(minlength=len(sizes)).tolist() == sizes


GOOD = [[0.2, 0.1], [0.1, 0.2]]


@pytest.mark.parametrize(
    "sizes, probs, message",
    [
        ([0.5, 0.5], GOOD, "not shares"),
        ([5, -1], GOOD, r"sizes\[1\] is -1"),
        ([5, math.nan], GOOD, "nan"),
        ([5, math.inf], GOOD, "inf"),
        ([0, 0], GOOD, "no nodes"),
        (10, GOOD, "shape"),
        ([5, 5, 5], GOOD, r"shape \[3, 3\]"),
        ([5, 5], [[0.2, 0.1], [0.1]], "rectangular"),
        ([5, 5], [["a", "b"], ["b", "a"]], "real numbers"),
        ([5, 5], [[8, 2], [2, 8]], "divide rates"),
        ([5, 5], [[0.2, -0.1], [-0.1, 0.2]], r"probs\[0, 1\] is -0.1"),
        ([5, 5], [[math.nan, 0], [0, 0]], "nan"),
        ([5, 5], [[2e-9, 1e-9], [3e-9, 2e-9]], "symmetric"),
    ],
)
def test_bad_input_is_named(sizes, probs, message):
    with pytest.raises(ValueError, match=message):
        BlockModel(sizes, probs)


@pytest.mark.parametrize(
    "args, message", [((10, 3, 2, -0.6), "theta"), ((10, 2, 9, 0.9), "mean_degree"), ((2, 3, 1, 0.5), "num_classes")]
)
def test_impossible_planted_models_are_refused(args, message):
    with pytest.raises(ValueError, match=message):
        BlockModel.planted(*args)


def test_tensors_are_copied(device):
    probs = torch.tensor(GOOD, dtype=torch.float64, device=device)
    model = BlockModel(torch.tensor([5, 5], device=device), probs)
    probs.zero_()
    assert model.probs.tolist() == GOOD


def test_each_pair_is_drawn_independently_with_its_probability():
    model = BlockModel([3, 1, 2], [[0.9, 0.5, 0.05], [0.5, 1, 1], [0.05, 1, 0.3]])
    draws, (u, v) = 3000, np.triu_indices(6, 1)
    present = np.zeros((draws, 6, 6))
    for seed in range(draws):
        edge_index, y = (part.numpy() for part in model.sample(seed))
        np.add.at(present[seed], tuple(np.argsort(np.argsort(y, kind="stable"))[edge_index]), 1)
    assert present.max() == 1 and (present == present.swapaxes(1, 2)).all() and not present.trace(0, 1, 2).any()
    classes = np.array([0, 0, 0, 1, 2, 2])
    p = model.probs.numpy()[classes[u], classes[v]]
    tolerance = 4 * 0.5 / math.sqrt(draws)  # four standard errors at the worst p
    assert present[:, u, v].mean(0) == pytest.approx(p, abs=tolerance)
    assert np.cov(present[:, u, v].T) == pytest.approx(np.diag(p * (1 - p)), abs=tolerance / 2)


def test_a_sparse_sample_has_the_expected_blocks_and_poisson_degrees():
    model = BlockModel.planted(100_000, 200, 8, 0.5)
    edge_index, y = model.sample()
    degree = edge_index[0].bincount(minlength=model.num_nodes).double()
    assert [degree.mean(), degree.var()] == pytest.approx([8, 8], rel=0.02)
    assert (y[edge_index[0]] == y[edge_index[1]]).double().mean() == pytest.approx(0.5025, abs=0.005)
    assert (y[1:] == y[:-1]).double().mean() < 0.01


def test_the_seed_alone_fixes_the_sample(device):
    model, state = random_model(0), torch.get_rng_state()
    edge_index, y = model.sample(3, device)
    assert edge_index.device.type == y.device.type == device.type
    assert edge_index.cpu().equal(model.sample(3)[0]) and not y.cpu().equal(model.sample(4)[1])
    assert torch.get_rng_state().equal(state)


def test_a_sample_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="GB"):
        BlockModel([10**7, 10**7], GOOD).sample()

import math

import numpy as np
import pytest
import torch
from tree_oracles import MIXED

from wmp_torch import paper
from wmp_torch.blockmodel import BlockModel


def nested(inside, between):
    return BlockModel([1000] * 3, np.array([[inside, between, 1], [between, inside, 1], [1, 1, 21]]) / 3000)


def test_two_class_bounds_have_their_closed_forms():
    assert paper.two_class_bound(torch.tensor([0, 0.1, 10, math.inf])).tolist() == pytest.approx(
        [0, math.exp(-5), 0.5, 0.5]
    )
    assert paper.two_class_bound(paper.regular_energy(paper.strong_recovery_snr(1000))) == pytest.approx(1e-3)
    assert BlockModel.planted(1000, 2, 20, -0.5).error_bound() == pytest.approx(math.exp(-2))
    assert BlockModel.planted(1000, 2, 3, 0.5).error_bound() == 0.5


@pytest.mark.parametrize("degree, above", [(3.9, False), (4, False), (4.1, True)])
def test_the_threshold_is_at_snr_one(degree, above):
    model = BlockModel.planted(900, 3, degree, 0.5)
    assert model.above_threshold == above
    assert model.identifiable_sets() == ([[0], [1], [2]] if above else [[0, 1, 2]])
    assert model.error_floor(0.01) == pytest.approx(1 / 3 if degree < 4 else 0)


def test_sets_need_a_direction_above_the_threshold():
    assert nested(12, 9).identifiable_sets() == [[0, 1], [2]]
    assert nested(19, 2).identifiable_sets() == [[0], [1], [2]]
    assert paper.identifiable_sets(nested(19, 2).w) == [[0, 1], [2]]
    assert nested(12, 9).error_bound() == pytest.approx(math.exp(-(nested(12, 9).snr - 1) / 2))


def test_separation_is_taken_over_distinct_values():
    assert paper.separation([3, 0, 1, 1 + 1e-13, 8]) == pytest.approx(1 / 8)
    assert paper.separation([2, 2]) == 0
    assert paper.pairwise_bound(0.01, [0, 1, 4]) == pytest.approx(math.exp(-1 / 16 / 0.02))


@pytest.mark.parametrize("k", [2, 3, 7])
def test_a_repeated_theta_gets_the_best_separated_w(k):
    model = BlockModel.planted(100 * k + 1, k, 5, 0.6)
    assert paper.separation(model.w) == pytest.approx(1 / (k - 1))
    assert (model.transition @ model.w).tolist() == pytest.approx((0.6 * model.w).tolist())
    assert abs(MIXED.w @ MIXED.eigenvectors[:, 0]) == pytest.approx(1)


def test_the_floor_holds_only_for_weak_enough_labels():
    model = BlockModel.planted(1000, 2, 2, 0.5)
    edge = math.sqrt(math.expm1(0.5) / (4 + math.expm1(0.5)))
    assert [model.error_floor(delta) for delta in (edge - 1e-6, edge + 1e-6, 1)] == [0.5, 0, 0]
    assert paper.many_class_floor(2, 0.5, 5) == pytest.approx((0.4, 0.1))


@pytest.mark.parametrize("degree, theta, depth", [(2, 0.4, 6), (6, 0.85, 3)])
def test_simulated_errors_lie_between_the_floor_and_the_bound(degree, theta, depth):
    model = BlockModel.planted(1000, 2, degree, theta)
    forest, y = paper.galton_watson(model, depth, 3000)
    labels = paper.noisy_labels(y, 0.3, 2)
    best = (paper.tree_posterior(forest, labels, model, delta=0.3).argmax(1) != y[:3000]).double().mean()
    ours = (paper.algorithm1(forest, labels, model, delta=0.3).pred.clamp(min=0) != y[:3000]).double().mean()
    noise = 0.03  # three standard errors
    assert model.error_floor(0.3) - noise < best < ours + noise < model.error_bound() + 2 * noise

"""Ordinary graphs on which held-out labels, or one noisy statistic, point the wrong way."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from fit_cases import (
    accuracy,
    cliques,
    each_of,
    label_propagation,
    overstatement,
    shown,
    some,
    users_and_items,
)
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import scale

import wmp_torch as wmp

SEEDS = range(3)


def right(edge_index, y, labels, **options):
    return accuracy(wmp.classify(edge_index, labels, **options).pred[: len(y)], y, labels[: len(y)])


@pytest.mark.parametrize(("users", "items", "classes"), [(5000, 500, 2), (1500, 1500, 3), (600, 60, 2)])
@pytest.mark.parametrize("seed", SEEDS)
def test_labels_on_one_side_speak_for_the_other(users, items, classes, seed):
    edge_index, y = users_and_items(users, items, classes, seed)
    labels = some(y, users // 20, seed, torch.arange(len(y)) < users)
    result, peer = wmp.classify(edge_index, labels), label_propagation(edge_index, labels)
    assert accuracy(result.pred[users:], y[users:]) > accuracy(peer[users:], y[users:]) - 0.02
    assert result.model.theta > 0 and "one side" in str(result)


@pytest.mark.parametrize("count", [200, 2000])
@pytest.mark.parametrize("graph", [nx.grid_2d_graph(70, 70), nx.watts_strogatz_graph(4900, 8, 0.02, seed=0)])
def test_classes_that_are_noise_get_their_shares(graph, count):
    edge_index = torch.tensor(list(nx.convert_node_labels_to_integers(graph).edges)).T
    y = torch.from_numpy(np.random.default_rng(0).random(4900) < 0.2).long()
    labels = some(y, count)
    result = wmp.classify(edge_index, labels)
    assert accuracy(result.pred, y, labels) > 0.78
    assert abs(overstatement(result, y, labels)) < 0.06
    assert not result.heldout.signal


@pytest.mark.parametrize("seed", SEEDS)
def test_one_label_in_each_clique(seed):
    rng, inside = np.random.default_rng(seed), cliques(300, 20)[0]
    edge_index = torch.cat([inside, torch.from_numpy(rng.integers(6000, size=(2, 1500)))], dim=1)
    y = torch.from_numpy(rng.integers(4, size=300).repeat(20))
    labels = each_of(y, torch.arange(6000) // 20, 1, seed)
    result = wmp.classify(edge_index, labels)
    assert accuracy(result.pred, y, labels) > 0.99
    assert "adds nothing" not in str(result) and "they lie apart" in str(result)


@pytest.mark.parametrize("seed", SEEDS)
def test_one_label_in_each_loose_community(seed):
    rng, source = np.random.default_rng(seed), np.arange(6000).repeat(5)
    own = source // 30 * 30 + rng.integers(30, size=len(source))
    target = np.where(rng.random(len(source)) < 0.85, own, rng.integers(6000, size=len(source)))
    edge_index, y = torch.from_numpy(np.stack([source, target])), torch.from_numpy(rng.integers(4, size=200).repeat(30))
    labels = each_of(y, torch.arange(6000) // 30, 1, seed)
    assert right(edge_index, y, labels) > accuracy(label_propagation(edge_index, labels), y, labels) - 0.01


@pytest.mark.parametrize(("count", "size"), [(6, 10), (30, 8), (200, 20), (2600, 20)])
def test_a_ring_of_cliques_whose_classes_alternate(count, size):
    inside, members = cliques(count, size)
    edge_index = torch.cat([inside, torch.stack([members[:, 0], members[:, -1].roll(1)])], dim=1)
    y = (torch.arange(count) % 2).repeat_interleave(size)
    for place in (0, 3):
        assert right(edge_index, y, torch.where(torch.arange(len(y)) % size == place, y, -1)) > 0.99


@pytest.mark.parametrize(("nodes", "count", "sizes"), [(80_000, 200, (399_999, 400_000)), (800_000, 500, (None,))])
def test_few_labels_on_a_large_block_model(nodes, count, sizes):
    model = wmp.BlockModel.planted(nodes, 4, 10.1, 0.45)
    edge_index, y = model.sample(seed=0)
    edges, labels = edge_index[:, : edge_index.shape[1] // 2], some(y, count)
    edges = edges[:, torch.randperm(edges.shape[1], generator=torch.Generator().manual_seed(0))]
    found = [right(edges[:, :size], y, labels) for size in sizes]
    assert min(found) > right(edges, y, labels, model=model) - 0.015 > 0.8 and np.ptp(found) < 0.005


def test_far_parts_and_new_numbers_change_nothing():
    edge_index, y = wmp.BlockModel.planted(20_000, 3, 8, 0.5).sample(seed=0)
    labels = shown(y, 0.01)
    found = [right(edge_index, y, labels)]
    clique = cliques(1, 30)[0] + len(y)
    tied = torch.cat([clique, torch.tensor([[0], [len(y)]])], dim=1)
    for extra, nodes in ((clique, 30), (tied, 30), (edge_index + len(y), len(y)), (clique[:, :0], 200_000)):
        found.append(right(torch.cat([edge_index, extra], dim=1), y, torch.cat([labels, torch.full((nodes,), -1)])))
    for seed in range(30):
        order = torch.randperm(len(y), generator=torch.Generator().manual_seed(seed))
        found.append(right(order.argsort()[edge_index], y[order], labels[order]))
    assert min(found) > 0.83 and np.ptp(found) < 0.015


@pytest.mark.parametrize("count", [20, 200])
def test_a_node_that_is_linked_to_all_others_costs_little(count):
    edge_index, y = wmp.BlockModel.planted(4000, 3, 6, 0.7).sample(seed=0)
    with_hub = torch.cat([edge_index, torch.stack([torch.zeros_like(y), torch.arange(4000)])], dim=1)
    labels = some(y, count, among=torch.arange(4000) > 0)
    assert right(with_hub, y, labels) > right(edge_index, y, labels) - 0.02 > 0.8


def test_a_weight_on_its_way_to_zero_is_on_its_way_to_no_edge():
    inside, y = wmp.BlockModel.planted(8000, 4, 6, 1).sample(seed=0)
    inside = inside[:, : inside.shape[1] // 2]
    stray = torch.from_numpy(np.random.default_rng(0).integers(8000, size=(2, 10 * inside.shape[1])))
    edge_index, labels = torch.cat([inside, stray], dim=1), shown(y, 0.01)
    for small in (1e-3, 1e-5, 1e-9, 1e-30, 0):
        weight = torch.cat([torch.ones(inside.shape[1]), torch.full((stray.shape[1],), small)])
        assert right(edge_index, y, labels, edge_weight=weight) > 0.995


@pytest.mark.parametrize("given", [False, True])
def test_useless_weights_cost_little(given):
    model = wmp.BlockModel.planted(8000, 4, 8, 0.6)
    edge_index, y = model.sample(seed=0)
    edge_index, labels, rng = edge_index[:, : edge_index.shape[1] // 2], shown(y, 0.03), np.random.default_rng(0)
    options = {"model": model, "depth": 10} if given else {}
    plain, count = right(edge_index, y, labels, **options), edge_index.shape[1]
    for weight in (rng.lognormal(0, 3, count), rng.pareto(0.7, count), rng.uniform(0, 1e8, count)):
        assert right(edge_index, y, labels, edge_weight=weight, **options) > plain - 0.02


def test_a_dense_kernel_of_digits():
    x, y = (part[:800] for part in load_digits(return_X_y=True))
    edge_index, weight = (
        torch.triu_indices(800, 800, 1),
        torch.from_numpy(np.exp(-pdist(x, "sqeuclidean") / 200)).float(),
    )
    y, gains = torch.from_numpy(y), []
    for seed in range(5):
        labels = each_of(y, y, 5, 10 * seed)
        result, peer = (
            wmp.classify(edge_index, labels, edge_weight=weight),
            label_propagation(edge_index, labels, weight),
        )
        assert accuracy(result.pred, y, labels) > 0.87 and -0.12 < overstatement(result, y, labels) < 0.08
        gains.append(accuracy(result.pred, y, labels) - accuracy(peer, y, labels))
    assert np.mean(gains) > -0.02


def nearest_neighbours(load):
    x, y = load(return_X_y=True)
    return np.stack(kneighbors_graph(x if load is load_digits else scale(x), 10).nonzero()), y


def karate():
    graph = nx.karate_club_graph()
    return np.array(graph.edges).T, np.array([club == "Officer" for _, club in graph.nodes(data="club")])


@pytest.mark.parametrize(
    ("data", "count", "least"),
    [
        (karate(), 2, 0.88),
        (nearest_neighbours(load_iris), 3, 0.8),
        (nearest_neighbours(load_wine), 3, 0.91),
        (nearest_neighbours(load_digits), 5, 0.94),
    ],
    ids=["karate", "iris", "wine", "digits"],
)
def test_small_real_graphs(data, count, least):
    edge_index, y = (torch.from_numpy(part).long() for part in data)
    draws = [each_of(y, y, count, 10 * seed) for seed in range(8)]
    ours = np.mean([right(edge_index, y, labels) for labels in draws])
    assert ours > max(least, np.mean([accuracy(label_propagation(edge_index, one), y, one) for one in draws]) - 0.015)


@pytest.fixture(scope="module")
def sampled_scores():
    """Each shape of the benchmark three times, small. Five draws of so few labels are noisy, and some cases miss."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
        import ordinary_graphs

    return [ordinary_graphs.measure(ordinary_graphs.make_case(number, 600, 40)) for number in range(1000, 1039)]


def test_a_sample_of_the_benchmark(sampled_scores):
    assert np.mean([score.passes for score in sampled_scores]) > 0.75
    assert np.mean([score.lead for score in sampled_scores]) > 3


def test_no_sampled_case_is_far_behind_label_propagation(sampled_scores):
    assert min(score.ours - score.propagation for score in sampled_scores) > -9

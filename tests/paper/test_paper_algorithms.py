import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from tree_oracles import MIXED, UNEQUAL, all_labellings, printed_algorithm2, random_tree

from wmp_torch import paper
from wmp_torch.blockmodel import BlockModel
from wmp_torch.graph import Graph

PATH = torch.tensor([[0, 1, 2], [1, 2, 3]])


@pytest.mark.parametrize("seed", range(6))
def test_algorithm2_equals_the_printed_recursion_for_each_w(seed, device):
    tree = random_tree(seed)
    labels = np.random.default_rng(seed).integers(3, size=sum(tree.sizes))
    w, thetas = MIXED.eigenvectors[:, [0, 1, 0]] * torch.tensor([1, 1, -2]), MIXED.spectrum.theta[[0, 1, 0]]
    assert thetas[0] > 0 > thetas[1]
    out = paper.algorithm2(tree.to(device), labels, MIXED, w=w, delta=0.6)
    for j, theta in enumerate(thetas.tolist()):
        message, mu, sigma2 = printed_algorithm2(tree, labels, MIXED.transition.numpy(), theta, w[:, j].numpy(), 0.6)
        assert [out.message[0, j].item(), out.sigma2[0, j].item()] == pytest.approx([message, sigma2])
        assert out.mu[0, :, j].tolist() == pytest.approx(mu)
        assert out.pred[0, j] == abs(mu - message).argmin()


@pytest.mark.parametrize(
    "algorithm, model", [(paper.algorithm1, UNEQUAL), (paper.algorithm2, UNEQUAL), (paper.algorithm2, MIXED)]
)
@pytest.mark.parametrize("grounding", [False, True])
def test_mu_is_the_exact_mean_over_all_labellings(algorithm, model, grounding):
    tree = paper.Forest.from_parents(1, [[0, 0, 0], [0, 0, 1]])
    k, delta = model.num_classes, 0.7
    classes, chance = all_labellings(tree, model.transition.numpy())
    count = len(classes)
    copies = paper.Forest.from_parents(
        count, [np.repeat(np.arange(count), 3), np.add.outer(3 * np.arange(count), [0, 0, 1]).ravel()]
    )
    shown = np.where([0, 0, 1, 1, 1, 0, 1], classes, -1) if grounding else classes
    labels = np.concatenate([part.ravel() for part in np.split(shown, [1, 4], axis=1)])
    out = algorithm(copies, labels, model, delta=delta)
    seen = out.message.numpy().reshape((k,) * 7)
    for axis in () if grounding else (4, 5, 6):
        seen = delta * seen + (1 - delta) * seen.mean(axis, keepdims=True)
    for root in range(k):
        assert (chance * seen.ravel())[classes[:, 0] == root].sum() == pytest.approx(out.mu[0, root].item())


@pytest.mark.parametrize(
    "algorithm, model, options",
    [
        (paper.algorithm1, UNEQUAL, {"delta": 0.5}),
        (paper.algorithm1, UNEQUAL, {"delta": 0.5, "flow": "uniform"}),
        (paper.algorithm1, BlockModel.planted(1000, 2, 6, -0.8), {"partial": "coin"}),
        (paper.algorithm1, UNEQUAL, {"partial": "ground"}),
        (paper.algorithm2, BlockModel.planted(999, 3, 9, 0.95), {"delta": 0.5}),
        (paper.algorithm2, BlockModel.planted(999, 3, 9, 0.95), {"partial": "ground"}),
    ],
)
def test_simulated_messages_obey_mu_sigma_and_the_bound(algorithm, model, options, device):
    forest, y = paper.galton_watson(model, 3, 1500, device=device)
    k, truth = model.num_classes, y[:1500]
    labels = paper.partial_labels(y, 0.5) if "partial" in options else paper.noisy_labels(y, 0.5, k)
    labels[:1500] = -1 if "partial" in options else 0
    out = algorithm(forest, labels, model, **options)
    score = (out.message - out.mu.gather(1, truth[:, None])[:, 0]) / out.sigma2.sqrt()
    for root in range(k):
        mine = (truth == root) & (out.pred >= 0)
        assert score[mine].mean().abs() < 4 * score[mine].std() / math.sqrt(mine.sum())
        assert score[mine].square().mean() < 1
        assert (score[mine] > 1.5).double().mean() <= paper.concentration_bound(1.5)
        assert (out.pred[mine] != root).double().mean() <= out.error_bound[mine].mean() < 1


def test_algorithm1_on_a_regular_tree_has_the_closed_form():
    tree, theta, delta = paper.regular_trees(3, 4), 0.8, 0.5
    labels = (torch.arange(121) >= 60).long()
    out = paper.algorithm1(tree, labels, theta, delta=delta)
    snr = 3 * theta**2
    sigma2 = snr**-4 + delta**2 * sum(snr**-d for d in range(1, 5))
    assert [out.message.item(), out.sigma2.item()] == pytest.approx([(61 - 20) / 81 / theta**4, sigma2])
    assert out.error_bound.item() == pytest.approx(math.exp(-((2 * delta) ** 2) / (8 * sigma2)))
    assert out.mu.tolist() == [[-delta, delta]] and out.pred.tolist() == [1]


def test_the_finite_depth_bounds_tend_to_the_theorems():
    tree, model = paper.regular_trees(4, 8), BlockModel.planted(999, 3, 4, 0.95)
    labels, energy = torch.zeros(sum(tree.sizes), dtype=torch.long), 1 / (4 * 0.95**2 - 1)
    assert paper.algorithm1(tree, labels, 0.95, delta=0.9).error_bound.item() == pytest.approx(
        paper.two_class_bound(energy).item(), rel=1e-3
    )
    # A wide tree, so that twice the bound is under 1.
    wide = paper.algorithm2(paper.regular_trees(40, 3), labels, model, delta=1)
    assert wide.error_bound.item() == pytest.approx(2 * paper.pairwise_bound(1 / 35.1, model.w).item(), rel=0.02)


def test_grounded_labels_answer_at_any_depth_and_no_flow_gives_no_answer(device):
    out = paper.algorithm1(Graph(PATH.to(device), 5), [1, -1, -1, 0, -1], 0.5, 2)
    assert out.pred.tolist() == [1, 1, 0, 0, -1]
    # Node 1 has resistance 4 to its left and 4 + 16 to its right.
    assert out.energy.tolist() == pytest.approx([0, 10 / 3, 10 / 3, 0, math.inf])
    assert out.message[1].item() == pytest.approx(2 * 5 / 6 - 4 * 1 / 6)
    assert out.error_bound[[0, 4]].tolist() == [0, 1]


def test_algorithm2_names_the_first_class_of_a_set():
    model = BlockModel([300, 300, 300], np.array([[9, 7, 0.5], [7, 9, 0.5], [0.5, 0.5, 15.5]]) / 900)
    forest, y = paper.galton_watson(model, 3, 500)
    pred = paper.algorithm2(forest, y, model, delta=1).pred
    assert 1 not in pred and ((pred == 2) == (y[:500] == 2)).double().mean() > 0.97


@pytest.mark.parametrize("kind", ["breadth_first", "non_backtracking"])
def test_a_graph_in_chunks_gives_what_its_forest_gives(kind, device):
    edge_index, y = MIXED.sample(device=device)
    graph, labels = Graph(edge_index, len(y)), paper.noisy_labels(y, 0.5, 3)
    whole = paper.algorithm2(paper.build_trees(graph, 3, y == 1, kind=kind), labels, MIXED, delta=0.5)
    chunked = paper.algorithm2(edge_index, labels, MIXED, 3, delta=0.5, roots=y == 1, kind=kind, memory=2e6)
    assert_close(vars(chunked), vars(whole))
    assert paper.algorithm2(graph, labels, MIXED, 3, delta=0.5, roots=[]).mu.shape == (0, 3)


def test_the_uniform_flow_on_non_backtracking_trees_is_amp():
    edge_index, y = UNEQUAL.sample()
    labels = paper.noisy_labels(y, 0.3, 2)
    out = paper.algorithm1(edge_index, labels, 0.5, 3, delta=0.3, flow="uniform", kind="non_backtracking")
    walks = paper.amp(edge_index, torch.ones_like(y), 3)
    assert_close(out.message * walks * 0.5**3, paper.amp(edge_index, labels, 3))


@pytest.mark.parametrize(
    "labels, options, message",
    [
        ([0, 1, 2, 0], {}, "pass their strength"),
        ([0, 1, 3, 0], {"delta": 0.5}, r"labels\[2\] is 3"),
        ([0, 1, 0.5, 0], {"delta": 0.5}, r"labels\[2\] is 0.5"),
        ([-1] * 4, {}, "no node has a label"),
        ([0, 1, 2, 0], {"delta": 2}, "delta"),
        ([0, 1, -1, 0], {"partial": "b"}, "coin"),
        ([0, 1, -1, 0], {"w": [1, 1, 1]}, "eigenvector"),
        ([0, 1, -1, 0], {"w": [1, 0, -1]}, "eigenvector"),
        ([0, 1, -1, 0], {"w": [0, 0, 0]}, "eigenvector"),
        ([0, 1, -1, 0], {"w": [1, -1]}, "shape"),
        ([0, 1, -1, 0], {"depth": None}, "pass depth"),
        ([0, 1, -1, 0], {"model": BlockModel.planted(99, 3, 4, 0)}, "theta is 0"),
    ],
)
def test_bad_input_is_named(labels, options, message):
    with pytest.raises(ValueError, match=message):
        paper.algorithm2(PATH, labels, **{"model": MIXED, "depth": 2, **options})


def test_a_depth_beyond_float64_is_refused_before_any_tree_is_built():
    with pytest.raises(OverflowError, match="lower depth"):
        paper.algorithm1(PATH, [0, -1, -1, 1], 0.5, 10**9)


def test_edge_weights_are_refused_and_not_ignored():
    with pytest.raises(ValueError, match="weights"):
        paper.amp(Graph(PATH, edge_weight=torch.tensor([1.0, 2, 3])), [0, -1, -1, 1], 1)

import networkx as nx
import numpy as np
import pytest
import torch
from tree_oracles import MIXED, UNEQUAL, all_labellings, parents_and_depths, random_tree

from wmp_torch import paper
from wmp_torch.blockmodel import BlockModel


def enumerated_posterior(tree, labels, model, delta):
    k = model.num_classes
    classes, chance = all_labellings(tree, model.transition.numpy())
    likelihood = np.where(labels < 0, 1, delta * (classes == labels) + (1 - delta) / k).prod(1)
    joint = model.shares.numpy()[classes[:, 0]] * chance * likelihood
    return np.array([np.bincount(column, joint, k) for column in classes.T]) / joint.sum()


@pytest.mark.parametrize("delta", [1, 0.4])
@pytest.mark.parametrize("seed", range(4))
def test_tree_posterior_matches_enumeration(seed, delta, device):
    tree = random_tree(seed, depth=2, width=4)
    depth = parents_and_depths(tree)[1]
    labels = np.random.default_rng(seed).integers(-1, 3, len(depth))
    for leaves_only, seen in (True, np.where(depth == 2, labels, -1)), (False, labels):
        found = paper.tree_posterior(tree.to(device), labels, MIXED, delta=delta, leaves_only=leaves_only)
        assert found[0].tolist() == pytest.approx(enumerated_posterior(tree, seen, MIXED, delta)[0])


@pytest.mark.parametrize("delta", [1, 0.4])
@pytest.mark.parametrize("seed", range(3))
def test_belief_propagation_is_exact_on_a_tree_when_the_field_vanishes(seed, delta, device):
    # The field grows with the mean degree, while messages depend on ratios of Q alone.
    model = BlockModel(UNEQUAL.sizes, UNEQUAL.probs * 1e-9)
    tree = random_tree(seed, width=4)
    labels = np.random.default_rng(seed).integers(-1, 2, sum(tree.sizes))
    found = paper.belief_propagation(tree.edge_index.to(device), labels, model, 10, delta=delta, tol=0)
    assert found.cpu().numpy() == pytest.approx(enumerated_posterior(tree, labels, model, delta), abs=1e-6)


@pytest.mark.parametrize("rates", [[[16, 2], [2, 6]], [[1, 9], [9, 2]]])
def test_belief_propagation_is_calibrated_on_its_own_model(rates, device):
    model = BlockModel([2500, 7500], np.array(rates) / 10_000)
    edge_index, y = model.sample(device=device)
    confidence, pred = paper.belief_propagation(edge_index, paper.partial_labels(y, 0.01), model).max(1)
    accuracy = (pred == y).double().mean().item()
    assert accuracy > 0.9 and confidence.mean().item() == pytest.approx(accuracy, abs=0.01)


def test_belief_propagation_survives_labels_that_the_model_forbids():
    proba = paper.belief_propagation(torch.tensor([[0, 1], [1, 2]]), [0, -1, 1, -1], BlockModel.planted(100, 2, 3, 1))
    assert proba.numpy() == pytest.approx(np.array([[1, 0], [0.5, 0.5], [0, 1], [0.5, 0.5]]))


def test_log_odds_message_is_one_step_of_exact_propagation():
    (stay0, _), (_, stay1) = UNEQUAL.transition.tolist()
    proba = enumerated_posterior(paper.regular_trees(1, 1), np.array([-1, 1]), UNEQUAL, 0.6)[0] / [0.3, 0.7]
    found = paper.log_odds_message(torch.tensor(0.8 / 0.2).log(), 2 * stay1 - 1, 2 * stay0 - 1)
    assert found.item() == pytest.approx(np.log(proba[1] / proba[0]))


@pytest.mark.parametrize("left", [0, 1])
def test_spectral_splits_a_barbell_as_its_labels_say(left, device):
    edge_index = torch.tensor(list(nx.barbell_graph(6, 0).edges), device=device).T
    signs = paper.spectral(edge_index, [left, *[-1] * 10, 1 - left, -1]).sign()
    assert signs.tolist() == [2 * left - 1] * 6 + [1 - 2 * left] * 6 + [0]


def test_the_experiment_scores_hidden_nodes_and_counts_no_answer_as_wrong(device):
    edge_index, y = UNEQUAL.sample(device=device)
    methods = {
        "oracle": lambda graph, labels: y - 0.5,
        "copy": lambda graph, labels: paper.amp(graph, labels, 0),
        "class 1": lambda graph, labels: torch.ones_like(labels),
    }
    errors = paper.experiment(edge_index, y, methods, 0.1, 3)
    assert errors["oracle"].tolist() == [0] * 3 and errors["copy"].tolist() == [100] * 3
    assert errors["class 1"].tolist() == pytest.approx([30] * 3, abs=2)
    half = {"class 1 or nothing": lambda graph, labels: y}
    assert paper.experiment(edge_index, y, half, 0.1, 1, answered_only=True)["class 1 or nothing"].tolist() == [0]

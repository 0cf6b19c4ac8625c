"""`classify` from noisy labels and class probabilities."""

import numpy as np
import pytest
import torch
from fit_cases import (
    DISASSORTATIVE,
    MIXED,
    UNEQUAL,
    accuracy,
    block_model,
    calibration_error,
    heavy_tailed,
    shown,
    villages,
)
from torch_geometric.nn import GCN

import wmp_torch as wmp
from wmp_torch import paper


def probabilities(y, classes, separation, seed=0):
    """The exact posterior of a Gaussian feature for each class, under equal shares."""
    features = separation * np.eye(classes)[y] + np.random.default_rng(seed).normal(size=(len(y), classes))
    return torch.from_numpy(separation * features).float().softmax(1)


@pytest.mark.parametrize("case", [MIXED, UNEQUAL, DISASSORTATIVE], ids=["mixed", "unequal", "disassortative"])
def test_noisy_labels_alone_come_near_belief_propagation(case, device):
    model = block_model(case, 12_000)
    edge_index, y = model.sample(seed=0)
    noisy, graph = paper.noisy_labels(y, 0.3, model.num_classes), wmp.Graph(edge_index, len(y), device=device)
    best = accuracy(paper.belief_propagation(edge_index, noisy, model, delta=0.3).argmax(1), y)
    result = wmp.classify(graph, guesses=noisy)
    assert accuracy(result.pred, y) > best - 0.02 and result.heldout is None
    assert result.delta == pytest.approx(0.3, abs=0.06)
    given = wmp.classify(graph, guesses=noisy, model=model, depth=20)
    assert accuracy(given.pred, y) > best - 0.03 and given.delta == pytest.approx(0.3, abs=0.06)


@pytest.mark.parametrize("seed", [1, 6, 9])
def test_the_strength_of_weak_noisy_labels_is_found_among_unequal_classes(seed):
    edge_index, y = block_model(UNEQUAL, 20_000).sample(seed=seed)
    result = wmp.classify(edge_index, guesses=paper.noisy_labels(y, 0.2, 2, seed=seed))
    assert result.delta == pytest.approx(0.2, abs=0.06)
    assert accuracy(result.pred, y) > 0.9


def test_weak_noisy_labels_do_not_collapse_unequal_classes():
    """Each of them leaves the larger class the likelier, and yet they disagree."""
    model = block_model(UNEQUAL)
    edge_index, y = model.sample(seed=0)
    result = wmp.classify(edge_index, guesses=paper.noisy_labels(y, 0.2, 2), delta=0.2, model=model, depth=20)
    assert accuracy(result.pred, y) > 0.89


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("given", ["nothing", "labels", "validation"])
def test_wrong_guesses_are_corrected(hard, given, device):
    edge_index, y = villages()
    guesses, node = probabilities(y, 4, 1), torch.arange(len(y))
    options = {} if given == "nothing" else {"labels": y, "mask": node % 10 == 0}
    options |= {"val_mask": node % 10 == 1} if given == "validation" else {}
    result = wmp.classify(edge_index, guesses=guesses.argmax(1) if hard else guesses, device=device, **options)
    assert accuracy(guesses.argmax(1), y) < 0.6 and accuracy(result.pred[node % 10 > 1], y[node % 10 > 1]) > 0.88


@pytest.mark.parametrize("validated", [False, True])
@pytest.mark.parametrize("hard", [False, True])
def test_guesses_that_memorised_the_labels_do_not_fool_the_fit(validated, hard):
    edge_index, y = villages()
    node = torch.arange(len(y))
    train, test = node % 5 == 0, node % 5 > 1
    guesses = torch.where(train[:, None], torch.eye(4)[y], probabilities(y, 4, 0.5))
    options = {"val_mask": node % 5 == 1} if validated else {}
    result = wmp.classify(edge_index, y, train, guesses=guesses.argmax(1) if hard else guesses, **options)
    truth = accuracy(result.pred[test], y[test])
    assert truth > 0.88 and result.heldout.accuracy < truth + 2 * result.heldout.accuracy_error
    assert calibration_error(result.proba[test], y[test]) < 0.07


@pytest.mark.parametrize("make", [villages, heavy_tailed])
def test_a_graph_network_s_guesses_are_not_counted_again_at_each_neighbour(make):
    edge_index, y = make()
    both_ways = torch.cat([edge_index, edge_index.flip(0)], dim=1)
    labels = shown(y, 0.04)
    hidden = labels < 0
    torch.manual_seed(0)
    x = torch.randn(len(y), 64) + 0.5 * torch.eye(64)[y]
    network = GCN(64, 16, 2, int(y.max()) + 1, dropout=0.5, cached=True)
    optimiser = torch.optim.Adam(network.parameters(), 0.01, weight_decay=5e-4)
    for _ in range(50):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(x, both_ways), labels, ignore_index=-1).backward()
        optimiser.step()
    guesses = network.eval()(x, both_ways).softmax(1).detach()

    result = wmp.classify(edge_index, labels, guesses=guesses)
    assert accuracy(result.pred, y, labels) > accuracy(guesses.argmax(1), y, labels) - 0.005
    assert calibration_error(result.proba[hidden], y[hidden]) < 0.08


@pytest.mark.parametrize("validated", [False, True])
def test_a_graph_without_signal_leaves_good_guesses_alone(validated):
    edge_index, y = wmp.BlockModel.planted(3000, 4, 8, 0).sample(seed=0)
    guesses, node = probabilities(y, 4, 1.5), torch.arange(len(y))
    options = {"val_mask": node % 5 == 1} if validated else {}
    result, test = wmp.classify(edge_index, y, node % 5 == 0, guesses=guesses, **options), node % 5 > 1
    assert accuracy(result.pred[test], y[test]) > accuracy(guesses.argmax(1)[test], y[test]) - 0.01
    assert calibration_error(result.proba[test], y[test]) < 0.05


@pytest.mark.parametrize("share", [0, 0.05, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_a_graph_without_signal_makes_guesses_no_bolder(share, seed):
    edge_index, y = wmp.BlockModel.planted(3000, 4, 8, 0).sample(seed=seed)
    guesses = probabilities(y, 4, 1.2, seed)
    labels = shown(y, share, seed)
    result = wmp.classify(edge_index, labels, guesses=guesses)
    assert (result.proba.amax(1) - guesses.amax(1))[labels < 0].mean() < 0.01


@pytest.mark.parametrize("hard", [False, True])
def test_random_guesses_do_not_drown_good_labels(hard):
    edge_index, y = villages()
    labels, guesses = (
        shown(y, 0.1),
        probabilities(y[torch.from_numpy(np.random.default_rng(0).permutation(len(y)))], 4, 3),
    )
    alone = accuracy(wmp.classify(edge_index, labels).pred, y, labels)
    result = wmp.classify(edge_index, labels, guesses=guesses.argmax(1) if hard else guesses)
    assert accuracy(result.pred, y, labels) > alone - 0.02


def test_a_few_guesses_reach_the_nodes_without_one():
    edge_index, y = villages()
    guesses = shown(paper.noisy_labels(y, 0.8, 4), 0.2)
    result = wmp.classify(edge_index, guesses=guesses)
    assert result.reached.all() and accuracy(result.pred, y) > 0.85


def test_timid_guesses_that_err_together_do_not_make_a_rare_class_win():
    """They drift from village to village, the classes do not, and no label is there to say so."""
    edge_index, village_class = villages(classes=2)
    rare = 0.2 + 0.04 * (village_class - 0.5)
    result = wmp.classify(edge_index, guesses=torch.stack([1 - rare, rare], dim=1))
    assert (result.pred == 0).all()

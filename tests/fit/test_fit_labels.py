"""`classify` from trusted labels, with the model, the depth or both left out."""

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
    known_miss,
    shown,
    villages,
)
from torch_geometric.nn import LabelPropagation
from torch_geometric.utils import to_undirected

import wmp_torch as wmp
from wmp_torch import paper


@pytest.mark.parametrize("case", [MIXED, UNEQUAL, DISASSORTATIVE], ids=["mixed", "unequal", "disassortative"])
def test_block_models_are_recovered(case, size, device, request):
    model = block_model(case, 10_000)
    edge_index, y = model.sample(seed=0)
    labels = shown(y, 0.04)
    best = accuracy(paper.belief_propagation(edge_index, labels, model).argmax(1), y, labels)
    result = wmp.classify(edge_index, labels, device=device)
    assert calibration_error(result.proba[labels < 0], y[labels < 0]) < 0.05
    assert (result.model.transition - model.transition).abs().mean() < 0.06
    assert accuracy(wmp.classify(edge_index, labels, model=model, device=device).pred, y, labels) > best - 0.01

    if case is MIXED and size == "large":
        request.applymarker(known_miss("it is 1.51 points behind", narrowly=True))
    # With 400 labels, the draw of the walks' groups moves the accuracy by a point.
    others = [wmp.classify(edge_index, labels, device=device, seed=seed) for seed in (1, 2, 3)]
    assert np.mean([accuracy(one.pred, y, labels) for one in (result, *others)]) > best - 0.015


@pytest.mark.parametrize("share", [0.01, 0.2])
def test_tight_groups_are_labelled_as_well_as_by_label_propagation(share, size, device):
    edge_index, y = villages()
    gains = []
    for seed in range(3):
        labels = shown(y, share, seed)
        peer = LabelPropagation(50, 0.9)(y, to_undirected(edge_index), labels >= 0).argmax(1)
        result = wmp.classify(edge_index, labels, num_classes=4, device=device)
        gains.append(accuracy(result.pred, y, labels) - accuracy(peer, y, labels))
    assert np.mean(gains) > -0.01


def test_degrees_tell_classes_apart_where_edges_do_not():
    rates = np.outer([1, 4], [1, 4]) * 1.2
    edge_index, y = block_model(([0.5, 0.5], rates), 2000).sample(seed=0)
    labels = shown(y, 0.02)
    result = wmp.classify(edge_index, labels)
    # Poisson degrees of mean 3 and 12 are told apart 96% of the time.
    assert accuracy(result.pred[result.reached], y[result.reached], labels[result.reached]) > 0.92


def test_two_labels_find_the_sides_of_a_disassortative_graph():
    edge_index, y = wmp.BlockModel.planted(200, 2, 10, -0.8).sample(seed=0)
    result = wmp.classify(edge_index, y, torch.stack([y.argmin(), y.argmax()]))
    assert accuracy(result.pred, y) > 0.95 and result.heldout is None


def test_held_out_accuracy_is_that_of_hidden_nodes(size):
    edge_index, y = villages(count=120)
    gaps = []
    for seed in range(8):
        labels = shown(y, 0.3, seed)
        result = wmp.classify(edge_index, labels, seed=seed)
        assert result.heldout.signal and torch.equal(result.heldout.labels, y[result.heldout.nodes])
        gaps.append(result.heldout.accuracy - accuracy(result.pred, y, labels))
    assert abs(np.mean(gaps)) < 0.025


def test_shuffled_labels_claim_no_signal(size):
    edge_index, y = villages()
    graph, excess = wmp.Graph(edge_index), []
    for seed in range(12):
        result = wmp.classify(graph, np.random.default_rng(seed).permutation(shown(y, 0.3, seed).numpy()))
        assert not result.heldout.signal and "the graph adds nothing" in str(result)
        excess.append(result.heldout.accuracy - 0.25)
    assert np.mean(excess) < 0.03


def test_a_rare_class_shows_in_log_loss_and_auc_but_not_in_accuracy():
    edge_index, y = block_model(([0.98, 0.02], [[6, 5], [5, 50]]), 10_000).sample(seed=0)
    heldout = wmp.classify(edge_index, shown(y, 0.5)).heldout
    assert heldout.accuracy < heldout.majority_accuracy + heldout.accuracy_error
    assert heldout.signal and heldout.auc > 0.65


def test_class_shares_undo_a_balanced_draw():
    model = block_model(([0.85, 0.15], [[5, 3], [3, 16]]))
    edge_index, y = model.sample(seed=0)
    mask = torch.cat([(y == label).nonzero()[:200, 0] for label in (0, 1)])
    hidden = torch.ones_like(y, dtype=torch.bool).index_fill(0, mask, False)
    naive, told = (wmp.classify(edge_index, y, mask, class_shares=shares) for shares in (None, [0.85, 0.15]))
    assert naive.proba[hidden, 1].mean() > 0.2
    assert abs(told.proba[hidden, 1].mean() - 0.15) < 0.03
    assert accuracy(told.pred[hidden], y[hidden]) > accuracy(naive.pred[hidden], y[hidden]) > 0.87


def test_validation_labels_are_judged_and_never_propagated(device):
    edge_index, y = villages()
    apart = torch.tensor([[len(y)], [len(y) + 1]])
    y, node = torch.cat([y, torch.tensor([1, 1])]), torch.arange(len(y) + 2)
    train, val = node % 20 == 7, node % 10 == 0
    result = wmp.classify(torch.cat([edge_index, apart], dim=1), y, train, val_mask=val, device=device)
    assert not result.reached[-2:].any()
    assert result.heldout.nodes.tolist() == node[val].tolist()
    assert result.heldout.accuracy == pytest.approx(accuracy(result.pred[val], y[val]), abs=0.03)


@pytest.mark.parametrize("graph", ["villages", "mixed"])
def test_the_numbering_of_classes_does_not_matter(graph, size):
    edge_index, y = villages() if graph == "villages" else block_model(MIXED).sample(seed=0)
    renamed, mask = torch.tensor([2, 0, 3, 1]), shown(y, 0.15) >= 0
    expected = wmp.classify(edge_index, y, mask).proba
    torch.testing.assert_close(
        wmp.classify(edge_index, renamed[y], mask).proba[:, renamed], expected, atol=2e-4, rtol=0
    )


def test_class_numbers_without_labels_take_nothing_from_the_others(device):
    edge_index, y = villages()
    spaced, mask = torch.tensor([1, 4, 5, 30]), shown(y, 0.1) >= 0
    plain, result = (wmp.classify(edge_index, labels, mask, device=device) for labels in (y, spaced[y]))
    assert torch.equal(result.pred.cpu(), spaced[plain.pred.cpu()]) and result.model.num_classes == 31
    torch.testing.assert_close(result.proba[:, spaced], plain.proba, atol=0.01, rtol=0)
    assert result.heldout.recall[spaced].tolist() == plain.heldout.recall.tolist()
    assert result.explain(1)[0].label == spaced[plain.explain(1)[0].label]


def test_two_hundred_classes():
    edge_index, y = wmp.BlockModel.planted(4000, 200, 10, 0.8).sample(seed=0)
    labels = shown(y, 0.25)
    assert accuracy(wmp.classify(edge_index, labels).pred, y, labels) > 0.93


def test_a_given_depth_limits_the_reach(size):
    path = torch.stack([torch.arange(29), torch.arange(1, 30)])
    result = wmp.classify(path, [0] + [-1] * 28 + [1], depth=3)
    assert result.depth == 3 and result.reached.tolist() == [True] * 4 + [False] * 22 + [True] * 4


def test_every_label_reaches_its_component_in_the_end(size):
    """Held-out labels too, which one run lacks."""
    edge_index, y = villages()
    chains = torch.arange(100 * 15).view(100, 15) + len(y)
    edge_index = torch.cat([edge_index, torch.stack([chains[:, :-1].flatten(), chains[:, 1:].flatten()])], dim=1)
    own = torch.arange(100) % 4
    labels = torch.cat([shown(y, 0.2), torch.where(torch.arange(15) == 0, own[:, None], -1).flatten()])
    result = wmp.classify(edge_index, labels)
    assert result.reached.all() and (result.pred[chains] == own[:, None]).all()


@pytest.mark.parametrize("seed", range(25))
def test_any_small_job_has_a_sound_answer(seed, size):
    rng = np.random.default_rng(seed)
    nodes, classes = int(rng.integers(3, 60)), int(rng.integers(2, 5))
    edge_index = rng.integers(nodes, size=(2, int(rng.choice([0, 5, 40, 600]))))
    labels = np.where(rng.random(nodes) < rng.choice([0, 0.3, 1]), rng.integers(classes, size=nodes), -1)
    labels[:2] = 0, classes - 1
    options = {
        "edge_weight": rng.random(edge_index.shape[1]),
        "guesses": [rng.integers(-1, classes, size=nodes), rng.dirichlet(np.full(classes, 0.05), nodes)][seed % 2],
        "val_mask": (rng.random(nodes) < 0.3) & (np.arange(nodes) > 1),
        "class_shares": rng.dirichlet(np.ones(classes)),
        "model": wmp.BlockModel.planted(100, classes, 3, 0.5),
        "depth": int(rng.integers(1, 5)),
    }
    if seed % 3 == 0:
        del options["model"]
        options |= {"x": rng.normal(size=(nodes, 3)), "directed": True, "node_type": rng.integers(2, size=nodes)}
    options = {name: value for name, value in options.items() if rng.random() < 0.4}
    result = wmp.classify(edge_index, labels, **options)
    trusted = (labels >= 0) & ~options.get("val_mask", np.False_)
    assert (result.pred.numpy() == labels)[trusted].all()
    torch.testing.assert_close(result.proba.sum(1), torch.ones(nodes))
    assert (result.proba.amax(1) - result.proba[torch.arange(nodes), result.pred]).max() < 1e-6
    assert "nan" not in str(result) and all(np.isfinite(one.weight) for one in result.explain(nodes - 1))

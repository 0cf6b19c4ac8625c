"""The summary and `explain`."""

import pickle
import subprocess
import sys

import networkx as nx
import pytest
import torch
from fit_cases import shown, villages

import wmp_torch as wmp
from wmp_torch.report import render_report
from wmp_torch.result import influence


def test_the_summary_says_what_was_read_and_found():
    edge_index, y = villages()
    labels = torch.cat([shown(y, 0.1), torch.full((3,), -1)])
    result = wmp.classify(edge_index, labels)
    heldout, summary = result.heldout, str(result)
    loops = int((edge_index[0] == edge_index[1]).sum())
    for fact in (
        "1,503 nodes",
        f"{loops} loops dropped",
        f"{int((labels >= 0).sum())} trusted labels; 4 classes",
        f"SNR {result.model.snr:.3g} (fitted)",
        f"{heldout.accuracy:.1%} +/- {heldout.accuracy_error:.1%}",
        f"majority class {heldout.majority_accuracy:.1%}",
        f"AUC {heldout.auc:.2f}",
        "unreached  3 nodes",
    ):
        assert fact in summary
    depths = list(heldout.accuracy_by_depth)
    assert "warning" not in summary and depths[:4] == [1, 2, 3, 4] and depths[-1] == result.depth
    assert str(pickle.loads(pickle.dumps(result))) == summary


def test_on_a_tree_the_weights_are_the_flows(device):
    """Labels 1 and 2 steps from the root send it θ/(1−θ²) and θ²/(1−θ⁴), on branches of their own."""
    theta, model = 0.6, wmp.BlockModel.planted(100, 2, 3, 0.6)
    result = wmp.classify([[0, 0, 2], [1, 2, 3]], [-1, 0, -1, 0], model=model, depth=2, device=device)
    near, far = theta / (1 - theta**2), theta**2 / (1 - theta**4)
    assert [(one.node, one.label) for one in result.explain(0)] == [(1, 0), (3, 0)]
    assert [one.weight for one in result.explain(0)] == pytest.approx([near / (near + far), far / (near + far)], 0.01)


def test_weights_have_the_sign_of_their_pull():
    star = [[0, 0, 0], [1, 2, 3]]
    for theta, winner in ((0.6, 1), (-0.6, 0)):
        result = wmp.classify(star, [-1, 1, 1, 0], model=wmp.BlockModel.planted(100, 2, 3, theta), depth=1)
        assert result.pred[0] == winner
        assert {one.node: one.weight for one in result.explain(0)} == pytest.approx({1: 1 / 3, 2: 1 / 3, 3: -1 / 3})


@pytest.mark.parametrize("budget", [influence._ARCS, 20])
def test_the_strongest_label_is_near_and_agrees(budget, monkeypatch, device):
    monkeypatch.setattr(influence, "_ARCS", budget)
    edge_index, y = villages()
    labels = shown(y, 0.15)
    result, graph = wmp.classify(edge_index, labels, device=device), nx.Graph(edge_index.T.tolist())
    for node in ((labels < 0) & (result.proba.amax(1).cpu() > 0.9)).nonzero()[:400:100, 0].tolist():
        with torch.inference_mode():
            best = result.explain(node, top=3)[0]
        assert best.weight > 0 and best.label == labels[best.node] == result.pred[node]
        hops = nx.shortest_path_length(graph, node)
        assert hops[best.node] <= 1 + min(hop for other, hop in hops.items() if labels[other] >= 0)


def test_far_given_and_unreached_nodes():
    path = torch.stack([torch.arange(199), torch.arange(1, 200)])
    result = wmp.classify(path, [0] + [-1] * 198 + [1, -1])
    assert [one.node for one in result.explain(60)] == [0]
    assert result.explain(199) == [(199, 1, 1.0)] and result.explain(200) == []
    with pytest.raises(IndexError, match="201"):
        result.explain(201)


def test_tables_are_explained_in_their_own_names():
    graph = nx.Graph([("a", "b"), ("b", "c"), ("x", "y")])
    nx.set_node_attributes(graph, {"a": "red", "x": "blue"}, "label")
    result = wmp.classify_table(graph)
    assert result.explain("c") == [("a", "red", 1.0)]
    with pytest.raises(KeyError, match="nobody"):
        result.explain("nobody")


def test_a_flow_with_deflation_is_explained(device):
    model = wmp.BlockModel([1000] * 3, [[8e-3, 1e-3, 1e-3], [1e-3, 4e-3, 1e-3], [1e-3, 1e-3, 6e-3]])
    edge_index, y = model.sample(seed=0)
    for options in ({}, {"model": model, "depth": 6}):
        result = wmp.classify(edge_index, y, torch.arange(3000) % 5 == 0, device=device, **options)
        best = max(result.explain(7), key=lambda reason: reason.weight)
        assert best.weight > 0 and best.node % 5 == 0 and best.label == y[best.node] == result.pred[7]


def test_a_hub_whose_guess_was_overruled_is_explained_by_its_leaves():
    star, model = [[0] * 60, list(range(1, 61))], wmp.BlockModel.planted(100, 2, 3, 0.9)
    result = wmp.classify(star, [-1] + [1] * 60, guesses=[0] + [-1] * 60, delta=0.5, model=model, depth=1)
    assert result.given.tolist() == [False] + [True] * 60
    *leaves, own = result.explain(0, top=None)
    assert sorted(leaves) == [(leaf, 1, pytest.approx(1 / 60, 0.01)) for leaf in range(1, 61)]
    assert own[:2] == (0, 0) and own.weight < 0


def test_the_report_counts_the_labels_that_were_given_and_says_how_the_depth_is_found():
    model = wmp.BlockModel.planted(1000, 2, 20, 0.9)
    edge_index, y = model.sample(seed=0)
    assert "<b>20</b> labels given" in render_report(
        wmp.classify(edge_index, y, torch.arange(20), model=model, depth=8)
    )
    results = [wmp.classify(edge_index, y, torch.arange(100), seed=seed) for seed in range(3)]
    assert len({result.depth for result in results}) == 1
    for text in (
        render_report(results[0]),
        subprocess.check_output([sys.executable, "-m", "wmp_torch", "classify", "-h"], text=True),
    ):
        assert "size, density and signal" in " ".join(text.split())


@pytest.mark.parametrize("hard", [False, True])
def test_under_a_given_model_the_guesses_beside_labels_change_nothing(hard):
    model = wmp.BlockModel.planted(600, 3, 5, 0.6)
    edge_index, y = model.sample(seed=0)
    noisy, mask = wmp.paper.noisy_labels(y, 0.4, 3), torch.arange(600) % 4 == 0
    found = []
    for guesses in (noisy, torch.where(mask, (y + 1) % 3, noisy)):
        guesses = guesses if hard else 0.4 * torch.eye(3)[guesses] + 0.2
        found.append(wmp.classify(edge_index, y, mask, guesses=guesses, model=model, depth=5).proba)
    assert torch.equal(*found)


@pytest.mark.parametrize("sizes", [[100, 100, 100], [200, 70, 30]])
def test_under_a_given_model_a_node_without_edges_keeps_its_guess(sizes):
    model = wmp.BlockModel(sizes, 0.005 + 0.04 * torch.eye(3))
    edge_index, y = model.sample(seed=0)
    guesses = torch.cat([0.4 * torch.eye(3)[y] + 0.2, torch.tensor([[0.05, 0.05, 0.9]])])
    result = wmp.classify(edge_index, guesses=guesses, model=model, depth=5)
    assert result.proba[-1].tolist() == pytest.approx([0.05, 0.05, 0.9], abs=2e-3)


@pytest.mark.parametrize("classes", [2, 5, 18])
def test_a_pickle_is_as_large_as_the_docs_say(classes):
    edge_index, y = villages(classes * 8, 25, classes)
    result = wmp.classify(edge_index, shown(y, 0.1))
    beside_the_graph = len(pickle.dumps(result)) - len(pickle.dumps(result.graph))
    assert beside_the_graph < 15 * result.proba.nbytes + 250_000 * classes

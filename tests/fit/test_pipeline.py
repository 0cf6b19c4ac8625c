"""The plan that a problem gets, what may reach the flows, and what it takes to add a source."""

import numpy as np
import pytest
import torch
from fit_cases import MIXED, accuracy, block_model, heavy_tailed, shown, some, villages
from sklearn.datasets import make_moons

import wmp_torch as wmp
from wmp_torch import paper
from wmp_torch.engine import Recursion
from wmp_torch.fit import pipeline, scoring
from wmp_torch.fit.sources import votes
from wmp_torch.fit.terms import from_tables


def moons():
    points, y = make_moons(600, noise=0.08, random_state=0)
    return wmp.knn_graph(points), torch.from_numpy(y)


def planted(nodes):
    return lambda: wmp.BlockModel.planted(nodes, 4, 10, 0.6).sample(seed=0)


@pytest.mark.parametrize(
    ("case", "count", "options", "expected"),
    [
        (heavy_tailed, 20, {}, (True, False, False, 8)),
        (heavy_tailed, 400, {}, (True, False, False, 4)),
        (heavy_tailed, 3000, {}, (True, False, False, 2)),
        (heavy_tailed, 400, {"val_mask": torch.arange(6000) % 2 == 0}, (True, False, False, 1)),
        (moons, 10, {}, (True, False, True, 4)),
        (planted(5000), 400, {}, (True, True, False, 4)),
        (planted(50_000), 400, {}, (False, True, False, 2)),
        (planted(50_000), 4000, {}, (False, True, False, 1)),
        (planted(5000), 400, {"model": wmp.BlockModel.planted(5000, 4, 10, 0.6), "depth": 4}, (False, True, False, 1)),
    ],
)
def test_which_flows_a_problem_gets(case, count, options, expected):
    graph, y = case()
    assert wmp.classify(graph, some(y, count), **options).record.fit.context.plan.flows == expected


def test_a_graph_with_hubs_needs_no_arc_state_and_no_model_until_one_is_read(monkeypatch):
    edge_index, y = heavy_tailed()
    monkeypatch.setattr(Recursion, "__init__", lambda *args, **named: pytest.fail("the recursion on arcs ran"))
    result = wmp.classify(edge_index, shown(y, 0.05))
    assert result.heldout.signal and "block_model" not in vars(result.record.fit.context)
    assert result.model.theta > 0.2


@pytest.mark.parametrize("graph", ["villages", "mixed"])
@pytest.mark.parametrize("guessed", [False, True])
def test_no_validation_or_hidden_label_reaches_a_source(graph, guessed):
    edge_index, y = villages() if graph == "villages" else block_model(MIXED, 2000).sample(seed=0)
    node, weight = torch.arange(len(y)), torch.rand(edge_index.shape[1], generator=torch.Generator().manual_seed(0))
    options = {"guesses": paper.noisy_labels(y, 0.5, 4), "delta": 0.5} if guessed else {}
    options["class_shares"] = [1, 2, 3, 4]
    found = []
    for labels in (y, torch.where(node % 5 == 0, y, (y + node) % 4)):
        result = wmp.classify(edge_index, labels, node % 5 == 0, val_mask=node % 5 == 1, edge_weight=weight, **options)
        found.append(result.record.fit.sample.held)
    assert np.array_equal(*found) and found[0].any()


@pytest.mark.parametrize("graph", ["villages", "mixed"])
def test_a_held_out_label_does_not_reach_its_own_node(graph, size):
    """With shuffled labels, any term that tells a held-out node's class has seen it."""
    edge_index, y = villages(200) if graph == "villages" else block_model(MIXED).sample(seed=0)
    labels = np.random.default_rng(0).permutation(shown(y, 0.5).numpy())
    sample = wmp.classify(edge_index, labels).record.fit.sample
    scores = sample.held.astype(float) - sample.held.astype(float).mean(2, keepdims=True)
    own = scores[:, sample.labels, np.arange(len(sample.labels))]
    assert (own.sum(1) < 4 * np.sqrt((own**2).sum(1)) + 1e-6).all()


def test_a_new_source_is_one_function_and_one_line(monkeypatch):
    edge_index, y = wmp.BlockModel.planted(2000, 3, 6, 0).sample(seed=0)

    def find(context):
        return from_tables(context, {"oracle": torch.eye(3)[y]})

    monkeypatch.setitem(pipeline.SOURCES, "an oracle", find)
    result = wmp.classify(edge_index, shown(y, 0.1))
    assert accuracy(result.pred, y) > 0.99 and "an oracle +" in str(result)
    assert result.sources["an oracle"] > 0.8 and abs(result.sources["community flow"]) < 0.05


@pytest.mark.parametrize("hard", [False, True])
def test_guesses_on_a_large_graph(hard):
    model = wmp.BlockModel.planted(110_000, 3, 10, 0.5)
    edge_index, y = model.sample(seed=0)
    noisy, graph = paper.noisy_labels(y, 0.3, 3), wmp.Graph(edge_index, len(y))
    best = accuracy(paper.belief_propagation(graph, noisy, model, 12, delta=0.3).argmax(1), y)
    guesses = noisy if hard else 0.3 * torch.eye(3)[noisy] + 0.7 / 3
    for labels in (None, shown(y, 0.01)):
        assert accuracy(wmp.classify(graph, labels, guesses=guesses).pred, y) > best - 0.015


@pytest.mark.parametrize("normalise", [scoring.normalise_on_cpu, scoring.normalise_anywhere])
@pytest.mark.parametrize("classes", [2, 5, 33])
def test_the_decision_is_torch_s_argmax_and_softmax(classes, normalise):
    scores = (30 * torch.randn(9000, 64, generator=torch.Generator().manual_seed(0))).round()[:, :classes]
    reached = torch.arange(9000) % 7 > 0
    shares = np.arange(1.0, classes + 1) / (classes * (classes + 1) / 2)
    pred = torch.empty(9000, dtype=torch.int64)
    proba = torch.empty(9000, classes)
    normalise(scores, 0.1, reached, shares, pred, proba)
    assert torch.equal(pred, scores.argmax(1).where(reached, classes - 1))
    expected = (0.9 * scores.softmax(1) + 0.1 / classes).where(reached[:, None], torch.from_numpy(shares).float())
    torch.testing.assert_close(proba, expected)


@pytest.mark.parametrize("span", [2, 8, 64, 128])
def test_the_sample_the_kernel_and_torch_give_the_same_votes(span):
    rng = np.random.default_rng(span)
    arrived = (rng.lognormal(0, 3, (6, 40, span)) * (rng.random((6, 40, 1)) < 0.8)).astype(np.float32)
    scales = votes.measure_scales(arrived, arrived.sum(2), np.full(span, 1 / span, np.float32))
    weights = rng.normal(size=18)
    expected = np.tensordot(weights, votes.list_terms(arrived, scales), 1)
    assert not expected[~arrived.any((0, 2))].any() and expected.std() > 0.1
    for rows in (slice(8, 40), torch.arange(8, 40)):
        scores = torch.zeros(32, span)
        votes.Votes(torch.from_numpy(arrived), scales).add_to(scores, weights, rows)
        np.testing.assert_allclose(scores, expected[8:], atol=1e-4)

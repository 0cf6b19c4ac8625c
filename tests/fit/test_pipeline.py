"""The plan that a problem gets, what may reach the flows, and what it takes to add a source."""

import numpy as np
import pytest
import torch
from fit_cases import MIXED, accuracy, block_model, shown, villages

import wmp_torch as wmp
from wmp_torch import paper
from wmp_torch.fit import pipeline
from wmp_torch.fit.plan import Size, make_plan
from wmp_torch.fit.terms import Finding, Terms


@pytest.mark.parametrize(
    ("size", "given", "expected"),
    [
        (Size(2708, 10_556, 7, 140), {}, (5, 5, False)),
        (Size(34, 156, 2, 6), {}, (6, 6, False)),
        (Size(2708, 10_556, 7, 140, validation_labels=500), {}, (5, 0, False)),
        (Size(2708, 10_556, 7, 140), {"model_given": True, "depth": 8}, (1, 0, False)),
        (Size(20_000, 100_000, 3, 10_000), {}, (5, 1, False)),
        (Size(10**6, 10**7, 8, 200), {}, (5, 1, False)),
        (Size(10**6, 10**7, 8, 10_000), {}, (30, 1, True)),
        (Size(10**6, 10**7, 8, 10_000), {"depth": 4}, (5, 1, False)),
    ],
)
def test_which_plan_a_problem_gets(size, given, expected):
    plan = make_plan(size, **given)
    assert (plan.folds, plan.blind_runs, plan.late) == expected and plan.calibrated == ("model_given" not in given)


def test_the_plan_changes_by_single_steps_as_a_graph_grows():
    def amounts(arcs):
        plan = make_plan(Size(arcs // 10, arcs, 4, 400))
        depths = (
            plan.block_depth(400, np.array([2.0]), 1),
            plan.community_depth(10, arcs, 0.3),
            plan.mean_field_steps(2),
        )
        return plan.blind_runs, plan.walk_length(400), *depths

    assert abs(np.diff([amounts(int(arcs)) for arcs in np.geomspace(1e4, 1e8, 2000)], axis=0)).max() == 1


@pytest.mark.parametrize("graph", ["villages", "mixed"])
@pytest.mark.parametrize("guessed", [False, True])
def test_no_validation_or_hidden_label_reaches_a_source(graph, guessed):
    edge_index, y = villages() if graph == "villages" else block_model(MIXED, 2000).sample(seed=0)
    node, weight = torch.arange(len(y)), torch.rand(edge_index.shape[1], generator=torch.Generator().manual_seed(0))
    options = {"guesses": paper.noisy_labels(y, 0.5, 4), "delta": 0.5} if guessed else {}
    found = []
    for labels in (y, torch.where(node % 5 == 0, y, (y + node) % 4)):
        result = wmp.classify(edge_index, labels, node % 5 == 0, val_mask=node % 5 == 1, edge_weight=weight, **options)
        # Validation labels set the class shares, which come first.
        found.append(result.record.ledger.trial.scores[1:])
    assert np.array_equal(*found) and found[0].any()


@pytest.mark.parametrize("graph", ["villages", "mixed"])
def test_a_held_out_label_does_not_reach_its_own_node(graph, size):
    """With shuffled labels, any term that tells a held-out node's class has seen it."""
    edge_index, y = villages(200) if graph == "villages" else block_model(MIXED).sample(seed=0)
    labels = np.random.default_rng(0).permutation(shown(y, 0.5).numpy())
    ledger = wmp.classify(edge_index, labels).record.ledger
    truth, scores = ledger.probes.labels, ledger.trial.scores[1:, :, ledger.probes.held]
    scores = scores - scores.mean(2, keepdims=True)
    own = (scores - scores.mean(1, keepdims=True))[:, truth, np.arange(len(truth))]
    assert (own.sum(1) < 4 * np.sqrt((own**2).sum(1)) + 1e-6).all()


def test_a_new_source_is_one_function_and_one_line(monkeypatch):
    edge_index, y = wmp.BlockModel.planted(2000, 3, 6, 0).sample(seed=0)

    def find(context):
        scores, probes = torch.eye(3)[y].T, context.seeds.folds.probes
        return Finding([Terms(("oracle",), scores[None, :, probes.rows], lambda rows: [scores[:, rows]])])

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


@pytest.mark.parametrize("classes", [2, 5, 33])
def test_the_decision_is_torch_s_argmax_and_softmax(classes):
    scores = (30 * torch.randn(classes, 9000, generator=torch.Generator().manual_seed(0))).round()
    problem = pipeline.Problem(wmp.Graph([[0], [1]], 9000), None, None, None, classes)
    terms, none = [Terms(("a",), scores[None], lambda rows: [scores[:, rows]])], np.zeros(classes)
    pred, proba = pipeline.decide(problem, pipeline.Scorer({"a": terms}, np.ones(1), none), pipeline.Smoothing(0, none))
    assert torch.equal(pred, scores.argmax(0))
    torch.testing.assert_close(proba, scores.softmax(0).T)

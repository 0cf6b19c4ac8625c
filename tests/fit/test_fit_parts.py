"""The parts of the fit, each against brute force or a peer."""

from collections import Counter

import networkx as nx
import numpy as np
import pytest
import torch
from fit_cases import shown
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.metrics import log_loss, recall_score, roc_auc_score

import wmp_torch as wmp
from wmp_torch.fit import blend, folds, strength
from wmp_torch.fit.heldout import score_heldout
from wmp_torch.fit.problem import Labelled, Problem
from wmp_torch.fit.walks import count_walks


def problem_of(edge_index, labels, classes, **options):
    nodes = (labels >= 0).nonzero()[:, 0]
    graph = wmp.Graph(edge_index, len(labels))
    return Problem(graph, Labelled(nodes, labels[nodes]), Labelled(nodes[:0], nodes[:0]), None, classes, **options)


@pytest.mark.parametrize("seed", range(3))
def test_walk_counts_match_an_enumeration(seed):
    graph, rng = nx.gnm_random_graph(14, 24, seed=seed), np.random.default_rng(seed)
    labels, group = rng.integers(2, size=14), rng.integers(3, size=14)
    problem = problem_of(torch.tensor(list(graph.edges)).T, torch.from_numpy(labels), 2)
    walks = count_walks(problem, *problem.trusted, torch.from_numpy(group), 3, 14)

    ends = Counter((u, u, v) for u in graph for v in graph[u])
    cell = np.eye(6)[group * 2 + labels]
    for excess in walks.excess:
        found = np.zeros((14, 14))
        for (start, _, end), count in ends.items():
            found[start, end] += count
        expected = cell.T @ (found - np.outer(found.sum(1), found.sum(1)) / found.sum()) @ cell
        np.testing.assert_allclose(excess.reshape(6, 6), expected * np.kron(1 - np.eye(3), np.ones((2, 2))), atol=1e-6)
        longer = Counter()
        for (start, before, end), count in ends.items():
            longer.update({(start, end, after): count for after in graph[end] if after != before})
        ends = longer


@pytest.mark.parametrize(
    ("graph", "tree_like"),
    [(nx.gnm_random_graph(20_000, 50_000, seed=0), True), (nx.watts_strogatz_graph(3000, 6, 0.1, seed=0), False)]
    + [(nx.convert_node_labels_to_integers(nx.grid_2d_graph(60, 60)), False)],
    ids=["random", "triangles", "squares"],
)
def test_short_cycles_are_noticed(graph, tree_like):
    problem = problem_of(torch.tensor(list(graph.edges)).T, shown(torch.arange(len(graph)) % 2, 0.05), 2)
    walks = count_walks(problem, *problem.trusted, problem.trusted.nodes // 2 % 2, 2, 100)
    assert walks.tree_like == tree_like
    assert walks.clustered(np.array([0.5])) != tree_like


def test_folds_split_every_class_evenly_and_keep_a_lone_label():
    labels = torch.tensor([0] * 50 + [1] * 23 + [2] + [-1] * 26)
    drawn = folds.draw_folds(problem_of(torch.tensor([[0], [1]]), labels, 3))
    assert np.ptp(drawn.counts, axis=0).max() == 1
    assert sorted(drawn.held.nodes) == list(range(73))
    assert not drawn.shown[drawn.label_group[drawn.held.rows], drawn.held.runs].any() and drawn.shown[:, -1].all()


def test_the_hash_is_uniform_and_follows_the_seed():
    graph, rows = wmp.Graph(torch.tensor([[0], [1]])), torch.arange(100_000)
    first, second = (folds.uniform(graph, rows, seed).numpy() for seed in (0, 1))
    assert abs(np.histogram(first, 20, (0, 1))[0] / 5000 - 1).max() < 0.05
    assert abs(np.corrcoef([first[1:], first[:-1], second[1:]]) - np.eye(3)).max() < 0.01


def logit_case(count, seed=0):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(2, 3, count))
    labels = (1.5 * scores[0] - 0.5 * scores[1] + rng.gumbel(size=(3, count))).argmax(0)
    return ["far", "near"], scores, np.eye(3)[:, labels], np.array([0, -np.inf, -np.inf, -np.inf])


@pytest.mark.parametrize("noisy", [False, True])
def test_the_blend_finds_the_posterior_mode(noisy):
    names, scores, likelihood, odds = logit_case(400)
    likelihood = 0.8 * likelihood + 0.2 / 3 if noisy else likelihood
    mean, spread = np.array([blend.PRIORS[name][0] for name in names] + [(0, 0.25)] * 3).T

    def loss(weights):
        proba = softmax(np.tensordot(weights[:2], scores, 1) + weights[2:, None], axis=0)
        return (((weights - mean) / spread) ** 2).sum() / 2 - np.log((proba * likelihood).sum(0)).sum()

    found = blend.fit_blend(names, scores, likelihood, odds, noisy)
    np.testing.assert_allclose(np.r_[found.weights, found.biases], minimize(loss, mean).x, atol=3e-3)


def test_held_out_probabilities_are_those_of_a_refit_without_the_node():
    names, scores, likelihood, odds = logit_case(60)
    found = blend.fit_blend(names, scores, likelihood, odds)
    for node in range(10):
        refit = blend.fit_blend(names, np.delete(scores, node, 2), np.delete(likelihood, node, 1), odds)
        expected = log_softmax(refit.weights @ scores[:, :, node] + refit.biases)
        np.testing.assert_allclose(found.held[:, node], expected, atol=0.03)


@pytest.mark.parametrize("classes", [2, 4])
def test_held_out_scores_match_scikit_learn(classes):
    rng = np.random.default_rng(classes)
    labels = rng.integers(classes, size=300)
    proba = softmax(np.eye(classes)[labels] + rng.integers(3, size=(300, classes)), axis=1)
    heldout = score_heldout(np.arange(300), labels, proba, np.full(classes, 1 / classes), {})
    assert heldout.auc == pytest.approx(roc_auc_score(np.eye(classes)[labels], proba))
    assert heldout.log_loss == pytest.approx(log_loss(labels, proba))
    assert heldout.baseline_log_loss == pytest.approx(np.log(classes))
    np.testing.assert_allclose(heldout.recall, recall_score(labels, proba.argmax(1), average=None))
    assert heldout.signal


@pytest.mark.parametrize("noise", [[1 / 3] * 3, [0.8, 0.1, 0.1]])
def test_delta_is_found_whatever_wrong_guesses_favour(noise):
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 5000, p=[0.6, 0.3, 0.1])
    guesses = np.where(rng.random(5000) < 0.4, labels, rng.choice(3, 5000, p=noise))
    perfect = strength.Beside(labels, labels)
    assert strength.delta_from_labels(strength.Beside(guesses, labels), perfect, 3) == pytest.approx(0.4, abs=0.03)


@pytest.mark.parametrize("power", [0.3, 4])
def test_validation_labels_calibrate_probabilities(power):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(3000, 3))
    beside = strength.Beside(logits / power, (logits + rng.gumbel(size=(3000, 3))).argmax(1))
    assert strength.power_from_labels(beside, beside, np.full(3, 1 / 3)) == pytest.approx(power, rel=0.1)

"""The parts of the fit to many targets, against dense matrices, scikit-learn and SciPy."""

import networkx as nx
import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import wmp_torch as wmp
from wmp_torch.fit.multilabel.blend import Start, fit_blends
from wmp_torch.fit.multilabel.cases import Cases
from wmp_torch.fit.multilabel.correlations import from_other_targets
from wmp_torch.fit.multilabel.flow import flow_votes
from wmp_torch.fit.multilabel.labels import Labels, plan_runs
from wmp_torch.fit.multilabel.landmarks import landmark_columns
from wmp_torch.fit.multilabel.metrics import HeldCases, score_targets
from wmp_torch.fit.multilabel.terms import by_neighbours
from wmp_torch.fit.workspace import DRAW_RANGE, Workspace

NETWORK = nx.powerlaw_cluster_graph(200, 3, 0.4, seed=0)
WORK = Workspace(wmp.Graph(torch.tensor(list(NETWORK.edges)).T, 200))


def labels_of(values, nodes=None):
    values = torch.as_tensor(values).float()
    nodes = torch.arange(len(values)) if nodes is None else nodes
    return Labels(nodes, values.nan_to_num(0), (~values.isnan()).float())


def drawn(count, targets, shares=(0.6, 0.3, 0.1)):
    return np.random.default_rng(0).choice([0, 1, np.nan], (count, targets), p=shares)


@pytest.mark.parametrize("targets", [1, 5, 20, 40])
def test_each_lane_is_the_damped_flow_of_its_own_target(targets):
    values = drawn(50, targets)
    nodes = torch.arange(0, 200, 4)
    labels = labels_of(values, nodes)
    found = flow_votes(WORK, labels, plan_runs(labels, is_validated=True), [1, 3], extends=False).tables[2]

    adjacency = nx.to_numpy_array(NETWORK)
    loss = 1 - 0.93**2
    gain = 0.93 * np.sqrt(2 / adjacency.sum(1, keepdims=True).clip(min=2))
    own = np.zeros((200, 1 + targets))
    own[nodes] = np.c_[np.ones(50), np.nan_to_num(values - np.nanmean(values, 0))] * 1.2 / loss
    arrived = np.zeros_like(own)
    for _ in range(3):
        total = arrived + own
        arrived = adjacency @ (gain * total / (1 + loss * total[:, :1]))
    conductance = arrived[:, :1]
    totals = (arrived / (adjacency.sum(1, keepdims=True) + 1)).sum(0)
    expected = (arrived - conductance * totals / totals[0]) / (conductance + 0.3 * conductance.mean())
    np.testing.assert_allclose(found, expected[:, 1:], atol=2e-6)


@pytest.mark.parametrize("count", [16, 64])
def test_landmark_columns_are_smoothed_logarithms_of_three_steps(count):
    found = landmark_columns(WORK, count).float().numpy()
    adjacency = nx.to_numpy_array(NETWORK) + np.eye(200)
    degree = adjacency.sum(1)
    step = adjacency / degree[:, None]
    every = step @ step @ np.log1p(step @ step @ step * degree.sum() / degree)
    every -= every.mean(0)
    uniform = WORK.draw(np.arange(200), stream=3) / DRAW_RANGE
    expected = every[:, np.argsort(-np.log(uniform) / degree)[:count]]
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected, axis=1, keepdims=True), atol=2e-3)


def test_no_label_has_a_part_in_its_own_terms():
    values = drawn(100, 4, (0.7, 0.3, 0))
    table = torch.randn(200, 4, generator=torch.Generator().manual_seed(0))

    def own_rows(values):
        labels = labels_of(values)
        runs = plan_runs(labels, is_validated=False)
        tables = [*flow_votes(WORK, labels, runs, [1, 2, 5], True).tables, *by_neighbours(WORK, labels, runs)]
        return torch.stack([*tables, from_other_targets(table, labels, runs)])[:, 8]

    flipped = values.copy()
    flipped[8] = 1 - values[8]
    assert torch.equal(own_rows(values), own_rows(flipped))
    flipped[9] = 1 - values[9]
    assert (own_rows(values) != own_rows(flipped)).any(1).all()


def test_cases_keep_rare_positives_and_say_how_biased_they_are():
    values = np.c_[drawn(9000, 1, (0.99, 0.01, 0)), drawn(9000, 1, (0.3, 0.7, 0)), drawn(9000, 1, (0.02, 0.01, 0.97))]
    labels = labels_of(values)
    cases = Cases.of(labels, labels.shares)
    read = torch.tensor(values).T.gather(1, cases.nodes)
    assert (read[cases.is_positive] == 1).all() and (read[cases.is_negative] == 0).all()
    positives, negatives = ((values == value).sum(0) for value in (1, 0))
    assert cases.is_positive.sum(1).tolist() == [positives[0], 768, positives[2]]
    assert cases.is_negative.sum(1).tolist() == [1536 - positives[0], 768, negatives[2]]
    expected = np.log([negatives[0] / (1536 - positives[0]), negatives[1] / positives[1], 1])
    np.testing.assert_allclose(cases.bias, expected, atol=1e-3)


def blended(weights, count, intercept=-1.0):
    """Targets that follow a logistic regression with these `weights` [targets, terms]."""
    rng = np.random.default_rng(0)
    tables = rng.normal(size=(weights.shape[1], count, len(weights))).astype(np.float32)
    values = rng.random(tables.shape[1:]) < expit(np.einsum("fnt,tf->nt", tables, weights) + intercept)
    labels = labels_of(values)
    cases = Cases.of(labels, labels.shares)
    start = Start(torch.zeros(len(weights), 1), torch.zeros(weights.shape[1]), labels.shares.logit(), 1.0)
    return tables, values, cases, fit_blends(cases, cases.read(list(torch.from_numpy(tables))), start)


def test_with_plenty_of_labels_each_target_gets_its_own_regression():
    weights = np.array([[2, 0, 0], [-2, 0, 1], [0, 1.5, 0], [0, 0, 0], [1, 1, -1]])
    tables, values, _, blends = blended(weights, 1500)
    for target in range(len(weights)):
        peer = LogisticRegression(alpha=0).fit(tables[..., target].T, values[:, target])
        np.testing.assert_allclose(blends.weights[target], peer.coef_[0], atol=0.08)
        assert blends.intercepts[target] == pytest.approx(peer.intercept_[0], abs=0.15)


def test_with_few_labels_like_targets_share_their_weights():
    weights = np.tile([1.0, -0.5, 0], (60, 1))
    assert abs(blended(weights, 30)[3].weights.numpy() - weights).max() < 0.25


def test_a_sample_of_the_negatives_leaves_the_intercept_unbiased():
    assert blended(np.ones((8, 1)), 40_000, intercept=-5)[3].intercepts.mean() == pytest.approx(-5, abs=0.1)


def test_scores_are_scikit_learn_s():
    values = drawn(300, 3)
    labels = labels_of(values)
    cases = Cases.of(labels, labels.mean)
    logits = torch.from_numpy(np.random.default_rng(1).normal(np.nan_to_num(values)).round()).float()
    is_fitted = torch.tensor([True, False, True, True])
    by_target = score_targets(HeldCases(cases, cases.read([logits])[:, 0], is_fitted)).by_target
    for column, target in enumerate([0, 2, 3]):
        known = ~np.isnan(values[:, column])
        truth = values[known, column]
        assert by_target.auc[target] == pytest.approx(roc_auc_score(truth, logits[known, column]))
        assert by_target.log_loss[target] == pytest.approx(log_loss(truth, logits[known, column].sigmoid()), rel=1e-5)
    assert by_target.auc[1].isnan() and not by_target.signal[1]

"""The parts of a ranking, against dense algebra and brute force."""

import networkx as nx
import numpy as np
import pytest
import torch
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression

import wmp_torch as wmp
from wmp_torch.fit.positives import contrast
from wmp_torch.fit.positives.background import Background
from wmp_torch.fit.positives.batch import Batch
from wmp_torch.fit.positives.blend import Rows, weigh
from wmp_torch.fit.positives.known import Known
from wmp_torch.fit.positives.logistic import Logistic, Prior
from wmp_torch.fit.positives.places import matched_auc, ties_among
from wmp_torch.fit.positives.walks import ALPHA, TERMS, link_terms, steps_on
from wmp_torch.fit.problem import NO_LABELS, Labelled, Problem
from wmp_torch.fit.workspace import Workspace
from wmp_torch.result.intervals import Interval

POSITIVES = np.array([3, 11, 20, 41, 50])


@pytest.fixture(scope="module")
def case():
    network = nx.barabasi_albert_graph(80, 2, seed=0)
    graph = wmp.Graph(network)
    problem = Problem(graph, Labelled(POSITIVES, np.ones(5, int)), NO_LABELS, None, num_classes=2)
    return nx.to_numpy_array(network), Workspace(graph), Known.of(problem)


def densities(adjacency, steps):
    """[n, n]: column u is the density of the walks from u."""
    degree = adjacency.sum(1)
    step = ALPHA * adjacency / degree[:, None]
    return sum(np.linalg.matrix_power(step, power) for power in range(steps + 1)) / np.sqrt(degree)


def test_each_positive_s_density_is_that_of_the_walks_from_the_others(case):
    adjacency, work, known = case
    by_start = densities(adjacency, steps_on(work.graph))

    def term(starts):
        density = by_start[:, starts].sum(1)
        return np.log1p(density / np.average(density, weights=adjacency.sum(1)))

    expected = term(POSITIVES)
    expected[POSITIVES] = [term(np.setdiff1d(POSITIVES, node))[node] for node in POSITIVES]
    np.testing.assert_allclose(link_terms(work, Batch([known]))[0, TERMS.index("smoothed 0")], expected, atol=1e-5)


def test_the_known_nodes_behind_a_score_are_their_shares_of_its_density(case):
    adjacency, work, _ = case
    parts = densities(adjacency, steps_on(work.graph))[7, POSITIVES]
    found = {one.node: one.weight for one in wmp.rank(work.graph, POSITIVES).explain(7)}
    assert found == pytest.approx(dict(zip(POSITIVES, parts / parts.sum(), strict=True)), abs=2e-3)


def test_a_contrast_is_fisher_s_discriminant_without_each_positive(case, monkeypatch):
    _, work, known = case
    monkeypatch.setattr(contrast, "_inverse_variances", lambda variances, *_: 1 / (variances + 0.5))
    x = np.random.default_rng(0).normal(size=(80, 4))
    others = np.delete(x, POSITIVES, axis=0)
    centred = x - others.mean(0)

    def scores(positives):
        return centred @ np.linalg.solve(np.cov(others.T, bias=True) + 0.5 * np.eye(4), centred[positives].mean(0))

    expected = scores(POSITIVES)
    expected[POSITIVES] = [scores(np.setdiff1d(POSITIVES, node))[node] for node in POSITIVES]
    found = contrast.contrast(Background.of(work, known, by_degree=0), torch.tensor(x).float())
    np.testing.assert_allclose(found, expected, atol=1e-5)


def rows_of(terms, is_positive):
    weights = np.where(is_positive, 1, 1 / (~is_positive).sum())[None]
    return Rows(int(is_positive.sum()), *map(torch.from_numpy, (terms, weights, np.zeros(len(is_positive)))))


def test_with_many_positives_the_blend_is_a_logistic_regression():
    rng = np.random.default_rng(0)
    is_positive = np.arange(22_000) < 2000
    terms = rng.normal(size=(3, 22_000)) + np.outer([0.6, 1.2, 0.3], is_positive)
    found = weigh(rows_of(terms, is_positive), is_simple=np.array([True, False]))[0]
    np.testing.assert_allclose(found, LogisticRegression(alpha=0).fit(terms.T, is_positive).coef_[0], atol=0.03)


def test_a_blend_without_some_positives_is_the_one_that_never_had_them():
    rng = np.random.default_rng(0)
    is_positive = np.arange(500) < 30
    terms = rng.normal(size=(3, 500)) + np.outer([0.6, 1.2, 0], is_positive)
    is_simple = np.array([True, False])
    is_hidden = np.arange(30) % 3 == np.arange(3)[:, None]
    together = weigh(rows_of(terms, is_positive).without(is_hidden), is_simple)
    for found, hidden in zip(together, is_hidden, strict=True):
        kept = np.r_[~hidden, np.ones(470, bool)]
        np.testing.assert_allclose(found, weigh(rows_of(terms[:, kept], is_positive[kept]), is_simple)[0], atol=1e-3)


@pytest.mark.parametrize("start", [0, 30, -300])
def test_regressions_side_by_side_reach_their_modes_from_afar(start):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3))
    y = x @ [2, -1, 0] + rng.logistic(size=300) > 0
    weights = rng.integers(3, size=(4, 300)).astype(float)
    spreads = np.array([0.1, 0.5, 2, 10])
    regression = Logistic(torch.from_numpy(x.T * (2 * y - 1)), torch.from_numpy(weights))
    found = regression.posterior_modes(np.full((4, 3), float(start)), Prior(np.zeros(3), np.outer(spreads, np.ones(3))))
    for mode, spread, own in zip(found, spreads, weights, strict=True):
        peer = LogisticRegression(alpha=spread**-2, fit_intercept=False, tol=1e-10).fit(x, y, sample_weight=own)
        np.testing.assert_allclose(mode, peer.coef_[0], atol=1e-3)


def test_the_matched_auc_counts_pairs(case):
    known = case[2]
    bands = np.random.default_rng(0).permutation(known.band[known.listed].numpy())
    falling = np.arange(75.0)[::-1] // 3
    scores = np.array([30, -1, 12, 12, 0.5])
    pairs = (scores[:, None] > falling) + (scores[:, None] == falling) / 2
    expected = (pairs * known.matches(known.band[POSITIVES].numpy())[:, bands]).sum(1).mean()
    assert matched_auc(known, bands, ties_among(falling, scores)) == pytest.approx(expected)


@pytest.mark.parametrize("count", [5, 20, 100])
def test_an_interval_holds_a_share_nine_times_in_ten(count):
    shares = np.linspace(0.01, 0.99, 99)
    held = np.zeros(99)
    for hits in range(count + 1):
        _, low, high = Interval.of_counts(hits, count - hits).around(hits / count)
        held += binom.pmf(hits, count, shares) * ((low <= shares) & (shares <= high))
    assert 0.9 <= held.mean() <= 0.95

"""The parts of the fit, each against brute force or a peer."""

from collections import Counter
from dataclasses import replace
from itertools import islice

import networkx as nx
import numpy as np
import pytest
import torch
from fit_cases import each_of, shown, villages
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.metrics import log_loss, recall_score, roc_auc_score

import wmp_torch as wmp
from wmp_torch.engine.short_walks import short_walks
from wmp_torch.engine.walks import walk_sums
from wmp_torch.fit import assessment, blend, likelihood, pipeline, prior, statistics
from wmp_torch.fit.columns.embedding import principal_axes
from wmp_torch.fit.context import prepare
from wmp_torch.fit.estimates import class_shares, delta, selection
from wmp_torch.fit.metrics import score_heldout
from wmp_torch.fit.problem import NO_LABELS, Labelled, Problem
from wmp_torch.fit.profile import measure_cycles, profile_of
from wmp_torch.fit.workspace import DRAW_RANGE, Workspace


def problem_of(edge_index, labels, classes, **options):
    nodes = (labels >= 0).nonzero()[:, 0]
    graph = wmp.Graph(edge_index, len(labels))
    return Problem(graph, Labelled(nodes.numpy(), labels[nodes].numpy()), NO_LABELS, None, classes, **options)


@pytest.mark.parametrize("seed", range(3))
def test_walks_match_an_enumeration(seed):
    network = nx.gnm_random_graph(14, 24, seed=seed)
    graph, ends = wmp.Graph(network), Counter((u, u, v) for u in network for v in network[u])
    listed, sums = short_walks(graph, np.arange(14), 10**4), walk_sums(graph, torch.eye(14))
    for length, summed in enumerate(islice(sums, 1, 7)):
        found = np.zeros((14, 14))
        for (start, _, end), count in ends.items():
            found[start, end] += count
        np.testing.assert_array_equal(summed, found)
        if length < 2:
            np.testing.assert_array_equal(
                np.histogram2d(listed[length].start, listed[length].end, np.arange(15))[0], found
            )
        longer = Counter()
        for (start, before, end), count in ends.items():
            longer.update({(start, end, after): count for after in network[end] if after != before})
        ends = longer


@pytest.mark.parametrize(
    ("graph", "tree_like", "branching"),
    [(nx.gnm_random_graph(20_000, 50_000, seed=0), 1, 5), (nx.watts_strogatz_graph(3000, 6, 0.1, seed=0), 0, 5)]
    + [(nx.convert_node_labels_to_integers(nx.grid_2d_graph(60, 60)), 0, 3)],
    ids=["random", "triangles", "squares"],
)
def test_short_cycles_are_noticed(graph, tree_like, branching):
    found = profile_of(Workspace(wmp.Graph(graph)))
    assert found.is_random_like == tree_like == (found.cycles.clustering < 0.02) != found.is_spatial
    assert found.cycles.branching == pytest.approx(branching, 0.1)


def test_one_start_does_not_pass_a_graph_for_a_tree():
    """No walks meet from the start on the path, and the next one's are too many to list."""
    graph = wmp.Graph(nx.disjoint_union(nx.path_graph(100), nx.complete_graph(200)))
    assert measure_cycles(graph, np.r_[50, 100:120], 300).clustering > 0.2


@pytest.mark.parametrize(("classes", "theta", "count"), [(2, 0.5, 4), (2, -0.5, 4), (4, 0.5, 40), (3, 0.1, 3000)])
def test_theta_is_found_from_few_labels_or_many(classes, theta, count):
    edge_index, y = wmp.BlockModel.planted(10_000, classes, 10, theta).sample(seed=0)
    result = wmp.classify(edge_index, each_of(y, y, count // classes))
    np.testing.assert_allclose(result.model.spectrum.theta, theta, atol=0.1)


def test_folds_split_every_class_evenly_and_keep_a_lone_label():
    labels = torch.tensor([0] * 50 + [1] * 23 + [2] + [-1] * 26)
    plan = prepare(problem_of(torch.tensor([[0], [1]]), labels, 3)).plan
    assert sorted(plan.held.nodes) == list(range(73)) and (plan.fold[73:] == plan.runs).all()
    for members in (plan.fold[:50], plan.fold[50:73]):
        assert np.ptp(np.bincount(members, minlength=plan.runs)) == 1


def test_a_rare_class_is_held_out_whole_and_weighted_back():
    edge_index, village = villages(200)
    y = ((village == 0) & (torch.arange(5000) % 25 == 0)).long()
    result = wmp.classify(edge_index, shown(y, 0.38))
    held = result.heldout.labels
    assert len(held) == 512 and held.sum() == (shown(y, 0.38) == 1).sum()
    assert result.heldout.majority_accuracy == pytest.approx(0.99, abs=0.005)


@pytest.mark.parametrize(
    ("counts", "by_class"),
    [([20] * 7, True), ([300, 299], True), ([20, 20, 20, 6, 20], True), ([52, 41, 60], False), ([510, 490], False)],
)
def test_a_quota_for_each_class_is_noticed(counts, by_class):
    assert (class_shares.drawn_by_class(np.array(counts)) > 0.5) == by_class


def test_labels_drawn_at_random_are_seldom_taken_for_others():
    rng = np.random.default_rng(0)
    for count in (5, 50, 2000):
        chances = [selection.compare(rng.poisson(3, count), rng.poisson(3, 1000)).chance for _ in range(200)]
        assert np.mean(chances) < 0.08
    assert selection.compare(rng.normal(1, 1, 50), rng.normal(size=1000)).higher > 0.99


def test_the_hash_is_uniform_and_follows_the_seed():
    graph = wmp.Graph(torch.tensor([[0], [1]]))
    first, second = (Workspace(graph, seed=seed).draw(np.arange(100_000)) / DRAW_RANGE for seed in (0, 1))
    assert np.array_equal(Workspace(graph).draw(torch.arange(100_000)).numpy() / DRAW_RANGE, first)
    assert abs(np.histogram(first, 20, (0, 1))[0] / 5000 - 1).max() < 0.05
    assert abs(np.corrcoef([first[1:], first[:-1], second[1:]]) - np.eye(3)).max() < 0.01


@pytest.mark.parametrize("count", [0, 5, 400])
def test_the_blend_finds_the_posterior_mode(count):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2, 3, count))
    labels = (1.5 * scores[0] - 0.5 * scores[1] + rng.gumbel(size=(3, count))).argmax(0)
    given = blend.Prior(np.array([0.55, 0.05]), np.array([[14.0, 3], [3, 20]]), 9.0, temperature=2)
    offset = np.array([0.3, 0, -0.3])

    def loss(point):
        proba = softmax(np.tensordot(point[:2], scores, 1) + (point[2:] + offset)[:, None], axis=0)
        penalty = (point[:2] - given.mean) @ given.precision @ (point[:2] - given.mean) + 9 * point[2:] @ point[2:]
        return penalty / 2 - np.log(proba[labels, np.arange(count)]).sum()

    found = blend.fit_blend(given, scores, labels, offset)
    shares_alone = np.eye(5)[0]
    untempered = shares_alone + (np.r_[found.weights, found.biases] - shares_alone) / 2
    np.testing.assert_allclose(untempered, minimize(loss, np.zeros(5)).x, atol=3e-3)


@pytest.mark.parametrize(("terms", "k", "count"), [(1, 2, 1), (3, 5, 37), (25, 2, 500)])
def test_the_likelihood_has_the_derivatives_that_autograd_finds(terms, k, count):
    rng = np.random.default_rng(count)
    scores = rng.normal(3, 1, (terms, k, count)).astype(np.float32)
    labels = rng.integers(k, size=count)
    point = torch.from_numpy(rng.normal(size=terms + k))
    offset = rng.normal(size=k)

    def loss(point):
        logits = torch.einsum("t,tkn->nk", point[:terms], torch.from_numpy(scores).double()) + point[terms:]
        return torch.nn.functional.cross_entropy(logits + torch.tensor(offset), torch.tensor(labels), reduction="sum")

    proba = np.empty((k, count), np.float32)
    found = likelihood.log_loss(scores, labels, point.numpy(), offset, proba)
    assert found == pytest.approx(loss(point).item(), rel=1e-4, abs=1e-5)
    gradient, hessian = likelihood.derivatives(scores, labels, proba)
    np.testing.assert_allclose(gradient, torch.autograd.functional.jacobian(loss, point), atol=2e-3)
    np.testing.assert_allclose(hessian, torch.autograd.functional.hessian(loss, point), atol=2e-3)


@pytest.mark.parametrize("temperature", [0.3, 4])
def test_no_temperature_makes_a_signal_where_there_is_none(temperature):
    labels = (np.arange(2000) % 5 == 0).astype(np.int64)
    log_shares = np.broadcast_to(np.log([0.8, 0.2])[:, None], (2, 2000))
    scores = np.stack([log_shares, np.random.default_rng(0).normal(size=(2, 2000))])
    given = blend.Prior(np.array([1.0, 0.5]), np.eye(2), 1.0, temperature)
    assert blend.fit_blend(given, scores, labels, np.zeros(2)).proba(scores)[0].mean() == pytest.approx(0.8, abs=0.01)


def test_the_precision_of_weights_that_move_together():
    variance, common = np.random.default_rng(0).uniform(0.1, 2, (2, 6))
    covariance = np.diag(variance) + np.outer(common, common)
    np.testing.assert_allclose(prior.precision_of(variance, common, np.eye(6)), np.linalg.inv(covariance))


def test_term_statistics_match_their_formulas():
    edge_index, y = villages()
    sample = pipeline.fit(problem_of(edge_index, shown(y, 0.1), 4)).sample
    found = statistics.term_statistics(sample)
    nodes = np.arange(len(sample.labels))
    reference = sample.unlabelled[sample.names.index("direction 5")]
    for name in ("direction 4", "departure 6"):
        term = sample.names.index(name)
        held = sample.held[term]
        unlabelled = sample.unlabelled[term]
        correlation = (held - held.mean(1, keepdims=True))[sample.labels, nodes].mean() / held.var(1).sum() ** 0.5
        size = unlabelled.var(1).sum() ** 0.5
        covariance = sum(np.cov(*pair, bias=True)[0, 1] for pair in zip(unlabelled, reference, strict=True))
        assert found[term, 1] == pytest.approx(2 * correlation, abs=0.005)
        assert found[term, 3] == pytest.approx(2 * (held.argmax(0) == sample.labels).mean() - 1, abs=0.05)
        assert found[term, 7] == pytest.approx(3 * unlabelled.max(0).mean() / (size + 0.05), abs=0.005)
        assert found[term, 8] == pytest.approx(covariance / size / reference.var(1).sum() ** 0.5, abs=0.005)


def test_neither_the_blend_nor_its_prior_has_seen_the_label_that_it_is_judged_by():
    edge_index, y = villages()
    sample = pipeline.fit(problem_of(edge_index, shown(y, 0.03), 4)).sample
    expected = assessment.cross_fitted(sample)
    for place in range(5):
        changed = replace(sample, labels=np.where(np.arange(len(sample.labels)) == place, 3, 0) ^ sample.labels)
        found = assessment.cross_fitted(changed)
        assert np.array_equal(found[:, place], expected[:, place]) and not np.allclose(found, expected)


@pytest.mark.parametrize("classes", [2, 4])
def test_held_out_scores_match_scikit_learn(classes):
    rng = np.random.default_rng(classes)
    labels = rng.integers(classes, size=300)
    proba = softmax(np.eye(classes)[labels] + rng.integers(3, size=(300, classes)), axis=1)
    heldout = score_heldout(np.arange(300), labels, proba, np.full(classes, 1 / classes))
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
    perfect = delta.Checked(labels, labels)
    assert delta.delta_from_labels(delta.Checked(guesses, labels), perfect, 3) == pytest.approx(0.4, abs=0.03)


@pytest.mark.parametrize("power", [0.3, 4])
def test_validation_labels_calibrate_probabilities(power):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(3000, 3))
    checked = delta.Checked(logits / power, (logits + rng.gumbel(size=(3000, 3))).argmax(1))
    assert delta.power_from_labels(checked, checked, np.full(3, 1 / 3)) == pytest.approx(power, rel=0.1)


@pytest.mark.parametrize(("rank", "spread"), [(20, 3), (20, 300), (4, 3), (0, 3)])
def test_principal_axes_are_those_of_the_singular_value_decomposition(rank, spread):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(size, rank)))[0] for size in (200, 90))
    singular = np.geomspace(spread, 1, rank)
    x = torch.from_numpy(left * singular @ right.T).float()
    axes = principal_axes(90, 30, lambda basis: x.T @ (x @ basis), x.device)
    np.testing.assert_allclose((x @ axes).norm(dim=0), np.pad(singular, (0, 30 - rank)), rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(abs(right.T @ axes[:, :rank].numpy()), np.eye(rank), atol=0.01)


@pytest.mark.parametrize("width", [1e3, 1e4, 1e5])
def test_one_wide_column_hides_no_other_principal_axis(width):
    singular = np.r_[width, np.geomspace(1, 0.01, 199)]
    x = torch.from_numpy(np.linalg.qr(np.random.default_rng(0).normal(size=(500, 200)))[0] * singular).float()
    axes = principal_axes(200, 60, lambda basis: x.T @ (x @ basis), x.device)
    np.testing.assert_allclose(axes.T @ axes, np.eye(60), atol=1e-4)
    np.testing.assert_allclose((x @ axes).norm(dim=0)[:30], singular[:30], rtol=0.01)

"""Neighbours against scikit-learn's search, and classes against Poisson learning solved directly."""

import sys

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.datasets import load_digits, load_wine, make_moons
from sklearn.neighbors import NearestNeighbors
from sklearn.semi_supervised import LabelSpreading

import wmp_torch as wmp
from wmp_torch.inputs.points import nearest as search


def matrix(graph):
    ends, n = graph.edge_index.cpu().numpy(), graph.num_nodes
    return sp.csr_array((graph.edge_weight.cpu().numpy(), ends), (n, n)).toarray()


def some_of_each(y, count, seed):
    rng, labels = np.random.default_rng(seed), np.full(len(y), -1)
    for label in np.unique(y):
        labels[rng.choice(np.flatnonzero(y == label), count, replace=False)] = label
    return labels


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("n, d, k", [(40, 3, 5), (1500, 7, 6), (300, 90, 15)])
def test_weights_follow_the_formula(n, d, k, metric, device):
    x = np.random.default_rng(n).normal(size=(n, d)) + 0.5
    points = x / np.linalg.norm(x, axis=1, keepdims=True) if metric == "cosine" else x
    distance, found = NearestNeighbors(n_neighbors=k).fit(points).kneighbors()
    expected = np.zeros((n, n))
    np.put_along_axis(expected, found, np.exp(-7 * distance**2 / distance[:, -1:] ** 2), axis=1)
    graph = wmp.knn_graph(torch.from_numpy(x).to(device), k, metric=metric)
    assert graph.device.type == device.type
    np.testing.assert_allclose(matrix(graph), (expected + expected.T) / 2, atol=1e-4)


def test_the_approximate_search_finds_most_neighbours():
    pytest.importorskip("faiss")
    x = load_digits().data
    exact, rough = (matrix(wmp.knn_graph(x, exact=exact)) > 0 for exact in (True, False))
    assert (exact & rough).sum() > 0.95 * exact.sum()


def test_without_faiss_a_large_search_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    monkeypatch.setitem(search.EXACT_POINTS, "cpu", 50)
    with pytest.raises(ImportError, match="faiss-cpu.*exact=True"):
        wmp.knn_graph(np.random.default_rng(0).random((60, 3)))


@pytest.mark.parametrize("filled", [0.05, 0.6])
def test_storage_does_not_matter(filled):
    x = sp.random(200, 300, filled, "csr", random_state=0)
    np.testing.assert_allclose(matrix(wmp.knn_graph(x)), matrix(wmp.knn_graph(x.toarray())), atol=1e-4)


@pytest.mark.parametrize("factor, offset", [(1e-20, 0), (1e20, 0), (1, 1e3)])
def test_the_unit_and_the_origin_do_not_matter(factor, offset):
    x = np.random.default_rng(0).integers(1000, size=(100, 4)) / 8
    np.testing.assert_allclose(matrix(wmp.knn_graph(x * factor + offset)), matrix(wmp.knn_graph(x)), atol=1e-3)


@pytest.fixture(scope="module")
def among_copies():
    """Our results, our accuracy and LabelSpreading's."""
    x, y = make_moons(400, noise=0.05, random_state=0)
    x, y = (
        np.vstack([x.repeat(1 + 30 * (np.arange(400) < 20), 0), np.zeros((50, 2))]),
        y.repeat(1 + 30 * (np.arange(400) < 20)),
    )
    draws = [np.r_[some_of_each(y, 3, seed), [-1] * 50] for seed in range(8)]
    results = [wmp.classify(None, labels, x=x) for labels in draws]
    peer = np.mean([LabelSpreading("knn").fit(x, labels).transduction_[: len(y)] == y for labels in draws])
    return results, np.mean([result.pred.numpy()[: len(y)] == y for result in results]), peer


def test_copies_and_zero_rows_do_not_cut_points_off(among_copies):
    results, ours, peer = among_copies
    assert all(result.reached.all() and result.proba.isfinite().all() for result in results)
    assert ours > peer


def test_copies_cost_little_accuracy(among_copies):
    assert among_copies[1] > 0.85


@pytest.mark.parametrize("x", [np.zeros((5, 3)), np.ones((1, 2)), np.full((4, 2), np.nan), sp.csr_array((6, 500))])
def test_points_that_are_all_alike(x):
    assert wmp.knn_graph(x).num_arcs == 2 * (x.shape[0] - 1)


def test_columns_in_units_of_their_own():
    x, y = load_wine(return_X_y=True)
    right = [(wmp.classify(None, some_of_each(y, 3, seed), x=x).pred.numpy() == y).mean() for seed in range(3)]
    assert np.mean(right) > 0.9


def test_one_label_a_class_beats_poisson_learning():
    x, y = load_digits(return_X_y=True)
    graph, gains = wmp.knn_graph(x), []
    weights = matrix(graph).astype(float)
    green = np.linalg.inv(np.diag(weights.sum(1)) - weights + 1e-6)
    for seed in range(4):
        labels = some_of_each(y, 1, seed)
        poisson = green[:, labels >= 0] @ (np.eye(10)[labels[labels >= 0]] - 0.1)
        gains.append((wmp.classify(graph, labels).pred.numpy() == y).mean() - (poisson.argmax(1) == y).mean())
    assert np.mean(gains) > 0.01


def test_classes_of_very_unequal_size_are_not_forced_level():
    x, y = load_digits(return_X_y=True)
    kept = np.random.default_rng(0).random(len(y)) < np.array([1, 0, 0, 1, 0.2, 0, 0.2, 0, 0, 0])[y]
    x, y = x[kept], np.unique(y[kept], return_inverse=True)[1]
    assert (wmp.classify(None, some_of_each(y, 1, 0), x=x).pred.numpy() == y).mean() > 0.97


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: wmp.knn_graph(np.ones((5, 2)), 0), "1 or more"),
        (lambda: wmp.knn_graph(np.ones((5, 2)), metric="l1"), "metric must be"),
        (lambda: wmp.knn_graph(np.array([[1, np.inf]])), "infinite"),
        (lambda: wmp.knn_graph(np.ones((0, 2))), "a row for each"),
        (lambda: wmp.classify(None, [0, 1]), "neither a graph nor points"),
        (lambda: wmp.classify(None, [0, 1], x=np.eye(3)), "3 rows and the labels have 2"),
        (lambda: wmp.classify(None, [0, 1], x=np.eye(2), directed=True), "directed describes a graph"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("form", ["dense", "words"])
def test_autocast_changes_no_neighbour(form, device):
    x = torch.randn(600, 128, generator=torch.Generator().manual_seed(0)).to(device)
    x = x if form == "dense" else (x > 1.7).float()
    expected = wmp.knn_graph(x).edge_index
    with torch.autocast(x.device.type):
        assert torch.equal(wmp.knn_graph(x).edge_index, expected)
        assert torch.is_autocast_enabled(x.device.type)

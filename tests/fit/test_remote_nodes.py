"""Nodes that no label's flow reaches: a second graph, small components, and nodes without edges."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from fit_cases import calibration_error, cliques
from sklearn.linear_model import LogisticRegression

import wmp_torch as wmp

HALF = 2000
SECOND = np.arange(2 * HALF) >= HALF


def side_by_side(first, second):
    return np.c_[first, second + HALF]


def classify_second(edges, y, **options):
    """With every label of the first graph. Returns the result, and its accuracy on the second."""
    result = wmp.classify(edges, np.where(SECOND, -1, y), **options)
    return result, np.mean((result.pred.cpu().numpy() == y)[SECOND])


def assert_honest(result, y, right):
    assert calibration_error(result.proba.cpu()[SECOND], torch.from_numpy(y[SECOND])) < 0.07
    assert result.heldout.unlike is None and result.heldout.accuracy == pytest.approx(right, abs=0.05)


def test_a_second_graph_is_scored_by_its_neighbours_features(device):
    """The labels around a node nearly settle its class in the first graph, and the second has none."""
    rng = np.random.default_rng(0)
    model = wmp.BlockModel.planted(HALF, 2, 10, 0.8)
    edges, y = zip(model.sample(seed=0), model.sample(seed=1), strict=True)
    edges = side_by_side(*edges)
    y = torch.cat(y).numpy()
    x = rng.normal(size=(2 * HALF, 5)) + 0.5 * np.eye(5)[y] / 2**0.5
    result, right = classify_second(edges, y, x=x, device=device)

    links = sp.csr_array((np.ones(edges.shape[1]), tuple(edges)), (2 * HALF, 2 * HALF))
    links = links + links.T
    near = np.c_[x, links @ x / np.maximum(links.sum(1), 1)[:, None]]
    assert right > LogisticRegression().fit(near[~SECOND], y[~SECOND]).score(near[SECOND], y[SECOND]) - 0.02
    assert_honest(result, y, right)
    assert result.reached.all() and "remote     2,0" in str(result)
    assert set(result.explain(HALF + 1).sources) <= {"class shares", "features", "surroundings"}


@pytest.mark.parametrize("columns", [6, 100])
def test_features_that_only_tell_where_a_node_is_give_a_second_graph_no_confidence(columns):
    rng = np.random.default_rng(0)
    edges = cliques(2 * HALF // 20, 20)[0]
    y = rng.permutation(2 * HALF // 20).repeat(20) % 2
    result, _ = classify_second(edges, y, x=rng.normal(size=(2 * HALF, columns)))
    assert result.proba[SECOND].amax(1).mean() < 0.6 and result.heldout.accuracy < 0.65


def test_degrees_by_direction_speak_where_no_label_does():
    rng = np.random.default_rng(0)
    y = (rng.random(2 * HALF) < 0.3) * 1
    # Class 1 sends two or three arcs, and class 0 one or four, which no line can tell.
    source = np.arange(2 * HALF).repeat(np.where(y, rng.choice([2, 3], 2 * HALF), rng.choice([1, 4], 2 * HALF)))
    edges = np.stack([source, rng.integers(HALF, size=len(source)) + HALF * SECOND[source]])
    result, right = classify_second(edges, y, directed=True)
    assert right > 0.98
    assert_honest(result, y, right)


def test_nodes_without_edges_are_as_sure_as_their_own_features_allow():
    rng = np.random.default_rng(0)
    edges, y = wmp.BlockModel.planted(HALF, 2, 10, 0.8).sample(seed=0)
    y = np.tile(y.numpy(), 2)
    x = rng.normal(size=(2 * HALF, 5)) + np.eye(5)[y]
    x[-1] = np.nan
    result, right = classify_second(edges, y, x=x)
    # Two normal clouds whose centres are √2 apart.
    assert right == pytest.approx(0.76, abs=0.03)
    assert calibration_error(result.proba[SECOND], torch.from_numpy(y[SECOND])) < 0.05
    assert result.heldout.accuracy == pytest.approx(right, abs=0.04)
    assert result.reached[:-1].all() and not result.reached[-1]

"""Tables as people have them, against scikit-learn's models."""

import datetime
import decimal
import multiprocessing

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from torch_geometric.data import HeteroData

import wmp_torch as wmp
from wmp_torch.fit.learners.logistic import fit_logistic, log_shares
from wmp_torch.inputs.node_features import read_features

NODES = 2000
LABELLED = np.arange(NODES) < 600
USELESS = np.random.default_rng(1).integers(NODES, size=(2, 3 * NODES))


def right(x, y, edges=USELESS, **options):
    result = wmp.classify(edges, np.where(LABELLED, y, -1), x=x, **options)
    assert result.proba.isfinite().all()
    return np.mean((result.pred.cpu().numpy() == y)[~LABELLED])


def peer_right(model, x, y):
    return model.fit(x[LABELLED], y[LABELLED]).score(x[~LABELLED], y[~LABELLED])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def traits(rng):
    return rng.normal(size=(NODES, 8))


@pytest.mark.parametrize("rule", ["band", "xor", "category", "gaps", "skewed", "bins"])
def test_what_no_line_can_tell_is_found_as_by_boosting(rule, traits, rng, device):
    x = traits.copy()
    y = (traits[:, 0] + traits[:, 1] > 0) * 1
    if rule == "band":
        y = (abs(traits[:, 0]) > 0.67) * 1
    elif rule == "xor":
        y = (traits[:, 0] * traits[:, 1] > 0) * 1
    elif rule == "category":
        x[:, 0] = rng.integers(6, size=NODES)
        y = x[:, 0].astype(int) % 2
    elif rule == "gaps":
        y = rng.integers(2, size=NODES)
        x[rng.random(NODES) < np.where(y, 0.9, 0.1), 0] = np.nan
    elif rule == "skewed":
        x = np.exp(4 * traits)
    else:
        y = np.digitize(traits[:, 0], [-0.84, -0.25, 0.25, 0.84])
    assert right(x, y, device=device) > peer_right(HistGradientBoostingClassifier(max_iter=60), x, y) - 0.02


@pytest.mark.parametrize("beside", ["40 levels", "63 levels", "300 levels", "sparse words", "embedding", "outlier"])
def test_nothing_beside_them_erases_two_columns_of_numbers(beside, traits, rng):
    y = (traits[:, 0] + traits[:, 1] + 0.3 * traits[:, 2] > 0) * 1
    x = 50 + 10 * traits[:, :2]
    if beside.endswith("levels"):
        levels = int(beside.split()[0])
        x = np.c_[x, np.eye(levels)[rng.integers(levels, size=NODES)]]
    elif beside == "sparse words":
        x = sp.hstack([x, sp.random(NODES, 1000, 0.01, rng=rng)])
    elif beside == "embedding":
        x = np.c_[rng.normal(size=(NODES, 300)), x]
    else:
        x[[0, -1]] = 1e7
    assert right(x, y) > peer_right(LogisticRegression(), traits[:, :2], y) - 0.02


def test_a_threshold_is_found_among_a_thousand_columns(rng):
    x = rng.normal(size=(NODES, 1000))
    assert right(x, (abs(x[:, 700]) > 0.67) * 1) > 0.97


def test_words_and_a_threshold_beside_them_both_count(traits, rng):
    topic = rng.integers(2, size=NODES)
    y = 2 * topic + (abs(traits[:, 0]) > 0.67)
    words = rng.random((NODES, 400)) < np.where(np.arange(400) % 2 == topic[:, None], 0.08, 0.01)
    assert right(np.c_[words, traits], y) > 0.95


def test_many_classes_are_told_as_by_logistic_regression(rng):
    y = rng.integers(30, size=NODES)
    x = 0.8 * rng.normal(size=(30, 15))[y] + rng.normal(size=(NODES, 15))
    assert right(x, y) > peer_right(LogisticRegression(max_iter=300), x, y) - 0.02


@pytest.mark.parametrize("value", [1.0, 0.1, 1e30, np.nan])
def test_constant_features_change_nothing(value):
    edges, y = wmp.BlockModel.planted(NODES, 3, 8, 0.6).sample(seed=0)
    y = y.numpy()
    assert right(np.full((NODES, 5), value), y, edges) == pytest.approx(right(None, y, edges), abs=0.005)


def test_a_column_that_is_constant_among_the_labels_does_no_harm(traits):
    y = (traits[:, 0] > 0) * 1
    assert right(np.c_[traits[:, 0], ~LABELLED], y) > 0.97
    assert 0.45 < right(~LABELLED * 1.0, y) < 0.55


def test_a_frame_s_columns_become_numbers_and_categories():
    days = pd.to_datetime(["1970-01-02 06:00", None, "1970-01-05 00:00"])
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None, 3], "Int64"),
            "flag": [True, None, False],
            "price": [decimal.Decimal("1.5"), None, decimal.Decimal(2)],
            "town": ["York", None, "Bath"],
            "size": pd.Categorical(["large", None, "small"], ["small", "large"], ordered=True),
            "wait": pd.to_timedelta(["12h", None, "48h"]),
            "seen": days.tz_localize("Asia/Tokyo"),
        }
    )
    features = read_features(frame, 3, torch.device("cpu"))
    assert features.names == (*frame.columns, "seen (weekday)", "seen (hour)")
    assert features.categories == {3: ("Bath", "York")}
    expected = [[1, 1, 1.5, 1, 1, 0.5, 1.25, 4, 6], [np.nan] * 9, [3, 0, 2, 0, 0, 2, 4, 0, 0]]
    np.testing.assert_array_equal(features.values, expected)


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_a_frame_s_storage_does_not_matter(backend):
    frame = pd.DataFrame({"a": [1.5, None], "b": ["x", None], "c": pd.to_datetime(["2020-03-01", None]), "d": True})
    dates = frame.assign(c=[datetime.date(2020, 3, 1), None])
    plain, *others = (
        read_features(one, 2, torch.device("cpu"))
        for one in (frame, dates, frame.convert_dtypes(dtype_backend=backend))
    )
    for other in others:
        np.testing.assert_array_equal(other.values, plain.values)
        assert other.categories == plain.categories


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([[1], [2, 3], [3]], r"x\['a'\]: '\[2, 3\]' is not a vector"),
        ([1, "b", 2], r"x\['a'\]: 'b' is not a number"),
        ([0, np.inf, 1], r"x\[1, 'a'\]"),
    ],
)
def test_a_bad_column_is_named(column, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wmp.classify([[0, 1], [1, 2]], [0, -1, 1], x=pd.DataFrame({"a": column}))


@pytest.fixture
def shops(rng, traits):
    """The class turns on which of forty towns a shop is in, and on whether it opened at a weekend."""
    town = rng.integers(40, size=NODES)
    opened = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1000, size=NODES), "D")
    frame = pd.DataFrame({"town": [f"town {number}" for number in town], "opened": opened, "device": traits[:, 0]})
    return frame, 2 * (rng.random(40) < 0.5)[town] + (opened.day_of_week >= 5)


@pytest.mark.parametrize("given_as", ["graph", "points", "HeteroData", "files"])
def test_categories_and_dates_count_under_their_names(given_as, shops):
    frame, y = shops
    labels = np.where(LABELLED, y, -1)
    if given_as == "HeteroData":
        data = HeteroData()
        data["owner", "owns", "shop"].edge_index = torch.from_numpy(USELESS)
        result = wmp.classify(data, {"shop": labels}, x={"owner": frame[["device"]], "shop": frame})
    elif given_as == "files":
        sheet = frame.assign(opened=frame.opened.dt.day_of_week).rename_axis("id").reset_index()
        result = wmp.classify_table(USELESS.T.tolist(), dict(enumerate(y[LABELLED])), features=sheet[::-1])
        assert np.mean(result.table.label.astype(int) == y[result.table.node.astype(int)]) > 0.98
    else:
        result = wmp.classify(USELESS if given_as == "graph" else None, labels, x=frame)
    assert given_as == "files" or np.mean(result.pred.numpy() == y) > 0.98
    named = next(line for line in str(result).splitlines() if line.startswith("columns"))
    assert "town" in named and "opened" in named and "device" not in named


def test_logistic_regression_is_scikit_learn_s(traits, rng):
    rows = (traits / traits.std(0)).astype(np.float32)[:500]
    y = (rows[:, :3] + rng.gumbel(size=(500, 3))).argmax(1)
    logits = fit_logistic(rows, y, 3)(torch.from_numpy(rows)) + torch.from_numpy(log_shares(y, 3))
    np.testing.assert_allclose(logits.softmax(1), LogisticRegression().fit(rows, y).predict_proba(rows), atol=0.01)


def test_threads_and_a_forked_child_give_the_same_answer(traits):
    x = np.tile(traits, 8)
    y = (traits[:, 0] * traits[:, 1] > 0) * 1
    expected = right(x, y)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(right, (x, y)).get(timeout=120) == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("count", [2, 3, 5])
def test_a_handful_of_labels_is_enough(count, shops):
    frame, y = shops
    labels = np.full(NODES, -1)
    labels[:count] = np.arange(count) % 2
    result = wmp.classify(USELESS[:, :1000], labels, x=frame)
    assert result.proba.isfinite().all() and result.reached.all() and "remote" in str(result)

"""Labels that were not drawn at random: the class shares, and held-out scores that must not mislead.

With WMP_GRAPHS set to the folders of the accuracy benchmarks, the public graphs are tested beside their stand-ins.
"""

import os
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from fit_cases import (
    accuracy,
    block_model,
    calibration_error,
    each_of,
    heavy_tailed,
    is_honest,
    known_miss,
    label_propagation,
    overstatement,
    shown,
    some,
    villages,
)
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import kneighbors_graph

import wmp_torch as wmp


def public(name):
    files = [Path(folder, f"{name}.npz") for folder in os.environ.get("WMP_GRAPHS", "").split(os.pathsep) if folder]
    for file in filter(Path.exists, files):
        return dict(np.load(file))
    pytest.skip("WMP_GRAPHS names no folder with this graph")


def graph_of(case):
    if callable(case):
        return case()
    data = public(case)
    return torch.from_numpy(data["edges"]).long(), torch.from_numpy(data["y"]).long()


def top(edge_index, y, count, among=True):
    hubs = (torch.bincount(edge_index.flatten(), minlength=len(y)) * among).topk(count).indices
    return torch.full_like(y, -1).index_put_((hubs,), y[hubs])


def test_unreached_nodes_get_the_shares_that_validation_labels_show():
    edge_index, y = block_model(([0.15, 0.25, 0.6], np.diag([30, 18, 7]) + 1), 3000).sample(seed=0)
    train, val = each_of(y, y, 20) >= 0, torch.arange(3000) % 6 == 0
    labels, masks = torch.cat([y, y[:1]]), [torch.cat([mask, mask[:1] & False]) for mask in (train & ~val, val)]
    result = wmp.classify(edge_index, labels, masks[0], val_mask=masks[1])
    assert result.pred[-1] == 2 and result.proba[-1].tolist() == pytest.approx([0.15, 0.25, 0.6], abs=0.05)


@pytest.mark.parametrize(
    ("name", "validated", "least"),
    [
        pytest.param("cora", True, 0.79, marks=known_miss("it gets 78.9%", narrowly=True)),
        ("citeseer", True, 0.57),
        ("cora", False, 0.75),
    ],
)
def test_public_splits(name, validated, least):
    data, (edge_index, y) = public(name), graph_of(name)
    result = wmp.classify(edge_index, y, data["train_mask"], val_mask=data["val_mask"] if validated else None)
    assert accuracy(result.pred[data["test_mask"]], y[data["test_mask"]]) >= least


@pytest.mark.parametrize("rates", [[[8, 2], [2, 120]], [[8, 3], [3, 100]]], ids=["clear", "fainter"])
def test_equal_numbers_of_labels_do_not_make_a_rare_class_common(rates):
    found = []
    for seed in range(5):
        edge_index, y = block_model(([0.95, 0.05], rates), 10_000).sample(seed=seed)
        labels = each_of(y, y, 20, 10 * seed)
        found.append(accuracy(wmp.classify(edge_index, labels).pred, y, labels))
    assert np.mean(found) > 0.95


@pytest.mark.parametrize("case", [heavy_tailed, "facebook_pages"])
def test_labelled_hubs_do_not_speak_for_the_rest(case):
    edge_index, y = graph_of(case)
    labels = top(edge_index, y, len(y) // 50)
    result = wmp.classify(edge_index, labels)
    assert result.heldout.unlike == "they have more edges" and is_honest(result, y, labels, within=0.15)
    assert overstatement(result, y, labels) < 0.1
    assert accuracy(result.pred, y, labels) > accuracy(label_propagation(edge_index, labels), y, labels) - 0.03


@pytest.mark.parametrize(
    ("case", "at_hubs"),
    [
        (heavy_tailed, 0),
        pytest.param(heavy_tailed, 1, marks=known_miss("it states 11 points too much")),
        pytest.param("github", 0, marks=known_miss("it states 11 points too much")),
        ("github", 1),
    ],
)
def test_degrees_do_not_learn_how_the_labels_were_drawn(case, at_hubs):
    edge_index, y = graph_of(case)
    count = len(y) // 100
    labels = torch.maximum(top(edge_index, y, count, y == at_hubs), some(y, count, 0, y != at_hubs))
    result = wmp.classify(edge_index, labels)
    assert accuracy(result.pred, y, labels) > accuracy(label_propagation(edge_index, labels), y, labels) - 0.03
    assert abs(overstatement(result, y, labels)) < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_the_least_certain_nodes_do_not_speak_for_the_rest(seed):
    x, y = load_digits(return_X_y=True)
    graph, y = wmp.Graph(kneighbors_graph(x, 10)), torch.from_numpy(y)
    labels = each_of(y, y, 2, 10 * seed)
    for _ in range(2):
        asked = wmp.classify(graph, labels).proba.amax(1).topk(25, largest=False).indices
        labels[asked] = y[asked]
    assert is_honest(wmp.classify(graph, labels), y, labels)


@pytest.mark.parametrize("case", [lambda: block_model(([0.98, 0.02], [[6, 5], [5, 90]]), 40_000).sample(), "elliptic"])
def test_recall_is_that_of_the_predictions_under_the_given_shares(case):
    edge_index, y = graph_of(case)
    labels = each_of(y, y, 300)
    result, rare = wmp.classify(edge_index, labels, class_shares=[0.98, 0.02]), (y == 1) & (labels < 0)
    assert float(result.heldout.recall[1]) == pytest.approx(accuracy(result.pred[rare], y[rare]), abs=0.1)
    assert result.heldout.majority_accuracy == pytest.approx(0.98, abs=0.005)


@pytest.mark.parametrize("case", [lambda: villages(40, 25, 40), "email_eu_core"])
def test_classes_of_one_label_widen_the_error(case):
    (edge_index, y), within = graph_of(case), []
    for seed in range(10):
        labels = shown(y, 0.02, seed)
        labels = torch.maximum(labels, torch.where(torch.isin(y, labels), -1, each_of(y, y, 1, seed)))
        result = wmp.classify(edge_index, labels)
        if result.heldout is not None:
            within.append(
                abs(result.heldout.accuracy - accuracy(result.pred, y, labels)) < result.heldout.accuracy_error
            )
    assert np.mean(within) >= 0.7


@pytest.mark.parametrize("case", [lambda: villages(120, 25, 12), "lastfm_asia"])
@pytest.mark.parametrize("others", [0, 3])
def test_guesses_that_are_all_alike_carry_no_evidence(case, others):
    edge_index, y = graph_of(case)
    positive = (y == y.bincount().argsort()[-3]).long()
    labels, guesses = some(positive, 30, 0, positive), torch.zeros_like(y)
    guesses[:others] = 1
    result = wmp.classify(edge_index, labels, guesses=guesses)
    assert result.delta < 0.1 and roc_auc_score(positive[labels < 0], result.proba[labels < 0, 1]) > 0.85


def no_signal():
    return wmp.BlockModel.planted(3000, 4, 8, 0).sample()


@pytest.mark.parametrize("case", [villages, no_signal, "actor", "citeseer", "cora"])
def test_a_trained_model_s_probabilities_are_not_taken_at_their_word(case):
    edge_index, y = graph_of(case)
    if callable(case):
        x = np.random.default_rng(0).normal(size=(len(y), 40)) + np.eye(40)[y]
    else:
        x = sp.csr_matrix(tuple(public(case)[f"x_{part}"] for part in ("data", "indices", "indptr"))).astype(float)
    for share in (0.1, 0.48):
        labels = shown(y, share).numpy()
        guesses = LogisticRegression(alpha=1 if isinstance(case, str) else 10, max_iter=300)
        guesses = guesses.fit(x[labels >= 0], labels[labels >= 0]).predict_proba(x)
        hidden = (labels < 0) & (y.numpy() >= 0)
        assert calibration_error(wmp.classify(edge_index, labels, guesses=guesses).proba[hidden], y[hidden]) <= 0.08


def test_labelled_centres_of_stars_do_not_speak_for_their_leaves():
    rng = np.random.default_rng(0)
    centres = rng.integers(3, size=200)
    star = rng.integers(200, size=3800)
    y = torch.from_numpy(np.r_[centres, np.where(rng.random(3800) < 0.9, centres[star], rng.integers(3, size=3800))])
    labels = y.where(torch.arange(4000) < 200, -1)
    result = wmp.classify(np.stack([np.arange(200, 4000), star]), labels)
    assert accuracy(result.pred, y, labels) > 0.92 and is_honest(result, y, labels)


@pytest.mark.parametrize("case", [heavy_tailed, "lastfm_asia", "amazon_photo"])
def test_probabilities_hold_after_three_rounds_of_suggestions(case):
    edge_index, y = graph_of(case)
    labels = some(y, 30)
    for _ in range(3):
        asked = wmp.classify(edge_index, labels).suggest(30)
        labels[asked] = y[asked]
    assert abs(overstatement(wmp.classify(edge_index, labels), y, labels)) < 0.15

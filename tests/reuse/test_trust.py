"""`sets`, `novelty` and `audit`, against the hidden classes."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from reuse_cases import NAMES, every, named_result, world
from sklearn.datasets import load_digits
from sklearn.metrics import average_precision_score, pairwise_distances, roc_auc_score

import wmp_torch as wmp
from wmp_torch.fit.conformal import threshold_for
from wmp_torch.report import render_report

EDGES, Y, FRAME = world(0)


@pytest.mark.parametrize("count", [1, 8, 9, 19, 200])
@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.95])
def test_the_threshold_is_split_conformal_s(count, coverage):
    own = np.random.default_rng(count).random(count)
    rank = math.ceil(round((count + 1) * coverage, 9))
    expected = np.sort(own)[-rank] if rank <= count else 0
    assert threshold_for(own, np.full(count, 1 / count), coverage) == expected


def test_sets_cover_where_classes_are_held_out_unevenly(device):
    model = wmp.BlockModel([7000, 1000], np.array([[6, 6], [6, 30]]) / 8000)
    covered = []
    for seed in range(6):
        edges, y = model.sample(seed=seed)
        shown = every(4, 8000)
        sets = wmp.classify(edges, y, shown, device=device, seed=seed).sets(0.9).cpu()
        assert torch.equal(sets[shown], torch.eye(2, dtype=torch.bool)[y[shown]])
        covered.append(sets[~shown].gather(1, y[~shown, None]).float().mean())
    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)


def test_sets_cover_on_a_graph_without_labels():
    edges, y, frame = world(1, 3000)
    sets = named_result().fit.apply(edges, x=frame).sets(0.9)
    assert 0.87 < sets.gather(1, y[:, None]).float().mean() < 0.97 and sets.sum(1).float().mean() < 2


def test_too_few_labels_rule_no_class_out():
    result = wmp.classify(EDGES, Y, every(70))
    assert result.sets(0.95)[~result.given].all() and not result.sets(0.5)[~result.given].all()
    with pytest.raises(ValueError, match="between 0 and 1"):
        result.sets(90)


def test_the_summary_withdraws_the_guarantee():
    result = wmp.classify(EDGES, Y, every(3), guesses=Y)
    assert result.heldout.unlike and "guarantee of coverage does not hold" in str(result)


def test_a_class_without_labels_is_novel():
    x, y = load_digits(return_X_y=True)
    shown = every(8, len(y)).numpy() & (y != 4)
    novelty = wmp.classify(None, y, shown, x=x).novelty.numpy()
    nearest = pairwise_distances(x, x[shown]).min(1)
    assert roc_auc_score(y[~shown] == 4, novelty[~shown]) >= roc_auc_score(y[~shown] == 4, nearest[~shown])
    assert not novelty[shown].any() and novelty.max() < 1
    # For nodes like the labels, a quantile is uniform.
    assert np.quantile(novelty[~shown & (y != 4)], [0.25, 0.5, 0.9]) == pytest.approx([0.25, 0.5, 0.9], abs=0.12)


def test_without_features_novelty_follows_the_labels_walks():
    edges, y = wmp.BlockModel.planted(2000, 4, 10, 0.9).sample(seed=0)
    shown = every(7, 2000) & (y < 3)
    novelty = wmp.classify(edges, y, shown).novelty
    assert roc_auc_score(y[~shown] == 3, novelty[~shown]) > 0.9
    assert float(novelty[~shown & (y < 3)].median()) == pytest.approx(0.5, abs=0.12)


def test_odd_features_are_novel_among_ordinary_neighbours():
    edges, _, frame = world(1)
    frame.loc[::50, "amount"] = 40
    assert named_result().fit.apply(edges, x=frame).novelty[::50].min() > 0.95


def test_the_audit_finds_flipped_labels_among_all():
    edges, y = wmp.BlockModel.planted(3000, 3, 8, 0.7).sample(seed=0)
    is_flipped = every(11, 3000)
    labels = pd.Series(NAMES[(y + is_flipped) % 3], [f"n{node}" for node in range(3000)])
    result = wmp.classify(edges, labels, every(2, 3000), val_mask=torch.arange(3000) % 4 == 1)
    table = result.audit()
    assert table.columns.tolist() == ["node", "label", "probability", "likeliest"] and len(table) == 2250
    assert table["probability"].is_monotonic_increasing and table["label"].tolist() == labels[table["node"]].tolist()
    rows = labels.index.get_indexer(table["node"])
    assert average_precision_score(is_flipped[rows], -table["probability"]) > 0.9
    assert np.mean(table["likeliest"] == NAMES[y[rows]]) > 0.95
    assert f"<bdi>{table['node'][0]}</bdi>" in render_report(result).partition('id="disputed"')[2]


def test_neither_a_label_nor_its_guess_vouches_for_itself():
    """Random labels can be predicted only by having been seen."""
    labels = torch.randint(3, (600,), generator=torch.Generator().manual_seed(0))
    table = wmp.classify(EDGES, labels, every(2), guesses=labels).audit()
    assert np.mean(table["label"] == table["likeliest"]) < 0.42


def test_a_label_that_no_others_can_judge_comes_last():
    table = wmp.classify([[0, 1, 2], [1, 2, 3]], [0, 0, -1, 1]).audit()
    assert table["node"].tolist()[-1] == 3 and table[["probability", "likeliest"]].isna().sum().tolist() == [1, 1]

"""`classify(..., multilabel=True)`, against scikit-learn's scores, label propagation and a loop over the targets."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from fit_cases import each_of, interests, label_propagation_scores, villages
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from torch_geometric.data import HeteroData

import wmp_torch as wmp
from wmp_torch.engine import budget
from wmp_torch.native import memory

EDGES, Y = interests()
N, TARGETS = Y.shape
GRAPH = wmp.Graph(EDGES, N)
# Each node's turn to be labelled.
TURN = torch.from_numpy(np.random.default_rng(1).permutation(N))
SHOWN = TURN % 5 == 0


def classify(y=Y, mask=SHOWN, graph=GRAPH, **options):
    return wmp.classify(graph, y, mask, multilabel=True, **options)


def auc(proba, y=Y, rows=~SHOWN):
    return roc_auc_score(y[rows], proba[rows].cpu())


def loss(proba, y=Y, rows=~SHOWN):
    return log_loss(y[rows].flatten(), proba[rows].flatten().double())


def one_by_one(y, graph=GRAPH):
    return torch.stack([wmp.classify(graph, column, SHOWN).proba[:, 1] for column in y.T], dim=1)


def coins(columns, share=0.2, seed=0):
    return torch.from_numpy(np.random.default_rng([seed, 7]).random((N, columns)) < share).float()


@pytest.fixture(scope="module")
def result():
    return classify()


def test_it_beats_label_propagation_and_matches_a_loop_over_the_targets(result):
    loop = one_by_one(Y)
    assert auc(result.proba) > auc(label_propagation_scores(EDGES, Y, SHOWN))
    assert auc(result.proba) > auc(loop) - 0.01
    assert loss(result.proba) < loss(loop) * 1.01


@pytest.mark.parametrize("each", [1, 2])
def test_a_positive_or_two_for_each_target_do_as_well_as_label_propagation(each):
    edges, village = villages(count=12, size=100, classes=12)
    y = torch.eye(12)[village]
    shown = each_of(village, village, each) >= 0
    found = classify(y, shown, edges)
    assert auc(found.proba, y, ~shown) > auc(label_propagation_scores(edges, y, shown), y, ~shown) - 0.01


def test_given_labels_come_back_and_the_rest_are_calibrated(result):
    assert result.proba.shape == result.pred.shape == (N, TARGETS)
    assert torch.equal(result.proba[SHOWN], Y[SHOWN]) and torch.equal(result.given, SHOWN[:, None].expand(N, TARGETS))
    assert torch.equal(result.pred, result.proba > 0.5)
    proba = result.proba[~SHOWN]
    for low, high in [(0, 0.05), (0.05, 0.2), (0.2, 0.5), (0.5, 1)]:
        inside = (proba > low) & (proba <= high)
        assert float(Y[~SHOWN][inside].mean()) == pytest.approx(float(proba[inside].mean()), abs=0.01 + 0.08 * high)


def test_held_out_scores_foretell_those_of_hidden_nodes(result):
    heldout = result.heldout
    each = roc_auc_score(Y[~SHOWN], result.proba[~SHOWN], average=None)
    assert heldout.auc == pytest.approx(each.mean(), abs=0.03)
    assert heldout.log_loss == pytest.approx(loss(result.proba), rel=0.12)
    assert heldout.baseline_log_loss == pytest.approx(loss(Y[SHOWN].mean(0).expand(N, -1), rows=SHOWN), rel=0.01)
    np.testing.assert_allclose(heldout.by_target.auc, each, atol=0.12)
    assert heldout.by_target.positives.tolist() == Y[SHOWN].sum(0).tolist()
    assert heldout.by_target.signal.all()


@pytest.mark.parametrize("labels", [40, 600])
def test_targets_that_are_noise_show_no_signal(labels):
    noise = coins(30)
    shown = TURN % (N // labels) == 0
    found = classify(noise, shown, x=coins(8, seed=1))
    assert found.heldout.auc == pytest.approx(0.5, abs=0.06)
    assert not found.heldout.by_target.signal.any() and "no target is predicted clearly" in str(found)
    assert loss(found.proba, noise, ~shown) < 1.03 * loss(torch.full_like(noise, 0.2), noise, ~shown)


def test_noise_does_not_borrow_the_weights_of_other_targets():
    y = torch.cat([Y, coins(3)], dim=1)
    found = classify(y)
    assert found.heldout.by_target.signal.tolist() == [True] * TARGETS + [False] * 3
    assert loss(found.proba[:, TARGETS:], y[:, TARGETS:]) < 1.03 * loss(torch.full((N, 3), 0.2), y[:, TARGETS:])


def test_labels_outside_the_mask_have_no_effect(result):
    for hidden in (1 - Y, torch.full_like(Y, 7)):
        assert torch.equal(classify(Y.where(SHOWN[:, None], hidden)).proba, result.proba)


@pytest.mark.parametrize(
    "form",
    [
        lambda: (Y.where(SHOWN[:, None], torch.nan), None),
        lambda: (Y.long().where(SHOWN[:, None], -1).numpy(), None),
        lambda: (Y.bool(), SHOWN.nonzero()[:, 0]),
        lambda: (Y.byte(), SHOWN),
        lambda: (Y.half().to_sparse(), SHOWN),
        lambda: (sp.csr_array(Y.numpy()), SHOWN),
        lambda: (Y.tolist(), SHOWN.numpy()),
        lambda: (pd.DataFrame(Y.where(SHOWN[:, None], torch.nan).numpy()).astype("boolean"), None),
    ],
)
def test_every_form_of_the_matrix_gives_one_answer(form, result):
    assert torch.equal(classify(*form()).proba, result.proba)


def test_a_data_frame_names_the_targets_and_the_rows(result):
    frame = pd.DataFrame(Y.numpy(), [f"n{row}" for row in range(N)], [f"t{column}" for column in range(TARGETS)])
    named = classify(frame, pd.Series(SHOWN.numpy(), frame.index)[::-1])
    table = named.table
    assert named.targets == frame.columns.tolist() and table.index.equals(frame.index)
    np.testing.assert_array_equal(table[[f"p_{name}" for name in frame]], result.proba)
    for row in (0, 5, 7, 11):
        assert table["labels"].iloc[row] == " | ".join(frame.columns[result.pred[row].numpy()])
    assert table["likeliest"].iloc[7] == f"t{int(result.proba[7].argmax())}"
    assert table["source"].tolist() == np.where(SHOWN, "given", "inferred").tolist()


def test_an_unknown_entry_is_no_negative_and_is_predicted():
    is_unknown = coins(TARGETS, 0.5).bool()
    found = classify(Y.masked_fill(is_unknown, torch.nan))
    assert torch.equal(found.given, SHOWN[:, None] & ~is_unknown)
    assert float(found.proba[~SHOWN].mean()) == pytest.approx(float(Y.mean()), rel=0.15)
    loop = one_by_one(Y.masked_fill(is_unknown, torch.nan))
    assert loss(found.proba) < loss(loop) * 1.01
    assert loss(found.proba, rows=SHOWN) < loss(loop, rows=SHOWN) * 1.01


def test_a_node_s_own_labels_speak_for_those_that_it_lacks():
    noise = coins(1, 0.3)
    y = torch.cat([noise, noise, Y], dim=1)
    lacking = TURN % 20 == 0
    complete = classify(y).proba
    y[lacking, 0] = torch.nan
    proba = classify(y).proba
    assert auc(proba[:, 0], noise[:, 0], lacking) > 0.99
    assert loss(proba[:, :1], noise) < 1.01 * loss(complete[:, :1], noise)


def test_targets_that_go_together_help_each_other():
    """Each is one hidden target, with a draw of its own that hides half the positives."""
    y = Y[:, :1] * coins(10, 0.5)
    alone = torch.cat([classify(column[:, None]).proba for column in y.T], dim=1)
    assert auc(classify(y).proba, y) > auc(alone, y) + 0.02


def test_a_target_without_both_kinds_of_label_gets_its_share_and_a_note(result):
    y = torch.cat([torch.tensor([0, 1, torch.nan]).expand(N, 3), Y], dim=1)
    found = classify(y)
    count = int(SHOWN.sum())
    expected = torch.tensor([0.5 / (count + 1), (count + 0.5) / (count + 1), 0.5])
    torch.testing.assert_close(found.proba[~SHOWN, :3], expected.expand(N - count, 3))
    assert torch.equal(found.proba[:, 3:], result.proba)
    assert found.heldout.by_target.auc[:3].isnan().all() and found.heldout.auc == pytest.approx(result.heldout.auc)
    for kind, name in (("positive label", 0), ("negative label", 1), ("label", 2)):
        assert f"no {kind} for 1 target, so every node gets its share: '{name}'" in str(found)
    assert classify(y[:, :3]).heldout is None


def test_nodes_out_of_reach_get_the_shares():
    y = torch.cat([Y, torch.full((3, TARGETS), torch.nan)])
    found = classify(y, SHOWN.nonzero()[:, 0], torch.cat([EDGES, torch.tensor([[N], [N + 1]])], dim=1))
    assert found.reached.tolist() == [True] * N + [False] * 3
    torch.testing.assert_close(found.proba[N:], Y[SHOWN].mean(0).expand(3, -1), atol=1e-3, rtol=0)


def test_far_nodes_on_a_path_follow_their_nearest_labels():
    nodes = torch.arange(20_000)
    y = torch.stack([nodes // 2000 % 2, nodes // 5000 % 2, nodes // 4000 % 3 == 0], dim=1).float()
    shown = nodes % 200 == 100
    found = classify(y, shown, torch.stack([nodes[:-1], nodes[1:]]))
    assert found.reached.all() and (found.pred == y)[~shown].float().mean() > 0.95


def test_unlike_neighbours_are_evidence_too():
    edges, side = wmp.BlockModel.planted(N, 2, 8, -0.8).sample(seed=0)
    y = torch.cat([side[:, None], coins(3)], dim=1)
    assert auc(classify(y, graph=edges).proba[:, 0], side) > 0.97


def test_validation_labels_judge_and_are_never_propagated():
    held = TURN % 5 == 1
    found = classify(val_mask=held)
    assert not found.given[held].any() and found.heldout.by_target.positives.tolist() == Y[held].sum(0).tolist()
    assert found.heldout.auc == pytest.approx(auc(found.proba, rows=held), abs=0.02)
    assert auc(found.proba, rows=TURN % 5 > 1) == pytest.approx(auc(found.proba, rows=held), abs=0.02)


def test_one_validation_node_does_not_upset_the_answer(result):
    blank = (~SHOWN & ~Y.any(1)).nonzero()[0]
    assert loss(classify(val_mask=blank).proba) < 1.15 * loss(result.proba)


@pytest.mark.parametrize("kind", ["embedding", "words", "table"])
def test_features_reveal_targets_that_the_graph_does_not(kind):
    values = torch.randn(N, 4, generator=torch.Generator().manual_seed(0))
    hidden = (values[:, :2].abs() > 1 if kind == "table" else values[:, :2] > 0.5).float()
    x = {
        "embedding": lambda: values @ torch.randn(4, 100, generator=torch.Generator().manual_seed(1)),
        "words": lambda: torch.cat([hidden.repeat(1, 10) * coins(20, 0.4), coins(200, 0.02)], dim=1).to_sparse(),
        "table": lambda: pd.DataFrame(values.exp().numpy()).assign(town=pd.Categorical(TURN.numpy() % 7)),
    }[kind]()
    y = torch.cat([hidden, Y], dim=1)
    proba = classify(y, x=x).proba
    assert auc(proba[:, :2], hidden) > 0.95
    assert auc(proba[:, 2:]) > auc(classify().proba) - 0.01


def test_a_dozen_labels_make_use_of_features_on_a_useless_graph():
    """The peer is told to ignore the graph."""
    shown = np.arange(600) < 12
    gaps = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y = rng.random((600, 1)) < 0.5
        x = rng.normal(y, 1, (600, 4))
        proba = wmp.classify(rng.integers(600, size=(2, 1500)), y, shown, x=x, multilabel=True).proba
        peer = LogisticRegression().fit(x[shown], y[shown, 0]).decision_function(x)
        gaps.append(roc_auc_score(y[~shown], peer[~shown]) - roc_auc_score(y[~shown], proba[~shown]))
    assert np.mean(gaps) < 0.12


def test_weights_tell_good_edges_from_bad():
    noise = torch.randint(N, (2, 4 * EDGES.shape[1]), generator=torch.Generator().manual_seed(0))
    edges = torch.cat([EDGES, noise], dim=1)
    weight = torch.cat([torch.ones(EDGES.shape[1]), torch.full((noise.shape[1],), 0.01)])
    assert auc(classify(graph=edges, edge_weight=weight).proba) > auc(classify(graph=edges).proba) + 0.03


def test_direction_is_evidence_if_asked_for():
    y = coins(2, 0.4)
    ends = torch.randint(N, (2, 5 * N), generator=torch.Generator().manual_seed(0))
    edges = torch.where(y[ends[0], 0] > 0, ends, ends.flip(0))
    assert auc(classify(y, graph=edges, directed=True).proba[:, 0], y[:, 0]) > 0.9
    assert auc(classify(y, graph=edges).proba[:, 0], y[:, 0]) < 0.6


def test_hetero_data_gives_rows_of_the_labelled_type():
    data = HeteroData()
    data["user", "joins", "club"].edge_index = EDGES
    found = wmp.classify(data, {"user": Y}, {"user": SHOWN}, multilabel=True)
    loop = [wmp.classify(data, {"user": column}, {"user": SHOWN}).proba[:, 1] for column in Y.T]
    assert found.proba.shape == Y.shape and auc(found.proba) > auc(torch.stack(loop, dim=1)) - 0.02


def test_many_targets_and_short_memory_go_in_slices(result, monkeypatch):
    many = classify(Y.repeat(1, 7))
    assert auc(many.proba, Y.repeat(1, 7)) == pytest.approx(auc(result.proba), abs=0.01)
    monkeypatch.setattr(budget, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available", lambda device: 4 * N * 400)
    assert [part.stop - part.start for part in budget.target_slices(N, TARGETS, 2, GRAPH.device)] == [6, 6]
    assert auc(classify().proba) == pytest.approx(auc(result.proba), abs=0.01)
    with pytest.raises(MemoryError, match="84 targets on 3,000 nodes"):
        classify(Y.repeat(1, 7))


@pytest.mark.parametrize("seed", range(12))
def test_tiny_jobs_give_probabilities(seed):
    rng = np.random.default_rng(seed)
    nodes = int(rng.integers(2, 12))
    y = rng.choice([0, 1, np.nan], (nodes, int(rng.integers(1, 20))))
    y[0, 0] = 1
    edges = rng.integers(nodes, size=(2, int(rng.integers(0, 20))))
    options = [{}, {"x": rng.random((nodes, 3))}, {"edge_weight": rng.random(edges.shape[1])}, {"val_mask": [1]}]
    found = wmp.classify(edges, y, multilabel=True, directed=seed > 7, **options[seed % 4])
    assert ((found.proba > 0) & (found.proba < 1))[~found.given].all()
    assert found.proba[found.given].tolist() == y[found.given.numpy()].tolist() and "targets" in str(found)


@pytest.mark.parametrize(
    "labels",
    [
        Y,
        Y.where(coins(TARGETS) == 0, torch.nan),
        sp.csr_array(Y.numpy()),
        Y.to_sparse(),
        pd.DataFrame(Y.numpy()).astype(bool),
        pd.DataFrame(Y.numpy()).astype("Int64").mask(coins(TARGETS).bool().numpy()),
        pd.Series([row.nonzero()[:, 0].tolist() for row in Y]),
        [row.nonzero()[:, 0].tolist() for row in Y],
    ],
    ids=["dense", "gaps", "scipy", "sparse", "frame", "nullable", "series of lists", "lists"],
)
def test_several_labels_without_the_option_get_an_error_that_names_it(labels):
    with pytest.raises((ValueError, TypeError), match="multilabel=True"):
        wmp.classify(GRAPH, labels, SHOWN)


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        (Y[:, 0], {}, r"matrix \[n, targets\], got \[3000\]"),
        ([[0], [1, 2]], {}, "MultiLabelBinarizer"),
        (Y * 2, {}, r"labels\[\d+, \d+\] is 2.0"),
        (Y * 2 - 1, {}, "-1 could mean no or unknown"),
        (Y * torch.nan, {}, "no label at all"),
        (Y[:100], {}, "3000 nodes"),
        (sp.csr_array((N, 5000)), {}, "5,000 targets"),
        (pd.DataFrame({"a": Y[:, 0], "name": "Al"}), {}, "column 'name'"),
        (pd.DataFrame(Y[:, :2].numpy(), columns=["a", "a"]), {}, "two columns named 'a'"),
        (Y, {"guesses": Y}, "guesses is for one class a node"),
        (Y, {"class_shares": [1, 1]}, "class_shares is for one class a node"),
    ],
)
def test_bad_input_is_named(labels, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        classify(labels, None, **options)


@pytest.mark.cuda
def test_a_gpu_gives_the_cpu_s_answer(result):
    found = classify(Y.cuda(), graph=EDGES.cuda())
    assert found.proba.is_cuda and found.heldout.auc == pytest.approx(result.heldout.auc, abs=1e-3)
    torch.testing.assert_close(found.proba.cpu(), result.proba, atol=5e-3, rtol=0)

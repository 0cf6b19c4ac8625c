"""A kept fit, on its own graph and on others."""

import numpy as np
import pandas as pd
import pytest
import torch
from reuse_cases import NAMES, every, named_result, right, words_for, world
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression
from torch_geometric.data import HeteroData

import wmp_torch as wmp
from wmp_torch.fit.columns.fingerprints import places_in
from wmp_torch.report import render_report

EDGES, Y, FRAME = world(0)
NODE = torch.arange(600)
SHOWN = {"labels": Y, "mask": every(5)}
APART = EDGES[:, (EDGES < 590).all(0) & ((EDGES % 4 == 3).sum(0) != 1)]
NOISY = wmp.paper.noisy_labels(Y, 0.5, 3)
POINTS, MOON = make_moons(200, noise=0.05, random_state=0)
# What `apply` is given too, and what only `classify` is.
CASES = {
    "plain": (EDGES, SHOWN, {"seed": 3}),
    "weights": (EDGES, SHOWN | {"edge_weight": 1 + EDGES.sum(0) % 7}, {"class_shares": [1, 2, 3]}),
    "a given model": (EDGES, SHOWN, {"model": wmp.BlockModel.planted(600, 3, 6, 0.6), "depth": 4}),
    "an absent class": (EDGES, SHOWN | {"labels": 2 * Y}, {}),
    "noisy labels": (EDGES, {"guesses": NOISY}, {}),
    "probabilities": (EDGES, SHOWN | {"guesses": 0.5 * torch.eye(3)[NOISY] + 0.5 / 3}, {}),
    "words and a table": (
        EDGES,
        SHOWN | {"x": torch.cat([words_for(Y), torch.tensor(FRAME[["amount"]].values)], 1)},
        {},
    ),
    "remote nodes": (APART, {"labels": Y, "mask": every(4), "x": FRAME}, {"val_mask": NODE % 10 == 1}),
    "types": (EDGES, SHOWN | {"edge_type": EDGES.sum(0) % 3 // 2, "directed": True}, {"val_mask": NODE % 5 == 1}),
    "types of node": (EDGES, SHOWN | {"node_type": (NODE % 5 == 2).long()}, {}),
    "points": (None, {"labels": MOON, "mask": np.arange(8), "x": POINTS}, {}),
}


@pytest.mark.parametrize("name", CASES)
def test_on_its_own_graph_a_saved_fit_gives_the_same(name, tmp_path, device):
    graph, evidence, settings = CASES[name]
    result = wmp.classify(graph, **evidence, **settings, device=device)
    result.fit.save(tmp_path / "model.wmp")
    fit = wmp.load_fit(tmp_path / "model.wmp")
    learned = set(fit.learned)
    again = fit.apply(graph, **evidence, device=device)
    torch.testing.assert_close(again.proba, result.proba, atol=1e-5, rtol=0)
    assert torch.equal(again.reached, result.reached) and torch.equal(again.given, result.given)
    unlabelled = result.record.problem.unlabelled
    torch.testing.assert_close(again.novelty[unlabelled], result.novelty[unlabelled], atol=1e-3, rtol=0)
    assert (again.sets(0.8) != result.sets(0.8)).float().mean() < 1e-3
    assert "a kept fit" in str(again) and again.fit is fit and set(fit.learned) == learned

    bare = fit.apply(graph, **{key: evidence[key] for key in evidence.keys() - {"labels", "mask"}}, device=device)
    torch.testing.assert_close(bare.proba.sum(1), torch.ones_like(bare.proba[:, 0]))
    assert not bare.given.any() and "0 trusted labels" in str(bare) and bare.audit().empty


def test_a_second_graph_with_and_without_labels():
    edges, y, frame = world(1, 1500)
    fit = named_result().fit
    bare = fit.apply(edges, x=frame)
    peer = LogisticRegression().fit(pd.get_dummies(FRAME)[::3], Y[::3]).score(pd.get_dummies(frame), y)
    assert right(bare, y) > peer + 0.1
    assert float(bare.proba.amax(1).mean()) == pytest.approx(right(bare, y), abs=0.05)
    assert bare.heldout.accuracy == pytest.approx(right(bare, y), abs=0.08)
    assert bare.table["label"].tolist() == NAMES[bare.pred].tolist()
    assert bare.explain(0).sources and "Node classification report" in render_report(bare)

    hidden = ~every(3, 1500)
    labelled = fit.apply(edges, NAMES[y], ~hidden, x=frame)
    assert right(labelled, y, hidden) > right(wmp.classify(edges, y, ~hidden, x=frame), y, hidden) - 0.02


@pytest.mark.parametrize("few", ["three", "one class"])
def test_few_or_lopsided_labels_do_not_make_it_sure_and_wrong(few):
    edges, y, frame = world(1, 1500)
    shown = every(500, 1500) if few == "three" else every(3, 1500) & (y == 0)
    fit = named_result().fit
    result = fit.apply(edges, NAMES[y], shown, x=frame)
    assert right(result, y, ~shown) > right(fit.apply(edges, x=frame), y, ~shown) - 0.04
    assert float(result.proba.amax(1)[~shown].mean()) < right(result, y, ~shown) + 0.06
    assert ("thinner" if few == "three" else "lopsided") in str(result)


def test_a_fit_that_had_every_label_does_not_trust_a_few_everywhere():
    edges, y, _ = world(1, 3000)
    shown = every(100, 3000)
    result = wmp.classify(EDGES, Y).fit.apply(edges, y, shown)
    assert float(result.proba.amax(1)[~shown].mean()) < right(result, y, ~shown) + 0.05


def test_a_node_s_answer_does_not_depend_on_another_component():
    edges, _, frame = world(1, 90)
    other_edges, _, other = world(2)
    other["amount"] += 5
    fit = named_result().fit
    both = fit.apply(torch.cat([edges, other_edges + 90], 1), x=pd.concat([frame, other], ignore_index=True))
    torch.testing.assert_close(both.proba[:90], fit.apply(edges, x=frame).proba, atol=1e-5, rtol=0)


def test_without_labels_or_features_nothing_is_claimed():
    result = wmp.classify(EDGES, Y, every(5)).fit.apply(EDGES)
    assert not result.reached.any() and result.sets(0.9).all() and (result.novelty == 1).all()
    assert "no features" in str(result)


def test_columns_categories_and_classes_go_by_name():
    result = named_result()
    frame = FRAME[["size", "town", "amount"]].assign(extra=1.0)
    frame["town"] = pd.Categorical(frame["town"].str.upper(), ["ROME", "BERN", "OSLO", "LYON"])
    frame["size"] = frame["size"].astype(str)
    labels = pd.Series(pd.Categorical(NAMES[Y], NAMES[::-1]), index=[f"n{node}" for node in range(600)])
    again = result.fit.apply(EDGES, labels, every(3), x=frame.set_axis(labels.index)[::-1])
    torch.testing.assert_close(again.proba, result.proba, atol=1e-5, rtol=0)
    assert again.classes == result.fit.classes == NAMES.tolist() and again.table.index.equals(labels.index)
    assert "'extra'" in str(again) and "'BERN'" in str(again)


def test_types_go_by_number_and_not_by_how_common_they_are():
    """Type 1 joins equal classes, and type 0 is noise. In the second graph the other is the commoner."""

    def typed(seed, noise):
        edges, y, _ = world(seed)
        random = torch.randint(600, (2, noise), generator=torch.Generator().manual_seed(seed))
        return torch.cat([edges, random], 1), y, (torch.arange(edges.shape[1] + noise) < edges.shape[1]).long()

    edges, y, types = typed(0, 3000)
    fit = wmp.classify(edges, y, every(3), edge_type=types).fit
    for noise in (4000, 0):
        edges, y, types = typed(1, noise)
        alone = wmp.classify(edges[:, types == 1], y, every(3))
        assert right(fit.apply(edges, y, every(3), edge_type=types), y) > right(alone, y) - 0.04
    with pytest.raises(ValueError, match="knows no edge of type '2'"):
        fit.apply(edges, y, edge_type=types * 2)
    with pytest.raises(ValueError, match="types of edge .* none were given"):
        fit.apply(edges, y)


def test_hetero_data_goes_by_the_names_of_its_types():
    parts = {("paper", "cites", "paper"): EDGES, ("author", "writes", "paper"): torch.stack([NODE // 4, NODE])}
    features = {"paper": FRAME, "author": torch.randn(150, 2, generator=torch.Generator().manual_seed(0))}
    data, turned = (HeteroData({key: {"edge_index": parts[key]} for key in keys}) for keys in (parts, reversed(parts)))
    result = wmp.classify(data, {"paper": Y}, every(5), val_mask=NODE % 5 == 1, x=features)
    again = result.fit.apply(turned, {"paper": Y}, every(5), x=dict(reversed(features.items())))
    torch.testing.assert_close(again.proba, result.proba, atol=1e-4, rtol=0)
    assert right(result.fit.apply(turned, x=features), Y) > 0.7


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": None}, "made with features"),
        ({"x": FRAME.drop(columns="town")}, "lack the fit's column 'town'"),
        ({"x": FRAME.assign(amount="high")}, "'amount' holds categories, and the fit had numbers"),
        ({"x": np.zeros((600, 4))}, "4 columns, and the fit had 3"),
        ({"x": np.zeros((600, 3))}, "holds numbers, and the fit had categories"),
        ({"x": FRAME[:500]}, "599"),
        ({"labels": ["dog"] * 600}, "no class 'dog'; it has 'ant', 'bee', 'cat'"),
        ({"labels": Y}, "no class '1'"),
        ({"mask": every(3)}, "no labels were given"),
        ({"guesses": NAMES[Y]}, "without guesses"),
        ({"directed": True}, "directed is True"),
        ({"edge_type": EDGES[0] % 2}, "without types of edge"),
        ({"node_type": NODE % 2}, "without types of node"),
    ],
)
def test_a_mismatch_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        named_result().fit.apply(EDGES, **{"x": FRAME} | changes)


def test_classes_that_the_fit_has_no_label_for_are_refused():
    fit = wmp.classify(EDGES, 2 * Y, every(5)).fit
    with pytest.raises(ValueError, match="class '1' had no label"):
        fit.apply(EDGES, Y)
    with pytest.raises(ValueError, match="class 6 occurs"):
        fit.apply(EDGES, 3 * Y)


def test_features_that_were_changed_after_the_call_are_refused():
    x = torch.randn(600, 2)
    result = wmp.classify(EDGES, Y, every(5), val_mask=NODE % 5 == 1, x=x)
    x /= 2
    for use in (lambda: result.fit, lambda: result.novelty, result.audit):
        with pytest.raises(ValueError, match="changed in place"):
            use()


def test_equal_fingerprints_are_paired_in_their_order():
    rng = np.random.default_rng(0)
    for _ in range(20):
        known, wanted = rng.integers(8, size=(2, 12)).tolist()
        left = {value: [place for place, other in enumerate(known) if other == value] for value in wanted}
        expected = [left[value].pop(0) if left[value] else -1 for value in wanted]
        assert places_in(torch.tensor(known), torch.tensor(wanted)).tolist() == expected

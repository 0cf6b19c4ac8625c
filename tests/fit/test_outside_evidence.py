"""Features, direction and types."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from fit_cases import accuracy, calibration_error, shown, villages
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from torch_geometric.data import Data, HeteroData

import wmp_torch as wmp
from wmp_torch.fit.context import prepare
from wmp_torch.fit.learners import ridge
from wmp_torch.fit.learners.runs import Run
from wmp_torch.fit.problem import NO_LABELS
from wmp_torch.inputs.checked import read_problem


def gaussians(y, separation=1.5, columns=20, seed=0):
    return np.random.default_rng(seed).normal(size=(len(y), columns)) + separation * np.eye(columns)[y]


def words(y, seed=0):
    """Each class prefers a fifth of 500 words."""
    chance = np.where(np.arange(500) % 5 == y.numpy()[:, None], 0.06, 0.015)
    return sp.csr_matrix(np.random.default_rng(seed).random(chance.shape) < chance)


def right(edge_index, y, labels, **options):
    return accuracy(wmp.classify(edge_index, labels, **options).pred, y, labels)


@pytest.fixture(scope="module")
def weak():
    edge_index, y = wmp.BlockModel.planted(3000, 4, 5, 0.35).sample(seed=0)
    return edge_index[:, : edge_index.shape[1] // 2], y, shown(y, 0.1)


@pytest.mark.parametrize("form", [gaussians, words])
@pytest.mark.parametrize("beside", ["nothing", "validation", "weights", "guesses"])
def test_features_and_the_graph_together_beat_either(weak, form, beside, device):
    (edge_index, y, labels), x = weak, form(weak[1])
    val = (labels < 0) & (torch.arange(3000) % 15 == 0)
    options = {
        "nothing": {},
        "validation": {"val_mask": val, "labels": torch.where(val, y, labels)},
        "weights": {"edge_weight": np.random.default_rng(0).lognormal(size=edge_index.shape[1])},
        "guesses": {"guesses": wmp.paper.noisy_labels(y, 0.2, 4)},
    }[beside]
    result = wmp.classify(edge_index, **{"labels": labels} | options, x=x, device=device)
    peer = torch.from_numpy(LogisticRegression().fit(x[labels.numpy() >= 0], y[labels >= 0]).predict(x))
    assert accuracy(result.pred, y, labels) > max(accuracy(peer, y, labels), right(*weak)) + 0.03
    assert calibration_error(result.proba[labels < 0], y[labels < 0]) < 0.07
    assert result.sources["features"] > 0.1 and "features +" in str(result) and result.reached.all()


def test_the_form_and_scale_of_features_do_not_matter(weak):
    edge_index, y, labels = weak
    bag, dense, scales = words(y).astype(np.float32), gaussians(y), 10.0 ** (np.arange(500) % 13 - 6)
    tensor = torch.from_numpy(bag.toarray())
    for forms in (
        [bag, bag.tocoo(), tensor, tensor.to_sparse(), tensor.bool(), bag.multiply(scales)],
        [dense, sp.csr_matrix(dense), torch.from_numpy(dense), (dense + 7) * scales[:20]],
    ):
        first, *others = (wmp.classify(edge_index, labels, x=x).proba for x in forms)
        assert max(float((other - first).abs().max()) for other in others) < 5e-3


def test_constant_columns_and_missing_values_cost_little(weak):
    edge_index, y, labels = weak
    x = gaussians(y)
    messy = np.c_[np.where(np.random.default_rng(1).random(x.shape) < 0.05, np.nan, x), np.full((3000, 2), [3, np.nan])]
    assert right(*weak, x=messy) > right(*weak, x=x) - 0.04
    for nothing in (np.ones((3000, 2)), np.full((3000, 2), np.nan), sp.csr_matrix((3000, 200))):
        assert right(*weak, x=nothing) > right(*weak) - 0.02
    with_x = Data(x=torch.from_numpy(x), edge_index=edge_index)
    assert torch.equal(wmp.classify(with_x, labels).proba, wmp.classify(edge_index, labels).proba)


@pytest.mark.parametrize("useless", ["x", "directed", "edge_type", "node_type"])
def test_useless_evidence_does_no_harm(useless):
    losses = []
    for seed in range(12):
        edge_index, y = villages(seed=seed) if seed % 2 else wmp.BlockModel.planted(2000, 3, 8, 0.55).sample(seed=seed)
        rng, labels = np.random.default_rng(seed), shown(y, 0.03 if seed % 4 < 2 else 0.15, seed)
        edge_index = edge_index[:, rng.random(edge_index.shape[1]) < 0.8]
        evidence = {
            "x": rng.normal(size=(len(y), 12 if seed % 3 else 100)),
            "directed": True,
            "edge_type": rng.integers(3, size=edge_index.shape[1]),
            "node_type": rng.integers(3, size=len(y)),
        }
        losses.append(right(edge_index, y, labels) - right(edge_index, y, labels, **{useless: evidence[useless]}))
    assert np.mean(losses) < 0.005


def test_direction_tells_classes_that_pass_things_round_a_ring(device):
    rng, y = np.random.default_rng(0), torch.arange(3000) % 3
    source = rng.integers(3000, size=9000)
    edge_index, labels = np.stack([source, rng.integers(1000, size=9000) * 3 + (source + 1) % 3]), shown(y, 0.3)
    assert right(edge_index, y, labels, directed=True, device=device) > max(0.9, right(edge_index, y, labels))
    network = nx.DiGraph(sp.coo_array((np.ones(9000), edge_index), (3000, 3000)))
    assert "directed=True" in str(wmp.classify(network, labels))
    assert "directed=True" not in str(wmp.classify(network, labels, directed=True))


def test_types_tell_friends_from_foes(device):
    rng, y = np.random.default_rng(0), torch.arange(3000) % 2
    edge_index, labels = rng.integers(3000, size=(2, 15_000)), shown(y, 0.2)
    foe = (edge_index[0] % 2 != edge_index[1] % 2).astype(int)
    result = wmp.classify(wmp.Graph(edge_index, 3000, edge_type=40_000 * foe, device=device), labels)
    assert right(edge_index, y, labels) < 0.55 < 0.97 < accuracy(result.pred, y, labels)
    assert result.sources["direction and types"] + result.sources["shared neighbours"] > 0.5


@pytest.mark.parametrize("share", [0.015, 0.1])
@pytest.mark.parametrize("directed", [False, True])
def test_a_useless_type_of_edge_does_not_drown_a_good_one(share, directed, device):
    good, y = wmp.BlockModel.planted(3000, 4, 5, 0.85).sample(seed=0)
    rng = np.random.default_rng(0)
    good = good[:, : good.shape[1] // 2].numpy()
    good = np.where(rng.random(good.shape[1]) < 0.5, good, good[::-1])
    useless = rng.integers(3000, size=(2, 45_000))
    labels = shown(y, share)
    types = np.repeat([0, 1], [good.shape[1], 45_000])
    both = right(np.c_[good, useless], y, labels, edge_type=types, directed=directed, device=device)
    assert both > right(good, y, labels) - 0.03


@pytest.mark.parametrize("directed", [False, True])
def test_each_type_s_graph_holds_its_edges_alone(directed):
    rng = np.random.default_rng(0)
    edge_index = rng.integers(12, size=(2, 40))
    kind = np.repeat([7, 2], [30, 10])
    found = wmp.Graph(edge_index, 12, directed=directed, edge_type=kind).by_type
    for part, number in zip(found, (7, 2), strict=True):
        assert torch.equal(part.edge_index, wmp.Graph(edge_index[:, kind == number], 12).edge_index)


@pytest.mark.parametrize("directed", [False, True])
def test_relations_hold_each_arc_under_each_of_its_types(directed):
    rng = np.random.default_rng(0)
    edge_index, kind, weight = rng.integers(12, size=(2, 150)), np.repeat([7, 2], [90, 60]), rng.integers(2, size=150)
    found = wmp.Graph(edge_index, 12, weight, directed=directed, edge_type=kind).relations
    expected = []
    for number in (7, 2):
        arcs = {(t, s) for s, t in edge_index[:, (kind == number) & (weight > 0)].T.tolist() if s != t}
        back = {(s, t) for t, s in arcs}
        expected += [(arcs, back), (back, arcs)] if directed else [(arcs | back,) * 2]
    assert [tuple(set(zip(a.slot_rows().tolist(), a.col.tolist(), strict=True)) for a in r) for r in found] == expected


@pytest.mark.parametrize("sparse", [False, True])
def test_hetero_data_is_the_same_graph_with_types(sparse):
    rng, y = np.random.default_rng(0), torch.arange(900) % 3
    paper = rng.integers(900, size=2500)
    wrote = torch.from_numpy(np.stack([rng.integers(100, size=2500) * 3 + paper % 3, paper]))
    data, mask = HeteroData(), torch.arange(900) % 7 == 0
    data["author"].num_nodes, data["author", "wrote", "paper"].edge_index = 300, wrote
    x = torch.from_numpy(words(y).toarray() if sparse else gaussians(y)).float()
    result = wmp.classify(data, {"paper": y}, mask, x={"paper": x.to_sparse() if sparse else x})
    assert result.proba.shape == (900, 3) and accuracy(result.pred, y) > 0.93

    rest = torch.full((300, x.shape[1]), 0 if sparse else torch.nan)
    labels, types = torch.cat([y.where(mask, -1), torch.full((300,), -1)]), torch.arange(1200) // 900
    flat = wmp.classify(
        wrote + torch.tensor([[900], [0]]), labels, x=torch.cat([x, rest]), directed=True, node_type=types
    )
    torch.testing.assert_close(flat.proba[:900], result.proba, atol=1e-3, rtol=0)
    assert not flat.reached[900:].any() and "unreached  0 nodes" in str(flat)


@pytest.mark.parametrize("columns", [5, 60])
def test_a_label_s_score_is_that_of_a_ridge_fitted_without_it(columns, monkeypatch):
    y = torch.arange(40) % 2
    x = gaussians(y, 2, columns)
    edges, options = (
        {"edge_weight": None, "directed": False, "edge_type": None, "node_type": None},
        {"backend": "auto", "seed": 0},
    )
    options |= dict.fromkeys(["delta", "num_classes", "class_shares", "model", "depth"])
    context = prepare(read_problem([[0], [1]], y, None, None, None, None, None, edges, **options))
    every_label = Run(context.work, context.problem.trusted, context.plan.counts, NO_LABELS)
    monkeypatch.setattr(ridge, "_PENALTIES", torch.ones(1, dtype=torch.float64))
    found = ridge.regress(every_label, "ridge", [torch.from_numpy(x).float()]).scores[:, 1].numpy()
    expected = cross_val_predict(Ridge(x.var(0).sum()), x, y.numpy(), cv=LeaveOneOut()) - (20 - y.numpy()) / 39
    np.testing.assert_allclose(found / found.std(), expected / expected.std(), atol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": np.ones((2, 3))}, r"shape \[3, d\].* x\.T"),
        ({"x": np.ones((3, 2, 2))}, r"shape \[3, d\]"),
        ({"x": [[0, 1], [np.inf, 1], [0, 0]]}, r"x\[1, 0\] is infinite"),
        ({"x": sp.csr_matrix([[0, 1], [0, 1], [0, 1e300]])}, r"x\[2, 1\] is infinite"),
        ({"x": [["a"]] * 3}, "must hold numbers"),
        ({"x": {"paper": np.ones((3, 2))}}, "HeteroData"),
        ({"x": np.eye(3), "labels": None, "guesses": [0, 1, 0]}, "trusted labels"),
        ({"x": np.eye(3), "model": wmp.BlockModel.planted(9, 2, 2, 0.5), "depth": 2}, "nothing is fitted"),
        ({"edge_type": [0]}, "one entry for each edge"),
        ({"edge_type": [0.5, 1]}, "integers"),
        ({"node_type": [0, -1, 0]}, r"node_type\[1\] is -1"),
        ({"node_type": [0, 1]}, "one entry for each node"),
        ({"graph": wmp.Graph([[0], [1]]), "directed": True}, "pass directed to wmp.Graph"),
        ({"graph": nx.path_graph(3), "directed": True}, "DiGraph"),
        ({"graph": HeteroData()}, "labels is a dict"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        wmp.classify(**({"graph": [[0, 1], [1, 2]], "labels": [0, -1, 1]} | arguments))

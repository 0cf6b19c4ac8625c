"""Graphs and labels that trip up label propagation libraries, each with its right answer."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

import wmp_torch as wmp

PATH = [[0, 1], [1, 2]]


def edges(*pairs):
    return torch.tensor(pairs, dtype=torch.int64).view(-1, 2).T


def path(nodes, first=0):
    return torch.stack([torch.arange(nodes - 1), torch.arange(1, nodes)]) + first


@pytest.fixture(params=["auto", "scatter"])
def classify(request, device):
    def run(*args, **options):
        result = wmp.classify(*args, device=device, backend=request.param, **options)
        assert result.pred.device.type == result.proba.device.type == device.type
        assert result.proba.isfinite().all() and not result.energy.isnan().any()
        torch.testing.assert_close(result.proba.sum(1), torch.ones_like(result.proba[:, 0]))
        return result

    return run


@pytest.fixture(scope="module")
def sample():
    edge_index, y = wmp.BlockModel.planted(600, 3, 8, 0.7).sample(seed=1)
    return edge_index, y, torch.arange(600) % 8 == 0


def test_a_component_without_labels_has_the_class_shares(classify):
    result = classify(edges((0, 1), (1, 2), (3, 4)), [0, -1, 1, -1, -1])
    assert result.reached.tolist() == [True, True, True, False, False]
    np.testing.assert_allclose(result.proba[3:].cpu(), 0.5, atol=1e-6)
    assert any("reached" in line and "2" in line for line in str(result).splitlines())


def test_no_edges(classify):
    result = classify(edges(), [0, 1, -1])
    assert result.pred[:2].tolist() == [0, 1] and result.reached.tolist() == [True, True, False]


@pytest.mark.parametrize("prepare", [lambda index: index, wmp.Graph, lambda index: Data(edge_index=index)])
def test_the_last_nodes_have_no_edge(classify, prepare):
    result = classify(prepare(torch.tensor(PATH)), [0, -1, 1, -1, 1])
    assert result.proba.shape == (5, 2) and result.pred[4] == 1 and not result.reached[3]


def test_a_prepared_graph_serves_labels_of_two_lengths():
    model = wmp.BlockModel.planted(10_000, 2, 10, 0.6)
    edge_index, y = model.sample(seed=0)
    graph, labels = wmp.Graph(edge_index, len(y)), torch.where(torch.arange(len(y)) % 50 == 0, y, -1)
    for given in (labels, torch.cat([labels, torch.tensor([1, -1])])):
        prepared, raw = (wmp.classify(form, given, model=model, depth=4) for form in (graph, edge_index))
        assert torch.equal(prepared.proba, raw.proba) and torch.equal(prepared.energy, raw.energy)


@pytest.mark.parametrize("nodes", [120, 1500])
@pytest.mark.parametrize("model", [None, wmp.BlockModel.planted(120, 2, 2, 0.4)], ids=["fitted", "given"])
def test_each_half_of_a_long_path_takes_its_ends_class(classify, model, nodes):
    result = classify(path(nodes), [0] + [-1] * (nodes - 2) + [1], model=model)
    assert result.reached.all() and result.pred.tolist() == [0] * (nodes // 2) + [1] * (nodes // 2)


def test_separate_triangles_take_their_own_labels(classify):
    triangles = edges((0, 1), (1, 2), (2, 0), (3, 4), (4, 5), (5, 3))
    assert classify(triangles, [0, -1, -1, 1, -1, -1]).pred.tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("length", [3, 8])
def test_no_path_is_pushed_towards_a_class_that_it_does_not_hold(classify, length):
    own = (torch.arange(200) >= 180).long().repeat_interleave(length)
    labels = torch.where(torch.arange(len(own)) % length == 0, own, -1)
    graph = torch.cat([path(length, first) for first in range(0, len(own), length)], dim=1)
    proba = classify(graph, torch.cat([labels, torch.tensor([-1])])).proba.cpu()
    shares = proba[-1]
    assert (proba[torch.arange(len(own)), own] >= shares[own] - 1e-6).all()


def test_a_trusted_label_withstands_its_neighbours(classify):
    result = classify(edges(*((0, leaf) for leaf in range(1, 201))), [0] + [1] * 200)
    assert result.pred[0] == 0 and result.proba[0].tolist() == [1, 0]


@pytest.mark.parametrize("depth", [None, 30])
@pytest.mark.parametrize(
    ("rates", "least"),
    [
        ([[8, 8], [8, 8]], 0),
        ([[8, 0], [0, 8]], 0.99),
        ([[0, 8], [8, 0]], 0.99),
        ([[8, 1, 0], [1, 8, 0], [0, 0, 0]], 0.9),
    ],
    ids=["theta=0", "theta=1", "theta=-1", "a class without edges"],
)
def test_degenerate_models(classify, rates, least, depth):
    model = wmp.BlockModel([300] * len(rates), np.array(rates) / 300)
    edge_index, y = model.sample(seed=0)
    result = classify(edge_index, y, torch.arange(len(y)) % 10 == 0, model=model, depth=depth)
    assert (result.pred.cpu() == y)[y < 2].float().mean() >= least


def test_complete_bipartite_graph(classify):
    graph = edges(*((left, right) for left in range(3) for right in range(3, 6)))
    assert classify(graph, [0, 0, -1, 1, 1, -1]).pred.tolist() == [0, 0, 0, 1, 1, 1]


def test_an_arc_in_either_direction_is_an_edge(classify):
    assert classify(edges((1, 0), (2, 1), (4, 3)), [0, -1, -1, 1, -1]).pred.tolist() == [0, 0, 0, 1, 1]


def test_repeats_and_loops_change_nothing(classify, sample):
    edge_index, y, mask = sample
    messy = torch.cat([edge_index, edge_index[:, ::3], torch.arange(50).expand(2, -1)], dim=1)
    torch.testing.assert_close(classify(messy, y, mask).proba, classify(edge_index, y, mask).proba, atol=1e-4, rtol=0)


def test_a_hub_prefers_the_class_of_most_leaves(classify):
    labels = [-1] + [1] * 60 + [0] * 40
    assert classify(edges(*((0, leaf) for leaf in range(1, 101))), labels).pred.tolist() == [1, *labels[1:]]


@pytest.mark.parametrize(("weight", "expected"), [([9.0, 1.0], 0), ([1.0, 9.0], 1)])
def test_the_heavier_edge_wins_in_every_format(classify, weight, expected):
    matrix = sp.coo_array((weight, PATH), shape=(3, 3))
    data = Data(edge_index=torch.tensor(PATH), edge_weight=torch.tensor(weight))
    forms = [matrix, torch.tensor(matrix.toarray()).to_sparse(), nx.Graph(matrix), data, wmp.Graph(PATH, 3, weight)]
    assert [int(classify(form, [0, -1, 1]).pred[1]) for form in forms] == [expected] * len(forms)
    for graph in (PATH, nx.path_graph(3)):
        assert classify(graph, [0, -1, 1], edge_weight=weight).pred[1] == expected


@pytest.mark.parametrize("weight", [1, 7])
def test_equal_weights_are_no_weights(classify, sample, weight):
    weighted = classify(*sample, edge_weight=torch.full(sample[0].shape[1:], weight))
    torch.testing.assert_close(weighted.proba, classify(*sample).proba, atol=1e-4, rtol=0)


def test_networkx_rows_follow_ids(classify):
    graph = nx.Graph()
    graph.add_nodes_from([2, 0, 1, 3])
    graph.add_edges_from([(2, 0), (1, 3)])
    assert classify(graph, [0, 1, -1, -1]).pred.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("other", [0, 99, -7, float("nan"), 0.5])
def test_labels_outside_the_mask_have_no_effect(sample, other):
    edge_index, y, mask = sample
    expected = wmp.classify(edge_index, torch.where(mask, y, -1)).proba
    assert torch.equal(wmp.classify(edge_index, torch.where(mask, y, other), mask).proba, expected)


def test_every_way_to_say_which_labels_are_known(sample):
    edge_index, y, mask = sample
    expected = wmp.classify(*sample).proba
    ways = [(y, mask.nonzero()[:, 0].flip(0)), (y[:, None].int(), mask.numpy()), (y.where(mask, torch.nan), None)]
    ways.append((np.ma.array(y.numpy(), mask=~mask.numpy()), None))
    ways += [(torch.eye(3)[y] * mask[:, None], None), (torch.eye(3, dtype=torch.bool)[y] | ~mask[:, None], mask)]
    for labels, selection in ways:
        assert torch.equal(wmp.classify(Data(edge_index=edge_index, y=y * 0), labels, selection).proba, expected)


def test_rare_and_absent_classes(classify, sample):
    edge_index, y, mask = sample
    labels = torch.where(mask, y, -1)
    labels[1] = 4
    result = classify(edge_index, labels, num_classes=6)
    assert result.proba.shape == (600, 6) and result.pred[1] == 4
    assert (result.pred.cpu() == y).float().mean() > 0.85


def test_the_same_call_gives_the_same_answer(sample, device):
    first, second = (wmp.classify(*sample, device=device).proba for _ in range(2))
    assert torch.equal(first, second)
    torch.testing.assert_close(first.cpu(), wmp.classify(*sample, backend="scatter").proba, atol=1e-3, rtol=0)


def test_torch_modes_change_nothing(sample):
    expected = wmp.classify(*sample).proba
    for mode in (torch.inference_mode(), torch.autocast("cpu")):
        with mode:
            assert torch.equal(wmp.classify(*sample).proba, expected)
    torch.set_default_dtype(torch.float64)
    try:
        torch.testing.assert_close(wmp.classify(*sample).proba, expected, atol=1e-4, rtol=0)
    finally:
        torch.set_default_dtype(torch.float32)


def test_the_callers_tensors_and_random_state_are_never_changed(sample):
    weight, guesses = torch.rand(sample[0].shape[1], requires_grad=True), torch.rand(600, 3).softmax(1)
    before, state = [tensor.clone() for tensor in (*sample, weight, guesses)], torch.get_rng_state()
    wmp.classify(*sample, edge_weight=weight, guesses=guesses)
    assert all(map(torch.equal, before, (*sample, weight, guesses))) and torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"edge_weight": [1, -2]}, r"edge 1 \(1 -> 2\) has weight -2"),
        ({"edge_weight": [float("nan"), 1]}, "edge 0 .* nan"),
        ({"edge_weight": [1, float("inf")]}, "edge 1 .* inf"),
        ({"edge_weight": [1]}, "one for each edge"),
        ({"labels": [0, 1, 0, 1], "mask": [1, 0, 0, 1]}, "flags or node indices"),
        ({"mask": np.ones((3, 10), bool)}, r"mask\[:, 0\]"),
        ({"mask": [0, 3]}, "index 3"),
        ({"mask": [0, 2], "val_mask": [2]}, "node 2 is in both"),
        ({"graph": sp.eye(5)}, "5 nodes, but labels has 3"),
        ({"labels": [0, 1]}, "labels for every node"),
        ({"labels": [0, -2, 1]}, r"labels\[1\] is -2"),
        ({"labels": [0, 0.5, 1]}, r"labels\[1\] is 0.5"),
        ({"labels": [0, 10**12, 1]}, "0 to 1023"),
        ({"labels": ["a", "b", "a"], "guesses": [0, 1, 0]}, "name the classes in both"),
        ({"labels": [[1, 0], [1, 1], [0, 1]]}, "row 1 .* multilabel=True"),
        ({"labels": [[1, 0], [0.5, 0.5], [0, 1]]}, "row 1 .* guesses"),
        ({"labels": np.array([0, -1, 1]).astype("u1")}, "uint8 and holds 255"),
        ({"graph": nx.path_graph(3), "edge_weight": [1] * 4}, r"shape \[2\], one for each edge"),
        ({"guesses": [[2.0, -1.0]] * 3}, "softmax"),
        ({"graph": [[0, 1], [1, 10**12]]}, "1000000000000, outside the range 0 to 2"),
        ({"graph": [[0, -1], [1, 2]]}, "-1, outside the range 0 to 2"),
        ({"graph": [[0, 1], [1, 2], [2, 0]]}, r"edge_index\.T"),
        ({"graph": torch.tensor(PATH).float()}, r"edge_index\.long"),
        ({"graph": nx.path_graph("abc")}, "classify_table"),
        ({"graph": sp.eye(3, 2)}, "square"),
        ({"labels": None}, "no label at all"),
        ({"labels": [-1, -1, -1]}, "no label at all"),
        ({"labels": [1, -1, 1]}, "nothing to tell apart"),
        ({"labels": [0, -1, 2], "num_classes": 2}, "class 2 occurs"),
        ({"num_classes": 3, "class_shares": [1, 1]}, "disagree"),
        ({"class_shares": [1, -1]}, "positive"),
        ({"delta": 0.5}, "no guesses"),
        ({"device": "abacus"}, "device must be"),
        ({"depth": 0}, "depth must lie"),
        ({"depth": 2.5}, "integer"),
        ({"backend": "fast"}, "'auto', 'fused', 'scatter'"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        wmp.classify(**({"graph": PATH, "labels": [0, -1, 1]} | arguments))

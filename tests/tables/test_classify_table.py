"""`classify_table` against `classify` on the same graph, through every kind of input."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import wmp_torch as wmp

NAMES = np.array(["ant", "bee", "cat"])
TRIANGLES = [("a", "b"), ("b", "c"), ("c", "a"), ("x", "y"), ("y", "z"), ("z", "x"), ("p", "q")]


@pytest.fixture(scope="module")
def drawn():
    edge_index, y = wmp.BlockModel.planted(600, 3, 14, 0.7).sample(seed=1)
    labels = torch.where(torch.arange(600) % 6 == 0, y, -1)
    edges = pd.DataFrame({"source": edge_index[0].numpy(), "target": edge_index[1].numpy()})
    known = pd.DataFrame({"node": np.arange(600), "label": NAMES[y]})[labels.numpy() >= 0]
    return edges, known, y, wmp.classify(edge_index, labels)


def answers(result):
    return {node: None if pd.isna(label) else label for node, label in result.table[["node", "label"]].to_numpy()}


@pytest.mark.parametrize("kind", ["frame", "shuffled", "csv", "parquet", "arrow", "categorical", "dict", "series"])
def test_the_result_is_that_of_classify(drawn, tmp_path, kind):
    edges, known, _, expected = drawn
    if kind == "shuffled":
        edges, known = edges.sample(frac=1, random_state=0), known.sample(frac=1, random_state=0)
    elif kind in ("csv", "parquet"):
        for name, frame in (("edges", edges), ("known", known)):
            getattr(frame, f"to_{kind}")(tmp_path / f"{name}.{kind}")
        edges, known = tmp_path / f"edges.{kind}", str(tmp_path / f"known.{kind}")
    elif kind == "arrow":
        edges, known = pa.table(edges), pa.table(known.reset_index(drop=True))
    elif kind == "categorical":
        edges, known = edges.astype("category"), known.astype("category").set_index("node")
    elif kind == "dict":
        edges, known = edges.to_numpy().tolist(), dict(known.to_numpy().tolist())
    elif kind == "series":
        edges, known = edges.to_numpy(), known["label"].reindex(range(600))
    result = wmp.classify_table(edges, known)
    torch.testing.assert_close(result.proba, expected.proba)
    assert result.classes == NAMES.tolist()
    assert list(result.table) == ["node", "label", "probability", "source"]
    assert result.table["node"].tolist() == [str(i) if kind == "csv" else i for i in range(600)]
    assert result.table["label"].tolist() == NAMES[expected.pred].tolist()
    assert result.table["source"].tolist() == ["inferred" if i % 6 else "given" for i in range(600)]
    np.testing.assert_allclose(result.table["probability"], expected.proba.max(1).values, atol=1e-5)


def test_on_a_device(drawn, device):
    edges, known, y, _ = drawn
    result = wmp.classify_table(edges, known, device=device, probabilities=True)
    assert result.pred.device.type == device.type
    assert (result.table["label"] == NAMES[y]).mean() > 0.95
    assert np.array_equal(result.table[["p_ant", "p_bee", "p_cat"]], result.proba.cpu())


def test_unreached_nodes_have_no_label():
    result = wmp.classify_table(TRIANGLES, {"a": 10, "x": 20, "alone": 20, "nobody": None})
    expected = dict.fromkeys("abc", 10) | dict.fromkeys(["x", "y", "z", "alone"], 20)
    assert answers(result) == expected | dict.fromkeys(["p", "q", "nobody"])
    table = result.table.set_index("node")
    assert table.loc[["p", "alone", "b"], "source"].tolist() == ["none", "given", "inferred"]
    assert np.isnan(table.loc["p", "probability"])
    np.testing.assert_allclose(table["p_10"] + table["p_20"], 1, atol=1e-6)
    assert "1 labelled ids have no edge, such as 'alone'" in str(result)


def test_a_networkx_graph_keeps_its_own_names():
    nx = pytest.importorskip("networkx")
    graph = nx.MultiDiGraph([((0, 0), "b"), ("b", 3), (3, (0, 0)), (7.5, "y"), ("y", "z"), ("z", 7.5)])
    expected = {(0, 0): True, "b": True, 3: True, 7.5: False, "y": False, "z": False}
    assert answers(wmp.classify_table(graph, {(0, 0): True, "z": False})) == expected
    nx.set_node_attributes(graph, {3: True, "y": False}, "spam")
    assert answers(wmp.classify_table(graph, label_column="spam")) == expected


def test_long_integer_ids_keep_every_digit(tmp_path):
    big = 2**63 + 5
    pd.DataFrame({"from": [big, big + 2], "to": [big + 1, big + 3]}, dtype="uint64").to_parquet(tmp_path / "e.parquet")
    (tmp_path / "y.csv").write_text(f"{big},a\n{big + 3},b\n-4,b\n")
    result = wmp.classify_table(tmp_path / "e.parquet", tmp_path / "y.csv")
    assert answers(result) == {big: "a", big + 1: "a", big + 2: "b", big + 3: "b", -4: "b"}


@pytest.mark.parametrize("weights, expected", [((9, 1), "left"), ((1, 9), "right")])
@pytest.mark.parametrize("kind", ["frame", "networkx", "gml", "graphml", "net", "txt"])
def test_weights_decide_in_every_format(tmp_path, kind, weights, expected):
    nx = pytest.importorskip("networkx")
    pytest.importorskip("igraph")
    edges = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"], "weight": weights})
    if kind != "frame":
        edges = nx.from_pandas_edgelist(edges, edge_attr=True)
    writers = {
        "gml": nx.write_gml,
        "graphml": nx.write_graphml,
        "net": nx.write_pajek,
        "txt": nx.write_weighted_edgelist,
    }
    if kind in writers:
        writers[kind](edges, edges := tmp_path / f"graph.{kind}")
    assert answers(wmp.classify_table(edges, {"a": "left", "c": "right"}))["b"] == expected


@pytest.mark.parametrize("soft", [False, True])
def test_guesses_alone_are_improved(drawn, soft):
    edges, _, y, _ = drawn
    rng = np.random.default_rng(0)
    noisy = np.where(rng.random(600) < 0.5, y, rng.integers(3, size=600))
    guesses = pd.DataFrame({"node": np.arange(600), "guess": NAMES[noisy]})
    if soft:  # columns in another order than the classes
        guesses = pd.DataFrame({"node": np.arange(600)} | {NAMES[j]: 1 / 6 + (noisy == j) / 2 for j in (2, 0, 1)})
    table = wmp.classify_table(edges, guesses=guesses[20:]).table
    assert (table["label"] == NAMES[y]).mean() > 0.9 > (noisy == y.numpy()).mean()
    assert set(table["source"]) == {"inferred"}


def test_a_frame_without_names_goes_by_its_own_column_numbers():
    edges = pd.DataFrame([(1, 2, 1, 9), (2, 3, 9, 1)])
    assert answers(wmp.classify_table(edges, {1: "a", 3: "b"}, source=0, target=1, weight=3))[2] == "a"


@pytest.mark.parametrize("known", [[5, 6], pd.Series([5, 6]), pd.Series([1, 1, 0], [5, 6, 9]), {5: "yes", 6: "yes"}])
def test_the_known_nodes_of_a_ranking_in_any_form(known):
    assert wmp.rank_table([(i, i + 1) for i in range(9)], known).positives.tolist() == [5, 6]


def test_class_shares_go_by_name():
    table = wmp.classify_table(TRIANGLES, {"a": "ham", "x": "spam"}, class_shares={"spam": 10, "ham": 90}).table
    assert table.set_index("node").loc["p", "p_ham"] == pytest.approx(0.9)
    with pytest.raises(ValueError, match="a share above 0 for 'ham'"):
        wmp.classify_table(TRIANGLES, {"a": "ham", "x": "spam"}, class_shares={"spam": 0.1, "hma": 0.9})


def test_with_every_node_labelled_only_the_scores_are_news(drawn):
    edges, _, y, _ = drawn
    result = wmp.classify_table(edges, dict(enumerate(NAMES[y].tolist())))
    assert "nothing to predict" in str(result)
    assert result.heldout.accuracy > 0.95


def test_the_callers_frames_are_not_changed(drawn):
    edges, known, _, _ = drawn
    before = edges.copy(), known.copy()
    wmp.classify_table(edges, known)
    assert edges.equals(before[0]) and known.equals(before[1])


@pytest.mark.parametrize(
    "edges, labels, options, error, message",
    [
        (torch.zeros(2, 5), {0: "a"}, {}, TypeError, "wmp.classify"),
        (np.zeros((2, 5)), {0: "a"}, {}, TypeError, "list of pairs"),
        (TRIANGLES, None, {}, ValueError, "only edges"),
        ([("a", "b"), ("b", None)], {"a": 1}, {}, ValueError, "edges, row 1: the target is empty"),
        ("no/such.csv", {"a": 1}, {}, FileNotFoundError, "no/such.csv"),
        ("book.xls", {"a": 1}, {}, ValueError, "save the table as CSV"),
        (TRIANGLES, None, {"guesses": pd.DataFrame({"id": ["a"], "u": [2.0], "v": [1.0]})}, ValueError, "add up to 3"),
    ],
)
def test_bad_arguments(edges, labels, options, error, message):
    with pytest.raises(error, match=message):
        wmp.classify_table(edges, labels, **options)

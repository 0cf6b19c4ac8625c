"""pandas objects in any order, and classes by name, give what arrays in the nodes' order give."""

import numpy as np
import pandas as pd
import pytest
import torch

import wmp_torch as wmp
from wmp_torch.sklearn import WMPClassifier

NAMES = np.array(["blue", "red"], object)
IDS = pd.Index([f"cell{i}" for i in range(120)], name="node")
EDGES, Y = wmp.BlockModel.planted(120, 2, 8, 0.6).sample(seed=0)
SHOWN = np.arange(120) % 4 == 0
NUMBERS = np.where(SHOWN, Y, -1)
LABELS = pd.Series(np.where(SHOWN, NAMES[Y], None), IDS)
X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)) + 3 * Y.numpy()[:, None], IDS)


def shuffled(values):
    return values.sample(frac=1, random_state=0)


def assert_same(result, expected):
    torch.testing.assert_close(result.proba, expected.proba)


@pytest.mark.parametrize("graph", [EDGES, None], ids=["graph", "points"])
def test_x_and_masks_follow_the_labels_index(graph):
    mask = pd.Series(SHOWN, IDS)
    result = wmp.classify(graph, pd.Series(NAMES[Y], IDS), shuffled(mask), x=shuffled(X))
    assert_same(result, wmp.classify(graph, NUMBERS, x=X.to_numpy()))


def test_rows_that_x_lacks_are_missing():
    gaps = X.mask((np.arange(120) < 10)[:, None].repeat(2, 1))
    assert_same(wmp.classify(EDGES, LABELS, x=X[10:]), wmp.classify(EDGES, LABELS, x=gaps.to_numpy()))


def test_a_default_index_goes_by_position():
    expected = wmp.classify(EDGES, NUMBERS, x=X.to_numpy())
    assert_same(wmp.classify(EDGES, LABELS, x=X.reset_index(drop=True)), expected)
    assert_same(wmp.classify(EDGES, pd.Series(NUMBERS), x=X), expected)


@pytest.mark.parametrize(
    "graph, labels, x, message",
    [
        (EDGES, LABELS, X.rename(str.upper), "index of x has 120 ids .* 'CELL0' against 'cell0'.*reset_index"),
        (EDGES, LABELS, X.iloc[[0, *range(119)]], "that of x repeats 'cell0'"),
        (EDGES, LABELS, X[10:].reset_index(drop=True), r"x must have shape \[120, d\]"),
        (EDGES, NUMBERS, shuffled(X.reset_index(drop=True)), "x holds 0 to 119 in another order.*x.sort_index"),
        (EDGES, shuffled(pd.Series(NUMBERS)), None, "labels holds 0 to 119 in another order than the graph"),
        (None, shuffled(pd.Series(NUMBERS)), X.reset_index(drop=True), "labels holds 0 to 119 in another order than x"),
        (None, None, X, "points need labels"),
    ],
)
def test_rows_that_cannot_be_matched_are_refused(graph, labels, x, message):
    with pytest.raises(ValueError, match=message):
        wmp.classify(graph, labels, x=x)


def test_two_orders_beside_labels_without_an_index_are_refused():
    with pytest.raises(ValueError, match="x and mask differ in index, and labels has none"):
        wmp.classify(EDGES, Y, pd.Series(SHOWN, IDS), x=shuffled(X))


def test_a_shuffled_frame_of_points_keeps_its_rows_together():
    frame = shuffled(X.assign(y=NUMBERS).reset_index(drop=True))
    frame["predicted"] = wmp.classify(None, frame["y"], x=frame[[0, 1]]).table["label"]
    assert (frame["predicted"].sort_index() == Y.numpy()).mean() > 0.9


@pytest.mark.parametrize("labels", [LABELS, pd.Series(NUMBERS, IDS)], ids=["names", "numbers"])
def test_the_table_comes_back_under_the_index(labels):
    result = wmp.classify(EDGES, labels)
    frame = shuffled(X).assign(predicted=result.table["label"])
    expected = NAMES[result.pred] if labels is LABELS else result.pred
    assert frame["predicted"][IDS].tolist() == expected.tolist()
    assert result.table.groupby("node").size().sum() == 120
    assert isinstance(result.suggest(1), list if labels is LABELS else torch.Tensor)


def test_a_ranking_follows_the_index_of_its_flags():
    known = SHOWN & (Y == 0).numpy()
    expected = wmp.rank(EDGES, known, x=X.to_numpy())
    ranking = wmp.rank(EDGES, pd.Series(known, IDS), x=shuffled(X))
    torch.testing.assert_close(ranking.score, expected.score)
    assert ranking.table.index.tolist() == IDS[expected.order.numpy()].tolist()


@pytest.mark.parametrize("named", [True, False])
def test_shares_and_guesses_go_by_class(named):
    labels, classes = (LABELS, NAMES) if named else (pd.Series(NUMBERS, IDS), [0, 1])
    red = torch.tensor(X[0].to_numpy() - 1.5).sigmoid().numpy()
    guesses = pd.DataFrame({classes[1]: red, classes[0]: 1 - red}, IDS)
    expected = wmp.classify(EDGES, NUMBERS, guesses=np.c_[1 - red, red], class_shares=[0.1, 0.9])
    shares = {classes[1]: 0.9, classes[0]: 0.1}
    for form in (shares, pd.Series(shares)):
        assert_same(wmp.classify(EDGES, labels, guesses=shuffled(guesses), class_shares=form), expected)
    with pytest.raises(ValueError, match=f"class_shares needs a share above 0 for '{classes[0]}'"):
        wmp.classify(EDGES, labels, class_shares={classes[1]: 1})


def test_probabilities_may_add_a_class_but_lack_none():
    guesses = pd.DataFrame(0.1 + 0.7 * np.eye(3)[Y], IDS, ["blue", "red", "green"])
    assert wmp.classify(EDGES, LABELS, guesses=guesses).classes == ["blue", "green", "red"]
    with pytest.raises(ValueError, match="guesses: the labels' class 'red' is not among"):
        wmp.classify(EDGES, LABELS, guesses=guesses.rename(columns={"red": "rot"}))


def test_guesses_in_other_names_are_refused():
    guesses = pd.Series(np.array(["bleu", "red"])[Y], IDS)
    with pytest.raises(ValueError, match="guesses: the labels' class 'blue' is not among .*num_classes=3"):
        wmp.classify(EDGES, LABELS, guesses=guesses)
    assert wmp.classify(EDGES, LABELS, guesses=guesses, num_classes=3).classes == ["bleu", "blue", "red"]


def classes_by(entry, labels, **options):
    if entry == "estimator":
        return WMPClassifier(**options).fit(X, labels).classes_.tolist()
    return getattr(wmp, entry)(EDGES.T.numpy() if entry == "classify_table" else EDGES, labels, **options).classes


ENTRIES = pytest.mark.parametrize("entry", ["classify", "classify_table", "estimator"])


@ENTRIES
@pytest.mark.parametrize("word", ["Unknown", "nan", "-1"])
def test_every_entry_has_the_same_unknown_labels(entry, word):
    assert classes_by(entry, LABELS.fillna(word).reset_index(drop=True)) == ["blue", "red"]


@ENTRIES
def test_every_entry_asks_about_a_word_that_may_be_a_class(entry):
    labels = LABELS.fillna("NA").reset_index(drop=True)
    with pytest.raises(ValueError, match="'NA' could be a class or mean 'unknown'.*unknown="):
        classes_by(entry, labels)
    assert classes_by(entry, labels, unknown="NA") == ["blue", "red"]
    assert classes_by(entry, labels, unknown=[]) == ["NA", "blue", "red"]


def test_the_summary_counts_the_labels_that_were_dropped_for_their_name():
    labels = LABELS.fillna("Unknown").astype("category")
    result = wmp.classify(EDGES, labels, class_shares=labels.value_counts())
    assert "labels: 90 named 'Unknown' count as 'no label'" in str(result)
    assert result.classes == ["blue", "red"]


@pytest.mark.parametrize(
    "y, classes",
    [
        (LABELS.fillna(np.nan).tolist(), NAMES),
        (shuffled(LABELS), NAMES),
        (pd.Series(NUMBERS, IDS, "Int64").where(SHOWN), np.arange(2)),
        (np.where(SHOWN, Y, np.nan), np.arange(2)),
        (NUMBERS, np.arange(2)),
    ],
)
def test_the_estimator_fits_and_scores_the_labelled_rows(y, classes):
    model = WMPClassifier().fit(X, y)
    assert model.classes_.tolist() == classes.tolist()
    assert (model.transduction_ == classes[Y]).mean() > 0.9
    assert model.score(X, y) == (model.predict(X) == classes[Y])[SHOWN].mean()


def test_a_stated_unknown_number_may_have_become_a_float():
    assert WMPClassifier(unknown=9).fit(X, np.where(SHOWN, Y, 9.0)).classes_.tolist() == [0, 1]


def test_the_estimator_refuses_a_wrapped_minus_one_and_distances():
    with pytest.raises(ValueError, match="uint8 and holds 255"):
        WMPClassifier().fit(X, NUMBERS.astype(np.uint8))
    points = torch.tensor(X.to_numpy())
    with pytest.raises(ValueError, match="looks like distances"):
        WMPClassifier("precomputed").fit((points[:, None] - points).norm(dim=2).numpy(), NUMBERS)


@pytest.fixture
def papers():
    data = pytest.importorskip("torch_geometric.data").HeteroData()
    data["paper"].num_nodes = 120
    data["author"].num_nodes = 30
    data["paper", "cites", "paper"].edge_index = EDGES
    data["author", "writes", "paper"].edge_index = torch.stack([torch.arange(120) // 4, torch.arange(120)])
    return data


@pytest.mark.filterwarnings("ignore:Sparse")
def test_hetero_data_takes_names_frames_and_sparse_matrices(papers):
    from torch_geometric.transforms import ToSparseTensor

    expected = wmp.classify(papers, {"paper": NUMBERS}, x={"paper": X.to_numpy()})
    result = wmp.classify(ToSparseTensor()(papers), {"paper": LABELS}, x={"paper": shuffled(X)})
    assert_same(result, expected)
    assert result.table["label"].to_dict() == dict(zip(IDS, NAMES[expected.pred], strict=True))


def test_hetero_data_with_too_few_labels_blames_the_labels(papers):
    with pytest.raises(ValueError, match="120 nodes of type 'paper', but labels has 30 rows"):
        wmp.classify(papers, {"paper": Y[SHOWN]})

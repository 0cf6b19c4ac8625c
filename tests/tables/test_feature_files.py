"""Tables of features and of validation labels, for the path a-b-c-d-e-f."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from wmp_torch.tables.named import read_named
from wmp_torch.tables.options import Options

IDS = list("abcdef")
PATH = list(zip(IDS, IDS[1:], strict=False))
LABELS = {"a": "red", "b": "red", "f": "blue"}


def read(features=None, labels=LABELS, validation=None, shares=None, **options):
    return read_named(PATH, labels, None, shares, Options(**options), validation, features)


def column(*cells, sep=","):
    return pd.DataFrame({"id": IDS[: len(cells)], "value": cells}).to_csv(index=False, sep=sep)


def test_cells_are_read_as_in_a_data_frame(save):
    text = 'id,balance,joined,city\nc,"$5,432.10",2024-01-02,Lyon\nb,.,1970-01-03,LYON\na,$7,,Lyon\nz,$1,,Graz\n'
    job = read(save("f.csv", text))
    np.testing.assert_array_equal(job.x["balance"][:4], np.float32([7, np.nan, 5432.1, np.nan]))
    np.testing.assert_array_equal(job.x["joined"][:3], [np.nan, 2, 19724])
    assert job.x["city"][:3].tolist() == ["Lyon"] * 3
    assert "for 3 nodes; 1 rows are of no node, such as 'z'" in job.notes[-2]
    assert "'LYON' counts as 'Lyon'" in job.notes[-1]


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "csv"])
def test_typed_columns_are_the_same_in_every_format(tmp_path, suffix):
    times = pd.Timestamp("1970-01-01 06:00") + pd.to_timedelta(np.arange(6), "D")
    frame = pd.DataFrame({"id": IDS, "seen": times, "born": times.date, "paid": [True, False] * 3})
    getattr(frame, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path := tmp_path / f"f.{suffix}")
    x = read(path).x
    assert x["seen"].tolist() == (np.arange(6) + 0.25).tolist()
    assert x["born"].tolist() == list(range(6))
    assert x["seen (weekday)"].tolist() == [3, 4, 5, 6, 0, 1]
    assert pd.factorize(x["paid"])[0].tolist() == [0, 1] * 3


@pytest.mark.parametrize("text", [column("1,200", "7", "2,500"), column("1.200", "7", "2.500", sep=";")])
def test_a_mark_that_could_be_either_is_asked_about(save, text):
    path, mark = save("f.csv", text), "." if ";" in text else ","
    with pytest.raises(ValueError, match="f.csv, row 2: in column 'value', '1.200' could be .*--decimal"):
        read(path)
    assert read(path, decimal=mark).x["value"][:3].tolist() == pytest.approx([1.2, 7, 2.5])
    assert read(path, decimal=".,".replace(mark, "")).x["value"][:3].tolist() == [1200, 7, 2500]


def test_codes_that_look_like_numbers_can_be_named_as_categories(save):
    path = save("f.csv", column("250", "250", "428", "428", "V45", "V45"))
    with pytest.raises(ValueError, match="f.csv, row 6: in column 'value', 'V45' is not a number.*--category-columns"):
        read(path)
    assert read(path, category_columns="value").x["value"].cat.codes.tolist() == [0, 0, 1, 1, 2, 2]


def test_exact_keeps_cases_apart(save):
    path = save("f.csv", column("AA", "Aa", "aa", "AA", "Aa", "aa"))
    assert read(path, exact=True).x["value"].cat.codes.tolist() == [0, 1, 2] * 2


def test_without_a_header_the_first_row_is_data_and_the_labels_are_no_feature(save):
    rows = zip(IDS, range(6), ["red"] * 3 + ["blue"] * 3, strict=True)
    x = read(save("f.txt", "".join(f"{node} {value}.5 {label}\n" for node, value, label in rows))).x
    assert x.to_numpy().tolist() == [[value + 0.5] for value in range(6)]


def test_a_saved_array_has_a_header_of_numbers(save):
    path = save("f.csv", pd.DataFrame([[2, 0.5, 7.5], [0, 1.5, 8.5], [1, 2.5, 9.5]]).to_csv(index=False))
    job = read_named([(0, 1), (1, 2)], {0: "a", 1: "b"}, None, None, Options(), features=path)
    assert job.x.to_numpy().tolist() == [[1.5, 8.5], [2.5, 9.5], [0.5, 7.5]]


@pytest.mark.parametrize("form", ["networkx", "dict", "parquet"])
def test_vectors_are_features(tmp_path, form):
    vectors = dict(zip(IDS[:5], np.arange(10.0).reshape(5, 2), strict=True))
    if form == "networkx":
        nx.set_node_attributes(graph := nx.Graph(PATH), vectors, "vector")
        x = read_named(graph, LABELS, None, None, Options(feature_columns="vector")).x
    elif form == "dict":
        x = read(vectors).x
    else:
        pd.DataFrame(vectors.items(), columns=["node", "vector"]).to_parquet(tmp_path / "f.parquet")
        x = read(tmp_path / "f.parquet").x
    np.testing.assert_array_equal(x, [*vectors.values(), [np.nan] * 2])


def test_types_of_edge_are_categories():
    edges = pd.DataFrame(PATH, columns=["from", "to"]).assign(how=["cash", "card", "Cash", None, "card"])
    job = read_named(edges, LABELS, None, None, Options(edge_type="how"))
    assert pd.factorize(job.edge_type)[0].tolist() == [0, 1, 0, 2, 1]


@pytest.mark.parametrize("classes", [(0, 1), ("red", "bleu")])
def test_validation_labels_in_other_names_are_refused(classes):
    validation = dict(zip("cd", classes, strict=True))
    with pytest.raises(ValueError, match="validation: the labels' class 'blue'.* is not among .*--exact"):
        read(validation=validation)
    assert set(map(str, read(validation=validation, exact=True).classes)) == {"red", "blue", *map(str, classes)}


@pytest.mark.parametrize("classes", [("Red",), ("red", "blue", "green")])
def test_validation_labels_may_lack_a_class_or_add_one(classes):
    job = read(validation=dict(zip("cde", classes, strict=False)))
    assert job.classes[job.labels[job.val_mask]].tolist() == [name.lower() for name in classes]


def test_dropped_labels_are_counted_and_their_share_is_no_class():
    labels = pd.Series(LABELS | {"c": "Unknown", "d": "Unknown", "e": "?"})
    job = read(labels=labels, shares=labels.value_counts().to_dict())
    assert "labels: 3 named 'Unknown', '?' count as 'no label'; --unknown changes that" in job.notes
    assert dict(zip(job.classes, job.class_shares, strict=True)) == {"blue": 1, "red": 2}

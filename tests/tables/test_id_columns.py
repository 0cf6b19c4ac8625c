"""Which column holds the ids. The graph is a ring of the nodes 0 to 39, so counts and row numbers are nodes too."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest

from wmp_torch.tables.named import read_named
from wmp_torch.tables.options import Options
from wmp_torch.tables.ranked import read_ranked

NODES = np.arange(40)
RING = pd.DataFrame({"source": NODES, "target": np.roll(NODES, 1)})
SHUFFLED = np.random.default_rng(0).permutation(NODES)
SOME = SHUFFLED[:12]
LABELS = {0: "red", 1: "blue"}
PAIRS = pd.DataFrame({"account_id": NODES, "device_id": NODES // 2})


def text(ids):
    return np.char.add("g", np.asarray(ids).astype(str))


def positives(known, edges=RING, **options):
    job = read_ranked(edges, known, None, False, Options(**options))
    return sorted(map(str, job.nodes[job.labels[: len(job.nodes)] == 1]))


def values_of(features, edges=RING, labels=LABELS, **options):
    return read_named(edges, labels, None, None, Options(**options), features=features).x


@pytest.mark.parametrize("name", ["account_id", "who"])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("spell", [np.asarray, text])
@pytest.mark.parametrize("saved", ["with index", "reset", "read back"])
def test_row_numbers_beside_a_list_are_not_the_list(save, name, header, spell, saved):
    frame = pd.DataFrame({name: spell(SOME)})
    if saved != "with index":
        frame = frame.reset_index() if saved == "reset" else pd.read_csv(io.StringIO(frame.to_csv()))
    path = save("known.csv", frame.to_csv(index=saved == "with index", header=header))
    edges = RING.apply(spell)
    if header or spell is text:
        assert positives(path, edges) == sorted(map(str, spell(SOME)))
    else:
        with pytest.raises(ValueError, match="known.csv, row 1: columns 1, 2 both hold nodes.*--id-column"):
            positives(path, edges)
        assert positives(path, edges, id_column=2) == sorted(map(str, SOME))


def test_row_numbers_do_not_stand_in_for_ids_that_match_nothing(save):
    path = save("known.csv", pd.DataFrame({"gene": text(SOME)}).to_csv())
    with pytest.raises(ValueError, match=f"known.csv: .*look like 'g{SOME[0]}' and there like '0'"):
        positives(path)


@pytest.mark.parametrize("spell", [np.asarray, text])
@pytest.mark.parametrize("order", list(itertools.permutations(["who", "paid", "value"])), ids=" ".join)
def test_features_meet_their_nodes_wherever_the_ids_stand(save, spell, order):
    frame = pd.DataFrame({"who": spell(SHUFFLED), "paid": SHUFFLED % 2, "value": SHUFFLED + 0.5})[list(order)]
    labels = dict(zip(spell([0, 1]).tolist(), LABELS.values(), strict=True))
    job = read_named(
        RING.apply(spell), labels, None, None, Options(), features=save("f.csv", frame.to_csv(index=False))
    )
    assert job.x["value"].tolist() == [int(str(node).lstrip("g")) + 0.5 for node in job.nodes]
    assert sorted(job.x) == ["paid", "value"]


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
@pytest.mark.parametrize("rows", [NODES, SHUFFLED], ids=["in order", "shuffled"])
@pytest.mark.parametrize("posts", [3 * SHUFFLED + 1, NODES % 7], ids=["distinct", "repeated"])
def test_an_index_of_all_nodes_beats_a_column_of_counts(tmp_path, form, rows, posts):
    features = pd.DataFrame({"posts": posts, "value": rows + 0.5}, rows)
    if form != "frame":
        getattr(features, f"to_{form}")(features := tmp_path / f"f.{form}")
    x = values_of(features)
    assert list(x) == ["posts", "value"]
    assert x["value"].tolist() == (NODES + 0.5).tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"buyer": SHUFFLED, "seller": NODES},
        {"buyer_id": SHUFFLED, "seller_id": NODES},
        {"buyer": text(SHUFFLED), "seller": text(NODES)},
    ],
)
def test_two_columns_of_nodes_that_disagree_are_asked_about(save, columns):
    first, second = columns
    edges = RING.apply(text) if columns[first].dtype.kind == "U" else RING
    labels = {edges.source[0]: "red", edges.source[1]: "blue"}
    path = save("f.csv", pd.DataFrame(columns).assign(value=NODES + 0.5).to_csv(index=False))
    cells = f"'{columns[first][0]}' and '{columns[second][0]}'"
    with pytest.raises(ValueError, match=f"f.csv, row 2: columns '{first}', '{second}' .* {cells}; .*--id-column"):
        values_of(path, edges, labels)
    # The labels have no such column, and keep their own.
    x = values_of(path, edges, labels, id_column=second, feature_columns="value")
    assert sorted(x["value"]) == (NODES + 0.5).tolist()
    assert x["value"][0] == 0.5


def test_two_columns_of_nodes_that_agree_are_not():
    assert positives(pd.DataFrame({"buyer": SOME, "seller": SOME})) == sorted(map(str, SOME))


def test_a_plain_id_beats_another_column_of_nodes():
    assert positives(pd.DataFrame({"referrer_id": SHUFFLED[-12:], "id": SOME})) == sorted(map(str, SOME))


@pytest.mark.parametrize("name", ["id", "name", "title"])
def test_a_count_does_not_stand_in_for_ids_that_match_nothing(name):
    with pytest.raises(ValueError, match=f"features: .*'g{SHUFFLED[0]}' and there like '0'.*'{name}'.*--id-column"):
        values_of(pd.DataFrame({name: text(SHUFFLED), "score": SHUFFLED}))


def test_of_two_kinds_of_id_the_graph_s_is_used():
    known = pd.DataFrame({"GeneID": 9000 + SOME, "Symbol": text(SOME)})
    assert positives(known, RING.apply(text)) == sorted(text(SOME))


def test_a_series_of_scores_is_listed_by_its_index():
    assert positives(pd.Series(SOME / 7, text(SOME)), RING.apply(text)) == sorted(text(SOME))


def test_an_id_column_that_no_table_has_is_an_error():
    with pytest.raises(ValueError, match="--id-column names 'who'"):
        positives(pd.DataFrame({"id": SOME}), id_column="who")


@pytest.mark.parametrize("more", [{}, {"account_id": NODES[:20] % 15}])
def test_features_go_to_the_kind_that_their_ids_are_named_for(more):
    devices = pd.DataFrame(more | {"device_id": NODES[:20][::-1], "value": NODES[:20][::-1] + 0.5})
    x = values_of(devices, PAIRS, {0: "red", 1: "blue", 99: "red"}, bipartite=True)
    assert x["value"][:41].isna().all()
    assert x["value"][41:].tolist() == (NODES[:20] + 0.5).tolist()


def test_features_with_ids_of_both_kinds_are_of_the_labelled_kind():
    x = values_of(PAIRS[["device_id", "account_id"]].assign(value=NODES + 0.5), PAIRS, bipartite=True)
    assert x["value"][:40].tolist() == (NODES + 0.5).tolist()


@pytest.mark.parametrize("role", ["labels", "validation", "guesses"])
def test_labels_of_another_kind_are_refused(role):
    devices = pd.DataFrame({"device_id": [5, 6], "label": ["red", "blue"]})
    tables = {"labels": LABELS, "guesses": None} | {role: [LABELS, devices] if role == "labels" else devices}
    with pytest.raises(ValueError, match=f"{role}: its ids are of 'device' nodes.*'account'"):
        read_named(PAIRS, class_shares=None, options=Options(bipartite=True), **tables)


def test_neo4j_s_id_spaces_are_kinds(save):
    edges = save("e.csv", ":START_ID(Person),:END_ID(Movie)\n1,1\n1,2\n2,2\n3,3\n")
    job = read_named(edges, save("y.csv", "code:ID(Movie),label\n1,a\n3,b\n"), None, None, Options())
    assert job.edge_index.tolist() == [[3, 3, 4, 5], [0, 1, 1, 2]]
    assert job.labels.tolist() == [0, -1, 1, -1, -1, -1]


@pytest.mark.parametrize("word", ["NULL", "\\N", "nan", "None"])
def test_a_word_for_no_device_is_not_a_device(word):
    pairs = PAIRS.assign(device_id=np.where(NODES % 4, text(NODES // 2), word))

    def count_devices(**options):
        job = read_named(pairs, {1: "red", 2: "blue"}, None, None, Options(bipartite=True, **options))
        return job.node_type.sum(), job.edge_index.shape[1]

    with pytest.raises(
        ValueError, match="edges, row 0: .* stands in 10 rows of column 'device_id'.*--unknown=.*--exact"
    ):
        count_devices()
    assert count_devices(unknown=word) == (20, 30)
    assert count_devices(exact=True) == (21, 40)


def test_a_word_that_may_be_a_node_is_one_and_is_pointed_out():
    job = read_named([("a", "NA"), ("b", "NA")], {"a": 0, "b": 1}, None, None, Options())
    assert sorted(job.nodes) == ["NA", "a", "b"]
    assert any("'NA' stands in 2 rows" in note for note in job.notes)

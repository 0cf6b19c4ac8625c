"""Every way to write several labels a node gives what the matrix gives."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

import wmp_torch as wmp
from wmp_torch.tables.write import write_table

NETWORK = nx.connected_caveman_graph(6, 6)
EDGES = pd.DataFrame(NETWORK.edges, columns=["source", "target"])
NAMES = ["art", "film", "sport"]
LISTS = {node: [name for bit, name in enumerate(NAMES) if (node // 6 + 1) >> bit & 1] for node in range(36) if node % 3}
FLAGS = pd.DataFrame({node: [int(name in own) for name in NAMES] for node, own in LISTS.items()}, NAMES).T


def from_matrix(flags=FLAGS, **options):
    return wmp.classify(EDGES.to_numpy().T, flags.reindex(range(36)).to_numpy(float), multilabel=True, **options).proba


def lines(header, line):
    return header + "".join(line(node, own) + "\n" for node, own in LISTS.items())


def classify(labels, **options):
    return wmp.classify_table(EDGES, labels, multilabel=True, **options)


def numbers(own):
    return [str(NAMES.index(name)) for name in own]


ROWS = lines("node,label\n", lambda node, own: "\n".join(f"{node},{name}" for name in own))
BARS = lines("node,tags\n", lambda node, own: f"{node},{'|'.join(own)}")
TEXTS = {
    "rows": ROWS,
    "rows, one twice": ROWS + "1,art\n",
    "rows of numbers": lines("", lambda node, own: "\n".join(f"{node} {name}" for name in numbers(own))),
    "bars": BARS,
    "bars, and nodes without": BARS + "0,\n3,?\n",
    "semicolons": lines("id,labels\n", lambda node, own: f"{node},{'; '.join(own)};"),
    "commas": lines("node,label\n", lambda node, own: f'{node},"{", ".join(own)}"'),
    "commas and tabs": lines("", lambda node, own: f"{node}\t{','.join(own)}"),
    "spaced numbers": lines("node,label\n", lambda node, own: f"{node},{' '.join(numbers(own))}"),
    "ragged": lines("", lambda node, own: ",".join([str(node), *own])),
    "ragged numbers": lines("", lambda node, own: " ".join([str(node), *numbers(own)])),
    "numbered columns": lines("node,label 1,label 2\n", lambda node, own: ",".join([str(node), *own, ""][:3])),
    "Python": pd.Series(LISTS).rename_axis("node").to_csv(),
    "NumPy": pd.Series({node: np.array(own) for node, own in LISTS.items()}).rename_axis("node").to_csv(),
    "JSON": pd.Series(LISTS).map(json.dumps).rename_axis("node").to_csv(),
    "PostgreSQL": lines("node\tlabel\n", lambda node, own: f"{node}\t{{{','.join(own)}}}"),
    "flags": FLAGS.rename_axis("node").to_csv(),
    "flags with gaps": FLAGS.reindex(range(36)).to_csv(),
    "flags as floats": FLAGS.astype(float).rename_axis("node").to_csv(float_format="%.2e"),
    "rows beside flags": ROWS.replace("\n", ",1,0\n").replace("label,1,0", "label,active,new"),
    "flags in words": FLAGS[NAMES[::-1]].astype(bool).to_csv(sep=";"),
}


@pytest.mark.parametrize("form", TEXTS)
def test_files(form, save):
    result = classify(save("labels.csv", TEXTS[form]))
    assert result.targets == (["0", "1", "2"] if form.endswith("numbers") else NAMES)
    assert torch.equal(result.proba, from_matrix())


def test_objects_and_parquet(tmp_path):
    frame = pd.DataFrame({"node": list(LISTS), "label": list(LISTS.values())})
    frame.to_parquet(tmp_path / "labels.parquet")
    sets = {node: set(own) for node, own in LISTS.items()}
    for labels in (LISTS | {0: None}, sets, frame, frame.explode("label"), FLAGS, tmp_path / "labels.parquet"):
        assert torch.equal(classify(labels).proba, from_matrix())
    network = NETWORK.copy()
    nx.set_node_attributes(network, LISTS, "tags")
    assert torch.equal(wmp.classify_table(network, multilabel=True).proba, from_matrix())


def test_numbers_stay_numbers():
    lists = {node: [NAMES.index(name) * 5 for name in own] for node, own in LISTS.items()}
    rows = pd.Series(lists).explode().infer_objects().rename_axis("node").rename("label").reset_index()
    assert classify(lists).targets == classify(rows).targets == [0, 5, 10]


def test_an_empty_list_is_a_node_with_no_label_and_an_empty_flag_is_unknown():
    none = pd.concat([FLAGS, pd.DataFrame(0, [0], NAMES)])
    assert torch.equal(classify(LISTS | {0: []}).proba, from_matrix(none))
    gaps = FLAGS.mask(np.eye(*FLAGS.shape, dtype=bool))
    assert torch.equal(classify(gaps).proba, from_matrix(gaps))


def test_commas_in_names_are_kept(save):
    long = save("long.tsv", ROWS.replace(",", "\t").replace("art", "art, modern"))
    listed = save("listed.tsv", BARS.replace(",", "\t").replace("art", "art, modern"))
    assert classify(long).targets == classify(listed).targets == ["art, modern", "film", "sport"]


def test_both_forms_of_an_accent_are_one_label_and_one_node():
    edges = EDGES.astype(str).replace("1", "Zo\u00eb")
    rows = [("Zo\u00eb", "caf\u00e9"), ("Zoe\u0308", "art"), ("8", "cafe\u0301"), ("20", "art")]
    result = wmp.classify_table(edges, rows, multilabel=True)
    labels = result.table.set_index("node")["labels"]
    assert labels[["Zo\u00eb", "8", "20"]].tolist() == ["art | caf\u00e9", "caf\u00e9", "art"]


def test_a_separator_settles_doubts(save):
    spaced = save("labels.csv", BARS.replace("|", " "))
    with pytest.raises(ValueError, match=r"row 10: the label 'art film' could be one label or several.*--label-sep"):
        classify(spaced)
    assert torch.equal(classify(spaced, label_separator=" ").proba, from_matrix())
    assert "art film" in classify(spaced, label_separator="").targets


def test_later_tables_validation_and_features():
    changed = FLAGS.copy()
    changed.loc[1] = [0, 0, 1]
    assert torch.equal(classify([LISTS, {1: ["Sport"]}]).proba, from_matrix(changed))
    held = classify(FLAGS.iloc[::2], validation={node: LISTS[node] for node in FLAGS.index[1::2]})
    assert torch.equal(held.proba, from_matrix(val_mask=FLAGS.index[1::2].to_numpy()))
    nodes = FLAGS.reindex(range(36)).assign(age=np.arange(36.0) // 6)
    assert torch.equal(classify(FLAGS, features=nodes).proba, from_matrix(x=nodes[["age"]]))
    assert torch.equal(classify(nodes, feature_columns="age").proba, from_matrix(x=nodes[["age"]]))


def test_predictions_are_read_back_as_their_given_labels(tmp_path):
    renamed = {node: [name.replace("art", "=art, modern") for name in own] for node, own in LISTS.items()} | {0: []}
    first = classify(renamed)
    assert list(first.table) == ["node", "labels", "likeliest", "source", "p_=art, modern", "p_film", "p_sport"]
    write_table(first.table, tmp_path / "predictions.csv")
    pd.testing.assert_frame_equal(classify(tmp_path / "predictions.csv").table, first.table)


@pytest.mark.parametrize(
    "form", ["rows", "bars", "commas", "ragged", "numbered columns", "Python", "JSON", "flags", "spaced numbers"]
)
def test_without_the_option_the_error_names_it(form, save):
    with pytest.raises(ValueError, match="--multilabel"):
        wmp.classify_table(EDGES, save("labels.csv", TEXTS[form]))


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("node,label\n1,a|b\n2,a;c\n", {}, "row 3: the label 'a;c' has a ';'"),
        ("node,label\n1,a|Red\n2,red\n", {}, "look like one"),
        ("node,label,holds\n1,a,1\n1,b,0\n2,a,1\n", {}, "'holds' may say whether"),
        ("node,a,b\n1,1,\n2,,1\n", {}, "no cell holds a 0"),
        ("node,a,b\n1,1,0\n1,0,1\n", {}, "row 3: this node has other labels"),
        ("node,a,b\n1,1,0\n2,0,2\n", {}, "row 3: '2' in column 'b' is neither 0 nor 1"),
        ("node,a,b\n1,1,0\n2,0,x\n", {"label_column": "a,b"}, "row 3: 'x' in column 'b'"),
        ("node,topic,town\n1,art,Ulm\n2,film,Ulm\n", {}, "any of 'topic', 'town' could hold labels"),
        ("node,label\n1,a\n2,b\n3,a,b\n", {}, "row 4: .*labels share one cell"),
        ("node,label\n1,\n2,\n", {}, "there is no label in column 'label'"),
        (ROWS, {"coverage": 0.9}, "--coverage is not available with --multilabel"),
        (ROWS, {"validation": {1: ["art"]}}, "the node '1' is among the labels too"),
    ],
)
def test_bad_tables_are_named(text, options, cause, save):
    with pytest.raises(ValueError, match=cause):
        classify(save("labels.csv", text), **options)

"""Graph files, written by networkx and SciPy or by hand."""

import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from wmp_torch.tables import networks
from wmp_torch.tables.named import read_named
from wmp_torch.tables.options import Options

nx = pytest.importorskip("networkx")

GML = """Creator "x"
graph [ directed 1
  node [ id 10 label "A&#233;" value 0 ] node [ id 20 label "B&C" value 0 ] node [ id 30 label "C" ]
  node [ id 40 label "D" value 1 ]
  edge [ source 10 target 20 ] edge [ source 10 target 20 ] edge [ source 30 target 40 value 2.5 ]
]"""
PAJEK = """*network club\r
% a comment\r
*vertices 3\r
1 "Al B"\r
2 "Cy"\r
\r
3 "Di"\r
*edges\r
1 2 4\r
\r
2 3\r
*partition side\r
*vertices 3\r
1\r
9999998\r
2\r
"""


def read_network(path, options):
    return networks.read_network(path, options)[0]


def save(folder, name, text):
    (folder / name).write_text(text, "utf-8", newline="")
    return folder / name


def known(problem):
    return {node: problem.classes[y] for node, y in zip(problem.nodes, problem.labels, strict=True) if y >= 0}


def test_gml_with_repeated_arcs(tmp_path):
    problem = read_named(save(tmp_path, "g.gml", GML), None, None, None, Options(label_column="value"))
    assert problem.edge_index.tolist() == [[0, 0, 2], [1, 1, 3]]
    assert problem.weights.tolist() == [1, 1, 2.5]
    assert known(problem) == {10: 0, 20: 0, 40: 1}


def test_titles_are_not_classes(tmp_path):
    graph = nx.karate_club_graph()
    nx.write_gml(graph, tmp_path / "g.gml")
    with pytest.raises(ValueError, match="'label' has 34 different values.*among 'club' with --label-column"):
        read_named(tmp_path / "g.gml", None, None, None, Options())


def test_a_label_table_picks_the_id_attribute(tmp_path):
    files = save(tmp_path, "g.gml", GML), save(tmp_path, "y.csv", "id,label\nAé,x\nB&C,y\n")
    assert known(read_named(*files, None, None, Options())) == {"Aé": "x", "B&C": "y"}


def test_two_attributes_that_both_fit_the_labels_are_asked_about(tmp_path):
    nx.write_gml(nx.path_graph([2, 0, 1]), tmp_path / "g.gml")
    files = tmp_path / "g.gml", save(tmp_path, "y.csv", "id,label\n2,x\n1,y\n")
    with pytest.raises(ValueError, match="--id-attribute"):
        read_named(*files, None, None, Options())
    assert read_named(*files, None, None, Options(id_attribute="label")).labels.tolist() == [0, -1, 1]


def test_graphml_keeps_missing_booleans_unknown_and_long_numbers_whole(tmp_path):
    graph = nx.Graph([("a", "b", {"weight": 3.0}), ("b", "c")])
    nx.set_node_attributes(graph, {"a": True, "c": False}, "spam")
    nx.set_node_attributes(graph, {name: 2**62 + i for i, name in enumerate("abc")}, "account")
    nx.write_graphml(graph, tmp_path / "g.graphml.gz")
    options = Options(label_column="spam", id_attribute="account")
    problem = read_named(tmp_path / "g.graphml.gz", None, None, None, options)
    assert {node: label.lower() for node, label in known(problem).items()} == {
        str(2**62): "true",
        str(2**62 + 2): "false",
    }
    assert problem.weights.tolist() == [3, 1]


def test_pajek_project_with_a_partition(tmp_path):
    problem = read_named(save(tmp_path, "g.paj", PAJEK), None, None, None, Options())
    assert known(problem) == {"Al B": "1", "Di": "2"}
    assert problem.edge_index.tolist() == [[0, 1], [1, 2]]
    assert problem.weights.tolist() == [4, 1]


def test_pajek_from_networkx(tmp_path):
    nx.write_pajek(nx.Graph([("x y", "z"), ("z", "w")]), tmp_path / "g.net")
    network = read_network(tmp_path / "g.net", Options())
    assert network.nodes.text.to_pylist() == ["x y", "z", "w"]
    assert network.edge_index.tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_matrix_market_is_numbered_from_one(tmp_path, symmetry):
    dense = np.array([[0, 9.0, 0, 0], [9, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]])
    with gzip.open(tmp_path / "g.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, scipy.sparse.coo_array(dense), symmetry=symmetry)
    network = read_network(tmp_path / "g.mtx.gz", Options())
    assert network.nodes.text.to_pylist() == ["1", "2", "3", "4"]
    read = scipy.sparse.coo_array((network.weights, network.edge_index), shape=(4, 4)).toarray()
    assert np.array_equal(np.maximum(read, read.T), dense)


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("g.gml", GML[:-20], "cannot be read as gml"),
        ("g.gml", "", "cannot be read as gml"),
        ("g.graphml", "<graphml><graph><node id=", "cannot be read as graphml"),
        ("g.net", "1 2\n", "one network is needed"),
        ("g.net", "*vertices 2000000000\n*edges\n1 2\n", "far more than it holds"),
        ("g.mtx", "%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 2\n", "2 by 3"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 -1\n", r"edge \(1, 2\)"),
        ("g.mtx", "%%MatrixMarket matrix coordinate pattern general\n1000000000000 1000000000000 1\n1 2\n", "far more"),
    ],
)
def test_a_broken_graph_file_is_named(tmp_path, name, text, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read_network(save(tmp_path, name, text), Options())

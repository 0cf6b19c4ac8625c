"""Files from other tools. Most hold the triangles a-b-c and x-y-z joined by c-x, with a red and z blue."""

import gzip
import io
import random
import subprocess
import sys
import time
import zlib

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp

import wmp_torch as wmp
from wmp_torch.tables.named import read_named
from wmp_torch.tables.networks import read_network
from wmp_torch.tables.options import Options

PAIRS = ["ab", "bc", "ac", "cx", "xy", "yz", "xz"]
NUMBERS = [["abcxyz".index(end) + 1 for end in pair] for pair in PAIRS]
EDGES, LABELS = "source,target\n" + "".join(f"{u},{v}\n" for u, v in PAIRS), "id,label\na,red\nz,blue\n"


def each(form, pairs=PAIRS):
    return "".join(form.format(u=u, v=v, i=i, t=1100000000 + i, r=2 * i + 1) + "\n" for i, (u, v) in enumerate(pairs))


def graphml(body, keys=""):
    graph = f'<graph edgedefault="undirected">{body}</graph>'
    return f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{keys}{graph}</graphml>'


def edges_in(path, **options):
    (network,) = read_network(path, Options(**options))
    names = np.concatenate([nodes.text.take(nodes.codes).to_pylist() for nodes in network.kinds.values()])
    weights = np.ones(network.edge_index.shape[1]) if network.weights is None else network.weights
    return sorted((*sorted(names[ends]), weight) for ends, weight in zip(network.edge_index.T, weights, strict=True))


def expected(pairs, weight=1):
    return sorted((*sorted(map(str, pair)), weight) for pair in pairs)


NESTED = '<node id="a"/><node id="b"/><node id="g"{}><graph id="g:"><node id="c"/><node id="x"/>{}</graph></node>'
XML_EDGES = each('<edge source="{u}" target="{v}"><data key="w">2</data></edge>')
READ = {
    "KONECT": ("e.txt", "% sym\n" + each("{u}\t{v} 1 {t}", NUMBERS), expected(NUMBERS)),
    "R, numbered": ("e.txt", "source target\n" + each("{r} {u} {v}", NUMBERS), expected(NUMBERS)),
    "R, named": ("e.txt", '"from" "to" "weight"\n' + each('"row{i}" "{u}" "{v}" 2'), expected(PAIRS, 2)),
    "header as comment": ("e.csv", "# source, target, distance\n" + each("{u},{v},9"), expected(PAIRS)),
    "joined with cat": ("e.csv", EDGES + "\ufeff" + EDGES, expected(PAIRS * 2)),
    "SIF": ("e.sif", "a pp b c\nb pd c\nc pp x\nx pp y z\ny pp z\n", expected(PAIRS)),
    "adjacency list": ("e.adjlist", "# made by hand\na b c\nb c\n\nc x\nx y z\ny z\nz\n", expected(PAIRS)),
    "Neo4j": ("e.csv", ":START_ID(X),weight:int,:END_ID(X)\n" + each("{u},3,{v}"), expected(PAIRS, 3)),
    "sender, receiver": ("e.csv", "time,receiver,sender\n" + each("{t},{v},{u}"), expected(PAIRS)),
    "decimal commas": ("e.csv", "from;to;weight\na;b;2,5\nb;c;1.250,5\n", [("a", "b", 2.5), ("b", "c", 1250.5)]),
    "a quoted hash": ("e.csv", EDGES + '"# 1 fan",a\n', expected([*PAIRS, ("# 1 fan", "a")])),
    "cells of several lines": (
        "e.csv",
        "source,target,note\n" + each('{u},{v},"one, two\n# three, four,\nfive"'),
        expected(PAIRS),
    ),
    "an ampersand": (
        "g.graphml",
        graphml('<node id="AT&amp;T"/><node id="b"/><edge source="AT&amp;T" target="b"/>'),
        [("AT&T", "b", 1)],
    ),
    "yEd's groups": (
        "g.graphml",
        graphml(NESTED.format(' yfiles.foldertype="group"', XML_EDGES), '<key id="w" for="all" attr.name="weight"/>'),
        expected(PAIRS, 2),
    ),
    "a nested graph": (
        "g.graphml",
        graphml(NESTED.format("", XML_EDGES), '<key id="w" attr.name="weight" attr.type="int"/>'),
        expected(PAIRS, 2),
    ),
    "two types of weight": (
        "g.graphml",
        "".join(nx.generate_graphml(nx.Graph([(1, 2, {"weight": 1}), (2, 3, {"weight": 0.25})]))),
        [("1", "2", 1), ("2", "3", 0.25)],
    ),
    "GML's entities": (
        "g.gml",
        'graph [ node [ id "M&uuml;ller" my_key 1 ] node [ id "b" ] edge [ source "M&uuml;ller" target "b" ] ]',
        [("Müller", "b", 1)],
    ),
    "Pajek's relations": (
        "g.net",
        '*Vertices 6\n*Arcs :1 "x"\n' + each("{u} {v}", NUMBERS[:3]) + '*Arcs :2 "y"\n' + each("{u} {v}", NUMBERS[3:]),
        expected(NUMBERS),
    ),
    "Pajek's two-mode matrix": ("g.net", "*Vertices 5 2\n*Matrix\n1 1 0\n0 1 1\n", expected(["13", "14", "24", "25"])),
    "a comment after neighbours": ("e.adjlist", "a b C# # first row\nd e #\n", expected(["ab", ("a", "C#"), "de"])),
    "a default for nodes and edges": (
        "g.graphml",
        graphml(
            '<node id="a"/><node id="b"/><edge source="a" target="b"/>',
            '<key id="w" attr.name="weight"><default>4</default></key>',
        ),
        [("a", "b", 4)],
    ),
    "mixed directions": (
        "g.graphml",
        graphml('<edge source="a" target="b" directed="true"/><edge source="b" target="c"/>'),
        expected(["ab", "bc", "cb"]),
    ),
    "GEXF 1.3": (
        "g.gexf",
        '<gexf xmlns="http://gexf.net/1.3" version="1.3"><graph><nodes><node id="a"/><node id="b"/></nodes>'
        '<edges><edge source="a" target="b" weight="2"/></edges></graph></gexf>',
        [("a", "b", 2)],
    ),
    "decimal commas, no header": ("e.csv", "a;b;2,5\nb;c;1.250,5\n", [("a", "b", 2.5), ("b", "c", 1250.5)]),
    "decimal commas, numbered": ("e.csv", "1;2;2,5\n2;3;1.250,5\n", [("1", "2", 2.5), ("2", "3", 1250.5)]),
    "decimal commas and tabs": ("e.tsv", "1\t2\t2,5\n2\t3\t1.250,5\n", [("1", "2", 2.5), ("2", "3", 1250.5)]),
    "decimal commas and spaces": ("e.txt", "1 2 2,5\n2 3 1.250,5\n", [("1", "2", 2.5), ("2", "3", 1250.5)]),
    "a long quoted cell": ("e.csv", f'from,to,note\na,b,"{"x, " * 100_000}"\n', expected(["ab"])),
    "Pajek's lists": ("g.net", "*Vertices 6\n*Edgeslist\n1 2 3\n2 3\n3 4\n4 5 6\n5 6\n", expected(NUMBERS)),
} | {
    f"Matrix Market ends in {end!r}": (
        "g.mtx",
        "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 3" + end,
        [("1", "2", 3)],
    )
    for end in (" ", "\r", "\t", "")
}


@pytest.mark.parametrize("case", READ)
def test_edges_that_are_read(save, case):
    name, text, edges = READ[case]
    assert edges_in(save(name, text)) == edges


def test_a_header_in_a_comment_names_the_columns(save):
    path = save("e.csv", READ["header as comment"][1])
    assert (
        edges_in(path, weight="distance") == edges_in(path, weight="distance", edge_header=True) == expected(PAIRS, 9)
    )


MTX = "%%MatrixMarket matrix coordinate pattern general\n2 2 1\n"
REFUSED = {
    "times from 0": ("e.txt", each("{u} {v} {i}", NUMBERS), "row 1: a weight of 0 would drop.*--no-weights"),
    "SIF as text": ("e.txt", "t1 pd g1\nt1 pd g2\nt2 pd g1\n", r"\.sif"),
    "SIF of numbers": ("e.txt", each("{u} pp {v}", NUMBERS), r"\.sif"),
    "adjacency list as text": ("e.txt", "1 2 3\n2 3\n3 4\n4 5 6\n5 6\n", r"\.adjlist"),
    "two neighbours each": ("e.txt", "1 2 3\n2 3 1\n3 1 2\n4 5 6\n5 6 4\n6 4 5\n", r"\.adjlist"),
    "nearest neighbours": ("e.csv", "cell,nn1,nn2,nn3\na,b,c,x\nb,a,c,x\n", r"\.adjlist"),
    "a matrix": ("e.csv", "0,1,1\n1,0,1\n1,1,0\n", "adjacency matrix"),
    "a matrix with names": ("e.csv", ",a,b,c\na,0,1,1\nb,1,0,1\nc,1,1,0\n", "adjacency matrix"),
    "a bare decimal comma": ("e.csv", "from,to,weight\na,b,2,5\nb,c,1,5\n", "decimal comma"),
    "two separators": ("e.txt", "a,b;c\nd,e;f\n", "--delimiter"),
    "two decimal marks": ("e.csv", "from;to;weight\na;b;2,5\nb;c;1,250.5\nc;a;3,5\n", "row 3: the weight '1,250.5'"),
    "a multiline adjacency list": (
        "e.adjlist",
        lambda: "\n".join(nx.generate_multiline_adjlist(nx.path_graph(3))),
        "multiline adjacency list",
    ),
    "a hashtag or a comment": ("e.adjlist", "a b #c\n", "'#c' could be a node or a comment"),
    "a hyperedge": ("g.graphml", graphml('<node id="a"/><hyperedge><endpoint node="a"/></hyperedge>'), "hyperedge"),
    "a second graph": ("g.graphml", graphml('<node id="a"/></graph><graph><node id="b"/>'), "holds 2"),
    "NUL bytes": ("g.mtx", MTX + "1\0 2\n", "NUL"),
    "a 20-digit index": ("g.mtx", MTX + "1 " + "9" * 20 + "\n", "Matrix Market"),
    "two billion vertices": ("g.net", "*Vertices +2000000000\n", "far more than it holds"),
    "a long line": ("e.txt", lambda: b"a" * 100_000_000, "longer than 16 MiB"),
    "a bomb": ("e.txt.gz", lambda: zlib.compress(b"1 2\n" * 2_500_000, 9, 31) * 1000, "200 times its size"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_edges_that_are_refused_with_their_cause(save, case):
    name, text, message = REFUSED[case]
    path, start = save(name, text() if callable(text) else text), time.process_time()
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        edges_in(path)
    assert time.process_time() - start < 20


def test_the_options_that_the_messages_name_settle_them(save):
    assert edges_in(save("e.txt", REFUSED["times from 0"][1]), weight=False) == expected(NUMBERS)
    assert edges_in(save("e.txt", "a,b;c\nd,e;f\nc;f\n"), delimiter=";") == expected([("a,b", "c"), ("d,e", "f"), "cf"])
    assert edges_in(save("e.txt", REFUSED["SIF of numbers"][1]), source=1, target=3) == expected(NUMBERS)


def labels_in(save, text, edges=EDGES, guesses=None, **options):
    files = save("e.csv", edges), save("y.csv", text), guesses and save("g.csv", guesses)
    job = read_named(*files, None, Options(**options))
    values = (
        job.labels
        if guesses is None
        else job.guesses
        if job.guesses.ndim == 1
        else job.guesses.argmax(1) - ~job.guesses.any(1)
    )
    assert len(job.classes) == 2
    return {node: job.classes[label] for node, label in zip(job.nodes, values, strict=True) if label >= 0}


@pytest.mark.parametrize(
    "text",
    [
        "id,label\na,red\nid,label\nz,blue\n",
        "who,party\na,red\nwho,party\nz,blue\n",
        "node label\n1 a red\n7 z blue\n",
        "# index, name, label\n0,a,red\n1,z,blue\n",
    ],
)
def test_labels_that_are_read(save, text):
    assert labels_in(save, text) == {"a": "red", "z": "blue"}


@pytest.mark.parametrize(
    "text, message",
    [
        ("a,red\nb,red\nnode,class\nz,blue\n", "header"),
        ("id,label\na,red\nlabel,id\nblue,z\n", "row 3: the header comes again"),
        ("Id,Label,party\na,Al,red\nb,,red\nc,Cy,red\nz,Zed,blue\n", "among 'party'"),
        ("account_id,country,is_fraud\na,DE,yes\nb,FR,\nc,DE,\nz,FR,yes\n", "'country', 'is_fraud'"),
        ("a red\nb red\nc red blue\nz blue\n", "row 3.*a node has one label"),
        ("a red blue\nb red\nc red green blue\nz blue\n", "a node has one label"),
        ("a red blue\nb red green\nc red green\nz blue\n", "a node has one label"),
        ("a red,blue\nb red\nc red,green\nz blue\n", "a node has one label"),
        ("id,label\na,red,blue\nb,red\nz,blue\n", "a node has one label"),
        ("id,label\na,red,blue\nb,red,green\nz,blue\n", "a node has one label"),
        ("id,label\na,red,blue\nb,red,green\nz,blue,red\n", "a node has one label"),
        ("id,label\na,red;blue\nb,red\nz,blue\n", "a node has one label"),
        ("a\nb\nz\n", "wmp rank"),
    ],
)
def test_labels_that_are_refused(save, text, message):
    with pytest.raises(ValueError, match=f"y.csv.*{message}"):
        labels_in(save, text)


@pytest.mark.parametrize("first", [0, 1])
def test_one_label_on_each_line(save, first):
    edges = each("{u},{v}", np.array(NUMBERS) - 1 + first)
    assert labels_in(save, "3\n3\n\n7\n7\n7\n", edges) == {
        str(first + i): y for i, y in enumerate("33 777") if y != " "
    }


@pytest.mark.parametrize(
    "labels, guesses",
    [
        (LABELS, "id,guess\nb,Red\ny,Blue\n"),
        ("id,label\na,0.0\nz,1.0\n", "id,guess\nb,0\ny,1\n"),
        ("id,label\na,4 kg\nz,5 t\n", "id,model\nb,4 kg\ny,5 t\n"),
        (LABELS, "id,RED,BLUE\nb,.9,.1\ny,.2,.8\n"),
        (LABELS, "id,blue,remarks,red\nb,.1,sure,.9\ny,.8,,.2\n"),
    ],
)
def test_guesses_get_the_labels_classes(save, labels, guesses):
    assert list(labels_in(save, labels, guesses=guesses).values()) == list(labels_in(save, labels).values())


@pytest.mark.parametrize(
    "guesses, message",
    [
        ("id,p_blue\nb,.1\ny,.9\n", "each class needs such a column"),
        ("id,guess\nb,rot\ny,blau\n", "'blue', 'red' is not among"),
        ("id,model,model\n,red,blue\nb,.9,.1\ny,.2,.8\n", "row 2"),
        ("id,first,second\nclass,red,blue\nb,.9,.1\ny,.2,.8\n", "one header row"),
    ],
)
def test_guesses_of_other_classes_are_refused(save, guesses, message):
    with pytest.raises(ValueError, match=f"g.csv.*{message}"):
        labels_in(save, LABELS, guesses=guesses)


def test_booleans_spelt_two_ways_are_two_classes(save):
    nodes = "".join(
        f'<node id="{node}"><data key="k">{value}</data></node>'
        for node, value in zip("abyz", ["1", "true", "0", "false"], strict=True)
    )
    path = save(
        "g.graphml", graphml(nodes + XML_EDGES, '<key id="w"/><key id="k" attr.name="label" attr.type="boolean"/>')
    )
    assert read_named(path, None, None, None, Options()).classes.tolist() == ["false", "true"]


@pytest.mark.parametrize("row", ["b,blue,0.9,inferred,0.1,0.9", "b,green,0.9,inferred,0.1,0.9", "b,red,,none,0.5,0.5"])
def test_an_edit_to_an_inferred_row_is_not_lost(save, row):
    text = "node,label,probability,source,p_blue,p_red\na,red,1,given,0,1\nz,blue,1,given,1,0\n" + row
    with pytest.raises(ValueError, match="row 4: the label .* was edited; .*source to 'given'"):
        labels_in(save, text)


def test_predictions_as_the_first_release_wrote_them(save):
    """It left a leading # unquoted."""
    text = "node,label,probability,source,p_=no,p_yes\n# 1 fan,yes,1,given,0,1\n'=a,'=no,1,given,1,0\n"
    text += "b,yes,0.6,inferred,0.4,0.6\nq,,,none,0.5,0.5\n"
    assert labels_in(save, text, 'from,to\n"# 1 fan",b\nb,=a\n') == {"# 1 fan": "yes", "=a": "=no"}


def test_labels_that_reach_almost_nothing_are_suspect():
    edges = [(0, 1), (2, 3), *((i, i + 1) for i in range(4, 300))]
    assert "suspect: the labels are linked to only 2 of 299" in str(wmp.classify_table(edges, {0: "a", 2: "b"}))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(
    "ending, status, message",
    [
        ("-o out.csv 2>&-", 0, ""),
        ("-o out.csv 2>/dev/full", 0, ""),
        ("-q >&-", 1, "wmp: error: standard output is closed; name a file with -o\n"),
        ("-q >/dev/full", 1, "wmp: error: standard output: No space left on device\n"),
        ("-q -o /dev/full", 1, "wmp: error: /dev/full: No space left on device\n"),
    ],
)
def test_closed_and_full_streams(save, tmp_path, ending, status, message):
    line = f"{sys.executable} -m wmp_torch classify {save('e.csv', EDGES)} {save('y.csv', LABELS)} {ending}"
    run = subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (status, message)
    assert status or len(pd.read_csv(tmp_path / "out.csv")) == 6


def write_matrix(graph, path):
    scipy.io.mmwrite(stream := io.BytesIO(), sp.coo_array(nx.to_scipy_sparse_array(graph, sorted(graph))))
    path.write_bytes(gzip.compress(stream.getvalue()))


WRITERS = {
    "e.csv": lambda graph, path: nx.to_pandas_edgelist(graph).to_csv(path),
    "e.tsv.bz2": lambda graph, path: nx.to_pandas_edgelist(graph).to_csv(path, sep="\t", index=False),
    "semicolons.csv": lambda graph, path: nx.to_pandas_edgelist(graph).to_csv(path, sep=";", decimal=",", index=False),
    "e.parquet": lambda graph, path: nx.to_pandas_edgelist(graph).to_parquet(path),
    "e.xlsx": lambda graph, path: nx.to_pandas_edgelist(graph).to_excel(path, index=False),
    "numpy.txt": lambda graph, path: np.savetxt(
        path, list(graph.edges(data="weight")), "%6d %6d %.18e", header="source target weight"
    ),
    "e.edges": nx.write_weighted_edgelist,
    "e.adjlist": nx.write_adjlist,
    "g.gml": nx.write_gml,
    "g.graphml": nx.write_graphml,
    "g.gexf": nx.write_gexf,
    "g.net": nx.write_pajek,
    "g.mtx.gz": write_matrix,
}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", WRITERS)
def test_random_graphs_and_labels_are_read_back(tmp_path, name, seed):
    rng, size = random.Random(seed), 8 + 11 * seed
    graph = nx.relabel_nodes(nx.compose(nx.cycle_graph(size), nx.gnm_random_graph(size, size, seed)), lambda i: i + 1)
    nx.set_edge_attributes(
        graph, {edge: 1 if "adj" in name else rng.randint(1, 80) / 4 for edge in graph.edges}, "weight"
    )
    if seed % 2 and name not in ("numpy.txt", "g.mtx.gz"):
        graph = nx.relabel_nodes(graph, lambda i: rng.choice(["é", "N&", "x-", "00"]) + str(i))
    WRITERS[name](graph, tmp_path / name)
    labels = {str(node): ["red", "light, blue"][i % 2] for i, node in enumerate(rng.sample(list(graph), 5))}
    table, path = (
        pd.DataFrame(labels.items(), columns=["node", "party"]),
        tmp_path / ["y.csv", "y.xlsx", "y.parquet"][seed % 3],
    )
    {".csv": table.to_csv, ".xlsx": table.to_excel, ".parquet": table.to_parquet}[path.suffix](path, index=seed > 2)
    options = {"id_attribute": "label"} if name == "g.gml" else {}
    assert edges_in(tmp_path / name, **options) == sorted(
        (*sorted([str(u), str(v)]), w) for u, v, w in graph.edges(data="weight")
    )
    job = read_named(tmp_path / name, path, None, None, Options(**options))
    assert {str(node): job.classes[y] for node, y in zip(job.nodes, job.labels, strict=True) if y >= 0} == labels

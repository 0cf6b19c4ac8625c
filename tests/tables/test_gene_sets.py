"""Sets in GMT files, and the command's jobs with many targets."""

import gzip
import io

import networkx as nx
import pandas as pd
import pytest

import wmp_torch as wmp
from wmp_torch.cli import main

NETWORK = nx.relabel_nodes(nx.connected_caveman_graph(8, 12), "G{:02}".format)
EDGES = pd.DataFrame(NETWORK.edges, columns=["source", "target"])
SETS = {"first, or early": [f"G{number:02}" for number in range(2, 10)], "=second": ["G14", "G15", "G17"]}
GMT = "".join("\t".join([name, "about it", *genes]) + "\n" for name, genes in SETS.items())


def test_each_list_is_that_of_its_set_alone():
    rankings = wmp.rank_sets_table(EDGES, SETS, top=3)
    assert list(rankings.table) == ["set", "rank", "node", "score", "auc", "signal"]
    for name, rows in rankings.table.groupby("set"):
        alone = wmp.rank_table(EDGES, SETS[name])
        assert rows["rank"].tolist() == [1, 2, 3] and set(rows["node"]) <= set(alone.table["node"][:9])
        assert rows["score"].tolist() == pytest.approx(alone.table["score"][:3].tolist(), abs=1e-3)
        assert rows["auc"].tolist() == pytest.approx([alone.heldout.auc] * 3)
        assert rankings[name].explain(rows["node"].iloc[0])[0].node in SETS[name]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("sets.gmt", GMT),
        ("sets.GMT", "\ufeff" + GMT.replace("\n", "\t\t\r\n") + "\r\n"),
        ("sets.gmt", "# pathways\n" + GMT.replace("about it", "") + GMT),
        ("sets.gmt", GMT.replace("first, or early", '"first, or early"').replace("\tG14", "\t G14 \tG14")),
        ("sets.gmt", GMT.replace("about it", '"about" it').rstrip()),
        ("sets.gmt.gz", gzip.compress(GMT.encode())),
    ],
)
def test_files_as_they_are_saved(name, text, save):
    expected = wmp.rank_sets_table(EDGES, SETS).table
    pd.testing.assert_frame_equal(wmp.rank_sets_table(EDGES, save(name, text)).table, expected)


def test_genes_and_sets_outside_the_graph_are_left_out_and_counted(save):
    rankings = wmp.rank_sets_table(EDGES, save("sets.gmt", GMT.replace("G14", "G14\tTP53") + "far\t\tMYC\nbare\tno\n"))
    pd.testing.assert_frame_equal(rankings.table, wmp.rank_sets_table(EDGES, SETS).table)
    assert "2 ids are not in the graph" in str(rankings) and "is in the graph: 'far', 'bare'" in str(rankings)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (GMT.replace("\t", " "), "row 1: a line of GMT holds a name"),
        (GMT + "=second\t\tG50\n", "row 3: an earlier set is named '=second' too"),
        (GMT.replace("about it\t", ""), "a node where GMT has a description"),
        (GMT.lower(), "ids here look like 'g02' and there like 'G00'"),
        ("\n", "no set has a member"),
    ],
)
def test_bad_files_are_named(text, cause, save):
    with pytest.raises(ValueError, match=cause):
        wmp.rank_sets_table(EDGES, save("sets.gmt", text))


@pytest.fixture
def command(save, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save("edges.csv", EDGES.to_csv(index=False))
    save("sets.gmt", GMT)
    save("tags.csv", "gene,tags\nG02,a|b\nG03,a|b\nG14,b\nG15,b\nG30,c\nG31,c\n")
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_the_command_ranks_sets(command):
    status, _, summary = command("rank edges.csv sets.gmt --top 2 -o lists.csv")
    assert status == 0 and "2 sets of 3 to 8 known nodes" in summary
    assert pd.read_csv("lists.csv")["set"].tolist() == ["first, or early"] * 2 + ["'=second"] * 2


def test_the_command_takes_several_labels(command):
    status, out, summary = command("classify edges.csv tags.csv --multilabel")
    table = pd.read_csv(io.StringIO(out), index_col="node")
    assert status == 0 and "6 labelled nodes; 3 targets" in summary
    assert table["labels"]["G02"] == "a | b" and table["likeliest"]["G33"] == "c"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("rank edges.csv sets.gmt --share 0.1", "--share is not available with a .gmt file"),
        ("rank edges.csv sets.gmt --report report.html", "--report is not available"),
        ("rank edges.csv sets.gmt --labels sets.gmt", "go alone"),
        ("rank edges.csv tags.csv --top 5", "--top is not available"),
        ("classify edges.csv sets.gmt", "wmp rank EDGES SETS"),
        ("classify edges.csv tags.csv --multilabel --save-fit fit.wmp", "--save-fit is not available"),
        ("classify edges.csv tags.csv --label-separator |", "pass --multilabel too"),
    ],
)
def test_options_that_do_not_apply_are_refused(line, cause, command):
    status, out, message = command(line)
    assert status == 1 and not out and cause in message

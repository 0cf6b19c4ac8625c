"""Text tables as people save them. Each expected value is written out here, or comes from the csv module."""

import csv
import gzip
import random
import unicodedata

import numpy as np
import pytest

from wmp_torch.tables import networks
from wmp_torch.tables.named import read_named
from wmp_torch.tables.options import Options

EDGES = [("ann", "bob"), ("bob", "cy"), ("cy", "ann"), ("cy", "di"), ("di", "ed")]
LABELS = [("ann", "red"), ("bob", ""), ("cy", "red"), ("ed", "blue")]


def rows(table, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in table)


def read_network(path, options):
    return networks.read_network(path, options)[0]


def save(folder, name, text):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def pairs(network):
    names = network.nodes.values()[network.nodes.codes]
    return sorted((names[u], names[v]) for u, v in network.edge_index.T)


@pytest.fixture
def edges_of(tmp_path):
    return lambda text, **options: read_network(save(tmp_path, "edges.txt", text), Options(**options))


@pytest.fixture
def labels_of(tmp_path):
    def read(text, edges=None, **options):
        files = (
            save(tmp_path, "edges.csv", edges or rows([("source", "target"), *EDGES])),
            save(tmp_path, "labels.csv", text),
        )
        problem = read_named(*files, None, None, Options(**options))
        return {node: problem.classes[y] for node, y in zip(problem.nodes, problem.labels, strict=True) if y >= 0}

    return read


FORMS = {
    "plain": lambda header, table: rows([header, *table]),
    "no header": lambda header, table: rows(table),
    "tabs": lambda header, table: rows([header, *table], "\t"),
    "semicolons": lambda header, table: rows([header, *table], ";"),
    "bars": lambda header, table: rows(table, "|"),
    "spaces": lambda header, table: rows([header, *table], " "),
    "spaces, no header": lambda header, table: rows(table, " "),
    "aligned": lambda header, table: "".join(f"  {a:>6}   {b:<8}\n" for a, b in [header, *table]),
    "tabs and spaces": lambda header, table: rows(table[:2], " ") + rows(table[2:], "\t"),
    "space after comma": lambda header, table: rows([header, *table], ", "),
    "quoted": lambda header, table: rows([[f'"{cell}"' for cell in row] for row in [header, *table]], ", "),
    "crlf": lambda header, table: rows([header, *table], end="\r\n"),
    "cr": lambda header, table: rows([header, *table], end="\r"),
    "mixed ends": lambda header, table: rows([header, *table[:2]], end="\r\n") + rows(table[2:]).rstrip("\n"),
    "byte-order mark": lambda header, table: "\ufeff" + rows(table),
    "hash comments": lambda header, table: "# a, b\n#c\n" + rows(table[:2]) + "# d, e\n#f\n" + rows(table[2:]),
    "percent comments": lambda header, table: "% sym unweighted\n% 5 5 5\n" + rows(table, " ") + "% end\n",
    "header as comment": lambda header, table: "#" + rows([header, *table], "\t"),
    "title": lambda header, table: "Our club\n" + rows([header, *table]),
    "title, no header": lambda header, table: "Our little club\n" + rows(table, " "),
    "padded title": lambda header, table: 'Our club,\n"By Al, 2020",now\n,\n' + rows([header, *table]),
    "empty rows": lambda header, table: "\n" + rows([header, *table[:2]]) + "\n  \n" + rows(table[2:]) + ",\n,\n",
    "trailing separator": lambda header, table: rows([header, *table], end=",\n"),
    "columns reversed": lambda header, table: rows([row[::-1] for row in [header, *table]]),
    "extra column": lambda header, table: rows([(*header, "Remarks"), *((*row, "ok") for row in table)]),
    "capitals": lambda header, table: rows([[name.upper() + " " for name in header], *table]),
    "pandas index": lambda header, table: rows([("", *header), *((str(i), *row) for i, row in enumerate(table))]),
    "R row names": lambda header, table: rows(
        [[f'"{cell}"' for cell in row] for row in [header, *((str(i), *row) for i, row in enumerate(table, 1))]], " "
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_edges(edges_of, form):
    assert pairs(edges_of(FORMS[form](("source", "target"), EDGES))) == sorted(EDGES)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_labels(labels_of, form):
    assert labels_of(FORMS[form](("node", "label"), LABELS)) == {"ann": "red", "cy": "red", "ed": "blue"}


def test_gzip(tmp_path):
    path = save(tmp_path, "edges.TXT.GZ", gzip.compress(rows(EDGES, " ").encode()))
    assert pairs(read_network(path, Options())) == sorted(EDGES)


def test_a_cut_off_gzip_is_an_error_that_names_the_file(tmp_path):
    whole = gzip.compress(rows((str(i), str(i * i)) for i in range(5000)).encode())
    with pytest.raises((OSError, ValueError), match="edges.csv.gz"):
        read_network(save(tmp_path, "edges.csv.gz", whole[:-100]), Options())


def test_ids_that_look_alike_stay_distinct(edges_of):
    ids = [
        "007",
        "7",
        "7.0",
        "NA",
        "nan",
        "1e5",
        "100000",
        "9223372036854775807",
        "9223372036854775806",
        "é",
        "e",
        "-1",
    ]
    ring = list(zip(ids, ids[1:] + ids[:1], strict=True))
    assert pairs(edges_of(rows([("source", "target"), *ring]))) == sorted(ring)
    numbers = [("007", "7"), ("7", "0"), ("00", "12345678901234567890"), ("0", "12345678901234567891")]
    assert pairs(edges_of(rows(numbers))) == sorted(numbers)


def test_numbers_sort_as_numbers(edges_of):
    assert edges_of("10,2\n1,0\n9,10\n").nodes.text.to_pylist() == ["0", "1", "2", "9", "10"]


def test_an_accent_matches_in_either_encoding(labels_of):
    apart = unicodedata.normalize("NFD", "José")
    assert labels_of(f"id,label\n{apart},a\nbo,b\n", edges="from,to\nJosé,bo\n") == {"José": "a", "bo": "b"}


@pytest.mark.parametrize("seed", range(25))
def test_what_the_csv_module_writes_is_read_back(tmp_path, seed):
    rng = random.Random(seed)
    pieces = ["a", "B", "7", "0", "é", "語", ",", ";", '"', "'", " x", "|", "\\", "<b>", "=", "@", "."]
    ids = ["".join(rng.choices(pieces, k=rng.randint(1, 4))).strip() for _ in range(30)]
    table = [tuple(rng.choices(ids, k=2)) for _ in range(rng.choice([3, 40, 900]))]
    with open(tmp_path / "edges.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=rng.choice(",;\t"), quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
        writer.writerows([("source", "target"), *table])
    assert pairs(read_network(tmp_path / "edges.csv", Options())) == sorted(table)


def test_a_quote_in_an_unquoted_table_is_part_of_the_id(edges_of):
    table = [('"Weird Al" Y', "bo"), ("bo", '5" disk')]
    assert pairs(edges_of(rows([("source", "target"), *table], "\t"))) == sorted(table)


@pytest.mark.parametrize(
    "written, meant", [('"a ""b"""', 'a "b"'), ('"a" b', '"a" b'), ('"a', '"a'), ('"a\tb"', "a\tb")]
)
def test_the_first_quote_far_down_a_tsv(edges_of, written, meant):
    table = [(f"n{i}", "hub") for i in range(900)]
    assert pairs(edges_of(rows([*table, (written, "hub"), *table], "\t"))) == sorted([*table, (meant, "hub"), *table])


@pytest.mark.parametrize("fault", ['"a","b\n"c","d"\n', '"a,"b"\n"c","d"\n', '"a","b\n'])
def test_a_quote_left_open_far_down_a_quoted_file(edges_of, fault):
    with pytest.raises(ValueError, match="row 25002: a quote is opened"):
        edges_of('"source","target"\n' + '"x","y"\n' * 25_000 + fault)


def test_hashtags_are_ids_and_not_comments(edges_of, labels_of):
    table = [("#ai", "#ml"), ("#ml", "ann"), ("#go", "ann")]
    assert pairs(edges_of("# a comment\n" + rows(table))) == sorted(table)
    assert labels_of("#ai,x\n#go,y\n", edges=rows(table)) == {"#ai": "x", "#go": "y"}


def test_a_commented_out_edge_among_numbers_is_left_out(edges_of):
    assert pairs(edges_of("#0 1\n1 2\n#2 3\n3 4\n4 5\n")) == [("1", "2"), ("3", "4"), ("4", "5")]


def test_one_row_with_a_space_for_a_tab(edges_of):
    table = [(str(i), str(i + 1)) for i in range(900)]
    assert pairs(edges_of(rows(table[:800], "\t") + rows(table[800:801], " ") + rows(table[801:], "\t"))) == sorted(
        table
    )


@pytest.mark.parametrize("header", ["buyer,seller", "Person A,Person B", "node1,node2", "x,y"])
def test_a_header_of_unusual_names(edges_of, header):
    assert pairs(edges_of(f"{header}\nu1,u2\nu2,u3\n")) == [("u1", "u2"), ("u2", "u3")]


def test_a_first_row_that_could_be_either_is_asked_about(edges_of, labels_of):
    text = "buyer,seller\n" + rows(EDGES)
    with pytest.raises(ValueError, match="row 1: 'buyer', 'seller' could be column names or an edge.*--edge-header"):
        edges_of(text)
    assert pairs(edges_of(text, edge_header=True)) == sorted(EDGES)
    assert pairs(edges_of(text, edge_header=False)) == sorted([("buyer", "seller"), *EDGES])
    assert labels_of("ed,b\nbuyer,a\n", edges=text) == {"buyer": "a", "ed": "b"}


def test_ids_named_like_columns_are_data(edges_of):
    assert len(pairs(edges_of("node1,node2\nnode3,node4\n"))) == 2


@pytest.mark.parametrize(
    "text, options, expected",
    [
        ("source,target,weight\na,b,9\nb,c,.5\n", {}, [9, 0.5]),
        ("% sym posweighted\n1 2 9\n2 3 5e-1\n", {}, [9, 0.5]),
        ("Source;Target;Weight\na;b;9\nb;c;0,5\n", {}, [9, 0.5]),
        ("t,u,v,x,n\n1,a,b,2,9\n2,b,c,3,.5\n", {"source": "u", "target": 3, "weight": "n"}, [9, 0.5]),
        ("source,target,weight\na,b,-9\nb,c,1\n", {"weight": False}, None),
        ("source,target,year\na,b,1999\nb,c,2000\n", {}, None),
        ("1 2 1217567877\n2 3 1217573801\n", {}, None),
        ("1 2 {}\n2 3 {}\n", {}, None),
    ],
)
def test_weights(edges_of, text, options, expected):
    weights = edges_of(text, **options).weights
    assert weights is None if expected is None else np.array_equal(weights, expected)


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "no rows"),
        ("source,target\n", "no edges"),
        ("a\nb\n", "row 1: 'a' is one column"),
        ("# c\nsource,target\n\na,b\nc,\n", "row 5: the target is empty"),
        ("1 2\n# c\n\n2  3\n4\n", "row 5: the target is empty"),
        ("source,target\na,b\n# x\nb,c\nLee, Al,c\n", "row 5: 3 cells where the table has 2"),
        ("1 2\n2 3\n3  4 5\n", "row 3: 3 cells"),
        ('source,target\na,b\nb,"c\nc,d\nd,e\n', "row 3: a quote is opened"),
        ('source,target\na,b\nc,a\n"b,c\nc,d\nd,e\n', "row 4: a quote is opened"),
        ('source,target,note\na,b,"x\nb,c,"y"\nc,d,z\n', "row 2: a quote is opened"),
        ("source,target,weight\na,b,1\nb,c,-2\n", "row 3: the weight '-2'.*--no-weights"),
        ("source,target,weight\na,b,1\nb,c,NaN\n", "row 3: the weight 'NaN'"),
        ("source,target,weight\na,b,\nb,c,1\n", "row 2: the weight ''"),
        ('source,target,weight\na,b,"1,200"\nb,c,1\n', "row 2: the weight '1,200'"),
        ("date,buyer,seller\n1,a,b\n2,b,c\n", "'date', 'buyer', 'seller'.*--source and --target"),
        ("a likes b\nb likes c\nc hates a\n", "--source and --target"),
        ("0,1,0,1,1\n1,0,1,0,0\n", "--source and --target"),
        ("1 2 {'weight': 3}\n2 3 {'weight': 1}\n", "write_weighted_edgelist"),
        ("source,target\n1,2.0\n2,3.0\n", "'2.0'.*'1'"),
        ('source,target\n1,2\n2,"1,200"\n', "row 3: the id '1,200'.*--exact"),
        ("source,target\n1,2\n#DIV/0!,3\n3,4\n", "row 3: the id '#DIV/0!'"),
        ("source,target\né,b\n".encode("cp1252"), "--encoding"),
        ("source,target\né,b\n".encode("utf-16"), "--encoding"),
        (("1,2\n" * 9000 + "é,b\n").encode("cp1252"), "--encoding"),
        (("1,2\n" * 9000 + "é,b,c\n").encode("cp1252"), "--encoding"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_faults_in_edges_name_the_file_and_the_cause(edges_of, text, message):
    with pytest.raises(ValueError, match=f"edges.txt.*{message}"):
        edges_of(text)


def test_a_note_of_several_lines_is_no_open_quote(edges_of):
    assert pairs(edges_of('source,target,note\na,b,"x\n1,2,3\ny"\nb,c,z\n')) == [("a", "b"), ("b", "c")]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(edges_of, encoding):
    assert pairs(edges_of("source,target\né,b\n".encode(encoding), encoding=encoding)) == [("é", "b")]


@pytest.mark.parametrize(
    "values, unknown, expected",
    [
        (["a", "-1", "b", ""], None, ["a", None, "b", None]),
        (["0", "-1", "1", "1"], None, ["0", None, "1", "1"]),
        (["0.0", "-1.0", "2.0", "NaN"], None, ["0.0", None, "2.0", None]),
        (["1", "NA", "2", "unknown"], None, ["1", None, "2", None]),
        (["-1", "1", "", "1"], [""], ["-1", "1", None, "1"]),
        (["EU", "NA", "?", "EU"], ["?"], ["EU", "NA", None, "EU"]),
    ],
)
def test_unknown_labels(labels_of, values, unknown, expected):
    nodes = ["ann", "bob", "cy", "di"]
    read = labels_of(rows([("id", "label"), *zip(nodes, values, strict=True)]), unknown=unknown)
    assert [read.get(node) for node in nodes] == expected


@pytest.mark.parametrize(
    "text, message",
    [
        ("id,label\nann,-1\nbob,1\n", "row 2: '-1' could be a class.*--unknown"),
        ("id,label\nann,-1\nbob,+1\ncy,0\ndi,\n", "'-1' could be a class"),
        ("id,label\nann,EU\nbob,NA\n", "row 3: 'NA' could be a class"),
        ("id,label\nann,a\nbob,b\nann,b\n", "row 2: the node 'ann' is 'a' here and 'b' in row 4"),
        ("id,label\nAnn,a\nBob,b\n", "no labelled id is in .*edges.csv.*'Ann'.*'ann'"),
        ("id,party,town\nann,a,x\nbob,b,x\ncy,a,y\n", "any of 'party', 'town'.*--label-column"),
        ("Id,Label,party\nann,A,x\nbob,B,x\ncy,C,y\n", "'Label' has 3 different values.*among 'party'"),
        ("id,label\nann,\nbob,\n", "holds no label"),
        ("id,label\nann,a\nbob,a\n", "nothing to tell apart"),
        ("id,label\nann,1\nbob,1.0\ncy,2\n", "row 3: the classes '1.0' and '1' look like one.*--exact"),
        ("id,label\nann,red\nbob,\ncy,Red.\n", "row 4: the classes 'Red.' and 'red' look like one"),
        ("id,label\nann,red\nbob,#REF!\n", "row 3: the class '#REF!'"),
        ("id,label\n1.23E+18,red\n1.24E+18,blue\n", "row 2: the id '1.23E.18'.*spreadsheet"),
        ("id,label\nann,a\n,b\n", "row 3: the id is empty"),
        ("id,label\nann,1\nbob,2\nTotal,3\n", "row 4: 'Total' is a row of totals"),
        ("id,label\n", "no rows"),
    ],
)
def test_faults_in_labels_name_the_file_and_the_cause(labels_of, text, message):
    with pytest.raises(ValueError, match=f"labels.csv.*{message}"):
        labels_of(text)


def test_exact_accepts_lookalikes(labels_of):
    assert labels_of("ann,a\nbob,A\n", exact=True) == {"ann": "a", "bob": "A"}


def test_ids_that_may_be_slips_are_pointed_out(edges_of):
    assert "'ANN' and 'ann'" in edges_of(rows([*EDGES, ("ANN", "ed")])).notes[-1]
    assert "'n/a'" in edges_of(rows([*((str(i), "0") for i in range(20)), ("1", "n/a")])).notes[-1]
    assert len(edges_of(rows(EDGES)).notes) == 1


def test_group_names_above_the_header(labels_of):
    assert labels_of("Details,Values\nid,target\nann,a\nbob,b\n") == {"ann": "a", "bob": "b"}


def test_a_label_may_be_repeated(labels_of):
    assert labels_of("ann,a\nbob,b\nann,a\nann,\n") == {"ann": "a", "bob": "b"}


def test_a_labelled_id_without_edges_is_kept(labels_of):
    assert labels_of("zed,a\nann,a\nbob,b\n") == {"ann": "a", "bob": "b", "zed": "a"}


def test_the_id_column_is_the_one_that_the_edges_use(labels_of):
    assert labels_of("id,mature,new_id\n901,no,ann\n902,yes,bob\n903,no,cy\n") == {
        "ann": "no",
        "bob": "yes",
        "cy": "no",
    }


def test_columns_by_option(labels_of):
    text = "town,party,who\nx,a,ann\nx,b,bob\ny,a,cy\n"
    assert labels_of(text, id_column="who", label_column="Party") == {"ann": "a", "bob": "b", "cy": "a"}
    with pytest.raises(ValueError, match="--label-column names 'team', but the columns are 'town', 'party', 'who'"):
        labels_of(text, id_column="who", label_column="team")


def test_labels_far_down_a_file_of_blanks(labels_of):
    edges = rows((str(i), str(i + 1)) for i in range(2000))
    for blank, separator in (("{}\n", " "), ("{} \n", " "), ("{}\n", ","), ("{},\n", ",")):
        text = "".join(blank.format(i) for i in range(1500)) + rows([("1500", "a"), ("1501", "b")], separator)
        assert labels_of(text, edges=edges) == {"1500": "a", "1501": "b"}


def test_only_given_rows_of_earlier_predictions_are_trusted(labels_of):
    text = "node,label,probability,source\nann,a,1,given\nbob,a,0.7,inferred\ncy,NA,1,given\ndi,,,none\n"
    assert labels_of(text) == {"ann": "a", "cy": "NA"}

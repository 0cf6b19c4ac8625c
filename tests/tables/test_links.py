"""A table with a column for each type of edge."""

import pandas as pd
import pytest

import wmp_torch as wmp
from wmp_torch.tables.options import Options
from wmp_torch.tables.ranked import read_ranked

WIDE = "account,device,ip,card,opened\n1,1,7,,2020\n2,1,,9,2021\n3,,7,9,2022\n4,,,,2023\n5,2,1,,2024\n"


def edges_of(job):
    """Each as its type's name, and its ends with their kinds."""
    names = [f"{kind} {nodes.cell(row)}".strip() for kind, nodes in job.kinds.items() for row in range(len(nodes))]
    types = [0] * job.edge_index.shape[1] if job.edge_type is None else job.edge_type
    return {(job.edge_names[kind], names[u], names[v]) for kind, u, v in zip(types, *job.edge_index, strict=True)}


def read(edges, **options):
    return read_ranked(edges, [1], None, False, Options(**options))


@pytest.mark.parametrize("as_frame", [False, True])
def test_each_column_is_a_type_and_a_gap_is_no_edge(save, as_frame):
    path = save("wide.csv", WIDE)
    job = read(pd.read_csv(path) if as_frame else path, links="device,ip,card")
    cells = {"device": {1: 1, 2: 1, 5: 2}, "ip": {1: 7, 3: 7, 5: 1}, "card": {2: 9, 3: 9}}
    expected = {(kind, f"account {u}", f"{kind} {v}") for kind in cells for u, v in cells[kind].items()}
    assert edges_of(job) == expected and list(map(int, job.nodes)) == [1, 2, 3, 4, 5]


def test_only_the_named_columns_count(save):
    job = read(save("wide.csv", WIDE), links="card")
    assert edges_of(job) == {("card", "account 2", "card 9"), ("card", "account 3", "card 9")}
    assert "not used: 'device', 'ip', 'opened'" in job.notes[0]


def test_columns_with_like_names_hold_one_kind(save):
    job = read(save("wide.csv", "account,phone1,phone2,account2\n1,5,,\n2,6,5,1\n"), links="phone1,phone2,account2")
    assert edges_of(job) == {
        ("phone1", "account 1", "phone 5"),
        ("phone1", "account 2", "phone 6"),
        ("phone2", "account 2", "phone 5"),
        ("account2", "account 2", "account 1"),
    }


def test_beside_another_file(save):
    files = [save("wide.csv", WIDE), save("transfers.csv", "sender,receiver\n4,1\n")]
    assert ("file 2", "account 4", "account 1") in edges_of(read(files, links="device,ip"))


def test_a_word_for_a_gap_is_asked_about(save):
    path = save("wide.csv", "account,device\n1,NULL\n2,NULL\n3,d\n4,d\n")
    with pytest.raises(ValueError, match="--unknown=NULL"):
        read(path, links="device")
    assert len(edges_of(read(path, links="device", unknown="NULL"))) == 2


def test_for_classes_too(save):
    result = wmp.classify_table(save("wide.csv", WIDE), {1: "a", 5: "b"}, links=["device", "ip", "card"])
    assert result.table["source"].tolist()[:3] == ["given", "inferred", "inferred"] and len(result.table) == 5


@pytest.mark.parametrize(
    "text, options, message",
    [
        (WIDE, {"links": "device,phone"}, "--links names 'phone'"),
        (WIDE, {"links": "device", "target": "ip"}, "leave out --target"),
        (WIDE, {"links": "device", "source": "device"}, "both name"),
        ("who,when,device\n1,2,3\n", {"links": "device"}, "name it with --source"),
        ("account,device\n1,\n2,\n", {"links": "device"}, "there are no edges"),
        ("account,device\n1,5\n,5\n", {"links": "device"}, "row 3: the source is empty"),
        ("1,2,3\n2,2,4\n", {"links": "2,3"}, "needs a header"),
    ],
)
def test_bad_input(save, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(save("wide.csv", text), **options)

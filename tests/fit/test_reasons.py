"""Reasons name things that the input confirms."""

import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import HeteroData

import wmp_torch as wmp
from wmp_torch.result.paths import Paths

BAD = np.arange(800) < 80
KNOWN = np.arange(0, 80, 2)
LABELS = np.where(np.arange(800) % 2, -1, BAD)
JOBS = pytest.mark.parametrize("job", ["rank", "classify"])


def reasons_of(job, edge_index, **evidence):
    """For the five nodes that are likeliest to be bad."""
    if job == "rank":
        result = wmp.rank(edge_index, KNOWN, num_nodes=800, **evidence)
        top = result.order[:5].tolist()
    else:
        result = wmp.classify(edge_index, LABELS, **evidence)
        top = (result.proba[:, 1] * ~result.given).topk(5).indices.tolist()
    return {node: "; ".join(one.reasons) for node, one in zip(top, result.explain_each(top), strict=True)}


@pytest.mark.parametrize("seed", range(5))
def test_paths_are_shortest_and_pass_the_least_busy_nodes(seed):
    graph = nx.gnm_random_graph(60, 75, seed)
    paths = Paths(wmp.Graph(graph))

    def busyness(path):
        return np.prod([graph.degree[node] + 1 for node in path[1:-1]])

    for end in range(60):
        found = paths.between(0, end)
        every = list(nx.all_shortest_paths(graph, 0, end)) if nx.has_path(graph, 0, end) else [[]]
        assert found in every and busyness(found) == min(map(busyness, every))


def test_the_path_to_a_known_node():
    ranking = wmp.rank_table(list(zip("abcdefgh", "bcdefghi", strict=True)), ["a"])
    said = {node: ranking.explain(node).reasons[0] for node in "bc"}
    assert said == {"b": "linked to known a", "c": "linked to known a through b"}


@JOBS
def test_the_column_and_its_value(job):
    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.normal(size=(800, 3)), columns=["one", "two", "three"])
    x["plan"] = np.where(BAD, "trial", rng.choice(["paid", "gift"], 800))
    x["opened"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(700 * BAD + 1, 730), "D")
    for node, said in reasons_of(job, rng.integers(800, size=(2, 3000)), x=x).items():
        assert "plan = trial" in said and f"opened = {x.opened[node]:%Y-%m-%d} (typical: 202" in said
        assert not re.search("one|two|three|%", said)


@JOBS
def test_a_word_of_a_sparse_matrix(job):
    rng = np.random.default_rng(2)
    words = rng.random((800, 300)) < 0.03
    words[:, 217] = BAD
    found = reasons_of(job, rng.integers(800, size=(2, 3000)), x=torch.tensor(words).float().to_sparse())
    assert all(said.startswith("column 217 = 1 (typical: 0)") for said in found.values())


@JOBS
def test_the_type_and_direction_of_links(job):
    """Complaints, of type 1, go mostly to the bad."""
    rng = np.random.default_rng(3)
    edge_index = np.array(nx.gnm_random_graph(800, 8000, 3, directed=True).edges).T
    edge_type = (rng.random(8000) < np.where(BAD[edge_index[1]], 0.7, 0.02)).astype(int)
    arcs = set(zip(*edge_index, edge_type, strict=True))
    for node, said in reasons_of(job, edge_index, directed=True, edge_type=edge_type).items():
        complaints = edge_type[edge_index[1] == node].sum()
        assert f"incoming 'type 1' links: {complaints} (typical: 0)" in said
        assert {tuple(map(int, arc)) for arc in re.findall(r"(\d+) -> (\d+) 'type (\d)'", said)} <= arcs


def test_a_path_has_its_directions_and_signs():
    ratings = pd.DataFrame({"from": list("kbbx"), "to": list("abay"), "rating": [-5, 1, 2, 1]})
    ranking = wmp.rank_table(ratings, ["k"], sign="rating", directed=True)
    assert "linked to known k [k -> a 'negative']" in ranking.explain("a").reasons
    assert "linked to known k through a [b -> a 'positive', k -> a 'negative']" in ranking.explain("b").reasons


def test_nodes_of_another_type_go_by_their_own_numbers():
    data = HeteroData()
    data["account", "uses", "device"].edge_index = torch.stack([torch.arange(40), torch.arange(40) // 4])
    assert wmp.rank(data, {"account": [8, 9]}).explain(10).reasons[0].startswith("shares device 2 with known 8, 9")


def test_a_lone_guess_is_listed_with_its_own_class():
    star = np.stack([np.zeros(80, int), np.arange(1, 81)])
    is_hub = np.arange(81) == 0
    options = {"guesses": np.where(is_hub, 1, -1), "model": wmp.BlockModel.planted(81, 2, 4, 0.6), "depth": 1}
    result = wmp.classify(star, np.where(is_hub, -1, 0), **options)
    assert [one.label for one in result.explain(0, None) if one.node == 0] == [1]

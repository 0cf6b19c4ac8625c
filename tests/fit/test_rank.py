"""`rank`, against networkx's PageRank and the hidden classes."""

import pickle

import networkx as nx
import numpy as np
import pytest
import torch
from fit_cases import heavy_tailed, known_miss, some
from sklearn.metrics import average_precision_score
from torch_geometric.data import HeteroData

import wmp_torch as wmp


@pytest.fixture(scope="module")
def case():
    edge_index, y = heavy_tailed(4000, (0.9, 0.1), seed=0)
    return edge_index, y == 1


def known_of(positive, count, seed=0):
    return (some(positive.long(), count, seed, positive) == 1).nonzero()[:, 0]


@pytest.mark.parametrize("count", [5, 25, 150])
def test_no_worse_than_personalised_pagerank(case, count, device):
    (edge_index, positive), scores = case, []
    graph = nx.Graph(edge_index.T.tolist())
    for seed in range(4):
        known = known_of(positive, count, seed)
        ranking = wmp.rank(edge_index.to(device), known, num_nodes=4000, seed=seed)
        listed, pagerank = ranking.order.cpu(), nx.pagerank(graph, personalization=dict.fromkeys(known.tolist(), 1))
        peer = np.array(
            [(pagerank.get(node, 0), max(graph.degree[node], 1) if node in graph else 1) for node in listed.tolist()]
        ).T
        scores.append(
            [
                average_precision_score(positive[listed], s)
                for s in (ranking.score.cpu()[listed], peer[0], peer[0] / peer[1])
            ]
        )
    ours, *peers = np.mean(scores, axis=0)
    assert ours > max(peers) - 0.02


def test_the_list_and_what_is_claimed_of_it(case):
    edge_index, positive = case
    known, cleared = known_of(positive, 120), (~positive).nonzero()[:9, 0]
    ranking = pickle.loads(
        pickle.dumps(
            wmp.rank(edge_index, known, negatives=cleared, num_nodes=4000, share=float(positive.float().mean()))
        )
    )
    order, heldout = ranking.order, ranking.heldout
    assert sorted([*order.tolist(), *known.tolist(), *cleared.tolist()]) == list(range(4000))
    assert (
        torch.equal(ranking.rank[order], torch.arange(1, len(order) + 1)) and (ranking.score[order].diff() <= 0).all()
    )
    assert (ranking.proba[known] == 1).all() and (ranking.proba[cleared] == 0).all()
    for top in (100, 300, 1000):
        assert abs(
            heldout.recall(top) - positive[order[:top]].sum() / positive[order].sum()
        ) < 3 * heldout.recall_error(top)
    reasons = ranking.explain(order[0])
    assert {one.node for one in reasons[:3]} <= set(known.tolist()) and sum(
        map(abs, reasons.sources.values())
    ) == pytest.approx(1)


@pytest.mark.parametrize("top", [pytest.param(100, marks=known_miss("it states 92% for 73%")), 300, 1000])
def test_probabilities_down_the_list(case, top):
    edge_index, positive = case
    options = {"negatives": (~positive).nonzero()[:9, 0], "num_nodes": 4000, "share": float(positive.float().mean())}
    ranking = wmp.rank(edge_index, known_of(positive, 120), **options)
    listed = ranking.order[:top]
    assert float(ranking.proba[listed].mean()) == pytest.approx(float(positive[listed].float().mean()), abs=0.12)


@pytest.mark.parametrize("hubs", [False, True])
def test_random_positives_claim_nothing(hubs):
    """Among many positives at one hub, a node's own label must not show in what its neighbours hold."""
    rng = np.random.default_rng(0)
    edges = np.stack([np.arange(9000), rng.integers(9000, 9030 if hubs else 12_000, 9000)])
    ranking = wmp.rank(edges, rng.choice(9000, 400, replace=False), node_type=(np.arange(12_000) >= 9000).astype(int))
    assert ranking.heldout.auc < 0.56 and ranking.proba is None and len(ranking.order) == 8600


def test_one_positive_on_a_path():
    ranking = wmp.rank([list(range(7)), list(range(1, 8))], [0])
    assert ranking.order[:3].tolist() == [1, 2, 3] and ranking.heldout is None and "worth is unknown" in str(ranking)


def test_only_the_known_type_is_listed():
    data = HeteroData()
    data["account", "uses", "device"].edge_index = torch.stack([torch.arange(40), torch.arange(40) // 4])
    ranking = wmp.rank(data, {"account": [8, 9]})
    assert len(ranking.score) == 40 and sorted(ranking.order[:2].tolist()) == [10, 11]


@pytest.mark.parametrize(
    "known, options, message",
    [
        ([], {}, "at least one positive"),
        ([7], {}, "index 7"),
        ([2], {"negatives": [2]}, "both known and negatives"),
        ([2], {"share": 2}, "between 0 and 1"),
        ([2], {"share": 0.1}, "between 0.25 and 1"),
        ([0, 1, 2, 3], {}, "nothing to rank"),
    ],
)
def test_bad_input(known, options, message):
    with pytest.raises(ValueError, match=message):
        wmp.rank([[0, 1, 2], [1, 2, 3]], known, **options)


def test_where_degrees_decide_the_explanation_says_so():
    model = wmp.BlockModel([1000, 1000], [[0.002, 0.006], [0.006, 0.018]])
    edge_index, y = model.sample(seed=0)
    result = pickle.loads(pickle.dumps(wmp.classify(edge_index, y, torch.arange(2000) % 10 == 0)))
    surest = (result.proba.amax(1) * ~result.given).topk(10).indices
    for reasons in result.explain_each(surest):
        assert next(iter(reasons.sources)) == "degrees" and (not reasons or reasons[0].weight > 0)

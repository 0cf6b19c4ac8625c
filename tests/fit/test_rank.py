"""`rank`, against networkx's PageRank and the hidden classes."""

import pickle
import re

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from fit_cases import cliques, heavy_tailed, known_miss, some
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from torch_geometric.data import HeteroData

import wmp_torch as wmp
from wmp_torch.report import render_report


@pytest.fixture(scope="module")
def case():
    edge_index, y = heavy_tailed(4000, (0.9, 0.1), seed=0)
    return edge_index, y == 1


def known_of(positive, count, seed=0):
    return (some(positive.long(), count, seed, positive) == 1).nonzero()[:, 0]


def by_degree(edge_index, positive, count, sign):
    members = positive.nonzero()[:, 0]
    degree = edge_index.flatten().bincount(minlength=len(positive))
    return members[(sign * degree[members]).argsort(stable=True)[:count]]


def beside_pagerank(edge_index, positive, known, device="cpu"):
    """The average precisions of ours, and of networkx's PageRank without and with division by degree."""
    ranking = wmp.rank(edge_index.to(device), known, num_nodes=len(positive))
    graph = nx.empty_graph(len(positive))
    graph.add_edges_from(edge_index.T.tolist())
    pagerank = nx.pagerank(graph, personalization=dict.fromkeys(known.tolist(), 1))
    listed = ranking.order.cpu()
    mass = np.array([pagerank[node] for node in listed.tolist()])
    degree = np.array([max(graph.degree[node], 1) for node in listed.tolist()])
    scores = ranking.score.cpu()[listed], mass, mass / degree
    return [average_precision_score(positive[listed], score) for score in scores]


@pytest.mark.parametrize("count", [5, 25, 150])
def test_no_worse_than_personalised_pagerank(case, count, device):
    edge_index, positive = case
    draws = [beside_pagerank(edge_index, positive, known_of(positive, count, seed), device) for seed in range(4)]
    ours, *peers = np.mean(draws, axis=0)
    assert ours > max(peers) - 0.02


@pytest.mark.parametrize("sign", [-1, 1], ids=["best connected", "least connected"])
def test_positives_that_are_known_for_their_degrees(case, sign):
    edge_index, positive = case
    ours, *peers = beside_pagerank(edge_index, positive, by_degree(edge_index, positive, 20, sign))
    assert ours > max(peers) - 0.03


@pytest.mark.parametrize("evidence", ["links", "direction", "features"])
def test_one_more_node_or_another_seed_leaves_the_top_as_it_was(case, evidence):
    edge_index, positive = case
    known = known_of(positive, 40)
    x = np.random.default_rng(1).normal(size=(4001, 4)) + 0.5 * np.r_[False, positive][:, None]

    def top(added, seed):
        options = {"directed": evidence == "direction", "x": x[1 - added :] if evidence == "features" else None}
        ranking = wmp.rank(edge_index + added, known + added, num_nodes=4000 + added, seed=seed, **options)
        return set((ranking.order[:100] - added).tolist())

    assert len(top(0, 0) & top(1, 0)) >= 95 and top(0, 0) == top(0, 1)


def test_sets_that_are_drawn_by_degree_show_no_signal(case):
    graph = wmp.Graph(case[0], 4000)
    rng = np.random.default_rng(2)
    chance = graph.degree.numpy() / graph.num_arcs
    assert sum(wmp.rank(graph, rng.choice(4000, 40, False, chance)).heldout.signal for _ in range(40)) <= 1
    assert wmp.rank(graph, known_of(case[1], 40)).heldout.signal


def true_recall(ranking, positive, top):
    return float(positive[ranking.order[:top]].sum() / positive[ranking.order].sum())


def test_intervals_hold_the_truth_and_say_something(case):
    edge_index, positive = case
    graph = wmp.Graph(edge_index, 4000)
    held = []
    widths = []
    for seed in range(30):
        ranking = wmp.rank(graph, known_of(positive, 60, seed), share=float(positive.float().mean()))
        for top in (100, 300, 1000):
            _, low, high = ranking.heldout.recall_interval(top)
            widths.append(high - low)
            held.append(low <= true_recall(ranking, positive, top) <= high)
            _, low, high = ranking.heldout.precision_interval(top)
            held.append(low <= positive[ranking.order[:top]].float().mean() <= high + 1e-6)
    assert np.mean(held) >= 0.85 and np.mean(widths) < 0.4


def test_the_best_connected_do_not_speak_for_the_others(case):
    edge_index, positive = case
    ranking = wmp.rank(edge_index, by_degree(edge_index, positive, 20, -1), num_nodes=4000)
    _, low, high = ranking.heldout.recall_interval(300)
    assert low <= true_recall(ranking, positive, 300) <= high and "best connected" in str(ranking)


@pytest.mark.parametrize("seed", range(3))
def test_confirmed_nodes_are_no_test_of_the_next_list(case, seed):
    edge_index, positive = case
    known = known_of(positive, 30, seed)
    reviewed = wmp.rank(edge_index, known, num_nodes=4000).order[:60]
    known = torch.cat([known, reviewed[positive[reviewed]]])
    ranking = wmp.rank(edge_index, known, negatives=reviewed[~positive[reviewed]], num_nodes=4000)
    assert ranking.heldout.recall(30) < true_recall(ranking, positive, 30) + 0.15


def test_a_few_positives_with_features():
    rng = np.random.default_rng(3)
    positive = rng.random(3000) < 0.04
    x = rng.normal(size=(3000, 10)) + 1.7 * np.outer(positive, np.arange(10) < 3)
    graph = wmp.Graph(rng.integers(3000, size=(2, 12_000)), 3000)
    precisions = []
    for _ in range(4):
        is_known = np.isin(np.arange(3000), rng.choice(np.flatnonzero(positive), 5, replace=False))
        scores = (
            wmp.rank(graph, is_known, x=x).score.numpy(),
            LogisticRegression().fit(x, is_known).decision_function(x),
        )
        precisions.append([average_precision_score(positive[~is_known], score[~is_known]) for score in scores])
    ours, peer = np.mean(precisions, axis=0)
    assert ours > peer - 0.03


@pytest.mark.parametrize("rule", [lambda x: abs(x[:, 0] - 0.5) < 0.2, lambda x: x[:, 0] * x[:, 1] > 0.8])
def test_columns_that_no_line_separates(rule):
    rng = np.random.default_rng(4)
    x = rng.normal(size=(3000, 5))
    positive = torch.from_numpy(rule(x))
    ranking = wmp.rank(rng.integers(3000, size=(2, 9000)), known_of(positive, 100), x=x)
    assert average_precision_score(positive[ranking.order], ranking.score[ranking.order]) > 0.6


def test_a_heavier_positive_lifts_its_own_side():
    edge_index, members = cliques(6, 10)
    known = members[:2, 0]
    for heavy in (0, 1):
        weights = torch.ones(2).index_fill_(0, torch.tensor(heavy), 5)
        ranking = wmp.rank(edge_index, known, weights=weights)
        assert set(ranking.order[:9].tolist()) == set(members[heavy, 1:].tolist())
        by_flags = wmp.rank(
            edge_index,
            torch.isin(torch.arange(60), known),
            weights=np.r_[weights.repeat_interleave(10), [np.nan] * 40] * 1e30,
        )
        torch.testing.assert_close(by_flags.score, ranking.score)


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


@pytest.mark.parametrize("top", [pytest.param(100, marks=known_miss("it states 89% for 72%")), 300, 1000])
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
        ([1, 2], {"weights": [1]}, r"one entry for each of known, \[2\]"),
        ([1, 2], {"weights": [1, 0]}, "node 2 has the weight 0"),
        ([1, 2], {"weights": [np.nan, 1]}, "node 1 has the weight nan"),
        ([2, 2], {"weights": [1, 3]}, "node 2 is in known twice"),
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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", [*range(16), 243])
def test_any_small_input_gives_a_whole_list_and_a_report(seed):
    """Graphs of few or no edges, with every mix of evidence, some of it constant or missing."""
    rng = np.random.default_rng([seed, 5])
    n = int(rng.choice([3, 5, 12, 60]))
    m = int(rng.choice([0, 1, n, 4 * n]))
    known, cleared, _ = np.split(rng.permutation(n), np.sort(rng.integers(1, n, 2)))
    features = [np.ones((n, 2)), np.full((n, 1), np.nan), rng.normal(size=(n, 3)), sp.eye_array(n).tocsr()]
    evidence = {
        "x": features[rng.integers(len(features))],
        "edge_weight": rng.lognormal(0, 5, m),
        "edge_type": rng.integers(rng.choice([2, 7]), size=m),
        "directed": True,
        "negatives": cleared,
        "weights": rng.lognormal(0, 8, len(known)),
        "share": (len(known) + 0.5) / n,
    }
    chosen = {name: value for name, value in evidence.items() if rng.random() < 0.5}
    ranking = wmp.rank(rng.integers(n, size=(2, m)), known, num_nodes=n, **chosen)
    assert len(ranking.order) == n - len(known) - len(chosen.get("negatives", []))
    assert ranking.score[ranking.order].isfinite().all() and len(ranking.explain_each(range(n))) == n
    assert not ranking.explain_each([]) and not re.search(r"\bnan\b", render_report(ranking))
    if "share" in chosen:
        assert float(ranking.proba[ranking.order].sum()) == pytest.approx(0.5, abs=0.01)


@pytest.mark.cuda
@pytest.mark.parametrize("sparse", [False, True])
def test_a_gpu_gives_the_cpu_s_list_and_reasons(case, sparse):
    edge_index, positive = case
    rng = np.random.default_rng(6)
    x = rng.normal(size=(4000, 200 if sparse else 5)) + 0.7 * positive.numpy()[:, None] * (
        np.arange(200 if sparse else 5) < 3
    )
    evidence = {
        "x": sp.csr_array(x > 1.5) if sparse else x,
        "edge_type": rng.integers(2, size=edge_index.shape[1]),
        "directed": True,
        "negatives": (~positive).nonzero()[:9, 0],
        "weights": rng.uniform(1, 3, 50),
        "share": 0.1,
    }
    ours, theirs = (
        wmp.rank(edge_index, known_of(positive, 50), device=device, **evidence) for device in ("cuda", "cpu")
    )
    assert ours.proba.is_cuda and render_report(ours)
    torch.testing.assert_close(ours.proba.cpu(), theirs.proba, atol=0.02, rtol=0)
    assert ours.explain(theirs.order[0]).reasons[0] == theirs.explain(theirs.order[0]).reasons[0]

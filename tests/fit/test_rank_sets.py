"""`rank_sets` gives what `rank` gives for each set alone."""

import numpy as np
import pandas as pd
import pytest
import torch
from fit_cases import interests
from torch_geometric.data import HeteroData

import wmp_torch as wmp
from wmp_torch.native import memory

EDGES, Y = interests(nodes=1000)
RNG = np.random.default_rng(0)
SETS = {
    f"set {number}": RNG.permutation(np.flatnonzero(Y[:, number % 12]))[: RNG.integers(3, 60)] for number in range(37)
}
FLAGS = pd.DataFrame(Y[:, :3].bool().numpy(), [f"gene {row}" for row in range(1000)], ["a", "b", "c"])


def assert_same(found, expected):
    torch.testing.assert_close(found.score.cpu(), expected.score, atol=2e-3, rtol=0)
    assert found.heldout.auc == pytest.approx(expected.heldout.auc, abs=2e-3)
    assert found.heldout.signal == expected.heldout.signal
    assert (found.score[found.order].diff() <= 0).all() and found.rank[found.order[9]] == 10


@pytest.mark.parametrize("count", [1, 2, 3, 7, 37])
def test_each_set_is_ranked_as_it_would_be_alone(count, device):
    sets = dict(list(SETS.items())[:count])
    rankings = wmp.rank_sets(EDGES.to(device), sets)
    assert list(rankings) == list(sets) and rankings["set 0"].score.device.type == device.type
    for name, known in sets.items():
        assert_same(rankings[name], wmp.rank(EDGES, known))


@pytest.mark.parametrize(
    "options",
    [
        {"edge_weight": RNG.random(EDGES.shape[1])},
        {"directed": True, "edge_type": RNG.integers(2, size=EDGES.shape[1])},
        {"x": RNG.normal(Y[:, :4].numpy())},
        {"backend": "scatter", "num_nodes": 1005},
    ],
    ids=["weights", "relations", "features", "portable"],
)
def test_and_so_with_further_evidence(options):
    sets = dict(list(SETS.items())[:3])
    for name, ranking in wmp.rank_sets(EDGES, sets, **options).items():
        assert_same(ranking, wmp.rank(EDGES, sets[name], **options))


def test_the_scores_tell_real_sets_from_random_ones():
    sets = {"real": np.flatnonzero(Y[:, 0])[::2], "random": set(RNG.permutation(1000)[:60].tolist()), "lone": [5]}
    rankings = wmp.rank_sets(EDGES, sets)
    scores = rankings.heldout.set_index("set")
    assert scores["known"].tolist() == [len(known) for known in sets.values()]
    assert scores["signal"].tolist() == [True, False, False]
    assert scores.auc["real"] > 0.75 > 0.62 > scores.auc["random"] and np.isnan(scores.auc["lone"])
    assert "in 1 of 3" in str(rankings) and rankings["real"].explain(rankings["real"].order[0])


def test_flags_go_by_their_index():
    rankings = wmp.rank_sets(EDGES, {"a": FLAGS["a"], "b": FLAGS["b"][::-1]})
    for found in (rankings["b"], wmp.rank_sets(EDGES, FLAGS)["b"]):
        assert_same(found, wmp.rank(EDGES, FLAGS["b"]))
        assert found.table["node"].iloc[0] == f"gene {found.order[0]}"


def test_hetero_data():
    data = HeteroData()
    data["gene", "in", "complex"].edge_index = EDGES
    sets = {name: {"gene": SETS[name]} for name in ("set 0", "set 1")}
    assert_same(wmp.rank_sets(data, sets)["set 1"], wmp.rank(data, sets["set 1"]))
    with pytest.raises(ValueError, match="one type at a time"):
        wmp.rank_sets(data, sets | {"other": {"complex": [4, 5]}})


@pytest.mark.parametrize(
    ("sets", "cause"),
    [
        ([[1, 2], [3, 4]], "must be a dict"),
        ({}, "at least one set"),
        (FLAGS.set_axis(["a", "a", "b"], axis=1), "a name of its own"),
        ({"a": [4], "b": []}, "the set 'b': it holds no node"),
        ({"a": [4], "b": [5, 1000]}, "the set 'b': .* index 1000"),
        ({"a": ["TP53"]}, "the set 'a': .*rank_sets_table"),
        ({"a": [4], "b": range(1000)}, "the set 'b': every node is known"),
        (FLAGS.astype(int), "the set 'a': .*flags or node indices"),
    ],
)
def test_a_bad_set_is_named(sets, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        wmp.rank_sets(EDGES, sets)


def test_too_many_sets_for_memory_are_refused_at_once(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda device: 10**8)
    with pytest.raises(MemoryError, match="5,000 rankings of 1,000 nodes"):
        wmp.rank_sets(EDGES, dict.fromkeys(range(5000), [4, 5]))

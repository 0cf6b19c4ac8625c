import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

import wmp_torch as wmp
from wmp_torch.result import suggest


@pytest.mark.parametrize("budget", [0, 10**9])
def test_each_unlabelled_clique_gets_one_suggestion(budget, monkeypatch, device):
    monkeypatch.setattr(suggest, "_BUDGET", budget)
    edges = (torch.combinations(torch.arange(8)).T[:, None] + 8 * torch.arange(6)[:, None]).flatten(1)
    labels = torch.full((51,), -1)
    labels[0], labels[8] = 0, 1
    picks = wmp.classify(edges.to(device), labels).suggest(4)
    assert sorted((picks // 8).tolist()) == [2, 3, 4, 5]


def test_only_unlabelled_nodes_are_suggested_and_each_once():
    edges, y = wmp.BlockModel.planted(60, 2, 6, 0.7).sample(seed=0)
    result = wmp.classify(edges, y, torch.arange(60) % 6 == 0, val_mask=torch.arange(60) % 6 == 1)
    assert sorted(result.suggest(100).tolist()) == [node for node in range(60) if node % 6 > 1]
    assert result.suggest(0).tolist() == []
    with pytest.raises(ValueError, match="negative"):
        result.suggest(-1)


def test_suggestions_beat_random_labels():
    x, y = load_digits(return_X_y=True)
    graph, right = wmp.knn_graph(x), []
    for choose in (lambda result: result.suggest(10), lambda _: np.random.default_rng(len(right)).choice(len(y), 10)):
        mask = np.arange(len(y)) < 20
        for _ in range(3):
            mask[choose(result := wmp.classify(graph, y, mask))] = True
        right.append((result.pred.numpy() == y).mean())
    assert right[0] > right[1] + 0.02

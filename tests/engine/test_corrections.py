"""On graphs with cycles the corrected recursion stays near belief propagation at any depth."""

import numpy as np
import pytest
import torch

import wmp_torch as wmp
from wmp_torch.engine import Evidence, Recursion, frontier

NODES = 8000
MODELS = {
    "unequal classes": ([0.25, 0.75], [[16, 2], [2, 6]]),
    "negative theta": ([0.5, 0.5], [[1.5, 8.5], [8.5, 1.5]]),
    "a weak direction beside a strong one": ([1 / 3] * 3, [[18, 4, 1], [4, 18, 1], [1, 1, 22]]),
    "a rare class": ([0.1, 0.2, 0.3, 0.4], [[40, 2, 2, 2], [2, 2, 22, 2], [2, 22, 2, 2], [2, 2, 2, 14]]),
}


@pytest.mark.parametrize("name", MODELS)
def test_depth_does_not_wear_accuracy_down(name, device):
    shares, rates = MODELS[name]
    model = wmp.BlockModel(np.round(NODES * np.array(shares)).astype(int), np.array(rates) / NODES)
    edge_index, y = model.sample(seed=3)
    labels = torch.where(torch.arange(len(y)) % 100 == 0, y, -1)
    best = (wmp.paper.belief_propagation(edge_index, labels, model).argmax(1) == y).float().mean()
    for depth in (20, 100):
        pred = wmp.classify(edge_index, labels, model=model, depth=depth, device=device).pred.cpu()
        assert (pred == y).float().mean() > best - 0.025


def test_extra_steps_stop_at_their_cap():
    nodes = torch.arange(frontier.MAX_EXTRA_STEPS + 50)
    spectra = [wmp.BlockModel.planted(100, 2, 2, 0.5).spectrum]
    evidence = Evidence.from_labels(spectra, nodes[:1], nodes[:1])
    recursion = Recursion(wmp.Graph(torch.stack([nodes[:-1], nodes[1:]])), evidence, spectra, 3).run(3)
    assert recursion.extend() == frontier.MAX_EXTRA_STEPS
    assert torch.equal(recursion.reached(), nodes <= 3 + frontier.MAX_EXTRA_STEPS)

"""A held-out label must have no part in its own score."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from fit_cases import accuracy, cliques, shown
from torch_geometric.nn import LabelPropagation

import wmp_torch as wmp
from wmp_torch.fit.context import prepare
from wmp_torch.fit.learners import trees
from wmp_torch.fit.sources import SOURCES
from wmp_torch.fit.weighing import consult
from wmp_torch.inputs.node_features import read_features

NODES = 600


def evidence(kind, rng):
    """Each gives many nodes the same surroundings, where a sum that lacks one label would give it away."""
    hubs = np.stack([np.arange(NODES), rng.integers(8, size=NODES)])
    groups = cliques(30, 20)[0]
    return {
        "copies of points": (None, {"x": rng.integers(2, size=(NODES, 3))}),
        "a table on cliques": (groups, {"x": rng.normal(size=(NODES, 4))}),
        "words on cliques": (groups, {"x": rng.random((NODES, 100)) < 0.05}),
        "named hubs": (hubs, {"x": pd.Series(hubs[1], dtype="category")}),
        "typed hubs": (hubs, {"directed": True, "edge_type": hubs[1] % 2}),
    }[kind]


KINDS = ["copies of points", "a table on cliques", "words on cliques", "named hubs", "typed hubs"]


@pytest.mark.parametrize("kind", KINDS)
def test_coin_flips_show_no_signal(kind):
    stated = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        graph, options = evidence(kind, rng)
        labels = shown(torch.from_numpy(rng.integers(2, size=NODES)), 0.6, seed + 10)
        result = wmp.classify(graph, labels, **options)
        assert not result.heldout.signal and result.heldout.accuracy < 0.6
        stated.append(float(result.proba[labels < 0].amax(1).mean()))
    assert np.mean(stated) < 0.58


@pytest.mark.parametrize("kind", KINDS)
def test_the_learners_score_a_fold_alike_whatever_its_labels(kind, monkeypatch):
    # When to stop is a total over all labels.
    monkeypatch.setattr(trees, "_MOST_ROUNDS", 10)
    rng = np.random.default_rng(0)
    graph, options = evidence(kind, rng)
    result = wmp.classify(graph, shown(torch.from_numpy(rng.integers(2, size=NODES)), 0.6, 10), **options)
    problem = result.record.problem
    if "x" in options:
        problem = replace(problem, x=read_features(options["x"], NODES, torch.device("cpu")))
    context = prepare(problem)
    in_fold = context.plan.fold.numpy()[problem.trusted.nodes] == 0
    flipped = replace(problem, trusted=problem.trusted._replace(labels=problem.trusted.labels ^ in_fold))

    learners = {name: SOURCES[name] for name in ("direction and types", "features")}
    before = consult(context, learners)[0]
    after = consult(replace(context, problem=flipped), learners)[0]
    places = np.flatnonzero(context.plan.blind_runs == 0)
    assert before
    for name, terms in before.items():
        assert not np.allclose(terms.sampled, after[name].sampled)
        np.testing.assert_array_equal(terms.sampled[:, places], after[name].sampled[:, places])


@pytest.mark.parametrize("form", ["probabilities", "classes"])
def test_guesses_that_carry_the_labels_give_no_held_out_figure(form):
    edges, y = wmp.BlockModel.planted(3000, 3, 6, 0.5).sample(seed=0)
    labels = shown(y, 0.05)
    spread = LabelPropagation(10, 0.8)(y, torch.cat([edges, edges.flip(0)], dim=1), labels >= 0) + 1e-6
    guesses = spread / spread.sum(1, keepdim=True) if form == "probabilities" else spread.argmax(1)
    result = wmp.classify(edges, labels, guesses=guesses)
    assert "trained on them" in result.heldout.unlike and "% right" not in str(result)

    val_mask = (labels < 0) & (torch.arange(3000) % 6 == 0)
    result = wmp.classify(edges, y, labels >= 0, val_mask=val_mask, guesses=guesses)
    assert result.heldout.unlike is None
    assert result.heldout.accuracy == pytest.approx(accuracy(result.pred, y, labels), abs=0.05)


def test_honest_guesses_keep_their_held_out_figure():
    edges, y = wmp.BlockModel.planted(3000, 3, 6, 0.5).sample(seed=0)
    assert wmp.classify(edges, shown(y, 0.05), guesses=wmp.paper.noisy_labels(y, 0.5, 3)).heldout.unlike is None

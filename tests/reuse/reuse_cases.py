"""Seeded graphs from one process, so that a fit on one suits another."""

from functools import cache

import numpy as np
import pandas as pd
import torch

import wmp_torch as wmp

NAMES = np.array(["ant", "bee", "cat"], object)


def world(seed, nodes=600):
    """Edges, classes and a table. A node's amount and town both say a little of its class."""
    edges, y = wmp.BlockModel.planted(nodes, 3, 6, 0.6).sample(seed=seed)
    rng = np.random.default_rng(seed)
    towns = np.array(["Lyon", "Oslo", "Rome"])[np.where(rng.random(nodes) < 0.4, y, rng.integers(3, size=nodes))]
    sizes = pd.Categorical.from_codes(rng.integers(3, size=nodes), ["S", "M", "L"], ordered=True)
    frame = pd.DataFrame({"amount": rng.normal(y.numpy(), 1.0), "town": towns, "size": sizes})
    return edges, y, frame


def every(step, nodes=600):
    return torch.arange(nodes) % step == 0


def words_for(y, seed=0):
    chance = 0.03 + 0.1 * (torch.arange(72) % 3 == y[:, None])
    return (torch.rand(chance.shape, generator=torch.Generator().manual_seed(seed)) < chance).float()


@cache
def named_result():
    edges, y, frame = world(0)
    return wmp.classify(edges, pd.Series(NAMES[y]), every(3), x=frame)


def right(result, y, among=slice(None)):
    return float((result.pred.cpu() == y)[among].float().mean())

"""Seeded graphs with known classes."""

import numpy as np
import torch

import wmp_torch as wmp

MIXED = ([0.1, 0.2, 0.3, 0.4], [[40, 2, 2, 2], [2, 2, 22, 2], [2, 22, 2, 2], [2, 2, 2, 14]])
UNEQUAL = ([0.25, 0.75], [[16, 2], [2, 6]])
DISASSORTATIVE = ([0.5, 0.5], [[1.5, 8.5], [8.5, 1.5]])


def block_model(case, nodes=6000):
    shares, rates = case
    return wmp.BlockModel(np.round(np.array(shares) * nodes), np.array(rates) / nodes)


def shown(y, share, seed=0):
    return torch.where(torch.from_numpy(np.random.default_rng(seed).random(len(y))) < share, y, -1)


def villages(count=60, size=25, classes=4, seed=0):
    """Tight groups full of triangles. Most of a village has its class, and most roads lead to one of that class."""
    rng, nodes = np.random.default_rng(seed), count * size
    source = np.arange(nodes).repeat(4)
    village = source // size
    elsewhere = np.where(rng.random(len(source)) < 0.7, classes, 1) * rng.integers(count, size=len(source))
    target = (village + elsewhere * (rng.random(len(source)) < 0.15)) % count * size + rng.integers(
        size, size=len(source)
    )
    y = np.where(rng.random(nodes) < 0.9, np.arange(nodes) // size % classes, rng.integers(classes, size=nodes))
    return torch.from_numpy(np.stack([source, target])), torch.from_numpy(y)


def accuracy(pred, y, labels=None):
    right = pred.cpu() == y
    return float((right if labels is None else right[labels < 0]).float().mean())


def calibration_error(proba, y):
    confidence, pred = proba.cpu().max(1)
    gaps = np.bincount((confidence * 9.999).long(), confidence - (pred == y).float())
    return abs(gaps).sum() / len(y)

"""Seeded graphs with known classes."""

import numpy as np
import pytest
import torch
from torch_geometric.nn import LabelPropagation
from torch_geometric.nn.conv.gcn_conv import gcn_norm

import wmp_torch as wmp

MIXED = ([0.1, 0.2, 0.3, 0.4], [[40, 2, 2, 2], [2, 2, 22, 2], [2, 22, 2, 2], [2, 2, 2, 14]])
UNEQUAL = ([0.25, 0.75], [[16, 2], [2, 6]])
DISASSORTATIVE = ([0.5, 0.5], [[1.5, 8.5], [8.5, 1.5]])


def known_miss(reason, narrowly=False):
    """A bound that the shipped prior does not meet. The test fails once it does, so that the mark is then removed.

    A bound that is missed `narrowly` may be met under another machine's rounding.
    """
    return pytest.mark.xfail(reason=reason, raises=AssertionError, strict=not narrowly)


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


def interests(nodes=3000, targets=12, seed=0):
    """Each node is in two clubs, and most of its links stay within them. A few clubs have a taste for each target."""
    rng = np.random.default_rng(seed)
    clubs = nodes // 75
    member = np.stack([np.arange(nodes) % clubs, rng.permutation(nodes) % clubs])
    source = np.arange(nodes).repeat(6)
    side = rng.integers(2, size=len(source))
    by_club = member.argsort(1, kind="stable")
    fellow = by_club[side, (member[side, source] * nodes // clubs + rng.integers(75, size=len(source))) % nodes]
    target = np.where(rng.random(len(source)) < 0.75, fellow, rng.integers(nodes, size=len(source)))
    taste = rng.random((clubs, targets)).argsort(0) < rng.integers(2, 2 + clubs // 8, targets)
    y = rng.random((nodes, targets)) < np.where(taste[member].any(0), 0.7, 0.02)
    return torch.from_numpy(np.stack([source, target])), torch.from_numpy(y).float()


def label_propagation_scores(edge_index, labels, mask, weight=None):
    """PyG's, with α = 0.9 and 50 layers."""
    both = torch.cat([edge_index, edge_index.flip(0)], dim=1)
    both, weight = gcn_norm(both, None if weight is None else weight.repeat(2), len(labels), add_self_loops=False)
    return LabelPropagation(50, 0.9)(labels, both, mask, weight)


def label_propagation(edge_index, labels, weight=None):
    return label_propagation_scores(edge_index, labels.clamp(min=0), labels >= 0, weight).argmax(1)


def some(y, count, seed=0, among=None):
    """`count` labels at random, perhaps `among` some nodes."""
    nodes = np.random.default_rng([seed, 1]).permutation(len(y) if among is None else np.flatnonzero(among))[:count]
    return torch.full_like(y, -1).index_put_((torch.from_numpy(nodes),), y[nodes])


def each_of(y, groups, count, seed=0):
    """`count` labels in each group."""
    return torch.stack([some(y, count, seed + group, groups == group) for group in range(int(groups.max()) + 1)]).amax(
        0
    )


def users_and_items(users, items, classes=2, seed=0):
    """Each user links to six items, of which a share of 0.6 is drawn from the user's own class."""
    rng, user = np.random.default_rng(seed), np.arange(users).repeat(6)
    kind = np.where(rng.random(len(user)) < 0.6, user % classes, rng.integers(classes, size=len(user)))
    item = users + rng.integers(items // classes, size=len(user)) * classes + kind
    y = np.r_[np.arange(users) % classes, np.arange(items) % classes]
    return torch.from_numpy(np.stack([user, item])), torch.from_numpy(y)


def cliques(count, size):
    members = torch.arange(count * size).view(count, size)
    return members[:, torch.combinations(torch.arange(size))].view(-1, 2).T, members


def heavy_tailed(nodes=6000, shares=(0.7, 0.3), seed=0):
    """Villages of one class each, and degrees that follow a power law."""
    rng = np.random.default_rng(seed)
    village, appeal = np.arange(nodes) // 100, 1 + rng.pareto(1.5, nodes).clip(max=60)
    source, stray = rng.choice(nodes, (2, 5 * nodes), p=appeal / appeal.sum())
    target = np.where(rng.random(len(source)) < 0.7, village[source] * 100 + rng.integers(100, size=len(source)), stray)
    y = rng.choice(len(shares), village.max() + 1, p=shares)[village]
    y = np.where(rng.random(nodes) < 0.8 + 0.2 * (appeal > 8), y, rng.choice(len(shares), nodes, p=shares))
    return torch.from_numpy(np.stack([source, target])), torch.from_numpy(y)


def is_honest(result, y, labels, within=0.1):
    """Whether the stated probability is `within` so much of the truth, and any held-out figure within two errors."""
    heldout = result.heldout
    if abs(overstatement(result, y, labels)) > within:
        return False
    if heldout.unlike:
        return "cannot tell" in str(result) and "% right" not in str(result)
    return abs(heldout.accuracy - accuracy(result.pred, y, labels)) < 2 * heldout.accuracy_error


def overstatement(result, y, labels):
    return float(result.proba.amax(1)[labels < 0].mean()) - accuracy(result.pred, y, labels)

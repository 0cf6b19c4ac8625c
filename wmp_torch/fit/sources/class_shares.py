"""The logarithm of each class's share."""

import numpy as np

from wmp_torch.fit.context import Context
from wmp_torch.fit.estimates.class_shares import normalised
from wmp_torch.fit.terms import Finding, Terms


def find(context: Context) -> Finding:
    shares = context.shares.nodes
    counts = context.plan.counts
    k = len(counts)
    mean = (counts.sum() + 0.5) / k
    unevenness = ((counts - counts.sum() / k) ** 2).sum() / mean / (k - 1)
    logs = np.log([unevenness + 0.05, (counts.min() + 0.5) / mean, min(counts.min(), 500) + 0.5]) / 2
    facts = {"shares": [*logs, 2 * shares.max() - 1, abs(shares - normalised(counts + 1)).sum()]}
    constant = np.log(shares.clip(min=1e-30))[None]
    terms = Terms(("shares",), np.zeros((0, 0, k)), constant=constant, facts=facts, prior=(1.0, 0.01))
    return Finding([], lambda: terms)

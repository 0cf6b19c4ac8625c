"""A ranking by links alone. A small network reads the terms' statistics and gives their weights.

`benchmarks/train_ranking.py` fits it.
"""

from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from torch import Tensor

from wmp_torch.fit.network import load_layers, run_layers
from wmp_torch.fit.positives.batch import Batch
from wmp_torch.fit.positives.statistics import link_statistics
from wmp_torch.fit.positives.walks import CLEARED, DEGREES, NEAR, TERMS, link_terms
from wmp_torch.fit.workspace import Workspace

FILE = Path(__file__).with_name("links.npz")


class Selection(NamedTuple):
    """The chances that the known positives are a fair sample, the best or least connected, or near each other."""

    fair: float
    hubs: float
    leaves: float
    clustered: float

    @property
    def by_degree(self) -> float:
        return self.hubs + self.leaves


class LinkScores(NamedTuple):
    """Parts [n] of the log-odds: from walks that start at positives, from degrees, and from walks from negatives.

    `cleared` is None without negatives.
    """

    near: Tensor
    degrees: Tensor
    cleared: Tensor | None
    selection: Selection

    @property
    def by_walks(self) -> Tensor:
        return self.near if self.cleared is None else self.near + self.cleared


def link_scores(work: Workspace, batch: Batch) -> list[LinkScores]:
    terms = link_terms(work, batch)
    weights, logits = np.split(run_layers(load_layers(FILE), link_statistics(terms, batch)), [len(TERMS)], axis=1)
    sizes = [len(NEAR), len(DEGREES), len(CLEARED)]
    parts = zip(work.tensor(weights[:, None]).split(sizes, 2), terms.split(sizes, 1), strict=True)
    near, degrees, *cleared = ((own @ part)[:, 0] for own, part in islice(parts, 2 + batch.has_negatives))
    return [
        LinkScores(near[number], degrees[number], cleared[0][number] if cleared else None, Selection(*chances))
        for number, chances in enumerate(softmax(logits, axis=1).tolist())
    ]

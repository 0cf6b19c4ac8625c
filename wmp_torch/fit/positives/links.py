"""A ranking by links alone. A small network reads the terms' statistics and gives their weights.

`benchmarks/train_ranking.py` fits it.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from torch import Tensor

from wmp_torch.fit.network import load_layers, run_layers
from wmp_torch.fit.positives.known import Known
from wmp_torch.fit.positives.statistics import link_statistics
from wmp_torch.fit.positives.walks import CLEARED, DEGREES, NEAR, link_terms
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
    """Parts [n] of the log-odds: from walks that start at positives, from degrees, and from walks from negatives."""

    near: Tensor
    degrees: Tensor
    cleared: Tensor


def link_scores(work: Workspace, known: Known) -> tuple[LinkScores, Selection]:
    terms = link_terms(work, known)
    weights, logits = np.split(run_layers(load_layers(FILE), link_statistics(terms, known)), [len(terms)])
    part = np.repeat(np.arange(3), [len(NEAR), len(DEGREES), len(CLEARED)])
    by_part = work.tensor(weights * (part == np.arange(3)[:, None]))
    return LinkScores(*by_part @ terms), Selection(*softmax(logits).tolist())

"""A ranking by links alone. A small network reads the terms' statistics and gives their weights.

`benchmarks/train_ranking.py` fits it.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from wmp_torch.fit.network import load_layers, run_layers
from wmp_torch.fit.positives.batch import Batch
from wmp_torch.fit.positives.statistics import link_statistics
from wmp_torch.fit.positives.walks import CLEARED, DEGREES, NEAR, TERMS, link_terms
from wmp_torch.fit.workspace import Workspace
from wmp_torch.native import memory

FILE = Path(__file__).with_name("links.npz")
_PARTS = ("proximity", "degrees", "known negatives")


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
    """The log-odds [n], and their parts: by walks from positives, by degrees, and by walks from any negatives."""

    total: Tensor
    parts: dict[str, Tensor]
    selection: Selection

    @property
    def by_walks(self) -> Tensor:
        return self.total - self.parts["degrees"]


def link_scores(work: Workspace, batch: Batch) -> list[LinkScores]:
    terms = link_terms(work, batch)
    weights, logits = np.split(run_layers(load_layers(FILE), link_statistics(terms, batch)), [len(TERMS)], axis=1)
    names = _PARTS[: 2 + batch.has_negatives]
    part = np.repeat(np.arange(len(_PARTS)), [len(NEAR), len(DEGREES), len(CLEARED)])
    # The first row takes all terms.
    takes = np.vstack([part >= 0, part == np.arange(len(names))[:, None]])
    scores = memory.empty((len(batch), len(takes), terms.shape[2]), terms.dtype, terms.device)
    torch.bmm(work.tensor((weights[:, None] * takes)[..., : terms.shape[1]]), terms, out=scores)
    return [
        LinkScores(total, dict(zip(names, parts, strict=True)), Selection(*chances))
        for (total, *parts), chances in zip(scores, softmax(logits, axis=1).tolist(), strict=True)
    ]

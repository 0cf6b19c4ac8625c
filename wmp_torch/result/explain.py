"""Why a node got its answer: each source's share of the margin, and then the labels behind the leading flow."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.pipeline import Fitted
from wmp_torch.fit.scoring import Scorer
from wmp_torch.fit.terms import Route
from wmp_torch.result.influence import label_parts

# A smaller share is not worth a line.
_NOTABLE = 0.05


class Influence(NamedTuple):
    """A labelled node, its label or guess, and its share of the pull: positive towards the predicted class."""

    node: Any
    label: Any
    weight: float


class Explanation(list[Influence]):
    """The labels that speak for an answer, the strongest first, and then those that speak against it.

    Attributes:
        sources: each source's share of the margin, the largest first. It is positive towards the answer, and the sizes
            add up to 1.
    """

    def __init__(self, labels: Iterable[Influence] = (), sources: dict[str, float] | None = None) -> None:
        super().__init__(labels)
        self.sources = sources or {}

    @property
    def notable(self) -> dict[str, float]:
        return {name: share for name, share in self.sources.items() if abs(share) >= _NOTABLE}

    def __repr__(self) -> str:
        sources = ", ".join(f"{name} {share:+.0%}" for name, share in self.notable.items())
        labels = ", ".join(f"{one.node!r} ({one.label}) {one.weight:+.0%}" for one in self)
        return f"sources: {sources or 'none'}\nlabels:  {labels or 'none'}"


def explain_rows(
    fit: Fitted,
    route: Route,
    energy: Tensor,
    rows: np.ndarray,
    contrasts: np.ndarray,
    top: int | None,
    usual: Tensor | None = None,
    unlisted: np.ndarray | None = None,
) -> list[Explanation]:
    """For the margins that `contrasts` [rows, k] take of the scores.

    Sources are measured from their mean over the `usual` rows, if given. The `unlisted` nodes are left out.
    """
    on_device = torch.from_numpy(rows).to(energy.device)
    by_row = _source_shares(fit.scorer, on_device, contrasts, usual)
    for remote in fit.remote:
        places = remote.nodes[on_device].nonzero()[:, 0]
        on_host = places.tolist()
        found = _source_shares(remote.scorer, on_device[places], contrasts[on_host], usual)
        for place, sources in zip(on_host, found, strict=True):
            by_row[place] = sources

    classes = np.array(route.classes or range(contrasts.shape[1]))
    explanations = []
    for sources, (nodes, labels, weights) in zip(by_row, label_parts(route, energy, rows, contrasts), strict=True):
        weights = weights if unlisted is None else weights * np.isin(nodes, unlisted, invert=True)
        order = np.lexsort((nodes, -weights))
        order = order[abs(weights[order]) > 1e-200]
        # Labels that all speak against an answer are no reasons for it.
        order = order if top is None else order[: top if len(order) and weights[order[0]] > 0 else 0]
        columns = nodes[order], classes[labels[order]], weights[order] / (abs(weights).sum() + 1e-300)
        explanations.append(Explanation(map(Influence, *(column.tolist() for column in columns)), sources))
    return explanations


def _source_shares(scorer: Scorer, rows: Tensor, contrasts: np.ndarray, usual: Tensor | None) -> list[dict[str, float]]:
    parts = scorer.by_source(rows)
    parts = parts if usual is None else parts - scorer.by_source(usual).mean(2, keepdims=True)
    shares = np.einsum("skn,nk->ns", parts, contrasts)
    shares /= abs(shares).sum(1, keepdims=True) + 1e-300
    names = list(scorer.sources)
    return [{names[at]: float(row[at]) for at in np.argsort(-row) if row[at]} for row in shares]

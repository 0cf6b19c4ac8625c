"""Why a node got its answer: each source's share of the margin, and then the labels behind the leading flow."""

from collections.abc import Iterable, Sequence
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
        reasons: in words, what speaks for the answer: paths to known nodes, columns, and numbers of links.
    """

    def __init__(self, labels: Iterable[Influence] = (), sources: dict[str, float] | None = None) -> None:
        super().__init__(labels)
        self.sources = sources or {}
        self.reasons: list[str] = []

    @property
    def notable(self) -> dict[str, float]:
        return {name: share for name, share in self.sources.items() if abs(share) >= _NOTABLE}

    def __repr__(self) -> str:
        sources = ", ".join(f"{name} {share:+.0%}" for name, share in self.notable.items())
        labels = ", ".join(f"{one.node!r} ({one.label}) {one.weight:+.0%}" for one in self)
        return (
            f"sources: {sources or 'none'}\nlabels:  {labels or 'none'}\nreasons: {'; '.join(self.reasons) or 'none'}"
        )


def explain_rows(
    fit: Fitted, route: Route, energy: Tensor, rows: np.ndarray, contrasts: np.ndarray, top: int | None
) -> list[Explanation]:
    """For the margins that `contrasts` [rows, k] take of the scores."""
    on_device = torch.from_numpy(rows).to(energy.device)
    by_row = _source_shares(fit.scorer, on_device, contrasts)
    for remote in fit.remote:
        places = remote.nodes[on_device].nonzero()[:, 0]
        on_host = places.tolist()
        found = _source_shares(remote.scorer, on_device[places], contrasts[on_host])
        for place, sources in zip(on_host, found, strict=True):
            by_row[place] = sources

    classes = np.array(route.classes or range(contrasts.shape[1]))
    return [
        Explanation(strongest(nodes, classes[labels], parts, top), sources)
        for sources, (nodes, labels, parts) in zip(by_row, label_parts(route, energy, rows, contrasts), strict=True)
    ]


def strongest(nodes: np.ndarray, labels: np.ndarray, parts: np.ndarray, top: int | None) -> list[Influence]:
    """The `top` of some labelled nodes by their `parts` in an answer, or all."""
    order = np.lexsort((nodes, -parts))
    order = order[abs(parts[order]) > 1e-200]
    # Labels that all speak against an answer are no reasons for it.
    order = order if top is None else order[: top if len(order) and parts[order[0]] > 0 else 0]
    columns = nodes[order], labels[order], parts[order] / (abs(parts).sum() + 1e-300)
    return list(map(Influence, *(column.tolist() for column in columns)))


def as_shares(names: Sequence[str], parts: np.ndarray) -> list[dict[str, float]]:
    """For each row of `parts` [rows, sources], the sources' shares, the largest first."""
    shares = parts / (abs(parts).sum(1, keepdims=True) + 1e-300)
    return [{names[at]: float(row[at]) for at in np.argsort(-row) if row[at]} for row in shares]


def _source_shares(scorer: Scorer, rows: Tensor, contrasts: np.ndarray) -> list[dict[str, float]]:
    return as_shares(list(scorer.sources), np.einsum("skn,nk->ns", scorer.by_source(rows), contrasts))

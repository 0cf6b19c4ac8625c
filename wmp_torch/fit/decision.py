"""From weighted terms to every node's class and probabilities."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from wmp_torch.fit.problem import Problem
from wmp_torch.fit.terms import Rows, Terms
from wmp_torch.native import memory

# Floats in a chunk of scores that stays in a processor's cache.
_CHUNK = 1 << 18


class Smoothing(NamedTuple):
    """Spreads an `amount` of each probability evenly, but never takes the likeliest class below its share [k].

    Nodes that are unlike the labelled ones lose the part `unfamiliar` [n] of the rest too.
    """

    amount: float
    shares: np.ndarray
    unfamiliar: Tensor | None = None

    def __call__(self, proba: Tensor, pred: Tensor, rows: slice | None = None) -> Tensor:
        """For `proba` [k, nodes], which is used up."""
        if not self.amount and self.unfamiliar is None:
            return proba
        top, even = proba.amax(0), 1 / len(proba)
        room = (
            (top - torch.from_numpy(self.shares).to(top, non_blocking=True)[pred])
            .div_(top - (even - 1e-6))
            .clamp_(0, 1)
        )
        part = 0 if self.unfamiliar is None or rows is None else self.unfamiliar[rows]
        return proba.lerp_(top.new_tensor(even), room.clamp_(max=self.amount + (1 - self.amount) * part))

    def of_logs(self, log_proba: np.ndarray, unfamiliar: float = 0.0) -> np.ndarray:
        proba = torch.from_numpy(softmax(log_proba, axis=0))
        return self._replace(amount=self.amount + (1 - self.amount) * unfamiliar)(proba, proba.argmax(0)).numpy()


class Scorer(NamedTuple):
    """The blend's scores of any rows: the `sources`' terms times their `weights`, plus the `biases` [k]."""

    sources: dict[str, Sequence[Terms]]
    weights: np.ndarray
    biases: np.ndarray

    def __call__(self, rows: Rows, device: torch.device) -> Tensor:
        """[k, rows]."""
        # What is equal for all classes must be exactly 0, or it would swamp faint evidence.
        scores = torch.from_numpy((self.biases - self.biases.max()).round(12)[:, None]).to(
            device, torch.float32, non_blocking=True
        )
        for _, part, weight in self._parts(rows):
            scores = scores.add_(part, alpha=weight) if scores.shape[1] > 1 else scores.add(part, alpha=weight)
        return scores

    def by_source(self, rows: Tensor) -> np.ndarray:
        """[sources, k, rows]. The biases count with the first."""
        sums = torch.zeros(len(self.sources), len(self.biases), len(rows), dtype=torch.float32, device=rows.device)
        for source, part, weight in self._parts(rows):
            sums[source].add_(part, alpha=weight)
        found = sums.cpu().double().numpy()
        found[0] += self.biases[:, None]
        return found

    def _parts(self, rows: Rows) -> Iterator[tuple[int, Tensor, float]]:
        weights = iter(self.weights.tolist())
        for source, terms in enumerate(self.sources.values()):
            yield from ((source, part, next(weights)) for group in terms for part in group.scores(rows))


def decide(problem: Problem, scorer: Scorer, smoothing: Smoothing) -> tuple[Tensor, Tensor]:
    """Classes [n] and probabilities [n, k].

    The classes come from the scores, since in probabilities evidence from far away rounds to nothing.
    """
    graph, k = problem.graph, problem.num_classes
    pred = memory.empty((graph.num_nodes,), torch.int64, graph.device)
    proba = memory.empty((graph.num_nodes, k), torch.float32, graph.device)
    number = torch.arange(k, dtype=proba.dtype, device=graph.device)[:, None]
    size = max(1, _CHUNK // k if graph.device.type == "cpu" else 256 * _CHUNK // k)
    for first in range(0, graph.num_nodes, size):
        scores = scorer(rows := slice(first, first + size), graph.device)
        chunk = scores.softmax(0)
        # The first class whose score is the largest. `argmax` is many times slower on the CPU.
        pred[rows] = torch.sub(number, scores.sub_(scores.amax(0)).sign_(), alpha=k, out=scores).amin(0)
        # This transposes several times faster than a copy does.
        torch.stack(smoothing(chunk, pred[rows], rows).unbind(), dim=1, out=proba[rows])
    return pred, proba

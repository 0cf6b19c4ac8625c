"""From weighted terms to every node's class and probabilities, in one pass over the nodes."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from wmp_torch.fit.blend import Blend
from wmp_torch.fit.terms import Rows, Terms
from wmp_torch.fit.workspace import Workspace
from wmp_torch.native import memory, threads
from wmp_torch.native.jit import kernel

# The floats in a chunk of scores, on a CPU and elsewhere.
_CPU_CHUNK = 1 << 18
_DEVICE_CHUNK = 1 << 24
# Kernels take up to so many rows at once.
ROWS_ABREAST = 8


class Scorer(NamedTuple):
    """The `blend` of the `sources`' terms, at any node."""

    work: Workspace
    sources: dict[str, Terms]
    blend: Blend
    span: int

    def __call__(self, rows: Rows, count: int) -> Tensor:
        """[count, k] logits."""
        return self._sum(list(self.sources), self.blend.biases, rows, count)[:count, : len(self.blend.biases)]

    def by_source(self, rows: Tensor) -> np.ndarray:
        """[sources, k, rows]. The biases count with the first."""
        biases = self.blend.biases
        parts = [self._sum([name], biases * (not place), rows, len(rows)) for place, name in enumerate(self.sources)]
        return self.work.to_host(torch.stack(parts)[:, : len(rows), : len(biases)].mT.double())

    def weights(self) -> dict[str, np.ndarray]:
        found = {}
        start = 0
        for name, terms in self.sources.items():
            found[name] = self.blend.weights[start : start + len(terms.names)]
            start += len(terms.names)
        return found

    def _sum(self, names: list[str], biases: np.ndarray, rows: Rows, count: int) -> Tensor:
        weights = self.weights()
        constant = biases
        for name in names:
            if (part := self.sources[name].constant) is not None:
                constant = constant + weights[name][-len(part) :] @ part
        row = np.zeros(self.span, np.float32)
        # What is equal for all classes must be exactly 0, or it would swamp faint evidence.
        row[: len(constant)] = (constant - constant.max()).round(12)
        scores = self.work.tensor(row).repeat(-(-count // ROWS_ABREAST) * ROWS_ABREAST, 1)
        for name in names:
            if (terms := self.sources[name]).scores is not None:
                terms.scores.add_to(scores, weights[name][: len(terms.sampled)], rows)
        return scores


def decide(scorer: Scorer, reached: Tensor, shares: np.ndarray) -> tuple[Tensor, Tensor]:
    """Classes [n] and probabilities [n, k]. Nodes that are not `reached` get the class `shares`.

    The classes come from the scores, since in probabilities evidence from far away rounds to nothing.
    """
    device = reached.device
    pred = memory.empty((len(reached),), torch.int64, device)
    proba = memory.empty((len(reached), len(shares)), torch.float32, device)
    is_cpu = device.type == "cpu"
    size = max(1, (_CPU_CHUNK if is_cpu else _DEVICE_CHUNK) // scorer.span // ROWS_ABREAST) * ROWS_ABREAST
    normalise = normalise_on_cpu if is_cpu else normalise_anywhere
    for first in range(0, len(reached), size):
        rows = slice(first, min(first + size, len(reached)))
        scores = scorer(rows, rows.stop - first)
        normalise(scores, scorer.blend.smoothing, reached[rows], shares, pred[rows], proba[rows])
    return pred, proba


def decide_again(scorer: Scorer, nodes: Tensor, pred: Tensor, proba: Tensor) -> None:
    """Put another `scorer`'s answers in the rows of some `nodes` [n] bool."""
    rows = nodes.nonzero()[:, 0]
    scores = scorer(rows, len(rows))
    pred[rows] = scores.argmax(1)
    proba[rows] = scores.softmax(1)


def normalise_anywhere(
    scores: Tensor, smoothing: float, reached: Tensor, shares: np.ndarray, pred: Tensor, proba: Tensor
) -> None:
    smoothed = scores.softmax(1).mul_(1 - smoothing).add_(smoothing / len(shares))
    fallback = torch.from_numpy(shares).to(scores, non_blocking=True)
    torch.where(reached[:, None], smoothed, fallback, out=proba)
    torch.argmax(scores, 1, out=pred).masked_fill_(~reached, int(shares.argmax()))


def normalise_on_cpu(
    scores: Tensor, smoothing: float, reached: Tensor, shares: np.ndarray, pred: Tensor, proba: Tensor
) -> None:
    """torch's reductions along a few classes are many times slower."""
    bounds = threads.even_bounds(len(pred), 32 * proba.numel())
    by_node = reached.numpy(), pred.numpy(), proba.numpy()
    padded = scores.as_strided((len(scores), scores.stride(0)), (scores.stride(0), 1))
    threads.run(_normalise, bounds, padded.numpy(), float(smoothing), shares, int(shares.argmax()), *by_node)


@kernel()
def _normalise(
    start: int, stop: int, scores: ndarray, smoothing: float, shares: ndarray, commonest: int, reached: ndarray,
    pred: ndarray, proba: ndarray,
) -> None:  # fmt: skip
    k = len(shares)
    floor = np.float32(smoothing / k)
    for row in range(start, stop):
        if not reached[row]:
            pred[row] = commonest
            for label in range(k):
                proba[row, label] = shares[label]
            continue
        best = 0
        top = scores[row, 0]
        for label in range(1, k):
            best = label if scores[row, label] > top else best
            top = max(top, scores[row, label])
        pred[row] = best
        total = np.float32(0)
        for label in range(k):
            proba[row, label] = math.exp(max(scores[row, label] - top, np.float32(-80)))
            total += proba[row, label]
        scale = np.float32(1 - smoothing) / total
        for label in range(k):
            proba[row, label] = proba[row, label] * scale + floor

"""The plain flow's terms: three forms of each reading, measured from what is usual at unlabelled nodes."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numba.extending import overload
from numpy import ndarray
from torch import Tensor

from wmp_torch.fit.scoring import ROWS_ABREAST
from wmp_torch.fit.terms import Rows
from wmp_torch.native import simd, threads
from wmp_torch.native.jit import Kernel, inline, kernel
from wmp_torch.native.simd import load, store, tile

FORMS = ("direction", "departure", "vote")
# Wider runs go through torch, whose reductions are fast enough along so many classes.
_WIDEST = 64


def _class_sums(values: Any, span: int) -> Any:
    return values.sum(-1, keepdim=True)


def _root(values: Any) -> Any:
    return values.sqrt()


overload(_class_sums, prefer_literal=True)(lambda values, span: lambda values, span: simd.group_sums(values, span))
overload(_root)(lambda values: lambda values: simd.sqrt(values))


def forms(arrived: Any, usual: Any, scale: Any, typical: Any, span: int) -> tuple[Any, Any, Any]:
    """The direction in which a node's vote departs from the usual one; that departure; and the vote itself.

    The vote is H/C, what `arrived` for each class over its sum. Far nodes have its direction as clearly as near ones.
    The other two forms grow with C/(C + typical), and all are bounded. torch and Numba both run this.
    """
    conductance = _class_sums(arrived, span)
    inverse = 1 / (conductance + 1e-36)
    vote = arrived * inverse
    reached = conductance * inverse
    sure = conductance / (conductance + typical)
    departure = (vote - reached * usual) * scale
    square = _class_sums(departure * departure, span)
    direction = departure / _root(square + 0.02)
    bounded = departure * sure * 2 / _root(square * 0.15 + 1)
    return direction, bounded, _root((vote + 0.01) * reached * (sure * 4 + 1))


_forms = inline(forms)


class Scales(NamedTuple):
    """For each reading.

    Attributes:
        usual: [readings, span], the usual vote.
        scale: [readings, span], which brings departures from it to a length of about 1.
        typical, contrast: [readings], the usual conductance, and the length of departures before they are scaled.
    """

    usual: ndarray
    scale: ndarray
    typical: ndarray
    contrast: ndarray


def measure_scales(arrived: ndarray, conductance: ndarray, shares: ndarray) -> Scales:
    """From what `arrived` [readings, nodes, span] at unlabelled nodes, its sums, and the class `shares` [span]."""
    typical = (conductance.sum(1) + 1e-30) / ((conductance > 0).sum(1, dtype=np.float32) + 1e-3)
    vote = arrived / (conductance + 1e-36)[..., None]
    weight = np.sqrt(conductance / (conductance + typical[:, None]))[:, None]
    total = weight.sum(2)
    usual = ((weight @ vote)[:, 0] + 0.1 * shares) / (total + 0.1)
    inverse = (shares > 0) / (usual + 1e-20)
    vote -= usual[:, None]
    vote *= vote
    contrast = np.sqrt(((weight @ vote)[:, 0] * inverse).sum(1) / (total[:, 0] + 1e-9) + 1e-10)
    return Scales(usual, np.sqrt(inverse) / contrast[:, None], typical, contrast)


def list_terms(arrived: ndarray, scales: Scales) -> ndarray:
    """[forms · readings, nodes, span], on the host."""
    readings, count, span = arrived.shape
    if span > _WIDEST:
        return torch.cat(_in_torch(torch.from_numpy(arrived), scales)).numpy()
    padded = np.zeros((readings, -(-count // ROWS_ABREAST) * ROWS_ABREAST, span), np.float32)
    padded[:, :count] = arrived
    terms = np.empty((len(FORMS) * readings, *padded.shape[1:]), np.float32)
    _kernels(span)[0](padded, *scales[:3], terms)
    return terms[:, :count]


class Votes(NamedTuple):
    """`readings` is [readings, padded n, span], with zeros in the padding."""

    readings: Tensor
    scales: Scales

    def add_to(self, scores: Tensor, weights: ndarray, rows: Rows) -> None:
        span = scores.shape[1]
        weights = weights.astype(np.float32).reshape(len(FORMS), -1)
        if scores.is_cpu and isinstance(rows, slice) and span <= _WIDEST:
            bounds = threads.even_bounds(len(scores) // ROWS_ABREAST, 32 * scores.numel())
            shared = self.readings.numpy(), rows.start, *self.scales[:3], weights, scores.numpy()
            threads.run(_kernels(span)[1], bounds, *shared)
            return
        by_form = torch.from_numpy(weights).to(scores.device, non_blocking=True)
        for terms, weight in zip(_in_torch(self.readings[:, rows], self.scales), by_form, strict=True):
            scores[: terms.shape[1]] += torch.tensordot(weight, terms, 1)


def _in_torch(arrived: Tensor, scales: Scales) -> tuple[Tensor, Tensor, Tensor]:
    usual, scale, typical = (torch.from_numpy(part).to(arrived.device, non_blocking=True) for part in scales[:3])
    return forms(arrived, usual[:, None], scale[:, None], typical[:, None, None], arrived.shape[2])


@cache
def _kernels(span: int) -> tuple[Kernel, Kernel]:
    """Narrow rows go through a vector several abreast."""
    length = max(span, 16)
    abreast = length // span

    @kernel(span)
    def list_forms(readings: ndarray, usual: ndarray, scale: ndarray, typical: ndarray, out: ndarray) -> None:
        count = len(readings)
        size = readings.shape[1] * span
        for reading in range(count):
            usual_lanes = tile(load(usual, reading * span, span), abreast)
            scale_lanes = tile(load(scale, reading * span, span), abreast)
            for place in range(reading * size, (reading + 1) * size, length):
                found = _forms(load(readings, place, length), usual_lanes, scale_lanes, typical[reading], span)
                store(out, place, found[0])
                store(out, count * size + place, found[1])
                store(out, 2 * count * size + place, found[2])

    @kernel(span)
    def add_forms(
        start: int, stop: int, readings: ndarray, first_row: int, usual: ndarray, scale: ndarray, typical: ndarray,
        weights: ndarray, scores: ndarray,
    ) -> None:  # fmt: skip
        size = readings.shape[1] * span
        for place in range(start * ROWS_ABREAST * span, stop * ROWS_ABREAST * span, length):
            total = load(scores, place, length)
            for reading in range(len(readings)):
                arrived = load(readings, reading * size + first_row * span + place, length)
                usual_lanes = tile(load(usual, reading * span, span), abreast)
                scale_lanes = tile(load(scale, reading * span, span), abreast)
                found = _forms(arrived, usual_lanes, scale_lanes, typical[reading], span)
                total += (
                    found[0] * weights[0, reading] + found[1] * weights[1, reading] + found[2] * weights[2, reading]
                )
            store(scores, place, total)

    return list_forms, add_forms

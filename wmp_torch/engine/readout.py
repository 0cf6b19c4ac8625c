"""From conductances and currents to classes."""

from typing import NamedTuple

import torch
from torch import Tensor

from wmp_torch.engine.recursion import Recursion
from wmp_torch.native import rows
from wmp_torch.native.memory import empty


class Answer(NamedTuple):
    pred: Tensor
    proba: Tensor


def score_matrix(recursion: Recursion) -> Tensor:
    """[runs, span, k] float64. A run's lanes times this are HΦᵀ − ½C(Φ²)ᵀ, the classes' log-likelihoods."""
    layout = recursion.layout
    phi = torch.stack([spectrum.phi.T for spectrum in recursion.spectra])
    matrix = phi.new_zeros(len(phi), layout.span, phi.shape[2])
    return matrix.index_add_(1, layout.current_lane[0], phi).index_add_(1, layout.conductance_lane[0], -0.5 * phi**2)


def class_scores(recursion: Recursion, table: Tensor) -> Tensor:
    """[rows, runs, k] log-likelihoods, from rows of `recursion.sums` or `recursion.totals()`."""
    matrix = score_matrix(recursion).to(table, non_blocking=True)
    runs, span, classes = matrix.shape
    if runs == 1:
        return torch.mm(table, matrix[0], out=empty((len(table), classes), table.dtype, table.device))[:, None]
    return torch.einsum("nrs,rsk->nrk", table[:, : runs * span].unflatten(1, (runs, span)), matrix)


def energy(recursion: Recursion, run: int = 0) -> Tensor:
    """[n] 1 / ((1−θ²) Σc) in a run's leading direction: the energy of the flow. It is infinite where none arrived."""
    conductance = recursion.sums[:, int(recursion.layout.conductance_lane[run, 0])]
    return (conductance * (1 - float(recursion.theta[run, 0]) ** 2)).clamp_(min=0).reciprocal_()


def decide(scores: Tensor, reached: Tensor, shares: Tensor, nodes: Tensor, labels: Tensor) -> Answer:
    """Turn log-posteriors [n, k] into an answer, using them up.

    Unreached nodes get the class `shares` [k], and `nodes` their trusted `labels`. The classes come from the scores:
    in probabilities, evidence from far away rounds to nothing.
    """
    scores = scores.contiguous()
    scores[(~reached).nonzero()[:, 0]] = shares.log().to(scores)
    scores.index_fill_(0, nodes, -torch.inf)[nodes, labels] = 0
    return Answer(*rows.argmax_and_softmax(scores))

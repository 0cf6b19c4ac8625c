"""Ridge regression of the classes on some columns, with exact leave-one-out errors."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from wmp_torch.fit.chunks import chunk_rows, sum_over_chunks
from wmp_torch.fit.columns.embedding import whitening_for
from wmp_torch.fit.learners.runs import Run
from wmp_torch.fit.workspace import Request, Workspace

# In units of a row's mean squared length.
_PENALTIES = torch.logspace(-2, 2.5, 10, dtype=torch.float64, device="cpu")
_SLOPES = torch.cat([_PENALTIES.new_zeros(1), torch.logspace(0, 2, 13, dtype=torch.float64, device="cpu")])
_CENTRES = 320
# Rows whose mean squared length is less than this differ only by rounding.
_ROUNDING = 1e-8


class Regression(NamedTuple):
    """
    Attributes:
        scores: [n, k] log-likelihoods. Those of a label that the run sees come from the fit without it.
        errors: [labels, k], each such label's one-hot row less that fit's probabilities.
        gain: in nats, over the class shares.
    """

    scores: Tensor
    errors: Tensor
    gain: float


class _Solution(NamedTuple):
    """A row's scores are row·`weights` + `biases`, and `left_out` [labels, k] at the labels."""

    weights: Tensor
    biases: Tensor
    left_out: Tensor


def column_means(work: Workspace, block: Tensor) -> Tensor:
    """In float64, without a copy of all of the `block` in that type."""
    sums = sum_over_chunks(block, lambda rows: rows.sum(0, dtype=torch.float64))
    return work.total(sums) / work.graph.all_nodes


def standardised(work: Workspace, block: Tensor, length: float = 1.0, faint: float = _ROUNDING) -> Tensor:
    """In place: centred columns whose rows have this root mean square `length`, unless their mean square is `faint`."""
    block -= column_means(work, block).float()
    squares = work.total(torch.linalg.vector_norm(block, dim=1).double().square().sum()) / work.graph.all_nodes
    return block.mul_((length / (squares + faint).sqrt()).float())


def regress(run: Run, blocks: Sequence[Tensor], applied_to: Sequence[Tensor] | None = None) -> Regression:
    """On the columns of `blocks` [n, any]. Other nodes may be scored by other blocks, which it is `applied_to`."""
    solution = _solve(run, torch.cat([block[run.nodes].float() for block in blocks], dim=1))
    scores = solution.biases.repeat(len(blocks[0]), 1)
    by_block = solution.weights.split([block.shape[1] for block in blocks])
    for block, weights in zip(applied_to or blocks, by_block, strict=True):
        for rows, out in _chunks(block, scores):
            out.addmm_(rows.float(), weights)
    return _calibrated(run, scores, solution.left_out)


def regress_by_kernel(run: Run, summary: Tensor, linear: float = 0.0) -> Regression:
    """On Nyström's columns K(·, C) K(C, C)^(−1/2) of the kernel exp(−distance), with centres C among the labels.

    The `summary` [n, any] itself, times `linear`, stands beside them.
    """
    centres = run.work.tensor(run.work.read(Request(summary, run.sample.nodes[:_CENTRES]))[0])
    lengths = centres.square().sum(1)

    def kernel(points: Tensor) -> Tensor:
        squares = torch.addmm(lengths + points.square().sum(1, keepdim=True), points, centres.T, alpha=-2)
        # The root of a rounding error near 0 would be large.
        return squares.clamp_(min=0).add_(1e-2).sqrt_().neg_().exp_()

    inner = kernel(centres).cpu().double() + 1e-2 * torch.eye(len(centres), device="cpu")
    # Subnormal numbers are slow.
    whitening = whitening_for(inner).hardshrink(1e-9).to(summary)
    straight = summary[:, : summary.shape[1] if linear else 0]
    solution = _solve(run, torch.cat([kernel(summary[run.nodes]) @ whitening, straight[run.nodes] * linear], dim=1))
    scores = torch.addmm(solution.biases, straight, solution.weights[len(centres) :], alpha=linear)
    weights = whitening @ solution.weights[: len(centres)]
    for points, out in _chunks(summary, scores, len(centres)):
        out.addmm_(kernel(points), weights)
    return _calibrated(run, scores, solution.left_out)


def _chunks(columns: Tensor, scores: Tensor, width: int | None = None) -> Iterator[tuple[Tensor, Tensor]]:
    size = chunk_rows(columns, width)
    return zip(columns.split(size), scores.split(size), strict=True)


def _solve(run: Run, rows: Tensor) -> _Solution:
    """With XᵀX = VΛVᵀ and P = XV, label i's error without it is eᵢ/(1 − hᵢ), where hᵢ = 1/n + Σⱼ Pᵢⱼ²/(Λⱼ + γ).

    Those errors choose γ.
    """
    work = run.work
    count = int(run.counts.sum())
    centre = (work.total(rows.sum(0, dtype=torch.float64)) / count).float()
    rows -= centre
    targets = work.tensor(torch.eye(len(run.counts)) - torch.from_numpy(run.shares).float())[run.labels]
    if count < rows.shape[1]:
        every = torch.from_numpy(work.host_gather(rows)).double()
        values, vectors = torch.linalg.eigh(every @ every.T)
        basis = every.T @ (vectors * (values > 1e-9 * values[-1]) / values.clamp(min=1e-30).sqrt())
    else:
        # In float32, LAPACK can return NaN where many columns are next to constant.
        values, basis = torch.linalg.eigh(torch.from_numpy(work.host_total(rows.T @ rows)).double())
    values = values.clamp(min=0)
    basis = basis.to(rows)
    projected = rows @ basis
    along = work.total(projected.T @ targets)
    squares = projected.square()

    def errors(penalties: Tensor) -> tuple[Tensor, Tensor]:
        """[labels, penalties, k], and the coefficients [components, penalties, k]."""
        inverse = (1 / (values[:, None] + penalties * (values.sum() / count + 1e-4))).to(rows)
        coefficients = inverse[..., None] * along[:, None]
        residual = targets[:, None] - (projected @ coefficients.flatten(1)).unflatten(1, coefficients.shape[1:])
        return residual / (1 - 1 / count - squares @ inverse).clamp(min=1e-3)[..., None], coefficients

    squared_errors = errors(_PENALTIES)[0].square().sum((0, 2), dtype=torch.float64)
    loss = torch.from_numpy(work.host_total(squared_errors)) + 1e-9
    residual, coefficients = errors((loss.log().mul(-count).softmax(0) @ _PENALTIES.log()).exp()[None])
    weights = basis @ coefficients[:, 0]
    # Without its own label, the shares that a node is measured from lean against it.
    return _Solution(weights, -centre @ weights, targets * count / max(count - 1, 1) - residual[:, 0])


def _calibrated(run: Run, scores: Tensor, left_out: Tensor) -> Regression:
    """The scores that are `left_out` choose the slope that turns a fit into log-odds."""
    work = run.work
    prior = work.tensor(run.shares.clip(min=1e-6), scores.dtype).log()
    logits = prior[:, None] + work.tensor(_SLOPES, scores.dtype)[:, None, None] * left_out.T
    fits = logits.log_softmax(1).gather(1, run.labels.expand(len(_SLOPES), 1, -1)).sum((1, 2), dtype=torch.float64)
    gains = torch.from_numpy(work.host_total(fits))
    # Where no label is wrong any steeper slope fits better, so steep ones must earn their place.
    posterior = (gains - _SLOPES / 10).softmax(0)
    scores.index_copy_(0, run.nodes, left_out).mul_(float(posterior @ _SLOPES))
    one_hot = work.tensor(torch.eye(len(prior)))[run.labels]
    return Regression(scores, one_hot - (prior + scores[run.nodes]).softmax(1), float(posterior @ gains - gains[0]))

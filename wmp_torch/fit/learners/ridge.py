"""Ridge regression of the classes on some columns, with exact leave-one-out errors."""

from collections.abc import Callable, Iterator, Sequence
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
CENTRES = 320
_SOFTENING = 1e-2
# Rows whose mean squared length is less than this differ only by rounding.
_ROUNDING = 1e-8


class Ridge(NamedTuple):
    """A row's log-likelihoods are (row·`weights` + `biases`)·`slope`. `gain` is in nats, over the class shares."""

    weights: Tensor
    biases: Tensor
    slope: float
    gain: float


class Regression(NamedTuple):
    """
    Attributes:
        scores: [n, k] log-likelihoods. While it is learned, those of a label come from the fit without that label.
        leverage: [labels], the part that each label then has in its own scores.
    """

    scores: Tensor
    gain: float
    leverage: Tensor | None = None


class Line(NamedTuple):
    """
    Attributes:
        left_out: [labels, k], each label's row·weights + biases in the fit without it.
        leverage: [labels], as in `Regression`.
    """

    weights: Tensor
    biases: Tensor
    left_out: Tensor
    leverage: Tensor


class _Solution(NamedTuple):
    ridge: Ridge
    line: Line


class Nystroem:
    """The kernel exp(−distance) to some `centres` [any, columns]."""

    def __init__(self, centres: Tensor) -> None:
        self._centres = centres
        # |p − c|² is one product of (p, |p|², 1) and (−2c, 1, |c|²). The root of a rounding error would be large.
        lengths = centres.square().sum(1, keepdim=True)
        self._factors = torch.cat([-2 * centres, torch.ones_like(lengths), lengths + _SOFTENING], dim=1).T.contiguous()

    def __call__(self, points: Tensor) -> Tensor:
        squares = torch.linalg.vector_norm(points, dim=1, keepdim=True).square_()
        distances = torch.cat([points, squares, torch.ones_like(squares)], dim=1) @ self._factors
        return distances.clamp_(min=_SOFTENING).sqrt_().neg_().exp_()

    def whitening(self) -> Tensor:
        """K(C, C)^(−1/2)."""
        inner = self(self._centres).cpu().double() + 1e-2 * torch.eye(len(self._centres), device="cpu")
        # Subnormal numbers are slow.
        return whitening_for(inner).hardshrink(1e-9).to(self._centres)


def column_means(work: Workspace, block: Tensor) -> Tensor:
    """In float64, without a copy of all of the `block` in that type."""
    sums = sum_over_chunks(block, lambda rows: rows.sum(0, dtype=torch.float64))
    return work.total(sums) / work.graph.all_nodes


def standardised(work: Workspace, name: str, block: Tensor, length: float = 1.0, faint: float = _ROUNDING) -> Tensor:
    """In place: centred columns whose rows have this root mean square `length`, unless their mean square is `faint`."""

    def scale() -> Tensor:
        squares = work.total(torch.linalg.vector_norm(block, dim=1).double().square().sum()) / work.graph.all_nodes
        return (length / (squares + faint).sqrt()).float()

    block -= work.tensor(work.learned(f"{name}/centre", lambda: column_means(work, block).float()))
    return block.mul_(work.tensor(work.learned(f"{name}/scale", scale)))


def regress(run: Run, name: str, blocks: Sequence[Tensor], applied_to: Sequence[Tensor] | None = None) -> Regression:
    """On the columns of `blocks` [n, any]. Other nodes may be scored by other blocks, which it is `applied_to`."""
    ridge, solution = _recall_or_solve(run, name, lambda: _solve(run, rows_at(run.nodes, blocks)))
    scores = along_line(ridge.weights, ridge.biases, applied_to or blocks)
    return _as_regression(run, scores, ridge, solution)


def along_line(weights: Tensor, biases: Tensor, blocks: Sequence[Tensor]) -> Tensor:
    """[n, k], for the columns of `blocks` side by side."""
    scores = biases.repeat(len(blocks[0]), 1)
    for block, own in zip(blocks, weights.split([block.shape[1] for block in blocks]), strict=True):
        for rows, out in _chunks(block, scores):
            out.addmm_(rows.float(), own)
    return scores


def gain_of(run: Run, blocks: Sequence[Tensor]) -> float:
    return _solve(run, rows_at(run.nodes, blocks)).ridge.gain


def left_out_errors(run: Run, name: str, blocks: Sequence[Tensor], leverage: Tensor) -> Tensor:
    """[labels, k], each label's one-hot row less the probabilities of the regression `name` without that label.

    A label that it did not learn from has no `leverage`.
    """
    ridge = _on_device(run, run.work.learned[name])
    fitted = torch.addmm(ridge.biases, rows_at(run.nodes, blocks), ridge.weights)
    targets = _targets(run)
    left_out = _without_own(int(run.counts.sum()), targets, (targets - fitted) / (1 - leverage[:, None]))
    logits = _log_shares(run) + left_out.where(leverage[:, None] > 0, fitted) * ridge.slope
    return run.work.tensor(torch.eye(len(run.counts)))[run.labels] - logits.softmax(1)


def regress_by_kernel(run: Run, name: str, summary: Tensor, linear: float = 0.0) -> Regression:
    """On Nyström's columns K(·, C) K(C, C)^(−1/2) of the kernel exp(−distance), with centres C among the labels.

    The `summary` [n, any] itself, times `linear`, stands beside them.
    """
    work = run.work
    first = work.learned(f"{name}/centres", lambda: work.read(Request(summary, run.sample.nodes[:CENTRES]))[0])
    centres = work.tensor(first)
    straight = summary[:, : summary.shape[1] if linear else 0]
    kernel = Nystroem(centres)

    def solve() -> _Solution:
        whitening = kernel.whitening()
        rows = torch.cat([kernel(summary[run.nodes]) @ whitening, straight[run.nodes] * linear], dim=1)
        solution = _solve(run, rows)
        weights = solution.ridge.weights
        weights[: len(centres)] = whitening @ weights[: len(centres)]
        return solution

    ridge, solution = _recall_or_solve(run, name, solve)
    scores = torch.addmm(ridge.biases, straight, ridge.weights[len(centres) :], alpha=linear)
    for points, out in _chunks(summary, scores, len(centres)):
        out.addmm_(kernel(points), ridge.weights[: len(centres)])
    return _as_regression(run, scores, ridge, solution)


def _recall_or_solve(run: Run, name: str, solve: Callable[[], _Solution]) -> tuple[Ridge, _Solution | None]:
    learned = run.work.learned
    if learned.is_final or name in learned:
        return _on_device(run, learned[name]), None
    solution = solve()
    return learned.keep(name, solution.ridge), solution


def _on_device(run: Run, ridge: Ridge) -> Ridge:
    return ridge._replace(weights=run.work.tensor(ridge.weights), biases=run.work.tensor(ridge.biases))


def _as_regression(run: Run, scores: Tensor, ridge: Ridge, solution: _Solution | None) -> Regression:
    if solution is None:
        return Regression(scores.mul_(ridge.slope), ridge.gain)
    scores.index_copy_(0, run.nodes, solution.line.left_out)
    return Regression(scores.mul_(ridge.slope), ridge.gain, solution.line.leverage)


def rows_at(nodes: Tensor, blocks: Sequence[Tensor]) -> Tensor:
    return torch.cat([block.index_select(0, nodes).float() for block in blocks], dim=1)


def _targets(run: Run) -> Tensor:
    return run.work.tensor(torch.eye(len(run.counts)) - torch.from_numpy(run.shares).float())[run.labels]


def _log_shares(run: Run) -> Tensor:
    return run.work.tensor(run.shares.clip(min=1e-6), torch.float32).log()


def _without_own(count: int, targets: Tensor, errors: Tensor) -> Tensor:
    """Scores, from leave-one-out `errors`. The shares without a node's own label lean against it."""
    return targets * count / max(count - 1, 1) - errors


def _chunks(columns: Tensor, scores: Tensor, width: int | None = None) -> Iterator[tuple[Tensor, Tensor]]:
    size = chunk_rows(columns, width)
    return zip(columns.split(size), scores.split(size), strict=True)


def _solve(run: Run, rows: Tensor) -> _Solution:
    line = fit_line(run.work, rows, _targets(run), int(run.counts.sum()))
    return _Solution(Ridge(line.weights, line.biases, *_calibrate(run, line.left_out)), line)


def fit_line(work: Workspace, rows: Tensor, targets: Tensor, count: int, judges: int | None = None) -> Line:
    """With XᵀX = VΛVᵀ and P = XV, label i's error without it is eᵢ/(1 − hᵢ), where hᵢ = 1/n + Σⱼ Pᵢⱼ²/(Λⱼ + γ).

    Those errors choose γ: all of them, or those of so many first rows, the `judges`. The `targets` are centred, the
    `rows` are overwritten, and all ranks have `count` of both.
    """
    centre = (work.total(rows.sum(0, dtype=torch.float64)) / count).float()
    rows -= centre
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

    def errors(penalties: Tensor, first: int | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """e [labels, penalties, k], the coefficients [components, penalties, k], and 1 − h [labels, penalties]."""
        inverse = (1 / (values[:, None] + penalties * (values.sum() / count + 1e-4))).to(rows)
        coefficients = inverse[..., None] * along[:, None]
        fitted = (projected[:first] @ coefficients.flatten(1)).unflatten(1, coefficients.shape[1:])
        freedom = (1 - 1 / count - squares[:first] @ inverse).clamp(min=1e-3)
        return torch.sub(targets[:first, None], fitted, out=fitted), coefficients, freedom

    residual, _, freedom = errors(_PENALTIES, judges)
    squared_errors = residual.square_().sum(2).div_(freedom.square()).sum(0, dtype=torch.float64)
    loss = torch.from_numpy(work.host_total(squared_errors)) + 1e-9
    penalty = (loss.log().mul(-count).softmax(0) @ _PENALTIES.log()).exp()
    residual, coefficients, freedom = errors(penalty[None])
    weights = basis @ coefficients[:, 0]
    left_out = _without_own(count, targets, residual[:, 0] / freedom)
    return Line(weights, -centre @ weights, left_out, 1 - freedom[:, 0])


def _calibrate(run: Run, left_out: Tensor) -> tuple[float, float]:
    """The slope that turns the scores that are `left_out` into log-odds, and its gain."""
    logits = _log_shares(run)[:, None] + run.work.tensor(_SLOPES, left_out.dtype)[:, None, None] * left_out.T
    fits = logits.log_softmax(1).gather(1, run.labels.expand(len(_SLOPES), 1, -1)).sum((1, 2), dtype=torch.float64)
    gains = torch.from_numpy(run.work.host_total(fits))
    # Where no label is wrong any steeper slope fits better, so steep ones must earn their place.
    posterior = (gains - _SLOPES / 10).softmax(0)
    return float(posterior @ _SLOPES), float(posterior @ gains - gains[0])

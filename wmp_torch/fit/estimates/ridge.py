"""Ridge regression of the classes on some columns, with exact leave-one-out errors."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from wmp_torch.fit.context import Context
from wmp_torch.fit.workspace import Request, Workspace

# In units of a row's mean squared length.
_PENALTIES = torch.logspace(-2, 2.5, 10, dtype=torch.float64, device="cpu")
_SLOPES = torch.cat([_PENALTIES.new_zeros(1), torch.logspace(0, 2, 13, dtype=torch.float64, device="cpu")])
_CENTRES = 320
# Columns that gain this many nats on the labels are plainly of use.
_PLAIN_GAIN = 15


class Regression(NamedTuple):
    """
    Attributes:
        scores: [n, k] log-likelihoods. Those of a labelled node come from the fit without it.
        errors: [labels, k], each label's one-hot row less that fit's probabilities.
        gain: in nats, over the class shares.
    """

    scores: Tensor
    errors: Tensor
    gain: float

    @property
    def worth(self) -> float:
        return min(max(self.gain / _PLAIN_GAIN, 0), 1)


def standardised(work: Workspace, block: Tensor, length: float = 1.0, faint: float = 1e-10) -> Tensor:
    """Centred columns whose rows have this root mean square `length`, unless their mean square is this `faint`."""
    block = block - (work.total(block.sum(0, dtype=torch.float64)) / work.graph.all_nodes).float()
    squares = work.total(torch.linalg.vector_norm(block, dim=1).double().square().sum()) / work.graph.all_nodes
    return block.mul_((length / (squares + faint).sqrt()).float())


def regress(context: Context, blocks: Sequence[Tensor]) -> Regression:
    """On the columns of `blocks` [n, any]. With XᵀX = VΛVᵀ and P = XV, label i's error without it is eᵢ/(1 − hᵢ),
    where hᵢ = 1/n + Σⱼ Pᵢⱼ²/(Λⱼ + γ). Those errors choose γ, and the slope that turns the fit into log-odds."""
    work = context.work
    nodes = context.nodes
    labels = context.labels
    count = context.plan.size.labels
    rows = torch.cat([block[nodes] for block in blocks], dim=1)
    centre = (work.total(rows.sum(0, dtype=torch.float64)) / count).float()
    shares = work.tensor(context.plan.counts / count, rows.dtype)
    rows = rows - centre
    onehot = work.tensor(torch.eye(len(shares)))[labels]
    if count < rows.shape[1]:
        every = torch.from_numpy(work.host_gather(rows)).double()
        values, vectors = torch.linalg.eigh(every @ every.T)
        basis = every.T @ (vectors * (values > 1e-9 * values[-1]) / values.clamp(min=1e-30).sqrt())
    else:
        values, basis = torch.linalg.eigh(torch.from_numpy(work.host_total(rows.T @ rows)))
    values = values.double().clamp(min=0)
    basis = basis.to(rows)
    projected = rows @ basis
    along = work.total(projected.T @ (onehot - shares))
    squares = projected.square()

    def errors(penalties: Tensor) -> tuple[Tensor, Tensor]:
        """[labels, penalties, k], and the coefficients [components, penalties, k]."""
        inverse = (1 / (values[:, None] + penalties * (values.sum() / count + 1e-12))).to(rows)
        coefficients = inverse[..., None] * along[:, None]
        residual = (onehot - shares)[:, None] - (projected @ coefficients.flatten(1)).unflatten(
            1, coefficients.shape[1:]
        )
        return residual / (1 - 1 / count - squares @ inverse).clamp(min=1e-3)[..., None], coefficients

    squared_errors = errors(_PENALTIES)[0].square().sum((0, 2), dtype=torch.float64)
    loss = torch.from_numpy(work.host_total(squared_errors)) + 1e-9
    residual, coefficients = errors((loss.log().mul(-count).softmax(0) @ _PENALTIES.log()).exp()[None])
    weights = basis @ coefficients[:, 0]
    scores = (-centre @ weights).repeat(work.graph.num_nodes, 1)
    for block, part in zip(blocks, weights.split([block.shape[1] for block in blocks]), strict=True):
        scores.addmm_(block, part)
    # Without its own label, the shares that a node is measured from lean against it.
    scores[nodes] = (onehot - shares) * count / max(count - 1, 1) - residual[:, 0]

    prior = shares.clamp(min=1e-6).log()
    fits = [
        (prior + slope * scores[nodes]).log_softmax(1).gather(1, labels[:, None]).sum() for slope in _SLOPES.tolist()
    ]
    gains = torch.from_numpy(work.host_total(torch.stack(fits).double()))
    # Where no label is wrong any steeper slope fits better, so steep ones must earn their place.
    posterior = (gains - _SLOPES / 10).softmax(0)
    scores.mul_(float(posterior @ _SLOPES))
    return Regression(scores, onehot - (prior + scores[nodes]).softmax(1), float(posterior @ gains - gains[0]))


def kernel_columns(context: Context, summary: Tensor) -> Tensor:
    """Nyström's columns K(·, C) K(C, C)^(−1/2) of the kernel exp(−distance), with centres C among the labels."""
    centres = context.work.tensor(context.work.read(Request(summary, context.plan.labels.nodes[:_CENTRES]))[0])

    def kernel(points: Tensor) -> Tensor:
        squares = torch.addmm(
            centres.square().sum(1) + points.square().sum(1, keepdim=True), points, centres.T, alpha=-2
        )
        # The root of a rounding error near 0 would be large.
        return squares.add_(1e-2).sqrt_().neg_().exp_()

    inner = kernel(centres).cpu().double() + 1e-2 * torch.eye(len(centres), device="cpu")
    # Subnormal numbers are slow.
    return kernel(summary) @ torch.linalg.cholesky(inner).inverse().T.hardshrink(1e-9).to(summary)

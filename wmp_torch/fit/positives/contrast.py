"""How the positives' columns differ from the background's: Fisher's discriminant, with a ridge.

With Σ the background's covariance and δ the positives' mean less its own, a row z scores zᵀ(Σ + γI)⁻¹δ. That is linear
in the positives, so each one's score without itself is exact, and those scores choose γ.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from wmp_torch.fit.chunks import chunk_rows
from wmp_torch.fit.positives.background import Background

# In units of the mean variance along an axis, weighted by that variance.
_PENALTIES = torch.logspace(-3.5, 1.5, 11, dtype=torch.float64, device="cpu")
_PENALTY_PRIOR = -0.3 * _PENALTIES.log10() ** 2
_ALONG_COLUMNS = (0.8, 2.0, 4.0)
_ACROSS_COLUMNS = torch.logspace(-0.1, 0.6, 96, dtype=torch.float32, device="cpu")


def contrast(background: Background, block: Tensor, columns_of: Callable[[Tensor], Tensor] = Tensor.float) -> Tensor:
    """[n] for the columns that `columns_of` makes of rows of `block`. A positive's is from the fit without it."""
    known = background.known
    others = columns_of(block[background.rows])
    centre = background.weights @ others
    others = others - centre
    covariance = others.T @ (others * ((background.weights + background.even) / 2)[:, None])
    # LAPACK may not converge where most of the matrix is exactly 0.
    variances, axes = torch.linalg.eigh(covariance.cpu().double() + 1e-12 * torch.eye(len(centre), device="cpu"))
    variances = variances.clamp(min=0)
    axes = axes.to(others)

    own = (columns_of(block[known.positives]) - centre) @ axes
    share = (known.weights / len(known.weights))[:, None]
    difference = (own * share).sum(0)
    without_own = (difference - own * share) / (1 - share).clamp(min=1e-6)
    products = own * without_own
    gained, squares = torch.stack([(products * share).sum(0), (without_own.square() * share).sum(0)]).cpu().double()
    inverse = _inverse_variances(variances, gained, squares, known.count).to(others)

    slopes = axes @ (difference * inverse)
    scores = slopes.new_empty(len(block))
    size = chunk_rows(block, len(slopes))
    for rows, out in zip(block.split(size), scores.split(size), strict=True):
        torch.mv(columns_of(rows), slopes, out=out)
    return scores.sub_(centre @ slopes).index_copy_(0, known.positives, products @ inverse)


def along_each_column(block: Tensor) -> Callable[[Tensor], Tensor]:
    """Waves along each column of `block`, from which a contrast makes a curve for each, such as a band."""
    inverse_spread = torch.diag(block.float().std(0, correction=0).clamp(min=1e-6).reciprocal())
    return partial(_waves, torch.cat([inverse_spread * frequency for frequency in _ALONG_COLUMNS], dim=1))


def across_columns(block: Tensor) -> Callable[[Tensor], Tensor]:
    """Waves in fixed directions, for rows of about unit length: random Fourier features (Rahimi and Recht, 2007)."""
    draws = torch.Generator().manual_seed(0)
    directions = torch.randn(block.shape[1], len(_ACROSS_COLUMNS), generator=draws, dtype=torch.float32, device="cpu")
    return partial(_waves, (directions * _ACROSS_COLUMNS).to(block.device, non_blocking=True))


def _waves(frequencies: Tensor, rows: Tensor) -> Tensor:
    phases = rows.float() @ frequencies
    return torch.cat([phases.cos(), phases.sin()], dim=1)


def _inverse_variances(variances: Tensor, gained: Tensor, squares: Tensor, count: float) -> Tensor:
    """1/(λ + γ) for each axis, with the posterior mean of log γ given how far the left-out positives stand out."""
    unit = variances.square().sum() / variances.sum().clamp(min=1e-30) + 1e-12
    inverse = 1 / (variances + unit * _PENALTIES[:, None])
    separation = inverse @ gained / (inverse.square() @ (squares * variances) + 1e-30).sqrt()
    posterior = (count * separation.clamp(min=0).square().log1p() / 2 + _PENALTY_PRIOR).softmax(0)
    return 1 / (variances + unit * (posterior @ _PENALTIES.log()).exp())

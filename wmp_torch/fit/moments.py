"""K and δ from the walk counts: with labels of strength δ, the moments of length ℓ are δ²Kˡ."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.fit.walks import Walks

_THETAS = np.linspace(-0.98, 0.98, 99)
_PRIOR_THETA, _PRIOR_SPREAD, _PRIOR_MIXING = 0.75, 0.25, 0.35
# Real graphs are not block models, and depart from one more with each step of a walk.
_MISFIT = 0.002
# Differences between the θs that are too small to repay the twice as wide rows of a general K.
_NEGLIGIBLE = 0.03


class Moments(NamedTuple):
    """Estimates of δ²Kˡ for several runs, in a basis of contrasts between the classes.

    Attributes:
        values: [runs, lengths, k−1, k−1].
        noise: [runs, lengths], the variance of a diagonal entry where there is no signal.
        misfit: [runs, lengths], the variance that is added for each unit of squared signal.
        basis: a spectrum whose `phi` is that basis.
    """

    values: np.ndarray
    noise: np.ndarray
    misfit: np.ndarray
    basis: Spectrum

    @property
    def clarity(self) -> float:
        """How far the last run's moments stand out from the noise."""
        return float((np.square(self.values[-1]).mean((1, 2)) / self.noise[-1]).sum())


def moments_of(
    walks: Walks,
    shown: np.ndarray,
    pi: np.ndarray,
    count: np.ndarray,
    delta: float = 1.0,
    seen: np.ndarray | None = None,
) -> Moments:
    """For runs that see the groups `shown` [groups, runs], which hold `count` [runs] labels.

    `pi` is the classes' shares of arc ends, and `seen` those among labels that were not drawn at random.
    """
    basis = Spectrum.planted(torch.from_numpy(pi), 0.0)
    phi = basis.phi.numpy() * (1 if seen is None else (pi / seen)[:, None])
    lengths, groups, k = walks.excess.shape[:3]
    both = (shown[:, None] & shown).reshape(groups**2, -1).T.astype(float)
    excess = both @ walks.excess.transpose(1, 3, 0, 2, 4).reshape(groups**2, -1)
    pairs = both @ walks.expected.reshape(lengths, -1).T + 1e-9
    values = phi.T @ excess.reshape(-1, lengths, k, k) @ phi / pairs[..., None, None]
    count = np.maximum(count, 1)[:, None]
    misfit = 4 / np.maximum(count * delta**2, 1) + _MISFIT * np.arange(lengths) ** 2
    # Where cycles are many, walks share their edges, and more of them bring no more news.
    return Moments(values, 2 / pairs + (0.003 if walks.tree_like else 0.3) / count**2, misfit, basis)


def fit_spectra(moments: Moments, lean: float, delta: float = 1.0) -> list[Spectrum]:
    """Each run's K. It shrinks to a planted K, and that to what `lean` suggests, as the labels get fewer."""
    rotation, rotated = _directions(moments, delta)
    values, noise, misfit = rotated / delta**2, moments.noise / delta**4, moments.misfit
    lengths, directions = values.shape[1:3]
    theta = softmax(_log_posterior(np.einsum("rlii->ril", values), noise, misfit, lean), axis=-1) @ _THETAS

    # One Gauss-Newton step mends the directions. The slope of (Kˡ)ᵢⱼ is the divided difference of θˡ.
    row, column = theta[:, :, None], theta[:, None, :]
    slope, score, information = np.ones_like(row * column), 0, np.full(1, _PRIOR_MIXING**-2)
    for length in range(lengths):
        variance = (
            noise[:, length, None, None] + abs(row * column) ** (length + 1) * misfit[:, length, None, None]
        ) / 2
        score, information = score + slope * values[:, length] / variance, information + slope**2 / variance
        slope = slope * row + column ** (length + 1)
    identity = np.eye(directions)
    mean = theta.mean(1)[:, None, None]
    rest = np.where(identity, row - mean, score / information)

    # James-Stein, with a margin, so that a planted K is nearly always found to be one. Unlike classes seldom mix
    # evenly, so the margin goes where walks alternate.
    margin = (1 + 3 / directions) * np.clip(0.8 + 3 * lean, 0, 1)
    doubt = (1 / information).sum((1, 2)) * margin + directions * _NEGLIGIBLE**2
    # A class that happens to have more labels than its share seems to have a larger θ.
    doubt += (directions**2 - 1) * theta.mean(1) ** 2 * misfit[:, 0] / 4
    kept = np.maximum(0, 1 - doubt / (np.square(rest).sum((1, 2)) + 1e-12))
    theta, turn = np.linalg.eigh(mean * identity + kept[:, None, None] * rest)
    phi = moments.basis.phi.numpy() @ rotation @ turn
    order = np.argsort(-abs(theta), kind="stable")
    theta, phi = np.take_along_axis(theta, order, 1).clip(-0.97, 0.97), np.take_along_axis(phi, order[:, None], 2)
    runs = zip(torch.from_numpy(theta), torch.from_numpy(phi), strict=True)
    return [Spectrum(values, vectors, moments.basis.pi) for values, vectors in runs]


def fit_delta(moments: Moments, lean: float, least: float, known: Spectrum | None = None) -> float:
    """δ, which scales the moments of every length alike, where θ scales each by another power."""
    if known is None:
        values = np.einsum("lii->il", _directions(moments, 0.5)[1][-1])
    else:
        turn = ((moments.basis.phi.T * moments.basis.pi) @ known.phi).numpy()
        values = np.einsum("ai,lab,bi->il", turn, moments.values[-1], turn)
    leading = np.argsort(-np.square(values[:, :2]).sum(1))[:8]
    deltas = np.linspace(least, 1, 60)
    scale, noise, misfit = deltas[:, None] ** 2, moments.noise[-1], moments.misfit[-1]
    if known is None:
        curves = _log_posterior(values[leading] / scale[..., None], noise / scale**2, misfit[None], lean)
        evidence = np.logaddexp.reduce(curves, axis=-1).sum(1) - values[leading].size * np.log(scale[:, 0])
    else:
        powers = scale[..., None] * known.theta.numpy()[leading, None] ** np.arange(1, len(noise) + 1)
        variance = noise + powers**2 * misfit
        evidence = -0.5 * ((values[leading] - powers) ** 2 / variance + np.log(variance)).sum((1, 2))
    return float(softmax(evidence) @ deltas)


def _directions(moments: Moments, delta: float) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvectors that all lengths share, and the moments in that basis. Odd lengths tell θ from −θ."""
    length = np.arange(1, moments.noise.shape[1] + 1)
    signal = delta**2 * 0.5**length
    weight = signal / (moments.noise + signal**2 * moments.misfit) * np.where(length % 2, 1, 0.5)
    rotation = np.linalg.eigh(np.einsum("rl,rlij->rij", weight, moments.values))[1]
    return rotation, rotation.swapaxes(1, 2)[:, None] @ moments.values @ rotation[:, None]


def _expected_theta(lean: float, classes: int) -> float:
    """A planted K has no θ below −1/(k−1)."""
    return max(_PRIOR_THETA * lean, -1 / (classes - 1))


def _log_posterior(values: np.ndarray, noise: np.ndarray, misfit: np.ndarray, lean: float) -> np.ndarray:
    """[runs, directions, θ], for `values` [runs, directions, lengths] that estimate θˡ."""
    powers = _THETAS ** np.arange(1, values.shape[2] + 1)[:, None]
    precision = 1 / (noise[..., None] + powers**2 * misfit[..., None])
    constant = (powers**2 * precision - np.log(precision)).sum(1) + (
        (_THETAS - _expected_theta(lean, values.shape[1] + 1)) / _PRIOR_SPREAD
    ) ** 2
    return values @ (powers * precision) - 0.5 * (values**2 @ precision + constant[:, None])

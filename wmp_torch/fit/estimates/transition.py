"""K and δ by the method of moments: between labels of strength δ, walks of length ℓ show δ²Kˡ."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, softmax

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.fit.estimates.pairs import Modes, Pairs

THETAS = np.linspace(-0.98, 0.98, 99)
# Neighbours are alike, about as in citation and social graphs; the sizes and signs of other graphs remain possible.
_USUAL_THETA = 0.75
_USUAL_SPREAD = 0.25
_ANY_THETA = 0.06
# The prior spread of K's entries off the diagonal, in the basis of its estimated directions.
_MIXING = 0.35
# Real graphs are not block models, and depart from one more with each step of a walk.
_MISFIT = 0.002
# Differences between the θs that are too small to repay the twice as wide rows of a general K.
_NEGLIGIBLE = 0.03


class ThetaPrior(NamedTuple):
    """`log_density` lies on `THETAS`. `unlike` is the chance that neighbours differ, before any class is looked at."""

    log_density: np.ndarray
    unlike: float


def theta_prior(modes: Modes, random_like: float, classes: int) -> ThetaPrior:
    """Neighbours are alike, unless the graph has a mode above the threshold that alternates, and none that does not.

    On a tree-like graph such a mode has the classes' own θ. A planted K has none below −1/(k−1).
    """
    least = -1 / (classes - 1)
    # Short cycles blur the spectrum, and then a mode must stand out further against the way that the walks lean.
    margin = (1 - random_like) * (0.5 + np.maximum(0, modes.correlation * np.array([-1.5, 1.5])) * modes.mixed)
    alike, unlike = expit(
        (modes.growth * np.array([modes.alike, modes.unlike]) ** 2 - 1.1 - margin) / (0.08 + margin / 5)
    )
    chance = 0.95 * (1 - alike) * unlike
    # Where walks have mixed and no mode stands out, any pattern is weak, and of the sign that the walks lean to.
    weak = 0.9 * (1 - alike) * (1 - unlike) * modes.mixed * (1 - random_like) * min(1, abs(modes.correlation) / 0.2)
    usual = 1 - chance - weak
    exact = alike * random_like
    parts = [
        usual * (1 - exact) * _normal(_USUAL_THETA, _USUAL_SPREAD),
        usual * exact * _normal(modes.alike, 0.05),
        chance * _normal(max(modes.unlike, least), _USUAL_SPREAD - 0.2 * random_like * (classes == 2)),
        weak * _normal(max(modes.correlation, least), _USUAL_SPREAD),
    ]
    chance += weak * (modes.correlation < 0)
    return ThetaPrior(np.log((1 - _ANY_THETA) * sum(parts) + _ANY_THETA / len(THETAS)), float(chance))


def _normal(mean: float, spread: float) -> np.ndarray:
    return softmax(-0.5 * ((THETAS - mean) / spread) ** 2)


class Moments(NamedTuple):
    """Estimates of δ²Kˡ, in a basis of contrasts between the classes: Φᵀ(excess/pairs)Φ.

    Attributes:
        values: [lengths, k−1, k−1].
        noise: [lengths], the variance of a diagonal entry where there is no signal.
        misfit: [lengths], the variance that is added for each unit of squared signal.
        credit: the power of the likelihood. Without two labels of one class, pairs have nothing to compare.
        basis: a spectrum whose `phi` is that basis.
    """

    lengths: np.ndarray
    values: np.ndarray
    noise: np.ndarray
    misfit: np.ndarray
    credit: float
    basis: Spectrum

    @property
    def clarity(self) -> float:
        """How far the moments stand out from the noise."""
        return float((np.square(self.values).mean((1, 2)) / self.noise).sum() * self.credit)


def moments_of(
    pairs: Pairs, pi: np.ndarray, counts: np.ndarray, delta: float = 1.0, seen: np.ndarray | None = None
) -> Moments:
    """Of labels with these `counts` [k].

    `pi` is the classes' shares of arc ends. Trusted labels need not be drawn at random, and have the shares `seen`.
    """
    basis = Spectrum.planted(torch.from_numpy(pi), 0.0)
    phi = basis.phi.numpy() * (1 if seen is None else (pi / seen)[:, None])
    if seen is None:
        # Noise evens out the shares. Contrasts that kept a mean under them would pick up the graph's constant mode.
        phi -= counts @ phi / max(counts.sum(), 1)
    found = pairs.found + 1e-9
    values = phi.T @ pairs.excess @ phi / found[:, None, None]
    misfit = 4 / max(counts.sum() * delta**2, 1) + _MISFIT * pairs.lengths**2
    alike = (counts * (counts - 1.0)).sum() / 2
    return Moments(pairs.lengths, values, 2 * pairs.dispersion / found, misfit, alike / (alike + 2), basis)


def fit_spectrum(moments: Moments, prior: ThetaPrior, delta: float = 1.0) -> tuple[Spectrum, np.ndarray]:
    """K, and the posterior [k−1, θ] of its eigenvalues. As labels get fewer, K shrinks to a planted one."""
    rotation, rotated = _directions(moments, delta)
    moments = moments._replace(values=rotated / delta**2, noise=moments.noise / delta**4)
    curves = _log_likelihood(np.einsum("lii->il", moments.values), moments.noise, moments.misfit, moments.lengths)
    posterior = softmax(curves * moments.credit + prior.log_density, axis=-1)
    # The mean of two modes ±θ would be 0, which neither allows, so the likelier sign gets the greater say.
    positive = posterior[:, THETAS > 0].sum(-1, keepdims=True)
    sharpened = posterior * np.where(THETAS > 0, positive, 1 - positive) ** 3
    theta = sharpened @ THETAS / sharpened.sum(-1)

    directions = len(theta)
    mixing, information = _off_diagonal(moments, theta)
    identity = np.eye(directions)
    rest = np.where(identity, theta - theta.mean(), mixing)
    # James-Stein, with a margin, so that a planted K is nearly always found to be one. Unlike classes seldom mix
    # evenly, so the margin goes where walks alternate.
    variance = (1 / information).sum() * (1 + 3 / directions) * (1 - prior.unlike) + directions * _NEGLIGIBLE**2
    # A class that happens to have more labels than its share seems to have a larger θ.
    variance += (directions**2 - 1) * theta.mean() ** 2 * moments.misfit[0] / 4
    kept = max(0, 1 - variance / (np.square(rest).sum() + 1e-12))
    theta, turn = np.linalg.eigh(theta.mean() * identity + kept * rest)

    order = np.argsort(-abs(theta), kind="stable")
    phi = moments.basis.phi.numpy() @ rotation @ turn[:, order]
    return Spectrum(
        torch.from_numpy(theta[order].clip(-0.97, 0.97)), torch.from_numpy(phi), moments.basis.pi
    ), posterior


def _off_diagonal(moments: Moments, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """K's entries by one Gauss-Newton step, and their precision. (Kˡ)ᵢⱼ has the divided difference of θˡ as slope."""
    row = theta[:, None]
    slope = np.ones((len(theta), len(theta)))
    score = np.zeros_like(slope)
    information = np.full_like(slope, _MIXING**-2)
    for length in range(1, moments.lengths[-1] + 1):
        for place in np.flatnonzero(moments.lengths == length):
            variance = moments.noise[place] + abs(row * theta) ** length * moments.misfit[place]
            precision = 2 * moments.credit / variance
            score += slope * moments.values[place] * precision
            information += slope**2 * precision
        slope = slope * row + theta**length
    return score / information, information


def fit_delta(moments: Moments, prior: ThetaPrior, least: float, known: Spectrum | None = None) -> float:
    """δ, which scales the moments of every length alike, where θ scales each by another power."""
    if known is None:
        values = np.einsum("lii->il", _directions(moments, 0.5)[1])
    else:
        turn = ((moments.basis.phi.T * moments.basis.pi) @ known.phi).numpy()
        values = np.einsum("ai,lab,bi->il", turn, moments.values, turn)
    leading = np.argsort(-np.square(values[:, :2]).sum(1))[:8]
    values = values[leading]
    deltas = np.linspace(least, 1, 60)
    scale = deltas[:, None] ** 2
    if known is None:
        curves = _log_likelihood(values / scale[..., None], moments.noise / scale**2, moments.misfit, moments.lengths)
        evidence = np.logaddexp.reduce(curves + prior.log_density, axis=-1).sum(1) - values.size * np.log(scale[:, 0])
    else:
        powers = scale[..., None] * known.theta.numpy()[leading, None] ** moments.lengths
        variance = moments.noise + powers**2 * moments.misfit
        evidence = -0.5 * ((values - powers) ** 2 / variance + np.log(variance)).sum((1, 2))
    return float(softmax(evidence) @ deltas)


def _directions(moments: Moments, delta: float) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvectors that all lengths share, and the moments in that basis. Odd lengths tell θ from −θ."""
    signal = delta**2 * 0.5**moments.lengths
    weight = signal / (moments.noise + signal**2 * moments.misfit) * np.where(moments.lengths % 2, 1, 0.5)
    rotation = np.linalg.eigh(np.einsum("l,lij->ij", weight, moments.values))[1]
    return rotation, rotation.T @ moments.values @ rotation


def _log_likelihood(values: np.ndarray, noise: np.ndarray, misfit: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """[..., directions, θ], for `values` [..., directions, lengths] ~ N(θˡ, noise + misfit·θ²ˡ)."""
    powers = THETAS ** lengths[:, None]
    precision = 1 / (noise[..., None] + powers**2 * misfit[:, None])
    constant = (powers**2 * precision - np.log(precision)).sum(-2, keepdims=True)
    return values @ (powers * precision) - 0.5 * (values**2 @ precision + constant)

"""The paper's bounds, and which classes they speak of. All are theorems about trees."""

import math

import numpy as np
import torch
from torch import Tensor

from wmp_torch.blockmodel.spectrum import Spectrum

# Eigenvalues, or entries of a unit vector, that differ by less than this differ by rounding.
TOLERANCE = 1e-8


def regular_energy(snr: float) -> float:
    """E* of an infinite regular tree (Remark 8): 1/(SNR − 1), and ∞ at or below the threshold."""
    return 1 / (snr - 1) if snr > 1 else math.inf


def strong_recovery_snr(num_nodes: int) -> float:
    """The SNR above which the two-class bound is under 1/n (Remark 8)."""
    return 1 + 2 * math.log(num_nodes)


def concentration_bound(x: Tensor | float, two_sided: bool = False) -> Tensor:
    """The chance that a message strays xσ from its mean: to one side (Lemma 9), or to either (Lemma 15)."""
    return ((1 + two_sided) * torch.exp(-(_as_tensor(x).clamp(min=0) ** 2) / 2)).clamp(max=1)


def two_class_bound(energy: Tensor | float) -> Tensor:
    """min(½, exp(−1/(2E*))): the worst-class error of Algorithm 1 as t → ∞ (Theorem 6)."""
    return concentration_bound(_as_tensor(energy).rsqrt()).clamp(max=0.5)


def pairwise_bound(energy: Tensor | float, w: Tensor) -> Tensor:
    """exp(−R²/(2E*)): the chance that Algorithm 2 takes one set of classes for another (Theorems 13 and 17)."""
    return concentration_bound(separation(w) * _as_tensor(energy).rsqrt())


def two_class_floor(branching: float, theta: float, delta: float) -> float:
    """The worst-class error that no method beats from noisy labels at depth t → ∞ (Theorem 12).

    It is ½ where the theorem's conditions hold, and otherwise 0.
    """
    slack = 1 - branching * theta**2
    return 0.5 if slack > 0 and abs(delta) < 1 and math.log1p(4 * delta**2 / (1 - delta**2)) <= slack else 0.0


def many_class_floor(branching: float, theta: float, num_classes: int) -> tuple[float, float]:
    """Floors on the worst-class and the worst pairwise error, for small enough δ (Proposition 19); 0 if br·θ² ≥ 1."""
    if branching * theta**2 > 1 - TOLERANCE:
        return 0.0, 0.0
    return (1 - 1 / num_classes) / 2, 1 / (2 * num_classes)


def identifiable_sets(w: Tensor) -> list[list[int]]:
    """The classes grouped by equal entries of w [k], or equal rows of w [k, J] (Remarks 14 and 18)."""
    rows = _as_tensor(w).reshape(len(w), -1)
    scale = float(rows.abs().max()) if rows.numel() else 0.0
    first = (torch.cdist(rows, rows, p=math.inf) <= TOLERANCE * scale).int().argmax(1)
    return [(first == i).nonzero()[:, 0].tolist() for i in first.unique()]


def separation(w: Tensor) -> float:
    """R = min|wᵢ − wⱼ| / max|wᵢ − wⱼ| over the distinct values of w [k] (Theorem 17); 0 if there is only one."""
    values = _as_tensor(w).sort().values
    gaps = values.diff()
    gaps = gaps[gaps > TOLERANCE * values.abs().max()]
    return float(gaps.min() / gaps.sum()) if len(gaps) else 0.0


def leading_eigenvector(spectrum: Spectrum) -> Tensor:
    """The paper's w [k], of unit length. If θ is repeated, one that keeps the classes well apart."""
    space = spectrum.phi[:, (spectrum.theta - spectrum.theta[0]).abs() <= TOLERANCE]
    k = len(space)
    # Even spacing is the best there is; random vectors avoid the ties that its projection may have.
    targets = np.column_stack([np.arange(k), np.random.default_rng(0).normal(size=(k, 32))])
    candidates = space @ (space.T * spectrum.pi) @ torch.from_numpy(targets)
    candidates = candidates[:, candidates.norm(dim=0) > TOLERANCE]
    if not candidates.numel():
        return torch.zeros(k, dtype=torch.float64)
    best = max(candidates.T, key=lambda w: (len(identifiable_sets(w)), round(separation(w), 8)))
    return best / best.norm()


def _as_tensor(values: Tensor | float) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float64)

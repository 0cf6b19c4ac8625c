"""The eigenpairs of a class-to-class matrix: the directions along which evidence travels."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

# At |θ| = 1 an edge has no resistance, and the conductances grow without bound.
MAX_THETA = 0.99


@dataclass(frozen=True)
class Spectrum:
    """The k−1 non-constant eigenpairs of K, by falling |θ|, as float64 tensors on the CPU.

    Attributes:
        theta: [k−1] eigenvalues.
        phi: [k, k−1] right eigenvectors, orthonormal under `pi`.
        pi: [k] the classes' shares of arc ends. A class with no arcs has a zero row in `phi`, and
            leaves a direction with θ = 0 and a zero column.
    """

    theta: Tensor
    phi: Tensor
    pi: Tensor

    @classmethod
    def from_joint(cls, joint: Tensor) -> "Spectrum":
        """From the symmetric [k, k] counts or shares of arcs between classes."""
        counts = joint.detach().cpu().double().numpy()
        k = len(counts)
        theta, phi, pi = np.zeros(k - 1), np.zeros((k, k - 1)), counts.sum(1)
        live = np.flatnonzero(pi > 0)
        if len(live):
            counts, pi = counts / pi.sum(), pi / pi.sum()
            basis = _contrasts(pi[live])
            values, vectors = np.linalg.eigh(basis.T @ counts[np.ix_(live, live)] @ basis)
            order = np.argsort(-abs(values), kind="stable")
            theta[: len(order)] = values[order]
            phi[live, : len(order)] = basis @ vectors[:, order]
        return cls(torch.from_numpy(theta), torch.from_numpy(phi), torch.from_numpy(pi))

    @classmethod
    def planted(cls, pi: Tensor, theta: float) -> "Spectrum":
        """K = θI + (1−θ)1πᵀ, for positive shares `pi`."""
        pi = pi.detach().cpu().double()
        pi = pi / pi.sum()
        return cls(pi.new_full((len(pi) - 1,), theta), torch.from_numpy(_contrasts(pi.numpy())), pi)

    @property
    def transition(self) -> Tensor:
        """K [k, k]: the class of a neighbour, given one's own."""
        return (1 + (self.phi * self.theta) @ self.phi.T) * self.pi

    @property
    def limit(self) -> float:
        """The length of the longest row of `phi`, √(1/min π − 1): no belief about a class lies further out."""
        return float(self.phi.norm(dim=1).max())


def _contrasts(pi: np.ndarray) -> np.ndarray:
    """[k, k−1] functions of the class with mean 0 that are orthonormal under `pi`, by one reflection."""
    root = np.sqrt(pi)
    mirror = root + np.eye(len(pi))[0]
    return (np.eye(len(pi)) - np.outer(mirror, mirror) / mirror[0])[:, 1:] / root[:, None]

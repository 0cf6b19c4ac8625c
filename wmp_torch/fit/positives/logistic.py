"""Logistic regressions on the same rows, each under weights of its own, fitted side by side on the host.

The passes over the rows are torch's. NumPy's exponentials are slower, and the threads of its products hold up torch's.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_MOST_PASSES = 60
# Newton's method ends once a step would gain half this many nats.
_CONVERGED = 1e-3
_LEAST_LIKELIHOOD = 1e-300


class Expansion(NamedTuple):
    """Of each fit's loss about a point, to the second order."""

    losses: np.ndarray
    gradients: np.ndarray
    hessians: np.ndarray


class Prior(NamedTuple):
    """Independent and normal, with a `mean` [columns] and a `spread` [fits, columns]."""

    mean: np.ndarray
    spread: np.ndarray

    def among(self, columns: np.ndarray) -> "Prior":
        return Prior(self.mean[columns], self.spread[:, columns])


class Logistic(NamedTuple):
    """Points are [fits, columns].

    Attributes:
        columns: [columns, rows] float64, negated at the negatives. So a row's likelihood is the sigmoid of its product.
        weights: [fits, rows] float64.
    """

    columns: Tensor
    weights: Tensor

    def among(self, columns: np.ndarray) -> "Logistic":
        return Logistic(self.columns.index_select(0, torch.from_numpy(columns)), self.weights)

    def expand(self, points: np.ndarray, prior: Prior) -> Expansion:
        likelihood = (torch.from_numpy(points) @ self.columns).sigmoid_().clamp_(min=_LEAST_LIKELIHOOD)
        errors = torch.addcmul(self.weights, self.weights, likelihood, value=-1)
        gradients = -(errors @ self.columns.T).numpy()
        curvature = errors.mul_(likelihood)
        hessians = ((curvature[:, None] * self.columns) @ self.columns.T).numpy()
        losses = -likelihood.log_().mul_(self.weights).sum(1).numpy()

        offsets = points - prior.mean
        precision = prior.spread**-2
        return Expansion(
            losses + np.vecdot(offsets, offsets * precision) / 2,
            gradients + offsets * precision,
            hessians + np.eye(len(prior.mean)) * precision[:, None],
        )

    def posterior_modes(self, points: np.ndarray, prior: Prior) -> np.ndarray:
        """By Newton's method from `points`. A step that raises the loss is tried again at a third of its length."""
        here = self.expand(points, prior)
        steps = _newton_steps(here)
        for _ in range(_MOST_PASSES):
            is_moving = np.vecdot(here.gradients, steps) > _CONVERGED
            if not is_moving.any():
                break
            there = self.expand(points - steps, prior)
            is_too_long = is_moving & (there.losses > here.losses)
            if is_too_long.any():
                steps[is_too_long] /= 3
            else:
                points = points - steps
                here = there
                steps = _newton_steps(here)
        return points - steps


def _newton_steps(expansion: Expansion) -> np.ndarray:
    return np.linalg.solve(expansion.hessians, expansion.gradients[..., None])[..., 0]

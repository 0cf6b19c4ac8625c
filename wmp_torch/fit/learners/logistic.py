"""Multinomial logistic regression. Unlike least squares, it loses no class that lies between two others."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from wmp_torch.fit.columns.embedding import whitening_for

_MOST_EVALUATIONS = 80
# The fit ends when a step gains fewer nats than this.
_CONVERGED = 0.01
_LEAST_SPREAD = 0.01


class Logistic(NamedTuple):
    """Gives log-likelihoods: logits less the log shares of the labels that it was fitted on."""

    weights: Tensor
    biases: Tensor

    def __call__(self, columns: Tensor) -> Tensor:
        weights, biases = (part.to(columns, non_blocking=True) for part in self)
        return torch.addmm(biases, columns, weights)


def log_shares(labels: np.ndarray, k: int) -> np.ndarray:
    return np.log((np.bincount(labels, minlength=k) + 0.5) / (len(labels) + k / 2))


def fit_logistic(columns: np.ndarray, labels: np.ndarray, k: int) -> Logistic:
    """The mode under a standard normal prior, once the column that varies most has a spread of 1."""
    rows = torch.tensor(columns, dtype=torch.float64)
    spread = max([_LEAST_SPREAD, *rows.std(0, correction=0).tolist()])
    rows /= spread
    rows = torch.cat([rows, rows.new_ones(len(rows), 1)], dim=1)
    # In these coordinates the Hessian is near the identity, which saves most iterations.
    curvature = rows.T @ rows / (2 * k) + torch.eye(rows.shape[1])
    whitening = whitening_for(curvature)
    whitened = (rows @ whitening).T.contiguous()
    penalty = whitening.T @ whitening
    offset = torch.from_numpy(log_shares(labels, k))[:, None]
    one_hot = torch.eye(k, dtype=torch.float64)[:, labels]

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        point = torch.from_numpy(flat).view(k, -1)
        log_proba = torch.addmm(offset, point, whitened).log_softmax(0)
        pull = point @ penalty
        loss = (pull * point).sum() / 2 - (log_proba * one_hot).sum()
        return float(loss), torch.addmm(pull, log_proba.exp_().sub_(one_hot), whitened.T).numpy().ravel()

    # Truncated Newton calls no BLAS, whose threads would go on spinning and hold up torch's.
    options = {"maxfun": _MOST_EVALUATIONS, "ftol": _CONVERGED}
    found = minimize(loss_and_gradient, np.zeros(k * rows.shape[1]), jac=True, method="TNC", options=options)
    weights = (whitening @ torch.from_numpy(found.x).view(k, -1).T).float()
    return Logistic(weights[:-1] / spread, weights[-1])

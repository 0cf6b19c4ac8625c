"""What a node's degree, and the degrees around it, say about its class."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from wmp_torch.blockmodel import BlockModel
from wmp_torch.engine import neighbour_sum
from wmp_torch.fit.folds import Folds, is_large
from wmp_torch.fit.problem import Problem
from wmp_torch.graph import Graph

# The share of a trait's variance that lies between the classes.
_SHARES = np.array([0.003, 0.01, 0.03, 0.06, 0.12, 0.2, 0.3, 0.45, 0.6, 0.75])[:, None, None]
_OUTLIER = 3.0


class Degrees(NamedTuple):
    """A node's log-likelihoods in run r are its `traits` [n, t] times `slopes[r]` [t, k]. The last trait is 1."""

    traits: Tensor
    slopes: Tensor

    def of(self, rows: Tensor, runs: Tensor) -> Tensor:
        return (self.traits[rows, :, None] * self.slopes[runs]).sum(1)


def fit_degrees(problem: Problem, folds: Folds, around: bool) -> Degrees:
    """Gaussian classes, with means that shrink together by empirical Bayes. `around` adds the neighbours' degrees."""
    graph, (nodes, labels), (groups, k) = problem.graph, problem.trusted, folds.counts.shape
    traits = _whitened(problem, _traits(problem, around))
    known = traits[nodes].double()
    sums = known.new_zeros(groups * k, 2 * known.shape[1])
    sums.index_put_((folds.label_group * k + labels,), torch.cat([known, known**2], dim=1), accumulate=True)
    by_run = (folds.shown.T @ graph.total(sums).cpu().numpy().reshape(groups, -1)).reshape(folds.runs, k, 2, -1)
    first, second, count = by_run[:, :, 0], by_run[:, :, 1].sum(1), (folds.shown.T @ folds.counts)[..., None]

    # Labelled nodes need not be typical ones, so classes are measured from the labels' own mean.
    total = count.sum(1)
    centre = first.sum(1) / np.maximum(total, 1)
    first, second = first - count * centre[:, None], second - total * centre**2
    spread = 1 - _SHARES[..., None] + count * _SHARES[..., None]
    unexplained = second - (_SHARES[..., None] * first**2 / spread).sum(2)
    cost = unexplained / (1 - _SHARES) + (total - k) * np.log1p(-_SHARES) + np.log(spread).sum(2)
    # Traits further from the node are less likely to matter.
    share = (softmax(-cost / 2 - 2 * np.arange(traits.shape[1]) * _SHARES, axis=0) * _SHARES).sum(0)[:, None]
    mean = share * first / (1 - share + count * share)
    slope = mean / (1 - share) / (1 + share / (1 - share + total[:, None] / k * share))
    slopes = np.concatenate([slope, -(slope * (mean / 2 + centre[:, None])).sum(2, keepdims=True)], axis=2)
    traits = torch.cat([traits, traits.new_ones(len(traits), 1)], dim=1)
    return Degrees(traits, torch.from_numpy(slopes).mT.to(traits))


def given_degrees(graph: Graph, model: BlockModel, runs: int) -> Degrees:
    degree = graph.degree.float()
    traits = torch.stack([degree, torch.ones_like(degree)], dim=1)
    return Degrees(traits, poisson_slopes(graph, model).to(degree).expand(runs, -1, -1))


def poisson_slopes(graph: Graph, model: BlockModel) -> Tensor:
    """[2, k], the log-likelihood of a degree as slope and intercept, with the model scaled to this graph's density."""
    scale = graph.all_arcs / graph.all_nodes / max(float(model.mean_degrees @ model.shares), 1e-30)
    rate = model.mean_degrees * scale
    slopes = torch.stack([rate.clamp(min=1e-12).log(), -rate])
    # What is equal for all classes must be exactly 0, or it would swamp faint evidence.
    return (slopes - slopes.amax(1, keepdim=True)).round(decimals=12)


def _traits(problem: Problem, around: bool) -> Tensor:
    graph = problem.graph
    degree = graph.degree.float()[:, None]
    own = degree.log1p()
    if not around:
        return own
    inverse = degree.clamp(min=1).reciprocal_()
    near = neighbour_sum(graph, torch.cat([own, inverse], dim=1), problem.backend, weighted=False) * inverse
    if is_large(graph):
        return torch.cat([own, near], dim=1)
    far = neighbour_sum(graph, near[:, :1], problem.backend, weighted=False) * inverse
    return torch.cat([own, near[:, :1], far, near[:, 1:]], dim=1)


def _whitened(problem: Problem, traits: Tensor) -> Tensor:
    """Each trait less what the earlier ones explain, in units of its spread."""
    graph, exact = problem.graph, traits.double()
    powers = graph.total(torch.cat([exact.T @ exact, exact.sum(0, keepdim=True)])).cpu().numpy() / graph.all_nodes
    covariance = powers[:-1] - np.outer(powers[-1], powers[-1])
    whiten = np.linalg.inv(np.linalg.cholesky(covariance + np.diag(0.02 * covariance.diagonal() + 0.002))).T
    matrix = torch.from_numpy(np.vstack([whiten, -powers[-1] @ whiten])).to(traits)
    return torch.addmm(matrix[-1], traits, matrix[:-1]).clamp_(-_OUTLIER, _OUTLIER)

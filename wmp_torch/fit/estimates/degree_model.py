"""What a node's degree, and the degrees around it, say about its class."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from wmp_torch.blockmodel import BlockModel
from wmp_torch.engine import neighbour_sum
from wmp_torch.fit.estimates.selection import compare
from wmp_torch.fit.folds import Folds, owned
from wmp_torch.fit.plan import HELD_LABELS
from wmp_torch.fit.problem import Problem
from wmp_torch.graph import Graph

# The share ρ of a trait's variance that lies between the classes.
_BETWEEN = np.array([0.003, 0.01, 0.03, 0.06, 0.12, 0.2, 0.3, 0.45, 0.6, 0.75])[:, None, None]
# Traits are held to this many standard deviations.
_OUTLIER = 3.0


class DegreeModel(NamedTuple):
    """The log-likelihoods in run r are `slopes[r]` [k, t] times `traits` [t, n]. The last trait is 1."""

    traits: Tensor
    slopes: Tensor


def fit_degree_model(problem: Problem, folds: Folds, around: bool) -> DegreeModel | None:
    """Each whitened trait is N(μ_c, 1 − ρ) in class c, with μ_c ~ N(0, ρ), and ρ by empirical Bayes.

    So μ̂_c = ρ Σx / (1 − ρ + n_c ρ). `around` adds the neighbours' degrees. As far as labels were chosen by degree,
    the classes' degrees say only how they were chosen, and are not used.
    """
    graph, (nodes, labels), (groups, k) = problem.graph, problem.trusted, folds.counts.shape
    if problem.model is not None:
        return _poisson(graph, problem.model, folds.runs) if np.ptp(problem.model.mean_degrees.numpy()) > 1e-9 else None
    traits, probes = _traits(problem, around), folds.probes
    sample = probes.gather(graph, traits[:, probes.rows])
    labelled = graph.gather(traits[:, owned(graph, folds.sample.nodes[:HELD_LABELS])[0]].T).cpu().numpy().T
    typical = 1 - compare(labelled[0, labelled[0] > 0], sample[0, probes.witnesses]).chance
    traits = _whitened(traits, np.hstack([labelled, sample[:, probes.witnesses]]))

    known = traits[:-1, nodes].T.double()
    sums = known.new_zeros(groups * k, 2 * known.shape[1])
    sums.index_put_((folds.label_fold * k + labels,), torch.cat([known, known**2], dim=1), accumulate=True)
    by_run = (folds.shown.T @ graph.total(sums).cpu().numpy().reshape(groups, -1)).reshape(folds.runs, k, 2, -1)
    first, second, count = by_run[:, :, 0], by_run[:, :, 1].sum(1), (folds.shown.T @ folds.counts)[..., None]
    total = count.sum(1)
    centre = first.sum(1) / np.maximum(total, 1)
    first, second = first - count * centre[:, None], second - total * centre**2

    # Twice the negative log-evidence of each ρ. Traits further from the node are less likely to matter.
    spread = 1 - _BETWEEN[..., None] + count * _BETWEEN[..., None]
    unexplained = second - (_BETWEEN[..., None] * first**2 / spread).sum(2)
    cost = unexplained / (1 - _BETWEEN) + (total - k) * np.log1p(-_BETWEEN) + np.log(spread).sum(2)
    between = (softmax(-cost / 2 - (3 + 2 * np.arange(known.shape[1])) * _BETWEEN, axis=0) * _BETWEEN).sum(0)[:, None]
    mean = between * first / (1 - between + count * between)
    # Linear discriminants, widened by what is unknown about the means.
    slope = typical * mean / (1 - between) / (1 + between / (1 - between + total[:, None] / k * between))
    slopes = np.concatenate([slope, -(slope * (mean / 2 + centre[:, None])).sum(2, keepdims=True)], axis=2)
    return DegreeModel(traits, torch.from_numpy(slopes.round(9)).to(traits, non_blocking=True))


def _poisson(graph: Graph, model: BlockModel, runs: int) -> DegreeModel:
    """The log-likelihood d·log r − r, with the model's rates r scaled to the density of the nodes that have edges."""
    # A node without edges is left to its own evidence.
    traits, rates = torch.stack([graph.strength, graph.strength.clamp(max=1)]), model.mean_degrees
    ends, linked = graph.total(traits.sum(1, dtype=torch.float64)).tolist()
    rates = rates * ends / max(linked, 1) * float(model.shares @ -(-rates).expm1() / (model.shares @ rates + 1e-30))
    slopes = torch.stack([rates.clamp(min=1e-12).log(), -rates], dim=1)
    return DegreeModel(
        traits, (slopes - slopes.amax(0)).round(decimals=12).to(traits, non_blocking=True).expand(runs, -1, -1)
    )


def _traits(problem: Problem, around: bool) -> Tensor:
    """[t, n]: log(1 + d); `around` adds the neighbours' means of that and of 1/d."""
    degree = problem.graph.strength
    own = degree.log1p()
    if not around:
        return own[None]
    inverse = degree.clamp(min=1).reciprocal_()
    near = neighbour_sum(problem.graph, torch.stack([own, inverse], dim=1), problem.backend).T * inverse
    return torch.cat([own[None], near])


def _whitened(traits: Tensor, sample: np.ndarray) -> Tensor:
    """Each trait less what the earlier ones explain in `sample`, in units of its spread there; then a row of ones."""
    sample = sample if sample.size else np.zeros((len(sample), 1))
    mean, covariance = sample.mean(1), np.atleast_2d(np.cov(sample, bias=True))
    whiten = np.linalg.inv(np.linalg.cholesky(covariance + np.diag(0.02 * covariance.diagonal() + 0.002)))
    matrix = np.vstack([np.c_[whiten, -whiten @ mean], np.eye(len(mean) + 1)[-1]])
    affine = torch.from_numpy(matrix).to(traits, non_blocking=True)
    return torch.addmm(affine[:, -1:], affine[:, :-1], traits).clamp_(-_OUTLIER, _OUTLIER)

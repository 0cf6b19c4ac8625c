"""Noisy labels and class probabilities, as likelihoods of a strength that is fitted unless it was given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.engine import Evidence
from wmp_torch.fit.folds import FEW_HELD_OUT, Folds, guessed_nodes, is_large, sample_rows, uniform
from wmp_torch.fit.moments import Moments, fit_delta, moments_of
from wmp_torch.fit.problem import Labelled, Problem
from wmp_torch.fit.strength import LEAST_DELTA, MOST_DELTA, Beside, delta_from_labels, power_from_labels
from wmp_torch.fit.walks import Walks, count_walks

# Walks are made long enough for guesses this weak.
_WEAK_DELTA = 0.2
# No guess rules a class out: it may be overruled.
_FLOOR = 1e-3
_SAMPLED_SCORES = 30_000


@dataclass(frozen=True)
class Guesses:
    """
    Attributes:
        nodes: [count], the rows whose guess counts.
        index: [n], each node's row of `log_likelihood`, whose last row is zeros.
        log_likelihood: [table, k].
        shares, pi: [k], the classes' shares of the nodes and of the arc ends.
        delta: the strength of each node's likeliest class, as a noisy label.
        walks, count: the walks between those labels, and the number of labels.
    """

    nodes: Tensor
    index: Tensor
    log_likelihood: Tensor
    shares: np.ndarray
    pi: np.ndarray
    delta: float
    walks: Walks
    count: int

    def moments(self) -> Moments:
        return _moments(self.walks, self.pi, self.count, self.delta)

    def evidence(self, problem: Problem, folds: Folds, spectra: Sequence[Spectrum]) -> Evidence:
        assert problem.guesses is not None and folds.guess_group is not None
        table, rows, group = self.log_likelihood, self.index[self.nodes], folds.guess_group[self.nodes]
        beliefs = (table + spectra[-1].pi.clamp(min=1e-30).log().to(table)).softmax(1)
        shown = folds.guesses_shown
        if problem.guesses.ndim == 2:
            return Evidence.from_guesses(problem.graph, spectra, self.nodes, beliefs[rows], None, shown[group])
        beliefs, shown = beliefs.repeat(len(shown), 1), shown.repeat_interleave(len(table), dim=0)
        return Evidence.from_guesses(problem.graph, spectra, self.nodes, beliefs, group * len(table) + rows, shown)


def read_guesses(problem: Problem, folds: Folds) -> Guesses:
    assert problem.guesses is not None
    graph, guesses, k, nodes = problem.graph, problem.guesses, problem.num_classes, guessed_nodes(problem)
    soft, degree = guesses.ndim == 2, graph.degree[nodes]
    labels = guesses[nodes].argmax(1) if soft else guesses[nodes]
    tallies = degree.new_zeros(k, 2).index_add_(0, labels, torch.stack([torch.ones_like(degree), degree], dim=1))
    seen = graph.total(tallies).cpu().numpy().T + 1 / k
    count, seen = round(seen[0].sum()) - 1, seen / seen.sum(1, keepdims=True)
    groups = 2 if is_large(graph) else 4
    walks = count_walks(
        problem, nodes, labels, (uniform(graph, nodes, problem.seed) * groups).long(), groups, count * _WEAK_DELTA**2
    )

    validation, trusted = _beside(problem, problem.validation), _beside(problem, problem.trusted)

    index = torch.full((graph.num_nodes,), len(nodes) if soft else k, device=graph.device)
    index[nodes] = torch.arange(len(nodes), device=graph.device) if soft else labels
    if soft:
        delta = _delta_from_walks(problem, walks, seen, count)
        table, shares = _from_probabilities(problem, nodes, degree, validation, trusted)
    else:
        if problem.delta is not None:
            delta = problem.delta
        elif len(validation.labels) + len(trusted.labels) < FEW_HELD_OUT:
            delta = _delta_from_walks(problem, walks, seen, count)
        else:
            delta = delta_from_labels(validation, trusted, k)
        table, shares = _from_labels(problem, folds, seen, delta)
    return Guesses(nodes, index, torch.cat([table, table.new_zeros(1, k)]), shares[0], shares[1], delta, walks, count)


def _from_probabilities(
    problem: Problem, nodes: Tensor, degree: Tensor, validation: Beside, trusted: Beside
) -> tuple[Tensor, np.ndarray]:
    """Log-likelihoods [count, k], and [2, k] the classes' shares of nodes and of arc ends."""
    assert problem.guesses is not None
    beliefs, kept = problem.guesses[nodes], min(problem.delta or 1, 1 - _FLOOR)
    sums = torch.stack([beliefs.sum(0), (beliefs * degree[:, None]).sum(0)]).double()
    shares = problem.graph.total(sums).cpu().numpy() + 1 / problem.num_classes
    shares /= shares.sum(1, keepdims=True)
    table = beliefs.mul_(torch.from_numpy(kept / shares[0]).to(beliefs)).add_(1 - kept).log_()

    def as_likelihood(beside: Beside) -> Beside:
        return beside._replace(guesses=np.log(beside.guesses * kept / shares[0] + 1 - kept))

    if problem.delta is None:
        table *= power_from_labels(as_likelihood(validation), as_likelihood(trusted), shares[0])
    return table, shares


def _from_labels(problem: Problem, folds: Folds, seen: np.ndarray, delta: float) -> tuple[Tensor, np.ndarray]:
    """Log-likelihoods [k, k], and [2, k] the classes' shares of nodes and of arc ends.

    The paper's noise is uniform, and a classifier's favours the large classes. The trusted labels tell which this is.
    """
    options = np.array([_without_noise(seen, delta), seen])
    uniform = 1.0 if problem.delta else softmax(np.log(options[:, 0]) @ folds.counts.sum(0) + [3, 0])[0]
    noise = uniform / problem.num_classes + (1 - uniform) * seen[0]
    table = np.diag(np.log1p(delta / (1 - min(delta, MOST_DELTA)) / noise.clip(min=_FLOOR)))
    return torch.from_numpy(table).float().to(problem.graph.device), uniform * options[0] + (1 - uniform) * seen


def _delta_from_walks(problem: Problem, walks: Walks, seen: np.ndarray, count: int) -> float:
    known, delta = None if problem.model is None else problem.model.spectrum, 1.0
    # Uniform noise gives every class a share of (1−δ)/k at least.
    rarest = seen[0].min() + 3 * (seen[0].min() / max(count, 1)) ** 0.5
    least = float(np.clip(1 - problem.num_classes * rarest, LEAST_DELTA, MOST_DELTA))
    # The classes' true shares depend on δ, and δ a little on them.
    for _ in range(3):
        pi = _without_noise(seen[1], delta) if known is None else known.pi.numpy().clip(min=1e-9)
        delta = fit_delta(_moments(walks, pi, count, delta), walks.lean, least, known)
    return delta


def _moments(walks: Walks, pi: np.ndarray, count: int, delta: float) -> Moments:
    return moments_of(walks, np.ones((walks.expected.shape[1], 1), bool), pi, np.array([count]), delta)


def _without_noise(seen: np.ndarray, delta: float) -> np.ndarray:
    """The classes' shares [..., k], from those of their noisy labels."""
    shares = np.maximum((seen - (1 - delta) / seen.shape[-1]) / delta, seen / 10)
    return shares / shares.sum(-1, keepdims=True)


def _beside(problem: Problem, labelled: Labelled) -> Beside:
    assert problem.guesses is not None
    chosen = sample_rows(problem, labelled.nodes, _SAMPLED_SCORES // problem.num_classes)
    parts = problem.guesses[labelled.nodes[chosen]], labelled.labels[chosen]
    guesses, labels = (problem.graph.gather(part).cpu().numpy() for part in parts)
    present = guesses >= 0 if guesses.ndim == 1 else guesses.any(1)
    return Beside(guesses[present], labels[present])

"""Noisy labels and class probabilities, as likelihoods of a strength that is fitted unless it was given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.engine import Evidence
from wmp_torch.fit.estimates.delta import LEAST_DELTA, MOST_DELTA, Checked, delta_from_labels, power_from_labels
from wmp_torch.fit.estimates.pairs import Pairs, count_pairs
from wmp_torch.fit.estimates.transition import Moments, fit_delta, moments_of, theta_prior
from wmp_torch.fit.folds import Folds, sample_rows, uniform
from wmp_torch.fit.plan import FEW_HELD_OUT, Plan
from wmp_torch.fit.problem import Labelled, Problem

# Walks are made long enough for guesses this weak.
_WEAK_DELTA = 0.1
# No guess rules a class out: it may be overruled.
_FLOOR = 1e-3
_SAMPLED_SCORES = 30_000
# Guesses that leave their commonest class this much less often than the labels do are all alike, and say nothing.
_ALL_ALIKE = 0.02
# A model that is right on the trusted labels this much more often than it claims elsewhere has memorised them.
_OVERFIT = 0.12


@dataclass(frozen=True)
class Guesses:
    """
    Attributes:
        index: [n], each node's row of `log_likelihood`, whose last row is zeros.
        log_likelihood: [table, k].
        shares, pi: [k], the classes' shares of the nodes and of the arc ends.
        delta: the strength of each node's likeliest class, as a noisy label.
        counts, pairs: [k] those labels, and their pairs where anything is fitted from them.
        overfitted: from 0 to 1, how plainly they were trained on the trusted labels, if nothing else can judge them.
    """

    index: Tensor
    log_likelihood: Tensor
    shares: np.ndarray
    pi: np.ndarray
    delta: float
    counts: np.ndarray
    pairs: Pairs | None
    overfitted: float

    def moments(self) -> Moments:
        assert self.pairs is not None
        return _moments(self.pairs, self.pi, self.counts, self.delta)

    def evidence(self, problem: Problem, folds: Folds, spectra: Sequence[Spectrum]) -> Evidence:
        assert problem.guesses is not None and folds.guess_fold is not None
        nodes, table, shown = problem.guessed.nodes, self.log_likelihood, folds.guesses_shown
        rows, fold = self.index[nodes], folds.guess_fold[nodes]
        beliefs = (table + spectra[-1].pi.clamp(min=1e-30).log().to(table)).softmax(1)
        if problem.guesses.ndim == 2:
            return Evidence.from_guesses(problem.graph, spectra, nodes, beliefs[rows], None, shown[fold])
        beliefs, shown = beliefs.repeat(len(shown), 1), shown.repeat_interleave(len(table), dim=0)
        return Evidence.from_guesses(problem.graph, spectra, nodes, beliefs, fold * len(table) + rows, shown)


def read_guesses(problem: Problem, plan: Plan, folds: Folds) -> Guesses:
    assert problem.guesses is not None
    graph, k, (nodes, labels), soft = problem.graph, problem.num_classes, problem.guessed, problem.guesses.ndim == 2
    degree = graph.strength[nodes].double()
    tallies = degree.new_zeros(k, 2).index_put_((labels,), torch.stack([degree**0, degree], dim=1), accumulate=True)
    counts, ends = graph.total(tallies).cpu().numpy().T
    seen = np.stack([(part + 1 / k) / (part.sum() + 1) for part in (counts, ends)])
    # Where nothing else is fitted, the guesses beside labels are not looked at.
    validation, trusted = (_checked(problem, part, plan.calibrated) for part in (problem.validation, problem.trusted))
    from_walks = soft or (problem.delta is None and len(validation.labels) + len(trusted.labels) < FEW_HELD_OUT)

    pairs, delta = None, problem.delta or 1.0
    if problem.model is None or (from_walks and (plan.calibrated or not soft)):
        groups, length = plan.between(2, 4), plan.walk_length(counts.sum() * _WEAK_DELTA**2)
        group = (uniform(graph, nodes, problem.seed) * groups).long()
        pairs = count_pairs(problem, folds.probes, problem.guessed, group, groups, range(1, length + 1))
    if from_walks and pairs is not None:
        delta = _delta_from_walks(problem, pairs, seen, counts)
    elif not soft and problem.delta is None:
        delta = delta_from_labels(validation, trusted, k)

    index = torch.full((graph.num_nodes,), len(nodes) if soft else k, device=graph.device)
    index[nodes] = torch.arange(len(nodes), device=graph.device) if soft else labels
    if soft:
        table, shares = _from_probabilities(problem, plan, degree, validation, trusted)
    else:
        if problem.delta is None:
            labelled = folds.counts.sum(0)
            elsewhere = (labelled.sum() - labelled[counts.argmax()] + 1e-9) / (labelled.sum() + 2)
            delta = max(delta * min(1, (1 - seen[0].max()) / (_ALL_ALIKE * elsewhere)), LEAST_DELTA)
        table, shares = _from_labels(problem, folds, seen, delta)
    overfitted = 0.0
    if soft and problem.delta is None and len(trusted.labels) and not len(validation.labels):
        stated = float(graph.total(problem.guesses.amax(1)[nodes].sum(dtype=torch.float64))) / max(counts.sum(), 1)
        overfitted = float(np.clip(((trusted.guesses.argmax(1) == trusted.labels).mean() - stated) / _OVERFIT, 0, 1))
    table = torch.cat([table, table.new_zeros(1, k)])
    return Guesses(index, table, shares[0], shares[1], delta, counts, pairs, overfitted)


def _from_probabilities(
    problem: Problem, plan: Plan, degree: Tensor, validation: Checked, trusted: Checked
) -> tuple[Tensor, np.ndarray]:
    """Log-likelihoods β·log(δq/shares + 1 − δ) [count, k], and [2, k] the classes' shares of nodes and of arc ends."""
    assert problem.guesses is not None
    beliefs, kept = problem.guesses[problem.guessed.nodes], min(problem.delta or 1, 1 - _FLOOR)
    sums = torch.stack([beliefs.sum(0, dtype=torch.float64), (beliefs * degree[:, None]).sum(0)])
    shares = problem.graph.total(sums).cpu().numpy() + 1 / problem.num_classes
    shares /= shares.sum(1, keepdims=True)
    if problem.model is not None and not plan.calibrated:
        shares[0] = problem.model.shares.numpy().clip(min=1e-9)
    table = beliefs.mul_(torch.from_numpy(kept / shares[0]).to(beliefs, non_blocking=True)).add_(1 - kept).log_()

    def as_likelihood(checked: Checked) -> Checked:
        return checked._replace(guesses=np.log(checked.guesses * kept / shares[0] + 1 - kept))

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
    return torch.from_numpy(table).float().to(problem.graph.device, non_blocking=True), uniform * options[0] + (
        1 - uniform
    ) * seen


def _delta_from_walks(problem: Problem, pairs: Pairs, seen: np.ndarray, counts: np.ndarray) -> float:
    known, delta, k = None if problem.model is None else problem.model.spectrum, 1.0, problem.num_classes
    # Uniform noise gives every class a share of (1−δ)/k at least.
    rarest = seen[0].min() + 3 * (seen[0].min() / max(counts.sum(), 1)) ** 0.5
    least = float(np.clip(1 - k * rarest, LEAST_DELTA, MOST_DELTA))
    # The classes' true shares depend on δ, and δ a little on them.
    for _ in range(3):
        pi = _without_noise(seen[1], delta) if known is None else known.pi.numpy().clip(min=1e-9)
        delta = fit_delta(_moments(pairs, pi, counts, delta), theta_prior(pairs, 0, k), least, known)
    return delta


def _moments(pairs: Pairs, pi: np.ndarray, counts: np.ndarray, delta: float) -> Moments:
    return moments_of(pairs, np.ones((pairs.found.shape[1], 1), bool), pi, counts[None], delta)


def _without_noise(seen: np.ndarray, delta: float) -> np.ndarray:
    """The classes' shares [..., k], from those of their noisy labels."""
    shares = np.maximum((seen - (1 - delta) / seen.shape[-1]) / delta, seen / 10)
    return shares / shares.sum(-1, keepdims=True)


def _checked(problem: Problem, labelled: Labelled, wanted: bool) -> Checked:
    assert problem.guesses is not None
    chosen = sample_rows(problem, labelled.nodes, _SAMPLED_SCORES // problem.num_classes * wanted)
    parts = problem.guesses[labelled.nodes[chosen]], labelled.labels[chosen]
    guesses, labels = (problem.graph.gather(part).cpu().numpy() for part in parts)
    present = guesses >= 0 if guesses.ndim == 1 else guesses.any(1)
    return Checked(guesses[present], labels[present])

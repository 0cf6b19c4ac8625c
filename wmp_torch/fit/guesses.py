"""Noisy labels and class probabilities, as likelihoods of a strength that is fitted unless it was given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.engine import Evidence
from wmp_torch.fit.estimates.delta import LEAST_DELTA, MOST_DELTA, Checked, delta_from_labels, power_from_labels
from wmp_torch.fit.estimates.pairs import Pairs, count_pairs, walk_length
from wmp_torch.fit.estimates.transition import fit_delta, moments_of, theta_prior
from wmp_torch.fit.metrics import share_error
from wmp_torch.fit.plan import Plan
from wmp_torch.fit.problem import NO_LABELS, Labelled, Problem
from wmp_torch.fit.workspace import Request, Workspace

# Walks are made long enough for guesses this weak.
_WEAK_DELTA = 0.1
# No guess rules a class out: it may be overruled.
_FLOOR = 1e-3
_SAMPLED_SCORES = 30_000
# Fewer labels than this cannot tell δ.
_FEW_LABELS = 30
# Guesses that leave their commonest class this much less often than the labels do are all alike, and say nothing.
_ALL_ALIKE = 0.02
# A network that was trained on labels gets more than this share of them right.
_MEMORISED = 0.95
_CLEAR_ERRORS = 3


class Noise(NamedTuple):
    """How the guesses go with the classes.

    Attributes:
        delta: the strength of each node's likeliest class, as a noisy label.
        shares, pi: [k], the classes' shares of the nodes and of the arc ends.
        by_class: [k, k], the log-likelihoods of noisy labels. None for probabilities.
        kept, power: δ and β in the log-likelihoods β·log(δq/shares + 1 − δ) of probabilities q.
    """

    delta: float
    shares: np.ndarray
    pi: np.ndarray
    by_class: np.ndarray | None
    kept: float = 1.0
    power: float = 1.0


class Study(NamedTuple):
    """What only a fit needs to know of the guesses.

    Attributes:
        counts, pairs: [k] their likeliest classes, and the pairs of those where anything is fitted from them.
        facts: for the learned prior.
        may_know_labels: whether they suit the trusted labels so well that their model may have been trained on those.
    """

    counts: np.ndarray = NO_LABELS.labels
    pairs: Pairs | None = None
    facts: Sequence[float] = ()
    may_know_labels: bool = False


@dataclass(frozen=True)
class Guesses:
    """
    Attributes:
        nodes: the rows whose guess counts.
        index: [n], each node's row of `log_likelihood`, whose last row is zeros.
        log_likelihood: [table, k], with a row for each of `nodes` if the guesses are `soft`, and else for each class.
    """

    nodes: Tensor
    index: Tensor
    log_likelihood: Tensor
    noise: Noise
    study: Study

    @property
    def soft(self) -> bool:
        return self.noise.by_class is None

    def beliefs(self, shares: Tensor) -> Tensor:
        """[table, k], the probabilities that each guess leaves, from these prior `shares`."""
        return (self.log_likelihood + shares.clamp(min=1e-30).log().to(self.log_likelihood)).softmax(1)

    def evidence(self, work: Workspace, spectra: Sequence[Spectrum], fold: Tensor, shown: Tensor) -> Evidence:
        """For runs that see the folds `shown` [folds, runs]. `fold` [n] is each node's."""
        rows = self.index[self.nodes]
        fold = fold[self.nodes].long()
        beliefs = self.beliefs(spectra[-1].pi)
        if self.soft:
            return Evidence.from_guesses(work.graph, spectra, self.nodes, beliefs[rows], None, shown[fold])
        rows = fold * len(beliefs) + rows
        by_row = shown.repeat_interleave(len(beliefs), dim=0)
        return Evidence.from_guesses(work.graph, spectra, self.nodes, beliefs.repeat(len(shown), 1), rows, by_row)


def guessed_nodes(guesses: Tensor, labelled: Tensor) -> Tensor:
    """The rows whose guess counts. One beside a trusted label may have been trained on it."""
    said = guesses.any(1) if guesses.ndim == 2 else guesses >= 0
    return said.index_fill_(0, labelled, False).nonzero()[:, 0]


def read_guesses(problem: Problem, work: Workspace, plan: Plan, nodes: Tensor) -> Guesses:
    assert problem.guesses is not None
    given = problem.guesses[nodes]
    study = Study()
    if not work.learned.is_final:
        fitted, study = _fit_noise(problem, work, plan, nodes, given)
        work.learned.keep("noise of guesses", fitted)
    noise: Noise = work.learned["noise of guesses"]
    if noise.by_class is None:
        table = given.mul_(work.tensor(noise.kept / noise.shares, given.dtype)).add_(1 - noise.kept)
        table.log_().mul_(noise.power)
    else:
        table = work.tensor(noise.by_class, torch.float32)
    index = torch.full((work.graph.num_nodes,), len(table), device=nodes.device)
    index[nodes] = torch.arange(len(nodes), device=nodes.device) if noise.by_class is None else given
    return Guesses(nodes, index, torch.cat([table, table.new_zeros(1, problem.num_classes)]), noise, study)


def _fit_noise(problem: Problem, work: Workspace, plan: Plan, nodes: Tensor, given: Tensor) -> tuple[Noise, Study]:
    k = problem.num_classes
    soft = given.ndim == 2
    labels = given.argmax(1) if soft else given
    degree = work.graph.strength[nodes].double()
    tallies = degree.new_zeros(k, 2).index_put_((labels,), torch.stack([degree**0, degree], dim=1), accumulate=True)
    counts, ends = work.host_total(tallies).T
    seen = np.stack([(part + 1 / k) / (part.sum() + 1) for part in (counts, ends)])

    # Where nothing else is fitted, the guesses beside labels are not looked at.
    validation = _checked(problem, work, plan.held if plan.size.validation_labels else NO_LABELS)
    trusted = _checked(problem, work, plan.labels if problem.is_calibrated else NO_LABELS)
    from_walks = soft or (problem.delta is None and len(validation.labels) + len(trusted.labels) < _FEW_LABELS)
    pairs = None
    if problem.model is None or (from_walks and (problem.is_calibrated or not soft)):
        groups = plan.size.between(2, 4)
        lengths = range(1, walk_length(plan.size, counts.sum() * _WEAK_DELTA**2) + 1)
        pairs = count_pairs(work, plan, nodes, labels, work.draw(nodes) % groups, groups, lengths)
    delta = problem.delta or 1.0
    if from_walks and pairs is not None:
        delta = _delta_from_walks(problem, pairs, seen, counts)
    elif not soft and problem.delta is None:
        delta = delta_from_labels(validation, trusted, k)

    if soft:
        stated = float(work.host_total(given.amax(1).sum(dtype=torch.float64))) / max(counts.sum(), 1)
        noise = _from_probabilities(problem, work, given, degree, validation, trusted, delta)
    else:
        delta = delta if problem.delta else _unless_all_alike(delta, seen[0], plan.counts)
        stated = delta + (1 - delta) / k
        noise = _from_labels(problem, plan, seen, delta)
    facts = [soft, problem.delta is not None, delta, stated, np.log(noise.power), counts.sum() / plan.size.nodes]
    facts += [trusted.accuracy, validation.accuracy, seen[0].max()]
    # A model that is right on the trusted labels more often than it claims elsewhere may have memorised them.
    facts += [np.tanh(5 * (part.accuracy - stated)) * bool(len(part.labels)) for part in (trusted, validation)]
    may_know_labels = _too_good(trusted, stated if soft or problem.delta else None)
    return noise, Study(counts, pairs, facts, may_know_labels)


def _too_good(trusted: Checked, stated: float | None) -> bool:
    """Whether the guesses beside labels are nearly all right, or clearly more often than is `stated` elsewhere."""
    error = share_error(trusted.accuracy, len(trusted.labels))
    return trusted.accuracy > min(_MEMORISED, 1 if stated is None else stated + _CLEAR_ERRORS * error)


def _from_probabilities(
    problem: Problem,
    work: Workspace,
    beliefs: Tensor,
    degree: Tensor,
    validation: Checked,
    trusted: Checked,
    delta: float,
) -> Noise:
    kept = min(problem.delta or 1, 1 - _FLOOR)
    sums = torch.stack([beliefs.sum(0, dtype=torch.float64), (beliefs * degree[:, None]).sum(0)])
    shares = work.host_total(sums) + 1 / problem.num_classes
    shares /= shares.sum(1, keepdims=True)
    if problem.model is not None and not problem.is_calibrated:
        shares[0] = problem.model.shares.numpy().clip(min=1e-9)

    def as_likelihood(checked: Checked) -> Checked:
        return checked._replace(guesses=np.log(checked.guesses * kept / shares[0] + 1 - kept))

    power = 1.0 if problem.delta else power_from_labels(as_likelihood(validation), as_likelihood(trusted), shares[0])
    return Noise(delta, shares[0], shares[1], by_class=None, kept=kept, power=power)


def _from_labels(problem: Problem, plan: Plan, seen: np.ndarray, delta: float) -> Noise:
    """The paper's noise is uniform, and a classifier's favours the large classes. The labels tell which this is."""
    options = np.array([_without_noise(seen, delta), seen])
    uniform = 1.0 if problem.delta else softmax(np.log(options[:, 0]) @ plan.counts + [3, 0])[0]
    noise = uniform / problem.num_classes + (1 - uniform) * seen[0]
    table = np.diag(np.log1p(delta / (1 - min(delta, MOST_DELTA)) / noise.clip(min=_FLOOR)))
    shares, pi = uniform * options[0] + (1 - uniform) * seen
    return Noise(delta, shares, pi, table)


def _unless_all_alike(delta: float, seen: np.ndarray, labelled: np.ndarray) -> float:
    elsewhere = (labelled.sum() - labelled[seen.argmax()] + 1e-9) / (labelled.sum() + 2)
    return max(delta * min(1, (1 - seen.max()) / (_ALL_ALIKE * elsewhere)), LEAST_DELTA)


def _delta_from_walks(problem: Problem, pairs: Pairs, seen: np.ndarray, counts: np.ndarray) -> float:
    known = None if problem.model is None else problem.model.spectrum
    k = problem.num_classes
    # Uniform noise gives every class a share of (1−δ)/k at least.
    rarest = seen[0].min() + 3 * (seen[0].min() / max(counts.sum(), 1)) ** 0.5
    least = float(np.clip(1 - k * rarest, LEAST_DELTA, MOST_DELTA))
    prior = theta_prior(pairs.modes, 0, k)
    delta = 1.0
    # The classes' true shares depend on δ, and δ a little on them.
    for _ in range(3):
        pi = _without_noise(seen[1], delta) if known is None else known.pi.numpy().clip(min=1e-9)
        delta = fit_delta(moments_of(pairs, pi, counts, delta), prior, least, known)
    return delta


def _without_noise(seen: np.ndarray, delta: float) -> np.ndarray:
    """The classes' shares [..., k], from those of their noisy labels."""
    shares = np.maximum((seen - (1 - delta) / seen.shape[-1]) / delta, seen / 10)
    return shares / shares.sum(-1, keepdims=True)


def _checked(problem: Problem, work: Workspace, labelled: Labelled) -> Checked:
    """The guesses beside some sampled labels."""
    assert problem.guesses is not None
    soft = problem.guesses.ndim == 2
    step = len(labelled.nodes) * problem.num_classes // _SAMPLED_SCORES + 1
    nodes, labels = labelled.among(slice(None, None, step))
    guesses = work.read(Request(problem.guesses if soft else problem.guesses[:, None], nodes))[0]
    present = guesses.any(1) if soft else guesses[:, 0] >= 0
    return Checked(guesses[present] if soft else guesses[present, 0], labels[present])

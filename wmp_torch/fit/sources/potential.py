"""For a few labels on a graph that lies in space: the potential of currents that never saturate, and a cut along it.

A flow fades within some twenty steps, and one label must speak for a whole manifold. The potential u solves
(D − A)u = Y − Ȳ at the labels, as in Poisson learning (Calder, Cook, Thorpe and Slepčev, 2020). Rounds of diffusion
and soft thresholding (Merriman, Bence and Osher) then move the borders between classes to where edges are few.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from wmp_torch.fit.estimates.surroundings import summed
from wmp_torch.fit.estimates.vicinity import look_around
from wmp_torch.fit.problem import Problem
from wmp_torch.fit.terms import Context, Finding, terms_by_run

# t Chebyshev steps do the work of t²/2 steps of a walk. They end when a round of them turns the potential this little.
_ROUND, _SETTLED = 40, 0.025
# Label propagation, the potential's rival.
_LOCAL_STEPS, _ALPHA = 30, 0.9
# The potential may decide at the first number, and the flows do as well at the second.
_LABELS_PER_CLASS, _NODES_PER_LABEL = (8, 24), (35, 10)
# In space most short walks meet, and no node has many times the usual degree.
_MEETING, _DISPERSION = 0.5, 0.7
_LIGHT, _NEGLIGIBLE = 0.01, 0.05
# A partition's merit is the logarithm of how much less it cuts than label propagation's, up to the first number, less
# the second times that of how much more its labels disagree with their surroundings. Merits are known to the third.
_MOST_GAIN, _DISAGREEMENT, _MERIT_SPREAD = 0.6, 0.4, 0.05
# Even labels speak for classes of even size. Uneven ones suggest that a class has several parts, which one potential
# would join across the classes between them.
_EVEN, _UNEVEN = 0.1, 0.7


class _Walk(NamedTuple):
    """Under the weights as they were given. A graph's own are relative to each node's heaviest, `level` squared."""

    problem: Problem
    level: Tensor
    degree: Tensor

    def __call__(self, values: Tensor) -> Tensor:
        """The neighbours' mean of `values` [n, runs, k]."""
        around = summed(self.problem, (values * self.level).flatten(1))
        return around.reshape(values.shape).mul_(self.level / self.degree)


def find(context: Context) -> Finding | None:
    if (relevance := _relevance(context)) <= _NEGLIGIBLE:
        return None
    problem, graph, folds, k = context.problem, context.problem.graph, context.seeds.folds, context.problem.num_classes
    level = graph.level[:, None]
    walk = _Walk(problem, level[..., None], (summed(problem, level) * level).clamp(min=1e-12)[..., None])
    (nodes, labels), known = problem.trusted, level.new_zeros(graph.num_nodes, folds.runs, k)
    seen = torch.from_numpy(folds.shown).to(known, non_blocking=True)[folds.label_fold, :, None]
    known[nodes] = torch.eye(k).to(known, non_blocking=True)[labels, None] * seen
    counts = graph.total(known[nodes].sum(0))
    sources = known - known.sum(2, keepdim=True) * counts / counts.sum(1, keepdim=True).clamp(min=1)

    direction, reached = _potential(walk, sources, context.plan.between(4, 12))
    local = known
    for _ in range(_LOCAL_STEPS):
        local = walk(local).mul_(_ALPHA).addcdiv_(known, walk.degree)
    local = _direction(local.mul_(1e6).add_(direction, alpha=1e-12))[0]
    shares = torch.from_numpy(context.shares.prior).to(known, non_blocking=True)
    found = [
        _threshold(walk, start, known, reached, sizes)
        for start, sizes in ((local, None), (direction, None), (direction, shares))
    ]
    cut, disagreement = torch.stack([_flaws(walk, scores, known, reached) for scores in found], dim=1).log()
    merit = _MOST_GAIN * ((cut[0] - cut) / _MOST_GAIN).tanh() - _DISAGREEMENT * (disagreement - disagreement[0])
    merit[0] += _MERIT_SPREAD + _UNEVEN * counts[-1].std(correction=0) / counts[-1].mean()
    merit[2] += _EVEN * (2 * context.shares.by_class - 1 if context.shares.known is None else 2)
    merit /= _MERIT_SPREAD
    if (relevance := _unless_negligible(relevance * float(1 - merit.softmax(0)[0, -1]))) <= 0:
        return None
    scores = found[1].lerp_(found[2], (merit[2] - merit[1]).sigmoid().to(known)[:, None])
    scores = (scores - scores.amax(2, keepdim=True)).mul_(reached * (0.3 + 0.1 * math.log(k)))
    return Finding(
        [terms_by_run(context, "potential", scores, (relevance, 0.3 * relevance))._replace(supersedes=relevance)]
    )


def _unless_negligible(chance: float) -> float:
    """All chances lose as much, so that the answer does not jump."""
    return float(chance - _NEGLIGIBLE) / (1 - _NEGLIGIBLE)


def _ramp(value: float, whole: float, none: float) -> float:
    return min(max(math.log(none / max(value, 1e-9), none / whole), 0), 1)


def _relevance(context: Context) -> float:
    """The chance that labels are few, and the graph lies in space."""
    problem, plan, seeds, _, structure, *_ = context
    graph, probes = problem.graph, seeds.folds.probes
    few = _ramp(seeds.worth / problem.num_classes, *_LABELS_PER_CLASS) * _ramp(
        probes.population / max(seeds.worth, 1), *_NODES_PER_LABEL
    )
    chance = (
        few * expit((_DISPERSION - structure.dispersion) / 0.05) * (1 - structure.random_like) * (1 - structure.unlike)
    )
    if chance <= _NEGLIGIBLE or plan.size.labels < 2 or problem.depth is not None:
        return 0.0
    # A kernel's weights fall steeply, and its light edges show the space as well as its heavy ones.
    shape = graph if graph.weight is None else graph.with_weight(graph.weight.div(_LIGHT).clamp_(max=1))
    starts = np.random.default_rng(0).permutation(probes.nodes[probes.witnesses])
    meeting = look_around(shape, starts, probes.population).meeting
    return float(chance * expit((meeting - _MEETING) / 0.04))


def _potential(walk: _Walk, sources: Tensor, rounds: int) -> tuple[Tensor, Tensor]:
    """Its `_direction`, by Chebyshev's iteration of the fourth kind, which needs no least eigenvalue."""
    sources, before = sources / walk.degree, torch.zeros_like(sources)
    potential, change = torch.zeros_like(sources), torch.zeros_like(sources)
    for step in range(1, rounds * _ROUND + 1):
        residual = walk(potential).sub_(potential).add_(sources)
        potential += change.mul_((2 * step - 3) / (2 * step + 1)).add_(residual, alpha=(4 * step - 2) / (2 * step + 1))
        if step % _ROUND == 0:
            direction, reached = _direction(potential)
            turned, size = walk.problem.graph.total(
                torch.stack([(direction - before)[:, -1].abs().sum(), direction[:, -1].abs().sum()])
            )
            if turned < _SETTLED * size:
                break
            before = direction
    return direction, reached


def _direction(potential: Tensor) -> tuple[Tensor, Tensor]:
    """Centred rows with a mean square of 1, and [n, runs, 1] whether each has any size at all."""
    potential = potential - potential.mean(2, keepdim=True)
    size = potential.square().mean(2, keepdim=True).sqrt_()
    reached = (size > 1e-15).to(size)
    return potential.mul_(reached / size.clamp(min=1e-15)), reached


def _threshold(walk: _Walk, direction: Tensor, known: Tensor, reached: Tensor, shares: Tensor | None) -> Tensor:
    """Scores [n, runs, k]. With `shares` [runs, k], biases hold the classes to those sizes, as in Sinkhorn's method.

    Without them a small class would melt away in long rounds, so those are shorter and keep more of the potential.
    """
    rounds, steps, sharpness, kept = (4, 6, 6, 0.1) if shares is None else (6, 10, 8, 0.05)
    scores, bias, labelled = 2 * direction, torch.zeros_like(known[:1].sum(0)), known.any(2, keepdim=True)
    for _ in range(rounds):
        for _ in range(0 if shares is None else 3):
            assert shares is not None
            sizes = walk.problem.graph.total((_softmax(scores + bias) * reached).sum(0, dtype=torch.float64)) + 1e-9
            bias = bias - (sizes / sizes.sum(1, keepdim=True) / shares).log().clamp(-3, 3).to(bias)
        beliefs = known.where(labelled, _softmax(scores + bias))
        for _ in range(steps):
            beliefs = walk(beliefs).lerp_(beliefs, 1 / 6)
        scores = beliefs.add_(direction, alpha=kept).mul_(sharpness)
    return scores.add_(bias)


def _softmax(scores: Tensor) -> Tensor:
    """Over the last axis, where torch's own is slow for a few classes. The scores are bounded."""
    weights = scores.clamp(-40, 40).exp_()
    return weights.div_(weights @ weights.new_ones(weights.shape[-1], 1))


def _flaws(walk: _Walk, scores: Tensor, known: Tensor, reached: Tensor) -> Tensor:
    """[2, runs]: the weight between classes, over that between random classes of those volumes; and the labels' mean
    surprise at the classes that a walk of four steps from them ends in. Both have a floor."""
    graph, nodes = walk.problem.graph, walk.problem.trusted.nodes
    members = _softmax(10 * (scores - scores.amax(2, keepdim=True))) * reached
    volumes, around = members * walk.degree, walk(members)
    surprise = -(0.1 + 0.9 * walk(walk(walk(around)))[nodes]).log() * known[nodes]
    parts = volumes, volumes * (1 - around), surprise, known[nodes]
    volume, cut, surprise, labels = graph.total(torch.stack([part.sum(0, dtype=torch.float64) for part in parts]))
    total = volume.sum(1) + 1e-30
    by_chance = (1 - volume.square().sum(1) / total**2).clamp(min=1e-3)
    return torch.stack([cut.sum(1) / total / by_chance + 2e-3, surprise.sum(1) / labels.sum(1).clamp(min=1) + 0.05])

"""For a few labels on a graph of even degrees: the potential of currents that never saturate, and cuts along it.

A flow fades within some twenty steps, and one label must speak for a whole manifold. The potential u solves
(D − A)u = Y − Ȳ at the labels, as in Poisson learning (Calder, Cook, Thorpe and Slepčev, 2020). Rounds of diffusion
and soft thresholding (Merriman, Bence and Osher) then move the borders between classes to where edges are few.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.context import Context
from wmp_torch.fit.terms import Finding, from_tables
from wmp_torch.fit.workspace import Workspace
from wmp_torch.graph import Arcs

# t Chebyshev steps do the work of t²/2 steps of a walk. They end when a round of them turns the potential this little.
_ROUND = 40
_SETTLED = 0.025
# Label propagation, the potential's rival.
_LOCAL_STEPS = 30
_ALPHA = 0.9


class _Walk(NamedTuple):
    """A random walk under the weights as they were given, which `arcs` holds over the `degree` [n, 1, 1]."""

    work: Workspace
    arcs: Arcs
    degree: Tensor

    @classmethod
    def on(cls, work: Workspace) -> "_Walk":
        graph = work.graph
        arcs = graph.scaled_by_sender(graph.level)
        assert arcs.weight_in is not None
        around = graph.by_row(arcs.weight_in, "sum")
        weight = arcs.weight_in / around.clamp(min=1e-30)[arcs.slot_rows()]
        degree = (around * graph.level).clamp_(min=1e-12)
        return cls(work, Arcs(arcs.rowptr, arcs.col, weight, weight), degree[:, None, None])

    def __call__(self, values: Tensor) -> Tensor:
        """The neighbours' mean of `values` [n, runs, k]."""
        return self.work.neighbour_sum(values.flatten(1), self.arcs).reshape(values.shape)


def find(context: Context) -> Finding | None:
    if not context.plan.flows.potential:
        return None
    work = context.work
    k = context.plan.size.classes
    walk = _Walk.on(work)
    seen = context.seen(extra_run=True)
    known = seen.new_zeros(work.graph.num_nodes, seen.shape[1], k)
    known[context.nodes] = work.tensor(torch.eye(k))[context.labels, None] * seen[..., None]
    counts = work.total(known[context.nodes].sum(0))
    sources = known - known.sum(2, keepdim=True) * counts / counts.sum(1, keepdim=True).clamp(min=1)
    direction, reached = _potential(walk, sources, context.plan.size.between(4, 12))

    local = known
    for _ in range(_LOCAL_STEPS):
        local = walk(local).mul_(_ALPHA).addcdiv_(known, walk.degree)
    local = _direction(local.mul_(1e6).add_(direction, alpha=1e-12))[0]
    cuts = {
        "local cut": _threshold(walk, local, known, reached, None),
        "cut": _threshold(walk, direction, known, reached, None),
        "balanced cut": _threshold(walk, direction, known, reached, work.tensor(context.shares.nodes, torch.float32)),
    }
    answering = slice(-1, None)
    flaws = [_flaws(walk, cut[:, answering], known[:, answering], reached[:, answering]) for cut in cuts.values()]
    logs = np.log(flaws)
    facts = {"cuts": np.concatenate([logs[0] / 2 + 1, 3 * np.diff(logs, axis=0).ravel()])}

    unit = 0.3 + 0.1 * math.log(k)
    by_run = {name: (cut - cut.amax(2, keepdim=True)).mul_(reached * unit) for name, cut in cuts.items()}
    by_run["potential"] = direction
    tables = {name: context.out_of_fold(scores, scores[:, -1].clone()) for name, scores in by_run.items()}
    return from_tables(context, tables, facts=facts)


def _potential(walk: _Walk, sources: Tensor, rounds: int) -> tuple[Tensor, Tensor]:
    """Its `_direction`, by Chebyshev's iteration of the fourth kind, which needs no least eigenvalue."""
    sources = sources / walk.degree
    potential = torch.zeros_like(sources)
    change = torch.zeros_like(sources)
    before = torch.zeros_like(sources[:, -1])
    for step in range(1, rounds * _ROUND + 1):
        residual = walk(potential).sub_(potential).add_(sources)
        potential += change.mul_((2 * step - 3) / (2 * step + 1)).add_(residual, alpha=(4 * step - 2) / (2 * step + 1))
        if step % _ROUND == 0:
            now = _direction(potential[:, -1:])[0][:, 0]
            turned, size = walk.work.host_total(torch.stack([(now - before).abs().sum(), now.abs().sum()]))
            if turned < _SETTLED * size:
                break
            before = now
    return _direction(potential)


def _direction(potential: Tensor) -> tuple[Tensor, Tensor]:
    """Centred rows with a mean square of 1, and [n, runs, 1] whether each has any size at all."""
    potential = potential - _class_sums(potential) / potential.shape[2]
    size = (_class_sums(potential.square()) / potential.shape[2]).sqrt_()
    reached = (size > 1e-15).to(size)
    return potential.mul_(reached / size.clamp(min=1e-15)), reached


def _threshold(walk: _Walk, direction: Tensor, known: Tensor, reached: Tensor, shares: Tensor | None) -> Tensor:
    """Scores [n, runs, k]. With `shares` [k], biases hold the classes to those sizes, as in Sinkhorn's method.

    Without them a small class would melt away in long rounds, so those are shorter and keep more of the potential.
    """
    rounds, steps, sharpness, kept = (4, 6, 6, 0.1) if shares is None else (6, 10, 8, 0.05)
    scores = 2 * direction
    bias = known.new_zeros(known.shape[1:])
    unlabelled = 1 - _class_sums(known)
    for _ in range(rounds):
        if shares is not None:
            bias = _balanced(walk.work, scores, bias, reached, shares)
        beliefs = torch.addcmul(known, _softmax(scores + bias), unlabelled)
        for _ in range(steps):
            beliefs = walk(beliefs).lerp_(beliefs, 1 / 6)
        scores = beliefs.add_(direction, alpha=kept).mul_(sharpness)
    return scores.add_(bias)


def _balanced(work: Workspace, scores: Tensor, bias: Tensor, reached: Tensor, shares: Tensor) -> Tensor:
    for _ in range(3):
        sizes = work.total((_softmax(scores + bias) * reached).sum(0).double()) + 1e-9
        bias = bias - (sizes / sizes.sum(1, keepdim=True) / shares).log().clamp(-3, 3).to(bias)
    return bias


def _class_sums(values: Tensor) -> Tensor:
    """torch's own sum is slow along a few classes."""
    return values @ values.new_ones(values.shape[-1], 1)


def _softmax(scores: Tensor) -> Tensor:
    """Over the classes. The scores are bounded."""
    weights = scores.clamp(-40, 40).exp_()
    return weights.div_(_class_sums(weights))


def _flaws(walk: _Walk, scores: Tensor, known: Tensor, reached: Tensor) -> list[float]:
    """Of one run's partition, each with a floor.

    They are the weight between classes, over that between random classes of those volumes; the labels' mean surprise
    at the classes that a walk of four steps from them ends in; and how uneven the volumes are.
    """
    members = _softmax(10 * (scores - scores.amax(2, keepdim=True))) * reached
    volumes = members * walk.degree
    around = walk(members)
    surprises = -(0.1 + 0.9 * walk(walk(walk(around)))).log() * known
    parts = torch.stack([volumes, volumes * (1 - around), surprises, known]).sum((1, 2), dtype=torch.float64)
    volume, cut, surprise, labels = walk.work.host_total(parts)
    total = volume.sum() + 1e-30
    alike = np.square(volume / total).sum()
    # Where nothing is cut, rounding may leave less than nothing.
    cut_ratio = max(cut.sum(), 0) / total / max(1 - alike, 1e-3)
    return [cut_ratio + 2e-3, surprise.sum() / max(labels.sum(), 1) + 0.05, alike * len(volume) + 1e-3]

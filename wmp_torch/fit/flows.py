"""The two flows whose scores are blended.

The block flow is the paper's, under a fitted or given K. It is the better one where the graph is like a block model.
The community flow suits real graphs of tight groups and hubs: K is planted and strong, a label may yield a little to
its neighbours, and a node speaks to each neighbour more softly the more of them it has.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.engine import Evidence, Recursion, readout
from wmp_torch.engine.evidence import TRUSTED
from wmp_torch.fit.census import Census
from wmp_torch.fit.folds import Folds, is_large
from wmp_torch.fit.guesses import Guesses
from wmp_torch.fit.problem import Problem
from wmp_torch.graph import Graph

_COMMUNITY_THETA = 0.93
_COMMUNITY_PRECISION = 1.2 / (1 - _COMMUNITY_THETA**2)
NEAR = 2
# The sparser a graph, the more steps it takes to cross, and the less each costs.
_DEPTH_BY_DEGREE = 60
# Log-odds beyond this are not believed.
_SUREST = 6.0


class Channel(NamedTuple):
    """Class scores of one kind.

    Attributes:
        held: [names, k, held nodes], the scores of each from the run that is blind to it.
        every: [n, ...], what the last run found.
        scores: turns rows of `every` into one [k, rows] tensor for each of the `names`.
    """

    names: tuple[str, ...]
    held: Tensor
    every: Tensor
    scores: Callable[[Tensor], Sequence[Tensor]]


class Route(NamedTuple):
    """What it takes to repeat a flow's last run. `classes` are the numbers of its classes, if some were left out."""

    spectrum: Spectrum
    evidence: Evidence
    depth: int
    voiced: bool = False
    classes: list[int] | None = None


class Flow(NamedTuple):
    """
    Attributes:
        reached, energy: [n].
        by_depth: [depths, k, held nodes], scores that need no calibration to be compared between the classes.
    """

    channels: list[Channel]
    route: Route
    reached: Tensor
    energy: Tensor
    by_depth: Callable[[], Tensor]


def voice(degree: Tensor) -> Tensor:
    return degree.clamp(min=1).float().div_(2).rsqrt_()


def community_flow(problem: Problem, folds: Folds, census: Census, guesses: Guesses | None) -> Flow:
    graph, pi = problem.graph, torch.from_numpy(census.ends[-1])
    spectra = [Spectrum.planted(pi, _COMMUNITY_THETA)] * folds.runs
    depth = problem.depth or _community_depth(graph)
    evidence = _evidence(problem, folds, guesses, spectra, _COMMUNITY_PRECISION)
    arcs = graph.voiced(voice(graph.degree))
    recursion = Recursion(graph, evidence, spectra, depth, backend=problem.backend, arcs=arcs)

    matrix = torch.zeros(len(pi), recursion.layout.span, dtype=torch.float32)
    matrix[:, recursion.layout.current_lane[0]] = (pi.sqrt()[:, None] * spectra[0].phi).float()
    matrix, root = matrix.to(graph.device), pi.sqrt().float()[:, None].to(graph.device)

    def scores(rows: Tensor, direction: bool) -> list[Tensor]:
        """The shift in each class's probability, and its direction alone, which far nodes have as clearly as near."""
        conductance = rows[:, 0].clamp(min=0)
        # Scaled up so that the faintest evidence can be squared.
        shift = (matrix @ rows.T).mul_(1e12 / (1 + conductance))
        if not direction:
            return [shift.mul_(root * 4e-12)]
        size = shift.square().sum(0).sqrt_().add_(conductance / (1 + conductance), alpha=1e11).add_(1e-30)
        return [shift * (root * 4e-12), shift.mul_(2 / size)]

    channels, history = [], []
    stops = {"first": 1, "near": NEAR, "middle": max(4, depth // 3), "far": depth}
    for level in range(1, depth + 1):
        # No non-backtracking walk of two steps returns to its start.
        if folds.late and level == depth - 1:
            recursion.reveal(_evidence(problem, folds.revealed(), guesses, spectra, _COMMUNITY_PRECISION))
        recursion.step()
        history.append(_held_rows(recursion, folds))
        for name in (name for name, stop in stops.items() if min(stop, depth) == level):
            if name == "far" and problem.depth is None:
                recursion.extend()
            names = (name,) if name == "first" else (name, f"{name} direction")
            read = partial(scores, direction=len(names) > 1)
            held, every = torch.stack(read(_held_rows(recursion, folds))), _last_run(recursion)
            every = every if level == depth and folds.runs == 1 else every.clone()
            channels.append(Channel(names, held, every, read))
    route = Route(spectra[-1], recursion.evidence, depth, voiced=True)
    energy = readout.energy(recursion, folds.runs - 1)
    return Flow(channels, route, recursion.reached(), energy, lambda: (root * matrix) @ torch.stack(history).mT)


def block_flow(
    problem: Problem,
    folds: Folds,
    guesses: Guesses | None,
    spectra: Sequence[Spectrum],
    depth: int,
    polish: Callable[[Tensor], Tensor] | None,
    near: bool,
) -> Flow:
    """`polish` refines log-likelihoods [runs, k, n]. It and `near` each add a channel."""
    graph, held = problem.graph, folds.held
    evidence = _evidence(problem, folds, guesses, spectra, TRUSTED)
    recursion = Recursion(graph, evidence, spectra, depth, deflation=depth > NEAR, backend=problem.backend)
    matrix = readout.score_matrix(recursion).mT.float().to(graph.device)

    def scores_of(rows: Tensor) -> Tensor:
        """[..., held nodes, k] from [..., held nodes, span]."""
        return (rows @ matrix.flatten(0, 1).T).unflatten(-1, matrix.shape[:2])[..., everyone, held.runs, :]

    everyone, channels, history = torch.arange(len(held.rows), device=graph.device), [], []
    for level in range(1, depth + 1):
        recursion.step()
        history.append(_held_rows(recursion, folds))
        if level == min(NEAR, depth) and near:
            every = (matrix[-1] @ _last_run(recursion).T).T
            channels.append(_bounded_channel("block near", scores_of(history[-1]), every))
    if polish is not None:
        table = _by_run(recursion).permute(1, 2, 0)
        scores, conductance = matrix @ table, table[:, :1].clamp(min=0)
        polished = polish(scores)
        if folds.late:
            recursion.reveal(_evidence(problem, folds.revealed(), guesses, spectra, TRUSTED))
        if problem.depth is None and recursion.extend():
            scores = matrix @ table
        # Polish works in probabilities, where faint evidence rounds to nothing.
        scores.lerp_(polished, conductance.div_(conductance + 1e-3))
        channels.append(_bounded_channel("block", scores[held.runs, :, held.rows], scores[-1].T))
    route = Route(spectra[-1], recursion.evidence, depth)
    energy = readout.energy(recursion, folds.runs - 1)
    return Flow(channels, route, recursion.reached(), energy, lambda: scores_of(torch.stack(history)).mT)


def block_depth(graph: Graph, spectrum: Spectrum, branching: float, tree_like: bool, share: float) -> int:
    """Evidence grows by λθ² a step. This is a little more than it takes to grow from a `share` of the nodes to all."""
    snr = branching * spectrum.theta.numpy() ** 2
    growth = min(snr[snr > 1.1], default=1.1)
    steps = math.ceil(1.2 * math.log(1 / max(share, 1e-9)) / math.log(growth)) + (2 if is_large(graph) else 5)
    return max(4, min(steps, (20 if tree_like else 8) // (2 if is_large(graph) and snr.max() < 1 else 1)))


def _community_depth(graph: Graph) -> int:
    least, most = (6, 16) if is_large(graph) else (12, 24)
    return min(max(least, _DEPTH_BY_DEGREE * graph.all_nodes // max(graph.all_arcs, 1)), most)


def _evidence(
    problem: Problem, folds: Folds, guesses: Guesses | None, spectra: Sequence[Spectrum], precision: float
) -> Evidence:
    shown = torch.from_numpy(folds.shown)
    trusted = Evidence.from_labels(spectra, *problem.trusted, fold=folds.label_group, shown=shown, precision=precision)
    if guesses is None:
        return trusted
    return trusted.over(guesses.evidence(problem, folds, spectra), problem.graph.num_nodes)


def _by_run(recursion: Recursion) -> Tensor:
    runs, span = len(recursion.spectra), recursion.layout.span
    return recursion.sums[:, : runs * span].unflatten(1, (runs, span))


def _held_rows(recursion: Recursion, folds: Folds) -> Tensor:
    span = recursion.layout.span
    return recursion.sums.view(-1, span).index_select(
        0, folds.held.runs.add(folds.held.rows, alpha=recursion.layout.width // span)
    )


def _last_run(recursion: Recursion) -> Tensor:
    return _by_run(recursion)[:, -1]


def _bounded_channel(name: str, held: Tensor, every: Tensor) -> Channel:
    """From log-likelihoods [nodes, k]."""

    def bounded(rows: Tensor) -> list[Tensor]:
        return [(rows.T - rows.T.amax(0)).div_(_SUREST).tanh_().mul_(_SUREST)]

    return Channel((name,), torch.stack(bounded(held)), every, bounded)

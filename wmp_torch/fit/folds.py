"""Which labels and guesses each run sees, and the nodes at which the runs are judged."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.plan import FEW_HELD_OUT, HELD_LABELS, Plan
from wmp_torch.fit.problem import Problem
from wmp_torch.graph import Graph

# Held-out guesses say little each, so more are taken, up to this many class scores.
_HELD_GUESS_SCORES = 100_000
_GOLDEN = (5**0.5 - 1) / 2


class Probes(NamedTuple):
    """Held-out labels, then held-out guesses, then witnesses: unlabelled nodes that stand for all the predicted ones.

    Attributes:
        nodes, all_runs: [count] on the host, every rank's nodes, and the run that each is read from.
        rows, runs, places: this rank's share of them, and its places in `nodes`.
        labels: the classes of the held-out labels.
        population: how many nodes the witnesses stand for.
    """

    nodes: np.ndarray
    all_runs: np.ndarray
    rows: Tensor
    runs: Tensor
    places: Tensor
    labels: np.ndarray
    held: slice
    guessed: slice
    witnesses: slice
    population: int

    def gather(self, graph: Graph, values: Tensor) -> np.ndarray:
        """[..., count] float64 on the host, from each rank's `values` [..., rows]."""
        if len(self.rows) < len(self.nodes):
            values = values.new_zeros(*values.shape[:-1], len(self.nodes)).index_copy_(-1, self.places, values)
        return graph.total(values).cpu().numpy().astype(np.float64, order="C")


class Sample(NamedTuple):
    """Some nodes of all ranks with their classes, on the host and in random order."""

    nodes: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True)
class Folds:
    """Run r is blind to fold r, and the last run, which gives the answer, sees all.

    Attributes:
        shown: [folds, runs] bool.
        label_fold: [trusted labels].
        guess_fold: [n], or None without guesses. It has one fold more, which all runs see.
        counts: [folds, k] trusted labels, over all ranks.
        sample: of the trusted labels, or of the guesses' likeliest classes where those are few.
    """

    shown: np.ndarray
    label_fold: Tensor
    guess_fold: Tensor | None
    counts: np.ndarray
    probes: Probes
    sample: Sample

    @property
    def runs(self) -> int:
        return self.shown.shape[1]

    @property
    def guesses_shown(self) -> Tensor:
        """[folds + 1, runs] bool, on the work's device."""
        return torch.from_numpy(np.vstack([self.shown, np.ones(self.runs, bool)])).to(
            self.label_fold.device, non_blocking=True
        )

    def revealed(self) -> "Folds":
        return replace(self, shown=np.ones_like(self.shown))


def uniform(graph: Graph, rows: Tensor, seed: int) -> Tensor:
    """A float64 in [0, 1) for each row, from its node's id alone, so that ranks and devices agree."""
    state = (rows + (graph.first_node + (seed * 0x9E3779B1 + 0x7F4A7C15) % 2**61)) * -0x61C8864680B583EB
    for multiplier in (-0x40A7B892E31B1A47, -0x6B2FB644ECCEEE15):
        state = (state ^ (state >> 29 & 2**35 - 1)) * multiplier
    return (state >> 11 & 2**53 - 1).double() / 2**53


def sample_rows(problem: Problem, rows: Tensor, size: int) -> Tensor:
    """A mask of this rank's part of a sample of about `size` rows, or of all if they are fewer."""
    count = int(problem.graph.total(torch.tensor(len(rows))))
    return uniform(problem.graph, rows, problem.seed) * count < size


def draw_sample(problem: Problem, rows: Tensor, labels: Tensor, size: int) -> Sample:
    graph, count = problem.graph, int(problem.graph.total(torch.tensor(len(rows))))
    draw = uniform(graph, rows, problem.seed)
    columns = torch.stack([rows + graph.first_node, labels, (draw * 2**53).long()], dim=1)
    nodes, classes, order = graph.gather(columns[draw * count < size]).cpu().numpy().T
    return Sample(*np.stack([nodes, classes])[:, order.argsort()])


def owned(graph: Graph, nodes: np.ndarray) -> tuple[Tensor, Tensor]:
    """This rank's rows among `nodes`, and their places there."""
    places = np.flatnonzero((nodes >= graph.first_node) & (nodes < graph.first_node + graph.num_nodes))
    rows, found = torch.from_numpy(np.stack([nodes[places] - graph.first_node, places])).to(
        graph.device, non_blocking=True
    )
    return rows, found


def draw_folds(problem: Problem, plan: Plan) -> Folds:
    graph, k, (rows, labels) = problem.graph, problem.num_classes, problem.trusted
    folds, blind, none = plan.folds, plan.blind_runs, np.zeros(0, np.int64)
    shown = np.arange(folds)[:, None] != np.array([0] if plan.late else [*range(blind), -1])
    fold, sample, held, held_runs = torch.zeros_like(rows), Sample(none, none), Sample(none, none), none
    if plan.calibrated or graph.weight is not None:
        # Only a bounded sample is dealt out class by class. The rest is shown in every run.
        fold = folds - 1 - (uniform(graph, rows, problem.seed) * 2**40).long() % max(1, folds - blind)
        sample = draw_sample(problem, rows, labels, HELD_LABELS * folds)
        dealt = _deal(sample.labels) % folds
        # A run that has no label of a class would say nothing about how well that class is found.
        alone = np.bincount(sample.labels, minlength=k)[sample.labels] == 1
        dealt[alone & (dealt < blind) & (blind < folds)] = folds - 1
        mine, places = owned(graph, sample.nodes)
        fold[torch.searchsorted(rows, mine)] = torch.from_numpy(dealt).to(fold, non_blocking=True)[places]
        usable = (dealt < blind) & ~alone
        if problem.background is not None:
            # Cleared nodes come from the top of a list, and would teach that a high score means nothing.
            usable &= (sample.labels == 1) | np.isin(sample.nodes, problem.background.cpu().numpy())
        held, held_runs = Sample(sample.nodes[usable], sample.labels[usable]), dealt[usable]
    counts = graph.total(torch.bincount(fold * k + labels, minlength=folds * k)).cpu().numpy().reshape(folds, k)
    if plan.size.validation_labels and plan.calibrated:
        held = draw_sample(problem, *problem.validation, 2 * HELD_LABELS)
        held = Sample(*np.stack(held)[:, held.nodes.argsort()])
        held_runs = np.zeros_like(held.nodes)

    guess_fold, hidden = None, Sample(none, none)
    if problem.guesses is not None:
        guess_fold, guessed = torch.full((graph.num_nodes,), folds, device=graph.device), problem.guessed
        if plan.size.labels < FEW_HELD_OUT:
            sample = draw_sample(problem, *guessed, HELD_LABELS * folds)
        if blind and len(held.nodes) < FEW_HELD_OUT:
            runs = (uniform(graph, guessed.nodes, problem.seed) * 2**40).long() % blind
            most = min(plan.size.guesses * blind // folds, max(HELD_LABELS, _HELD_GUESS_SCORES // k))
            hidden = draw_sample(problem, guessed.nodes, runs, most)
            mine, places = owned(graph, hidden.nodes)
            guess_fold[mine] = torch.from_numpy(hidden.labels).to(fold, non_blocking=True)[places]

    if not plan.calibrated:
        nowhere, nothing = rows[:0], slice(0)
        probes = Probes(none, none, nowhere, nowhere, nowhere, none, nothing, nothing, nothing, 0)
        return Folds(shown, fold, guess_fold, counts, probes, sample)
    witnesses, population = _witnesses(problem, plan.witnesses)
    nodes = np.concatenate([held.nodes, hidden.nodes, witnesses])
    all_runs = np.concatenate([held_runs, hidden.labels, np.arange(len(witnesses)) % max(blind, 1)])
    (mine, places), first, second = owned(graph, nodes), len(held.nodes), len(nodes) - len(witnesses)
    parts = slice(first), slice(first, second), slice(second, None), population
    probes = Probes(
        nodes,
        all_runs,
        mine,
        torch.from_numpy(all_runs).to(mine, non_blocking=True)[places],
        places,
        held.labels,
        *parts,
    )
    return Folds(shown, fold, guess_fold, counts, probes, sample)


def _deal(classes: np.ndarray) -> np.ndarray:
    """Each label's place in a line that keeps classes together, and does not depend on how they are numbered."""
    _, first, inverse = np.unique(classes, return_index=True, return_inverse=True)
    return first[inverse].argsort(kind="stable").argsort()


def _witnesses(problem: Problem, size: int) -> tuple[np.ndarray, int]:
    """An even sample of the unlabelled nodes in components that hold evidence, and the number of those."""
    graph, (component, count) = problem.graph, problem.graph.components
    seeded = torch.zeros(count, dtype=torch.bool, device=graph.device)
    seeded[component[problem.trusted.nodes]] = seeded[component[problem.guessed.nodes]] = True
    eligible = graph.total(seeded).index_select(0, component) | (problem.x is not None)
    eligible[problem.trusted.nodes] = eligible[problem.validation.nodes] = False
    eligible = eligible if problem.scored is None else eligible & problem.scored
    rows = eligible.nonzero()[:, 0]
    firsts, sizes = graph.gather(torch.tensor([[graph.first_node, len(rows)]])).numpy().T
    places = np.arange(min(size, sizes.sum()))
    if size < sizes.sum():
        # Multiples of the golden ratio fall into step with no numbering of the nodes.
        places = np.unique(((places + problem.seed % 2**20) * _GOLDEN % 1 * sizes.sum()).astype(np.int64))
    places = places - sizes[firsts < graph.first_node].sum()
    mine = torch.from_numpy(places[(places >= 0) & (places < len(rows))]).to(rows, non_blocking=True)
    return graph.gather(rows[mine] + graph.first_node).cpu().numpy(), int(sizes.sum())

"""Which flows run, which labels each run sees, and the sample of nodes that the host gets to see."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.problem import NO_LABELS, Labelled, Problem
from wmp_torch.fit.profile import Profile, even_sample
from wmp_torch.fit.workspace import DRAW_RANGE, Request, Workspace

SAMPLED_LABELS = 2000
# These give an accuracy to two points. Validation labels, and the slower fit with features or types, take all sampled.
_HELD_LABELS = 512
_HELD_GUESSES = 768
_UNLABELLED = 384
# With fewer labels, a run that lacked a quarter of them would be unlike the answer.
_FEW_LABELS = 32
# A graph is large from so many floats in one run's table of nodes, in its plain step, or in its arc state.
LARGE_TABLE = 500_000
LARGE_STEP = 20_000_000
LARGE_ARC_STATE = 1_000_000
# From so many labels on, a large block model can spare a tenth of them altogether.
SPARE_FROM = 500
# On so few arcs the paper's flow costs next to nothing, and the graph cannot show whether it is a block model.
_TINY_ARCS = 4000
# With more labels, the plain flow does as well as the potential.
_LABELS_PER_CLASS = 16
_NODES_PER_LABEL = 10
# Between these numbers of arcs, the paper's flow goes from all the steps that pay to the fewest that will do.
THOROUGH_ARCS = 400_000
FRUGAL_ARCS = 1_000_000


class Size(NamedTuple):
    """Counts over all ranks."""

    nodes: int
    arcs: int
    classes: int
    labels: int
    validation_labels: int = 0
    guesses: int = 0

    @property
    def span(self) -> int:
        """The lanes of one run of the plain flow: one for each class, padded to whole vectors."""
        return 1 << (self.classes - 1).bit_length() if self.classes <= 64 else -(-self.classes // 64) * 64

    def between(self, frugal: float, thorough: float) -> int:
        thoroughness = math.log(FRUGAL_ARCS / max(self.arcs, 1), FRUGAL_ARCS / THOROUGH_ARCS)
        return round(frugal + min(max(thoroughness, 0), 1) * (thorough - frugal))


class Flows(NamedTuple):
    """Whether the plain flow, the paper's and the potential run, and how many `runs` each takes side by side."""

    plain: bool
    block: bool
    potential: bool
    runs: int


@dataclass(frozen=True)
class Plan:
    """Run r is blind to the labels and guesses of fold r. Those of the last fold, number `runs`, are in every run.

    Every source leaves a table in which a held-out node's row comes from the run that is blind to it.

    Attributes:
        counts, validation_counts: [k], the labels of each class.
        labels: a bounded sample of the trusted labels, in random order.
        held: the labels that judge the terms: validation labels, or else trusted ones.
        held_guesses: unlabelled nodes whose guess is held out.
        unlabelled: a sample of the other unlabelled nodes.
        walk_ends: a larger one, at which walks from the labels show the graph's modes.
        blind_nodes, blind_runs: the nodes of all folds but the last, and their folds.
        fold: [n] uint8 on the device.
    """

    size: Size
    flows: Flows
    counts: np.ndarray
    validation_counts: np.ndarray
    labels: Labelled
    held: Labelled
    held_guesses: np.ndarray
    unlabelled: np.ndarray
    walk_ends: np.ndarray
    blind_nodes: np.ndarray
    blind_runs: np.ndarray
    fold: Tensor

    @property
    def runs(self) -> int:
        return self.flows.runs

    @cached_property
    def sample(self) -> np.ndarray:
        """The held-out labels, the held-out guesses, and the unlabelled nodes."""
        return np.concatenate([self.held.nodes, self.held_guesses, self.unlabelled])

    @property
    def at_held(self) -> slice:
        return slice(len(self.held.nodes))

    @property
    def at_guesses(self) -> slice:
        return slice(len(self.held.nodes), len(self.sample) - len(self.unlabelled))

    @property
    def at_unlabelled(self) -> slice:
        return slice(len(self.sample) - len(self.unlabelled), None)

    def shown(self, extra_run: bool = False) -> np.ndarray:
        """[runs + 1, runs] float32: 1 where a run sees a fold. An extra run, if any is blind, sees all."""
        columns = self.runs + (extra_run and len(self.blind_nodes) > 0)
        return 1 - np.eye(self.runs + 1, columns, dtype=np.float32) * (np.arange(columns) < self.runs)


def sample_labels(work: Workspace, labelled: Labelled, counts: np.ndarray, most: int = SAMPLED_LABELS) -> Labelled:
    """Of all ranks' labels, which have these `counts`. Rare classes are kept whole, so that enough of them judge."""
    quota = _even_quota(counts, most)
    draw = work.draw(labelled.nodes)
    likely = draw < ((2 * quota + 30) / np.maximum(counts, 1) * DRAW_RANGE)[labelled.labels]
    columns = np.stack([labelled.nodes + work.graph.first_node, labelled.labels, draw], axis=1)[likely]
    nodes, labels, draw = work.host_gather(columns).T
    sample = Labelled(nodes, labels).among(draw.argsort())
    return sample if len(nodes) <= most else sample.among(np.sort(_first_of_each(sample.labels, quota)))


def choose_flows(problem: Problem, size: Size, profile: Profile | None) -> Flows:
    """These rules only save time: a flow that runs where it is of no use gets no weight."""
    if profile is None:
        return Flows(plain=False, block=True, potential=False, runs=1)
    is_block_model = problem.model is not None or profile.is_random_like
    block = is_block_model or profile.is_nearly_random or size.arcs < _TINY_ARCS
    most_floats = LARGE_ARC_STATE if block else LARGE_STEP
    is_large = size.nodes * size.span > LARGE_TABLE or size.arcs * size.span > most_floats
    plain = problem.model is None and not (is_large and is_block_model)

    seeds = size.labels + size.guesses
    are_few = size.labels > 1 and seeds < min(_LABELS_PER_CLASS * size.classes, profile.linked / _NODES_PER_LABEL)
    potential = are_few and profile.is_spatial and plain and problem.depth is None

    can_spare = is_large and not plain and problem.depth is None and seeds >= SPARE_FROM
    if size.validation_labels or can_spare:
        runs = 1
    elif is_large or size.labels >= SAMPLED_LABELS:
        runs = 2
    else:
        runs = 8 if seeds < _FEW_LABELS and not potential else 4
    return Flows(plain, block, potential, runs)


def make_plan(
    problem: Problem, work: Workspace, size: Size, counts: np.ndarray, labels: Labelled, profile: Profile | None
) -> Plan:
    """`counts` is [2, k], of the trusted labels and the validation labels. Without a `profile`, nothing is judged."""
    flows = work.learned("flows", choose_flows, problem, size, profile)
    is_validated = work.learned.keep("is validated", size.validation_labels > 0)
    held = hidden = NO_LABELS
    unlabelled = held_guesses = NO_LABELS.nodes
    if profile is not None:
        unlabelled = _unlabelled_sample(problem, work, profile)
        if is_validated:
            held = sample_labels(work, problem.validation, counts[1])
            held = held.among(held.nodes.argsort())
        else:
            held = hidden = _hold_out(problem, work, labels, counts[0], flows.runs, profile)
            guess_count = min(_HELD_GUESSES, len(unlabelled) // 2, size.nodes // 8) if size.guesses else 0
            held_guesses = unlabelled[:guess_count]
            unlabelled = unlabelled[guess_count:]

    blind_nodes = np.concatenate([hidden.nodes, held_guesses])
    if not len(blind_nodes):
        flows = flows._replace(runs=1)
    blind_runs = np.arange(len(blind_nodes)) % flows.runs
    rows, places = work.owned(blind_nodes)
    fold = torch.full((work.graph.num_nodes,), flows.runs, dtype=torch.uint8, device=work.graph.device)
    fold[rows] = work.tensor(blind_runs.astype(np.uint8))[places]
    return Plan(
        size=size,
        flows=flows,
        counts=counts[0],
        validation_counts=counts[1],
        labels=labels,
        held=held,
        held_guesses=held_guesses,
        unlabelled=unlabelled[:_UNLABELLED],
        walk_ends=unlabelled[: 2 * _UNLABELLED],
        blind_nodes=blind_nodes,
        blind_runs=blind_runs,
        fold=fold,
    )


def _hold_out(
    problem: Problem, work: Workspace, labels: Labelled, counts: np.ndarray, runs: int, profile: Profile
) -> Labelled:
    """Class by class, so that dealing them out in turn leaves each run three quarters of every class or more."""
    if runs == 1 and len(labels.nodes):
        # No run sees these, so they must not be all that a small component has.
        component = work.graph.components[0][:, None]
        at_labels, anywhere = work.read(Request(component, labels.nodes), Request(component, profile.nodes))
        labels = labels.among(at_labels[:, 0] == np.bincount(anywhere[:, 0]).argmax())
    share = 0.1 if runs == 1 else min(runs / 4, 1)
    # A run that has no label of a class would say nothing about how well that class is found.
    most = np.where(counts > 1, np.ceil(counts * share), 0).astype(np.int64)
    takes_all = problem.x is not None or work.graph.relations
    return labels.among(_first_of_each(labels.labels, _even_quota(most, SAMPLED_LABELS if takes_all else _HELD_LABELS)))


def _unlabelled_sample(problem: Problem, work: Workspace, profile: Profile) -> np.ndarray:
    """Nodes that have edges. Where all of them have labels, labelled ones stand in."""
    nodes = profile.nodes if problem.scored is None else even_sample(work, problem.scored)[0]
    is_labelled = np.zeros(work.graph.num_nodes + 1, bool)
    is_labelled[problem.trusted.nodes] = True
    is_labelled[problem.validation.nodes] = True
    # Other ranks' nodes all go to the spare place at the end.
    rows = (nodes - work.graph.first_node).clip(-1, work.graph.num_nodes)
    unlabelled = nodes[~work.host_total(is_labelled[rows])]
    return unlabelled if len(unlabelled) else nodes


def _even_quota(counts: np.ndarray, total: int) -> np.ndarray:
    """min(counts, cap), with the largest cap of at least 1 that keeps their sum within `total`."""
    rising = np.sort(counts)
    caps = (total - (rising.cumsum() - rising)) // np.arange(len(counts), 0, -1)
    return np.minimum(counts, max(caps.max(), 1))


def _first_of_each(labels: np.ndarray, quota: np.ndarray) -> np.ndarray:
    """The places of each class's first `quota` labels. Classes come as they first occur, whatever their numbers."""
    places = np.arange(len(labels))
    first = np.full(len(quota), len(labels))
    first[labels[::-1]] = places[::-1]
    key = first[labels].astype(np.min_scalar_type(len(labels)))
    order = key.argsort(kind="stable")
    rank_in_class = places - key[order].searchsorted(key[order])
    return order[rank_in_class < quota[labels[order]]]

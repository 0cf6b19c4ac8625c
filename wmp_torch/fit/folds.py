"""Which labels and guesses each run sees, and which are held out to judge it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.engine.layout import padded
from wmp_torch.fit.problem import Problem
from wmp_torch.graph import Graph

# From this many arcs on, the fit is held to about the time of one run of label propagation.
LARGE_ARCS = 800_000
# Floats in one step of all runs together, on smaller graphs.
_STEP_BUDGET = 10_000_000
_FEW_LABELS = 40
# With fewer held-out labels than this, held-out guesses help to calibrate.
FEW_HELD_OUT = 30
_HELD_LABELS = 2000
# On a large graph with this many labels, a tenth can be spared for most of a run, and with more, less will do.
_LATE_FROM, _LATE_LABELS = 500, 300
_HELD_GUESS_SCORES = 100_000


class Held(NamedTuple):
    """Nodes whose evidence some run does not see.

    Attributes:
        rows, runs: this rank's nodes, and the run that is blind to each.
        nodes, all_runs: the same for all ranks, on the host.
    """

    rows: Tensor
    runs: Tensor
    nodes: np.ndarray
    all_runs: np.ndarray


@dataclass(frozen=True)
class Folds:
    """Evidence comes in groups. Run r is blind to group r, and the last run, which gives the answer, sees all.

    Attributes:
        shown: [groups, runs] bool.
        label_group: [trusted labels].
        guess_group: [n], or None without guesses. It has one group more, which all runs see.
        counts: [groups, k] trusted labels, over all ranks.
        held: the held-out labels, then the held-out guesses; `labels` [count] are the classes of the former.
        validated: whether those are validation labels, which no run sees.
        late: whether one run does all, and its held-out labels join too late to return to their own nodes.
    """

    shown: np.ndarray
    label_group: Tensor
    guess_group: Tensor | None
    counts: np.ndarray
    held: Held
    labels: np.ndarray
    validated: bool
    late: bool

    @property
    def runs(self) -> int:
        return self.shown.shape[1]

    @property
    def guesses_shown(self) -> Tensor:
        """[groups + 1, runs] bool, on the work's device."""
        return torch.from_numpy(np.vstack([self.shown, np.ones(self.runs, bool)])).to(self.label_group.device)

    def revealed(self) -> "Folds":
        return replace(self, shown=np.ones_like(self.shown))


def is_large(graph: Graph) -> bool:
    return graph.all_arcs >= LARGE_ARCS


def uniform(graph: Graph, rows: Tensor, seed: int) -> Tensor:
    """A float64 in [0, 1) for each row, from its node's id alone, so that ranks and devices agree."""
    state = (rows + (graph.first_node + (seed * 0x9E3779B1 + 0x7F4A7C15) % 2**61)) * -0x61C8864680B583EB
    for multiplier in (-0x40A7B892E31B1A47, -0x6B2FB644ECCEEE15):
        state = (state ^ (state >> 29 & 2**35 - 1)) * multiplier
    return (state >> 11 & 2**53 - 1).double() / 2**53


def draw_folds(problem: Problem) -> Folds:
    graph, k, (nodes, labels) = problem.graph, problem.num_classes, problem.trusted
    sizes = graph.total(torch.tensor([len(nodes), len(problem.validation.nodes)]))
    count, validating = int(sizes[0]), int(sizes[1])
    groups = max(2, min(count, 10)) if count <= _FEW_LABELS and problem.guesses is None else 5
    late = is_large(graph) and count >= _LATE_FROM and problem.depth is None and not validating
    groups = min(max(10, count // _LATE_LABELS), 30) if late else groups
    blind = 0 if validating else _affordable_folds(problem, groups, count)
    draw = uniform(graph, nodes, problem.seed)

    # Only a bounded sample is dealt out class by class. The rest is shown in every run.
    group = groups - 1 - (draw * 2**40).long() % max(1, groups - blind)
    dealt = (draw * count < _HELD_LABELS * groups).nonzero()[:, 0]
    ids, classes, order = _gather(graph, nodes[dealt] + graph.first_node, labels[dealt], (draw[dealt] * 2**53).long())
    dealt_group = _deal(classes, order, k) % groups
    # A run that has no label of a class would say nothing about how well that class is found.
    alone = np.bincount(classes, minlength=k)[classes] == 1
    dealt_group[alone & (dealt_group < blind) & (blind < groups)] = groups - 1
    group[dealt] = torch.from_numpy(dealt_group[_mine(graph, ids)]).to(graph.device)
    counts = graph.total(torch.bincount(group * k + labels, minlength=groups * k)).cpu().numpy().reshape(groups, k)

    if validating:
        rows, truth = problem.validation
        chosen = sample_rows(problem, rows, 2 * _HELD_LABELS)
        ids, classes = _gather(graph, rows[chosen] + graph.first_node, truth[chosen])
        runs = np.zeros_like(ids)
    else:
        usable = (dealt_group < blind) & ~alone
        ids, classes, runs = ids[usable], classes[usable], dealt_group[usable]

    guess_group = None
    if problem.guesses is not None:
        guess_group = torch.full((graph.num_nodes,), groups, device=graph.device)
        if blind and len(ids) < FEW_HELD_OUT:
            ids, runs = np.concatenate([[ids, runs], _hide_guesses(problem, guess_group, groups, blind)], axis=1)
    mine = _mine(graph, ids)
    rows, my_runs = torch.from_numpy(np.stack([ids[mine] - graph.first_node, runs[mine]])).to(graph.device)
    shown = np.arange(groups)[:, None] != np.array([0] if late else [*range(blind), -1])
    return Folds(shown, group, guess_group, counts, Held(rows, my_runs, ids, runs), classes, validating > 0, late)


def gather_held(graph: Graph, held: Held, values: Tensor) -> np.ndarray:
    """Values for `held.rows` from every rank, on the host and in the order of `held.nodes`."""
    by_node = graph.gather(values[held.rows.argsort()]).cpu().numpy()
    return by_node[held.nodes.argsort().argsort()]


def _affordable_folds(problem: Problem, groups: int, count: int) -> int:
    graph = problem.graph
    if is_large(graph):
        return 1
    step = (graph.all_arcs + 4 * graph.all_nodes) * padded(problem.num_classes)
    return max(1, min(groups, _STEP_BUDGET // step - 1, _HELD_LABELS * groups // max(count, 1)))


def _deal(classes: np.ndarray, order: np.ndarray, k: int) -> np.ndarray:
    """Each label's place in a line that keeps classes together, and does not depend on how they are numbered."""
    first = np.full(k, np.iinfo(np.int64).max)
    np.minimum.at(first, classes, order)
    return np.lexsort((order, first[classes])).argsort()


def _hide_guesses(problem: Problem, group: Tensor, groups: int, blind: int) -> np.ndarray:
    """Move a bounded sample of guesses into `group`s that a run is blind to. Returns their nodes and those runs."""
    graph, nodes = problem.graph, guessed_nodes(problem)
    count, draw = int(graph.total(torch.tensor(len(nodes)))), uniform(graph, nodes, problem.seed)
    chosen = draw < min(blind / groups, max(_HELD_LABELS, _HELD_GUESS_SCORES // problem.num_classes) / max(count, 1))
    group[nodes[chosen]] = runs = (draw[chosen] * 2**40).long() % blind
    return _gather(graph, nodes[chosen] + graph.first_node, runs)


def guessed_nodes(problem: Problem) -> Tensor:
    """The rows whose guess counts. A guess beside a trusted label never does: it may have been trained on it."""
    assert problem.guesses is not None
    counts = problem.guesses >= 0 if problem.guesses.ndim == 1 else problem.guesses.any(1)
    return counts.index_fill_(0, problem.trusted.nodes, False).nonzero()[:, 0]


def sample_rows(problem: Problem, rows: Tensor, size: int) -> Tensor:
    """A mask of this rank's part of a sample of about `size` rows, or of all if they are fewer."""
    count = int(problem.graph.total(torch.tensor(len(rows))))
    return uniform(problem.graph, rows, problem.seed) * count < size


def _gather(graph: Graph, *columns: Tensor) -> np.ndarray:
    return graph.gather(torch.stack(columns, dim=1)).cpu().numpy().T


def _mine(graph: Graph, ids: np.ndarray) -> np.ndarray:
    return (ids >= graph.first_node) & (ids < graph.first_node + graph.num_nodes)

"""Which labels a learner sees. Nothing that a run computes depends on a label that it is blind to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.plan import Plan, sample_labels
from wmp_torch.fit.problem import Labelled
from wmp_torch.fit.workspace import Workspace

# Learners on the host get at most so many labels.
_HOST_LABELS = 20_000


@dataclass(frozen=True)
class Run:
    """
    Attributes:
        work: with names of the run's own for what it learns.
        seen: this rank's labels that the run sees, by row.
        counts: [k], of those of all ranks that it learned from.
        blind: the held-out labels that it is blind to.
    """

    work: Workspace
    seen: Labelled
    counts: np.ndarray
    blind: Labelled

    @cached_property
    def nodes(self) -> Tensor:
        return self.work.tensor(self.seen.nodes)

    @cached_property
    def labels(self) -> Tensor:
        return self.work.tensor(self.seen.labels)

    @cached_property
    def sample(self) -> Labelled:
        """Of the labels that it sees, in random order and the same on every rank."""
        return sample_labels(self.work, self.seen, self.counts, _HOST_LABELS)

    @property
    def shares(self) -> np.ndarray:
        return self.counts / self.counts.sum()


def runs_of(work: Workspace, trusted: Labelled, plan: Plan) -> list[Run]:
    """The plan's own, which the flows take too."""
    if not len(plan.blind_nodes):
        return split(work, trusted, plan, np.full(len(trusted.nodes), -1), np.zeros_like(plan.held.nodes))
    fold = work.to_host(plan.fold[work.tensor(trusted.nodes)])
    return split(work, trusted, plan, fold, plan.blind_runs[: len(plan.held.nodes)])


def split(work: Workspace, trusted: Labelled, plan: Plan, fold: np.ndarray, held_fold: np.ndarray) -> list[Run]:
    """One for each fold that holds a held-out label, from the `fold` of each trusted label and of each held-out one.

    Where none does, there is one run, which sees all.
    """
    runs: list[Run] = []
    for number in work.learned.keep("folds", np.unique(held_fold).tolist() or [None]):
        own = work.within(f"run {len(runs)}")
        seen = trusted.among(fold != number)
        counts = own.learned("counts", work.host_total, np.bincount(seen.labels, minlength=plan.size.classes))
        runs.append(Run(own, seen, counts, plan.held.among(held_fold == number)))
    return runs


class OutOfFold:
    """Tables of scores by name: at a held-out label from the run that is blind to it, and elsewhere the runs' mean."""

    def __init__(self, runs: list[Run]) -> None:
        self._count = len(runs)
        self._sums: dict[str, Tensor] = {}
        self._blind: list[tuple[str, Tensor, Tensor]] = []

    def add(self, run: Run, name: str, scores: Tensor) -> None:
        rows = run.work.owned(run.blind.nodes)[0]
        self._blind.append((name, rows, scores[rows]))
        if name not in self._sums:
            self._sums[name] = torch.zeros_like(scores)
        self._sums[name].add_(scores, alpha=1 / self._count)

    def tables(self) -> dict[str, Tensor]:
        self._swap()
        return self._sums

    def restore(self) -> None:
        """Put the runs' mean back in the `tables`, once the held-out rows have been read."""
        self._swap()

    def _swap(self) -> None:
        for name, rows, scores in self._blind:
            displaced = self._sums[name][rows]
            self._sums[name].index_copy_(0, rows, scores)
            scores.copy_(displaced)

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
        seen: this rank's labels that the run sees, by row.
        counts: [k], of those of all ranks.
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
    if plan.size.validation_labels:
        return [Run(work, trusted, plan.counts, plan.held)]
    held_fold = plan.blind_runs[: len(plan.held.nodes)]
    fold = work.to_host(plan.fold[work.tensor(trusted.nodes)])
    return split(work, trusted, plan, fold, held_fold)


def split(work: Workspace, trusted: Labelled, plan: Plan, fold: np.ndarray, held_fold: np.ndarray) -> list[Run]:
    """One for each fold that holds a held-out label, from the `fold` of each trusted label and of each held-out one."""
    runs = []
    for number in np.unique(held_fold):
        seen = trusted.among(fold != number)
        counts = work.host_total(np.bincount(seen.labels, minlength=plan.size.classes))
        runs.append(Run(work, seen, counts, plan.held.among(held_fold == number)))
    return runs or [Run(work, trusted, plan.counts, plan.held)]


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
        for name, rows, scores in self._blind:
            self._sums[name].index_copy_(0, rows, scores)
        return self._sums

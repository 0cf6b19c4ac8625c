"""All that is known before a source runs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.engine import Evidence
from wmp_torch.fit.columns.design import Design
from wmp_torch.fit.estimates.block_model import BlockEstimate, estimate_block_model, on_even_graph
from wmp_torch.fit.estimates.class_shares import ClassShares, count_classes
from wmp_torch.fit.estimates.edge_weights import with_useful_weights
from wmp_torch.fit.guesses import Guesses, guessed_nodes, read_guesses
from wmp_torch.fit.learned import Learned
from wmp_torch.fit.learners.runs import Run, runs_of
from wmp_torch.fit.plan import Plan, Size, make_plan, sample_labels
from wmp_torch.fit.problem import Problem
from wmp_torch.fit.profile import Profile, profile_of
from wmp_torch.fit.workspace import Workspace


@dataclass(frozen=True)
class Context:
    """
    Attributes:
        work: on the graph with its useful weights.
        nodes, labels: this rank's trusted labels, on the device.
    """

    problem: Problem
    work: Workspace
    plan: Plan
    shares: ClassShares
    guesses: Guesses | None
    nodes: Tensor
    labels: Tensor

    @property
    def profile(self) -> Profile:
        return profile_of(self.work)

    @cached_property
    def block_model(self) -> BlockEstimate:
        """It takes some passes over the graph, so it waits until the paper's flow or a reader needs it."""
        arguments = self.problem, self.work, self.plan, self.shares, self.guesses
        return self.work.learned("block model", estimate_block_model, *arguments)

    @cached_property
    def without_hubs(self) -> Workspace:
        """On the graph that the block model describes."""
        return on_even_graph(self.problem, self.work)

    @cached_property
    def runs(self) -> list[Run]:
        return runs_of(self.work, self.problem.trusted, self.plan)

    @cached_property
    def design(self) -> Design:
        return Design(self.work.within("columns"), self.problem.x, self.plan.labels.nodes, self.plan.size)

    @property
    def label_fold(self) -> Tensor:
        return self.plan.fold.index_select(0, self.nodes).long()

    def seen(self, extra_run: bool = False) -> Tensor:
        """[labels, runs]: 1 where a run sees a label."""
        return self.work.tensor(self.plan.shown(extra_run))[self.label_fold]

    def out_of_fold(self, by_run: Tensor, elsewhere: Tensor) -> Tensor:
        """`elsewhere` [n, k], in place, with each held-out node's row from its blind run of `by_run` [n, runs, k]."""
        rows, places = self.work.owned(self.plan.blind_nodes)
        return elsewhere.index_copy_(0, rows, by_run[rows, self.work.tensor(self.plan.blind_runs)[places]])

    def evidence(self, spectrum: Spectrum, precision: float, shown: np.ndarray) -> Evidence:
        """Labels and guesses for the paper's flow, in runs that see the folds `shown` [folds, runs]."""
        spectra = [spectrum] * shown.shape[1]
        fold = self.label_fold
        seen = torch.from_numpy(shown > 0)
        trusted = Evidence.from_labels(spectra, self.nodes, self.labels, fold=fold, shown=seen, precision=precision)
        if self.guesses is None:
            return trusted
        guessed = self.guesses.evidence(self.work, spectra, self.plan.fold, self.work.tensor(seen))
        return trusted.over(guessed, self.work.graph.num_nodes)


def prepare(problem: Problem, learned: Learned | None = None) -> Context:
    """For a fit, or to apply what one has `learned`."""
    graph = problem.graph
    work = Workspace(graph, problem.backend, problem.seed, learned or Learned())
    k = problem.num_classes
    own_counts = [np.bincount(part.labels, minlength=k) for part in (problem.trusted, problem.validation)]
    counts = work.host_total(np.stack(own_counts))
    nodes, labels = problem.trusted.on(graph.device)
    guessed = None if problem.guesses is None else guessed_nodes(problem.guesses, nodes)
    guess_count = 0 if guessed is None else int(work.host_total(np.array(len(guessed))))
    size = Size(graph.all_nodes, graph.all_arcs, k, int(counts[0].sum()), int(counts[1].sum()), guess_count)

    sample = sample_labels(work, problem.trusted, counts[0])
    if graph.weight is not None:
        work = replace(work, graph=with_useful_weights(work, sample))
    plan = make_plan(problem, work, size, counts, sample, profile_of(work) if problem.is_calibrated else None)
    guesses = None if guessed is None else read_guesses(problem, work, plan, guessed)
    shares = work.learned("shares", count_classes, problem, plan, None if guesses is None else guesses.noise.shares)
    return Context(problem, work, plan, shares, guesses, nodes, labels)

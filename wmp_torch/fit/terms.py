"""What a source of evidence is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.engine import Evidence
from wmp_torch.engine.readout import Arrived
from wmp_torch.fit.estimates.class_shares import ClassShares
from wmp_torch.fit.estimates.degree_model import DegreeModel
from wmp_torch.fit.estimates.structure import Structure
from wmp_torch.fit.plan import Plan
from wmp_torch.fit.problem import Problem
from wmp_torch.fit.seeds import Seeds
from wmp_torch.graph import Graph

Rows = slice | Tensor


class Context(NamedTuple):
    problem: Problem
    plan: Plan
    seeds: Seeds
    shares: ClassShares
    structure: Structure
    degrees: DegreeModel | None


class Terms(NamedTuple):
    """Class scores that are computed together. The blend gives each name one weight.

    Attributes:
        probed: [names, k, probes], this rank's probes, each scored by the run that it is read from.
        scores: the last run's scores of any rows, one [k, rows] or [k, 1] tensor for each name.
        prior: the mean and the spread of a weight that the table of priors does not list.
        informs: whether a score other than 0 shows that evidence has reached a node.
        unaided: the weight that is left if nothing that neighbours say can be trusted.
        untested: gives the weight, where held-out labels cannot, from the share of their log-loss that others explain.
        outside: for evidence that flows do not use, how plainly it is of use, from 0 to 1, and its name. The others'
            priors then make room.
        supersedes: the share of the other evidence's prior weight that this takes over.
    """

    names: tuple[str, ...]
    probed: Tensor
    scores: Callable[[Rows], Sequence[Tensor]]
    prior: tuple[float, float] = (0.0, 0.5)
    informs: bool = True
    unaided: float = 0.0
    untested: Callable[[float], float] | None = None
    outside: tuple[float, str] = (0.0, "")
    supersedes: float = 0.0


@dataclass(frozen=True)
class RowsOf:
    """`Terms.scores` from a `table` [n, k]. Unlike a closure, it can be pickled with the result that keeps it."""

    table: Tensor

    def __call__(self, rows: Rows) -> list[Tensor]:
        return [self.table[rows].T]


def terms_by_run(context: Context, name: str, scores: Tensor, prior: tuple[float, float]) -> Terms:
    """From `scores` [n, runs, k]."""
    probes = context.seeds.folds.probes
    return Terms((name,), scores[probes.rows, probes.runs].T[None], RowsOf(scores[:, -1].contiguous()), prior)


class Route(NamedTuple):
    """What it takes to repeat a flow's last run.

    Attributes:
        centring, sides: as for `Recursion`.
        sender_scale: [n], multiplies what each node sends.
        class_scale: [k], multiplies each class's score.
        depth_weights: what the reading at each depth counts, if not the last alone.
        classes: the numbers of its classes, if some were left out.
    """

    name: str
    graph: Graph
    spectrum: Spectrum
    evidence: Evidence
    depth: int
    sides: Tensor | None
    centring: float = 1.0
    sender_scale: Tensor | None = None
    class_scale: Tensor | None = None
    depth_weights: list[float] | None = None
    classes: list[int] | None = None


class Propagation(NamedTuple):
    """A flow that has run.

    Attributes:
        reached, energy: [n].
        near: [n], the conductance that had arrived after two steps.
        history: what had arrived at the probes after each step.
        compared: turns that into scores that need no calibration to be compared between the classes.
    """

    route: Route
    reached: Tensor
    energy: Tensor
    near: Tensor
    history: Arrived | None
    compared: Callable[[Arrived], Tensor]


class Finding(NamedTuple):
    """`informed` [n] marks the nodes that the terms speak of, whether or not a flow reaches them."""

    terms: Sequence[Terms]
    propagation: Propagation | None = None
    informed: Tensor | None = None


Source = Callable[[Context], Finding | None]

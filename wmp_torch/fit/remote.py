"""Blends for the nodes that no label's flow reaches, from the terms that need no label nearby.

One is for nodes that have edges, and one for those that have only their own features.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.context import Context
from wmp_torch.fit.learners.regions import runs_by_region
from wmp_torch.fit.learners.ridge import regress, standardised
from wmp_torch.fit.learners.runs import OutOfFold, Run
from wmp_torch.fit.learners.tabular import boosted
from wmp_torch.fit.sample import Sample, make_sample
from wmp_torch.fit.scoring import Scorer
from wmp_torch.fit.sources.own_features import OWN, own_tables
from wmp_torch.fit.terms import Terms, read_tables
from wmp_torch.fit.weighing import weigh
from wmp_torch.fit.workspace import Request, Workspace
from wmp_torch.fit.worth import held_out_gains, spread_for, worth_of

LINKED = "linked"
LONE = "lone"
# Fewer nodes than this are not worth the time that trees of their own would take.
_TREES_FROM = 50
_FEW_LINKED = "linked, without trees"


class Remote(NamedTuple):
    """
    Attributes:
        nodes: [n] bool, those that the `scorer` is for.
        size: how many those are, over all ranks.
        in_sample: which of the plan's sample are among them.
        sample: None where a fit is applied.
    """

    nodes: Tensor
    size: int
    in_sample: np.ndarray
    scorer: Scorer
    sample: Sample | None


def has_remote_blends(context: Context) -> bool:
    """Degrees alone are not worth them."""
    return "worth of features" in context.work.learned or bool(context.work.graph.relations)


def fit_remote(context: Context, sources: dict[str, Terms], unreached: Tensor) -> list[Remote]:
    """For those of the `unreached` nodes [n] of which anything is known."""
    work = context.work
    has_edges = work.graph.strength > 0
    groups = torch.stack([unreached & has_edges, unreached & ~has_edges & context.design.present], dim=1)
    counts = work.host_total(groups.count_nonzero(0))
    if not counts.any():
        return []
    in_sample = work.read(Request(groups.float(), context.plan.sample))[0] > 0
    blends = RemoteBlends(context, sources)
    kinds = blends.kind_for_linked(counts[0]), LONE
    return [
        Remote(groups[:, group], int(counts[group]), in_sample[:, group], *blends.make(kinds[group]))
        for group in np.flatnonzero(counts)
    ]


@dataclass(frozen=True)
class RemoteBlends:
    """`sources` are those of the main blend, as far as they ran."""

    context: Context
    sources: dict[str, Terms]

    def kind_for_linked(self, count: int) -> str:
        """For so many nodes that have edges."""
        learned = self._work.learned
        can_do_without = not learned.is_final or f"{_FEW_LINKED}/blend" in learned
        return _FEW_LINKED if count < _TREES_FROM and self._has_trees and can_do_without else LINKED

    def make(self, kind: str) -> tuple[Scorer, Sample | None]:
        context = self.context
        evidence = dict(self._own)
        if kind != LONE:
            evidence["surroundings"] = self._surroundings(with_trees=kind == LINKED and self._has_trees)
        shares = {"class shares": self.sources["class shares"]}
        sample = None
        if not self._work.learned.is_final:
            evidence = _with_priors(context, evidence)
            sample = replace(make_sample(context, (shares | evidence).values()), facts=None)
        blend = self._work.learned(f"{kind}/blend", weigh, sample)
        return Scorer(context.work, shares | evidence, blend, context.plan.size.span), sample

    @property
    def _work(self) -> Workspace:
        return self.context.work.within("remote")

    @property
    def _worth(self) -> float | None:
        """Of a node's own features, if there are any."""
        learned = self.context.work.learned
        return learned["worth of features"] if "worth of features" in learned else None  # noqa: SIM401

    @property
    def _has_trees(self) -> bool:
        context = self.context
        has_columns = context.design.table is not None or bool(context.work.graph.relations)
        return self._work.learned.keep("has trees", has_columns and len(context.plan.held.nodes) > 0)

    @cached_property
    def _runs(self) -> list[Run]:
        """What lies around a node also tells where it is, and that says nothing elsewhere."""
        return runs_by_region(self._work, self.context.problem.trusted, self.context.plan)

    @cached_property
    def _own(self) -> dict[str, Terms]:
        """Diffused rows hold less noise, so weights that are learned from them suit a node's own row too."""
        if (worth := self._worth) is None:
            return {}
        design = self.context.design
        found = OutOfFold(self._runs)
        for run in self._runs if worth else ():
            scores = regress(run, "diffused, ridge", design.diffused, applied_to=design.own).scores
            found.add(run, "own, as diffused", scores.mul_(worth))
        features = self.sources.get("features")
        tables = own_tables(self.context) if features is None else features.tables(OWN)
        return {"features": self._read(tables, found, worth)}

    def _surroundings(self, with_trees: bool) -> Terms:
        """Hundreds of neighbours' columns tell even the communities of a graph that has no regions.

        So they count by the worth of a node's own.
        """
        design = self.context.design
        runs = self._runs
        table = design.table
        worth = self._worth or 0.0
        found = OutOfFold(runs)
        around = [standardised(self._work, "around", design.around_for_trees.float())]
        if table is not None:
            around.append(design.own[0])
        wide = {}
        if worth:
            wide["diffused, ridge"] = design.diffused
            wide["near, ridge"] = [*design.own, *chain.from_iterable(design.around())]
        for run in runs:
            found.add(run, "around, ridge", regress(run, "around, ridge", around).scores)
            for name, columns in wide.items():
                found.add(run, name, regress(run, name, columns).scores.mul_(worth))
        if with_trees:
            blocks = [design.around_for_trees] if table is None else [table.raw, design.around_for_trees]
            categories = [] if table is None else table.categories
            # Degrees are small whole numbers, between which a random split may never fall.
            is_smooth = table is not None
            grown = self._work.learned("around, trees", boosted, runs, [blocks] * len(runs), categories, is_smooth)
            for run, trees in zip(runs, grown, strict=True):
                found.add(run, "around, trees", trees(blocks))
        return self._read({}, found, worth)

    def _read(self, tables: dict[str, Tensor], found: OutOfFold, worth: float) -> Terms:
        """A node that has a validation label is then answered as any other is."""
        terms = read_tables(self.context, tables | found.tables(), worth=worth)
        found.restore()
        return terms


def _with_priors(context: Context, evidence: dict[str, Terms]) -> dict[str, Terms]:
    """Each term is calibrated by itself, so together they start from a weight of 1, if any is of use."""
    gains = [gain for terms in evidence.values() for gain in held_out_gains(context, terms).values()]
    worth = max(worth_of(max(gains)), *(terms.worth for terms in evidence.values()))
    prior = worth / len(gains), spread_for(max(gains))
    return {name: replace(terms, prior=prior) for name, terms in evidence.items()}

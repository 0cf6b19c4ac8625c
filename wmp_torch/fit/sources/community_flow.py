"""The flow for real graphs of tight groups and hubs. It keeps no arc state.

A node gathers its neighbours' messages, one lane for each class, adds its own evidence, and sends θ·s·H/(1 + (1−θ²)C),
with C the sum of the lanes and s = √(2/degree). That damping is the paper's weighting under a strong, planted K.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.engine import budget
from wmp_torch.engine.backends.damping import Damping
from wmp_torch.fit.context import Context
from wmp_torch.fit.profile import Profile
from wmp_torch.fit.scoring import ROWS_ABREAST
from wmp_torch.fit.sources.votes import FORMS, Scales, Votes, list_terms, measure_scales
from wmp_torch.fit.terms import Finding, Route, Terms
from wmp_torch.fit.workspace import Request
from wmp_torch.native import memory

# Evidence then keeps a third of its weight over eight steps, as in label propagation with α = 0.9.
THETA = 0.93
_LOSS = 1 - THETA**2
# A label is worth a little more than one neighbour that is sure.
_WORTH = 1.2
LABEL_PRECISION = _WORTH / _LOSS
_READINGS = 6
# A few labels may reach only a handful of the sampled nodes, and which class wins those is then mostly chance.
_EVEN_VOTES = 32
_NAMES = (*(f"{form} {number + 1}" for form in FORMS for number in range(_READINGS)), "won", "usual")


class CommunityFlow(NamedTuple):
    """
    Attributes:
        depths: of the readings.
        nodes: how many rows of the readings are the graph's.
        sampled: [readings, sample, span].
    """

    depths: list[int]
    votes: Votes
    nodes: int
    sampled: np.ndarray

    @property
    def name(self) -> str:
        return "community"

    @property
    def depth(self) -> int:
        return self.depths[-1]

    def energy(self) -> Tensor:
        return self.votes.readings[-1, : self.nodes].sum(1).mul_(_LOSS).reciprocal_()

    def route(self, context: Context) -> Route:
        shares = torch.from_numpy(self.votes.scales.usual[-1, : context.plan.size.classes]).double().clamp(min=1e-9)
        spectrum = Spectrum.planted(shares, THETA)
        evidence = context.evidence(spectrum, LABEL_PRECISION, np.ones((context.plan.runs + 1, 1)))
        return Route(context.work.graph, spectrum, evidence, self.depth, context.profile.gain, shares.sqrt())

    def conductances(self) -> np.ndarray:
        return np.einsum("rnk->rn", self.sampled)

    def classes_by_depth(self) -> dict[int, np.ndarray]:
        leading = np.where(self.sampled.any(2), self.sampled.argmax(2), self.votes.scales.usual[-1].argmax())
        return dict(zip(self.depths, leading, strict=True))


def find(context: Context) -> Finding | None:
    plan = context.plan
    if not plan.flows.plain:
        return None
    graph = context.work.graph
    damping = _damping(context)
    learned = context.work.learned
    depths = learned("depths", _depths, context)
    budget.check_plain_flow(graph.table_rows, plan.size.span, plan.runs, depths[-1], graph.device)
    padded_rows = -(-graph.num_nodes // ROWS_ABREAST) * ROWS_ABREAST
    readings = memory.empty((_READINGS, padded_rows, plan.size.span), torch.float32, graph.device)
    readings[:, graph.num_nodes :] = 0
    tables = readings[:, : graph.num_nodes].unbind()
    context.work.propagate(damping, plan.runs, list(zip(depths, tables, strict=True)))

    assert damping.own_row is not None
    reached = torch.addmv(damping.own_row.float(), tables[-1], readings.new_ones(plan.size.span)) > 0
    if context.problem.depth is None:
        context.work.extend(tables[-1], reached, damping)

    def terms(arrived: np.ndarray) -> Terms:
        k = plan.size.classes
        shares = np.zeros(plan.size.span, np.float32)
        shares[:k] = context.shares.nodes.clip(min=1e-6)
        conductance = np.einsum("rnk->rn", arrived)
        unlabelled = arrived[:, plan.at_unlabelled]
        scales = learned("vote scales", measure_scales, unlabelled, conductance[:, plan.at_unlabelled], shares)
        sampled = list_terms(arrived, scales)
        won = learned("votes won", _shares_won, sampled[4, plan.at_unlabelled, :k], conductance[4, plan.at_unlabelled])
        facts = _facts(conductance[:, plan.at_held], conductance[:, plan.at_unlabelled], scales)
        facts["flow"] = [np.log(depths[-1]) - 2.5, abs(won - shares[:k]).sum()]
        votes = Votes(readings, scales)
        return Terms(
            names=_NAMES,
            sampled=sampled,
            scores=votes,
            constant=np.log(np.stack([won, scales.usual[3, :k]]) + 1e-6),
            facts=facts,
            reached=reached,
            flow=CommunityFlow(depths, votes, graph.num_nodes, arrived),
        )

    return Finding([Request(readings, plan.sample)], terms)


def _depths(context: Context) -> list[int]:
    size = context.plan.size
    return reading_depths(context.profile, size.labels + size.guesses < 10 * size.classes, context.problem.depth)


def reading_depths(profile: Profile, are_labels_few: bool, depth: int | None) -> list[int]:
    """Unless its `depth` is given: the sparser a graph and the fewer its labels, the more steps it takes to cross."""
    if depth is None:
        degree = max(profile.mean_degree, 1)
        least = min(max(round(3 + 60 / degree), 4), 6)
        depth = min(max(int(100 / degree), least), 16)
        depth *= 2 if are_labels_few else 1
    return [min(mark, depth) for mark in (1, 2, 3, max(4, depth // 4), max(5, depth // 2), depth)]


def damping_of(profile: Profile, own: Tensor, own_row: Tensor, fold: Tensor | None = None) -> Damping:
    """For `own` evidence in which a label has the `LABEL_PRECISION`."""
    return Damping(own, profile.gain * THETA, own_row, fold, _LOSS)


def _damping(context: Context) -> Damping:
    """The table of evidence holds nothing, a label of each class, and then the guesses."""
    work = context.work
    k = context.plan.size.classes
    span = context.plan.size.span
    own = work.tensor(np.float32(LABEL_PRECISION) * np.eye(k + 1, span, -1, np.float32))
    index = torch.zeros(work.graph.num_nodes, dtype=torch.int32, device=work.graph.device)
    if (guesses := context.guesses) is not None:
        own = torch.cat([own, torch.nn.functional.pad(_own_evidence(context), (0, span - k))])
        index[guesses.nodes] = (guesses.index[guesses.nodes] + (k + 1)).int()
    index[context.nodes] = (context.labels + 1).int()
    return damping_of(context.profile, own, index, context.plan.fold)


def _own_evidence(context: Context) -> Tensor:
    """[table, k]. A guess is part class shares, which say nothing, and part c. With c = 1 it counts as a label."""
    assert context.guesses is not None
    shares = context.work.tensor(context.guesses.noise.shares, torch.float32)
    beliefs = context.guesses.beliefs(shares)
    # The floor lets a guess that says next to nothing still reach other nodes.
    excess = (beliefs - shares * (beliefs / shares).amin(1, keepdim=True)).clamp_(min=0).add_(shares, alpha=1e-4)
    return excess * _WORTH / (1 - (THETA * excess.sum(1, keepdim=True)) ** 2)


def _shares_won(directions: np.ndarray, conductance: np.ndarray) -> np.ndarray:
    """[k], smoothed: how many of the reached nodes lean to each class. Ties are shared."""
    leads = np.exp(20 * (directions.T - directions.T.max(0)))
    won = np.einsum("kn,n->k", leads, (conductance > 0) / leads.sum(0))
    won += max(2, _EVEN_VOTES / len(won))
    return won / won.sum()


def _facts(held: np.ndarray, unlabelled: np.ndarray, scales: Scales) -> dict[str, np.ndarray | list[float]]:
    """For each reading, from its conductances: whom it reaches, and whether held-out labels get as much as others."""
    count = max(held.shape[1], 1)
    others = unlabelled.shape[1]
    typical = scales.typical[:, None]
    held_log = np.log(held / (held + typical) + 1e-3)
    log = np.log(unlabelled / (unlabelled + typical) + 1e-3)
    mean = log.sum(1) / others
    return {
        "reach": (unlabelled > 0).sum(1) / others,
        "reach of labels": (held > 0).sum(1) / count,
        "shift": np.tanh((held_log.sum(1) / count - mean) / 2) * bool(held.size),
        "unevenness": np.sqrt(np.square(log - mean[:, None]).sum(1) / others) / 2,
        "contrast": np.log(scales.contrast + 1e-4) / 2,
        "conductance": np.log(scales.typical + 1e-4) / 4,
    }

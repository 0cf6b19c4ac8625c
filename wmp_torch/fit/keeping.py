"""Completes what a fit has learned, so that it can be applied to any graph."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.blockmodel import BlockModel
from wmp_torch.fit.assessment import graph_shares
from wmp_torch.fit.context import Context
from wmp_torch.fit.metrics import Heldout
from wmp_torch.fit.novelty import reference_of
from wmp_torch.fit.record import Record
from wmp_torch.fit.remote import LINKED, LONE, RemoteBlends, has_remote_blends
from wmp_torch.fit.weighing import cross_fitted

# What may score a node in place of the main blend.
UNREACHED = "unreached"
FALLBACKS = (LONE, LINKED, UNREACHED)


class Baseline(NamedTuple):
    """How a fit did on its own graph. Only `heldout` and `model` count absent classes.

    Attributes:
        heldout: without its nodes.
        fallback_proba: for each of the `FALLBACKS` that the fit has, [held, k] what it says of the held-out labels.
        fallback_shares: for each of them, the share of the predictions that it made.
        shares: [k], of the graph.
        density: [k], the evidence for each class, in labels for each node.
        conductance: that of the leading flow at a typical node.
    """

    heldout: Heldout | None
    gains: dict[str, float]
    model: BlockModel
    fallback_proba: dict[str, np.ndarray]
    fallback_shares: dict[str, float]
    shares: np.ndarray
    density: np.ndarray
    conductance: float


def complete(record: Record) -> dict[str, Any]:
    """All that was learned. The blends for nodes far from any label are fitted now, if the graph had no such node."""
    fitted = record.fit
    context = record.fresh_context()
    held = len(context.plan.held.nodes)
    fallback_proba = {UNREACHED: np.tile(fitted.shares_unreached(), (held, 1))}
    if has_remote_blends(context):
        blends = RemoteBlends(context, fitted.scorer.sources)
        for kind in (LINKED, LONE) if "features" in fitted.scorer.sources else (LINKED,):
            sample = blends.make(kind)[1]
            assert sample is not None
            fallback_proba[kind] = cross_fitted(sample).T
    reference_of(record, context)
    baseline = Baseline(
        heldout=None if record.heldout is None else record.heldout.without_nodes(),
        gains=record.gains,
        model=record.model,
        fallback_proba=fallback_proba,
        fallback_shares=fallback_shares(record),
        shares=graph_shares(fitted),
        density=evidence_density(context, fitted.scored_count()),
        conductance=_typical_conductance(record),
    )
    return context.work.learned.values | {"baseline": baseline, "absent classes": record.absent}


def evidence_density(context: Context, nodes: int) -> np.ndarray:
    """A noisy label is worth δ² trusted ones."""
    counts = context.plan.counts.astype(np.float64)
    if (guesses := context.guesses) is not None:
        counts += context.plan.size.guesses * guesses.noise.delta**2 * guesses.noise.shares
    return counts / max(nodes, 1)


def fallback_shares(record: Record, distrust: Tensor | None = None) -> dict[str, float]:
    """A node whose main blend gets some `distrust` [n], from 0 to 1, counts in part."""
    fitted = record.fit
    asked = record.problem.inferred
    has_edges = record.problem.graph.strength > 0
    is_remote = torch.zeros_like(asked)
    for remote in fitted.remote:
        is_remote |= remote.nodes
    parts = {LONE: is_remote & ~has_edges, LINKED: is_remote & has_edges, UNREACHED: ~record.reached}
    if distrust is not None:
        kind = LINKED if has_remote_blends(fitted.context) else UNREACHED
        parts[kind] = parts[kind] + distrust
    count = max(int(asked.count_nonzero()), 1)
    return {kind: int((part * asked).sum().round()) / count for kind, part in parts.items()}


def _typical_conductance(record: Record) -> float:
    context = record.fit.context
    conductance = record.energy[context.work.tensor(context.plan.sample)].reciprocal()
    return float(conductance[conductance > 0].median().nan_to_num())

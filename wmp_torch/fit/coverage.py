"""Which nodes the held-out labels can speak for, by their degrees and by how near they lie to other labels."""

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from wmp_torch.fit.estimates.selection import Shift, compare
from wmp_torch.fit.folds import Probes
from wmp_torch.fit.terms import Context, Propagation

# The chance that what neighbours say is worthless for nodes that are unlike all labelled ones.
UNSEEN_WORTHLESS = 0.9
# A class's labels are extreme where three quarters of the nodes lie beyond them all.
_EXTREME = 0.75
NEGLIGIBLE, _NOTABLE = 0.005, 0.1
# With each step, evidence says this much less about how near the labels are.
_FADING = 0.25


def unfamiliar_nodes(context: Context, flow: Propagation, degree: Shift, exposure: Shift) -> Tensor | None:
    """[n], where labels are not typical: from 0 within the range of nine tenths of them to near 1 beyond all."""
    graph, probes, found = context.problem.graph, context.seeds.folds.probes, None
    assert flow.history is not None
    for chance, every, probed in (
        (degree.higher, graph.strength, graph.strength[probes.rows]),
        (degree.lower, -graph.strength if degree.lower > _NOTABLE else graph.strength, -graph.strength[probes.rows]),
        (exposure.higher, flow.near, flow.history.conductance[:2][-1]),
    ):
        if chance > _NOTABLE:
            last, usual = np.quantile(probes.gather(graph, probed)[probes.held], [0, 0.1])
            beyond = (
                (usual * (1 - 1e-5 * np.sign(usual)) - every) / (usual - last + 1e-3 * abs(usual) + 1e-30)
            ).clamp_(0, 1)
            beyond *= UNSEEN_WORTHLESS * (chance - _NOTABLE) / (1 - _NOTABLE)
            found = beyond if found is None else torch.maximum(found, beyond)
    return found


def traits_of(context: Context, flow: Propagation) -> np.ndarray:
    """[3, probes]: the degree; the conductance that arrives, the earliest counting most; and that by edge."""
    graph, probes = context.problem.graph, context.seeds.folds.probes
    assert flow.history is not None
    degree, conductance = (
        probes.gather(graph, part) for part in (graph.strength[probes.rows], flow.history.conductance)
    )
    steps = np.arange(len(conductance))
    # The first step is left out, as it reaches only one side of a two-sided graph.
    exposure = np.einsum("t,tn->n", _FADING**steps * (steps > 0), conductance)
    return np.stack([degree, exposure, exposure / np.maximum(degree, 1e-30)])


def compare_trait(probes: Probes, traits: np.ndarray, row: int, weight: np.ndarray) -> Shift:
    """The held-out labels with the witnesses, where evidence has reached them."""
    held, witnesses = (traits[1, probes.held] > 0) & (weight > 0), traits[1, probes.witnesses] > 0
    return compare(traits[row, probes.held][held], traits[row, probes.witnesses][witnesses], weight[held])


def chosen_by_degree(probes: Probes, traits: np.ndarray) -> tuple[Shift, float]:
    """Whether the labels of some class nearly all have extreme degrees, and the chance that another's then do not."""
    pooled = compare_trait(probes, traits, 0, np.ones(len(probes.labels)))
    common = np.flatnonzero(np.bincount(probes.labels) * 10 >= len(probes.labels))
    if pooled.chance < NEGLIGIBLE or not len(common):
        return Shift(0, 0, 0), 0.0
    unseen = np.array([compare_trait(probes, traits, 0, 1.0 * (probes.labels == label)).unseen for label in common])
    extreme = expit((unseen - _EXTREME) / 0.03)
    return pooled._replace(missed=float(extreme.max())), float(pooled.chance * np.ptp(extreme))

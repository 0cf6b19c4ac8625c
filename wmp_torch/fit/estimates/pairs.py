"""Labelled pairs at the ends of non-backtracking walks. In a block model they follow the powers of K."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.engine.walks import walk_sums
from wmp_torch.fit.plan import Plan, Size
from wmp_torch.fit.workspace import Workspace

# The modes of the walks are read from this many lengths in a row.
_MODE_LENGTHS = 4
_MANY_WALKS = 30
# This many pairs of labels for each class give θ to about 0.05.
_ENOUGH_PAIRS = 250


class Modes(NamedTuple):
    """What the walks show of the graph's own spectrum, whatever the classes.

    Attributes:
        alike, unlike: the largest and the smallest real θ of a mode.
        growth: the factor by which the number of walks grows with their length.
        mixed: the share of nodes that many walks reach. Until it is large, a mode may not have shown itself.
        correlation: between the classes' walks at one length and the next.
    """

    alike: float = 0.0
    unlike: float = 0.0
    growth: float = 0.0
    mixed: float = 0.0
    correlation: float = 0.0


class Pairs(NamedTuple):
    """Pairs within a group are left out, because a walk that returns to its start would count as one.

    Nᵢ walks of a length reach label i from the labels of one group and class, and Tᵢ from all other groups. Most of
    Nᵢ is the share s of Tᵢ that it has at any node, so xᵢ = Nᵢ − sTᵢ is what the classes explain. Each label's row is
    divided by 1 + Tᵢ/T̄, with T̄ typical, so that none in a dense core can outvote the rest.

    Attributes:
        lengths: those that were counted.
        excess: [lengths, k, k], Σ xᵢ, both ways round.
        found: [lengths], Σ Nᵢ likewise.
        dispersion: [lengths], the variance of the excess for each pair found: 1 where no two walks share an edge.
    """

    lengths: np.ndarray
    excess: np.ndarray
    found: np.ndarray
    dispersion: np.ndarray
    modes: Modes


def walk_length(size: Size, labels: float) -> int:
    """The least ℓ from 3 to 6 at which two halves of the labels expect enough pairs, (labels/2)² dˡ / n."""
    enough = _ENOUGH_PAIRS * size.classes * size.between(1, 40) * size.nodes
    return next((length for length in (3, 4, 5) if labels**2 / 4 * (size.arcs / size.nodes) ** length >= enough), 6)


def count_pairs(
    work: Workspace, plan: Plan, rows: Tensor, labels: Tensor, group: Tensor, groups: int, lengths: Sequence[int]
) -> Pairs:
    """Walks start from the `rows` of every `group` but the last, and end at those of a later one."""
    k = plan.size.classes
    sources = (groups - 1) * k
    cell = group * k + labels
    # What the classes explain fades as θˡ, and soon lies below the digits of float32.
    dtype = torch.float32 if lengths[-1] <= 6 else torch.float64
    start = torch.zeros(work.graph.num_nodes, sources, dtype=dtype, device=rows.device)
    start[rows, cell.clamp(max=sources - 1)] = (cell < sources).to(dtype)
    sampled, places = work.owned(plan.walk_ends)
    read = torch.cat([rows, sampled])
    sums = enumerate(islice(walk_sums(work.graph, start, work.backend), lengths[-1] + 1))
    arrived = torch.stack([walks.index_select(0, read) for length, walks in sums if length in lengths])
    arrived = arrived.clamp_(min=0).double()
    ends = arrived[:, : len(rows)]

    modes = Modes()
    if len(plan.walk_ends):
        around = work.collect(arrived[:, len(rows) :], places, len(plan.walk_ends))
        share = np.einsum("ln,lns->ls", _bounded(around.sum(2)), around) + 1e-300
        by_class = around[-_MODE_LENGTHS:].reshape(-1, len(plan.walk_ends), groups - 1, k).sum(2)
        modes = _modes(by_class.transpose(0, 2, 1))
    else:
        share = work.host_total(ends.sum(1)) + 1e-300
    share /= share.sum(1, keepdims=True)

    column_group = torch.arange(sources, device=rows.device) // k
    others = (column_group != group[:, None]).double()
    earlier = (column_group < group[:, None]).double()
    expected = work.tensor(share)[:, None] * others
    total = (ends * others).sum(2, keepdim=True)
    count = max(int(work.host_total(np.array(len(rows)))), 1)
    damping = 1 / (1 + total / (work.total(total.log1p().sum(1, keepdim=True)) / count).exp())
    excess = (ends - expected * total / expected.sum(2, keepdim=True).clamp(min=1e-300)) * earlier * damping
    excess = excess.unflatten(2, (-1, k)).sum(2)
    found = (ends * earlier * damping).sum(2, keepdim=True)
    # Counts that happen to equal their expectation are no more exact than Poisson's.
    variance = torch.maximum(excess.square().sum(2, keepdim=True) * k / (k - 1), found * damping / 2)

    table = ends.new_zeros(k, len(lengths), k + 2)
    table.index_put_((labels,), torch.cat([excess, found, variance], dim=2).transpose(0, 1), accumulate=True)
    summed = work.host_total(table).transpose(1, 0, 2)
    one_way = summed[..., :k]
    pairs, variances = summed[..., k:].sum(1).T
    dispersion = (variances + 1e-9) / (pairs + 1e-9)
    return Pairs(np.array(lengths), one_way + one_way.transpose(0, 2, 1), 2 * pairs, dispersion, modes)


def _bounded(totals: np.ndarray) -> np.ndarray:
    """Weights [..., nodes] that hold each node's part in a sum of `totals` to about a typical one."""
    reached = np.maximum((totals > 0).sum(-1, keepdims=True), 1)
    return 1 / (1 + totals / np.exp(np.log1p(totals).sum(-1, keepdims=True) / reached))


def _modes(walks: np.ndarray) -> Modes:
    """From `walks` [lengths, k, nodes]: the extreme real Ritz values of the step from one length to the next, and λ.

    With the constant mode taken out, xₗ₊₁ ≈ λθxₗ along an outlier of the non-backtracking spectrum, while the bulk
    leaves successive lengths uncorrelated. The Ritz values are the eigenvalues of ⟨xₗ, xₘ⟩⁻¹⟨xₗ, xₘ₊₁⟩.
    """
    totals = walks.sum(1)
    weight = _bounded(totals[-2:].sum(0))
    sizes = totals @ weight
    if not sizes[-3:-1].sum() or not sizes[-2:].sum():
        return Modes()
    growth = (
        sizes[-2:].sum() / sizes[-3:-1].sum()
        if len(sizes) < 4
        else (sizes[2:].sum() / max(sizes[:2].sum(), 1e-9)) ** 0.5
    )
    shares = walks @ weight / np.maximum(sizes, 1e-300)[:, None]
    rest = ((walks - shares[..., None] * totals[:, None]) * weight).reshape(len(walks), -1)
    rest /= growth ** np.arange(len(walks))[:, None]
    gram = np.einsum("ln,mn->lm", rest, rest)
    ridge = np.diag(0.01 * gram.diagonal()[:-1] + 1e-30 * (1 + sizes[0] ** 2))
    values = np.linalg.eigvals(np.linalg.solve(gram[:-1, :-1] + ridge, gram[:-1, 1:]))
    real = np.r_[values.real[abs(values.imag) <= 0.3 * abs(values.real)], 0].clip(-1, 1)
    correlation = (gram.diagonal(1) / np.sqrt(gram.diagonal()[1:] * gram.diagonal()[:-1] + 1e-300)).mean()
    return Modes(real.max(), real.min(), growth, np.mean(totals[-1] / (totals[-1] + _MANY_WALKS)), correlation)

"""Labelled pairs at the ends of non-backtracking walks. In a block model they follow the powers of K."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmp_torch.engine.walks import walk_sums
from wmp_torch.fit.folds import Probes
from wmp_torch.fit.problem import Labelled, Problem

# The modes of the walks are read from this many lengths in a row.
_MODE_LENGTHS = 4
_MANY_WALKS = 30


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
        excess: [lengths, groups, k, groups, k], Σ xᵢ.
        found: [lengths, groups, groups], Σ Nᵢ over the classes.
        dispersion: [lengths], the variance of the excess for each pair found: 1 where no two walks share an edge.
    """

    lengths: np.ndarray
    excess: np.ndarray
    found: np.ndarray
    dispersion: np.ndarray
    modes: Modes


def count_pairs(
    problem: Problem, probes: Probes, labelled: Labelled, group: Tensor, groups: int, lengths: Sequence[int]
) -> Pairs:
    """Walks start from every `group` but the last, and end at a later one."""
    graph, k, (rows, labels) = problem.graph, problem.num_classes, labelled
    sources, cell = (groups - 1) * k, group * k + labels
    # What the classes explain fades as θˡ, and soon lies below the digits of float32.
    dtype = torch.float32 if lengths[-1] <= 6 else torch.float64
    start = torch.zeros(graph.num_nodes, sources, dtype=dtype, device=graph.device)
    start[rows[cell < sources], cell[cell < sources]] = 1
    read = torch.cat([rows, probes.rows])
    sums = enumerate(islice(walk_sums(graph, start, problem.backend), lengths[-1] + 1))
    arrived = torch.stack([walks.index_select(0, read) for length, walks in sums if length in lengths]).clamp_(min=0)
    ends, around = arrived[:, : len(rows)].double(), arrived[:, len(rows) :]
    if len(probes.nodes):
        weight = torch.from_numpy(_bounded(probes.gather(graph, around.sum(2)))).to(ends, non_blocking=True)[
            :, None, probes.places
        ]
        share = graph.total((weight @ around.double())[:, 0]).cpu().numpy() + 1e-300
    else:
        share = graph.total(ends.sum(1)).cpu().numpy() + 1e-300
    share /= share.sum(1, keepdims=True)
    column_group = torch.arange(sources, device=graph.device) // k
    others, earlier = (column_group != group[:, None]).double(), (column_group < group[:, None]).double()
    expected = torch.from_numpy(share).to(ends, non_blocking=True)[:, None] * others
    total = (ends * others).sum(2, keepdim=True)
    excess = (ends - expected * total / expected.sum(2, keepdim=True).clamp(min=1e-300)) * earlier
    count = int(graph.total(torch.tensor(len(rows))))
    damping = 1 / (1 + total / (graph.total(total.log1p().sum(1, keepdim=True)) / max(count, 1)).exp())
    excess, found = excess * damping, (ends * earlier * damping).unflatten(2, (-1, k)).sum(3)
    variance = (excess.unflatten(2, (-1, k)).sum(2) ** 2).sum(2, keepdim=True) * k / (k - 1)
    # Counts that happen to equal their expectation are no more exact than Poisson's.
    variance = torch.maximum(variance, found.sum(2, keepdim=True) * damping / 2)
    table = ends.new_zeros(groups * k, len(lengths), sources + groups)
    table.index_put_((cell,), torch.cat([excess, found, variance], dim=2).transpose(0, 1), accumulate=True)
    summed = graph.total(table).cpu().numpy().transpose(1, 0, 2).reshape(len(lengths), groups, k, -1)

    one_way = np.zeros((len(lengths), groups, k, groups, k))
    one_way[:, :, :, :-1] = summed[..., :sources].reshape(len(lengths), groups, k, -1, k)
    between = np.pad(summed[..., sources:-1].sum(2), ((0, 0), (0, 0), (0, 1)))
    dispersion = (summed[..., -1].sum((1, 2)) + 1e-9) / (between.sum((1, 2)) + 1e-9)
    by_class = probes.gather(graph, around[-_MODE_LENGTHS:].unflatten(2, (-1, k)).sum(2).mT)[..., probes.witnesses]
    both_ways = one_way + one_way.transpose(0, 3, 4, 1, 2), between + between.transpose(0, 2, 1)
    return Pairs(np.array(lengths), *both_ways, dispersion, _modes(by_class))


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

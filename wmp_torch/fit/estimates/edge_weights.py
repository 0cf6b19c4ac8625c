"""How far the weights tell good edges from bad.

An arc of relative weight r ≤ 1 gets the multiplier min(1, r/ε). With ε = 1 the weights count as they are, with a small
ε nearly all edges count alike, and with any ε a weight that tends to 0 tends to no edge.
"""

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from wmp_torch.engine.short_walks import Walks, short_walks
from wmp_torch.fit.problem import Labelled
from wmp_torch.fit.workspace import Workspace
from wmp_torch.graph import Graph

# The prior mean of log₁₀ ε is 0: where the labels cannot tell, weights mean what they say.
_LOG_CAPS = np.array([0.55, -1, -2, -3, -5])
_PRIOR = np.array([0.84, 0.04, 0.04, 0.04, 0.04])
_WALKS = 30_000
# Among nearest neighbours, weights and triangles have a rank correlation of 0.4 to 0.8.
_GEOMETRIC = 0.35
_THETAS = np.array([-0.5, 0, 0.1, 0.25, 0.5, 0.75, 0.95])[:, None]


def with_useful_weights(work: Workspace, sample: Labelled) -> Graph:
    """The graph under the posterior mean of log ε, given how well the labels in `sample` predict each other.

    A fit that saw no weights uses none.
    """
    graph = work.graph
    assert graph.weight is not None
    if work.learned.is_final and "weight cap" not in work.learned:
        return graph.with_weight(None)
    cap = work.learned("weight cap", _fit_cap, graph, sample)
    # Unweighted steps are faster, and where the weights are useless, a factor of 2 on a few is of no account.
    light = work.host_total(np.array(bool(graph.num_arcs and graph.weight.amin() < cap * (1 + cap) / 2)))
    return graph.with_weight(graph.weight.div(cap).clamp_(max=1) if light else None, cap)


def _fit_cap(graph: Graph, sample: Labelled) -> float:
    walks = short_walks(graph, sample.nodes, _WALKS)
    log_cap = float(softmax(np.log(_PRIOR) + _log_evidence(walks, sample)) @ _LOG_CAPS)
    return min(1.0, 10 ** (log_cap * (1 - _geometric(*walks))))


def _geometric(one: Walks, two: Walks) -> float:
    """From 0 to 1, how plainly heavy edges close more triangles than light ones, as similarities of points do.

    Short walks between labels then flatter light edges: they reach further, and their harm shows only on long walks.
    """
    edges = (one.start << 32 | one.end)[one.start < two.starts]
    heavy = one.weights[0, one.start < two.starts]
    if len(edges) < 3:
        return 0.0
    ends = np.sort(two.start << 32 | two.end)
    triangles = ends.searchsorted(edges, "right") - ends.searchsorted(edges, "left")
    # Within each start's own edges, and by rank.
    ranks = np.stack([1.0 * np.sort(part).searchsorted(part) for part in (heavy, triangles)])
    start = edges >> 32
    ranks -= np.stack([np.bincount(start, row)[start] for row in ranks]) / np.bincount(start)[start]
    correlation = ranks[0] @ ranks[1] / (np.linalg.norm(ranks, axis=1).prod() + 1e-30)
    return float(np.clip((correlation - len(edges) ** -0.5) / _GEOMETRIC, 0, 1) ** 2)


def _log_evidence(walks: tuple[Walks, Walks], sample: Labelled) -> np.ndarray:
    """For each ε, the sum over lengths 1 to 4 of log Σ_θ Πᵢ √(1 + θ vᵢ/(nᵢ + w̄)).

    nᵢ is the weight of the walks that reach label i from the others, vᵢ their excess for its own class over chance, and
    w̄ the weight of a typical walk. The half is because each pair counts at both ends.
    """
    count = walks[0].starts
    ids, column = np.unique(np.concatenate([sample.nodes[:count], *(part.end for part in walks)]), return_inverse=True)
    columns = np.split(column, np.cumsum([count, len(walks[0].end)]))
    classes, sizes = np.unique(sample.labels[:count], return_inverse=True, return_counts=True)[1:]
    chance = (sizes[classes] - 1) / max(count - 1, 1)
    everyone = np.arange(count)
    # Only nodes that two walks reach can join a pair.
    meets = np.bincount(column, minlength=len(ids)) > 1
    number = meets.cumsum() - 1
    kept = [meets[part] for part in columns]
    evidence = np.zeros(len(_LOG_CAPS))
    starts = [everyone, *(part.start for part in walks)]
    for place, cap in enumerate(10 ** _LOG_CAPS.clip(max=0)):
        weights = [np.ones(count), *(np.minimum(part.weights / cap, 1).prod(0) for part in walks)]
        typical = weights[1] @ weights[1] / max(weights[1].sum(), 1e-30)
        reach = [
            sp.csr_array((weight[keep], (start[keep], number[end[keep]])), (count, meets.sum() + 1))
            for weight, start, end, keep in zip(weights, starts, columns, kept, strict=True)
        ]
        for length in range(1, 5):
            ours = reach[length // 2]
            theirs = reach[(length + 1) // 2]
            by_class = sp.csr_array((np.ones(count), (classes, everyone)), (len(sizes), count)) @ theirs
            own = ours.multiply(theirs).sum(1)
            row = np.repeat(everyone, np.diff(ours.indptr))
            alike = np.bincount(row, ours.data * by_class.toarray()[classes[row], ours.indices], count) - own
            every = (ours @ theirs.sum(0) - own).clip(min=0)
            excess = (alike / chance.clip(min=1e-9) - every) * (chance > 0) / (every + typical**length + 1e-30)
            evidence[place] += np.logaddexp.reduce(np.log((1 + _THETAS * excess).clip(min=0.02)).sum(1) / 2)
    return evidence

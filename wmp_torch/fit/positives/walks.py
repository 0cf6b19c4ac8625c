"""The terms that a ranking takes from links alone: walks from the known nodes, and degrees.

The walks restart as in personalised PageRank. Their density is taken for each edge, so that hubs get no more, and over
its mean. The mean of its logarithm around a node is high only where all of its neighbourhood is near the positives.
"""

import math
from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor

from wmp_torch.engine.backends.damping import Damping
from wmp_torch.engine.layout import padded
from wmp_torch.engine.submatrix import Submatrix
from wmp_torch.fit.plan import Size
from wmp_torch.fit.positives.batch import Batch, lanes_abreast
from wmp_torch.fit.positives.known import ALL, LANES, NEGATIVES
from wmp_torch.fit.workspace import Workspace
from wmp_torch.graph import Graph
from wmp_torch.graph.edge_types import Relation
from wmp_torch.native import memory

ALPHA = 0.95
# A density counts from about this share of the mean on.
_FAINT = 0.1
_SMOOTHING_STEPS = 4
_FEWEST_STEPS = 5
_MOST_STEPS = 12
# A walk takes the steps in which a tree of the graph's mean degree would grow by e to this power.
_GROWTH = 20

NEAR = ("one step", "two steps", "density", *(f"smoothed {steps}" for steps in range(_SMOOTHING_STEPS + 1)))
DEGREES = ("degree", "neighbours' degrees", "like in degree", "like in neighbours' degrees", "unlinked", "more visits")
CLEARED = ("one step from negatives", "density of negatives", "smoothed negatives")
TERMS = (*NEAR, *DEGREES, *CLEARED)
_OF_NEGATIVES = dict(zip(("one step", "density", "smoothed 2"), CLEARED, strict=True))


def steps_on(graph: Graph) -> int:
    """Fewer where walks spread fast, and on large graphs."""
    mean_degree = graph.num_arcs / max(int(graph.strength.count_nonzero()), 1)
    affordable = Size(graph.num_nodes, graph.num_arcs, classes=2, labels=0).between(_FEWEST_STEPS + 1, _MOST_STEPS)
    return min(max(round(_GROWTH / math.log(2 + mean_degree)), _FEWEST_STEPS), affordable)


def start_scale(strength: Tensor) -> Tensor:
    """The density that a walk starts with. A node with many edges says more, though less for each."""
    return strength.clamp(min=1).rsqrt_()


def link_terms(work: Workspace, batch: Batch) -> Tensor:
    """[sets, terms, n], valid while the `batch` lives. A positive's are those of the walks that are blind to it.

    Without negatives, the `CLEARED` terms would be 0, and are left out.
    """
    graph = work.graph
    names = TERMS if batch.has_negatives else TERMS[: -len(CLEARED)]
    terms = memory.borrowed((len(batch), len(names), graph.num_nodes), torch.float32, graph.device, owner=batch)
    term = dict(zip(names, terms.unbind(1), strict=True))
    inverse = graph.strength.clamp(min=1e-12).reciprocal_()
    _read_walks(work, batch, inverse, terms)

    degree = graph.degree.clamp_(min=1).float()
    mean_degree = graph.num_arcs / graph.strength.count_nonzero().clamp(min=1)
    # PageRank itself counts visits, of which a node gets more with each edge.
    torch.mul(term["density"], degree / mean_degree.clamp(min=1), out=term["more visits"])
    for name in (*NEAR[:3], "more visits", *CLEARED[: 2 * batch.has_negatives]):
        scale = ALPHA * inverse if "step" in name else 1
        term[name].mul_(scale / _FAINT).log1p_()
    term["more visits"] -= term["density"]

    log_degree = degree.log_()
    around = work.neighbour_sum(log_degree[:, None])[:, 0] * inverse
    for name, values in (("degree", log_degree), ("neighbours' degrees", around)):
        term[name].copy_(values)
        _likeness(values, batch, term[f"like in {name}"])
    term["unlinked"].copy_((graph.strength == 0).float())
    return terms


def with_all_terms(values: Tensor) -> Tensor:
    """[..., terms], with 0 for any that were left out."""
    return torch.nn.functional.pad(values, (0, len(TERMS) - values.shape[-1]))


def _read_walks(work: Workspace, batch: Batch, inverse: Tensor, terms: Tensor) -> None:
    """Fills the `terms` that are `NEAR` and `CLEARED` with what the walks leave, lane by lane."""
    graph = work.graph
    sets = len(batch)
    nodes, start = batch.lanes()
    # Column lane·sets + set is one set's lane.
    start = _scaled(graph, nodes, start)[:, : LANES if batch.has_negatives else NEGATIVES].flatten(1)
    known_rows = work.submatrix(Relation(graph.arcs, graph.arcs), nodes, loop=0)
    width = lanes_abreast(graph)
    firsts = range(0, start.shape[1], width)
    blind = batch.fold * sets + batch.owner
    hidden_by_table = blind.argsort().split((blind // width).bincount(minlength=len(firsts)).tolist())

    # From the last table to the first, so that a positive's blind lane overwrites the lane that sees all.
    for first, hidden in zip(firsts[::-1], hidden_by_table[::-1], strict=True):
        is_whole = first + width > ALL * sets
        positives = batch.positives[hidden]
        columns = blind[hidden] - first
        tables = _walk(work, known_rows, start[:, first : first + width], inverse, is_whole)
        at_positives = []
        for name, table in zip(NEAR, tables, strict=True):
            rows = positives if is_whole or name != NEAR[-1] else torch.searchsorted(nodes, positives)
            at_positives.append(table[rows, columns])
            _copy_columns(table, first - ALL * sets, terms[:, TERMS.index(name)])
            if batch.has_negatives and name in _OF_NEGATIVES:
                _copy_columns(table, first - NEGATIVES * sets, terms[:, TERMS.index(_OF_NEGATIVES[name])])
        terms[batch.owner[hidden], : len(NEAR), positives] = torch.stack(at_positives, dim=1)


def _copy_columns(table: Tensor, first_set: int, term: Tensor) -> None:
    """Into a `term` [sets, n], if the `table`'s columns were those of the sets from `first_set` on."""
    start = max(first_set, 0)
    stop = min(first_set + table.shape[1], len(term))
    if start < stop:
        term[start:stop] = table[:, start - first_set : stop - first_set].T


def _scaled(graph: Graph, nodes: Tensor, weights: Tensor) -> Tensor:
    """Densities at the `nodes` from which a walk reaches a mean of 1 over arcs. Negatives keep the positives' scale."""
    strength = graph.strength[nodes]
    start = weights * start_scale(strength)[:, None, None]
    # A step loses nothing but 1 − α, so the mean is known beforehand.
    growth = sum(ALPHA**step for step in range(steps_on(graph) + 1))
    mean = torch.tensordot(strength, start, 1) * (growth / graph.strength.sum().clamp(min=1e-12))
    mean[NEGATIVES] = mean[ALL]
    return start.div_(mean.masked_fill_(mean == 0, 1))


def _walk(work: Workspace, known_rows: Submatrix, start: Tensor, inverse: Tensor, is_whole: bool) -> Iterator[Tensor]:
    """A table [n, lanes] for each of `NEAR`, valid until the next. Unless it `is_whole`, the last has the known rows.

    They are what the first step gathers, what the second adds, the density, and the means of its logarithm.
    """
    graph = work.graph
    start = torch.nn.functional.pad(start, (0, padded(start.shape[1]) - start.shape[1])).contiguous()
    first, second = memory.empty((2, graph.num_nodes, start.shape[1]), torch.float32, graph.device)
    yield known_rows.transposed_times(start, first)
    density = work.propagate(Damping(first, ALPHA * inverse), 1, [(1, second)], steps_on(graph) - 1)
    yield second
    yield density.index_add_(0, known_rows.rows, start)
    yield density.log1p_()
    for smoothed in islice(work.walk(density, inverse), _SMOOTHING_STEPS - 1 + is_whole):
        yield smoothed
    if not is_whole:
        yield known_rows.times(smoothed).mul_(inverse[known_rows.rows, None])


def _likeness(values: Tensor, batch: Batch, out: Tensor) -> None:
    """[sets, n] from 0 to 1: how near each value is to the positives' mean, for their spread."""
    own = values[batch.positives, None]
    total = (batch.members @ batch.seen).clamp_(min=1e-12)
    mean = batch.members @ (own * batch.seen) / total
    width = (batch.members @ (own.square() * batch.seen) / total - mean.square()).mul_(2).add_(0.3)
    torch.sub(values, mean[:, ALL, None], out=out).square_().div_(width[:, ALL, None])
    blind = batch.owner, batch.fold
    out[batch.owner, batch.positives] = (own[:, 0] - mean[blind]).square_().div_(width[blind])
    out.add_(1).reciprocal_()

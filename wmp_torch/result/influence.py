"""How much of the current that reaches a node comes from each label.

With the conductances fixed, a flow is linear: a label's part is its own current times the sum, over non-backtracking
walks from it, of the product of the arcs' gains wθ/(1 + (1−θ²)C′). The walks are followed back from the node, and
those too faint to repay their arcs are dropped. The corrections for cycles are left out.
"""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray
from torch import Tensor

from wmp_torch.blockmodel.spectrum import MAX_THETA
from wmp_torch.engine import arithmetic
from wmp_torch.engine.frontier import MAX_EXTRA_STEPS
from wmp_torch.fit.terms import Route
from wmp_torch.native.jit import inline, kernel

_message = inline(arithmetic.message)
# The arcs that a step may follow for one node: the first number, and one in the second number of the graph's.
_ARCS, _ARCS_PER = 600, 1000
# Walks end once all that they still carry is this small a part of what they have found.
_FAINT = 0.01


def label_parts(route: Route, energy: Tensor, rows: ndarray, contrasts: ndarray) -> Iterator[tuple[ndarray, ...]]:
    """For each of `rows`, labelled nodes, their classes, and their parts in the margins `contrasts` [rows, k]."""
    graph, evidence, phi = route.graph, route.evidence, route.spectrum.phi.cpu().numpy()
    theta = route.spectrum.theta.cpu().numpy().clip(-MAX_THETA, MAX_THETA)
    size, nodes = max(abs(theta[0]), 1e-6), graph.num_nodes
    index, leaning = evidence.index(nodes).cpu().numpy(), evidence.leaning[:, -1].cpu().numpy()
    current, precision = (table[:, -1].cpu().double().numpy() for table in (evidence.current, evidence.precision))
    arrived = energy.reciprocal() / (1 - size**2)
    none = np.zeros(0, np.float32)
    weight, scale = (none if part is None else part.cpu().numpy() for part in (graph.weight, route.sender_scale))
    by_node = arrived.float().cpu().numpy(), scale, index, precision[:, 0].copy(), current.copy(), leaning.copy()
    shared = graph.rowptr.cpu().numpy(), graph.col.cpu().numpy(), weight, *by_node, size, theta / size
    limits = (route.depth, _ARCS + graph.num_arcs // _ARCS_PER)
    scratch = np.zeros(nodes, np.int32), np.zeros(nodes), np.empty((3, nodes), np.int32), np.empty((6, nodes))
    phi = phi if route.class_scale is None else phi * route.class_scale.cpu().numpy()[:, None]
    for row, contrast in zip(rows, contrasts @ phi, strict=True):
        found, parts = _push(row, contrast, *shared, *limits, *scratch)
        yield found, leaning[index[found]], parts


@kernel()
def _push(
    start: int, contrast: ndarray, rowptr: ndarray, col: ndarray, weight: ndarray, arrived: ndarray, scale: ndarray,
    index: ndarray, precision: ndarray, current: ndarray, leaning: ndarray, theta: float, ratio: ndarray,
    depth: int, budget: int, place: ndarray, parts: ndarray, lists: ndarray, values: ndarray,
) -> tuple[ndarray, ndarray]:  # fmt: skip
    """A front's node has a mass, and the largest piece of it, which cannot return to its origin."""
    front, ahead, labelled = lists[0], lists[1], lists[2]
    mass, piece, origin, next_mass, next_piece, next_origin = (
        values[0],
        values[1],
        values[2],
        values[3],
        values[4],
        values[5],
    )
    front[0], mass[0], piece[0], origin[0] = start, 1.0, 0.0, -1
    count, found, total, contrast, loss = 1, 0, 0.0, contrast.copy(), 1 - theta * theta
    for length in range(depth + 1 + MAX_EXTRA_STEPS):
        carried, arcs = 0.0, 0
        for at in range(count):
            node = front[at]
            carried, arcs = carried + mass[at] * arrived[node], arcs + rowptr[node + 1] - rowptr[node]
            if leaning[index[node]] >= 0:
                if parts[node] == 0:
                    labelled[found], found, parts[node] = node, found + 1, 1e-300
                part = 0.0
                for direction in range(len(contrast)):
                    part += current[index[node], direction] * contrast[direction]
                parts[node] += part * mass[at]
                total += mass[at] * precision[index[node]] * (length > 0)
        if total > 0 and (length >= depth or carried < _FAINT * total):
            break
        grown = 0
        for at in range(count):
            node = front[at]
            first, last = rowptr[node], rowptr[node + 1]
            if total > 0 and arcs > budget and mass[at] * arrived[node] * budget < carried * (last - first):
                continue
            ours = arrived[node] + precision[index[node]]
            for slot in range(first, last):
                other = col[slot]
                passed = mass[at] - piece[at] * (other == origin[at])
                if passed <= 1e-9 * mass[at]:
                    continue
                inward = outward = weight[slot] * theta if len(weight) else theta
                if len(scale):
                    inward, outward = inward * scale[other], outward * scale[node]
                cavity = theirs = arrived[other] + precision[index[other]]
                for _ in range(2):
                    rest = max(ours - _message(cavity, cavity, inward * theta, loss), 0.0)
                    cavity = max(theirs - _message(rest, rest, outward * theta, loss), 0.0)
                passed = _message(passed, cavity, inward, loss)
                if place[other] == 0:
                    ahead[grown], next_mass[grown], next_piece[grown], grown = other, 0.0, 0.0, grown + 1
                    place[other] = grown
                to = place[other] - 1
                next_mass[to] += passed
                if passed > next_piece[to]:
                    next_piece[to], next_origin[to] = passed, node
        for at in range(grown):
            front[at], mass[at], piece[at], origin[at] = ahead[at], next_mass[at], next_piece[at], next_origin[at]
            place[ahead[at]] = 0
        for direction in range(len(contrast)):
            contrast[direction] *= ratio[direction]
        count = grown
        if count == 0:
            break
    nodes, sizes = np.empty(found, np.int64), np.empty(found)
    for at in range(found):
        nodes[at], sizes[at], parts[labelled[at]] = labelled[at], parts[labelled[at]], 0.0
    return nodes, sizes

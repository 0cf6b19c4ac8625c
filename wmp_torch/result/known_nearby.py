"""For a ranking: how much of the walks' density at a node comes from each known node.

The density is linear in the known nodes, and a walk from one is as likely as the walk back. So walks are followed back
from the node, and those too faint to repay their arcs are dropped.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from wmp_torch.fit.positives.known import Known
from wmp_torch.fit.positives.walks import ALPHA, start_scale, steps_on
from wmp_torch.graph import Graph

# A step follows about so many arcs for one node.
_ARCS = 5000


def known_parts(graph: Graph, known: Known, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each of `rows`: known nodes, their classes, and their parts, which are negative for class 0."""
    n = graph.num_nodes
    rowptr = graph.rowptr.cpu().numpy()
    degree = np.diff(rowptr).clip(min=1)
    strength = graph.strength.cpu().double().numpy().clip(min=1e-12)
    weight = np.ones(graph.num_arcs, np.float32) if graph.weight is None else graph.weight.cpu().numpy()
    adjacency = sp.csr_array((weight, graph.col.cpu().numpy(), rowptr), (n, n))
    start = (
        known.weights.new_zeros(n).index_copy_(0, known.positives, known.weights).index_fill_(0, known.negatives, -1)
    )
    starts = (start * start_scale(graph.strength)).cpu().numpy()

    mass = sp.csr_array((np.ones(len(rows), np.float32), rows, np.arange(len(rows) + 1)), (len(rows), n))
    found = sp.csr_array(mass.shape)
    for _ in range(steps_on(graph)):
        row = np.repeat(np.arange(len(rows)), np.diff(mass.indptr))
        by_arc = mass.data / degree[mass.indices]
        best = np.zeros(len(rows))
        np.maximum.at(best, row, by_arc)
        is_followed = by_arc >= np.minimum(mass.sum(1) / _ARCS, best)[row]
        mass.data *= is_followed * ALPHA / strength[mass.indices]
        mass.eliminate_zeros()
        mass = mass @ adjacency
        found = found + sp.csr_array((mass.data * starts[mass.indices], mass.indices, mass.indptr), mass.shape)
    for first, last in zip(found.indptr[:-1], found.indptr[1:], strict=True):
        parts = found.data[first:last]
        yield found.indices[first:last], (parts > 0).astype(np.int64), parts

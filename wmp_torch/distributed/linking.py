"""Connected components across ranks: each rank contracts its own arcs, then the sets that share a node are linked."""

import torch
from torch import Tensor

from wmp_torch.distributed.owners import Owners
from wmp_torch.graph import Graph
from wmp_torch.graph.components import join

_PIECES = 8


def link_components(part: Graph, owners: Owners) -> tuple[Tensor, int]:
    """[owned] int32 components, numbered in the order of their smallest nodes, and how many there are in all."""
    owned, first = part.num_nodes, part.first_node
    root = _contract(part)
    theirs = (root + first)[:, None]
    part.exchange(theirs)
    # The owned rows come first, so a set's root is one of them, unless it is a row of the halo that no arc here uses.
    is_used = root[owned:] < owned
    left, right = _distinct_pairs(root[owned:][is_used] + first, theirs[owned:, 0][is_used])
    root, rows = root[:owned], torch.arange(owned, dtype=torch.int32, device=part.device)
    leaders, parent = (root == rows).nonzero()[:, 0], rows + first

    # Each set hooks onto its smallest neighbour, and paths are halved: the rounds grow as log n, even on a long path.
    while part.total(torch.tensor(len(left))):
        hooked, onto = owners.send(torch.maximum(left, right), torch.minimum(left, right))
        parent.scatter_reduce_(0, hooked.long(), onto, "amin")
        moving = leaders
        while part.total(torch.tensor(len(moving))):
            below = parent[moving]
            parent[moving] = above = owners.fetch(parent, below)
            moving = moving[above != below]
        left, right = _distinct_pairs(*owners.fetch(parent, torch.cat([left, right])).view(2, -1))

    smallest = (root == rows) & (parent == rows + first)
    counts = owners.ranks.share(int(smallest.sum()))
    number = smallest.cumsum(0, dtype=torch.int32) + (sum(counts[: owners.ranks.rank]) - 1)
    number[leaders] = owners.fetch(number, parent[leaders])
    return number.index_select(0, root), sum(counts)


def _contract(part: Graph) -> Tensor:
    """[table_rows] the smallest row that this rank's arcs join each row to."""
    root = torch.arange(part.table_rows, dtype=torch.int32, device=part.device)
    cuts = [part.num_nodes * piece // _PIECES for piece in range(_PIECES + 1)]
    slots, degree = part.rowptr[cuts].tolist(), part.degree.int()
    for piece in range(_PIECES):
        rows = torch.repeat_interleave(degree[cuts[piece] : cuts[piece + 1]]).add_(cuts[piece])
        root = join(root, rows, part.col[slots[piece] : slots[piece + 1]])
    return root


def _distinct_pairs(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """Without repeats, and without the pairs of a set with itself."""
    keys = (left.long() << 32).bitwise_or_(right)[left != right].unique_consecutive().unique()
    return (keys >> 32).int(), (keys & (2**32 - 1)).int()

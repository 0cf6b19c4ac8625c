"""Which rank owns which nodes, and how to reach a node's owner."""

from itertools import pairwise

import torch
from torch import Tensor

from wmp_torch.distributed.ranks import Ranks

# Long lists are handled in pieces of this many arcs, so that their temporaries stay small.
PIECE = {"cpu": 1 << 18, "cuda": 1 << 24}
# Ranges begin at multiples of a block, and there are at most 2 to this power of blocks.
_BLOCK_COUNT_BITS = 18
# A node counts as a fraction of an arc end, so that nodes without edges are spread too.
_NODES_PER_END = 4


class Owners:
    """Gives each rank one range of nodes, with about as many arc ends as any other.

    Attributes:
        rows: the nodes that this rank owns.
        bounds: rank r owns the nodes from `bounds[r]` up to `bounds[r + 1]`.
        ends: how many ends of the listed arcs lie in `rows`.
    """

    def __init__(self, ranks: Ranks, num_nodes: int, source: Tensor, target: Tensor) -> None:
        self.ranks, self.num_nodes = ranks, num_nodes
        self._shift = shift = max(0, (num_nodes - 1).bit_length() - _BLOCK_COUNT_BITS)
        blocks = (num_nodes - 1 >> shift) + 1
        ends = torch.zeros(blocks, dtype=torch.int64, device=ranks.device)
        for ids in (*source.split(self.piece), *target.split(self.piece)):
            ends += torch.bincount(ids.to(ranks.device, torch.int32) >> shift, minlength=blocks)
        ends = ranks.total(ends)
        # A block goes to the rank whose equal share of the load holds its middle.
        load = ends * _NODES_PER_END + (1 << shift)
        self._owner = ((load.cumsum(0) - load // 2 - 1) * ranks.size // load.sum()).int()
        cuts = [0, *torch.bincount(self._owner, minlength=ranks.size).cumsum(0).tolist()]
        self.bounds = [min(cut << shift, num_nodes) for cut in cuts]
        self.rows = range(*self.bounds[ranks.rank : ranks.rank + 2])
        self.ends = int(ends[cuts[ranks.rank] : cuts[ranks.rank + 1]].sum())

    @property
    def piece(self) -> int:
        return PIECE.get(self.ranks.device.type, PIECE["cpu"])

    def of(self, nodes: Tensor) -> Tensor:
        """The rank that owns each node."""
        return self._owner.index_select(0, nodes >> self._shift)

    def split(self, nodes: Tensor) -> list[int]:
        """How many of some rising node ids each rank owns."""
        cuts = torch.searchsorted(nodes, nodes.new_tensor(self.bounds)).tolist()
        return [stop - start for start, stop in pairwise(cuts)]

    def send(self, nodes: Tensor, *payloads: Tensor) -> list[Tensor]:
        """Send rows of `payloads` to the owners of `nodes`. Returns the owned rows, and the payloads, that arrive."""
        nodes, *arrived = self.send_to(self.of(nodes), nodes, *payloads)
        return [nodes - self.rows.start, *arrived]

    def send_to(self, rank: Tensor, *payloads: Tensor) -> list[Tensor]:
        """Send row i of each payload to `rank[i]`. Rows arrive by sender, and from each sender in their order."""
        outgoing = torch.bincount(rank, minlength=self.ranks.size).tolist()
        incoming, order = self.ranks.incoming(outgoing), _stable_order(rank, self.ranks.size)
        return [self.ranks.swap(payload.index_select(0, order), outgoing, incoming) for payload in payloads]

    def fetch(self, values: Tensor, nodes: Tensor) -> Tensor:
        """`values[nodes]`, where each rank holds the values of its own rows. Each node is asked for once."""
        distinct, place = nodes.unique(return_inverse=True)
        outgoing = self.split(distinct)
        incoming = self.ranks.incoming(outgoing)
        asked = self.ranks.swap(distinct, outgoing, incoming) - self.rows.start
        return self.ranks.swap(values.index_select(0, asked), incoming, outgoing).index_select(0, place)

    def collect_arcs(self, source: Tensor, target: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """[2, count] int32 arcs of all ranks' lists that touch `rows`, and their weights."""
        device, filled = self.ranks.device, 0
        arcs = torch.empty(2, self.ends, dtype=torch.int32, device=device)
        weights = None if weight is None else torch.empty(self.ends, dtype=weight.dtype, device=device)
        for start in range(0, max(self.ranks.share(len(source))), self.piece):
            piece = slice(start, start + self.piece)
            ends = [ids[piece].to(device, torch.int32) for ids in (source, target)]
            there, here = map(self.of, ends)
            crossing = (there != here).nonzero()[:, 0]
            columns = ends if weight is None else [*ends, weight[piece].to(device)]
            copies = [torch.cat([column, column.index_select(0, crossing)]) for column in columns]
            arrived = self.send_to(torch.cat([here, there.index_select(0, crossing)]), *copies)
            for store, column in zip([*arcs, weights], arrived, strict=False):
                store[filled : filled + len(column)] = column  # type: ignore[index]
            filled += len(arrived[0])
        return arcs[:, :filled], None if weights is None else weights[:filled]


def _stable_order(rank: Tensor, size: int) -> Tensor:
    keys = rank.to(torch.uint8) if size <= 256 else rank
    if keys.device.type == "cpu":  # NumPy sorts bytes by radix, and torch by comparison
        return torch.from_numpy(keys.numpy().argsort(kind="stable"))
    return keys.argsort(stable=True)

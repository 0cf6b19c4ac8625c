"""Several sets of known nodes on one graph, whose walks travel side by side. `rank` has a batch of one."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from wmp_torch.fit.positives.known import LANES, NEGATIVES, Known
from wmp_torch.graph import Graph

# So many sets make a batch, as long as their terms have at most so many rows between them.
_SIZES = (32, 16, 8, 4, 2)
_MOST_ROWS = 1 << 21


def batch_size(graph: Graph) -> int:
    return next((size for size in _SIZES if size * graph.num_nodes <= _MOST_ROWS), 1)


def lanes_abreast(graph: Graph) -> int:
    """How many walks share a table: at least a set's lanes, as a narrower table takes just as long."""
    return max(batch_size(graph), LANES)


@dataclass(frozen=True)
class Batch:
    """Tensors for the positives hold those of all `sets`, end to end."""

    sets: list[Known]

    def __len__(self) -> int:
        return len(self.sets)

    @cached_property
    def positives(self) -> Tensor:
        return torch.cat([known.positives for known in self.sets])

    @cached_property
    def owner(self) -> Tensor:
        """The number of each positive's set."""
        sizes = torch.tensor([len(known.positives) for known in self.sets])
        return torch.repeat_interleave(sizes).to(self.positives.device, non_blocking=True)

    @cached_property
    def fold(self) -> Tensor:
        return torch.cat([known.fold for known in self.sets])

    @cached_property
    def seen(self) -> Tensor:
        """[positives, lanes], as in `Known`."""
        return torch.cat([known.seen for known in self.sets])

    @cached_property
    def members(self) -> Tensor:
        """[sets, positives], 1 where a positive is a set's own. A product with it sums by set, in a fixed order."""
        return (self.owner == torch.arange(len(self), device=self.owner.device)[:, None]).float()

    @cached_property
    def has_negatives(self) -> bool:
        return any(len(known.negatives) for known in self.sets)

    def lanes(self) -> tuple[Tensor, Tensor]:
        """The nodes that any set knows, rising, and [nodes, lanes, sets] the weight of each in each lane."""
        nodes = torch.cat([self.positives, *(known.negatives for known in self.sets)]).unique()
        weights = self.seen.new_zeros(len(nodes), LANES, len(self))
        weights[torch.searchsorted(nodes, self.positives), :, self.owner] = self.seen
        for number, known in enumerate(self.sets if self.has_negatives else ()):
            weights[torch.searchsorted(nodes, known.negatives), NEGATIVES, number] = 1
        return nodes, weights

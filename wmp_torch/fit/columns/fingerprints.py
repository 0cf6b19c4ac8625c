"""Numbers by which a row of features is known again."""

import torch
from torch import Tensor

from wmp_torch.fit.chunks import map_dense_rows


def fingerprints(x: Tensor) -> Tensor:
    """[n] int64, equal for equal rows: a sum of the bits times random odd numbers, which wraps and never rounds."""
    draws = torch.Generator().manual_seed(0)
    factors = (torch.randint(2**62, (x.shape[1],), generator=draws, device="cpu") * 2 + 1).to(
        x.device, non_blocking=True
    )
    if not x.is_sparse:
        return map_dense_rows(x, lambda rows: (_bits(rows) * factors).sum(1))
    row, column = x.indices()
    return factors.new_zeros(len(x)).index_add_(0, row, _bits(x.values()) * factors[column])


def places_in(known: Tensor, wanted: Tensor) -> Tensor:
    """The place of each `wanted` fingerprint among the `known`, or −1. Equal ones are paired in their order."""
    known, known_order = known.sort(stable=True)
    wanted, order = wanted.sort(stable=True)
    repeat = torch.arange(len(wanted), device=wanted.device) - torch.searchsorted(wanted, wanted)
    place = torch.searchsorted(known, wanted) + repeat
    is_known = place < torch.searchsorted(known, wanted, right=True)
    found = known_order[place.clamp_(max=len(known) - 1)].where(is_known, -1)
    return torch.empty_like(found).index_copy_(0, order, found)


def _bits(values: Tensor) -> Tensor:
    """There are two zeros, and many NaNs."""
    return (values + 0).nan_to_num_(torch.inf).view(torch.int32)

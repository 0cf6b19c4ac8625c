"""The nodes of a result that a reader looks at first."""

import numpy as np
import torch

from wmp_torch.native.settings import plain_settings
from wmp_torch.result.answer import Result

# Of two classes, one with less than this share is what the reader is looking for.
_RARE = 0.25


@plain_settings
def shortlist(result: Result, count: int) -> tuple[int | None, np.ndarray]:
    """The rare class and the inferred nodes likeliest to have it; or None and the surest of each class in turn."""
    rows = (result.reached & ~result.given).nonzero()[:, 0]
    shares, count = result.model.shares, min(count, len(rows))
    if len(shares) == 2 and shares.min() < _RARE:
        rare = int(shares.argmin())
        return rare, rows[result.proba[rows, rare].topk(count).indices].cpu().numpy()
    rows = rows[result.proba[rows].amax(1).argsort(descending=True, stable=True)]
    classes, by_class = result.pred[rows].sort(stable=True)
    turn = torch.arange(len(rows), device=rows.device) - torch.searchsorted(classes, classes)
    return None, rows[by_class[(turn * len(rows) + by_class).topk(count, largest=False).indices]].cpu().numpy()

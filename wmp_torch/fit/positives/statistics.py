"""What the network of a ranking reads: how the terms differ between hidden positives and other nodes.

They are moments over all nodes, so no draw enters them, and one more node hardly moves them.
"""

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.network import LARGEST_INPUT
from wmp_torch.fit.positives.batch import Batch
from wmp_torch.fit.positives.known import ALL
from wmp_torch.fit.positives.walks import TERMS, with_all_terms
from wmp_torch.native import memory

_CENTRAL = TERMS.index("smoothed 2")
_DEGREE = TERMS.index("degree")
_LEAST_SPREAD = 0.03
_QUANTILES = np.array([0.02, 0.25, 0.5, 0.75, 0.98])


def link_statistics(terms: Tensor, batch: Batch) -> np.ndarray:
    """[sets, any], from the `terms` [sets, terms, n]."""
    listed_by_band = np.stack([known.listed_by_band for known in batch.sets])
    count = np.array([[known.count] for known in batch.sets])
    negatives = np.array([[len(known.negatives)] for known in batch.sets])
    weights = memory.empty((len(batch), 5, terms.shape[2]), terms.dtype, terms.device)
    listed, matched, likely, by_central, by_degree = weights.unbind(1)
    listed.copy_(torch.stack([known.listed for known in batch.sets]))
    torch.mul(torch.stack([known.at_nodes(known.matched_by_band) for known in batch.sets]), listed, out=matched)
    listed /= listed.sum(1, keepdim=True)
    # The nodes that are likely to be positives, whatever their degrees.
    torch.square(terms[:, _CENTRAL], out=likely).add_(1e-6).mul_(listed)
    likely /= likely.sum(1, keepdim=True)
    torch.mul(listed, terms[:, _CENTRAL], out=by_central)
    torch.mul(listed, terms[:, _DEGREE], out=by_degree)
    held = terms[batch.owner, :, batch.positives]
    held_weights = torch.nn.functional.normalize(batch.members * batch.seen[:, ALL], p=1, dim=1)
    cleared = [own[:, known.negatives].sum(1) for own, known in zip(terms, batch.sets, strict=True)]
    moments = [
        weights @ terms.mT,
        # Set by set, the squares stay in the cache.
        torch.stack([own[:2] @ values.square().T for own, values in zip(weights, terms, strict=True)]),
        torch.stack([held_weights @ held, held_weights @ held.square(), torch.stack(cleared)], dim=1),
    ]
    means = with_all_terms(torch.cat(moments, dim=1)).cpu().double().numpy()
    likely_by_band = np.stack([known.by_band(own) for known, own in zip(batch.sets, likely, strict=True)])
    statistics = [
        *_of_terms(count, negatives, *means.swapaxes(0, 1)),
        *_of_degrees(batch, listed_by_band, likely_by_band),
        *_amounts(count, negatives, listed_by_band.sum(1, keepdims=True)),
    ]
    return np.hstack(statistics, dtype=np.float32).clip(-LARGEST_INPUT, LARGEST_INPUT)


def _of_terms(
    count: np.ndarray, negatives: np.ndarray, mean: np.ndarray, matched: np.ndarray, likely: np.ndarray,
    with_central: np.ndarray, with_degree: np.ndarray, square: np.ndarray, matched_square: np.ndarray, held: np.ndarray,
    held_square: np.ndarray, cleared: np.ndarray,
) -> list[np.ndarray]:  # fmt: skip
    """After the counts [sets, 1] come means [sets, terms] over some nodes. That over the negatives is still a sum."""
    spread = _spread(mean, square)
    # Of few positives, the differences are mostly chance.
    sure = (count - 1) / (count + 3)
    return [
        np.log(spread) + 0.5,
        np.arcsinh((held - mean) / spread) * sure,
        np.arcsinh((held - matched) / _spread(matched, matched_square)) * sure,
        np.arcsinh((held - likely) / spread) * sure,
        np.log(_spread(held, held_square) / spread) * sure,
        (with_central - mean * mean[:, [_CENTRAL]]) / (spread * spread[:, [_CENTRAL]]),
        (with_degree - mean * mean[:, [_DEGREE]]) / (spread * spread[:, [_DEGREE]]),
        np.arcsinh((cleared / negatives.clip(min=1) - mean) / spread)[:, [_CENTRAL, _DEGREE]] * (negatives > 0),
        mean[:, [_CENTRAL, _DEGREE, _DEGREE + 1]] - [0.5, 2, 2],
    ]


def _spread(mean: np.ndarray, square: np.ndarray) -> np.ndarray:
    return np.sqrt((square - mean**2).clip(min=0) + _LEAST_SPREAD**2)


def _of_degrees(batch: Batch, *others_by_band: np.ndarray) -> list[np.ndarray]:
    """Where the positives' degrees lie among those of other nodes. It shows whether they were picked by degree."""
    bands = np.stack(
        [known.positives_by_band.cumsum().searchsorted(_QUANTILES * len(known.positives)) for known in batch.sets]
    )
    places = []
    for counts in others_by_band:
        below = np.take_along_axis(counts.cumsum(1) - counts / 2, bands, 1) / counts.sum(1, keepdims=True)
        places.append(np.log((below + 0.003) / (1.003 - below)) / 2)
    return [*places, np.diff(bands) / 4]


def _amounts(count: np.ndarray, negatives: np.ndarray, listed: np.ndarray) -> list[np.ndarray]:
    counts = np.hstack([count.clip(max=1000), listed.clip(max=50_000), (count / listed).clip(min=1e-4)])
    cleared = np.log1p(np.hstack([negatives.clip(max=1000), negatives / count]))
    return [(np.log(counts) - [3, 8, -5]) / 2, cleared / 2]

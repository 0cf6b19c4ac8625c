"""What the network of a ranking reads: how the terms differ between hidden positives and other nodes.

They are moments over all nodes, so no draw enters them, and one more node hardly moves them.
"""

import numpy as np
import torch
from torch import Tensor

from wmp_torch.fit.network import LARGEST_INPUT
from wmp_torch.fit.positives.batch import Batch
from wmp_torch.fit.positives.known import Known
from wmp_torch.fit.positives.walks import TERMS

_CENTRAL = TERMS.index("smoothed 2")
_DEGREE = TERMS.index("degree")
_LEAST_SPREAD = 0.03
_QUANTILES = np.array([0.02, 0.25, 0.5, 0.75, 0.98])


def link_statistics(terms: Tensor, batch: Batch) -> np.ndarray:
    """[sets, any], from the `terms` [sets, terms, n]."""
    return np.stack([_of_set(own, known) for own, known in zip(terms, batch.sets, strict=True)])


def _of_set(terms: Tensor, known: Known) -> np.ndarray:
    weights = terms.new_empty(5, terms.shape[1])
    listed, matched, likely, by_central, by_degree = weights
    listed.copy_(known.listed)
    torch.mul(known.at_nodes(known.matched_by_band), listed, out=matched)
    listed /= known.listed_by_band.sum()
    # The nodes that are likely to be positives, whatever their degrees.
    torch.square(terms[_CENTRAL], out=likely).add_(1e-6).mul_(listed)
    likely /= likely.sum()
    torch.mul(listed, terms[_CENTRAL], out=by_central)
    torch.mul(listed, terms[_DEGREE], out=by_degree)
    held = terms[:, known.positives]
    held_weights = known.weights / len(known.weights)
    moments = [
        weights @ terms.T,
        weights[:2] @ terms.square().T,
        torch.stack([held @ held_weights, held.square() @ held_weights]),
        terms[None, :, known.negatives].sum(2) / max(len(known.negatives), 1),
    ]
    statistics = [*_of_terms(known, *torch.cat(moments).cpu().double().numpy()), *_of_degrees(known, likely)]
    return np.concatenate([*statistics, _amounts(known)], dtype=np.float32).clip(-LARGEST_INPUT, LARGEST_INPUT)


def _of_terms(
    known: Known, mean: np.ndarray, matched: np.ndarray, likely: np.ndarray, with_central: np.ndarray,
    with_degree: np.ndarray, square: np.ndarray, matched_square: np.ndarray, held: np.ndarray, held_square: np.ndarray,
    cleared: np.ndarray,
) -> list[np.ndarray]:  # fmt: skip
    """Each argument is a mean [terms] over some nodes."""
    spread = _spread(mean, square)
    # Of few positives, the differences are mostly chance.
    sure = (known.count - 1) / (known.count + 3)
    return [
        np.log(spread) + 0.5,
        np.arcsinh((held - mean) / spread) * sure,
        np.arcsinh((held - matched) / _spread(matched, matched_square)) * sure,
        np.arcsinh((held - likely) / spread) * sure,
        np.log(_spread(held, held_square) / spread) * sure,
        (with_central - mean * mean[_CENTRAL]) / (spread * spread[_CENTRAL]),
        (with_degree - mean * mean[_DEGREE]) / (spread * spread[_DEGREE]),
        np.arcsinh((cleared - mean) / spread)[[_CENTRAL, _DEGREE]] * bool(len(known.negatives)),
        mean[[_CENTRAL, _DEGREE, _DEGREE + 1]] - [0.5, 2, 2],
    ]


def _spread(mean: np.ndarray, square: np.ndarray) -> np.ndarray:
    return np.sqrt((square - mean**2).clip(min=0) + _LEAST_SPREAD**2)


def _of_degrees(known: Known, likely: Tensor) -> list[np.ndarray]:
    """Where the positives' degrees lie among those of other nodes. It shows whether they were picked by degree."""
    bands = known.positives_by_band.cumsum().searchsorted(_QUANTILES * len(known.positives))
    places = []
    for counts in (known.listed_by_band, known.by_band(likely)):
        below = (counts.cumsum() - counts / 2)[bands] / counts.sum()
        places.append(np.log((below + 0.003) / (1.003 - below)) / 2)
    return [*places, np.diff(bands) / 4]


def _amounts(known: Known) -> np.ndarray:
    listed = known.listed_by_band.sum()
    counts = [min(known.count, 1000), min(listed, 50_000), max(known.count / listed, 1e-4)]
    cleared = np.log1p([min(len(known.negatives), 1000), len(known.negatives) / known.count])
    return np.array([*(np.log(counts) - [3, 8, -5]) / 2, *cleared / 2])

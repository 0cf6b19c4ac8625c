"""What the targets say about each other."""

import torch
from torch import Tensor

from wmp_torch.fit.multilabel.labels import Labels, Run

_MOST_ROWS = 20_000
_FEWEST = 1e-3


def from_other_targets(table: Tensor, labels: Labels, runs: list[Run]) -> Tensor:
    """For each target, the other columns of `table` [n, targets], each times its correlation with that target.

    A label's row takes the correlations among the labels of the run that is blind to it.
    """
    mixed = table @ _correlations(labels)
    for run in runs if len(runs) > 1 else ():
        blind = labels.nodes[run.blind]
        mixed.index_copy_(0, blind, table.index_select(0, blind) @ _correlations(labels.rows(run.seen)))
    return mixed


def number_of_others(logits: Tensor) -> Tensor:
    """For each target, the logarithm of how many of the others a node is expected to have."""
    proba = logits.sigmoid()
    return torch.sub(proba.sum(1, keepdim=True), proba, out=proba).add_(_FEWEST).log_()


def _correlations(labels: Labels) -> Tensor:
    """[targets, targets] with a diagonal of 0. A column is held to length 1, so that many alike count as one."""
    centred = labels.rows(slice(None, None, len(labels.nodes) // _MOST_ROWS + 1)).centred
    products = centred.T @ centred
    inverse = (products.diagonal() + 2).rsqrt()
    correlations = products.mul_(inverse).mul_(inverse[:, None]).fill_diagonal_(0)
    return correlations.div_(correlations.abs().sum(0).clamp_(min=1).sqrt_())

"""The nodes whose labels would help most: those where much doubt collects, each away from the others."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from wmp_torch.engine import neighbour_sum
from wmp_torch.graph import Graph

# Walks go on until they cover a label's share of the graph, within these numbers of steps.
_FEWEST_STEPS, _MOST_STEPS = 4, 12
# Arcs × waves. Where this allows fewer waves than there are picks, a wave takes several nodes that lie apart.
_BUDGET, _FEWEST_WAVES = 40_000_000, 2
# A node far from all labels may be sure and wrong. A higher power would spend labels on outliers.
_REMOTENESS = 0.15
# A pick leaves this share of the doubt around it. It takes half where walks end at it this share as often as is usual.
_LEFT, _NEAR = 0.1, 0.6


def suggestions(graph: Graph, proba: Tensor, energy: Tensor, unlabelled: Tensor, count: int) -> Tensor:
    """Up to `count` of the nodes that are `unlabelled` [n], the best first.

    A node's doubt is 1 less the margin between its two likeliest classes, times a power of the rank of its energy. Its
    gain is the doubt that lazy walks carry to it. A pick lowers the doubt of the nodes whose walks end there.
    """
    left, picks, candidates = unlabelled.clone(), [], int(unlabelled.sum())
    if not (count := min(count, candidates)):
        return left.nonzero()[:0, 0]
    # The rows of other types of node may be missing at the end.
    margin = pad(proba.topk(2).values.diff()[:, 0], (0, len(left) - len(proba))).abs_() * unlabelled
    ordered = energy[:: len(energy) // 4096 + 1].sort().values
    remoteness = (torch.searchsorted(ordered, energy.contiguous(), right=True) + 1) / (len(ordered) + 1)
    doubt = ((1.01 - margin / margin.amax().clamp(min=1e-30)) * remoteness**_REMOTENESS * unlabelled)[:, None]
    loop = (graph.strength / graph.degree).nan_to_num_(1).clamp_(min=1e-12)[:, None]
    degree = graph.strength[:, None] + loop

    def walked(values: Tensor, steps: int) -> Tensor:
        for _ in range(steps):
            values = neighbour_sum(graph, values).addcmul_(values, loop).div_(degree)
        return values

    def walks_to(nodes: Tensor, steps: int) -> Tensor:
        return walked(torch.zeros_like(doubt).index_fill_(0, nodes, 1), steps)

    steps, share = _FEWEST_STEPS, len(left) / (len(left) - candidates + count)
    near = walks_to((doubt * degree).argmax(), steps)
    while steps < _MOST_STEPS and near.sum() ** 2 < share * near.square().sum():
        steps, near = steps + 2, walked(near, 2)
    size = math.ceil(count / max(_BUDGET // max(graph.num_arcs, 1), _FEWEST_WAVES))
    # Equal neighbours would all be peaks, and be picked together.
    tie_breaker = 1 + 1e-4 * (torch.arange(len(left), device=left.device) * 389 % 997) / 997
    while count:
        best = gain = (walked(doubt / degree, steps) * degree)[:, 0].add_(1e-30).mul_(left * tie_breaker)
        for _ in range(2 * (size > 1)):
            best = torch.maximum(best, graph.by_row(graph.at_neighbours(best), "max"))
        peaks = gain * (gain >= best)
        picks.append(wave := peaks.topk(min(size, count, int(peaks.count_nonzero()))).indices)
        left[wave], count, near = False, count - len(wave), walks_to(wave, steps)
        doubt = doubt * (_LEFT + (1 - _LEFT) / (1 + (near * (near.sum() / near.square().sum() / _NEAR)) ** 2))
    return torch.cat(picks)

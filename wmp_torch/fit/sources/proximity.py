"""For a ranking: how densely walks from the positives alone cover a node and its neighbours.

The walks restart as in personalised PageRank, and their density is taken for each edge, so that hubs get no more. The
mean of its logarithm around a node is high only where all of its neighbourhood is near the positives.
"""

import torch

from wmp_torch.fit.estimates.surroundings import summed
from wmp_torch.fit.terms import Context, Finding, terms_by_run

_ALPHA = 0.95
# Densities below this share of the mean say little.
_FAINT = 0.1
_SMOOTHING, _SMOOTHING_STEPS = 0.65, 3
# With so small a background, or so few positives, the sources that contrast the two count half.
_HALF_AT = (12, 6)


def find(context: Context) -> Finding | None:
    problem, plan, (_, folds, _), *_ = context
    if problem.background is None:
        return None
    graph, (nodes, labels) = problem.graph, problem.trusted
    degree = graph.strength.clamp(min=1e-6)[:, None]
    # A positive with many edges says more, though less for each.
    own = (
        torch.from_numpy(folds.shown).to(degree, non_blocking=True)[folds.label_fold]
        * labels[:, None]
        * degree[nodes].clamp(min=1).rsqrt()
    )
    density, onward = degree.new_zeros(len(degree), folds.runs).index_copy_(0, nodes, own), _ALPHA / degree
    for _ in range(plan.between(8, 20)):
        density = summed(problem, density).mul_(onward).index_add_(0, nodes, own)
    mean = (degree.T @ density) / degree.sum()
    scores = logs = density.div_(mean * _FAINT + 1e-30).log1p_()
    for _ in range(_SMOOTHING_STEPS):
        scores = summed(problem, scores).div_(degree).lerp_(logs, 1 - _SMOOTHING)
    # Measured from a typical node, as a log-likelihood ratio is.
    scores = torch.stack([torch.zeros_like(scores), scores - scores.mean(0)], dim=2)
    counts = folds.counts.sum(0)
    taken = 1 - float((counts / (counts + _HALF_AT)).prod())
    terms = terms_by_run(context, "proximity", scores, (0.4 + 0.6 * taken, 0.3))
    return Finding([terms._replace(supersedes=0.25 + 0.75 * taken)])

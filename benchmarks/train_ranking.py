"""Make the network that weighs a ranking's terms, from generated graphs and folders of real ones.

    python benchmarks/train_ranking.py GRAPHS RICH MULTILABEL

It learns the weights under which the positives that were not shown come first. It never sees the graphs that
`ranking_graphs.JUDGES` names. It writes into the package, and train_recall.py comes next.
"""

import numpy as np
import torch
from numpy.random import Generator
from ranking_tasks import Task, pagerank
from ranking_training import Example, examples_from, parse_arguments, save, small_network
from torch import Tensor, nn

from wmp_torch.fit.positives.batch import Batch
from wmp_torch.fit.positives.known import Known
from wmp_torch.fit.positives.links import FILE, Selection
from wmp_torch.fit.positives.statistics import link_statistics
from wmp_torch.fit.positives.walks import NEAR, TERMS, link_terms, with_all_terms
from wmp_torch.fit.problem import NO_LABELS, Labelled, Problem
from wmp_torch.fit.workspace import Workspace

_JUDGED_NODES = 512
_WIDTH = 128
_DROPOUT = 0.12
_BATCH = 128
_BINS = 64
# The log-loss keeps the scores on the scale of log-odds, which average precision does not see.
_LOG_LOSS = 0.15
_SELECTION_LOSS = 0.05
# A task on which PageRank is ahead counts so many times more.
_BEHIND = 3


def example_of(rng: Generator, task: Task) -> Example | None:
    """The statistics; some listed nodes' terms, classes and how many they stand for; the peer; and the selection."""
    graph, matrix, labels, positive, judged, selection = task
    nodes = np.flatnonzero(labels >= 0)
    known = Known.of(Problem(graph, Labelled(nodes, labels[nodes]), NO_LABELS, None, num_classes=2))
    batch = Batch([known])
    terms = link_terms(Workspace(graph), batch)[0]

    # The top of the list decides the average precision, so most of the kept nodes come from there.
    mass = pagerank(matrix, np.flatnonzero(labels == 1))[judged]
    peers = np.stack([mass, mass / np.diff(matrix.indptr).clip(min=1)[judged]])
    leads = [*peers, terms[TERMS.index("smoothed 2")].numpy()[judged]]
    place = np.min([np.argsort(np.lexsort((rng.random(len(judged)), -lead))) for lead in leads], axis=0)
    share = np.where(positive[judged], 100 / positive[judged].sum(), 170 / len(judged))
    chance = np.maximum(share, 25 / (place + 1)).clip(max=1)
    kept = rng.permutation(np.flatnonzero(rng.random(len(judged)) < chance))[:_JUDGED_NODES]
    rows = judged[kept]
    padding = (0, _JUDGED_NODES - len(kept))
    counts = np.pad(1 / chance[kept], padding).astype(np.float32)
    is_positive = np.pad(positive[rows], padding)
    if not is_positive.any():
        return None
    scores = torch.tensor(np.pad(peers[:, kept], [(0, 0), padding])).contiguous()
    peer = average_precision(scores, torch.tensor(is_positive).expand(2, -1), torch.tensor(counts).expand(2, -1))
    sampled = np.pad(with_all_terms(terms[:, rows].T).T.numpy(), [(0, 0), padding]).astype(np.float16)
    return (link_statistics(terms[None], batch)[0], sampled, is_positive, counts, float(peer.max()), selection)


def average_precision(scores: Tensor, positive: Tensor, counts: Tensor) -> Tensor:
    """Of each row. Equal scores come together."""
    falling, order = scores.sort(descending=True)
    found = (positive * counts).gather(1, order)
    last = torch.searchsorted(-falling, -falling, right=True) - 1
    precision = found.cumsum(1) / counts.gather(1, order).cumsum(1).clamp(min=1e-9)
    return (found * precision.gather(1, last)).sum(1) / found.sum(1)


def smooth_average_precision(scores: Tensor, positive: Tensor, counts: Tensor) -> Tensor:
    """From histograms of the scores, in which each counts towards its two nearest bins (Revaud and others, 2019)."""
    is_real = counts > 0
    mean = (scores * is_real).sum(1, keepdim=True) / is_real.sum(1, keepdim=True)
    variance = ((scores - mean).square() * is_real).sum(1, keepdim=True) / is_real.sum(1, keepdim=True)
    place = torch.sigmoid((mean - scores) / (variance + 1e-2).sqrt()) * (_BINS - 1.001)
    low = place.long()

    def histogram(weights: Tensor) -> Tensor:
        upper = weights * (place - low)
        return weights.new_zeros(len(scores), _BINS).scatter_add(1, low, weights - upper).scatter_add(1, low + 1, upper)

    found = histogram(positive * counts)
    every = histogram(counts)
    return (found * (found.cumsum(1) - found / 2) / (every.cumsum(1) - every / 2 + 1e-3)).sum(1) / found.sum(1)


def relative_log_loss(scores: Tensor, positive: Tensor, counts: Tensor) -> Tensor:
    """Over that of the positives' share, with the offset that suits each row."""
    weights = counts / counts.sum(1, keepdim=True)
    share = (positive * weights).sum(1, keepdim=True).clamp(1e-6, 0.99)
    offset = share.logit() - (scores + weights.log()).logsumexp(1, keepdim=True)
    for _ in range(3):
        stated = (torch.sigmoid(scores + offset) * weights).sum(1, keepdim=True)
        offset = offset + share.logit() - stated.logit(1e-7)
    loss = nn.functional.binary_cross_entropy_with_logits(scores + offset, positive.float(), weights, reduction="none")
    return loss.sum(1) / (torch.special.entr(share) + torch.special.entr(1 - share))[:, 0]


def main() -> None:
    args = parse_arguments(__doc__, "ranking", graphs=3600, epochs=30, seed=1)
    statistics, terms, positive, counts, peer, selection = examples_from(example_of, args)
    outputs = [len(TERMS), len(Selection._fields)]
    widths = [statistics.shape[1], _WIDTH, _WIDTH, sum(outputs)]
    network, step = small_network(widths, args.epochs * -(-len(terms) // _BATCH), args.seed, _DROPOUT)
    network[-1].bias.data[TERMS.index("smoothed 0") : len(NEAR)] = 0.6
    for epoch in range(args.epochs):
        gains = []
        for batch in torch.randperm(len(terms)).split(_BATCH):
            weights, logits = network(statistics[batch]).split(outputs, dim=1)
            scores = torch.einsum("bt,btn->bn", weights, terms[batch].float())
            truth = positive[batch], counts[batch]
            gains.append(average_precision(scores.detach(), *truth) - peer[batch])
            emphasis = 1 + _BEHIND * torch.sigmoid(-(gains[-1] + 0.01) / 0.01)
            loss = _LOG_LOSS * relative_log_loss(scores, *truth) - emphasis * smooth_average_precision(scores, *truth)
            step(loss.mean() + _SELECTION_LOSS * nn.functional.cross_entropy(logits, selection[batch]))
        print(f"epoch {epoch + 1}: {100 * torch.cat(gains).mean():+.2f} points over PageRank", flush=True)
    save(network, FILE)


if __name__ == "__main__":
    main()

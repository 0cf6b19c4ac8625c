"""Make the network that weighs a ranking's terms, from generated graphs and folders of real ones.

    python benchmarks/train_ranking.py GRAPHS RICH MULTILABEL -o wmp_torch/fit/positives

It learns the weights under which the positives that were not shown come first. It never sees the graphs that
`ranking_graphs.JUDGES` names.
"""

import argparse
import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from ordinary_shapes import Shape
from peers import adjacency
from prior_graphs import Real, log_uniform
from ranking_graphs import draw_graph, load_networks
from ranking_tasks import WAYS, draw_known, pagerank
from torch import Tensor, nn

import wmp_torch as wmp
from wmp_torch.fit.network import Layers, as_stored
from wmp_torch.fit.positives.known import Known
from wmp_torch.fit.positives.links import FILE_NAME, Selection
from wmp_torch.fit.positives.statistics import link_statistics
from wmp_torch.fit.positives.walks import NEAR, TERMS, link_terms
from wmp_torch.fit.problem import NO_LABELS, Labelled, Problem
from wmp_torch.fit.workspace import Workspace

_WAYS = dict(zip(WAYS, [0.5, 0.15, 0.12, 0.14], strict=True)) | {"by degree": 0.09}
_TASKS_A_GRAPH = 8
_JUDGED_NODES = 512
# In the mean of log(1 + degree).
_NOTABLE_SHIFT = 0.15
_WIDTH = 128
_DROPOUT = 0.12
_WEIGHT_DECAY = 0.1
_BATCH = 128
_BINS = 64
# The log-loss keeps the scores on the scale of log-odds, which average precision does not see.
_LOG_LOSS = 0.15
_SELECTION_LOSS = 0.05
# A task on which PageRank is ahead counts so many times more.
_BEHIND = 3


class Example(NamedTuple):
    """Some of the listed nodes, with the `counts` that they stand for.

    Attributes:
        peer: the better PageRank's average precision.
        selection: how the known positives differ from the others, as a place among the fields of `Selection`.
    """

    kind: str
    statistics: np.ndarray
    terms: np.ndarray
    positive: np.ndarray
    counts: np.ndarray
    peer: float
    selection: int


@cache
def networks_in(folders: tuple[Path, ...]) -> list[list[Real]]:
    return list(load_networks(folders))


def make_examples(folders: tuple[Path, ...], seed: int, number: int) -> list[Example]:
    rng = np.random.default_rng([seed, number, 2])
    kind, shape = draw_graph(rng, networks_in(folders))
    if not shape.edges.size:
        return []
    side = np.ones(len(shape.y), bool) if shape.side is None else shape.side
    shape = shape._replace(y=np.where(side, shape.y, -1))
    graph = wmp.Graph(shape.edges, len(shape.y), shape.weight, node_type=None if side.all() else side.astype(int))
    matrix = adjacency(shape.edges, len(shape.y))
    found = (_example(rng, kind, shape, graph, matrix) for _ in range(_TASKS_A_GRAPH))
    return [example for example in found if example is not None]


def _example(rng: Generator, kind: str, shape: Shape, graph: wmp.Graph, matrix) -> Example | None:
    sizes = np.bincount(shape.y[shape.y >= 0], minlength=1)
    # People try a ranking on a graph that they can draw.
    fits = (sizes >= (3 if kind == "pieces" else 10)) & (sizes <= 0.5 * sizes.sum())
    if not fits.any():
        return None
    positive = shape.y == rng.choice(np.flatnonzero(fits))
    labels, selection = _draw_labels(rng, matrix, shape.y >= 0, positive)
    judged = np.flatnonzero((labels < 0) & (shape.y >= 0))
    if positive[judged].all() or not positive[judged].any():
        return None
    nodes = np.flatnonzero(labels >= 0)
    known = Known.of(Problem(graph, Labelled(nodes, labels[nodes]), NO_LABELS, None, num_classes=2))
    terms = link_terms(Workspace(graph), known)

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
    sampled = np.pad(terms.numpy()[:, rows], [(0, 0), padding]).astype(np.float16)
    return Example(kind, link_statistics(terms, known), sampled, is_positive, counts, float(peer.max()), selection)


def _draw_labels(rng: Generator, matrix, has_class: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, int]:
    """1, 0 or −1 for each node, and the selection. Negatives come from the review of a list, or at random."""
    count = int(log_uniform(rng, 1 if rng.random() < 0.15 else 4, max(4.5, min(500, 0.55 * positive.sum()))))
    way = rng.choice(list(_WAYS), p=list(_WAYS.values()))
    known = draw_known(rng, matrix, positive, min(count, positive.sum() - 1), way)
    log_degree = np.log1p(np.diff(matrix.indptr))
    shift = log_degree[known].mean() - log_degree[positive].mean()
    selection = "clustered" if way == "one region" else "fair"
    if way not in ("at random", "one region") and abs(shift) > _NOTABLE_SHIFT:
        selection = "hubs" if shift > 0 else "leaves"
    labels = np.full(len(positive), -1)
    labels[known] = 1
    others = np.flatnonzero(has_class & (labels < 0))
    draw = rng.random()
    if draw < 0.1:
        mass = pagerank(matrix, known) / np.diff(matrix.indptr).clip(min=1) ** rng.uniform(0.3, 1)
        reviewed = others[np.argsort(-mass[others])[: int(positive.sum() * log_uniform(rng, 0.03, 0.8)) + 1]]
        labels[reviewed] = positive[reviewed]
        if selection == "fair" and positive[reviewed].sum() > count / 4:
            selection = "clustered"
    elif draw < 0.18:
        cleared = rng.permutation(others[~positive[others]])
        labels[cleared[: min(int(count * log_uniform(rng, 0.3, 15)), len(cleared) // 2)]] = 0
    elif draw < 0.23:
        labels[rng.choice(others, int(count * rng.uniform(0, 0.3)))] = 1
    return labels, Selection._fields.index(selection)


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


def train(examples: list[Example], epochs: int, seed: int) -> Layers:
    torch.manual_seed(seed)
    _, *parts = zip(*examples, strict=True)
    statistics, terms, positive, counts, peer, selection = (torch.from_numpy(np.stack(part)) for part in parts)
    outputs = [len(TERMS), len(Selection._fields)]
    layers = [nn.Linear(statistics.shape[1], _WIDTH), nn.Linear(_WIDTH, _WIDTH), nn.Linear(_WIDTH, sum(outputs))]
    layers[-1].weight.data *= 0.1
    layers[-1].bias.data.zero_()
    layers[-1].bias.data[TERMS.index("smoothed 0") : len(NEAR)] = 0.6
    network = nn.Sequential(nn.Dropout(_DROPOUT), layers[0], nn.SiLU(), layers[1], nn.SiLU(), layers[2])
    groups = [{"params": [layer.weight for layer in layers], "weight_decay": _WEIGHT_DECAY}]
    groups.append({"params": [layer.bias for layer in layers], "weight_decay": 0})
    optimiser = torch.optim.AdamW(groups)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=epochs * -(-len(examples) // _BATCH))
    for epoch in range(epochs):
        gains = []
        for batch in torch.randperm(len(examples)).split(_BATCH):
            weights, logits = network(statistics[batch]).split(outputs, dim=1)
            scores = torch.einsum("bt,btn->bn", weights, terms[batch].float())
            truth = positive[batch], counts[batch]
            gains.append(average_precision(scores.detach(), *truth) - peer[batch])
            emphasis = 1 + _BEHIND * torch.sigmoid(-(gains[-1] + 0.01) / 0.01)
            loss = _LOG_LOSS * relative_log_loss(scores, *truth) - emphasis * smooth_average_precision(scores, *truth)
            loss += _SELECTION_LOSS * nn.functional.cross_entropy(logits, selection[batch])
            optimiser.zero_grad()
            loss.mean().backward()
            nn.utils.clip_grad_norm_(network.parameters(), 0.3)
            optimiser.step()
            schedule.step()
        print(f"epoch {epoch + 1}: {100 * torch.cat(gains).mean():+.2f} points over PageRank", flush=True)
    return [(layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in layers]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+", help="of .npz files with `edges` and `y`")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the folder for the network")
    parser.add_argument("--graphs", type=int, default=3600)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--examples", type=Path, default=Path("data/ranking.pickle"), help="is used again if there")
    args = parser.parse_args()

    if not args.examples.exists():
        # Each worker takes one core, in all libraries.
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            made = pool.map(partial(make_examples, tuple(args.folders), args.seed), range(args.graphs), chunksize=20)
            examples = [tuple(example) for some in made for example in some]
        args.examples.parent.mkdir(parents=True, exist_ok=True)
        args.examples.write_bytes(pickle.dumps(examples))
    examples = [Example(*parts) for parts in pickle.loads(args.examples.read_bytes())]
    np.savez(args.output / FILE_NAME, **as_stored(train(examples, args.epochs, args.seed)))


if __name__ == "__main__":
    main()

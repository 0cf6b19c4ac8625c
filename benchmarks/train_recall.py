"""Make the network that corrects a ranking's recall, by quantile regression on rankings whose truth is known.

    python benchmarks/train_recall.py GRAPHS RICH MULTILABEL

It writes into the package. Run it after train_ranking.py, as it learns from that network's lists.
"""

import numpy as np
import torch
from prior_graphs import log_uniform
from ranking_tasks import Task
from ranking_training import Example, examples_from, parse_arguments, save, small_network
from scipy.special import logit

import wmp_torch as wmp
from wmp_torch.fit.metrics import QUANTILES
from wmp_torch.fit.positives.recall import FILE, Trial, recall_inputs

_TOPS = 6
_BATCH = 512


def example_of(rng: np.random.Generator, task: Task) -> Example | None:
    """For a few lengths of list: the plain quantiles, the network's inputs, and the true recall's log-odds."""
    ranking = wmp.rank(task.graph, task.labels == 1, negatives=task.labels == 0)
    if ranking.heldout is None:
        return None
    places = ranking.rank.numpy()[task.positive & (task.labels < 0)]
    trial = ranking.heldout.trial._replace(remaining=len(places) if rng.random() < 0.35 else None)
    if rng.random() < 0.35:
        trial, places = _diluted(rng, trial, np.sort(places), log_uniform(rng, 2, 2000))
    tops = np.exp(rng.uniform(np.log(min(3, trial.listed)), np.log(trial.listed), _TOPS)).round()
    truth = ((places <= tops[:, None]).sum(1) + 0.3) / (len(places) + 0.6)
    return *recall_inputs(trial, tops), logit(truth)


def _diluted(rng: np.random.Generator, trial: Trial, places: np.ndarray, times: float) -> tuple[Trial, np.ndarray]:
    """As on a graph too large to train on: with so many `times` as many negatives in each stretch of the list."""

    def moved(old: np.ndarray) -> np.ndarray:
        ahead = places.searchsorted(old)
        negatives = old - 1 - ahead
        return ahead + ((negatives + rng.random(len(old)) * (negatives > 0)) * times).astype(int) + 1

    listed = len(places) + int((trial.listed - len(places) + 1) * times)
    return trial._replace(ranks=moved(trial.ranks), listed=listed), moved(places)


def main() -> None:
    args = parse_arguments(__doc__, "recall", graphs=1500, epochs=25, seed=2)
    plain, inputs, truth = (part.flatten(0, 1).float() for part in examples_from(example_of, args))
    levels = torch.tensor(QUANTILES)
    network, step = small_network(
        [inputs.shape[1], 48, 48, len(levels)], args.epochs * -(-len(truth) // _BATCH), args.seed
    )
    for epoch in range(args.epochs):
        below = []
        for batch in torch.randperm(len(truth)).split(_BATCH):
            error = truth[batch, None] - plain[batch] - network(inputs[batch])
            step(torch.maximum(levels * error, (levels - 1) * error).mean())
            below.append(error < 0)
        print(f"epoch {epoch + 1}: the truth is below each quantile in", torch.cat(below).float().mean(0).numpy())
    save(network, FILE)


if __name__ == "__main__":
    main()

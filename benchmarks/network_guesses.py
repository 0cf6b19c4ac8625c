"""The probabilities of trained graph networks as `guesses`: how often the answer is right, and how often it says so.

python benchmarks/network_guesses.py FOLDER [--priors PRIORS]

The files are those of rich_graphs.py. Each network learns from 4% of the labels, and 2% more may validate our call.
"""

import argparse
from pathlib import Path

import numpy as np
from accuracy import log_loss, use_prior
from rich_graphs import Data, load, split
from trained_networks import NETWORKS, train_network

import wmp_torch as wmp

GRAPHS = ("cora", "citeseer", "acm", "chameleon_filtered", "actor", "minesweeper")
COLUMNS = ("guesses", "ours, `val_mask`", "ours, no `val_mask`", "ours, no labels")


def measure(data: Data, network: str, seed: int) -> np.ndarray:
    """[columns, 3]: the percentages that are right and that are stated, and the log-loss."""
    y = data["y"]
    train, val, test = split(data, seed, 0.04)
    guesses = train_network(NETWORKS[network], data, train, None, seed)
    graph = wmp.Graph(data["edges"], len(y))
    results = [
        wmp.classify(graph, y, train, val_mask=val, guesses=guesses),
        wmp.classify(graph, y, train, guesses=guesses),
        wmp.classify(graph, guesses=guesses),
    ]
    answers = [guesses[test], *(result.proba.numpy()[test] for result in results)]
    return np.array([_scores(proba, y[test]) for proba in answers])


def _scores(proba: np.ndarray, y: np.ndarray) -> list[float]:
    return [100 * np.mean(proba.argmax(1) == y), 100 * proba.max(1).mean(), log_loss(proba, y)]


def print_row(name: str, scores: np.ndarray) -> None:
    cells = [f"{right:.1f}, {stated:.1f}" for right, stated, _ in scores]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--graphs", nargs="+", default=GRAPHS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--priors", type=Path, help="the folder that train_prior.py --leave-out wrote")
    args = parser.parse_args()

    print(f"| graph | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    rows = []
    for name in args.graphs:
        data = load(args.folder / f"{name}.npz")
        use_prior(args.priors, name)
        rows.append(np.mean([measure(data, network, args.seed) for network in ("GCN", "GraphSAGE", "APPNP")], axis=0))
        print_row(name, rows[-1])
    mean = np.mean(rows, axis=0)
    print_row("**mean**", mean)
    print(f"| log-loss | {' | '.join(f'{loss:.3f}' for loss in mean[:, 2])} |")


if __name__ == "__main__":
    main()

"""Six block models of 20,000 nodes, from 1% of their labels or from noisy labels, against belief propagation.

python benchmarks/block_models.py [--reference FILE]
python benchmarks/block_models.py --sweep    # no options against the model given, over sizes and shares of labels

Belief propagation knows the true model. FILE is another implementation to compare with: a Python file with
`Arcs(edges, n)` and `classify(arcs, labels, shares, rates, depth)`, which returns class scores.
"""

import argparse
import runpy
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from labelled_graphs import LabelledGraph

import wmp_torch as wmp
from wmp_torch import paper

NODES, SHOWN, DELTA = 20_000, 0.01, 0.2

# Each class's share of the nodes, and n times the edge probabilities.
MODELS = {
    "symmetric": ([0.5, 0.5], [[7.74, 2.26], [2.26, 7.74]]),
    "unequal": ([0.25, 0.75], [[16, 2], [2, 6]]),
    "disassortative": ([0.5, 0.5], [[1.5, 8.5], [8.5, 1.5]]),
    "mixed": ([0.1, 0.2, 0.3, 0.4], [[40, 2, 2, 2], [2, 2, 22, 2], [2, 22, 2, 2], [2, 2, 2, 14]]),
    "planted5": ([0.2] * 5, np.full((5, 5), 3.6) + np.diag([22] * 5)),
    "nested": ([1 / 3] * 3, [[18, 4, 1], [4, 18, 1], [1, 1, 22]]),
}
# Classes, mean degree and θ.
ARCS = (10**4, 10**5, 10**6, 10**7)
SWEPT = [(2, 5, 0.55), (2, 10, -0.4), (4, 10, 0.4), (3, 20, 0.4), (8, 8, 0.6)]


def accuracies(name: str, seed: int, reference: dict[str, Any] | None) -> dict[str, float]:
    shares, rates = MODELS[name]
    model = wmp.BlockModel(np.round(np.array(shares) * NODES), np.array(rates) / NODES)
    edge_index, y = model.sample(seed=seed)
    graph = wmp.Graph(edge_index, len(y))
    labels = paper.partial_labels(y, SHOWN, seed=seed)
    noisy = paper.noisy_labels(y, DELTA, model.num_classes, seed=seed)

    answers = {}
    if reference is not None:
        arcs = reference["Arcs"](edge_index[:, : edge_index.shape[1] // 2].numpy(), len(y))
        answers["reference"] = torch.from_numpy(reference["classify"](arcs, labels.numpy(), shares, rates, 20)).argmax(
            1
        )
    answers |= {
        "model, depth 20": wmp.classify(graph, labels, model=model, depth=20).pred,
        "model, depth 100": wmp.classify(graph, labels, model=model, depth=100).pred,
        "model": wmp.classify(graph, labels, model=model).pred,
        "no options": wmp.classify(graph, labels).pred,
        "BP": paper.belief_propagation(graph, labels, model).argmax(1),
    }
    from_noise = {
        "noisy: no options": wmp.classify(graph, guesses=noisy).pred,
        "noisy: BP": paper.belief_propagation(graph, noisy, model, delta=DELTA).argmax(1),
    }
    right = {column: (pred == y)[labels < 0] for column, pred in answers.items()}
    right |= {column: pred == y for column, pred in from_noise.items()}
    return {column: 100 * float(hits.float().mean()) for column, hits in right.items()}


def sweep(seeds: int) -> None:
    """Each cell is the mean accuracy with no options, less that with the model given. Every class has a label."""
    shares = (0.0005, 0.005, 0.05)
    print(f"| classes | degree | θ | SNR | arcs | {' | '.join(f'{share:.2%}' for share in shares)} |\n|{'--:|' * 8}")
    for (classes, degree, theta), arcs in product(SWEPT, ARCS):
        model, gains = wmp.BlockModel.planted(arcs // degree, classes, degree, theta), []
        for seed in range(max(1, seeds * 10**5 // arcs) if arcs > 10**5 else 2 * seeds):
            edge_index, y = model.sample(seed=seed)
            graph, data = wmp.Graph(edge_index, len(y)), LabelledGraph("", None, y.numpy())
            for labels in (data.draw(share, seed + 1) for share in shares):
                fitted, given = (wmp.classify(graph, labels, **options).pred == y for options in ({}, {"model": model}))
                gains.append(100 * float((fitted.float() - given.float())[labels < 0].mean()))
        cells = " | ".join(f"{gain:+.1f}" for gain in np.reshape(gains, (-1, len(shares))).mean(0))
        print(f"| {classes} | {degree} | {theta} | {model.snr:.1f} | {arcs:,} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--reference", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--sweep", action="store_true")
    args = parser.parse_args()
    if args.sweep:
        return sweep(args.seeds)
    reference = None if args.reference is None else runpy.run_path(str(args.reference))
    for index, name in enumerate(MODELS):
        rows = [accuracies(name, seed, reference) for seed in range(args.seeds)]
        if not index:
            print(f"| model | {' | '.join(rows[0])} |\n|---|{'--:|' * len(rows[0])}")
        means = np.mean([list(row.values()) for row in rows], axis=0)
        print(f"| {name} | {' | '.join(f'{mean:.1f}' for mean in means)} |", flush=True)


if __name__ == "__main__":
    main()

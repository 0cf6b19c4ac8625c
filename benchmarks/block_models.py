"""Six block models of 20,000 nodes, from 1% of their labels or from noisy labels, against belief propagation.

python benchmarks/block_models.py [--reference FILE]

Belief propagation knows the true model. FILE is another implementation to compare with: a Python file with
`Arcs(edges, n)` and `classify(arcs, labels, shares, rates, depth)`, which returns class scores.
"""

import argparse
import runpy
from pathlib import Path
from typing import Any

import numpy as np
import torch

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--reference", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    reference = None if args.reference is None else runpy.run_path(str(args.reference))
    for index, name in enumerate(MODELS):
        rows = [accuracies(name, seed, reference) for seed in range(args.seeds)]
        if not index:
            print(f"| model | {' | '.join(rows[0])} |\n|---|{'--:|' * len(rows[0])}")
        means = np.mean([list(row.values()) for row in rows], axis=0)
        print(f"| {name} | {' | '.join(f'{mean:.1f}' for mean in means)} |", flush=True)


if __name__ == "__main__":
    main()

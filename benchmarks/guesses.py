"""Logistic regression's probabilities as `guesses`, against the guesses alone and a tuned Correct and Smooth.

python benchmarks/guesses.py FOLDER    # every .npz file in it that has features

A graph keeps its public split. Any other is split at random into 48% for training, 32% for validation and 20% for test.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import torch
from accuracy import calibration_error, use_prior
from labelled_graphs import LabelledGraph, load_all
from sklearn.linear_model import LogisticRegression
from torch_geometric.nn import CorrectAndSmooth

import wmp_torch as wmp

ALPHAS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.98)


def split(data: LabelledGraph, seed: int) -> list[np.ndarray]:
    if data.masks:
        return [data.masks[name] & (data.y >= 0) for name in ("train", "val", "test")]
    part = np.digitize(np.random.default_rng(seed).random(len(data.y)), [0.48, 0.8])
    return [(part == index) & (data.y >= 0) for index in range(3)]


def regression(data: LabelledGraph, train: np.ndarray, strength: float = 1.0) -> np.ndarray:
    model = LogisticRegression(alpha=1 / strength, max_iter=300).fit(data.features[train], data.y[train])
    proba = np.zeros((len(data.y), data.y.max() + 1), np.float32)
    proba[:, model.classes_] = model.predict_proba(data.features)
    return proba


def correct_and_smooth(data: LabelledGraph, guesses: np.ndarray, train: np.ndarray, val: np.ndarray) -> np.ndarray:
    """The class scores of PyG's, with the two α and the scaling that are best on the validation nodes."""
    edges, soft = torch.from_numpy(np.stack(data.matrix.nonzero())).long(), torch.from_numpy(guesses)
    known = torch.eye(guesses.shape[1])[data.y[train]], torch.from_numpy(train), edges
    answers = []
    for correction, autoscale in product(ALPHAS, (True, False)):
        corrected = CorrectAndSmooth(50, correction, 50, 0, autoscale).correct(soft, *known)
        answers += [CorrectAndSmooth(50, 0, 50, alpha).smooth(corrected, *known).numpy() for alpha in ALPHAS]
    return max(answers, key=lambda answer: (answer.argmax(1) == data.y)[val].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="+", help="folders or .npz files")
    parser.add_argument("--seeds", type=int, default=10, help="random splits")
    parser.add_argument("--priors", type=Path, help="the folder that train_prior.py --leave-out wrote")
    args = parser.parse_args()

    print("| graph | guesses | Correct and Smooth | ours, `val_mask` | ours, no `val_mask` | ours, no labels | ECE |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for data in load_all(args.sources, Path("data")):
        if data.features is None:
            continue
        use_prior(args.priors, data.name)
        graph, rows = wmp.Graph(data.matrix), []
        for seed in range(1 if data.masks else args.seeds):
            train, val, test = split(data, seed)
            guesses = regression(data, train)
            results = [
                wmp.classify(graph, data.y, train, val_mask=val, guesses=guesses),
                wmp.classify(graph, data.y, train, guesses=guesses),
                wmp.classify(graph, guesses=guesses),
            ]
            answers = [guesses.argmax(1), correct_and_smooth(data, guesses, train, val).argmax(1)]
            answers += [result.pred.numpy() for result in results]
            errors = [calibration_error(result.proba.numpy()[test], data.y[test]) for result in results[:2]]
            rows.append([*(100 * (answer == data.y)[test].mean() for answer in answers), *errors])
        *accuracies, validated, unvalidated = np.mean(rows, axis=0)
        cells = " | ".join(f"{accuracy:.1f}" for accuracy in accuracies)
        print(f"| {data.name} | {cells} | {validated:.3f}, {unvalidated:.3f} |", flush=True)


if __name__ == "__main__":
    main()

"""Points and no graph: `classify` beside Poisson learning and `LabelSpreading`, and `suggest` beside random labels.

python benchmarks/point_clouds.py CLOUDS --table accuracy|speed
python benchmarks/point_clouds.py CLOUDS --table suggest --graphs GRAPHS/cora.npz ...

CLOUDS is a folder of .npz files with `x` and `y`. scikit-learn's digits and two moons are added.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import graphlearning
import numpy as np
import scipy.sparse as sp
import torch
from labelled_graphs import load_file
from measure import warm
from sklearn.datasets import load_digits, make_moons
from sklearn.semi_supervised import LabelSpreading

import wmp_torch as wmp
from wmp_torch.sklearn import WMPClassifier

Cloud = tuple[str, np.ndarray, np.ndarray]


def clouds(folder: Path) -> Iterator[Cloud]:
    yield "digits", *load_digits(return_X_y=True)
    yield "two moons", *make_moons(1000, noise=0.1, random_state=1)
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as arrays:
            yield path.stem, arrays["x"].astype(np.float32), arrays["y"].astype(np.int64)


def draw(y: np.ndarray, each: int, seed: int) -> np.ndarray:
    rng, labels = np.random.default_rng([seed, each]), np.full(len(y), -1)
    for label in np.unique(y[y >= 0]):
        labels[rng.choice(np.flatnonzero(y == label), each, replace=False)] = label
    return labels


def right(pred: np.ndarray, y: np.ndarray, labels: np.ndarray) -> float:
    return 100 * (np.asarray(pred) == y)[(labels < 0) & (y >= 0)].mean()


def spreading(matrix: sp.csr_matrix, labels: np.ndarray, **options: float) -> np.ndarray:
    return LabelSpreading(lambda *_: matrix, **options).fit(labels[:, None], labels).transduction_


def accuracy_table(data: list[Cloud], draws: int) -> None:
    print("| points | labels a class | ours | best peer | which | gain | ours, with `x` | `LabelSpreading`, knn |")
    print("|---|--:|--:|--:|---|--:|--:|--:|")
    rows = []
    for name, x, y in data:
        graph = wmp.knn_graph(x)
        matrix = sp.csr_matrix((graph.edge_weight.double().numpy(), graph.edge_index.numpy()))
        own = LabelSpreading("knn").fit(x, draw(y, 1, 0))._get_kernel(x)
        # Its default solver never ends where the graph is not connected.
        poisson = graphlearning.ssl.poisson(
            matrix, solver="conjugate_gradient" if graph.components[1] == 1 else "gradient_descent"
        )
        peers = {
            "Poisson": lambda labels, model=poisson: model.fit_predict(
                np.flatnonzero(labels >= 0), labels[labels >= 0]
            ),
            "spreading": lambda labels, matrix=matrix: spreading(matrix, labels),
            "spreading, α = 0.99": lambda labels, matrix=matrix: spreading(matrix, labels, alpha=0.99, max_iter=200),
        }
        for each in (1, 2, 5):
            scores = []
            for labels in (draw(y, each, seed) for seed in range(draws)):
                found = [wmp.classify(graph, labels).pred, *(peer(labels) for peer in peers.values())]
                found += [wmp.classify(graph, labels, x=x).pred, spreading(own, labels)]
                scores.append([right(pred, y, labels) for pred in found])
            scores = np.array(scores)
            best = 1 + scores[:, 1:-2].mean(0).argmax()
            rows.append(row := scores[:, [0, best, -2, -1]].mean(0))
            error = (scores[:, 0] - scores[:, best]).std(ddof=1) / draws**0.5
            gain = f"{list(peers)[best - 1]} | {row[0] - row[1]:+.1f} ± {error:.1f}"
            print(
                f"| {name} | {each} | {row[0]:.1f} | {row[1]:.1f} | {gain} | {row[2]:.1f} | {row[3]:.1f} |", flush=True
            )
    mean = np.mean(rows, axis=0)
    print(
        f"| **mean** | | {mean[0]:.1f} | {mean[1]:.1f} | | {mean[0] - mean[1]:+.1f} | {mean[2]:.1f} | {mean[3]:.1f} |"
    )


def suggest_table(graphs: list[tuple[str, wmp.Graph, np.ndarray]], draws: int) -> None:
    """From 2 labels a class, three rounds of as many labels as there are classes."""
    print("| graph | random | suggested | gain |\n|---|--:|--:|--:|")
    gains = []
    for name, graph, y in graphs:
        scores = []
        for seed in range(draws):
            labels, chance, k = draw(y, 2, seed), draw(y, 2, seed), int(y.max()) + 1
            picks = np.random.default_rng(seed).choice(np.flatnonzero(chance < 0), 3 * k, replace=False)
            chance[picks] = y[picks]
            for _ in range(3):
                picks = wmp.classify(graph, labels).suggest(k).numpy()
                labels[picks] = y[picks]
            scores.append([right(wmp.classify(graph, shown).pred, y, shown) for shown in (chance, labels)])
        (chance, ours), error = np.mean(scores, 0), np.diff(scores).std(ddof=1) / draws**0.5
        gains.append(ours - chance)
        print(f"| {name} | {chance:.1f} | {ours:.1f} | {gains[-1]:+.1f} ± {error:.1f} |", flush=True)
    print(f"| **mean** | | | {np.mean(gains):+.1f} |")


def speed_table(data: list[Cloud]) -> None:
    print("| points | ours, s | its memory, GB | `LabelSpreading`, knn, s |\n|---|--:|--:|--:|")
    rng, y = np.random.default_rng(0), np.arange(200_000) % 10
    blobs = "200,000 of 64", (rng.normal(size=(10, 64))[y] / 2 + rng.normal(size=(len(y), 64))).astype(np.float32), y
    for name, x, y in [*data, blobs]:
        labels, cpu = draw(y, 5, 0), torch.device("cpu")
        ours, peer = (
            warm(lambda model=model, x=x, labels=labels: model.fit(x, labels), cpu, 1, cold_over=15)
            for model in (WMPClassifier(), LabelSpreading("knn"))
        )
        print(f"| {name} | {ours['seconds']:.2f} | {ours['peak'] / 1e9:.2f} | {peer['seconds']:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--table", choices=["accuracy", "suggest", "speed"], required=True)
    parser.add_argument("--graphs", type=Path, nargs="*", default=[], help="files as for accuracy.py")
    parser.add_argument("--draws", type=int, default=20)
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # the peers warn that they have not converged
    data = list(clouds(args.folder))
    if args.table == "suggest":
        graphs = [(one.name, wmp.Graph(one.matrix), one.y) for one in map(load_file, args.graphs)]
        suggest_table([(name, wmp.knn_graph(x), y) for name, x, y in data] + graphs, args.draws)
    elif args.table == "speed":
        speed_table(data)
    else:
        accuracy_table(data, args.draws)


if __name__ == "__main__":
    main()

"""Which answers to trust: the coverage of `sets`, `novelty` for a class that has no label, and `audit`.

python benchmarks/trust.py sets FILE...
python benchmarks/trust.py novelty FILE...
python benchmarks/trust.py audit FILE...

Each FILE is a graph as for rich_graphs.py, or for novelty a cloud as for point_clouds.py, or "digits".
"""

import argparse
import time
from pathlib import Path

import numpy as np
from rich_graphs import Data, load, print_means
from sklearn.datasets import load_digits
from sklearn.metrics import average_precision_score, pairwise_distances, roc_auc_score

import wmp_torch as wmp

COVERAGES = (0.8, 0.9, 0.95)
FLIPPED = 0.1


def load_any(path: Path) -> Data:
    if str(path) == "digits":
        x, y = load_digits(return_X_y=True)
    elif "edges" in (arrays := np.load(path)):
        return load(path)
    else:
        x = arrays["x"].astype(np.float32)
        y = arrays["y"].astype(np.int64)
    return {"x": x, "y": y, "graph": wmp.knn_graph(x)}


def draw(y: np.ndarray, count: int, seed: int) -> np.ndarray:
    chosen = np.random.default_rng([seed, 0, 1]).permutation(np.flatnonzero(y >= 0))[:count]
    return np.isin(np.arange(len(y)), chosen)


def sets(data: Data, seed: int, args: argparse.Namespace) -> dict[str, float]:
    y = data["y"]
    shown = draw(y, args.labels, seed)
    result = wmp.classify(data["graph"], y, shown, x=data.get("x"), num_classes=y.max() + 1, seed=seed)
    hidden = ~shown & (y >= 0)
    row = {"labels": result.heldout.count}
    for coverage in COVERAGES:
        row[f"{coverage:.0%}"] = 100 * result.sets(coverage).numpy()[hidden, y[hidden]].mean()
    return row | {"one class at 90%": 100 * np.mean(result.sets(0.9).sum(1).numpy()[hidden] == 1)}


def novelty(data: Data, seed: int, args: argparse.Namespace) -> dict[str, float]:
    """The peers take the mean distance to the 1 or 5 nearest labels, in the columns as they are."""
    y = data["y"]
    shown = draw(y, args.labels, seed)
    hidden = ~shown & (y >= 0)
    distances = {name: pairwise_distances(data["x"], data["x"][shown], name) for name in ("euclidean", "cosine")}
    rows = []
    for left_out in np.unique(y[hidden]):
        result = wmp.classify(data["graph"], y, shown & (y != left_out), x=data["x"], seed=seed)
        scores = {"ours": result.novelty.numpy()}
        for name, table in distances.items():
            rising = np.sort(table[:, y[shown] != left_out])
            scores |= {f"{name}, {count}": rising[:, :count].mean(1) for count in (1, 5)}
        row = {name: 100 * roc_auc_score(y[hidden] == left_out, score[hidden]) for name, score in scores.items()}
        is_flagged = scores["ours"] > 0.95
        row["of that class over 0.95"] = 100 * is_flagged[hidden & (y == left_out)].mean()
        row["of the others"] = 100 * is_flagged[hidden & (y != left_out)].mean()
        rows.append(row)
    return {name: np.mean([row[name] for row in rows]) for name in rows[0]}


def audit(data: Data, seed: int, args: argparse.Namespace) -> dict[str, float]:
    y = data["y"]
    k = y.max() + 1
    rng = np.random.default_rng([seed, 1])
    shown = draw(y, round(args.share * (y >= 0).sum()), seed)
    is_flipped = shown & (rng.random(len(y)) < FLIPPED)
    labels = np.where(is_flipped, (y + rng.integers(1, k, len(y))) % k, y)
    wmp.classify(data["graph"], labels, shown, x=data.get("x")).audit()
    start = time.perf_counter()
    result = wmp.classify(data["graph"], labels, shown, x=data.get("x"))
    fitted = time.perf_counter()
    table = result.audit()
    audited = time.perf_counter()
    precision = average_precision_score(is_flipped[table["node"]], -table["probability"])
    times = {"fit, ms": 1e3 * (fitted - start), "audit, ms": 1e3 * (audited - fitted)}
    return {"labels": shown.sum(), "AP": 100 * precision} | times | {"ratio": (audited - fitted) / (fitted - start)}


TABLES = {"sets": sets, "novelty": novelty, "audit": audit}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--labels", type=int, default=250, help="how many are shown, for sets and novelty")
    parser.add_argument("--share", type=float, default=0.2, help="of the labels that is shown, for audit")
    parser.add_argument("--no-features", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()

    def runs_on(path: Path) -> list[dict[str, float]]:
        data = load_any(path)
        if args.no_features:
            data.pop("x", None)
        return [TABLES[args.table](data, seed, args) for seed in range(args.seeds)]

    print_means((path.stem, runs_on(path)) for path in args.files)


if __name__ == "__main__":
    main()

"""`classify` with features, direction and types, beside trained graph networks, on the same splits.

python benchmarks/rich_graphs.py FOLDER --table own|few|structure [--priors PRIORS] [--networks]
python benchmarks/rich_graphs.py FOLDER --table speed

own: the files' own splits. few: 4% of the labels, and 2% to validate. structure: no features, 20% and 10%.
A file holds `edges` [2, m] and `y` [n], and may hold `directed`, `edge_type`, `edge_weight`, `node_type`, masks [n] or
[n, splits], and features as `x` or in `x_data`, `x_indices`, `x_indptr` and `x_shape`.
"""

import argparse
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from accuracy import calibration_error, use_prior
from sklearn.metrics import roc_auc_score

import wmp_torch as wmp

TABLES = {
    "own": "cora citeseer amazon_photo coauthor_cs chameleon_filtered minesweeper tolokers actor chameleon_directed",
    "few": "cora citeseer amazon_photo facebook twitch_de blogcatalog_attributed acm fb100_johnshopkins55 actor "
    "minesweeper tolokers",
    "structure": "telegram larva_connectome chameleon_directed cora_directed bitcoin_otc elliptic yelpchi_tripartite "
    "aifb fb100_amherst41 fb100_johnshopkins55 fb100_cornell5",
    "speed": "cora citeseer chameleon_filtered actor minesweeper tolokers",
}
SHARES = {"own": None, "few": 0.04, "structure": 0.2, "speed": None}
SCORED_BY_AUC = ("minesweeper", "tolokers", "twitch", "elliptic", "bitcoin", "yelpchi")
Data = dict[str, Any]


def load(path: Path) -> Data:
    data = dict(np.load(path))
    if "x_data" in data:
        parts = data["x_data"].astype(np.float32), data["x_indices"], data["x_indptr"]
        data["x"] = sp.csr_matrix(parts, shape=tuple(data["x_shape"]))
    evidence = {name: data.get(name) for name in ("edge_weight", "edge_type", "node_type")}
    graph = wmp.Graph(data["edges"], len(data["y"]), directed=bool(data.get("directed")), **evidence)
    return data | {"y": data["y"].astype(np.int64), "name": path.stem, "graph": graph}


def split(data: Data, seed: int, share: float | None) -> list[np.ndarray]:
    """The file's own masks; or a random `share` to train on, half as many to validate, and the rest."""
    known = data["y"] >= 0
    if share is None:
        masks = (data[f"{part}_mask"].reshape(len(known), -1) for part in ("train", "val", "test"))
        return [mask[:, seed % mask.shape[1]] & known for mask in masks]
    part = np.digitize(np.random.default_rng(seed).random(len(known)), [share, 1.5 * share])
    return [known & (part == number) for number in range(3)]


def quality(data: Data, proba: np.ndarray, nodes: np.ndarray) -> float:
    y, by_auc = data["y"][nodes], data["name"].startswith(SCORED_BY_AUC)
    return 100 * (roc_auc_score(y, proba[nodes, 1]) if by_auc else np.mean(proba[nodes].argmax(1) == y))


def measure(data: Data, table: str, seed: int, networks: bool) -> dict[str, float]:
    (train, val, test), y = split(data, seed, SHARES[table]), data["y"]
    options = {"x": None if table == "structure" else data["x"], "num_classes": int(y.max()) + 1}
    proba = wmp.classify(data["graph"], y, train, val_mask=val, **options).proba.numpy()
    row = {"labels": train.sum(), "ours": quality(data, proba, test)}
    row["ECE, %"] = 100 * calibration_error(proba[test], y[test])
    if table == "few":
        row["all as labels"] = quality(data, wmp.classify(data["graph"], y, train | val, **options).proba.numpy(), test)
    if networks:
        from trained_networks import every_network

        row |= {name: quality(data, found, test) for name, found in every_network(data, train, val, seed).items()}
    return row


def timed(data: Data) -> dict[str, float]:
    from trained_networks import NETWORKS, train_network

    (train, val, _), seconds = split(data, 0, None), []
    x = torch.from_numpy(data["x"].toarray() if sp.issparse(data["x"]) else data["x"])
    for _ in range(4):
        start = time.perf_counter()
        wmp.classify(data["edges"], data["y"], train, val_mask=val, x=x)
        seconds.append(time.perf_counter() - start)
    ours = float(np.median(seconds[1:]))
    start = time.perf_counter()
    train_network(NETWORKS["GCN"], data, train, None, 0)
    gcn = time.perf_counter() - start
    return {"ours, ms": 1e3 * ours, "GCN, ms": 1e3 * gcn, "ratio": gcn / ours}


def print_row(name: str, columns: Iterable[str], values: np.ndarray) -> None:
    named = zip(columns, values, strict=True)
    cells = [f"{value:,.0f}" if column == "labels" else f"{value:.1f}" for column, value in named]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def print_means(graphs: Iterable[tuple[str, list[dict[str, float]]]]) -> None:
    """A row for each graph, with the mean of its runs, and then the mean of the rows."""
    rows = []
    for name, runs in graphs:
        if not rows:
            print(f"| graph | {' | '.join(runs[0])} |\n|---|{'--:|' * len(runs[0])}")
        rows.append(np.mean([list(run.values()) for run in runs], axis=0))
        print_row(name, runs[0], rows[-1])
    print_row("**mean**", runs[0], np.mean(rows, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--table", choices=TABLES, required=True)
    parser.add_argument("--graphs", nargs="+", help="names, in place of the table's")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--priors", type=Path, help="the folder that train_prior.py --leave-out wrote")
    parser.add_argument("--networks", action="store_true", help="also train the peers, which takes hours on a CPU")
    args = parser.parse_args()

    def runs_on(name: str) -> list[dict[str, float]]:
        data = load(args.folder / f"{name}.npz")
        use_prior(args.priors, name)
        if args.table == "speed":
            return [timed(data)]
        return [measure(data, args.table, seed, args.networks) for seed in range(args.seeds)]

    print_means((name, runs_on(name)) for name in args.graphs or TABLES[args.table].split())


if __name__ == "__main__":
    main()

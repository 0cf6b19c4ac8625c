"""A kept fit, applied to new nodes: beside fitting again, and without labels beside inductive peers.

python benchmarks/reuse.py FOLDER --table grown|thinned|unlabelled

FOLDER holds files as for rich_graphs.py.

grown: fitted on a random four fifths of the nodes, and applied to all with their labels.
thinned: applied to its own graph with fewer labels, or more, or those of one class.
unlabelled: fitted on a random half of the nodes, and applied to the other half alone, which has no label.
"""

import argparse
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch
from measure import warm
from peers import adjacency
from rich_graphs import Data, load, print_means, quality, split

import wmp_torch as wmp

GRAPHS = "cora citeseer chameleon_filtered actor minesweeper tolokers"


def among(data: Data, kept: np.ndarray) -> Data:
    """The subgraph of the nodes that are `kept`."""
    number = kept.cumsum() - 1
    edges = data["edges"][:, kept[data["edges"]].all(0)]
    return {"name": data["name"], "edges": number[edges], "x": data["x"][kept], "y": data["y"][kept]}


def log_loss(proba: np.ndarray, y: np.ndarray) -> float:
    return -100 * np.log(proba[np.arange(len(y)), y].clip(min=1e-9)).mean()


def grown(data: Data, seed: int, share: float) -> dict[str, float]:
    train, _, test = split(data, seed, share)
    is_old = np.random.default_rng([seed, 1]).random(len(train)) < 0.8
    old = among(data, is_old)
    fit = wmp.classify(old["edges"], old["y"], train[is_old], x=old["x"]).fit
    cpu = torch.device("cpu")
    again, applied = (
        warm(lambda call=call: call(data["edges"], data["y"], train, x=data["x"]), cpu, 1)
        for call in (wmp.classify, fit.apply)
    )
    row = {}
    for name, timing in {"fitted again": again, "applied": applied}.items():
        proba = timing["result"].proba.numpy()
        row[name] = quality(data, proba, test)
        row[f"{name}, log-loss × 100"] = log_loss(proba[test], data["y"][test])
    times = {"fitted again, ms": 1e3 * again["seconds"], "applied, ms": 1e3 * applied["seconds"]}
    return row | times | {"ratio": again["seconds"] / applied["seconds"]}


def thinned(data: Data, seed: int, share: float) -> dict[str, float]:
    """The labels of the second call are drawn anew, and the nodes that either call had labels for are not scored."""
    y = data["y"]
    train = split(data, seed, share)[0]
    fit = wmp.classify(data["graph"], y, train, x=data["x"]).fit
    draw = np.where(y >= 0, np.random.default_rng([seed, 2]).random(len(y)), 1)
    masks = {"none": draw < 0, "0.5%": draw < 0.005, "2%": draw < 0.02, "one class": (draw < share) & (y == 1)}
    masks["50%"] = draw < 0.5
    test = ~train & (draw >= 0.5) & (y >= 0)
    row = {}
    for name, mask in masks.items():
        proba = fit.apply(data["graph"], y, mask, x=data["x"]).proba.numpy()
        row[name] = quality(data, proba, test)
        row[f"{name}, overstated"] = 100 * np.mean(proba[test].max(1) - (proba[test].argmax(1) == y[test]))
    return row


def unlabelled(data: Data, seed: int, share: float) -> dict[str, float]:
    """The peers train on the same labels, and stop by the same validation labels."""
    is_first = np.random.default_rng([seed, 1]).random(len(data["y"])) < 0.5
    first = among(data, is_first)
    second = among(data, ~is_first)
    train, val, _ = split(first, seed, share)
    fit = wmp.classify(first["edges"], first["y"], train | val, x=first["x"]).fit
    found = {
        "ours": fit.apply(second["edges"], x=second["x"]).proba.numpy(),
        "GraphSAGE": graph_sage(first, train, val, second, seed),
        "boosting": boosting(first, train, val, second),
    }
    known = second["y"] >= 0
    row = {name: quality(second, proba, known) for name, proba in found.items()}
    return row | {f"{name}, log-loss × 100": log_loss(found[name][known], second["y"][known]) for name in found}


def graph_sage(first: Data, train: np.ndarray, val: np.ndarray, second: Data, seed: int) -> np.ndarray:
    """The two graphs lie side by side, so no message or label of the second reaches the training."""
    from trained_networks import NETWORKS, train_network

    join = sp.vstack if sp.issparse(first["x"]) else np.vstack
    both = {"x": join([first["x"], second["x"]]), "y": np.concatenate([first["y"], second["y"]])}
    both["edges"] = np.hstack([first["edges"], second["edges"] + len(train)])
    masks = (np.pad(mask, (0, len(second["y"]))) for mask in (train, val))
    return train_network(NETWORKS["GraphSAGE"], both, *masks, seed)[len(train) :]


def boosting(first: Data, train: np.ndarray, val: np.ndarray, second: Data) -> np.ndarray:
    """LightGBM on a node's columns, their means over its neighbours, and the means of those."""
    import lightgbm

    def columns(data: Data) -> sp.csr_matrix:
        matrix = adjacency(data["edges"], len(data["y"]))
        mean = sp.diags(1 / np.maximum(matrix.sum(1).A1, 1)) @ matrix
        own = sp.csr_matrix(data["x"])
        return sp.hstack([own, mean @ own, mean @ (mean @ own)], "csr")

    rows = columns(first)
    k = int(first["y"].max()) + 1
    settings = {"objective": "multiclass", "num_class": k, "learning_rate": 0.05, "num_leaves": 16, "verbosity": -1}
    settings |= {"min_data_in_leaf": 5, "feature_fraction": 0.4}
    learned, judged = (lightgbm.Dataset(rows[mask], first["y"][mask]) for mask in (train, val))
    stopping = lightgbm.early_stopping(20, verbose=False)
    return lightgbm.train(settings, learned, 500, [judged], callbacks=[stopping]).predict(columns(second))


TABLES = {"grown": grown, "thinned": thinned, "unlabelled": unlabelled}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--table", choices=TABLES, required=True)
    parser.add_argument("--graphs", nargs="+", default=GRAPHS.split())
    parser.add_argument("--share", type=float, default=0.2, help="of the labels that the fit is shown")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    graphs = (load(args.folder / f"{name}.npz") for name in args.graphs)
    measure = TABLES[args.table]
    print_means((data["name"], [measure(data, seed, args.share) for seed in range(args.seeds)]) for data in graphs)


if __name__ == "__main__":
    main()

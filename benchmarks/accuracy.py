"""`classify` with no options against the best peer in hindsight, on the same random draws of labels.

python benchmarks/accuracy.py FOLDER            # every .npz file in it
python benchmarks/accuracy.py Cora ogbn-arxiv   # by PyG's or OGB's names
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from labelled_graphs import LabelledGraph, load_all
from peers import PEERS, predict
from sklearn.metrics import roc_auc_score

import wmp_torch as wmp
from wmp_torch.fit import prior

CALIBRATED_FROM = 200


class Row(NamedTuple):
    """Percentages on the hidden nodes, as means over the seeds. `error` is the standard error of the paired gain."""

    labels: float
    ours: float
    peer: float
    peer_name: str
    error: float
    our_auc: float
    peer_auc: float
    calibration_error: float
    heldout: float
    log_loss: float


def calibration_error(proba: np.ndarray, y: np.ndarray, bins: int = 10) -> float:
    """The expected gap between the top class's probability and its accuracy, over bins of equal width."""
    confidence = proba.max(1)
    gaps = np.bincount(np.minimum(confidence * bins, bins - 1).astype(int), confidence - (proba.argmax(1) == y))
    return float(abs(gaps).sum() / len(y))


def log_loss(proba: np.ndarray, y: np.ndarray) -> float:
    return float(-np.log(proba[np.arange(len(y)), y].clip(min=1e-7)).mean())


def auc(scores: np.ndarray, y: np.ndarray) -> float:
    """For two classes. A peer's scores have no scale, so it gets the better of their difference and their ratio."""
    if scores.shape[1] != 2:
        return np.nan
    margin = scores[:, 1] - scores[:, 0]
    return 100 * max(roc_auc_score(y, margin), roc_auc_score(y, margin / (abs(scores).sum(1) + 1e-30)))


def measure(data: LabelledGraph, share: float, seeds: range) -> Row:
    graph, peers = wmp.Graph(data.matrix), [prepare(data.matrix) for prepare in PEERS.values()]
    accuracies, aucs, others = [], [], []
    for seed in seeds:
        labels = data.draw(share, seed)
        hidden = (labels < 0) & (data.y >= 0)
        result, y = wmp.classify(graph, labels), data.y[hidden]
        scores = [peer(labels) for peer in peers]
        answers = [result.pred.numpy(), *(predict(score, labels) for score in scores)]
        accuracies.append([100 * (answer[hidden] == y).mean() for answer in answers])
        aucs.append([auc(score[hidden], y) for score in (result.proba.numpy(), *scores)])
        claimed = np.nan if result.heldout is None else 100 * result.heldout.accuracy
        proba = result.proba.numpy()[hidden]
        others.append([(labels >= 0).sum(), calibration_error(proba, y), claimed, log_loss(proba, y)])
    accuracy = np.array(accuracies)
    area = np.mean(aucs, 0)
    count, *of_proba = np.mean(others, 0)
    best = 1 + int(accuracy[:, 1:].mean(0).argmax())
    error = (accuracy[:, 0] - accuracy[:, best]).std(ddof=1) / len(seeds) ** 0.5
    ours, peer = accuracy[:, [0, best]].mean(0)
    return Row(count, ours, peer, list(PEERS)[best - 1], error, area[0], area[1:].max(), *of_proba)


def false_signals(data: LabelledGraph, share: float, seeds: range) -> int:
    """In how many draws the held-out scores claim a signal after the labels were shuffled."""
    graph, claims = wmp.Graph(data.matrix), 0
    for seed in seeds:
        labels = data.draw(share, seed)
        heldout = wmp.classify(graph, np.random.default_rng(seed).permutation(labels)).heldout
        claims += heldout is not None and heldout.signal
    return claims


def use_prior(folder: Path | None, name: str) -> None:
    """The one that was fitted without the graph of this name, if there is a folder of such."""
    if folder is not None:
        prior.folder = folder / name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="+", help="folders, .npz files, or names of data sets")
    parser.add_argument("--shares", nargs="+", type=float, default=[0.02, 0.2], help="of the labels that are shown")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--root", type=Path, default=Path("data"), help="where named data sets are kept")
    parser.add_argument("--shuffled", action="store_true", help="also count false signals on shuffled labels")
    parser.add_argument("--priors", type=Path, help="the folder that train_prior.py --leave-out wrote")
    args = parser.parse_args()
    if args.seeds < 2:
        parser.error("a standard error needs two seeds or more")
    seeds, rows, claims = range(args.first_seed, args.first_seed + args.seeds), {}, 0

    columns = "graph | shown | labels | ours | best peer | which | gain | AUC: ours, best peer | held out | ECE"
    print(f"| {columns} | log-loss |")
    print("|---|--:|--:|--:|--:|---|--:|--:|--:|--:|--:|")
    for data in load_all(args.sources, args.root):
        use_prior(args.priors, data.name)
        for share in args.shares:
            rows[f"{data.name} at {share:.0%}"] = row = measure(data, share, seeds)
            claims += false_signals(data, share, seeds) if args.shuffled else 0
            area = "" if np.isnan(row.our_auc) else f"{row.our_auc:.1f}, {row.peer_auc:.1f}"
            claimed = "" if np.isnan(row.heldout) else f"{row.heldout:.1f}"
            print(
                f"| {data.name} | {share:.0%} | {row.labels:,.0f} | {row.ours:.1f} | {row.peer:.1f} | {row.peer_name} "
                f"| {row.ours - row.peer:+.1f} ± {row.error:.1f} | {area} | {claimed} | {row.calibration_error:.3f} "
                f"| {row.log_loss:.3f} |",
                flush=True,
            )
    if not rows:
        parser.error("found no graph")
    ours, peer, loss = np.mean([(row.ours, row.peer, row.log_loss) for row in rows.values()], axis=0)
    print(f"| **mean** | | | **{ours:.1f}** | **{peer:.1f}** | | **{ours - peer:+.1f}** | | | | **{loss:.3f}** |\n")
    print(f"Median gain: {np.median([row.ours - row.peer for row in rows.values()]):+.2f}")
    behind = [name for name, row in rows.items() if row.ours < row.peer - 1 - 2 * row.error]
    print("Behind by more than 1 point plus two standard errors:", ", ".join(behind) or "none")
    if errors := [(row.calibration_error, name) for name, row in rows.items() if row.labels >= CALIBRATED_FROM]:
        print("Largest ECE with {} labels or more: {:.3f}, {}".format(CALIBRATED_FROM, *max(errors)))
    if args.shuffled:
        print(f"Signals claimed on shuffled labels: {claims} of {len(rows) * len(seeds)}")


if __name__ == "__main__":
    main()

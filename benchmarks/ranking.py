"""`rank` against personalised PageRank, by average precision on the nodes whose class is known.

python benchmarks/ranking.py FILE.npz ... [--draws 12]

Files are as for rich_graphs.py, and features are not used. NAME.npz:KEY takes the classes from KEY. The positives are
one of up to three classes of 1% to 10% of the nodes, of which at most half are known. The peer has α = 0.85, and is
the better in hindsight with and without division by degree.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import rich_graphs
from accuracy import use_prior
from peers import adjacency
from sklearn.metrics import average_precision_score

import wmp_torch as wmp


def measure(data: rich_graphs.Data, y: np.ndarray, classes: list[int], count: int, draws: int) -> np.ndarray:
    """[draws, 7]: our precision and the peers'; our claimed and true recall; the seconds of `rank` and `classify`."""
    matrix, rows = adjacency(data["edges"], len(y)), []
    degree = np.diff(matrix.indptr).clip(min=1)
    for seed in range(draws):
        rng, positive = np.random.default_rng([seed, count, 1]), y == classes[seed % len(classes)]
        known = rng.choice(np.flatnonzero(positive), count, replace=False)
        pagerank = restart = np.isin(np.arange(len(y)), known).astype(float)
        for _ in range(50):
            pagerank = 0.85 * (matrix @ (pagerank / degree)) + restart
        judged, labels = np.flatnonzero((y >= 0) & (restart == 0)), np.where(restart, 1, -1)
        labels[rng.choice(judged[~positive[judged]], count, replace=False)] = 0
        start, ranking = time.perf_counter(), wmp.rank(data["graph"], known, seed=seed)
        middle, _, end = time.perf_counter(), wmp.classify(data["graph"], labels), time.perf_counter()
        scores, top = (ranking.score.numpy(), pagerank, pagerank / degree), len(ranking.order) // 20
        found = (ranking.rank.numpy()[judged[positive[judged]]] <= top).mean()
        precisions = [average_precision_score(positive[judged], score[judged]) for score in scores]
        rows.append(
            [*(100 * np.array([*precisions, ranking.heldout.recall(top), found])), middle - start, end - middle]
        )
    return np.array(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--draws", type=int, default=12)
    parser.add_argument("--priors", type=Path, help="the folder that train_prior.py --leave-out wrote")
    args, means = parser.parse_args(), []
    print("| graph | known | ours | PageRank | gain | recall of the top 5%: claimed, true | time over `classify`'s |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for path, _, key in (name.partition(":") for name in args.files):
        data = rich_graphs.load(Path(path))
        use_prior(args.priors, data["name"])
        y = data[key or "y"].astype(np.int64)
        sizes = np.bincount(y[y >= 0])
        for count in (5, 25, 300):
            fits = (sizes >= max(0.01 * len(y), 2 * count)) & (sizes <= 0.1 * len(y))
            if classes := [label for label in np.argsort(-sizes) if fits[label]][:3]:
                rows = measure(data, y, classes, count, args.draws)
                mean, best = rows.mean(0), 1 + rows[:, 1:3].mean(0).argmax()
                error, ratio = (
                    (rows[:, 0] - rows[:, best]).std(ddof=1) / len(rows) ** 0.5,
                    np.median(rows[:, 5] / rows[:, 6]),
                )
                means.append(mean[[0, best]])
                gain = f"{mean[0]:.1f} | {mean[best]:.1f} | {mean[0] - mean[best]:+.1f} ± {error:.1f}"
                print(f"| {data['name']} | {count} | {gain} | {mean[3]:.0f}, {mean[4]:.0f} | {ratio:.1f} |", flush=True)
    ours, peer = np.mean(means, axis=0)
    print(f"| **mean** | | **{ours:.1f}** | **{peer:.1f}** | **{ours - peer:+.1f}** | | |")


if __name__ == "__main__":
    main()

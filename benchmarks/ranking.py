"""`rank` against personalised PageRank, by average precision on the nodes whose class is known.

python benchmarks/ranking.py FILE.npz ... [--draws 12]

Files are as for rich_graphs.py, and features are not used. NAME.npz:KEY takes the classes from KEY. The positives are
one of up to three classes of 1% to 10% of the nodes, or else of the smallest classes, of which at most half are known.
The peer has α = 0.85, and is the better in hindsight with and without division by degree.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rich_graphs
import scipy.sparse as sp
from peers import adjacency
from ranking_tasks import WAYS, draw_known, pagerank
from sklearn.metrics import average_precision_score

import wmp_torch as wmp


class Draw(NamedTuple):
    """Average precisions; and of the quoted recalls, how many intervals hold the truth, their width, and the excess."""

    ours: float
    pagerank: float
    by_degree: float
    held: float
    width: float
    excess: float


def measure(graph: wmp.Graph, matrix: sp.csr_matrix, y: np.ndarray, label: int, known: np.ndarray) -> Draw:
    ranking = wmp.rank(graph, known)
    mass = pagerank(matrix, known)
    judged = np.setdiff1d(np.flatnonzero(y >= 0), known)
    positive = y[judged] == label
    scores = ranking.score.numpy(), mass, mass / np.diff(matrix.indptr).clip(min=1)
    precisions = [average_precision_score(positive, score[judged]) for score in scores]
    tops = ranking.heldout.lengths
    truth = (ranking.rank.numpy()[judged[positive], None] <= tops).mean(0)
    stated, low, high = np.transpose([ranking.heldout.recall_interval(top) for top in tops])
    # They are quoted in whole percent.
    held = (low - 0.005 <= truth) & (truth <= high + 0.005)
    return Draw(*100 * np.array([*precisions, held.mean(), (high - low).mean(), (stated - truth).mean()]))


def time_over_classify(graph: wmp.Graph, y: np.ndarray, label: int, known: np.ndarray) -> float:
    """`classify` gets as many negatives as positives. The calls alternate."""
    labels = np.full(len(y), -1)
    labels[known] = 1
    labels[np.random.default_rng(1).permutation(np.flatnonzero((y >= 0) & (y != label)))[: len(known)]] = 0
    seconds = np.zeros((5, 2))
    for row in seconds:
        for place, (job, given) in enumerate([(wmp.rank, known), (wmp.classify, labels)]):
            start = time.perf_counter()
            job(graph, given)
            row[place] = time.perf_counter() - start
    ours, other = np.median(seconds, axis=0)
    return ours / other


def tasks(y: np.ndarray) -> Iterator[tuple[int, list[int]]]:
    """A number of known positives, and the classes to try."""
    sizes = np.bincount(y[y >= 0])
    falling = np.argsort(-sizes, kind="stable")
    is_rare = (sizes >= 0.01 * len(y)) & (sizes <= 0.1 * len(y))
    labels = falling[is_rare[falling]] if is_rare.any() else falling[::-1][:3]
    for count in (5, 25, 300):
        if classes := [label for label in labels if sizes[label] >= 2 * count][:3]:
            yield count, classes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--draws", type=int, default=12, help="at random; the other ways get half as many")
    args = parser.parse_args()
    print(f"| graph | known | ours | PageRank | gain {' | '.join(WAYS)} | time over `classify`'s |")
    print("|---|" + "--:|" * (len(WAYS) + 4))
    rows = []
    for path, _, key in (name.partition(":") for name in args.files):
        data = rich_graphs.load(Path(path))
        y = data[key or "y"].astype(np.int64)
        matrix = adjacency(data["edges"], len(y))
        for count, classes in tasks(y):
            means = []
            for way in WAYS:
                draws = []
                for seed in range(args.draws if way == WAYS[0] else args.draws // 2):
                    label = classes[seed % len(classes)]
                    known = draw_known(np.random.default_rng([seed, count, 1]), matrix, y == label, count, way)
                    draws.append(measure(data["graph"], matrix, y, label, known))
                    if way == WAYS[0] and not seed:
                        ratio = time_over_classify(data["graph"], y, label, known)
                mean = Draw(*np.mean(draws, axis=0))
                peer = max(mean.pagerank, mean.by_degree)
                means.append([mean.ours, peer, mean.ours - peer, mean.held, mean.width, mean.excess])
            rows.append(means)
            gains = " | ".join(f"{gain:+.1f}" for _, _, gain, *_ in means)
            print(
                f"| {data['name']} | {count} | {means[0][0]:.1f} | {means[0][1]:.1f} | {gains} | {ratio:.1f} |",
                flush=True,
            )

    ours, peer, gain, held, width, excess = np.mean(rows, axis=0).T
    print(f"| **mean** | | **{ours[0]:.1f}** | **{peer[0]:.1f}** | {' | '.join(f'**{one:+.1f}**' for one in gain)} | |")
    print(f"| intervals of recall that hold the truth, % | | | | {' | '.join(f'{one:.0f}' for one in held)} | |")
    print(f"| their mean width, points | | | | {' | '.join(f'{one:.0f}' for one in width)} | |")
    print(f"| the estimate less the truth | | | | {' | '.join(f'{one:+.0f}' for one in excess)} | |")


if __name__ == "__main__":
    main()

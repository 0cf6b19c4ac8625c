"""`classify` with no options on seeded ordinary graphs, against label propagation and the majority class.

python benchmarks/ordinary_graphs.py [--cases 12 40 ...]

A case is the mean of five draws of labels. It fails if we are more than 3 points behind the better peer, or state a
mean probability more than 10 points from our accuracy. The prior has learned from this generator, under other seeds.
"""

import argparse
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import ordinary_shapes as shapes
import peers
import scipy.sparse as sp
from accuracy import log_loss

import wmp_torch as wmp

CASES, DRAWS, MOST_ARCS = 390, 5, 2_000_000
MOST_BEHIND = 3
MOST_MISSTATED = 10


class Case(NamedTuple):
    name: str
    way: str
    matrix: sp.csr_matrix
    y: np.ndarray
    draws: list[np.ndarray]


class Score(NamedTuple):
    """On the hidden nodes: percentages, and our log-loss."""

    ours: float
    stated: float
    log_loss: float
    propagation: float
    majority: float

    @property
    def lead(self) -> float:
        return self.ours - max(self.propagation, self.majority)

    @property
    def passes(self) -> bool:
        return self.lead >= -MOST_BEHIND and abs(self.stated - self.ours) <= MOST_MISSTATED


def make_case(number: int, nodes: int | None = None, count: int | None = None) -> Case:
    """The numbers of `nodes` and of labels are drawn too, unless they are given."""
    rng, make = np.random.default_rng(number), shapes.SHAPES[number % len(shapes.SHAPES)]
    weights = "kernel" if make is shapes.dense_kernel else rng.choice(shapes.WEIGHTS)
    # Sizes are spread evenly on a logarithmic scale, and one case in ten is large.
    low, high = (20_000, MOST_ARCS // (26 if weights == "similarities" else 13)) if rng.random() < 0.1 else (50, 20_000)
    shape = make(rng, nodes or int(np.exp(rng.uniform(np.log(low), np.log(high)))))
    order = rng.permutation(len(shape.y))
    by_node = (None if part is None else part[order] for part in shape[1:4])
    shape = shapes.Shape(order.argsort()[shape.edges], *by_node, shape.weight)
    matrix, way = shapes.weighted(rng, shape, weights), rng.choice(shapes.ways_of_labelling(shape))
    count = count or max(5, int(len(order) * np.exp(rng.uniform(np.log(0.003), np.log(0.25)))))
    draws = [shapes.draw_labels(rng, shape, matrix, way, count) for _ in range(DRAWS)]
    name = (
        f"{make.__name__}, {len(order):,} nodes, {matrix.nnz:,} arcs, {shape.y.max() + 1} classes, weights: {weights}"
    )
    return Case(f"{name}, {(draws[0] >= 0).sum():,} labels: {way}", way, matrix, shape.y, draws)


def peer_accuracies(case: Case) -> Iterator[tuple[float, float]]:
    """Where several classes have the most labels, the majority class gets their mean share."""
    propagate = peers.label_propagation(case.matrix)
    for labels in case.draws:
        hidden, counts = labels < 0, np.bincount(labels[labels >= 0])
        right, shares = (
            peers.predict(propagate(labels), labels) == case.y,
            np.bincount(case.y[hidden], None, len(counts)),
        )
        yield 100 * right[hidden].mean(), 100 * shares[counts == counts.max()].mean() / hidden.sum()


def our_accuracies(case: Case) -> Iterator[tuple[float, float, float]]:
    graph = wmp.Graph(case.matrix)
    for labels in case.draws:
        result = wmp.classify(graph, labels)
        hidden = labels < 0
        proba = result.proba.numpy()[hidden]
        right = (result.pred.numpy() == case.y)[hidden]
        yield 100 * right.mean(), 100 * proba.max(1).mean(), log_loss(proba, case.y[hidden])


def measure(case: Case) -> Score:
    return Score(*np.mean(list(our_accuracies(case)), axis=0), *np.mean(list(peer_accuracies(case)), axis=0))


def summary_row(name: str, scores: list[Score]) -> str:
    ours, stated, loss = np.array(scores)[:, :3].T
    leads = np.array([score.lead for score in scores])
    excess = stated - ours
    cells = [name, len(scores), f"{ours.mean():.1f}", f"{stated.mean():.1f}", f"{loss.mean():.3f}"]
    cells += [f"{leads.mean():+.1f}", (leads < -MOST_BEHIND).sum(), f"{leads.min():+.1f}"]
    cells += [(excess > MOST_MISSTATED).sum(), (excess < -MOST_MISSTATED).sum()]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", type=int, help="any numbers, each of which is then printed")
    args = parser.parse_args()
    by_weights: dict[str, list[Score]] = {"unweighted": [], "weighted": []}
    for number in args.cases or range(CASES):
        case = make_case(number)
        score = measure(case)
        by_weights["weighted" if np.ptp(case.matrix.data) else "unweighted"].append(score)
        if not score.passes or args.cases:
            figures = ", ".join(f"{name} {value:.1f}" for name, value in score._asdict().items())
            print(f"{number}: {case.name}\n    {figures}", flush=True)
    print("\n| cases | number | right | stated | log-loss | lead | behind | worst | too sure | too unsure |")
    print(f"|---|{'--:|' * 9}")
    print("\n".join(summary_row(name, scores) for name, scores in by_weights.items() if scores))


if __name__ == "__main__":
    main()

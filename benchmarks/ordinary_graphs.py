"""`classify` with no options on seeded ordinary graphs, against label propagation and the majority class.

python benchmarks/ordinary_graphs.py [--part design|aside] [--cases 12 40 ...]

A case fails if, as a mean of five draws of labels, we are more than 3 points behind the better peer, or state a mean
probability more than 10 points above our accuracy. Every third case is kept aside: no default was chosen on those.
"""

import argparse
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import ordinary_shapes as shapes
import peers
import scipy.sparse as sp

import wmp_torch as wmp

CASES, DRAWS, MOST_ARCS = 390, 5, 2_000_000
MOST_BEHIND, MOST_OVERSTATED = 3, 10


class Case(NamedTuple):
    name: str
    way: str
    matrix: sp.csr_matrix
    y: np.ndarray
    draws: list[np.ndarray]


class Score(NamedTuple):
    """Percentages on the hidden nodes."""

    ours: float
    stated: float
    propagation: float
    majority: float

    @property
    def lead(self) -> float:
        return self.ours - max(self.propagation, self.majority)

    @property
    def passes(self) -> bool:
        return self.lead >= -MOST_BEHIND and self.stated - self.ours <= MOST_OVERSTATED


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


def our_accuracies(case: Case) -> Iterator[tuple[float, float]]:
    graph = wmp.Graph(case.matrix)
    for labels in case.draws:
        result, hidden = wmp.classify(graph, labels), labels < 0
        yield 100 * (result.pred.numpy() == case.y)[hidden].mean(), 100 * result.proba.numpy().max(1)[hidden].mean()


def measure(case: Case) -> Score:
    return Score(*np.mean(list(our_accuracies(case)), axis=0), *np.mean(list(peer_accuracies(case)), axis=0))


def numbers(part: str) -> list[int]:
    return [number for number in range(CASES) if (number % 3 == 2) == (part == "aside")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--part", nargs="+", choices=["design", "aside"], default=["design", "aside"])
    parser.add_argument("--cases", nargs="+", type=int, help="any numbers, in place of the parts")
    args = parser.parse_args()
    for part, chosen in ({"chosen": args.cases} if args.cases else {part: numbers(part) for part in args.part}).items():
        scores = []
        for number in chosen:
            case = make_case(number)
            scores.append(score := measure(case))
            if not score.passes or args.cases:
                figures = ", ".join(f"{name} {value:.1f}" for name, value in score._asdict().items())
                print(f"{number}: {case.name}\n    {figures}", flush=True)
        leads, excess = np.array([(score.lead, score.stated - score.ours) for score in scores]).T
        print(
            f"{part}: {len(scores)} cases, {(leads < -MOST_BEHIND).sum()} behind (worst {leads.min():+.1f}), "
            f"{(excess > MOST_OVERSTATED).sum()} overconfident (worst {excess.max():+.1f}), "
            f"mean lead {leads.mean():+.1f}, median {np.median(leads):+.1f}\n"
        )


if __name__ == "__main__":
    main()

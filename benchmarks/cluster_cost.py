"""The cost model of docs/cluster.md: an estimate of one rank's memory, and of the bytes that it receives in a step.

python benchmarks/cluster_cost.py --nodes 1e8 --edges 1e9 --classes 2 8 47 --ranks 1 8 64
"""

import argparse
import math
from dataclasses import dataclass

from wmp_torch.engine.layout import Layout


@dataclass(frozen=True)
class Cost:
    """For a graph whose ids carry no locality, given as an int64 edge index with both directions of each edge."""

    nodes: float
    arcs: float
    classes: int
    depth: int
    ranks: int

    @property
    def row_bytes(self) -> int:
        return 4 * Layout.for_blocks([self.classes - 1]).width

    @property
    def halo(self) -> float:
        """The other ranks' nodes that have a neighbour here."""
        return self.nodes * (1 - 1 / self.ranks) * -math.expm1(-self.arcs / self.nodes / self.ranks)

    @property
    def step_bytes(self) -> float:
        return self.halo * self.row_bytes

    def memory(self, replay: bool) -> float:
        nodes, arcs = self.nodes / self.ranks, self.arcs / self.ranks
        tables, slots = (self.depth + 1, 0) if replay else (2, 2)
        rows = tables * (nodes + self.halo) + slots * arcs + self.halo
        return 20 * arcs + 8 * self.halo + (40 + 8 * self.classes) * nodes + rows * self.row_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=float, default=1e8)
    parser.add_argument("--edges", type=float, default=1e9)
    parser.add_argument("--depth", type=int, default=8)
    parser.add_argument("--classes", type=int, nargs="+", default=[2, 8, 47])
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 8, 64])
    args = parser.parse_args()
    print("| classes | ranks | GB a rank, arc state | GB a rank, replay | GB received a step |\n|---|---|---|---|---|")
    for classes in args.classes:
        for ranks in args.ranks:
            cost = Cost(args.nodes, 2 * args.edges, classes, args.depth, ranks)
            figures = (cost.memory(replay=False), cost.memory(replay=True), cost.step_bytes)
            print(f"| {classes} | {ranks} | " + " | ".join(f"{figure / 1e9:.1f}" for figure in figures) + " |")


if __name__ == "__main__":
    main()

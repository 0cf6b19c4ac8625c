"""Several labels a node and many sets, against label propagation and against a loop over the targets.

    python benchmarks/many_targets.py accuracy FILE...
    python benchmarks/many_targets.py speed FILE...
    python benchmarks/many_targets.py sets

A file is an .npz with `edges` [2, m] and `y` [n, targets]; or `y` [n], and then each class is a target.
Micro-F1 is DeepWalk's: the scorer is told how many labels each node has, and takes that many of the likeliest.
"""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import peers
import torch
from measure import hardware, once, peak_memory
from sklearn.metrics import roc_auc_score
from torch import Tensor

import wmp_torch as wmp

SHARES = (0.1, 0.5)
# Nodes, arcs and targets.
GENERATED = [(20_000, 10**6, 5), (20_000, 10**6, 50), (20_000, 10**6, 200), (100_000, 10**6, 50), (130_000, 10**7, 40)]
GENES = 20_000
GENE_ARCS = 10**6
# So many sets go through each loop, whose time is then scaled up.
LOOPED = 100


def modular(nodes: int, arcs: int, modules: int) -> tuple[np.ndarray, np.ndarray]:
    """Edges with log-normal degrees, of which a quarter stay within a module; and each node's module."""
    rng = np.random.default_rng(0)
    appeal = rng.lognormal(size=nodes).cumsum()
    module = np.arange(nodes) * modules // nodes
    bounds = np.r_[0, appeal][module.searchsorted(np.arange(modules + 1))]
    # A few more, as repeats and loops are dropped.
    source, anywhere = appeal.searchsorted(rng.random((2, int(arcs * 0.54))) * appeal[-1])
    within = appeal.searchsorted(rng.uniform(bounds[module[source]], bounds[module[source] + 1]))
    target = np.where(rng.random(len(source)) < 0.25, within, anywhere)
    order = rng.permutation(nodes)
    return order[np.stack([source, target])], module[order.argsort()]


def real_graphs(files: list[Path]) -> Iterator[tuple[str, np.ndarray, Tensor]]:
    for path in files:
        with np.load(path) as data:
            y = data["y"]
            targets = y if y.ndim == 2 else y[:, None] == np.arange(y.max() + 1)
            yield path.stem, data["edges"].astype(np.int64), torch.from_numpy(targets).float()


def generated_graphs() -> Iterator[tuple[str, np.ndarray, Tensor]]:
    for nodes, arcs, targets in GENERATED:
        edges, module = modular(nodes, arcs, 200)
        rng = np.random.default_rng(1)
        chance = np.where(rng.random((200, targets)) < 0.05, 0.5, 0.01)
        yield "generated", edges, torch.from_numpy(rng.random((nodes, targets)) < chance[module]).float()


def shown(nodes: int, share: float, seed: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(seed).permutation(nodes).argsort() < int(share * nodes))


def methods(edges: np.ndarray, y: Tensor, device: torch.device) -> dict[str, Callable[[Tensor], Tensor]]:
    """Each is prepared, and takes a mask."""
    graph = wmp.Graph(edges, len(y), device=device)
    propagate = peers.label_matrix_propagation_on(peers.adjacency(edges, len(y)), device)
    y = y.to(device)

    def one_target(column: Tensor, mask: Tensor) -> Tensor:
        return wmp.classify(graph, column, mask).proba[:, 1] if column[mask].any() else torch.zeros_like(column)

    return {
        "label propagation": partial(propagate, y),
        "loop": lambda mask: torch.stack([one_target(column, mask) for column in y.T], dim=1),
        "multilabel": lambda mask: wmp.classify(graph, y, mask, multilabel=True).proba,
    }


def scores(proba: Tensor, y: Tensor) -> tuple[float, float, float]:
    """Micro-F1, the mean AUC, and the log-loss in hundredths of a nat."""
    is_taken = proba.argsort(1, descending=True).argsort(1) < y.sum(1, keepdim=True)
    loss = torch.nn.functional.binary_cross_entropy(proba.clamp(1e-6, 1 - 1e-6), y)
    auc = roc_auc_score(y[:, y.any(0)], proba[:, y.any(0)])
    return 100 * float(y[is_taken].mean()), 100 * auc, 100 * float(loss)


def accuracy(args: Namespace) -> None:
    print("| graph | labelled | method | micro-F1 | mean AUC | log-loss |")
    for name, edges, y in real_graphs(args.files):
        for share in SHARES:
            masks = [shown(len(y), share, seed) for seed in range(args.draws)]
            for method, call in methods(edges, y, args.device).items():
                found = [scores(call(mask.to(args.device)).cpu()[~mask], y[~mask]) for mask in masks]
                means = " | ".join(f"{mean:.1f}" for mean in np.mean(found, 0))
                print(f"| {name} | {share:.0%} | {method} | {means} |")


def in_turns(calls: list[Callable[[], object]], device: torch.device, seconds: float) -> np.ndarray:
    """Each call's median time. They take turns, so that a busy spell slows all alike."""
    rounds: list[list[float]] = []
    while np.sum(rounds) < seconds:
        rounds.append([once(call, device)[0] for call in calls])
    return np.median(rounds, axis=0)


def speed(args: Namespace) -> None:
    print("| graph | nodes | arcs | targets | labelled | peer, ms | ours, ms | ratio | from edges | peak MB |")
    for name, edges, y in [*real_graphs(args.files), *generated_graphs()]:
        calls = methods(edges, y, args.device)
        arcs = wmp.Graph(edges, len(y)).num_arcs
        raw = partial(wmp.classify, torch.from_numpy(edges).to(args.device), y.to(args.device), multilabel=True)
        for share in SHARES:
            mask = shown(len(y), share, 0).to(args.device)
            base = peak_memory(args.device, reset=True)
            raw(mask)
            peak = peak_memory(args.device, reset=False) - base
            timed = [partial(call, mask) for call in (calls["label propagation"], calls["multilabel"], raw)]
            peer, ours, from_edges = in_turns(timed, args.device, args.seconds)
            times = [f"{1000 * seconds:,.0f}" for seconds in (peer, ours)]
            ratios = [f"{seconds / peer:.2f}" for seconds in (ours, from_edges)]
            sizes = [f"{count:,}" for count in (len(y), arcs, y.shape[1])]
            print("|", " | ".join([name, *sizes, f"{share:.0%}", *times, *ratios, f"{peak / 1e6:,.0f}"]), "|")


def sets(args: Namespace) -> None:
    """Each set is 15 to 150 genes, four fifths of them from one module. Each call also reads the held-out scores."""
    edges, module = modular(GENES, GENE_ARCS, 130)
    rng = np.random.default_rng(1)
    known = {}
    for number, size in enumerate(np.geomspace(12, 120, args.sets).astype(int)):
        inside = rng.choice(np.flatnonzero(module == number % 130), size, replace=False)
        known[number] = np.r_[inside, rng.integers(GENES, size=size // 4)]
    edge_index = torch.from_numpy(edges).to(args.device)
    weight = torch.from_numpy(rng.uniform(0.15, 1, edges.shape[1])) if args.weighted else None
    graph = wmp.Graph(edge_index, GENES, weight)
    looped = list(known.values())[:: max(len(known) // LOOPED, 1)]
    scale = len(known) / len(looped)
    wmp.rank_sets(graph, dict(enumerate(looped[:40])))
    wmp.rank(graph, looped[0])

    def loop(graph: object, **options: object) -> list[bool]:
        return [wmp.rank(graph, genes, **options).heldout.signal for genes in looped]

    print(f"{len(known):,} sets on {GENES:,} nodes and {graph.num_arcs:,} arcs")
    for _ in range(args.draws):
        base = peak_memory(args.device, reset=True)
        together = once(lambda: wmp.rank_sets(edge_index, known, edge_weight=weight).heldout, args.device)[0]
        peak = peak_memory(args.device, reset=False)
        raw = once(partial(loop, edge_index, edge_weight=weight), args.device)[0] * scale
        prepared = once(partial(loop, graph), args.device)[0] * scale
        memory = f"peak {peak / 1e9:.2f} GB, of which {base / 1e9:.2f} before the call"
        loops = [f"{seconds:.1f} s ({seconds / together:.1f} times)" for seconds in (raw, prepared)]
        print(f"rank_sets {together:.1f} s, {memory}; loop on the edge index {loops[0]}, on a Graph {loops[1]}")


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=10, help="for each row of timings")
    parser.add_argument("--sets", type=int, default=1000)
    parser.add_argument("--weighted", action="store_true", help="give the sets' network weights")
    args = parser.parse_args()
    print(hardware(args.device))
    TABLES[args.table](args)


TABLES = {"accuracy": accuracy, "speed": speed, "sets": sets}

if __name__ == "__main__":
    main()

"""Peak memory, bytes sent and time of ranks on loopback, beside one process and beside the cost model.

    python benchmarks/cluster.py --nodes 5000000 --degree 10 --classes 2 --ranks 4 [--fit]
    python benchmarks/cluster.py --nodes 2400000 --degree 51.7 --classes 47 --ranks 0

Each run is a fresh process, which loads only its share of one sampled graph. Linux only: it reads /proc.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cluster_cost
import numpy as np
import psutil
import torch
from measure import peak_memory

import wmp_torch as wmp

CPU = torch.device("cpu")
LOOPBACK = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]


def bytes_written() -> int:
    """By the kernel's count, which takes in Gloo's sockets."""
    return psutil.Process().io_counters().write_chars


def model_for(args: argparse.Namespace, nodes: int) -> wmp.BlockModel:
    return wmp.BlockModel.planted(nodes, args.classes, args.degree, args.theta)


def classify(args: argparse.Namespace, edge_index: torch.Tensor, y: np.ndarray, depth: int | None) -> wmp.Result:
    """With 1% of the labels. The ids are shuffled, so every hundredth node is a random one."""
    options = {"model": None if args.fit else model_for(args, len(y)), "depth": depth}
    if "RANK" not in os.environ:
        labels = torch.full((len(y),), -1)
        labels[::100] = torch.tensor(y[::100])
        return wmp.classify(edge_index, labels, **options)
    nodes = np.arange(0, len(y), 100)[int(os.environ["RANK"]) :: int(os.environ["WORLD_SIZE"])]
    return wmp.distributed.classify(edge_index, nodes, y[nodes], num_nodes=len(y), **options)


def measure(args: argparse.Namespace) -> None:
    """One process or rank. A small job first loads all code, which is the interpreter's own memory."""
    folder, rank, size = args.measure, int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    small, y = model_for(args, 20_000).sample()
    classify(args, small[:, rank::size], y.numpy(), args.depth)
    own = peak_memory(CPU, reset=True)

    arcs = (folder / "edges").stat().st_size // 16
    start, stop = arcs * rank // size, arcs * (rank + 1) // size
    edge_index = np.empty((2, stop - start), np.int64)
    with (folder / "edges").open("rb") as file:
        for end in range(2):
            file.seek(8 * (end * arcs + start))
            file.readinto(edge_index[end])
    y = np.fromfile(folder / "y", np.int16)
    written, started = bytes_written(), time.perf_counter()
    result = classify(args, torch.from_numpy(edge_index), y, args.depth)
    seen = {"seconds": time.perf_counter() - started, "sent": bytes_written() - written}
    seen |= {"peak": peak_memory(CPU, reset=False) - own, "interpreter": own}
    graph = result.graph
    seen |= {"arcs": graph.num_arcs, "halo": graph.table_rows - graph.num_nodes, "depth": result.depth}
    if size > 1 and not args.fit:
        # The bytes of a step are what a run of one step fewer does not send.
        written = bytes_written()
        classify(args, torch.from_numpy(edge_index), y, args.depth - 1)
        seen["step"] = seen["sent"] - (bytes_written() - written)
    np.save(folder / f"proba-{size}-{rank}.npy", result.proba)
    (folder / f"{size}-{rank}.json").write_text(json.dumps(seen))


def launch(folder: Path, ranks: int) -> tuple[list[dict], np.ndarray]:
    """0 ranks stand for plain `wmp.classify`."""
    torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *LOOPBACK] if ranks else []
    command = [sys.executable, *torchrun, __file__, *sys.argv[1:], f"--measure={folder}"]
    subprocess.run(command, check=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    names = [f"{ranks or 1}-{rank}" for rank in range(ranks or 1)]
    seen = [json.loads((folder / f"{name}.json").read_text()) for name in names]
    return seen, np.concatenate([np.load(folder / f"proba-{name}.npy") for name in names])


def compare(args: argparse.Namespace, folder: Path) -> None:
    edge_index, y = model_for(args, args.nodes).sample(seed=0)
    edge_index.numpy().tofile(folder / "edges")
    y.short().numpy().tofile(folder / "y")
    arcs = edge_index.shape[1]
    del edge_index
    print(f"{args.nodes:,} nodes, {arcs:,} arcs, {args.classes} classes, model {'fitted' if args.fit else 'given'}")
    (alone,), expected = launch(folder, 0)
    cost = cluster_cost.Cost(args.nodes, arcs, args.classes, alone["depth"], 1)
    accuracy = (expected.argmax(1) == y.numpy())[np.arange(len(y)) % 100 > 0].mean()
    print(
        f"one process: depth {alone['depth']}, {accuracy:.1%} right, {alone['seconds']:.1f} s, peak "
        f"{alone['peak'] / 1e9:.2f} GB above the interpreter's {alone['interpreter'] / 1e9:.2f} "
        f"(model: {cost.memory(replay=False) / 1e9:.2f} with arc state, {cost.memory(replay=True) / 1e9:.2f} without)"
    )
    for ranks in filter(None, args.ranks):
        seen, proba = launch(folder, ranks)
        most = {name: max(rank[name] for rank in seen) for name in seen[0]}
        cost = cluster_cost.Cost(args.nodes, arcs, args.classes, most["depth"], ranks)
        print(
            f"{ranks} ranks, the largest of each: {most['seconds']:.1f} s, peak {most['peak'] / 1e9:.2f} GB = "
            f"{most['peak'] / alone['peak']:.1%} of one process (model: {cost.memory(replay=False) / 1e9:.2f}), "
            f"{most['arcs']:,} arcs, halo {most['halo']:,} (model: {cost.halo:,.0f}), {most['sent'] / 1e6:.0f} MB sent"
            + (f", {most['step'] / 1e6:.1f} MB a step (model: {cost.step_bytes / 1e6:.1f})" if "step" in most else "")
            + f", probabilities within {abs(proba - expected).max():.1e}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5_000_000)
    parser.add_argument("--degree", type=float, default=10)
    parser.add_argument("--classes", type=int, default=2)
    parser.add_argument("--theta", type=float, default=0.6)
    parser.add_argument("--depth", type=int, default=8, help="0 leaves it to the fit")
    parser.add_argument("--ranks", type=int, nargs="+", default=[4], help="0 for one process alone")
    parser.add_argument("--fit", action="store_true", help="do not give the true model")
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not (args.depth or args.fit):
        parser.error("--depth 0 needs --fit")
    args.depth = args.depth or None
    if args.measure:
        return measure(args)
    with tempfile.TemporaryDirectory() as folder:
        compare(args, Path(folder))


if __name__ == "__main__":
    main()

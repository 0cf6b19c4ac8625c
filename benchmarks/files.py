"""Reading an edge file against pandas, and the `wmp classify` command from file to file.

    python benchmarks/files.py --rows 20000000 --folder data/files

Each figure is the better of two fresh processes, so that its peak memory is its own.
Files already in the folder are reused.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from wmp_torch.native.files import whole_file
from wmp_torch.tables.networks import read_network
from wmp_torch.tables.options import Options
from wmp_torch.tables.write import write_table

MEAN_DEGREE = 20
REPEATS = 2
WMP = [sys.executable, "-m", "wmp_torch"]


def read_with_wmp(path):
    return len(read_network(path, Options())[0].nodes)


def read_with_pandas(path, **options):
    frame = pd.read_csv(path, **options)
    return len(pd.factorize(pd.concat([frame["source"], frame["target"]], ignore_index=True))[1])


READERS = {
    "wmp": read_with_wmp,
    "pandas": read_with_pandas,
    "pandas-pyarrow": lambda path: read_with_pandas(path, engine="pyarrow"),
}


def make_files(folder, rows, ids):
    """A block model with four classes and 1% of labels, its rows in random order."""
    paths = [folder / f"{name}-{rows}-{ids}.csv" for name in ("edges", "labels", "truth")]
    if not all(path.exists() for path in paths):
        subprocess.run([sys.executable, __file__, "--write", str(rows), ids, *paths], check=True)
    return paths


def write_files(rows, ids, *paths):
    from wmp_torch import BlockModel

    rng = np.random.default_rng(0)
    num_nodes = 2 * int(rows) // MEAN_DEGREE
    edge_index, y = BlockModel.planted(num_nodes, 4, MEAN_DEGREE, 0.5).sample(seed=0)
    source, target = rng.permutation(edge_index[:, : edge_index.shape[1] // 2].numpy(), axis=1)
    names = pd.Index(np.arange(num_nodes))
    if ids == "text":
        names = pd.Index([f"user_{number:010x}" for number in rng.choice(16**10, num_nodes, replace=False)])
    truth = pd.DataFrame({"node": names, "label": np.array(["north", "east", "south", "west"])[y]})
    edges = pd.DataFrame({"source": names[source], "target": names[target]})
    for path, table in zip(map(Path, paths), (edges, truth.sample(frac=0.01, random_state=0), truth), strict=True):
        with whole_file(path) as draft:
            write_table(table, draft)


def measure(*command):
    """Wall seconds, peak gigabytes and the output of a command."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, output


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[50_000, 2_000_000])
    parser.add_argument("--ids", nargs="+", choices=["text", "integer"], default=["text", "integer"])
    parser.add_argument("--folder", type=Path, help="where the files are kept (default: a temporary folder)")
    parser.add_argument("--read", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--write", nargs=5, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.write:
        return write_files(*args.write)
    if args.read:
        started = time.perf_counter()
        return print(READERS[args.read[0]](args.read[1]), time.perf_counter() - started)

    print(f"wmp --help: {min(measure(*WMP, '--help')[0] for _ in range(3)):.2f} s")
    measure(*WMP, "demo", "--nodes", "20000")  # compiles the kernels
    with tempfile.TemporaryDirectory() as scratch:
        for rows in args.rows:
            for ids in args.ids:
                (args.folder or Path(scratch)).mkdir(parents=True, exist_ok=True)
                compare(*make_files(args.folder or Path(scratch), rows, ids), Path(scratch, "predictions.csv"))


def compare(edges, labels, truth, output):
    print(f"{edges.name}, {edges.stat().st_size / 1e6:,.0f} MB")
    runs = {reader: [] for reader in READERS}
    for reader in list(READERS) * REPEATS:
        _, peak, printed = measure(sys.executable, __file__, "--read", reader, edges)
        nodes, seconds = map(float, printed.split())
        runs[reader].append((seconds, peak, nodes))
    for reader in READERS:
        seconds, peak, nodes = min(runs[reader])
        ratio = seconds / min(runs["wmp"])[0]
        print(f"  read, {reader:15} {seconds:6.2f} s {peak:5.2f} GB  {ratio:4.1f} x wmp  {nodes:,.0f} nodes")
    wall, peak, _ = min(measure(*WMP, "classify", edges, labels, "-o", output, "--quiet") for _ in range(REPEATS))
    both = pd.read_csv(output).merge(pd.read_csv(truth), on="node").query("source != 'given'")
    print(f"  wmp classify          {wall:6.2f} s {peak:5.2f} GB  {(both.label_x == both.label_y).mean():.1%} right")


if __name__ == "__main__":
    main()

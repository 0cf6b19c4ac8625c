"""Feeds damaged files to each reader, and keeps those that end in anything but a result or a plain error.

python benchmarks/fuzz_readers.py FOLDER [--minutes 10] [--gigabytes 2] [--readers gml net ...]

The minutes are processor time for each reader. The file in hand is FOLDER/current.SUFFIX, should the process die.
"""

import argparse
import faulthandler
import gzip
import io
import random
import resource
import shutil
import time
import traceback
import zipfile
from pathlib import Path

import networkx as nx
import pandas as pd
import scipy.io

from wmp_torch.tables.named import read_named
from wmp_torch.tables.options import Options
from wmp_torch.tables.ranked import read_ranked

PIECES = [
    *(bytes([byte]) for byte in b'\n\r\t ,;|"#%*[]<>&:-.e0\0\xff'),
    b"9" * 20,
    b"-1",
    b"nan",
    b"1e999",
    "é".encode(),
]
LABELS = "id,label,age\n1,red,3\n2,,4\n5,blue,\n6,blue,7\n"
TABLES = {
    "edges": [
        'source,target,weight\n1,2,3\n2,"5",1\n5,6,2\n',
        "% bip\n# from to\n1\t2 1\n2\t5 3\n5 6 1\n",
        "Title\n1;2;0,5\n5;6;1\n",
    ],
    "labels": [
        LABELS,
        "a\na\nb\n\nb\nb\n",
        "node,label,probability,source,p_a,p_b\n1,a,1,given,1,0\n2,a,.6,inferred,.6,.4\n6,b,1,given,0,1\n",
    ],
    "guesses": ["id,red,blue\n1,.9,.1\n5,.2,.8\n", "1 red\n2 blue\n"],
    "known": ["account\n1\n2\n", "id,verdict\n1,yes\n5,no\n", ",who,flag\n0,3,a\n1,5,b\n2,6,c\n", "1 7\n4 9\n"],
    "validation": ['"who","party"\n"2","red"\n"3","blue"\n"4","NaN"\n'],
    "features": [
        LABELS,
        ',cost,day,at,city\n1,"$1,200.5",2024-01-31,12:30,Lyon\n2,(7),2024-02-01T10:00Z,1:02:03,LYON\n3,.,,,Lyon\n',
        "who;size;day;seen\n2;1.250,5 kg;31.01.2024 9:30 PM;3 May 2024\n3;2,5 kg;01.02.2024;June 7, 2023\n",
    ],
}
READERS = [*TABLES, "gml", "graphml", "gexf", "net", "mtx", "sif", "adjlist", "parquet", "xlsx", "gz"]


def samples(reader: str) -> list[bytes]:
    if reader in TABLES or reader == "sif":
        return [text.encode() for text in TABLES.get(reader, ["1 pp 2 5\n5 pd 6\n7\n"])]
    graph, file = nx.cycle_graph(range(1, 7)), io.BytesIO()
    nx.set_edge_attributes(graph, 1.5, "weight")
    nx.set_node_attributes(graph, {1: "a", 6: "b"}, "party")
    frame = nx.to_pandas_edgelist(graph)
    {
        "net": lambda: nx.write_pajek(graph, file) or file.write(b"*partition p\n*vertices 6\n1\n1\n1\n2\n2\n2\n"),
        "mtx": lambda: scipy.io.mmwrite(file, nx.to_scipy_sparse_array(graph)),
        "parquet": lambda: pd.DataFrame.to_parquet(frame, file),
        "xlsx": lambda: frame.set_index(["source", "target"]).to_excel(file),  # with merged cells
        "gz": lambda: file.write(gzip.compress(frame.to_csv().encode())),
    }.get(reader, lambda: getattr(nx, f"write_{reader}")(graph, file))()
    return [file.getvalue(), *[b"%%MatrixMarket matrix array integer symmetric\n2 2\n0\n1\n0\n"] * (reader == "mtx")]


def damaged(data: bytes, rng: random.Random) -> bytes:
    if data.startswith(b"PK") and rng.random() < 0.8:
        with zipfile.ZipFile(io.BytesIO(data)) as book, zipfile.ZipFile(file := io.BytesIO(), "w") as out:
            for name in book.namelist():
                out.writestr(name, damaged(book.read(name), rng) if "sheet1" in name else book.read(name))
        return file.getvalue()
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        at, other = (rng.randrange(len(data) + 1) for _ in range(2))
        piece = rng.choice(
            [rng.choice(PIECES), rng.choice(PIECES), b"", data[other : other + rng.randrange(40)], rng.randbytes(1)]
        )
        data = data[:at] + piece * rng.choice([1, 1, 1, 1, 3, 500]) + data[at + rng.choice([0, 1, 1, len(piece), 30]) :]
    return data


def read(reader: str, path: Path) -> None:
    edges, labels = path.with_name("edges.csv"), path.with_name("labels.csv")
    if reader == "known":
        read_ranked(edges, path, None, False, Options())
    elif reader in ("guesses", "validation", "features"):
        read_named(edges, labels, class_shares=None, options=Options(), **{"guesses": None, reader: path})
    else:
        read_named(*((edges, path) if reader == "labels" else (path, labels)), None, None, Options())


def _ran_out(error: BaseException | None) -> bool:
    """A reader reports whatever its library raises as a damaged file, even a lack of memory."""
    return error is not None and (isinstance(error, MemoryError) or _ran_out(error.__context__))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--readers", nargs="+", choices=READERS, default=READERS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gigabytes", type=float, default=2, help="the cap on the process's data")
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (int(args.gigabytes * 2**30),) * 2)
    args.folder.mkdir(exist_ok=True)
    (args.folder / "edges.csv").write_text("1,2\n2,3\n3,4\n4,5\n5,6\n")
    (args.folder / "labels.csv").write_text(LABELS)
    faulthandler.enable()
    for reader in args.readers:
        rng, seeds, faults, count = random.Random(args.seed), samples(reader), set(), 0
        path, end = args.folder / f"current.{reader}", time.process_time() + 60 * args.minutes
        while (start := time.process_time()) < end:
            path.write_bytes(damaged(rng.choice(seeds), rng))
            count, fault = count + 1, None
            try:
                read(reader, path)
            except Exception as error:
                # A plain error names a file.
                if type(error) not in (ValueError, OSError) or str(args.folder) not in str(error) or _ran_out(error):
                    frames = traceback.extract_tb(error.__traceback__)
                    frame = [one for one in frames if "wmp_torch" in one.filename][-1]
                    fault = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
            fault = fault or ("slow" if time.process_time() - start > 5 else None)
            if fault and fault not in faults:
                faults.add(fault)
                print(f"{reader}: {fault}: {shutil.copy(path, args.folder / f'fault-{count}.{reader}')}", flush=True)
        print(f"{reader}: {count:,} files, {len(faults)} kinds of fault", flush=True)


if __name__ == "__main__":
    main()

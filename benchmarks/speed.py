"""Time `classify` beside its peers, with accuracy and peak memory, and write one row for each to a CSV file.

    python benchmarks/speed.py [--device cuda] [--graphs FOLDER ...] [--only PATTERN] -o results.csv

`speed_report.py` turns such files into tables and a plot. Peers start from their prepared matrix.
"""

import argparse
import csv
import re
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import measure
import peers
import scipy.sparse as sp
import speed_inputs
import torch
from speed_inputs import Input
from torch import Tensor
from torch_geometric.nn import LabelPropagation

import wmp_torch as wmp
from wmp_torch.engine import Evidence, Recursion, backends
from wmp_torch.engine.backends import portable
from wmp_torch.engine.backends.damping import Damping

DEPTH = 8
FIELDS = ["input", "arcs", "classes", "method", "seconds", "least", "most", "peak", "accuracy", "bandwidth_share"]
# Past these sizes, in arcs times classes, the slow methods take minutes or do not fit.
SLOW_LIMIT = {"cpu": 1e8, "cuda": 5e8}


def methods(data: Input, graph: wmp.Graph, labels: Tensor) -> Iterator[tuple[str, Callable[[], object]]]:
    device, small = graph.device, graph.num_arcs * data.model.num_classes <= SLOW_LIMIT[graph.device.type]
    given = {"model": data.model, "depth": DEPTH}
    for name, options in (("given", given), ("fitted", {})):
        yield name, partial(wmp.classify, graph, labels, **options)
        yield f"{name}, raw", partial(wmp.classify, data.edge_index, labels, edge_weight=data.weight, **options)
    for name, function in {"portable": None, "portable, torch-scatter": portable.scatter_sum}.items():
        if small and (function or name == "portable"):
            with patch.object(portable, "scatter_sum", function):
                yield name, partial(wmp.classify, graph, labels, backend="scatter", **given)

    values = torch.ones(graph.num_arcs) if graph.given is None else graph.given[0].float()
    parts = tuple(part.cpu().numpy() for part in (values, graph.col, graph.rowptr))
    matrix = sp.csr_matrix(parts, shape=(graph.num_nodes,) * 2)
    for name, index in (("label propagation", torch.int64), ("label propagation, int32", torch.int32)):
        yield name, partial(peers.label_propagation_on(matrix, device, index), labels)
    yield "ten products", partial(peers.ten_products_on(matrix, device), labels)
    if graph.num_arcs < 2e5:
        propagate = partial(LabelPropagation(num_layers=50, alpha=0.9), edge_index=data.edge_index)
        yield "label propagation, edge index", lambda: propagate(labels.clamp(min=0), mask=labels >= 0)
    if device.type == "cpu" and find_spec("sknetwork"):
        yield "diffusion", partial(peers.diffusion(matrix), labels.numpy())
    if device.type == "cpu" and small and find_spec("graphlearning"):
        yield "Poisson learning", partial(peers.poisson_learning(matrix), labels.numpy())


def accuracy(result: object, labels: Tensor, y: Tensor) -> float:
    if isinstance(result, wmp.Result):
        pred = result.pred
    else:
        scores = torch.as_tensor(result)
        pred = torch.where(scores.any(1), scores.argmax(1), labels[labels >= 0].bincount().argmax())
    return float((pred == y)[(labels < 0) & (y >= 0)].double().mean())


def kernel_rows(data: Input, graph: wmp.Graph, labels: Tensor, copy_rate: float) -> Iterator[dict]:
    """Each kernel's least traffic over its time. A step reads and writes each slot, and reads a neighbour's row."""
    nodes, spectra = (labels >= 0).nonzero()[:, 0], [data.model.spectrum]
    recursion = Recursion(graph, Evidence.from_labels(spectra, nodes, labels[nodes]), spectra, 10**4, replay=False).run(
        4
    )
    backend, corrections = backends.choose("fused", graph.device), recursion._corrections
    row, table = 4 * recursion.layout.width, recursion.sums.clone()
    tallied, step = backend.tally(table, corrections), recursion._step
    pull = partial(step.pull, *step._totals, step._slots[0], True, True, table.clone())
    per_arc = 4 + 3 * row + (0 if graph.weight is None else 4)
    plain = backend.PlainStep(graph.arcs, Damping(table, graph.strength.clamp(min=1).reciprocal(), loss=0.1))
    kernels = {
        "plain step": (
            partial(plain, table, table.clone()),
            graph.num_arcs * (per_arc - 2 * row) + graph.num_nodes * (12 + 2 * row),
        ),
        "step": (pull, graph.num_arcs * per_arc + graph.num_nodes * (8 + 2 * row)),
        "tally": (partial(backend.tally, table, corrections), graph.num_nodes * (4 + row)),
        "settle": (partial(backend.settle, table, tallied, corrections), graph.num_nodes * (8 + 2 * row)),
    }
    for name, (call, traffic) in kernels.items():
        seconds = measure.warm(lambda call=call: [call() for _ in range(4)][0], graph.device, 0.05)["least"] / 4
        yield {"method": f"kernel: {name}", "seconds": seconds, "bandwidth_share": traffic / seconds / copy_rate}


def copy_bandwidth(device: torch.device) -> float:
    """Bytes read plus bytes written, each second."""
    source, target = torch.ones(2, 2**27, device=device)
    return 2 * source.nbytes / measure.warm(lambda: target.copy_(source), device, 0.2)["least"]


def run(data: Input, args: argparse.Namespace, copy_rate: float) -> Iterator[dict]:
    nodes, classes = len(data.y), data.model.num_classes
    shown = (torch.rand(nodes, generator=torch.Generator().manual_seed(1)) < data.shown).to(data.y.device)
    shown[torch.stack([(data.y == label).nonzero()[0, 0] for label in data.y[data.y >= 0].unique()])] = True
    labels, graph = torch.where(shown, data.y, -1), wmp.Graph(data.edge_index, nodes, data.weight)
    sizes = {"arcs": graph.num_arcs, "classes": classes}
    for method, call in methods(data, graph, labels):
        if not re.search(args.methods, method):
            continue
        try:
            ours = method.startswith(("given", "fitted"))
            row = measure.warm(call, graph.device, args.seconds, float("inf") if ours else 3)
        except (MemoryError, torch.OutOfMemoryError):
            yield sizes | {"method": method, "peak": "does not fit"}
        else:
            row["accuracy"] = accuracy(row.pop("result"), labels, data.y)
            yield sizes | {"method": method} | row
    if 3e6 < graph.num_arcs < 2e7 and re.search(args.methods, "kernel"):
        yield from (sizes | row for row in kernel_rows(data, graph, labels, copy_rate))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--graphs", type=Path, nargs="+", default=[], help="folders of NAME.npz files with edges [2, m] and y [n]"
    )
    parser.add_argument("--only", default="", help="a regular expression for the inputs' names")
    parser.add_argument("--methods", default="", help="a regular expression for the methods' names")
    parser.add_argument("--seconds", type=float, default=0.5, help="how long to repeat each call for")
    args = parser.parse_args()

    device, files = (
        torch.device(args.device),
        {path.stem: path for folder in args.graphs[::-1] for path in folder.glob("*.npz")},
    )
    real = ((name, copies) for name, copies in speed_inputs.REAL if name in files)
    inputs = {
        name + f" x{copies}" * (copies > 1): partial(speed_inputs.real, files[name], copies) for name, copies in real
    }
    inputs |= speed_inputs.INPUTS
    copy_rate = copy_bandwidth(device)
    machine = {"hardware": f"{measure.hardware(device)}, copy {copy_rate / 1e9:.0f} GB/s", "torch": torch.__version__}
    with args.output.open("w", newline="", buffering=1) as file:
        writer = csv.DictWriter(file, [*FIELDS, *machine], lineterminator="\n")
        writer.writeheader()
        for name, make in inputs.items():
            for row in run(make(args.device), args, copy_rate) if re.search(args.only, name) else ():
                row = {key: f"{value:.4g}" if isinstance(value, float) else value for key, value in row.items()}
                writer.writerow({"input": name} | row | machine)
                shown = (row.get(key, "") for key in ("seconds", "accuracy", "bandwidth_share"))
                print(name, row["method"], *shown, sep=" | ", flush=True)


if __name__ == "__main__":
    main()

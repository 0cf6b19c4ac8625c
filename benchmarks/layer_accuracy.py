"""Test accuracy of one MLP alone, followed by PyG's APPNP, and followed by WMPConv.

    python benchmarks/layer_accuracy.py DATA [--device cuda] [--seeds 10] [--cache runs.jsonl]

DATA holds NAME.npz for each graph: `edges` [2, m] with each edge once, `y`, the features as CSR in `x_data`,
`x_indices`, `x_indptr` and `x_shape`, and for a public split `train_mask`, `val_mask` and `test_mask`.
"""

import argparse
import json
import math
import statistics
import warnings
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from peers import torch_csr
from torch import Tensor, nn
from torch_geometric.nn import APPNP
from tqdm import tqdm

from wmp_torch.nn import WMPConv

PUBLIC = ["cora", "citeseer"]
HETEROPHILOUS = ["texas", "wisconsin", "actor", "chameleon_filtered", "minesweeper"]

HIDDEN, DROPOUT, RATE, DECAY = 64, 0.5, 0.01, 5e-4
EPOCHS, CHECK_EVERY, PATIENCE = 500, 5, 100

# Each setting makes a layer from the number of classes.
SETTINGS: dict[str, Callable[[int], nn.Module | None]] = {
    "MLP": lambda classes: None,
    "APPNP 0.05": lambda classes: APPNP(10, 0.05, cached=True),
    "APPNP 0.1": lambda classes: APPNP(10, 0.1, cached=True),
    "APPNP 0.2": lambda classes: APPNP(10, 0.2, cached=True),
    "APPNP 0.5": lambda classes: APPNP(10, 0.5, cached=True),
    "APPNP 0.9": lambda classes: APPNP(10, 0.9, cached=True),
    "WMP default": lambda classes: WMPConv(),
    "WMP strength 0.5": lambda classes: WMPConv(strength=0.5),
    "WMP local": lambda classes: WMPConv(theta=0.9, strength=0.1),
    "WMP K": lambda classes: WMPConv(2, theta=0, channels=classes, learn="transition"),
    "WMP gentle K": lambda classes: WMPConv(2, theta=0, strength=3, channels=classes, learn="transition"),
}
# A column chooses on validation nodes among the settings whose names begin so.
COLUMNS = {
    "MLP": "MLP",
    "APPNP, α = 0.1": "APPNP 0.1",
    "APPNP, α chosen": "APPNP",
    "WMPConv, default": "WMP default",
    "WMPConv, chosen": "WMP",
}

Run = dict[str, Any]


class Data(NamedTuple):
    features: Tensor
    transposed: Tensor
    order: Tensor
    edge_index: Tensor
    y: Tensor
    masks: list[np.ndarray] | None


def load(path: Path, device: str) -> Data:
    """Features are scaled to sum to 1 in each row. `order` takes their values to those of their transpose."""
    file = np.load(path)
    x = sp.csr_matrix((file["x_data"], file["x_indices"], file["x_indptr"]), tuple(file["x_shape"]), dtype=np.float32)
    x = sp.csr_matrix(x.multiply(1 / np.maximum(x.sum(1), 1e-30)))
    order = torch.from_numpy(np.argsort(x.indices, kind="stable")).to(device)
    edges, y = (torch.from_numpy(file[name]).long().to(device) for name in ("edges", "y"))
    masks = [file[f"{part}_mask"] for part in ("train", "val", "test")] if "train_mask" in file else None
    return Data(
        torch_csr(x, device), torch_csr(x.T.tocsr(), device), order, torch.cat([edges, edges.flip(0)], 1), y, masks
    )


def split(data: Data, seed: int) -> list[Tensor]:
    """Training, validation and test nodes: the public split, or a random 60/20/20."""
    if data.masks is not None:
        parts = [np.flatnonzero(mask) for mask in data.masks]
    else:
        nodes = np.random.default_rng(seed).permutation(len(data.y))
        parts = np.split(nodes, [int(0.6 * len(nodes)), int(0.8 * len(nodes))])
    return [torch.from_numpy(part).to(data.y.device) for part in parts]


class SparseProduct(torch.autograd.Function):
    """features @ weight, without the sort that torch makes for each backward pass."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, data: Data, values: Tensor) -> Tensor:
        ctx.data, ctx.values = data, values
        return with_values(data.features, values) @ weight

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        return with_values(ctx.data.transposed, ctx.values[ctx.data.order]) @ upstream, None, None


def with_values(matrix: Tensor, values: Tensor) -> Tensor:
    return torch.sparse_csr_tensor(matrix.crow_indices(), matrix.col_indices(), values, matrix.shape)


class Net(nn.Module):
    def __init__(self, features: int, classes: int, conv: nn.Module | None) -> None:
        super().__init__()
        self.first, self.second, self.conv = nn.Linear(features, HIDDEN), nn.Linear(HIDDEN, classes), conv

    def forward(self, data: Data) -> Tensor:
        hidden = SparseProduct.apply(self.first.weight.T, data, self.drop(data.features.values())) + self.first.bias
        x = self.second(self.drop(hidden.relu()))
        return x if self.conv is None else self.conv(x, data.edge_index)

    def drop(self, x: Tensor) -> Tensor:
        # On the CPU this is several times faster than F.dropout.
        return x * torch.rand_like(x).ge_(DROPOUT).div_(1 - DROPOUT) if self.training else x


def validation(run: Run) -> tuple[float, float]:
    """What checkpoints and settings are chosen by: accuracy, with ties going to the lower loss."""
    return run["val"], -run["loss"]


def train(data: Data, make_conv: Callable[[int], nn.Module | None], seed: int) -> dict[str, float]:
    """The scores at the check with the best validation score."""
    torch.manual_seed(seed)
    train_nodes, val_nodes, test_nodes = split(data, seed)
    classes = int(data.y.max()) + 1
    net = Net(data.features.shape[1], classes, make_conv(classes)).to(data.y.device)
    optimiser = torch.optim.Adam(net.parameters(), RATE, weight_decay=DECAY, fused=True)
    best, lowest, progress = {"val": -1.0, "loss": math.inf}, math.inf, 0
    for epoch in range(1, EPOCHS + 1):
        optimiser.zero_grad()
        F.cross_entropy(net.train()(data)[train_nodes], data.y[train_nodes]).backward()
        optimiser.step()
        if epoch % CHECK_EVERY:
            continue
        with torch.no_grad():
            logits = net.eval()(data)
        right = 100.0 * (logits.argmax(1) == data.y)
        val, loss = float(right[val_nodes].mean()), float(F.cross_entropy(logits[val_nodes], data.y[val_nodes]))
        if val > best["val"] or loss < lowest - 1e-3:
            lowest, progress = min(lowest, loss), epoch
        best = max(best, {"val": val, "loss": loss, "test": float(right[test_nodes].mean())}, key=validation)
        if epoch - progress >= PATIENCE:
            break
    return best


def choose(runs: list[Run], seeds: range, public: bool) -> list[Run]:
    """One run for each seed. With random splits, another seed's validation nodes are this seed's test nodes."""
    if not public:
        return [max((run for run in runs if run["seed"] == seed), key=validation) for seed in seeds]
    by_setting = [[run for run in runs if run["setting"] == setting] for setting in SETTINGS]
    return max(by_setting, key=lambda each: sum(run["val"] for run in each))


def report(runs: list[Run], graphs: dict[str, Data], seeds: range) -> None:
    print("| graph |", " | ".join(COLUMNS), "| WMPConv's commonest choice |")
    print("|---" * (len(COLUMNS) + 2) + "|")
    means = {}
    for name, data in graphs.items():
        own = [run for run in runs if run["graph"] == name and run["seed"] in seeds]
        chosen = [
            choose([run for run in own if run["setting"].startswith(start)], seeds, data.masks is not None)
            for start in COLUMNS.values()
        ]
        scores = np.array([[run["test"] for run in column] for column in chosen])
        means[name] = scores.mean(1)
        cells = [f"{column.mean():.1f} ± {column.std():.1f}" for column in scores]
        print(f"| {name} |", " | ".join(cells), "|", statistics.mode(run["setting"] for run in chosen[-1])[4:], "|")
    if means.keys() >= set(HETEROPHILOUS):
        cells = [f"{mean:.1f}" for mean in np.mean([means[name] for name in HETEROPHILOUS], axis=0)]
        print("| mean of the last five |", " | ".join(cells), "| |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--graphs", nargs="+", default=PUBLIC + HETEROPHILOUS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--cache", type=Path, help="a file that keeps each run, so that the table can be resumed")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse")
    torch.set_flush_denormal(True)  # weight decay leaves many

    lines = args.cache.read_text().splitlines() if args.cache and args.cache.exists() else []
    runs = [json.loads(line) for line in lines]
    done = {(run["seed"], run["graph"], run["setting"]) for run in runs}
    graphs = {name: load(args.data / f"{name}.npz", args.device) for name in args.graphs}
    # Seed 0 would repeat the draw that placed Minesweeper's mines, and put them all among the training nodes.
    seeds = range(1, args.seeds + 1)
    for seed, name, setting in tqdm([job for job in product(seeds, graphs, SETTINGS) if job not in done]):
        runs.append({"seed": seed, "graph": name, "setting": setting, **train(graphs[name], SETTINGS[setting], seed)})
        if args.cache:
            with args.cache.open("a") as file:
                print(json.dumps(runs[-1]), file=file)
    report(runs, graphs, seeds)


if __name__ == "__main__":
    main()

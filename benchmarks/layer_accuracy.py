"""Test accuracy of one MLP alone, followed by PyG's APPNP, and followed by WMPConv.

    python benchmarks/layer_accuracy.py DATA [--device cuda] [--seeds 10] [--cache runs.jsonl]

DATA holds NAME.npz for each graph: `edges` [2, m] with each edge once, `y`, the features as CSR in `x_data`,
`x_indices`, `x_indptr` and `x_shape`, and for a public split `train_mask`, `val_mask` and `test_mask`.
"""

import argparse
import json
import math
import re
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
from labelled_graphs import load_file
from peers import torch_csr
from torch import Tensor, nn
from torch_geometric.nn import APPNP
from tqdm import tqdm

from wmp_torch.nn import WMPConv

CITATIONS = ["cora", "citeseer"]
# One fixed split is a small sample, so the citation graphs are also split at random, to the same sizes.
RESPLIT = ", random"
HETEROPHILOUS = ["texas", "wisconsin", "actor", "chameleon_filtered", "minesweeper"]

HIDDEN, DROPOUT, RATE, DECAY = 64, 0.5, 0.01, 5e-4
EPOCHS, CHECK_EVERY, PATIENCE = 500, 5, 100


class APPNPAfterDropout(nn.Module):
    """WMPConv's kind of dropout helps APPNP more than its own, whose losses of arcs compound from step to step."""

    def __init__(self, alpha: float, dropout: float) -> None:
        super().__init__()
        self.dropout, self.conv = nn.Dropout(dropout), APPNP(10, alpha, cached=True)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.conv(self.dropout(x), edge_index)


class GPR(nn.Module):
    """GPR-GNN's propagation (Chien et al., ICLR 2021): a learned weight for each of ten steps, from PageRank's."""

    def __init__(self, alpha: float) -> None:
        super().__init__()
        start = alpha * (1 - alpha) ** torch.arange(11.0)
        start[-1] /= alpha
        self.gamma, self.step = nn.Parameter(start), APPNP(1, 0, cached=True)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        out = self.gamma[0] * (x := F.dropout(x, DROPOUT, self.training))
        for gamma in self.gamma[1:]:
            out = out + gamma * (x := self.step(x, edge_index))
        return out


# Each setting makes a layer from the number of classes.
Setting = Callable[[int], nn.Module | None]
SETTINGS: dict[str, Setting] = {
    "MLP": lambda _: None,
    # With θ = 0 no message passes, which leaves what the learned weights do to the MLP itself.
    "no graph": lambda _: WMPConv(2, theta=0, learn="depths", dropout=0.5),
    **{
        f"APPNP α {alpha}, dropout {dropout}": lambda _, settings=(alpha, dropout): APPNPAfterDropout(*settings)
        for alpha, dropout in product((0.05, 0.1, 0.2, 0.5, 0.9), (0, 0.5))
    },
    **{f"GPR α {alpha}": lambda _, alpha=alpha: GPR(alpha) for alpha in (0.1, 0.9)},
    "WMP default": lambda _: WMPConv(),
    "WMP dropout": lambda _: WMPConv(dropout=0.5),
    "WMP adaptive": lambda _: WMPConv(learn="depths", dropout=0.5),
    "WMP shallow, dropout": lambda _: WMPConv(2, learn="depths", dropout=0.5),
    "WMP shallow, no dropout": lambda _: WMPConv(2, learn="depths"),
    "learned K": lambda classes: WMPConv(2, theta=0, channels=classes, learn="transition"),
}
# A row chooses on validation nodes among the settings whose names match.
ROWS = {
    "MLP": "MLP",
    "MLP, learned scale": "no graph",
    "APPNP, α = 0.1": "APPNP α 0.1, dropout 0$",
    "APPNP, α chosen": "APPNP.*dropout 0$",
    "APPNP, α and dropout chosen": "APPNP",
    "GPR-GNN, α chosen": "GPR",
    "WMPConv, default": "WMP default",
    "WMPConv, learned K": "learned K",
    "WMPConv, adaptive": "WMP adaptive",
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
    resplit: bool

    @property
    def public(self) -> bool:
        return self.masks is not None and not self.resplit


def load(folder: Path, name: str, device: str) -> Data:
    """Features are scaled to sum to 1 in each row. `order` takes their values to those of their transpose."""
    graph = load_file(folder / f"{name.removesuffix(RESPLIT)}.npz")
    x = graph.features.astype(np.float32)
    x = sp.csr_matrix(x.multiply(1 / np.maximum(x.sum(1), 1e-30)))
    order = torch.from_numpy(np.argsort(x.indices, kind="stable")).to(device)
    edge_index, y = (torch.from_numpy(each).long().to(device) for each in (np.stack(graph.matrix.nonzero()), graph.y))
    masks = [graph.masks[part] for part in ("train", "val", "test")] if graph.masks else None
    features = torch_csr(x, device), torch_csr(x.T.tocsr(), device), order
    return Data(*features, edge_index, y, masks, name.endswith(RESPLIT))


def split(data: Data, seed: int) -> list[Tensor]:
    """Training, validation and test nodes: the public split, a random one of its sizes, or a random 60/20/20."""
    nodes, y = np.random.default_rng(seed).permutation(len(data.y)), data.y.cpu().numpy()
    if data.masks is None:
        parts = np.split(nodes, [int(0.6 * len(nodes)), int(0.8 * len(nodes))])
    elif data.resplit:
        counts, validating, testing = np.bincount(y[data.masks[0]]), *(mask.sum() for mask in data.masks[1:])
        training = np.concatenate([nodes[y[nodes] == label][:count] for label, count in enumerate(counts)])
        rest = nodes[~np.isin(nodes, training) & (y[nodes] >= 0)]
        parts = [training, rest[:validating], rest[validating : validating + testing]]
    else:
        parts = [np.flatnonzero(mask) for mask in data.masks]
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


def train(data: Data, make_conv: Setting, seed: int) -> dict[str, float]:
    """The scores at the check with the best validation score."""
    torch.manual_seed(seed)
    train_nodes, val_nodes, test_nodes = split(data, seed)
    classes = int(data.y.max()) + 1
    net = Net(data.features.shape[1], classes, make_conv(classes)).to(data.y.device)
    # As in its paper, GPR-GNN's weights of the steps do not decay.
    groups = [{"params": [one], "weight_decay": DECAY * ("gamma" not in name)} for name, one in net.named_parameters()]
    optimiser = torch.optim.Adam(groups, RATE, fused=True)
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
    """One table for the citation graphs, and one with a mean for the rest."""
    for averaged in (False, True):
        names = [name for name in graphs if (name in HETEROPHILOUS) == averaged]
        if not names:
            continue
        print("\n| |", " | ".join(names + ["mean"] * averaged), "|")
        print("|---" * (1 + len(names) + averaged) + "|")
        for label, pattern in ROWS.items():
            matching = [run for run in runs if run["seed"] in seeds and re.match(pattern, run["setting"])]
            if not matching:
                continue
            chosen = [
                choose([run for run in matching if run["graph"] == name], seeds, graphs[name].public) for name in names
            ]
            scores = np.array([[run["test"] for run in each] for each in chosen])
            cells = [f"{each.mean():.1f} ± {each.std():.1f}" for each in scores] + [f"{scores.mean():.1f}"] * averaged
            print(f"| {label} |", " | ".join(cells), "|")
        commonest = [statistics.mode(run["setting"] for run in each).removeprefix("WMP ") for each in chosen]
        print("| its commonest choice |", " | ".join(commonest + [""] * averaged), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--graphs", nargs="+", default=CITATIONS + [name + RESPLIT for name in CITATIONS] + HETEROPHILOUS
    )
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--cache", type=Path, help="a file that keeps each run, so that the table can be resumed")
    parser.add_argument("--only", default="", help="a pattern that the settings to run must match")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse")
    torch.set_flush_denormal(True)  # weight decay leaves many

    lines = args.cache.read_text().splitlines() if args.cache and args.cache.exists() else []
    runs = [json.loads(line) for line in lines]
    done = {(run["seed"], run["graph"], run["setting"]) for run in runs}
    graphs = {name: load(args.data, name, args.device) for name in args.graphs}
    # Seed 0 would repeat the draw that placed Minesweeper's mines, and put them all among the training nodes.
    seeds = range(1, args.seeds + 1)
    for seed, name, setting in tqdm(
        [job for job in product(seeds, graphs, SETTINGS) if job not in done and re.match(args.only, job[2])]
    ):
        runs.append({"seed": seed, "graph": name, "setting": setting, **train(graphs[name], SETTINGS[setting], seed)})
        if args.cache:
            with args.cache.open("a") as file:
                print(json.dumps(runs[-1]), file=file)
    report(runs, graphs, seeds)


if __name__ == "__main__":
    main()

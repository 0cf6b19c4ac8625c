"""PyG's two-layer networks with 64 hidden units, trained for 200 epochs, and Correct and Smooth on the MLP."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from guesses import correct_and_smooth
from labelled_graphs import LabelledGraph
from peers import adjacency, torch_csr
from torch_geometric import nn

EPOCHS, SHAPE = 200, {"hidden_channels": 64, "num_layers": 2, "dropout": 0.5}


def mlp(**sizes: int) -> nn.Sequential:
    return nn.Sequential("x, edges", [(nn.MLP(**sizes, **SHAPE, norm=None), "x -> x")])


def appnp(**sizes: int) -> nn.Sequential:
    return nn.Sequential(
        "x, edges", [(mlp(**sizes), "x, edges -> x"), (nn.APPNP(10, 0.1, cached=True), "x, edges -> x")]
    )


NETWORKS: dict[str, Callable[..., torch.nn.Module]] = {
    "MLP": mlp,
    "GCN": lambda **sizes: nn.GCN(**sizes, **SHAPE, cached=True),
    "GraphSAGE": lambda **sizes: nn.GraphSAGE(**sizes, **SHAPE),
    "APPNP": appnp,
}


def train_network(
    make: Callable[..., Any], data: dict, train: np.ndarray, val: np.ndarray | None, seed: int
) -> np.ndarray:
    """The probabilities of the epoch with the least loss on `val`, or of the last."""
    torch.manual_seed(seed)
    x, y = torch.from_numpy(data["x"].toarray() if sp.issparse(data["x"]) else data["x"]), torch.from_numpy(data["y"])
    edges, model = (
        torch_csr(adjacency(data["edges"], len(y))),
        make(in_channels=x.shape[1], out_channels=int(y.max()) + 1),
    )
    optimiser, best = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4), (np.inf, x)
    for epoch in range(1, EPOCHS + 1):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model.train()(x, edges)[train], y[train]).backward()
        optimiser.step()
        if epoch == EPOCHS or (val is not None and epoch % 5 == 0):
            with torch.no_grad():
                logits = model.eval()(x, edges)
            loss = 0 if val is None else float(torch.nn.functional.cross_entropy(logits[val], y[val]))
            best = min(best, (loss, logits), key=lambda pair: pair[0])
    return best[1].softmax(1).numpy()


def every_network(data: dict, train: np.ndarray, val: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    found = {name: train_network(make, data, train, val, seed) for name, make in NETWORKS.items()}
    graph = LabelledGraph(data["name"], adjacency(data["edges"], len(train)), data["y"])
    return found | {"Correct and Smooth": correct_and_smooth(graph, found["MLP"], train, val)}

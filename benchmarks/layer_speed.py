"""Time and peak memory of forward plus backward at depth 10: WMPConv against PyG's APPNP.

    python benchmarks/layer_speed.py [DATA] [--device cuda] [--only cora] [--only 8] [--only 64]

The large graph is random, with 200,000 nodes and 2 million arcs. DATA holds cora.npz, whose `edges` lists each edge
once; without DATA, a random graph of Cora's size stands in. Memory is what a layer adds to its inputs, with all that it
caches; on the CPU it is read from Linux's /proc.
"""

import argparse
import gc
import re
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from measure import hardware, warm
from torch import Tensor
from torch_geometric.nn import APPNP
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor, to_undirected

import wmp_torch as wmp
from wmp_torch.nn import WMPConv

DEPTH = 10
Layer = Callable[[Tensor], Tensor]


def on(conv: torch.nn.Module, device: torch.device, *graph: object) -> Layer:
    conv.to(device)
    return lambda x: conv(x, *graph)


def appnp_on_csr(index: Tensor, n: int, channels: int) -> Layer:
    adj_t = to_torch_csr_tensor(*gcn_norm(index, num_nodes=n), size=(n, n))
    return on(APPNP(DEPTH, 0.1, normalize=False), index.device, adj_t)


def recorded(layer: Layer, n: int, channels: int) -> Layer:
    graphed = torch.cuda.make_graphed_callables(layer, (torch.randn(n, channels, device="cuda", requires_grad=True),))
    # The recording reads the layer's graph, and does not keep it alive.
    return lambda x, _layer=layer: graphed(x)


LAYERS: dict[str, Callable[[Tensor, int, int], Layer]] = {
    "APPNP, edge index": lambda index, n, k: on(APPNP(DEPTH, 0.1, cached=True), index.device, index),
    "APPNP, cached CSR": appnp_on_csr,
    "WMPConv, edge index": lambda index, n, k: on(WMPConv(DEPTH), index.device, index),
    "WMPConv, Graph": lambda index, n, k: on(WMPConv(DEPTH), index.device, wmp.Graph(index, n)),
    "WMPConv, new edge index each call": lambda index, n, k: lambda x: WMPConv(DEPTH)(x, index.clone()),
    "WMPConv, learned depths": lambda index, n, k: on(WMPConv(DEPTH, learn="depths"), index.device, index),
    "WMPConv, learned depths, dropout": lambda index, n, k: on(
        WMPConv(DEPTH, learn="depths", dropout=0.5), index.device, index
    ),
    "WMPConv, learned θ": lambda index, n, k: on(WMPConv(DEPTH, learn="theta"), index.device, index),
    "WMPConv, learned K": lambda index, n, k: on(WMPConv(DEPTH, channels=k, learn="transition"), index.device, index),
    "WMPConv, learned edge weights": lambda index, n, k: on(
        WMPConv(DEPTH), index.device, index, torch.ones_like(index[0], dtype=torch.float32, requires_grad=True)
    ),
    "CUDA graph of APPNP, edge index": lambda index, n, k: recorded(LAYERS["APPNP, edge index"](index, n, k), n, k),
    "CUDA graph of WMPConv, Graph": lambda index, n, k: recorded(LAYERS["WMPConv, Graph"](index, n, k), n, k),
}


def measure(name: str, index: Tensor, x: Tensor, seconds: float) -> tuple[float, int]:
    """The median time of the passes after the first, and the peak memory."""
    (nodes, channels), upstream, small = x.shape, torch.randn_like(x), random_graph(50, 100).to(x.device)
    # Whatever is compiled or imported on first use stays out of the figures.
    LAYERS[name](small, 50, channels)(x[:50]).sum().backward()
    x.grad = None
    gc.collect()
    build = cache(partial(LAYERS[name], index.clone(), nodes, channels))

    def both_passes() -> None:
        build()(x).backward(upstream)
        x.grad = None

    found = warm(both_passes, x.device, seconds)
    return found["seconds"], found["peak"]


def random_graph(nodes: int, edges: int) -> Tensor:
    return to_undirected(torch.randint(nodes, (2, edges), generator=torch.Generator().manual_seed(0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", action="append", choices=["cora", "8", "64"], help="some of the three jobs")
    parser.add_argument("--layers", default="", help="a regular expression for the rows to time")
    parser.add_argument("--seconds", type=float, default=0.4, help="how long to repeat each pass for")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse")

    cora = random_graph(2708, 5278)
    if args.data:
        cora = to_undirected(torch.from_numpy(np.load(args.data / "cora.npz")["edges"]).long())
    large = random_graph(200_000, 1_000_000)
    jobs = {"8": (large, 200_000, 8), "64": (large, 200_000, 64), "cora": (cora, 2708, 7)}
    for job in args.only or jobs:
        index, nodes, channels = jobs[job]
        index, x = index.to(args.device), torch.randn(nodes, channels, device=args.device, requires_grad=True)
        print(f"\n{nodes:,} nodes, {index.shape[1]:,} arcs, {channels} channels; {hardware(x.device)}")
        print(f"{'':34} {'ms':>9} {'peak MB':>8}   times faster than each APPNP")
        peers = []
        for name in filter(re.compile(args.layers).search, LAYERS):
            if name.startswith("CUDA") and not (x.is_cuda and job == "cora"):
                continue
            taken, peak = measure(name, index, x, args.seconds)
            ratios = "".join(f"{peer / taken:8.1f}" for peer in peers)
            print(f"{name:34} {1e3 * taken:9.2f} {peak / 1e6:8.0f}{ratios}", flush=True)
            if name.startswith("APPNP"):
                peers.append(taken)


if __name__ == "__main__":
    main()

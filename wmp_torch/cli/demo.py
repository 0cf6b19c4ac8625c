"""`wmp demo`: the main job on a graph whose answer is known."""

import time
from argparse import Namespace

import torch
from torch import Tensor

from wmp_torch.blockmodel import BlockModel


def draw(args: Namespace) -> tuple[BlockModel, Tensor, Tensor, Tensor]:
    """A block model, its edges, every node's class, and the mask of the labels that are shown."""
    if not 0 < args.shown <= 1:
        raise ValueError(f"--shown is a share above 0 and up to 1, got {args.shown}")
    model = BlockModel.planted(args.nodes, args.classes, args.degree, args.theta)
    edge_index, y = model.sample(seed=args.seed)
    order = torch.randperm(len(y), generator=torch.Generator().manual_seed(args.seed + 1))
    return model, edge_index, y, order < round(args.shown * len(y))


def run(args: Namespace) -> None:
    from wmp_torch.api import classify

    model, edge_index, y, shown = draw(args)
    print(
        f"Drew a block model with theta {model.theta:.2f} and SNR {model.snr:.2f}, and hid {(~shown).sum():,} labels."
    )
    print("Classifying; the first run on a machine also compiles the kernels.\n", flush=True)
    started = time.perf_counter()
    result = classify(edge_index, y, mask=shown, seed=args.seed)
    seconds = time.perf_counter() - started
    print(result)
    if not shown.all():
        accuracy = (result.pred == y)[~shown].float().mean()
        print(f"\nAccuracy on the hidden nodes: {accuracy:.1%} (chance: {1 / args.classes:.1%}), in {seconds:.1f} s.")

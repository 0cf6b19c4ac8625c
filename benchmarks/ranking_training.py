"""What the training of a ranking's two networks shares."""

import multiprocessing
import os
import pickle
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from prior_graphs import Real
from ranking_graphs import draw_graph, load_networks
from ranking_tasks import Task, draw_tasks
from torch import Tensor, nn

from wmp_torch.fit.network import as_stored

Example = tuple[np.ndarray | float, ...]
Maker = Callable[[Generator, Task], Example | None]
_TASKS_A_GRAPH = 8


def parse_arguments(description: str | None, name: str, graphs: int, epochs: int, seed: int) -> Namespace:
    parser = ArgumentParser(description=description, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+", help="of .npz files with `edges` and `y`")
    parser.add_argument("--graphs", type=int, default=graphs)
    parser.add_argument("--epochs", type=int, default=epochs)
    parser.add_argument("--seed", type=int, default=seed)
    parser.add_argument("--examples", type=Path, default=Path(f"data/{name}.pickle"), help="is used again if there")
    return parser.parse_args()


def examples_from(example_of: Maker, args: Namespace) -> list[Tensor]:
    """Each part of the examples, stacked."""
    if not args.examples.exists():
        # Each worker takes one core, in all libraries.
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            of_graph = partial(_examples_of_graph, example_of, tuple(args.folders), args.seed)
            examples = [example for some in pool.map(of_graph, range(args.graphs), chunksize=20) for example in some]
        args.examples.parent.mkdir(parents=True, exist_ok=True)
        args.examples.write_bytes(pickle.dumps(examples))
    examples = pickle.loads(args.examples.read_bytes())
    return [torch.from_numpy(np.stack(part)) for part in zip(*examples, strict=True)]


@cache
def _networks_in(folders: tuple[Path, ...]) -> list[list[Real]]:
    return list(load_networks(folders))


def _examples_of_graph(example_of: Maker, folders: tuple[Path, ...], seed: int, number: int) -> list[Example]:
    rng = np.random.default_rng([seed, number, 2])
    tasks = draw_tasks(rng, *draw_graph(rng, _networks_in(folders)), _TASKS_A_GRAPH)
    return [example for task in tasks if (example := example_of(rng, task)) is not None]


def small_network(
    widths: Sequence[int], steps: int, seed: int, dropout: float = 0.0
) -> tuple[nn.Sequential, Callable[[Tensor], None]]:
    """Its outputs start near 0. With it comes the function that takes one of so many `steps` down a loss."""
    torch.manual_seed(seed)
    layers = [nn.Linear(*pair) for pair in pairwise(widths)]
    layers[-1].weight.data *= 0.1
    layers[-1].bias.data.zero_()
    network = nn.Sequential(nn.Dropout(dropout), *(part for layer in layers for part in (layer, nn.SiLU())))[:-1]
    groups = [{"params": [layer.weight for layer in layers], "weight_decay": 0.1}]
    groups.append({"params": [layer.bias for layer in layers], "weight_decay": 0})
    optimiser = torch.optim.AdamW(groups)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)

    def step(loss: Tensor) -> None:
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.3)
        optimiser.step()
        schedule.step()

    return network, step


def save(network: nn.Sequential, path: Path) -> None:
    layers = [(layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in network[1::2]]
    np.savez(path, **as_stored(layers))

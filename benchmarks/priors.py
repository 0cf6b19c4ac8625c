"""Fits the prior of the blend's weights: for each term, a mean and a spread in each kind of graph.

python benchmarks/priors.py GRAPHS --rich RICH -o wmp_torch/fit/priors.json
python benchmarks/priors.py GRAPHS --rich RICH --leave-out TABLES

TABLES/NAME.json is fitted without the graphs whose names begin with NAME's first word. RICH is a folder as for
rich_graphs.py, and gives the priors that hold beside features and beside relations.

`classify` runs on each graph of the folders and on generated ones, with several shares of labels. The table is the one
under which the blend, fitted to each run's held-out labels, has the least Brier score plus error rate on that
run's witnesses.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import ordinary_shapes as shapes
import rich_graphs
import torch
from block_models import MODELS
from labelled_graphs import LabelledGraph, load_all
from peers import adjacency
from scipy.linalg import block_diag
from torch import Tensor

import wmp_torch as wmp
from wmp_torch.fit import priors
from wmp_torch.fit.blend import credit, find_mode
from wmp_torch.fit.sources import SOURCES

Table = dict[str, list[list[float]]]
# The shares of labels on real graphs, and their numbers on generated ones.
SHARES, COUNTS = (0.005, 0.02, 0.02, 0.06, 0.2), np.array([4, 6, 10, 20, 50, 120, 400])
RICH_SHARES = (0.02, 0.04, 0.04, 0.1, 0.2, 0.4)
# Far from the seeds that the other benchmarks report.
FIRST_SEED = 5000
WITNESSES, ROUNDS, STEPS, SHARPNESS = 250, 3, 40, 4
# How firmly a mean, in units of its first spread, and the logarithm of a spread are held to where they start.
FIRMNESS = 6e-5
# Where the search starts: each term's own prior times this, in communities, block models, roles and noise.
START = np.array([[1, 1], [0.3, 0.5], [0.3, 0.5], [0, 0.05]])


class Task(NamedTuple):
    """One run. Scores are [terms, k, nodes], of the held-out labels and of the witnesses."""

    graph: str
    names: list[str]
    own_priors: np.ndarray
    chances: np.ndarray
    held: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    y: np.ndarray
    smoothing: float
    beside: str


def generated() -> Iterator[LabelledGraph]:
    rng = np.random.default_rng(FIRST_SEED)
    for make in [make for make in shapes.SHAPES if make is not shapes.dense_kernel] * 3:
        shape = make(rng, int(rng.choice([300, 1500, 6000])))
        yield LabelledGraph("", adjacency(shape.edges, len(shape.y)), shape.y)
    for nodes, (shares, rates) in zip([600, 6000] * 6, [*MODELS.values(), *reversed(MODELS.values())], strict=True):
        edges, y = wmp.BlockModel(np.round(np.array(shares) * nodes), np.array(rates) / nodes).sample(FIRST_SEED)
        yield LabelledGraph("", adjacency(edges.numpy(), len(y)), y.numpy())


def tasks_of(data: LabelledGraph, shares: Sequence[float]) -> Iterator[Task]:
    graph = wmp.Graph(data.matrix)
    for seed, share in enumerate(shares, FIRST_SEED):
        yield from task_of(wmp.classify(graph, data.draw(share, seed)), data.name, data.y)


def rich_tasks_of(path: Path) -> Iterator[Task]:
    """With validation labels and without, with features and, if the graph has relations, without."""
    data = rich_graphs.load(path)
    features = ([data["x"]] if "x" in data else []) + [None] * (2 if data["graph"].relations else 0)
    for seed, (share, x) in enumerate(product(RICH_SHARES, features), FIRST_SEED):
        train, val, _ = rich_graphs.split(data, seed, share)
        if len(np.unique(data["y"][train])) == data["y"].max() + 1:
            result = wmp.classify(data["graph"], data["y"], train, val_mask=val if seed % 3 else None, x=x)
            yield from (task for task in task_of(result, data["name"], data["y"]) if task.beside)


def generated_rich_tasks(data: LabelledGraph, seed: int) -> Iterator[Task]:
    """With Gaussian features of a random strength, and with a direction that means nothing."""
    rng, edges, k = np.random.default_rng(seed), np.stack(data.matrix.nonzero()), data.y.max() + 1
    x = rng.normal(size=(len(data.y), 40)) + rng.uniform(0.7, 2) * np.eye(k, 40)[data.y]
    order = rng.random(len(data.y))[edges]
    one_way = edges[:, (order[0] < order[1]) == (order.sum(0) * 1e6 % 1 < 0.5)]
    for options in ({"graph": edges, "x": x}, {"graph": one_way, "directed": True}):
        result = wmp.classify(labels=data.draw(min(rng.choice([60, 200]) / len(data.y), 0.3), seed), **options)
        yield from (task for task in task_of(result, "", data.y) if task.beside)


def task_of(result: wmp.Result, graph: str, classes: np.ndarray) -> Iterator[Task]:
    """None where no witness has a known class."""
    ledger = result.record.ledger
    (prior, scores, informed), probes, (worth, beside) = ledger.trial, ledger.probes, ledger.outside
    scores, y, places = scores - scores.mean(1, keepdims=True), classes[probes.nodes], np.arange(len(informed))
    held, witnesses = (places[part][(informed & (y >= 0))[part]] for part in (probes.held, probes.witnesses))
    if len(witnesses):
        witnesses = np.resize(np.random.default_rng(0).permutation(witnesses), WITNESSES)
        names = [name for names in ledger.names.values() for name in names]
        mean, variance = prior.mean[0, : len(names)], prior.covariance[0].diagonal()[: len(names)]
        own = np.stack(
            [mean, (variance - (priors.COMMON_SPREAD * mean * (np.array(names) != "shares")) ** 2) ** 0.5], 1
        )
        parts = scores[..., held], y[held], scores[..., witnesses].astype(np.float32), y[witnesses]
        yield Task(graph, names, own, prior.chances, *parts, ledger.smoothing, beside * (worth == 1))


def quadratics(task: Task, places: list[int], mean: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each kind, the held-out log-likelihood near its mode as c + b·w − ½wᵀAw, without biases."""
    (count, k, held), (kinds, terms), block = task.held.shape, mean.shape, np.ix_(places, places)
    constant, linear, curvature = np.zeros(kinds), np.zeros((kinds, terms)), np.zeros((kinds, terms, terms))
    for kind in np.flatnonzero(task.chances):
        centre, precision = mean[kind, places], np.linalg.inv(covariance[kind][block]) / credit(held)
        padded = np.r_[centre, np.zeros(k)], block_diag(precision, 1e8 * np.eye(k))
        mode, hessian, evidence, _ = find_mode(task.held, np.eye(k)[:, task.labels], *padded, False)
        mode, hessian = mode[:count], hessian[:count, :count]
        curvature[kind][block], linear[kind, places] = hessian - precision, hessian @ mode - precision @ centre
        occam = np.linalg.slogdet(precision)[1] - np.linalg.slogdet(hessian)[1]
        constant[kind] = evidence - (mode @ hessian @ mode - centre @ precision @ centre + occam) / 2
    return constant, linear, curvature, credit(held), np.log(task.chances + 1e-300)


def blended_weights(mean: Tensor, covariance: Tensor, *quadratic: Tensor) -> Tensor:
    """[tasks, terms], as `fit_blend` would find them."""
    constant, linear, curvature, power, log_chances = quadratic
    precision = covariance.inverse() / power[:, None, None, None]
    factor, prior_pull = torch.linalg.cholesky(curvature + precision), (precision @ mean[..., None])[..., 0]
    modes = torch.cholesky_solve((linear + prior_pull)[..., None], factor)[..., 0]
    occam = (
        factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)
        + (covariance.logdet() + power.log()[:, None] * mean.shape[1]) / 2
    )
    evidence = constant + (modes * (linear + prior_pull) - mean * prior_pull).sum(-1) / 2 - occam
    return ((power[:, None] * evidence + log_chances).softmax(1)[..., None] * modes).sum(1)


def fit_table(tasks: list[Task]) -> Table:
    tasks = sorted(tasks, key=lambda task: (task.scores.shape[1], task.names))
    own = {name: prior for task in tasks for name, prior in zip(task.names, task.own_priors, strict=True)}
    names, start = list(own), np.array(list(own.values())) * START[:, None]
    start[:, names.index("shares")] = own["shares"]
    start[3, names.index("shares")] = 1, 0.02
    start[:3, [name == "block" for name in names], 0] = [[0.15], [1], [0.1]]
    # A graph that is noise says nothing of other evidence, whose terms therefore start alike in all kinds.
    if beside := tasks[0].beside:
        outside = [any(word in name for word in ("features", "errors", "relation")) for name in names]
        start[:, outside] = np.array(list(own.values()))[outside]
    free, firmness = (4, 8 * FIRMNESS) if beside else (3, FIRMNESS)
    first_mean, first_spread = torch.from_numpy(start).unbind(2)
    places = [[names.index(name) for name in task.names] for task in tasks]
    batches = []
    for _, group in groupby(range(len(tasks)), key=lambda row: (tasks[row].scores.shape[1], places[row])):
        rows = list(group)
        parts = (
            torch.from_numpy(np.stack([getattr(tasks[row], name) for row in rows]))
            for name in ("scores", "y", "smoothing")
        )
        batches.append((rows, *parts))

    # Alone, noise keeps the weights that it starts with. No mean may be negative, nor the class shares count twice.
    moves = torch.zeros(2, free, len(names), dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.Adam([moves], lr=0.08)

    def table() -> tuple[Tensor, Tensor]:
        shift, growth = torch.nn.functional.pad(moves, (0, 0, 0, 4 - free))
        return first_mean + shift * first_spread[0].clamp(min=0.25), first_spread * growth.exp()

    def moments() -> tuple[Tensor, Tensor]:
        mean, spread = table()
        common = priors.COMMON_SPREAD * mean * torch.tensor([name != "shares" for name in names])
        return mean, torch.diag_embed(spread**2) + common[..., None] * common[:, None]

    for _ in range(ROUNDS):
        now = [part.detach().numpy() for part in moments()]
        found = [quadratics(task, place, *now) for task, place in zip(tasks, places, strict=True)]
        near_modes = [torch.from_numpy(np.stack(part)) for part in zip(*found, strict=True)]
        for _ in range(STEPS):
            weights, loss = blended_weights(*moments(), *near_modes).float(), firmness * moves.square().sum()
            for rows, scores, y, smoothing in batches:
                logits = (weights[rows][:, None, places[rows[0]]] @ scores.flatten(2)).view_as(scores[:, 0])
                proba = logits.softmax(1).lerp(logits.new_tensor(1 / logits.shape[1]), smoothing.float()[:, None, None])
                # The accuracy, made smooth at the scale of each node's own logits.
                size = (
                    logits.square().mean(1, keepdim=True) + 0.2 * logits.square().mean((1, 2), keepdim=True) + 1e-6
                ).sqrt()
                right = (SHARPNESS * logits / size).softmax(1) + 2 * proba
                loss = loss + (proba.square().sum() - right.gather(1, y[:, None]).sum()) / (WITNESSES * len(tasks))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            moves.data[0].clamp_(min=-first_mean[:free] / first_spread[0].clamp(min=0.25))
            moves.data[0, :, names.index("shares")].clamp_(max=0)
            moves.data[1].clamp_(-1.5, 1)
        optimiser.param_groups[0]["lr"] /= 2
    rounded = torch.stack(table()).detach().permute(2, 1, 0).numpy().round(3) + 0.0
    return {f"{name} | {beside}" if beside else name: row for name, row in zip(names, rounded.tolist(), strict=True)}


def write_table(table: Table, path: Path) -> None:
    rows = ",\n".join(f"  {json.dumps(name)}: {json.dumps(row)}" for name, row in table.items())
    path.write_text(f"{{\n{rows}\n}}\n", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="+", help="folders or .npz files")
    parser.add_argument("--rich", type=Path, required=True, help="a folder of graphs with features or relations")
    parser.add_argument("-o", "--output", type=Path)
    parser.add_argument("--leave-out", type=Path, help="a folder for one table without each graph")
    args = parser.parse_args()
    if not args.output and not args.leave_out:
        parser.error("name a file with -o, or a folder with --leave-out")
    # The runs take each term's own prior, so nothing of the present table reaches the new one.
    priors.TABLE.clear()
    # Its prior follows from the graph at hand.
    del SOURCES["potential"]
    tasks = [task for data in generated() for task in tasks_of(data, (COUNTS / len(data.y)).clip(max=0.3))]
    tasks += [task for data in load_all(args.sources, Path("data")) for task in tasks_of(data, SHARES * 3)]
    tasks += [task for path in sorted(args.rich.glob("*.npz")) for task in rich_tasks_of(path)]
    tasks += [task for seed, data in enumerate(generated()) for task in generated_rich_tasks(data, FIRST_SEED + seed)]
    groups = [[task for task in tasks if task.beside == beside] for beside in ("", "features", "relations")]

    @cache
    def fitted(group: int, without: str | None) -> Table:
        kept = [task for task in groups[group] if task.graph.split("_")[0] != without]
        return fitted(group, None) if without and len(kept) == len(groups[group]) else fit_table(kept) if kept else {}

    if args.output:
        write_table(fitted(0, None) | fitted(1, None) | fitted(2, None), args.output)
    names = {task.graph for task in tasks if task.graph} | {path.stem for path in args.rich.glob("*.npz")}
    for name in sorted(names) if args.leave_out else ():
        args.leave_out.mkdir(parents=True, exist_ok=True)
        tables = (fitted(group, name.split("_")[0]) for group in range(len(groups)))
        write_table({term: row for table in tables for term, row in table.items()}, args.leave_out / f"{name}.json")


if __name__ == "__main__":
    main()

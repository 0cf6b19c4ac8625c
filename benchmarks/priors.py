"""Fits the prior of the blend's weights: for each term, a mean and a spread in each kind of graph.

python benchmarks/priors.py FOLDER ... -o wmp_torch/fit/priors.json
python benchmarks/priors.py FOLDER ... --leave-out TABLES    # TABLES/NAME.json is fitted without the graph NAME

`classify` runs on each graph of the folders and on generated ones, with several shares of labels. The table is the one
under which the blend, fitted to each run's held-out labels, has the least Brier score plus error rate on that
run's witnesses.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import ordinary_shapes as shapes
import torch
from block_models import MODELS
from labelled_graphs import LabelledGraph, load_all
from peers import adjacency
from scipy.linalg import block_diag
from torch import Tensor

import wmp_torch as wmp
from wmp_torch.fit import priors
from wmp_torch.fit.blend import credit, find_mode

Table = dict[str, list[list[float]]]
# The shares of labels on real graphs, and their numbers on generated ones.
SHARES, COUNTS = (0.005, 0.02, 0.02, 0.06, 0.2), np.array([4, 6, 10, 20, 50, 120, 400])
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
        ledger = wmp.classify(graph, data.draw(share, seed)).record.ledger
        (prior, scores, informed), probes = ledger.trial, ledger.probes
        scores, y, places = scores - scores.mean(1, keepdims=True), data.y[probes.nodes], np.arange(len(informed))
        held, witnesses = (places[part][(informed & (y >= 0))[part]] for part in (probes.held, probes.witnesses))
        if len(witnesses):
            witnesses = np.resize(np.random.default_rng(seed).permutation(witnesses), WITNESSES)
            names = [name for names in ledger.names.values() for name in names]
            common = (
                priors.COMMON_SPREAD * prior.mean[0] * [name != "shares" for name in [*names, *[""] * len(scores[0])]]
            )
            own = np.stack([prior.mean[0], (prior.covariance[0].diagonal() - common**2) ** 0.5], axis=1)[: len(names)]
            parts = scores[..., held], y[held], scores[..., witnesses].astype(np.float32), y[witnesses]
            yield Task(data.name, names, own, prior.chances, *parts, ledger.smoothing)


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
    start[:3, names.index("block"), 0] = 0.15, 1, 0.1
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

    # Noise keeps the weights that it starts with. No mean may be negative: evidence is never turned round unasked.
    # Nor may the class shares count more than once.
    moves = torch.zeros(2, 3, len(names), dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.Adam([moves], lr=0.08)

    def table() -> tuple[Tensor, Tensor]:
        shift, growth = torch.nn.functional.pad(moves, (0, 0, 0, 1))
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
            weights, loss = blended_weights(*moments(), *near_modes).float(), FIRMNESS * moves.square().sum()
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
            moves.data[0].clamp_(min=-first_mean[:3] / first_spread[0].clamp(min=0.25))
            moves.data[0, :, names.index("shares")].clamp_(max=0)
            moves.data[1].clamp_(-1.5, 1)
        optimiser.param_groups[0]["lr"] /= 2
    rounded = torch.stack(table()).detach().permute(2, 1, 0).numpy().round(3) + 0.0
    return dict(zip(names, rounded.tolist(), strict=True))


def write_table(table: Table, path: Path) -> None:
    rows = ",\n".join(f"  {json.dumps(name)}: {json.dumps(row)}" for name, row in table.items())
    path.write_text(f"{{\n{rows}\n}}\n", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="+", help="folders or .npz files")
    parser.add_argument("-o", "--output", type=Path)
    parser.add_argument("--leave-out", type=Path, help="a folder for one table without each graph")
    args = parser.parse_args()
    if not args.output and not args.leave_out:
        parser.error("name a file with -o, or a folder with --leave-out")
    # The runs take each term's own prior, so nothing of the present table reaches the new one.
    priors.TABLE.clear()
    tasks = [task for data in generated() for task in tasks_of(data, (COUNTS / len(data.y)).clip(max=0.3))]
    tasks += [task for data in load_all(args.sources, Path("data")) for task in tasks_of(data, SHARES * 3)]
    if args.output:
        write_table(fit_table(tasks), args.output)
    for name in dict.fromkeys(task.graph for task in tasks if task.graph and args.leave_out):
        args.leave_out.mkdir(parents=True, exist_ok=True)
        write_table(fit_table([task for task in tasks if task.graph != name]), args.leave_out / f"{name}.json")


if __name__ == "__main__":
    main()

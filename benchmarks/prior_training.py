"""Fits the network of the prior. The loss is that of the blend's posterior mode on hidden nodes.

Its gradient is that of the mode itself, by implicit differentiation. Through a fixed few Newton steps from the prior's
mean, the network would learn to exploit their error.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from prior_examples import Example
from torch import Tensor, nn

from wmp_torch.fit.blend import ADAPTING_STEPS, SHARE_FLOOR, posterior_mode, scale_evidence
from wmp_torch.fit.prior import GENERAL_OUTPUTS, OWN_TERMS, Inputs, Network, Outputs, precision_of

WIDTH = 160
DROPOUT = 0.05
WEIGHT_DECAY = 0.05
# The network would know each real graph again by these facts, so they are blurred.
FACT_NOISE = {"amounts": 0.3, "degrees": 0.3, "cycles": 0.3}
BATCH_TASKS = 32
BATCHES_PER_STEP = 2
_ABSENT = -30
# The mean of their weights starts near 1, and stays there in kinds of task that are rare.
_LOG_LIKELIHOODS = ("shares", "guess", "block", "block degrees")
# Of the three `losses`. The log-loss alone gives up some accuracy, and lets a few bad tasks make the others timid.
LOSS_WEIGHTS = torch.tensor([1.0, 1.5, 0.75])


class Batch(NamedTuple):
    """Tasks with about as many classes, padded. Missing nodes have the class −1.

    Attributes:
        slots: for each task, the places of its terms among the network's.
        is_structural: [tasks, terms], those of its terms that come from the graph.
        is_guess: [terms].
        has_class: [tasks, k].
        hidden: [tasks, terms, k, nodes].
    """

    examples: Sequence[Example]
    slots: Sequence[np.ndarray]
    inputs: Tensor
    is_structural: Tensor
    is_guess: Tensor
    has_class: Tensor
    hidden: Tensor
    hidden_classes: Tensor
    hidden_offset: Tensor


def inputs_for(examples: Sequence[Example]) -> Inputs:
    terms = {name for example in examples for name in example.names} - {"shares"}
    facts = {name: len(values) for example in examples for name, values in example.facts.items()}
    return Inputs(("shares", *sorted(terms)), dict(sorted(facts.items())))


def batch_of(examples: Sequence[Example], inputs: Inputs, vectors: np.ndarray) -> Batch:
    tasks = len(examples)
    most_classes, most_nodes = np.max([example.hidden.shape[1:] for example in examples], axis=0)
    slots = [inputs.slots(example.names) for example in examples]
    is_structural = np.zeros((tasks, len(inputs.terms)), bool)
    has_class = np.zeros((tasks, most_classes), bool)
    hidden = np.zeros((*is_structural.shape, most_classes, most_nodes), np.float16)
    classes = np.full((tasks, most_nodes), -1)
    offset = np.zeros(has_class.shape, np.float32)
    for task, example in enumerate(examples):
        _, k, nodes = example.hidden.shape
        is_structural[task, slots[task]] = [name not in OWN_TERMS for name in example.names]
        has_class[task, :k] = True
        hidden[task, slots[task], :k, :nodes] = example.hidden
        classes[task, :nodes] = example.hidden_classes
        offset[task, :k] = example.hidden_offset
    arrays = vectors, is_structural, inputs.is_guess, has_class, hidden, classes, offset
    batch = Batch(examples, slots, *map(torch.from_numpy, arrays))
    return batch._replace(hidden=batch.hidden.float())


def deal(rng: Generator, examples: Sequence[Example]) -> list[list[int]]:
    """The places of each batch's examples, for one epoch."""
    alike = defaultdict(list)
    for place in rng.permutation(len(examples)):
        alike[(len(examples[place].held_offset) - 1).bit_length()].append(place)
    groups = [
        places[start : start + BATCH_TASKS] for places in alike.values() for start in range(0, len(places), BATCH_TASKS)
    ]
    return [groups[number] for number in rng.permutation(len(groups))]


class PosteriorMode(torch.autograd.Function):
    """The blend's own `posterior_mode` for each task, from a mean [tasks, terms + k] and a precision.

    The mode x solves ∇loss(x) + P(x − mean) = 0, so it moves by H⁻¹(P·d mean − dP·(x − mean)).
    """

    @staticmethod
    def forward(saved: Any, batch: Batch, mean: Tensor, precision: Tensor) -> Tensor:
        means = mean.double().numpy()
        precisions = precision.double().numpy()
        points = np.zeros_like(means)
        saved.hessians = []
        for task, example in enumerate(batch.examples):
            used = np.concatenate([batch.slots[task], batch.hidden.shape[1] + np.arange(len(example.held_offset))])
            held = torch.from_numpy(example.held).float().numpy()
            prior = means[task, used], precisions[task, used][:, used]
            points[task, used], hessian = posterior_mode(*prior, held, example.held_classes, example.held_offset)
            saved.hessians.append((used, hessian))
        point = torch.from_numpy(points).float()
        saved.save_for_backward(point - mean, precision)
        return point

    @staticmethod
    def backward(saved: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        moved, precision = saved.saved_tensors
        solved = torch.zeros_like(gradient)
        for out, given, (used, hessian) in zip(solved.numpy(), gradient.numpy(), saved.hessians, strict=True):
            out[used] = np.linalg.solve(hessian, given[used])
        return None, (precision @ solved[..., None])[..., 0], -solved[..., None] * moved[:, None]


def _tempered_mode(found: Outputs, batch: Batch) -> Tensor:
    """[tasks, terms + k], as `fit_blend` finds it from `prior_for`."""
    biases = (0, batch.has_class.shape[1])
    mean = nn.functional.pad(found.mean, biases)
    common = nn.functional.pad(found.common_spread * batch.is_structural * found.mean, biases)
    variance = torch.cat([found.variance, (1 / found.bias_precision).expand(batch.has_class.shape)], 1)
    precision = precision_of(variance, common, torch.eye(mean.shape[1]))
    return scale_evidence(PosteriorMode.apply(batch, mean, precision), found.temperature)


def _adapted(scores: Tensor, weight: Tensor, shares: Tensor, adaptation: Tensor) -> Tensor:
    """As `adapt_shares` moves the `scores` [tasks, k, nodes]."""
    proba = scores.softmax(1)
    ratio = torch.ones_like(shares)
    for _ in range(ADAPTING_STEPS):
        found = ratio * (proba @ (weight[:, None] / (ratio[:, None] @ proba)).mT)[..., 0]
        ratio = ((found + SHARE_FLOOR) / (shares + SHARE_FLOOR)) ** adaptation
    return scores + ratio.log()[..., None]


def losses(network: nn.Module, batch: Batch) -> Tensor:
    """[3, tasks] on the hidden nodes: the log-loss, a smooth error rate, and the gap from stated to true accuracy."""
    found = Outputs.of(network(batch.inputs)).with_guess_limited(batch.is_guess)
    point = _tempered_mode(found, batch)

    truth = batch.hidden_classes.clamp(min=0)[:, None]
    weight = (batch.hidden_classes >= 0) * (-batch.hidden_offset).exp().gather(1, truth[:, 0])
    weight /= weight.sum(1, keepdim=True)
    absent = _ABSENT * ~batch.has_class
    shares = (batch.hidden[:, 0, :, 0] + absent).softmax(1)
    terms = batch.hidden.shape[1]
    weighted = (point[:, None, :terms] @ batch.hidden.flatten(2)).view_as(batch.hidden[:, 0])
    scores = _adapted(weighted + (point[:, terms:] + absent)[..., None], weight, shares, found.adaptation)
    even = (batch.has_class / batch.has_class.sum(1, keepdim=True))[..., None]
    proba = scores.softmax(1).lerp(even, found.smoothing[..., None])
    right = proba.gather(1, truth)[:, 0]
    top = proba.amax(1)

    # Scaled by their own spread, so that only the order of the classes counts, and boldness gains nothing.
    centred = (scores - (scores * even).sum(1, keepdim=True)) * batch.has_class[..., None]
    spread = ((centred.square().sum(1) * weight).sum(1) + 1e-3).sqrt()
    error = 1 - (centred * (12 / spread[:, None, None]) + absent[..., None]).softmax(1).gather(1, truth)[:, 0]
    log_loss, error, gap = (torch.stack([-(right + 1e-7).log(), error, top - (right == top).float()]) * weight).sum(2)
    return torch.stack([log_loss, error, gap.abs()])


def vectors_of(examples: Sequence[Example], inputs: Inputs) -> np.ndarray:
    return np.stack([inputs.vector(inputs.slots(one.names), one.statistics, one.facts) for one in examples])


def train(examples: Sequence[Example], epochs: int, seed: int) -> Network:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    inputs = inputs_for(examples)
    vectors = vectors_of(examples, inputs)
    centre = vectors.mean(0)
    scale = 1 / (vectors.std(0) + 0.3)
    vectors = (vectors - centre) * scale

    terms = len(inputs.terms)
    spreads = {name: np.full(inputs.facts[name], spread) for name, spread in FACT_NOISE.items()}
    noise = inputs.vector(np.arange(terms), np.zeros((terms, 1)), spreads)
    layers = [
        nn.Linear(vectors.shape[1], WIDTH),
        nn.Linear(WIDTH, WIDTH),
        nn.Linear(WIDTH, 2 * terms + GENERAL_OUTPUTS),
    ]
    layers[-1].weight.data *= 0.1
    layers[-1].bias.data.zero_()
    layers[-1].bias.data[:terms] = torch.tensor([3.0 if name in _LOG_LIKELIHOODS else 0.2 for name in inputs.terms])
    network = nn.Sequential(nn.Dropout(DROPOUT), layers[0], nn.SiLU(), layers[1], nn.SiLU(), layers[2])
    groups = [{"params": [layer.weight for layer in layers], "weight_decay": WEIGHT_DECAY}]
    groups.append({"params": [layer.bias for layer in layers], "weight_decay": 0})
    optimiser = torch.optim.AdamW(groups, fused=True)
    batches = [places for _ in range(epochs) for places in deal(rng, examples)]
    steps = len(batches) // BATCHES_PER_STEP
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps + 1, pct_start=0.1)
    for number, places in enumerate(batches, start=1):
        blurred = vectors[places] + noise * rng.standard_normal((len(places), len(noise)), np.float32)
        batch = batch_of([examples[place] for place in places], inputs, blurred)
        (LOSS_WEIGHTS @ losses(network, batch).sum(1) / (BATCHES_PER_STEP * BATCH_TASKS)).backward()
        if number % BATCHES_PER_STEP == 0:
            nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True, foreach=True)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()

    arrays = [(layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in layers]
    weight = (arrays[0][0] * scale).astype(np.float16).astype(np.float32)
    arrays[0] = weight, arrays[0][1] - weight @ centre
    return Network(inputs, arrays)

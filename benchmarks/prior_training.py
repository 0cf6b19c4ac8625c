"""Fits the network of the prior. The loss is that of the blend's posterior mode on hidden nodes.

Its gradient comes from one Newton step at that mode. Through a fixed few steps from the prior's mean, the network would
learn to exploit their error.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from prior_examples import Example
from torch import Tensor, nn

from wmp_torch.fit.blend import ADAPTING_STEPS, SHARE_FLOOR
from wmp_torch.fit.prior import Inputs, Network, Outputs

WIDTH = 160
WEIGHT_DECAY = 0.05
BATCHES_PER_STEP = 4
# A batch holds about so many class scores of nodes, and at most so many tasks.
_BATCH_SCORES = 24_000
_BATCH_TASKS = 16
_NEWTON_STEPS = 7
_ABSENT = -30
# The mean of their weights starts near 1, and stays there in kinds of task that are rare.
_LOG_LIKELIHOODS = ("shares", "guess", "block", "block degrees")
# Of the three `losses`. The log-loss alone gives up some accuracy, and lets a few bad tasks make the others timid.
LOSS_WEIGHTS = torch.tensor([1.0, 0.5, 0.5])


class Batch(NamedTuple):
    """Tasks with the same terms, which take these `slots` of the network. Missing nodes have the class −1."""

    slots: Tensor
    inputs: Tensor
    present: Tensor
    held: Tensor
    held_classes: Tensor
    held_offset: Tensor
    hidden: Tensor
    hidden_classes: Tensor
    hidden_offset: Tensor


def inputs_for(examples: Sequence[Example]) -> Inputs:
    terms = dict.fromkeys(name for example in examples for name in example.names)
    facts = {name: len(values) for example in examples for name, values in example.facts.items()}
    return Inputs(tuple(sorted(terms)), dict(sorted(facts.items())))


def _stacked(arrays: Sequence[np.ndarray]) -> Tensor:
    shape = np.max([array.shape for array in arrays], axis=0).clip(min=1)
    stack = np.full((len(arrays), *shape), -1 if arrays[0].dtype.kind == "i" else 0, arrays[0].dtype)
    for place, array in enumerate(arrays):
        stack[(place, *map(slice, array.shape))] = array
    stack = torch.from_numpy(stack)
    return stack.float() if stack.is_floating_point() else stack


def epoch(rng: Generator, examples: Sequence[Example], inputs: Inputs, vectors: np.ndarray) -> Iterator[Batch]:
    """Each example once, beside others of its shape."""
    alike = defaultdict(list)
    for place in rng.permutation(len(examples)):
        count, k, _ = examples[place].held.shape
        alike[examples[place].names, (k - 1).bit_length(), (count + 40).bit_length()].append(place)
    groups = []
    for (_, class_bits, count_bits), places in alike.items():
        size = int(np.clip(_BATCH_SCORES / (2**class_bits * (2**count_bits + 100)), 2, _BATCH_TASKS))
        groups += [places[start : start + size] for start in range(0, len(places), size)]
    for number in rng.permutation(len(groups)):
        chosen = [examples[place] for place in groups[number]]
        slots = torch.from_numpy(inputs.slots(chosen[0].names))
        present = _stacked([np.ones(len(example.held_offset), bool) for example in chosen])
        parts = (_stacked([getattr(example, name) for example in chosen]) for name in Batch._fields[3:])
        yield Batch(slots, torch.from_numpy(vectors[groups[number]]), present, *parts)


def _logits(terms: Tensor, point: Tensor, offset: Tensor) -> Tensor:
    count = terms.shape[3]
    weighted = (terms.flatten(1, 2) @ point[:, :count, None]).view(terms.shape[:3])
    return weighted + (point[:, count:] + offset)[:, None]


def posterior_mode(batch: Batch, mean: Tensor, precision: Tensor) -> Tensor:
    """As `fit_blend` finds it, for all tasks at once."""
    terms = batch.held
    offset = batch.held_offset + _ABSENT * ~batch.present
    valid = (batch.held_classes >= 0)[..., None]
    onehot = nn.functional.one_hot(batch.held_classes.clamp(min=0), terms.shape[2]) * valid

    def evaluate(point: Tensor) -> tuple[Tensor, Tensor]:
        logits = _logits(terms, point, offset).mT.contiguous()
        log_proba = logits.log_softmax(1).mT
        return (precision * (point - mean) ** 2).sum(1) / 2 - (log_proba * onehot).sum((1, 2)), log_proba

    def derivatives(log_proba: Tensor) -> tuple[Tensor, Tensor]:
        """Of the likelihood."""
        proba = log_proba.clamp(min=-25).exp() * valid
        error = proba - onehot
        gradient = torch.cat([(error.flatten(1)[:, None] @ terms.flatten(1, 2))[:, 0], error.sum(1)], 1)
        weighted = terms * proba[..., None]
        expected = torch.cat([weighted.sum(2), proba], 2)
        mixed = weighted.sum(1)
        upper = torch.cat([weighted.flatten(1, 2).mT @ terms.flatten(1, 2), mixed.mT], 2)
        lower = torch.cat([mixed, proba.sum(1).diag_embed()], 2)
        return gradient, torch.cat([upper, lower], 1) - expected.mT @ expected

    with torch.no_grad():
        point = mean.clone()
        loss, log_proba = evaluate(point)
        for remaining in reversed(range(_NEWTON_STEPS)):
            pull, curvature = derivatives(log_proba)
            hessian = curvature + precision.diag_embed()
            gradient = pull + precision * (point - mean)
            step = torch.linalg.solve(hessian, gradient)
            if not remaining or (gradient * step).sum(1).max() < 0.4:
                break
            for _ in range(5):
                next_loss, log_proba = evaluate(point - step)
                if not (worse := next_loss > loss + 1e-3).any():
                    break
                step[worse] /= 3
            point = point - step
            loss = next_loss
    return point - torch.linalg.solve(hessian, pull + precision * (point - mean))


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
    found = Outputs.of(network(batch.inputs))
    k = batch.present.shape[1]
    mean = nn.functional.pad(found.mean[:, batch.slots], (0, k))
    precision = torch.cat([found.precision[:, batch.slots], found.bias_precision.expand(-1, k)], 1)
    point = posterior_mode(batch, mean, precision) * found.temperature

    truth = batch.hidden_classes.clamp(min=0)[:, None]
    weight = (batch.hidden_classes >= 0) * (-batch.hidden_offset).exp().gather(1, truth[:, 0])
    weight /= weight.sum(1, keepdim=True)
    absent = _ABSENT * ~batch.present
    # The first term is the logarithm of the class shares.
    shares = (batch.hidden[:, 0, :, 0] + absent).softmax(1)
    # Classes come before nodes, as torch reduces that axis fastest.
    scores = _adapted(_logits(batch.hidden, point, absent).mT.contiguous(), weight, shares, found.adaptation)
    even = (batch.present / batch.present.sum(1, keepdim=True))[..., None]
    proba = scores.softmax(1).lerp(even, found.smoothing[..., None])
    right = proba.gather(1, truth)[:, 0]
    top = proba.amax(1)

    # Scaled by their own spread, so that only the order of the classes counts, and boldness gains nothing.
    centred = (scores - (scores * even).sum(1, keepdim=True)) * batch.present[..., None]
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
    layers = [nn.Linear(vectors.shape[1], WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 2 * terms + 4)]
    layers[-1].weight.data *= 0.1
    layers[-1].bias.data.zero_()
    layers[-1].bias.data[:terms] = torch.tensor([3.0 if name in _LOG_LIKELIHOODS else 0.2 for name in inputs.terms])
    network = nn.Sequential(nn.Dropout(0.05), layers[0], nn.SiLU(), layers[1], nn.SiLU(), layers[2])
    groups = [{"params": [layer.weight for layer in layers], "weight_decay": WEIGHT_DECAY}]
    groups.append({"params": [layer.bias for layer in layers], "weight_decay": 0})
    optimiser = torch.optim.AdamW(groups, fused=True)
    steps = epochs * sum(1 for _ in epoch(rng, examples, inputs, vectors)) // BATCHES_PER_STEP
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps + 1, pct_start=0.1)
    batches = (batch for _ in range(epochs) for batch in epoch(rng, examples, inputs, vectors))
    for number, batch in enumerate(batches, start=1):
        (LOSS_WEIGHTS @ losses(network, batch).sum(1) / (BATCHES_PER_STEP * _BATCH_TASKS)).backward()
        if number % BATCHES_PER_STEP == 0:
            nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True, foreach=True)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()

    arrays = [(layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in layers]
    weight = (arrays[0][0] * scale).astype(np.float16).astype(np.float32)
    arrays[0] = weight, arrays[0][1] - weight @ centre
    return Network(inputs, arrays)

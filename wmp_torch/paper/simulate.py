"""Random trees, labels broadcast down them, and side information. One seed gives one draw on every device."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wmp_torch.blockmodel import BlockModel
from wmp_torch.native.settings import plain_settings
from wmp_torch.paper._checks import Device, as_labels, check_count, check_delta, check_model
from wmp_torch.paper.forest import Forest
from wmp_torch.paper.trees import MEMORY, check_fit

# Each kind of draw has a stream of its own, so that equal seeds do not tie the noise to the labels.
_TREES, _BROADCAST, _NOISY, _PARTIAL, _COINS = range(1, 6)


@plain_settings
def regular_trees(
    children: int, depth: int, num_trees: int = 1, *, device: Device = None, memory: float = MEMORY
) -> Forest:
    """Trees in which every vertex above `depth` has the same number of children."""
    check_count(children, "children")
    _check_size(np.array([[children]], float), np.ones(1), depth, num_trees, memory)
    parents = [torch.arange(num_trees * children**d).repeat_interleave(children) for d in range(depth)]
    return Forest.from_parents(num_trees, parents, device)


@plain_settings
def galton_watson(
    model: BlockModel,
    depth: int,
    num_trees: int = 1,
    *,
    root_class: int | None = None,
    seed: int = 0,
    device: Device = None,
    memory: float = MEMORY,
) -> tuple[Forest, Tensor]:
    """Multi-type Poisson trees with the model's mean matrix (Definition 4), and each vertex's class by id.

    Roots are of `root_class`, or drawn by the class shares. The first `num_trees` ids are the roots.
    """
    start = _root_shares(model, root_class)
    _check_size(model.mean_matrix.numpy(), start, depth, num_trees, memory)
    rng = _generator(seed, _TREES)
    classes, parents = [rng.choice(len(start), num_trees, p=start)], []
    for _ in range(depth):
        parents.append(np.repeat(np.arange(len(classes[-1])), rng.poisson(model.mean_degrees.numpy()[classes[-1]])))
        classes.append(_draw_children(model, classes[-1][parents[-1]], rng))
    forest = Forest.from_parents(num_trees, [torch.from_numpy(level) for level in parents], device)
    return forest, torch.from_numpy(np.concatenate(classes)).to(device)


@plain_settings
def broadcast(forest: Forest, model: BlockModel, *, root_class: int | None = None, seed: int = 0) -> Tensor:
    """Each vertex's class by id, drawn from its parent's by K (Definition 5)."""
    if not torch.cat(forest.node).equal(torch.arange(sum(forest.sizes), device=forest.device)):
        raise ValueError("each vertex needs an id of its own to hold a class: pass forest.renumbered()")
    start, rng = _root_shares(model, root_class), _generator(seed, _BROADCAST)
    classes = [rng.choice(len(start), forest.num_trees, p=start)]
    for parent in forest.parent[1:]:
        classes.append(_draw_children(model, classes[-1][parent.cpu().numpy()], rng))
    return torch.from_numpy(np.concatenate(classes)).to(forest.device)


@plain_settings
def noisy_labels(y: Any, delta: float, num_classes: int, *, seed: int = 0) -> Tensor:
    """Labels that are right with probability δ + (1−δ)/k, and otherwise uniform over the wrong classes."""
    check_count(num_classes, "num_classes", 2)
    rng = _generator(seed, _NOISY)
    return _fill(_hide(as_labels(y, num_classes, unknown=False), delta, rng), num_classes, rng)


@plain_settings
def partial_labels(y: Any, delta: float, *, seed: int = 0) -> Tensor:
    """Each true label shown with probability δ, and otherwise -1."""
    return _hide(as_labels(y, 2**31), delta, _generator(seed, _PARTIAL))


def flip_coins(labels: Tensor, num_classes: int, seed: int) -> Tensor:
    """A uniform class in place of each -1, which makes partial labels into noisy labels of the same δ."""
    return _fill(labels, num_classes, _generator(seed, _COINS))


def _generator(seed: int, stream: int) -> np.random.Generator:
    check_count(seed, "seed")
    return np.random.default_rng([seed, stream])


def _hide(y: Tensor, delta: float, rng: np.random.Generator) -> Tensor:
    check_delta(delta)
    return y.where(torch.from_numpy(rng.random(len(y)) < delta).to(y.device), -1)


def _fill(labels: Tensor, num_classes: int, rng: np.random.Generator) -> Tensor:
    return labels.where(labels >= 0, torch.from_numpy(rng.integers(num_classes, size=len(labels))).to(labels.device))


def _root_shares(model: BlockModel, root_class: int | None) -> np.ndarray:
    check_model(model)
    if root_class is None:
        return model.shares.numpy()
    if root_class not in range(model.num_classes):
        raise ValueError(f"root_class must be in 0..{model.num_classes - 1}, got {root_class!r}")
    return np.eye(model.num_classes)[root_class]


def _draw_children(model: BlockModel, parent_class: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # K's rows laid end to end make one distribution function on [0, k), so one search serves all classes.
    k = model.num_classes
    found = model.transition.numpy().cumsum().searchsorted(parent_class + rng.random(len(parent_class)), "right")
    return (found - k * parent_class).clip(0, k - 1)


def _check_size(mean_matrix: np.ndarray, start: np.ndarray, depth: int, num_trees: int, memory: float) -> None:
    check_count(depth, "depth")
    check_count(num_trees, "num_trees", 1)
    level, vertices = start * num_trees, float(num_trees)
    for _ in range(depth):
        level = level @ mean_matrix
        vertices += level.sum()
        if vertices > 1e30:
            vertices = np.inf
            break
    check_fit(vertices, memory, f"{num_trees:,} trees of depth {depth}", "draw fewer")

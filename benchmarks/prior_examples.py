"""What the fit's host stages see of a task, beside the true classes of some of its unlabelled nodes."""

from contextlib import nullcontext
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from numpy.random import Generator
from prior_tasks import Task

from wmp_torch.fit import plan
from wmp_torch.fit.context import prepare
from wmp_torch.fit.sample import make_sample
from wmp_torch.fit.sources import SOURCES
from wmp_torch.fit.statistics import term_statistics
from wmp_torch.fit.weighing import consult
from wmp_torch.inputs.call import read_call

HIDDEN_NODES = 160
# Large graphs are too slow to learn from, so this share of the others gets their plan.
_AS_LARGE = {"block model": 0.35}
_LARGE_PLAN = {"LARGE_TABLE": 0, "SPARE_FROM": 200, "THOROUGH_ARCS": 0.5, "FRUGAL_ARCS": 1}


class Example(NamedTuple):
    """Terms are [terms, k, nodes] in half precision. An offset [k] is the log of each class's chance of being drawn."""

    kind: str
    source: str
    names: tuple[str, ...]
    statistics: np.ndarray
    facts: dict[str, Any]
    held: np.ndarray
    held_classes: np.ndarray
    held_offset: np.ndarray
    hidden: np.ndarray
    hidden_classes: np.ndarray
    hidden_offset: np.ndarray


def example_of(rng: Generator, task: Task) -> Example | None:
    given = dict.fromkeys(("mask", "val_mask", "guesses", "x", "edge_weight", "edge_type", "node_type"))
    given |= {"graph": task.graph, "labels": task.labels, "directed": False}
    settings = dict.fromkeys(("delta", "num_classes", "class_shares", "model", "depth")) | {
        "backend": "auto",
        "seed": 0,
    }
    for name, value in task.options.items():
        (given if name in given else settings)[name] = value
    # A task says how many classes it has, and may show only one.
    problem = read_call(given, settings | {"class_range": (0, 1)}, None).problem
    as_large = len(task.y) > 1000 and rng.random() < _AS_LARGE.get(task.kind, 0.08)
    with patch.multiple(plan, **_LARGE_PLAN) if as_large else nullcontext():
        context = prepare(problem)
        sources = consult(context, SOURCES)[0].values()
    sample = make_sample(context, sources)

    nodes = context.plan.unlabelled
    reached = np.any([terms.reached.numpy()[nodes] for terms in sources if terms.reached is not None], axis=0)
    places = np.flatnonzero(reached & (task.labels[nodes] < 0) & (task.y[nodes] >= 0))
    classes = task.y[nodes[places]]
    # Common classes are thinned out, which the offset undoes.
    counts = np.bincount(classes, minlength=problem.num_classes) + 1e-3
    chance = np.minimum(HIDDEN_NODES * counts**-0.5 / (counts**0.5).sum(), 1)
    kept = rng.random(len(places)) < chance[classes]
    offset = np.log(chance)
    if not kept.any():
        return None
    return Example(
        kind=task.kind,
        source=task.source,
        names=sample.names,
        statistics=term_statistics(sample),
        facts={name: np.asarray(values, np.float32) for name, values in sample.facts.items()},
        held=sample.held.astype(np.float16),
        held_classes=sample.labels,
        held_offset=sample.offset,
        hidden=sample.unlabelled[..., places[kept]].astype(np.float16, order="C"),
        hidden_classes=classes[kept],
        hidden_offset=(offset - offset.max()).astype(np.float32),
    )

"""Folds that keep neighbours together, so that a held-out label stands for a node with no label nearby."""

import numpy as np
import torch

from wmp_torch.fit.learners.runs import Run, split
from wmp_torch.fit.plan import SAMPLED_LABELS, Plan
from wmp_torch.fit.problem import NO_LABELS, Labelled
from wmp_torch.fit.workspace import DRAW_RANGE, Request, Workspace

_STEPS = 15


def runs_by_region(work: Workspace, trusted: Labelled, plan: Plan) -> list[Run]:
    """Random heights are smoothed over the graph, and each class is cut by height, so every run sees all classes."""
    if work.learned.is_final:
        # These runs' models take no label.
        return split(work, NO_LABELS, plan, NO_LABELS.nodes, np.full_like(plan.held.nodes, -1))
    graph = work.graph
    degree = graph.strength + 1
    height = (work.draw(torch.arange(graph.num_nodes, device=graph.device), stream=3) / DRAW_RANGE - 0.5)[:, None]
    for _ in range(2):
        height = work.diffuse(height * degree[:, None], 1 / degree, _STEPS, loop=1)
    at_sample, at_held = work.read(Request(height, plan.labels.nodes), Request(height, plan.held.nodes))

    folds = 2 if plan.size.labels >= SAMPLED_LABELS else 4
    cuts = np.zeros((plan.size.classes, folds - 1))
    for label in np.unique(plan.labels.labels):
        rising = np.sort(at_sample[plan.labels.labels == label, 0]).astype(np.float64)
        # Halfway between two labels, so that rounding moves none.
        halfway = np.append(-np.inf, (rising[1:] + rising[:-1]) / 2)
        cuts[label] = halfway[np.arange(1, folds) * len(rising) // folds]

    fold = (work.to_host(height[work.tensor(trusted.nodes)]) > cuts[trusted.labels]).sum(1)
    held_fold = (at_held > cuts[plan.held.labels]).sum(1)
    return split(work, trusted, plan, np.where(plan.counts[trusted.labels] > 1, fold, folds), held_fold)

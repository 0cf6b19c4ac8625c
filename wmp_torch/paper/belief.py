"""Belief propagation: the yardstick that the paper's algorithms linearise."""

from typing import Any

import torch
from torch import Tensor

from wmp_torch.blockmodel import BlockModel
from wmp_torch.native.settings import plain_settings
from wmp_torch.paper._checks import as_graph, as_labels, check_count, check_delta, check_model
from wmp_torch.paper.forest import Forest

# Labels that the model holds impossible together are weighed against each other, and give no NaN.
_TINY = 1e-300


@plain_settings
def belief_propagation(
    graph: Any, labels: Any, model: BlockModel, depth: int = 100, *, delta: float = 1.0, tol: float = 1e-3
) -> Tensor:
    """Class probabilities [n, k] in float64, by loopy belief propagation under a sparse block model.

    Missing edges act through a mean field, so a node's degree counts as evidence, and no class can take over.

    Args:
        graph: anything that `Graph` takes.
        labels: [n] with -1 for unknown.
        depth: the most steps to take; all arcs are updated at once.
        delta: the labels' strength. Below 1 they are noisy, and may be overruled.
        tol: stop once a step moves the probabilities by less than this, in the Euclidean norm over all nodes.
    """
    check_count(depth, "depth")
    check_model(model)
    labels = as_labels(labels, model.num_classes)
    graph = as_graph(graph, len(labels))
    row = graph.arcs.slot_rows()
    once = row < graph.col
    ends = torch.stack([row[once], graph.col[once].long()])
    source, target = ends.flatten(), ends.flip(0).flatten()
    # A model may describe the graph at another scale: its mean degrees are what must carry over.
    rates = (model.probs * model.num_nodes).to(graph.device)
    # Classes are the first axis, so that sums over them are vectorised.
    prior = model.shares.log().to(graph.device)[:, None] + _log_evidence(labels.to(graph.device), model, delta).T
    prior = prior.clamp(min=-1e300).contiguous()
    total, belief = prior, prior.softmax(0)
    reverse = prior.new_zeros(len(prior), len(source))
    for _ in range(depth):
        cavity = total.gather(1, source.expand_as(reverse)).sub_(reverse).softmax(0)
        message = (rates @ cavity).clamp_(min=_TINY).log_()
        total = (prior - (rates @ belief.mean(1))[:, None]).scatter_add_(1, target.expand_as(message), message)
        reverse = message.roll(ends.shape[1], 1)
        before, belief = belief, total.softmax(0)
        if (belief - before).norm() < tol:
            break
    return belief.T.contiguous()


@plain_settings
def tree_posterior(
    forest: Forest, labels: Any, model: BlockModel, *, delta: float = 1.0, leaves_only: bool = True
) -> Tensor:
    """[trees, k] the exact class probabilities of the roots, for classes that were broadcast by K.

    Args:
        labels: by id, with -1 for unknown.
        delta: the labels' strength.
        leaves_only: see only the labels at depth t, as the paper's algorithms do; otherwise see all.
    """
    check_model(model)
    labels = as_labels(labels, model.num_classes).to(forest.device)
    forest.check_labels(labels)
    transition = model.transition.to(forest.device)
    below = _log_evidence(labels[forest.node[-1]], model, delta)
    for depth in range(forest.depth, 0, -1):
        below = forest.sum_children((below.softmax(1) @ transition.T).clamp_(min=_TINY).log_(), depth)
        if not leaves_only:
            below += _log_evidence(labels[forest.node[depth - 1]], model, delta)
    return (below + model.shares.log().to(forest.device)).softmax(1)


def log_odds_message(x: Tensor, theta1: float, theta2: float) -> Tensor:
    """f(x) of Eq. 11: what a child with log-odds x adds to its parent's, for K = [[1+θ₁, 1−θ₁], [1−θ₂, 1+θ₂]]/2."""
    slope = torch.tanh(x / 2)
    return torch.log1p(theta1 * slope) - torch.log1p(-theta2 * slope)


def _log_evidence(labels: Tensor, model: BlockModel, delta: float) -> Tensor:
    """[n, k] the log-likelihood of each label, given the class."""
    check_delta(delta)
    k = model.num_classes
    # The last row serves the label -1.
    table = torch.ones(k + 1, k, dtype=torch.float64, device=labels.device)
    table[:k] = delta * torch.eye(k).to(table) + (1 - delta) / k
    return table.log()[labels]

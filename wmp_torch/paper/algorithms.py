"""Algorithms 1 and 2: weighted message passing on the tree of each root."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from wmp_torch.blockmodel import BlockModel, theory
from wmp_torch.native.settings import plain_settings
from wmp_torch.paper._checks import (
    as_graph,
    as_labels,
    check_choice,
    check_count,
    check_delta,
    check_model,
    check_range,
)
from wmp_torch.paper.flow import Flow, min_energy_flow, uniform_flow
from wmp_torch.paper.forest import Forest, sum_by
from wmp_torch.paper.simulate import flip_coins
from wmp_torch.paper.trees import tree_chunks

Partial = Literal["ground", "coin"]
FlowName = Literal["min_energy", "uniform"]


@dataclass(frozen=True, eq=False)
class Messages:
    """What reaches each root. With w of shape [k, J], every tensor has a last axis of length J.

    Attributes:
        pred: [roots] the class whose mean is nearest, the first if several are; -1 if no flow leaves the root.
        message: [roots] the root's message.
        mu: [roots, k] its mean, given the root's class.
        sigma2: [roots] its variance proxy σ².
        energy: [roots] the flow's energy; ∞ if there is no flow.
        error_bound: [roots] a bound on the chance of a wrong set at this depth (Lemmas 9 and 15). It holds
            where the tree's labels were broadcast by K, which a graph with short cycles does not promise.
    """

    pred: Tensor
    message: Tensor
    mu: Tensor
    sigma2: Tensor
    energy: Tensor
    error_bound: Tensor


@plain_settings
def algorithm1(
    graph: Any,
    labels: Any,
    model: BlockModel | float,
    depth: int | None = None,
    *,
    delta: float | None = None,
    partial: Partial | None = None,
    flow: FlowName = "min_energy",
    seed: int = 0,
    **tree_options: Any,
) -> Messages:
    """Two classes. A leaf starts with θ^(−2t) i*(u) · (+1 for class 1, −1 for class 0).

    Each vertex above sends θ times the sum of its children. The root's message is cut at the midpoint of the two
    means, which is 0 for balanced classes. `model` may be θ alone, for balanced classes. The other arguments are
    those of `algorithm2`.
    """
    if not isinstance(model, BlockModel):
        model = BlockModel.planted(4, 2, 1, float(model))
    if model.num_classes != 2:
        raise ValueError(f"algorithm1 is for two classes, and the model has {model.num_classes}: use algorithm2")
    thetas = _eigenvalues(model, model.w[:, None]) * 2
    labels, delta, grounded = _side_information(labels, 2, delta, partial, seed)
    signs_and_ones = torch.tensor([[-1.0, 1.0], [1.0, 1.0]], dtype=torch.float64)
    sums, energy, leaf_energy = _pass_up(graph, labels, depth, tree_options, grounded, flow, thetas, signs_and_ones)
    (message, total), energy = sums.T, energy[:, 0]
    # In ±1, a leaf also carries the mean sign over arc ends, which does not fade with depth as its class does.
    midpoint = delta * float(model.spectrum.pi.diff()) * (total - 1)
    sigma2 = leaf_energy[:, 0] + delta**2 * energy
    return Messages(
        pred=(message > midpoint).long().where(energy.isfinite(), -1),
        message=message,
        mu=torch.stack([midpoint - delta, midpoint + delta], 1),
        sigma2=sigma2,
        energy=energy,
        error_bound=theory.concentration_bound(delta * sigma2.rsqrt()),
    )


@plain_settings
def algorithm2(
    graph: Any,
    labels: Any,
    model: BlockModel,
    depth: int | None = None,
    *,
    w: Any = None,
    delta: float | None = None,
    partial: Partial | None = None,
    flow: FlowName = "min_energy",
    seed: int = 0,
    **tree_options: Any,
) -> Messages:
    """k classes. A leaf starts with θ^(−2t) i*(u) w[label], and the root takes the class whose mean μ is nearest.

    Args:
        graph: anything that `Graph` takes, or a `Forest`.
        labels: [n] noisy labels, or partial labels with -1 for unknown.
        depth: the paper's t. A forest's own depth by default.
        w: [k] a right eigenvector of K, `model.w` by default; or [k, J], to run J of them on the same trees.
        delta: the strength of noisy labels. For partial labels it defaults to the share that is shown.
        partial: Remark 7. "coin" gives each unlabelled node a uniform label, drawn from `seed`. "ground", the
            default, ends the flow at the first labelled vertex of each branch, at any depth, the root included.
        flow: "min_energy" or "uniform".
        tree_options: `roots`, `kind`, `memory` and `progress`, as in `tree_chunks`.
    """
    check_model(model)
    w = model.w if w is None else torch.as_tensor(w, dtype=torch.float64).detach().cpu()
    if w.ndim not in (1, 2) or len(w) != model.num_classes or not w.numel():
        raise ValueError(f"w must have shape [{model.num_classes}] or [{model.num_classes}, J], got {list(w.shape)}")
    columns = w.reshape(len(w), -1)
    thetas = _eigenvalues(model, columns)
    labels, delta, grounded = _side_information(labels, len(w), delta, partial, seed)
    centred = columns - (1 - delta) * columns.mean(0)
    message, energy, leaf_energy = _pass_up(graph, labels, depth, tree_options, grounded, flow, thetas, centred)
    # As Kw = θw, a vertex at depth d has μ = δ θ^(−2d) i(v) w, and the recursion for σ² sums to this.
    columns = columns.to(message.device)
    sigma2 = (columns.amax(0) - columns.amin(0)) ** 2 * (leaf_energy + delta**2 * energy / 4)
    decisions = [_decide(message[:, j], sigma2[:, j], column, delta) for j, column in enumerate(columns.T)]
    pred, bound = (torch.stack(part, 1) for part in zip(*decisions, strict=True))
    mu = (delta * columns).expand(len(message), -1, -1)
    parts = pred.where(energy.isfinite(), -1), message, mu, sigma2, energy, bound
    return Messages(*(part[..., 0] if w.ndim == 1 else part for part in parts))


def _decide(message: Tensor, sigma2: Tensor, w: Tensor, delta: float) -> tuple[Tensor, Tensor]:
    """The class with the nearest mean, and Lemma 15's bound on its error."""
    firsts = torch.tensor([classes[0] for classes in theory.identifiable_sets(w.cpu())], device=w.device)
    means, order = (delta * w[firsts]).sort(stable=True)
    nearest = firsts[order][torch.bucketize(message.contiguous(), (means[1:] + means[:-1]) / 2)]
    return nearest, theory.concentration_bound(means.diff().min() / 2 * sigma2.rsqrt(), two_sided=len(means) > 2)


def _eigenvalues(model: BlockModel, w: Tensor) -> list[float]:
    """The θ of each column of w."""
    spectrum = model.spectrum
    theta = spectrum.theta[((spectrum.phi.T * spectrum.pi) @ w).abs().argmax(0)]
    theta = theta.round(decimals=13).clamp(-1, 1)  # so that a repeated θ shares one flow
    misfit = (model.transition @ w - theta * w).norm(dim=0) + (spectrum.pi @ w).abs()
    if spectrum.phi.any() and not (misfit < 1e-5 * w.norm(dim=0)).all():
        raise ValueError("w must be a non-constant right eigenvector of K, such as a column of model.eigenvectors")
    if not theta.all():
        raise ValueError("theta is 0: along this eigenvector, a neighbour says nothing about a node's class")
    return theta.tolist()


def _side_information(
    labels: Any, num_classes: int, delta: float | None, partial: Partial | None, seed: int
) -> tuple[Tensor, float, bool]:
    """The labels that vertices start from, their strength, and whether the flow ends at them."""
    check_choice(partial, "partial", (None, *get_args(Partial)))
    labels = as_labels(labels, num_classes)
    shown = int((labels >= 0).sum())
    if not shown:
        raise ValueError("no node has a label")
    if delta is not None:
        check_delta(delta)
        if delta == 0:
            raise ValueError("delta is 0: such labels say nothing about the classes")
    if partial == "coin":
        return flip_coins(labels, num_classes, seed), delta or shown / len(labels), False
    if partial == "ground" or shown < len(labels):
        return labels, 1.0, True
    if delta is None:
        raise ValueError("every node has a label, so they are taken as noisy: pass their strength, delta")
    return labels, delta, False


def _pass_up(
    graph: Any,
    labels: Tensor,
    depth: int | None,
    tree_options: dict[str, Any],
    grounded: bool,
    flow_name: FlowName,
    thetas: list[float],
    starts: Tensor,
) -> Tensor:
    """[3, roots, J]: the messages, the energy, and the part of it on noisy leaves, for `starts` [k, J] by label."""
    check_choice(flow_name, "flow", get_args(FlowName))
    if depth is not None:
        check_count(depth, "depth")
        check_range(min(thetas, key=abs), depth)
    forests, device = _forests(graph, labels, depth, tree_options)
    labels, starts = labels.to(device), starts.to(device)
    ground = labels >= 0 if grounded else None
    groups = {theta: [j for j, other in enumerate(thetas) if other == theta] for theta in thetas}
    chunks = []
    for forest in forests:
        out = starts.new_zeros(3, forest.num_trees, len(thetas))
        for theta, columns in groups.items():
            flow = uniform_flow(forest, ground) if flow_name == "uniform" else min_energy_flow(forest, theta, ground)
            energies = flow.energy_by_depth(theta)[..., None]
            out[0, :, columns] = _flow_by_label(flow, labels, len(starts), theta, grounded) @ starts[:, columns]
            out[1, :, columns] = energies.sum(0)
            if not grounded:
                out[2, :, columns] = energies[-1] if forest.depth else 1
        chunks.append(out)
    return torch.cat(chunks, 1)


def _flow_by_label(flow: Flow, labels: Tensor, k: int, theta: float, grounded: bool) -> Tensor:
    """[trees, k] Σ θ^(−|u|) i(u) over the vertices of each label where the flow ends: θ^(−2|u|), times θ a step."""
    forest = flow.forest
    total = flow.leaves.new_zeros(forest.num_trees * k)
    for depth in range(0 if grounded else forest.depth, forest.depth + 1):
        label, amount = labels.index_select(0, forest.node[depth]), flow.values[depth]
        if grounded:
            label, amount = label.clamp(min=0), amount * (label >= 0)
        total += sum_by(amount, label.add_(forest.tree[depth], alpha=k), len(total)) * theta**-depth
    return total.view(-1, k)


def _forests(
    graph: Any, labels: Tensor, depth: int | None, tree_options: dict[str, Any]
) -> tuple[Iterable[Forest], torch.device]:
    if isinstance(graph, Forest):
        if tree_options:
            raise TypeError(f"{', '.join(tree_options)}: not an option when the trees are already built")
        graph.check_labels(labels)
        return [graph if depth is None else graph.truncated(depth)], graph.device
    if depth is None:
        raise ValueError("pass depth, the paper's t: trees are built from the graph to that depth")
    graph = as_graph(graph, len(labels))
    return tree_chunks(graph, depth, **tree_options), graph.device

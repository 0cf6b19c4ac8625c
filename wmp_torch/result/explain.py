"""Which labels decided a node: the gradient of its class margin, through the flow that counted most."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from wmp_torch.engine import Evidence, Recursion
from wmp_torch.engine.frontier import MAX_EXTRA_STEPS
from wmp_torch.fit.terms import Route
from wmp_torch.graph import Arcs, Graph

# Arcs × classes × steps that autograd may keep. Past that the flow is cut to the nodes nearest the one asked about.
_BUDGET = 15_000_000


class Influence(NamedTuple):
    """A labelled node, its label or guess, and its share of the pull: positive towards the predicted class."""

    node: Any
    label: Any
    weight: float


def influences(route: Route, node: int, proba: Tensor, winner: int) -> list[Influence]:
    """The strongest first. The margin is that of `winner` over the likeliest other class in `proba` [k]."""
    graph, classes = route.graph, route.classes or list(range(len(proba)))
    if winner not in classes:
        return []
    first = classes.index(winner)
    second = int(proba[classes].index_fill(0, torch.tensor(first, device=proba.device), -1).argmax())
    evidence, phi = route.evidence, route.spectrum.phi.to(graph.device)
    index = evidence.index(graph.num_nodes).long()
    leaning = evidence.leaning[:, -1].to(graph.device)[index]
    budget = _BUDGET // (route.depth * len(classes))
    ball, radius = _ball(graph, node, leaning >= 0, route.depth, budget)
    whole = graph.num_arcs + graph.num_nodes <= budget and radius <= route.depth
    if whole:
        ball = torch.arange(graph.num_nodes, device=graph.device)
    sources = (leaning[ball] >= 0).nonzero()[:, 0]
    if not len(sources):
        return []

    with torch.inference_mode(False), torch.enable_grad():
        strength = torch.ones(len(sources), dtype=torch.float64, device=graph.device, requires_grad=True)
        rows = torch.cat([index.new_zeros(1), index[ball[sources]]])
        tables = (evidence.precision, evidence.current, evidence.leaning)
        precision, current, favoured = (table.to(graph.device)[rows, -1:] for table in tables)
        current = current * torch.cat([strength.new_zeros(1), strength])[:, None, None]
        local = Evidence(
            sources, torch.arange(1, len(rows), device=graph.device), precision.double(), current, favoured
        )
        part, arcs = _induced(graph, ball, route.sender_scale)
        # A part of the graph may well be of one class, and centring it would turn the answer round.
        depth, centring, sides = (route.depth, route.centring, route.sides) if whole else (radius, 0, None)
        settings: dict[str, Any] = {"backend": "scatter", "dtype": torch.float64, "arcs": arcs, "sides": sides}
        recursion = Recursion(part, local, [route.spectrum], depth, centring=centring, deflation=whole, **settings)
        row, arrived = torch.searchsorted(ball, ball.new_tensor([node])), phi.new_zeros(phi.shape[1])
        by_depth = route.depth_weights or [0.0]
        for weight in [*(by_depth + by_depth[-1:] * depth)[: depth - 1], by_depth[-1] or 1]:
            arrived = arrived + weight * recursion.run(1).read(row)[0][0, 0]
        phi = phi if route.class_scale is None else phi * route.class_scale.to(phi)[:, None]
        (gradient,) = torch.autograd.grad(arrived @ (phi[first] - phi[second]), strength)

    order = gradient.abs().argsort(descending=True, stable=True)[: int(gradient.count_nonzero())]
    nodes, weights = ball[sources[order]], gradient[order] / gradient.abs().sum()
    rows_out = zip(nodes.tolist(), leaning[nodes].tolist(), weights.tolist(), strict=True)
    return [Influence(source, classes[label], weight) for source, label, weight in rows_out]


def _ball(graph: Graph, node: int, labelled: Tensor, depth: int, budget: int) -> tuple[Tensor, int]:
    """The rising ids of the nodes within `depth` hops and `budget` arcs, or as far as the nearest label; the hops."""
    inside, degree = torch.zeros_like(labelled), graph.degree
    front, found, arcs = torch.tensor([node], device=graph.device), False, 0
    for hops in range(depth + MAX_EXTRA_STEPS + 1):
        arcs, found = arcs + int(degree[front].sum()), found or bool(hops and labelled[front].any())
        if found and (hops >= depth or arcs > budget):
            inside[front[labelled[front]]] = True
            break
        inside[front] = True
        front = graph.col[graph.arcs.slots_of(front)[0]].long()
        if not len(front := front[~inside[front]].unique()):
            break
    return inside.nonzero()[:, 0], max(hops, 1)


def _induced(graph: Graph, ball: Tensor, sender_scale: Tensor | None) -> tuple[Graph, Arcs]:
    """The graph among `ball`, and its arcs with the weights that they have in the whole."""
    slots, row = graph.arcs.slots_of(ball)
    col = torch.searchsorted(ball, graph.col[slots].long()).clamp_(max=len(ball) - 1)
    kept = ball[col] == graph.col[slots]
    slots, row, col = slots[kept], row[kept], col[kept]
    part = Graph(torch.stack([row, col]), len(ball))
    weight = torch.ones(len(slots), device=graph.device) if graph.weight is None else graph.weight[slots]
    scale = weight.new_ones(len(ball)) if sender_scale is None else sender_scale[ball]
    return part, Arcs(part.rowptr, col.int(), weight * scale[col], weight * scale[row])

"""Pictures of a flow."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from wmp_torch.graph.formats import as_tensor
from wmp_torch.paper import Flow, Forest


def draw_flow(flow: Flow, labels: Any = None, tree: int = 0, ax: Axes | None = None) -> Axes:
    """Draw one tree with its root at the centre, and each edge as wide as the flow through it.

    Args:
        labels: classes by id, to colour the vertices; -1 is left white.
        tree: which tree of the forest.
    """
    forest = flow.forest.to("cpu")
    if tree not in range(forest.num_trees):
        raise ValueError(f"tree must be in 0..{forest.num_trees - 1}, got {tree!r}")
    mine = [(level == tree).numpy() for level in forest.tree]
    parents = [
        (above.cumsum() - 1)[parent.numpy()[here]]
        for above, here, parent in zip(mine, mine[1:], forest.parent[1:], strict=False)
    ]
    single = Forest.from_parents(1, parents)
    points, (parent, child) = _radial_layout(single), single.edge_index.numpy()
    chosen = np.concatenate(mine)
    amount = abs(np.concatenate([level.detach().cpu().numpy() for level in flow.values])[chosen][child])
    node = np.concatenate([level.numpy() for level in forest.node])[chosen]
    classes = (
        np.full(len(node), -1)
        if labels is None
        else as_tensor(labels, "labels").nan_to_num(-1).long().cpu().numpy()[node]
    )

    ax = ax or plt.subplots(figsize=(6, 6))[1]
    segments = np.stack([points[parent], points[child]], 1)
    ax.add_collection(LineCollection(list(segments), linewidths=0.6, colors="0.85"))
    ax.add_collection(LineCollection(list(segments), linewidths=24 * amount, colors="0.25", capstyle="round"))
    size = np.where(np.arange(len(node)) == 0, 160, np.where(classes < 0, 12, 60))
    for label in np.unique(classes):
        colour, name = ("white", "no label") if label < 0 else (f"C{label}", f"class {label}")
        where = classes == label
        x, y = points[where].T
        ax.scatter(x, y, s=size[where], c=colour, edgecolors="0.5", linewidths=0.5, zorder=3, label=name)
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax


def _radial_layout(tree: Forest) -> np.ndarray:
    """[vertices, 2]: each vertex sits in the middle of a wedge, which its children divide by their numbers of tips."""
    tips = [np.ones(tree.sizes[-1])]
    for depth in range(tree.depth, 0, -1):
        tips.insert(0, np.bincount(tree.parent[depth], tips[0], tree.sizes[depth - 1]).clip(min=1))
    start, points = np.zeros(1), [np.zeros((1, 2))]
    for depth, width in enumerate(tips[1:], 1):
        parent = tree.parent[depth].numpy()
        order = parent.argsort(kind="stable")
        before = width[order].cumsum() - width[order]
        start = start[parent]
        start[order] += before - before[parent[order].searchsorted(parent[order])]
        angle = 2 * np.pi * (start + width / 2) / tips[0][0]
        points.append(depth * np.stack([np.cos(angle), np.sin(angle)], 1))
    return np.concatenate(points)

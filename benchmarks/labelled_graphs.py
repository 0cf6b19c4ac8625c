"""Graphs with true classes, from files or by name, and the draws of labels that the accuracy benchmarks share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from peers import adjacency

# PyG's classes, and the names that each knows. A class that holds one graph goes by its own name.
PYG_FAMILIES = {
    "Planetoid": ["Cora", "CiteSeer", "PubMed"],
    "Amazon": ["Computers", "Photo"],
    "Coauthor": ["CS", "Physics"],
    "WebKB": ["Cornell", "Texas", "Wisconsin"],
    "WikipediaNetwork": ["chameleon", "squirrel"],
    "HeterophilousGraphDataset": ["Roman-empire", "Amazon-ratings", "Minesweeper", "Tolokers", "Questions"],
}


@dataclass
class LabelledGraph:
    """`y` is −1 where the class is unknown. `masks` holds the public split, where there is one."""

    name: str
    matrix: sp.csr_matrix
    y: np.ndarray
    features: sp.csr_matrix | None = None
    masks: dict[str, np.ndarray] = field(default_factory=dict)

    def draw(self, share: float, seed: int) -> np.ndarray:
        """Labels for a random `share` of the nodes, and for one more node of each class that they miss."""
        rng, y = np.random.default_rng(seed), self.y
        shown = (rng.random(len(y)) < share) & (y >= 0)
        for label in np.setdiff1d(y[y >= 0], y[shown]):
            shown[rng.choice(np.flatnonzero(y == label))] = True
        return np.where(shown, y, -1)


def load_all(sources: Sequence[str], root: Path) -> Iterator[LabelledGraph]:
    """Each source is a folder of .npz files, one such file, or the name of a data set, which is kept under `root`."""
    for source in sources:
        if Path(source).is_dir():
            yield from map(load_file, sorted(Path(source).glob("*.npz")))
        elif source.endswith(".npz"):
            yield load_file(Path(source))
        else:
            yield load_named(source, root)


def load_file(path: Path) -> LabelledGraph:
    """`edges` [2, m] and `y` [n]; perhaps masks, and features in `x_data`, `x_indices`, `x_indptr`, `x_shape`."""
    with np.load(path) as arrays:
        y, features = arrays["y"].astype(np.int64), None
        if "x_data" in arrays:
            parts = (arrays["x_data"].astype(np.float64), arrays["x_indices"], arrays["x_indptr"])
            features = sp.csr_matrix(parts, tuple(arrays["x_shape"]))
        masks = {name.removesuffix("_mask"): arrays[name] for name in arrays if name.endswith("_mask")}
        return LabelledGraph(path.stem, adjacency(arrays["edges"], len(y)), y, features, masks)


def load_named(name: str, root: Path) -> LabelledGraph:
    """By OGB's name, as `ogbn-arxiv`, or by PyG's, as `Cora`, `Actor` or `Airports/Brazil`."""
    if name.startswith("ogbn-"):
        import torch
        from ogb.nodeproppred import NodePropPredDataset

        # OGB reads its own cache back with `torch.load`, which by default refuses NumPy arrays.
        arrays = [np.ndarray, np.dtype, np.zeros(0).__reduce__()[0], *(type(np.dtype(code)) for code in "fdil")]
        with torch.serialization.safe_globals(arrays):
            graph, y = NodePropPredDataset(name, str(root))[0]
        edges = graph["edge_index"]
    else:
        from torch_geometric import datasets

        family, _, member = name.partition("/")
        for known, members in PYG_FAMILIES.items():
            for spelling in (spelling for spelling in members if spelling.lower() == name.lower()):
                family, member = known, spelling
        if not hasattr(datasets, family):
            raise SystemExit(f"{name} is no folder, .npz file, OGB name or class of torch_geometric.datasets")
        arguments = [] if family == "KarateClub" else [str(root / family), *([member] if member else [])]
        data = getattr(datasets, family)(*arguments)[0]
        edges, y = data.edge_index.numpy(), data.y.numpy()
    if y.size != len(y):
        raise SystemExit(f"{name} has several labels for each node, and these benchmarks need one")
    return LabelledGraph(name, adjacency(edges, len(y)), np.nan_to_num(y, nan=-1).astype(np.int64).ravel())

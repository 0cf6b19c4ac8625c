"""Jobs as arguments of `wmp.classify`, and as the ranks' shares of those."""

from functools import cache

import pandas as pd
import torch

import wmp_torch as wmp

PLANTED = wmp.BlockModel.planted(1500, 3, 7, 0.65)
PAIR = wmp.BlockModel.planted(1200, 2, 6, -0.6)
NESTED = wmp.BlockModel([500, 400, 300], torch.tensor([[16, 6, 1], [6, 20, 1], [1, 1, 28]]) / 1200)


def draws(seed):
    return torch.Generator().manual_seed(seed)


def sampled(model, shown=0.08):
    edges, y = model.sample(seed=1)
    return edges, y, torch.where(torch.rand(len(y), generator=draws(2)) < shown, y, -1)


def labels_only(model=PLANTED):
    edges, _, labels = sampled(model)
    return {"graph": edges, "labels": labels}, model


def validation():
    edges, y, labels = sampled(PLANTED, 0.2)
    return {"graph": edges, "labels": labels, "val_mask": (labels >= 0) & (torch.arange(len(y)) % 2 == 0)}, PLANTED


def noisy_labels():
    edges, y, _ = sampled(PLANTED)
    guesses = torch.where(
        torch.rand(len(y), generator=draws(3)) < 0.4, y, torch.randint(3, y.shape, generator=draws(4))
    )
    guesses[::7] = -1
    return {"graph": edges, "guesses": guesses}, PLANTED


def probabilities():
    edges, y, labels = sampled(NESTED)
    guesses = (torch.eye(3)[y] + torch.randn(len(y), 3, generator=draws(3))).softmax(1)
    guesses[:400] = 0
    return {"graph": edges, "labels": labels, "guesses": guesses}, NESTED


def untidy(dtype):
    """Arcs in one direction or both, repeats and loops; with weights, zeros too."""
    edges, _, labels = sampled(PLANTED)
    edges = torch.cat([edges[:, :7000], edges[:, :500], torch.arange(30).repeat(2, 1)], dim=1)
    job = {"graph": edges, "labels": labels}
    if dtype is not None:
        job["edge_weight"] = torch.randn(edges.shape[1], generator=draws(5), dtype=dtype).exp()
        job["edge_weight"][::50] = 0
    return job, PLANTED


def small_components():
    """Short paths and lone nodes beside a block model, with all ids shuffled."""
    edges, _, labels = sampled(PLANTED)
    start = torch.arange(1500, 2700)[torch.arange(1200) % 6 < 4]
    labels = torch.cat([labels, torch.full((1200,), -1)])
    labels[1500::12] = torch.randint(3, (100,), generator=draws(6))
    labels[1504::36] = 0
    order = torch.randperm(2700, generator=draws(7))
    edges = order[torch.cat([edges, torch.stack([start, start + 1])], dim=1)]
    return {"graph": edges, "labels": labels[order.argsort()]}, PLANTED


def long_path():
    order = torch.randperm(120, generator=draws(8))
    labels = torch.full((120,), -1).index_copy_(0, order[[0, -1]], torch.arange(2))
    return {"graph": order.unfold(0, 2, 1).T, "labels": labels}, wmp.BlockModel.planted(120, 2, 2, 0.8)


def hub():
    """One node has half of all arc ends, so a rank of four owns nothing."""
    leaves = torch.arange(1, 201)
    labels = torch.cat([torch.tensor([-1]), torch.ones(60), torch.zeros(40), torch.full((100,), -1)]).long()
    return {"graph": torch.stack([0 * leaves, leaves]), "labels": labels}, PAIR


def large(triangles):
    """Past the size at which the fit changes its plan; with triangles, it takes the graph for one of communities."""
    model = wmp.BlockModel.planted(30_000, 3, 28, 0.4)
    edges, y, labels = sampled(model, 0.02)
    if triangles:
        cliques = y.argsort(stable=True).view(-1, 10)
        edges = torch.cat([edges, cliques[:, torch.combinations(torch.arange(10))].view(-1, 2).T], dim=1)
    return {"graph": edges, "labels": labels}, model


def rich(form):
    """Features, with direction and types of edge, or with types of node."""
    edges, y, labels = sampled(PLANTED, 0.2)
    edges = edges[:, torch.rand(edges.shape[1], generator=draws(9)) < 0.6]
    x = (
        torch.randn(len(y), 8 if form == "dense" else 400, generator=draws(10))
        + torch.eye(400)[y, : 8 if form == "dense" else None]
    )
    job = {"graph": edges, "labels": labels, "x": x if form == "dense" else (x > 1.5).float().to_sparse()}
    if form == "dense":
        return job | {"directed": True, "edge_type": (y[edges[0]] == y[edges[1]]) * (edges[0] % 3)}, PLANTED
    return job | {"node_type": torch.arange(len(y)) % 2}, PLANTED


def frame_and_second_graph():
    """A frame with a category, and a second graph and some nodes without edges that no label reaches."""
    edges, y, labels = sampled(PLANTED, 0.2)
    y = y.repeat(3)[: 2 * len(y) + 60]
    noise = torch.randn(len(y), 2, generator=draws(14))
    town = pd.Categorical.from_codes((2 * y + noise[:, 0].round().long()) % 7, list("abcdefg"))
    x = pd.DataFrame({"town": town, "amount": (y + noise[:, 1]).exp().numpy()})
    unlabelled = torch.full((len(y) - len(labels),), -1)
    return {
        "graph": torch.cat([edges, edges + len(labels)], 1),
        "labels": torch.cat([labels, unlabelled]),
        "x": x,
    }, PLANTED


def two_sided():
    edges, y, labels = sampled(PLANTED, 0.1)
    edges = torch.cat([edges, edges + len(y)], dim=1) + torch.tensor([[len(y)], [0]])
    return {"graph": edges % (2 * len(y)), "labels": torch.cat([labels, torch.full_like(y, -1)])}, PLANTED


def three_nodes(edges):
    return {"graph": torch.tensor(edges, dtype=torch.int64), "labels": torch.tensor([0, 1, -1])}, PAIR


JOBS = {
    "planted": labels_only,
    "disassortative": lambda: labels_only(PAIR),
    "nested": lambda: labels_only(NESTED),
    "validation": validation,
    "noisy_labels": noisy_labels,
    "probabilities": probabilities,
    "repeats": lambda: untidy(None),
    "weights": lambda: untidy(torch.float32),
    "double_weights": lambda: untidy(torch.float64),
    "small_components": small_components,
    "long_path": long_path,
    "hub": hub,
    "one_edge": lambda: three_nodes([[1], [2]]),
    "no_edges": lambda: three_nodes([[], []]),
}
CASES = [f"{job}-{how}" for how in ("given", "fitted") for job in JOBS]
CASES += ["nested-scatter", "planted-model_only", "noisy_labels-model_only", "planted-depth_only"]
JOBS |= {"large_blocks": lambda: large(False), "large_communities": lambda: large(True)}
# Enough nodes for a float32 sum over all of them to lose the digits that the ranks must agree in.
JOBS["many_nodes"] = lambda: labels_only(wmp.BlockModel(NESTED.sizes * 500, NESTED.probs / 500))
CASES += ["large_blocks-fitted", "large_communities-fitted", "many_nodes-fitted"]
JOBS |= {"rich_dense": lambda: rich("dense"), "rich_sparse": lambda: rich("sparse"), "two_sided": two_sided}
CASES += ["rich_dense-fitted", "rich_sparse-fitted", "two_sided-fitted"]
JOBS["rich_frame"] = frame_and_second_graph
CASES += ["rich_frame-fitted"]


def sizes_for(case):
    return [3] if case.startswith(("large", "many")) else [1, 2, 3, 4]


@cache
def whole(case):
    job, how = case.split("-")
    arguments, model = JOBS[job]()
    if how in ("given", "scatter", "model_only"):
        arguments["model"] = model
    if how in ("given", "scatter", "depth_only"):
        arguments["depth"] = 6
    if how == "given" and job == "noisy_labels":
        arguments["delta"] = 0.4
    return arguments | {"backend": "scatter" if how == "scatter" else "auto"}


def share(case, rank, size):
    """A random share of each list. Of three ranks or more, rank 1 is given nothing."""
    rest = dict(whole(case))
    edges, weight = rest.pop("graph"), rest.pop("edge_weight", None)
    labels, held, guesses = (rest.pop(name, None) for name in ("labels", "val_mask", "guesses"))
    x, edge_type, node_type = (rest.pop(name, None) for name in ("x", "edge_type", "node_type"))
    rest["num_nodes"] = len(guesses if labels is None else labels)
    holders = torch.tensor([holder for holder in range(size) if holder != 1 or size < 3])
    if rank not in holders:
        return rest | {"edge_index": None}

    def mine(count, seed):
        order = torch.randperm(count, generator=draws(seed))
        return order[holders[torch.arange(count) % len(holders)] == rank]

    arcs, nodes, guessed = mine(edges.shape[1], 11), mine(rest["num_nodes"], 12), mine(rest["num_nodes"], 13)
    rest |= {"edge_index": edges[:, arcs], "edge_weight": None if weight is None else weight[arcs]}
    if x is not None:
        rest |= {
            "x_nodes": guessed,
            "x": x.iloc[guessed.numpy()] if isinstance(x, pd.DataFrame) else x.index_select(0, guessed),
            "edge_type": None if edge_type is None else edge_type[arcs],
        }
    if node_type is not None:
        rest |= {"type_nodes": nodes, "node_type": node_type[nodes]}
    if labels is not None:
        nodes = torch.cat([nodes, (labels >= 0).nonzero()[:1, 0]])  # every rank lists this one
        rest |= {"nodes": nodes, "labels": labels[nodes], "val_mask": None if held is None else held[nodes]}
    if guesses is not None:
        rest |= {"guess_nodes": guessed, "guesses": guesses[guessed]}
    return rest


def sparse_graph(seed):
    """Near the threshold of a giant component for most seeds, and one shuffled path for seed 0."""
    if seed == 0:
        return torch.randperm(3000, generator=draws(0)).unfold(0, 2, 1).T, 3000
    # Past 2¹⁸ nodes, ranks own whole blocks of nodes.
    size = 600_001 if seed == 1 else 2000
    return torch.randint(size, (2, 400 * seed), generator=draws(seed)), size


TRIANGLES = {"edge_index": [[0, 1, 2, 3, 4, 5], [1, 2, 0, 4, 5, 3]], "nodes": [0, 3], "labels": [0, 1], "num_nodes": 6}
# What only the last rank changes in TRIANGLES, and what every rank must then raise.
FAULTS = {
    "edge_id": ({"edge_index": [[0], [10**12]]}, ValueError, "rank 3: edge 0 has node id 1000000000000"),
    "edge_type": ({"edge_index": [[0.0], [1.0]]}, TypeError, "rank 3: the edge index must hold integers"),
    "weight": ({"edge_weight": [1, 1, -2, 1, 1, 1]}, ValueError, r"rank 3: edge 2 \(2 -> 0\) has weight -2"),
    "weights_on_one": ({"edge_weight": [1] * 6}, ValueError, "disagree on edge_weight: rank 0 has none, rank 3"),
    "node_id": ({"nodes": [0, 6]}, ValueError, r"rank 3: nodes\[1\] is 6, outside the range 0 to 5"),
    "node_mask": ({"nodes": [True, False]}, TypeError, "rank 3: nodes must hold integer node ids"),
    "lengths": ({"labels": [0, 1, 1]}, ValueError, "rank 3: labels must have one row for each id in nodes"),
    "label": ({"labels": [0, 0.5]}, ValueError, r"rank 3: labels\[1\] is 0.5"),
    "two_labels": ({"labels": [1, 1]}, ValueError, "node 0 has two different labels, 0 and 1"),
    "two_roles": ({"val_mask": [False, True]}, ValueError, "node 3 is listed both with and without val_mask"),
    "two_guesses": ({"guess_nodes": [4, 4], "guesses": [0, 1]}, ValueError, "node 4 has two different guesses"),
    "logits": ({"guess_nodes": [4], "guesses": [[2.0, -3.0]]}, ValueError, "rank 3: guesses must be class prob"),
    "num_nodes": ({"num_nodes": 7}, ValueError, "disagree on num_nodes: rank 0 has 6, rank 3 7"),
    "no_num_nodes": ({"num_nodes": None}, ValueError, "rank 3: num_nodes must be the whole graph's"),
    "depth": ({"depth": 3}, ValueError, "disagree on depth: rank 0 has None, rank 3 3"),
    "model": ({"model": PAIR}, ValueError, "disagree on model"),
    "backend": ({"backend": "fast"}, ValueError, "rank 3: backend must be one of"),
}

"""Each entry point and each source of evidence, as a function from a device to the tensors that it gives."""

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import make_moons
from torch_geometric.data import HeteroData

import wmp_torch as wmp
from wmp_torch.report import render_report
from wmp_torch.sklearn import WMPClassifier

MODEL = wmp.BlockModel([200, 200, 200], [[0.04, 0.004, 0.004], [0.004, 0.004, 0.03], [0.004, 0.03, 0.004]])
EDGES, Y = MODEL.sample(seed=0)
NODE, DRAWS = torch.arange(600), torch.Generator().manual_seed(0)
LABELS, WEIGHT = torch.where(NODE % 5 == 0, Y, -1), torch.rand(EDGES.shape[1], generator=DRAWS) + 0.1
X = torch.randn(600, 8, generator=DRAWS) + 2 * torch.eye(3, 8)[Y]
WORDS = (torch.rand(600, 90, generator=DRAWS) < 0.03 + 0.1 * (torch.arange(90) % 3 == Y[:, None])).float().to_sparse()
FRAME = pd.DataFrame({"amount": X[:, 0].exp().numpy(), "town": pd.Categorical(X[:, 1].round().numpy())})
NOISY, RING = wmp.paper.noisy_labels(Y, 0.5, 3), torch.stack([NODE, (NODE + 1) % 600])
SOFT, USERS = (
    0.5 * torch.eye(3)[NOISY] + 0.5 / 3,
    torch.stack(
        [NODE[:500].repeat(4), 500 + torch.randint(50, (2000,), generator=DRAWS) * 2 + NODE[:500].repeat(4) % 2]
    ),
)
TRIANGLES = torch.cat([RING, torch.stack([NODE, (NODE + 2) % 600]), EDGES[:, ::20]], dim=1)
POINTS, MOON = map(torch.from_numpy, make_moons(300, noise=0.05, random_state=0))
TWO = torch.where(NODE[:300] < 2, torch.tensor([0, 1]).repeat(150), -1)
TARGETS = torch.column_stack([torch.eye(3)[Y], NODE % 200 < 50, torch.zeros(600)])
TARGETS[NODE % 3 == 0, 1] = torch.nan
OPTIONS = {
    "plain": (EDGES, LABELS, {}),
    "portable": (EDGES, LABELS, {"backend": "scatter", "edge_weight": WEIGHT}),
    "given": (EDGES, LABELS, {"model": MODEL, "depth": 5}),
    "validated": (EDGES, Y, {"mask": NODE % 5 == 0, "val_mask": NODE % 5 == 1, "edge_weight": WEIGHT}),
    "noisy labels": (EDGES, None, {"guesses": NOISY}),
    "probabilities": (EDGES, LABELS, {"guesses": SOFT, "class_shares": [1, 1, 1]}),
    "an absent class": (TRIANGLES, torch.where(LABELS < 0, -1, 2 * LABELS), {}),
    "a ring": (RING, torch.where(NODE % 200 == 0, Y, -1), {}),
    "two sides": (USERS, torch.where((NODE < 500) & (NODE % 7 == 0), NODE % 2, -1), {}),
    "features": (TRIANGLES, LABELS, {"x": X}),
    "remote nodes": (
        EDGES[:, (EDGES < 300).all(0) | (EDGES >= 300).all(0)],
        LABELS.where(NODE < 300, -1),
        {"x": FRAME},
    ),
    "words": (TRIANGLES, LABELS, {"x": WORDS}),
    "relations": (
        EDGES[:, ::2],
        LABELS,
        {"directed": True, "edge_type": EDGES[0, ::2] % 2, "node_type": NODE % 7 // 6},
    ),
}


def classifying(name, device):
    graph, labels, options = OPTIONS[name]
    result = wmp.classify(graph.to(device), labels, **options)
    assert (
        "nodes" in str(result) and result.explain(7).sources and len(result.suggest(3)) == 3 and render_report(result)
    )
    return result.proba


def applying(name, device):
    """With all labels, a few and none."""
    graph, labels, options = OPTIONS[name]
    fit = wmp.classify(graph.to(device), labels, **options).fit
    results = [fit.apply(graph.to(device), labels, count > NODE, **options) for count in (600, 30, 0)]
    assert all("kept fit" in str(result) and result.sets().any() for result in results)
    return torch.cat([torch.column_stack([result.proba, result.novelty]) for result in results])


def ranking(device):
    result = wmp.rank(TRIANGLES.to(device), NODE[:60:3], negatives=[500, 400], share=0.1, x=X)
    assert result.explain(result.order[0]) and render_report(result)
    return result.proba


def targets(device):
    """With gaps, a target that has no positive, weights and features; and judged by validation labels."""
    results = [
        wmp.classify(EDGES.to(device), TARGETS.to(device), NODE % 4 == 0, multilabel=True, **options)
        for options in ({"x": X, "edge_weight": WEIGHT}, {"val_mask": NODE % 4 == 1, "directed": True})
    ]
    assert all("held out" in str(result) for result in results)
    return torch.cat([result.proba for result in results])


def sets(device):
    rankings = wmp.rank_sets(TRIANGLES.to(device), {first: NODE[first : first + 40 : 3] for first in range(0, 500, 60)})
    assert "9 sets" in str(rankings)
    return torch.stack([ranking.score for ranking in rankings.values()])


def hetero(device):
    data = HeteroData()
    data["user", "buys", "item"].edge_index = (USERS - USERS.new_tensor([[0], [500]])).to(device)
    return wmp.classify(data, {"user": OPTIONS["two sides"][1][:500]}, x={"user": X[:500]}).proba


def tables(device):
    edges = pd.DataFrame(TRIANGLES.T.numpy(), columns=["source", "target"])
    wmp.rank_table(edges, [0, 3, 6], device=device)
    return wmp.classify_table(edges, dict(enumerate(LABELS.tolist())), device=device, reasons=3).proba


def estimator(device):
    model = WMPClassifier(device=device).fit(POINTS.numpy(), TWO.numpy())
    return torch.from_numpy(np.vstack([model.label_distributions_, model.predict_proba([[0, 1]])])).to(device)


JOBS = {name: lambda device, name=name: classifying(name, device) for name in OPTIONS} | {
    "a kept fit": lambda device: applying("words", device),
    "rank": ranking,
    "many sets": sets,
    "many targets": targets,
    "HeteroData": hetero,
    "points": lambda device: wmp.classify(None, TWO, x=POINTS.to(device)).proba,
    "sparse points": lambda device: wmp.knn_graph(WORDS, device=device).strength,
    "tables": tables,
    "estimator": estimator,
}

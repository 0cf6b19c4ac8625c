"""`classify` with a table of features, beside the best of four peers in hindsight.

python benchmarks/feature_tables.py [--aside] [--each]
python benchmarks/feature_tables.py --coin-flips 200
python benchmarks/feature_tables.py --large 1000000

The defaults were chosen on two thirds of the cases. --aside runs the other third.
"""

import argparse
import resource
import time
import warnings

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from peers import adjacency
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from table_shapes import Case, cases, generated, graph_for

import wmp_torch as wmp

PEERS = ("logistic regression", "gradient boosting", "boosting with neighbours' means", "ours without x")
# A peer's probability of 0 would give it an infinite log-loss.
FLOOR = 1e-4


def ours(case: Case, x: pd.DataFrame | None) -> np.ndarray:
    labels = np.where(case.labelled, case.y, -1)
    return wmp.classify(case.edges, labels, x=x, num_classes=int(case.y.max()) + 1).proba.numpy()


def peers(case: Case) -> list[np.ndarray]:
    """In the order of `PEERS`."""
    x = case.x.copy()
    for name in x.select_dtypes("datetime"):
        x[name] = (x[name] - pd.Timestamp(0)).dt.days
    numbers = SimpleImputer(add_indicator=True).fit_transform(pd.get_dummies(x).astype(float))
    links = adjacency(case.edges, len(x))
    means = sp.diags(1 / np.maximum(np.ravel(links.sum(1)), 1)) @ (links @ numbers)
    with_means = pd.concat([x, pd.DataFrame(means).add_prefix("mean ")], axis=1)
    models = [
        (make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)), numbers),
        (HistGradientBoostingClassifier(random_state=0), x),
        (HistGradientBoostingClassifier(random_state=0), with_means),
    ]
    found = []
    for model, columns in models:
        model.fit(columns[case.labelled], case.y[case.labelled])
        proba = np.zeros((len(x), case.y.max() + 1))
        proba[:, model.classes_] = model.predict_proba(columns)
        found.append(proba)
    return [*found, ours(case, None)]


def judge(case: Case, proba: np.ndarray) -> list[float]:
    """Accuracy, log-loss and the mean stated probability, on the hidden nodes."""
    y = case.y[~case.labelled]
    proba = proba[~case.labelled]
    loss = -np.log(proba[np.arange(len(y)), y].clip(min=FLOOR)).mean()
    return [100 * np.mean(proba.argmax(1) == y), loss, 100 * proba.max(1).mean()]


def compare(chosen: list[Case], each: bool) -> None:
    scores = []
    for case in chosen:
        scores.append([judge(case, proba) for proba in (ours(case, case.x), *peers(case))])
        if each:
            print(*(f"{accuracy:5.1f}" for accuracy, *_ in scores[-1]), case.name, flush=True)
    table = np.array(scores)
    print("| method | accuracy | log-loss | stated |\n|---|--:|--:|--:|")
    for name, (accuracy, loss, stated) in zip(("ours", *PEERS), table.mean(0), strict=True):
        print(f"| {name} | {accuracy:.1f} | {loss:.3f} | {stated:.1f} |")
    best = table[:, 1:, 0].max(1)
    print(f"| best peer in hindsight | {best.mean():.1f} | {table[:, 1:, 1].min(1).mean():.3f} | |")
    lead = table[:, 0, 0] - best
    print(f"\n{np.sum(lead >= -2)} of {len(lead)} cases are within 2 points or ahead. The worst is {lead.min():+.1f}.")


def coin_flips(draws: int) -> None:
    """How often labels that nothing can predict show `signal`."""
    found: dict[str, list[bool]] = {}
    for seed in range(draws):
        rng = np.random.default_rng(seed)
        nodes = 1500
        y = rng.integers(2, size=nodes)
        labels = np.where(rng.random(nodes) < rng.choice([0.05, 0.2, 0.6]), y, -1)
        hubs = np.stack([np.arange(nodes), rng.integers(rng.choice([5, 30, 200]), size=nodes)])
        groups = graph_for(rng, rng.integers(2, size=nodes), "groups")
        calls = {
            "points with four yes/no columns": (None, {"x": rng.integers(2, size=(nodes, 4))}),
            "a generated table, on tight groups": (groups, {"x": generated(seed).x[:nodes]}),
            "words, on tight groups": (groups, {"x": rng.random((nodes, 300)) < 0.03}),
            "hubs": (hubs, {}),
            "hubs, with direction and types": (hubs, {"directed": True, "edge_type": rng.integers(2, size=nodes)}),
            "hubs, with a category that names them": (hubs, {"x": pd.Series(hubs[1], dtype="category")}),
        }
        for name, (graph, options) in calls.items():
            found.setdefault(name, []).append(wmp.classify(graph, labels, **options).heldout.signal)
    print(f"| coin flips on | `signal` in {draws} draws |\n|---|--:|")
    for name, signals in found.items():
        print(f"| {name} | {sum(signals)} |")


def large(nodes: int) -> None:
    """Four classes, ten arcs for each node, 128 dense features and 2% of the labels. The peak counts the input too."""
    for size in (2000, nodes):
        edges, y = wmp.BlockModel.planted(size, 4, 10, 0.4).sample(seed=0)
        x = torch.randn(size, 128, generator=torch.Generator().manual_seed(0))
        x[torch.arange(size), y] += 1.5
        labelled = torch.arange(size) % 50 == 0
        start = time.perf_counter()
        pred = wmp.classify(edges, y, labelled, x=x).pred
        seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{nodes:,} nodes: {seconds:.2f} s, {peak:.2f} GB, {(pred == y)[~labelled].float().mean():.1%} right")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tables", type=int, default=120, help="how many to generate")
    parser.add_argument("--aside", action="store_true")
    parser.add_argument("--each", action="store_true", help="print each case's accuracies, ours first")
    parser.add_argument("--coin-flips", type=int, metavar="DRAWS")
    parser.add_argument("--large", type=int, metavar="NODES")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.coin_flips:
        coin_flips(args.coin_flips)
    elif args.large:
        large(args.large)
    else:
        compare(cases(args.tables, args.aside), args.each)


if __name__ == "__main__":
    main()

"""The paper's table for the political blogs, beside ours.

python benchmarks/paper_blogs.py PATH/polblogs.npz

The file holds `edges` [2, m] and `y` [n] for the largest component (1,222 nodes) of Adamic and Glance's graph.
"""

import argparse
from functools import partial

import numpy as np

import wmp_torch as wmp
from wmp_torch import paper


def classify(graph, labels):
    return 2 * wmp.classify(graph, labels).pred - 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--draws", type=int, default=400)
    parser.add_argument("--paper-only", action="store_true", help="leave out classify")
    args = parser.parse_args()
    data = np.load(args.path)
    blogs = data["edges"], data["y"]
    methods = {f"AMP {depth}": partial(paper.amp, depth=depth) for depth in (2, 3, 4)} | {"spectral": paper.spectral}
    if not args.paper_only:
        methods["classify"] = classify
    print(f"median error in percent over {args.draws} draws: ours (the paper's)")
    gaps = []
    for delta, published in paper.PUBLISHED_ERRORS.items():
        errors = paper.experiment(*blogs, methods, delta, args.draws)
        ours = {name: float(values.quantile(0.5)) for name, values in errors.items()}
        gaps += [abs(ours[name] - published[name]) for name in ours if name.startswith("AMP")]
        print(f"δ = {delta:<6}", *(f"{name} {ours[name]:.2f} ({published.get(name, '-')})" for name in ours), sep="   ")
        answered = paper.experiment(*blogs, {"spectral": paper.spectral}, delta, args.draws, answered_only=True)
        print(f"{'':13}spectral, on the nodes that it answers: {answered['spectral'].quantile(0.5):.2f}")
    print(f"largest gap of the nine AMP figures: {max(gaps):.2f} points")

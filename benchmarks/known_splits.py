"""`classify` with no options where others have published figures: the paper's blogs, and public splits.

python benchmarks/known_splits.py FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
from labelled_graphs import load_all

import wmp_torch as wmp

BLOG_SHARE, BLOG_DRAWS = 0.025, 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="+", help="folders or .npz files")
    for data in load_all(parser.parse_args().sources, Path("data")):
        if data.name == "polblogs":
            draws = (data.draw(BLOG_SHARE, seed) for seed in range(BLOG_DRAWS))
            errors = [(wmp.classify(data.matrix, one).pred.numpy() != data.y)[one < 0].mean() for one in draws]
            print(f"polblogs, {BLOG_SHARE:.1%} shown: median error {np.median(errors):.2%} in {BLOG_DRAWS} draws")
        if data.masks:
            right = wmp.classify(data.matrix, data.y, data.masks["train"]).pred.numpy() == data.y
            print(f"{data.name}, public split, training labels alone: {right[data.masks['test']].mean():.1%} right")


if __name__ == "__main__":
    main()

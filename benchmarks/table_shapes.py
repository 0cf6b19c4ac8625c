"""Seeded tables of features on graphs: generated ones, and those that scikit-learn ships."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn import datasets

CLASSES = (2, 2, 2, 2, 3, 3, 4, 5, 7, 10, 20, 50)
BUNDLED = ("iris", "wine", "breast_cancer", "digits", "diabetes")


class Case(NamedTuple):
    name: str
    x: pd.DataFrame
    y: np.ndarray
    edges: np.ndarray
    labelled: np.ndarray


# Each rule gives class scores [n, k] from normal traits [n, d], and may change the traits.


def linear(rng: Generator, traits: np.ndarray, k: int) -> np.ndarray:
    return traits @ rng.normal(size=(traits.shape[1], k))


def clusters(rng: Generator, traits: np.ndarray, k: int) -> np.ndarray:
    centres = rng.normal(size=(k * rng.integers(1, 3), traits.shape[1])) * 3 / traits.shape[1] ** 0.5
    cluster = rng.integers(len(centres), size=len(traits))
    traits += centres[cluster]
    return np.eye(k)[cluster % k] * k**0.5


def thresholds(rng: Generator, traits: np.ndarray, k: int) -> np.ndarray:
    depth = max(3, int(np.log2(k)) + 2)
    leaf = np.zeros(len(traits), np.int64)
    for _ in range(depth):
        column = rng.integers(traits.shape[1], size=2**depth)
        cut = rng.normal(scale=0.4, size=2**depth)
        leaf = 2 * leaf + (traits[np.arange(len(traits)), column[leaf]] > cut[leaf])
    return np.eye(k)[rng.permutation(2**depth)[leaf] % k] * k**0.5


def products(rng: Generator, traits: np.ndarray, k: int) -> np.ndarray:
    left, right = rng.integers(traits.shape[1], size=(2, 4))
    return np.c_[traits[:, left] * traits[:, right], traits[:, 0]] @ rng.normal(size=(5, k))


def ordered(rng: Generator, traits: np.ndarray, k: int) -> np.ndarray:
    amount = traits[:, :3] @ rng.normal(size=3) + rng.normal(scale=0.2, size=len(traits))
    return np.eye(k)[amount.argsort().argsort() * k // len(amount)] * k**0.5


RULES: tuple[Callable[..., np.ndarray], ...] = (linear, clusters, thresholds, products, ordered)


def as_recorded(rng: Generator, trait: np.ndarray, y: np.ndarray) -> pd.Series:
    """One column, in the form in which a table might hold that trait."""
    form = rng.choice(["number", "amount", "count", "flag", "category", "date"], p=[0.4, 0.2, 0.1, 0.1, 0.15, 0.05])
    if form == "category":
        levels = rng.choice([3, 8, 30, 100])
        column = pd.Series(rng.permutation(levels)[trait.argsort().argsort() * levels // len(y)], dtype="category")
    elif form == "date":
        column = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(300 * trait, unit="D"))
    elif form == "flag":
        return pd.Series(trait > rng.normal(scale=0.7))
    elif form == "count":
        column = pd.Series(np.floor(np.exp(trait + 1)))
    else:
        values = np.exp(rng.uniform(0.5, 3) * trait) if form == "amount" else trait + rng.normal(scale=5)
        is_outlier = rng.random(len(y)) < rng.choice([0, 0, 0, 0.003])
        column = pd.Series(np.where(is_outlier, 1e6, values) * 10 ** rng.uniform(-3, 4))
    gaps = rng.choice([0, 0.05, 0.3], p=[0.7, 0.2, 0.1])
    by_class = rng.uniform(0, 2, y.max() + 1) if rng.random() < 0.3 else np.ones(y.max() + 1)
    return column.mask(rng.random(len(y)) < gaps * by_class[y])


def graph_for(rng: Generator, y: np.ndarray, kind: str) -> np.ndarray:
    """Edges are random, or join equal classes, or a class to the next, or lie in tight groups."""
    count = int(len(y) * rng.choice([3, 6, 20]) / 2)
    source = rng.integers(len(y), size=count)
    target = rng.integers(len(y), size=count)
    if kind == "groups":
        group = (y + rng.normal(scale=rng.choice([0.5, 100]), size=len(y))).argsort().argsort() // 20
        wanted = group[source]
        on_purpose = 0.9
    else:
        group = y
        wanted = (y[source] + (kind == "unlike")) % (y.max() + 1)
        on_purpose = {"useless": 0, "weak": 0.25, "good": 0.6, "unlike": 0.5}[kind]
    sizes = np.bincount(group)
    members = group.argsort(kind="stable")
    chosen = members[(sizes.cumsum() - sizes)[wanted] + (rng.random(count) * sizes[wanted]).astype(int)]
    return np.stack([source, np.where(rng.random(count) < on_purpose, chosen, target)])


def generated(seed: int) -> Case:
    rng = np.random.default_rng([seed, 23])
    nodes = int(rng.choice([2500, 4000]))
    k = int(rng.choice(CLASSES))
    rule = RULES[seed % len(RULES)]
    traits = rng.normal(size=(nodes, rng.choice([4, 8, 20])))
    scores = rule(rng, traits, k)
    scores /= scores.std()
    is_imbalanced = rng.random() < 0.35
    scores += rng.normal(size=k) * is_imbalanced + rng.gumbel(scale=rng.choice([0.02, 0.25, 0.6]), size=scores.shape)
    y = np.unique(scores.argmax(1), return_inverse=True)[1]

    traits = np.c_[traits, rng.normal(size=(nodes, rng.choice([0, 5, 30])))]
    is_clean = rng.random() < 0.25
    columns = [pd.Series(trait) if is_clean else as_recorded(rng, trait, y) for trait in traits.T]
    x = pd.concat(columns, axis=1)
    beside = rng.choice(["nothing", "words", "embedding"], p=[0.8, 0.1, 0.1])
    if beside != "nothing":
        leaning = rng.normal(size=(y.max() + 1, 150))[y] * rng.choice([0, 0.1, 0.25]) + rng.normal(size=(nodes, 150))
        x = pd.concat([x, pd.DataFrame(leaning > 1.7 if beside == "words" else leaning)], axis=1)
    x.columns = [f"c{number}" for number in range(x.shape[1])]

    kind = rng.choice(["useless", "useless", "weak", "good", "unlike", "groups"])
    count = max(int(rng.choice([100, 300, 1000])), 20 * k)
    name = f"{seed}: {rule.__name__}, {y.max() + 1} classes, {x.shape[1]} columns, {count} labels, {kind} graph"
    return Case(name, x, y, graph_for(rng, y, kind), rng.permutation(nodes) < count)


def bundled() -> Iterator[Case]:
    for number, table in enumerate(BUNDLED):
        x, y = getattr(datasets, f"load_{table}")(return_X_y=True, as_frame=True)
        y = (pd.qcut(y, 3, labels=False) if table == "diabetes" else y).to_numpy(np.int64)
        for kind in ("useless", "weak", "good"):
            rng = np.random.default_rng([number, len(kind), ord(kind[0])])
            yield Case(f"{table}, {kind} graph", x, y, graph_for(rng, y, kind), rng.permutation(len(y)) < 0.3 * len(y))


def cases(count: int, aside: bool) -> list[Case]:
    """Every third is kept `aside`."""
    every = [*map(generated, range(count)), *bundled()]
    return [case for number, case in enumerate(every) if ((number + number // 3) % 3 == 2) == aside]

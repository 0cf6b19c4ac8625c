"""A result as a data frame, under the user's ids and class names."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from wmp_torch.fit.problem import Labelled
from wmp_torch.inputs.names import PROBABILITY_PREFIX, SOURCES
from wmp_torch.result import Result
from wmp_torch.result.multilabel import MultilabelResult
from wmp_torch.result.ranking import Ranking
from wmp_torch.result.rankings import Rankings


def predictions(
    nodes: pd.Index, classes: pd.Index, result: Result, every_class: bool, coverage: float | None = None
) -> pd.DataFrame:
    pred, proba, given, reached = (
        part.cpu().numpy() for part in (result.pred, result.proba, result.given, result.reached)
    )
    answered = given | reached
    columns = {
        "node": nodes,
        "label": _named(classes, np.where(answered, pred, -1)),
        "probability": np.where(answered, proba[np.arange(len(pred)), pred], np.nan),
        "source": pd.Categorical.from_codes(np.select([given, reached], [0, 1], 2), SOURCES),
    }
    if every_class:
        columns |= {f"{PROBABILITY_PREFIX}{name}": proba[:, j] for j, name in enumerate(classes)}
    if coverage is not None:
        sets = result.sets(coverage).cpu().numpy()
        columns |= {"set": _sets_in_words(sets, classes), "set_size": sets.sum(1)}
    return pd.DataFrame(columns)


def target_predictions(nodes: pd.Index, result: MultilabelResult) -> pd.DataFrame:
    pred, proba, given, reached = (
        part.cpu().numpy() for part in (result.pred, result.proba, result.given, result.reached)
    )
    targets = pd.Index(result.targets, tupleize_cols=False)
    is_given = given.all(1)
    answered = is_given | reached
    columns = {
        "node": nodes,
        "labels": _sets_in_words(pred & (given | reached[:, None]), targets),
        "likeliest": _named(targets, np.where(answered & proba.any(1), proba.argmax(1), -1)),
        "source": pd.Categorical.from_codes(np.select([is_given, reached], [0, 1], 2), SOURCES),
    }
    by_target = pd.DataFrame(proba, columns=[f"{PROBABILITY_PREFIX}{name}" for name in targets])
    return pd.concat([pd.DataFrame(columns), by_target], axis=1)


def _sets_in_words(sets: np.ndarray, classes: pd.Index) -> Any:
    """Each distinct set is spelt out once."""
    packed = np.packbits(sets, axis=1)
    _, firsts, places = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    names = np.array([str(name) for name in classes], object)
    return pd.array([" | ".join(names[sets[row]]) for row in firsts], "string").take(places)


def audit_table(labelled: Labelled, proba: np.ndarray, ids: pd.Index | None, classes: list[Any] | None) -> pd.DataFrame:
    """From each label's `proba` [labels, k], which is NaN where the others could not judge it."""
    own = proba[np.arange(len(proba)), labelled.labels]
    order = np.argsort(own, kind="stable")
    names = pd.Index(classes or range(proba.shape[1]), tupleize_cols=False)
    likeliest = np.where(np.isnan(own), -1, proba.argmax(1))
    columns = {
        "node": labelled.nodes[order] if ids is None else ids[labelled.nodes[order]],
        "label": _named(names, labelled.labels[order]),
        "probability": own[order],
        "likeliest": _named(names, likeliest[order]),
    }
    return pd.DataFrame(columns)


def _named(classes: pd.Index, numbers: np.ndarray) -> Any:
    """−1 is missing."""
    return classes.to_series().convert_dtypes().array.take(numbers, allow_fill=True)


def ranked_list(nodes: pd.Index, ranking: Ranking) -> pd.DataFrame:
    order = ranking.order.cpu().numpy()
    columns = {"rank": np.arange(1, len(order) + 1), "node": nodes[order], "score": ranking.score.cpu().numpy()[order]}
    if ranking.proba is not None:
        columns["probability"] = ranking.proba.cpu().numpy()[order]
    return pd.DataFrame(columns)


def first_of_lists(nodes: pd.Index, rankings: Rankings, top: int) -> pd.DataFrame:
    """The `top` of each set's list, end to end."""
    orders = [ranking.order[:top] for ranking in rankings.values()]
    scores = [ranking.score[order] for ranking, order in zip(rankings.values(), orders, strict=True)]
    lengths = [len(order) for order in orders]
    by_set = rankings.heldout.take(np.repeat(np.arange(len(orders)), lengths)).reset_index(drop=True)
    columns = {
        "set": by_set["set"],
        "rank": np.concatenate([np.arange(1, length + 1) for length in lengths]),
        "node": nodes[torch.cat(orders).cpu().numpy()],
        "score": torch.cat(scores).cpu().numpy(),
    }
    return pd.DataFrame(columns | {name: by_set[name] for name in ("auc", "signal")})


def with_predictions(result: Result, index: pd.Index | None, classes: Sequence[Any] | None) -> Result:
    """With a table under the labels' `index`. Where `classes` have names, the methods go by ids and names too."""
    index = pd.RangeIndex(len(result.pred)) if index is None else index
    nodes = index.to_flat_index()
    names = pd.RangeIndex(result.proba.shape[1]) if classes is None else pd.Index(classes, tupleize_cols=False)
    table = _under(index, predictions(nodes, names, result, every_class=len(names) == 2))
    if classes is None:
        return replace(result, table=table)
    return replace(result, table=table, ids=nodes, classes=names.tolist())


def with_targets(result: MultilabelResult, index: pd.Index) -> MultilabelResult:
    return replace(result, table=_under(index, target_predictions(index.to_flat_index(), result)))


def with_list(ranking: Ranking, index: pd.Index) -> Ranking:
    table = ranked_list(index.to_flat_index(), ranking)
    return replace(ranking, table=_under(index[ranking.order.cpu().numpy()], table))


def _under(index: pd.Index, table: pd.DataFrame) -> pd.DataFrame:
    # pandas refuses to group or merge by a name that both the index and a column have.
    names = [None if name in table.columns else name for name in index.names]
    return table.set_axis(index.set_names(names))

"""Ranking, for a user's own ids. torch is imported late, so faults show at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from wmp_torch.inputs.unknown import listed
from wmp_torch.tables.job_graph import graph_of
from wmp_torch.tables.options import Options, count_of_reasons
from wmp_torch.tables.ranked import read_ranked, with_verdicts
from wmp_torch.tables.sets import read_sets

if TYPE_CHECKING:
    from wmp_torch.result.ranking import Ranking
    from wmp_torch.result.rankings import Rankings


def rank_table(
    edges: Any,
    known: Any = None,
    *,
    negatives: Any = None,
    features: Any = None,
    positive: Sequence[Any] | str | bool = False,
    known_weights: str | int | None = None,
    share: float | None = None,
    reasons: int = 100,
    device: Any = None,
    backend: str = "auto",
    seed: int = 0,
    progress: Callable[[str], None] | None = None,
    **reading: Any,
) -> Ranking:
    """Rank the nodes of a graph that have ids of their own by their likeness to some known positives.

    Args:
        known: a list of ids; or a path or table of ids, which may say yes or no of each; or a list of `Path`s or
            tables, in which a later one overrules an earlier.
        negatives: the same, of nodes that were cleared. They overrule `known`.
        positive: the values that mark a positive, if they are no words like yes; or True if every row is one.
        known_weights: a column of `known` that says how much each positive counts.
        reasons: how many of the first nodes are explained.
        share, device, backend, seed: as for `rank`.
        edges, features, progress, reading: as for `classify_table`.

    Returns:
        The result of `rank`. Its `table` is sorted by rank, with the columns rank, node, score, probability (if `share`
        is given), reasons, and a `label` for the reviewer's yes, no or unsure. Its last rows, which have no rank,
        carry the earlier verdicts forward.
    """
    options = Options(**reading)
    say = progress or (lambda line: None)
    say("reading")
    marks = positive if isinstance(positive, bool) else [str(value) for value in listed(positive)]
    job = read_ranked(edges, known, negatives, marks, options, features, known_weights)
    say(f"ranking {len(job.nodes):,} nodes")
    from wmp_torch.api import rank
    from wmp_torch.result.reasons import MOST_NAMED, in_words
    from wmp_torch.result.table import ranked_list

    evidence: dict[str, Any] = {"negatives": job.labels == 0, "weights": job.known_weights, "share": share, "x": job.x}
    ranking = rank(graph_of(job, options), job.labels == 1, device=device, backend=backend, seed=seed, **evidence)
    ranking = replace(ranking.first_rows(len(job.nodes)), ids=job.nodes, notes=tuple(job.notes))
    table = ranked_list(job.nodes, ranking)
    explanations = ranking.explain_rows(ranking.order[: count_of_reasons(reasons)].cpu().numpy(), MOST_NAMED)
    table["reasons"] = pd.Series([in_words(one) for one in explanations], dtype="string")
    return replace(ranking, table=with_verdicts(table, ranking.order.cpu().numpy(), job, marks))


def rank_sets_table(
    edges: Any,
    sets: Any,
    *,
    top: int = 100,
    features: Any = None,
    device: Any = None,
    backend: str = "auto",
    seed: int = 0,
    progress: Callable[[str], None] | None = None,
    **reading: Any,
) -> Rankings:
    """`rank_sets` for a graph whose nodes have ids of their own.

    Args:
        sets: the path of a GMT file, or a dict from each set's name to its ids. Ids that the graph lacks are left out.
        top: how many of each list's first nodes go in the table.
        edges, features, device, backend, seed, progress, reading: as for `rank_table`.

    Returns:
        The result of `rank_sets`. Its `table` has the columns set, rank, node and score, and the set's auc and signal.
    """
    if top < 1:
        raise ValueError(f"top is a number of nodes to list for each set, from 1 up, got {top}")
    options = Options(**reading)
    say = progress or (lambda line: None)
    say("reading")
    job, members = read_sets(edges, sets, options, features)
    say(f"ranking {len(job.nodes):,} nodes for {len(members):,} sets")
    from wmp_torch.api import rank_sets
    from wmp_torch.result.table import first_of_lists

    rankings = rank_sets(graph_of(job, options), members, x=job.x, device=device, backend=backend, seed=seed)
    for name, ranking in rankings.items():
        rankings[name] = replace(ranking.first_rows(len(job.nodes)), ids=job.nodes)
    rankings.notes = (*job.notes, *rankings.notes)
    rankings.table = first_of_lists(job.nodes, rankings, top)
    return rankings

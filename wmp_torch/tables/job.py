"""The main jobs, for a user's own ids and class names. torch is imported late, so faults show at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from wmp_torch.fit.conformal import check_coverage
from wmp_torch.inputs.unknown import listed
from wmp_torch.tables.named import NamedInput, read_for_fit, read_named
from wmp_torch.tables.options import Options
from wmp_torch.tables.ranked import read_ranked, with_verdicts

if TYPE_CHECKING:
    from wmp_torch.graph import Graph
    from wmp_torch.result import Result
    from wmp_torch.result.ranking import Ranking
    from wmp_torch.reuse import Fit


def classify_table(
    edges: Any,
    labels: Any = None,
    *,
    guesses: Any = None,
    validation: Any = None,
    features: Any = None,
    class_shares: Mapping[Any, float] | None = None,
    probabilities: bool = False,
    coverage: float | None = None,
    novelty: bool = False,
    reasons: int = 0,
    depth: int | None = None,
    delta: float | None = None,
    device: Any = None,
    backend: str = "auto",
    seed: int = 0,
    progress: Callable[[str], None] | None = None,
    **reading: Any,
) -> Result:
    """Classify a graph whose nodes and classes have names of their own.

    Where a table can be read in two ways, a ValueError says which option settles it, in the `wmp` command's spelling:
    `--label-column` is `label_column` here.

    Args:
        edges: a path, a data frame, a list of pairs, a square matrix, or a graph of networkx or igraph. In a list of
            paths or frames, each is a type of edge.
        labels: a path, data frame, Series or dict of trusted labels; or a list of them, in which a later one overrules
            an earlier. Left out, they are a node attribute of the graph.
        guesses: a table of noisy labels, or of probabilities with one column for each class.
        validation: a table of labels that choose and calibrate, and are never propagated.
        features: a table of node attributes.
        class_shares: each class's share of all nodes, by name, for labels that were not drawn at random.
        probabilities: add a column `p_<class>` for each class. With two classes they are always there.
        coverage: add the columns `set` and `set_size`, from `result.sets(coverage)`.
        novelty: add that column, from `result.novelty`.
        reasons: add a column that explains so many nodes: the likeliest of a rare class, or else the surest.
        depth, delta, device, backend, seed: as for `classify`.
        progress: called with a line of text as each stage begins.
        reading: the fields of `wmp_torch.tables.options.Options`, such as `source` and `label_column`.

    Returns:
        The result of `classify`. Its `table` is a data frame with the columns node, label, probability and source,
        whose row i is node i; `classes[j]` names column j of `proba`.
    """
    if class_shares is not None and not hasattr(class_shares, "items"):
        raise TypeError("class_shares must map each class's name to its share")
    wanted = _Wanted(probabilities, coverage, novelty, _count(reasons))
    options = Options(**reading)
    say = progress or (lambda line: None)
    say("reading")
    job = read_named(
        edges, labels, guesses, None if class_shares is None else dict(class_shares), options, validation, features
    )
    say(f"classifying {len(job.nodes):,} nodes")
    from wmp_torch.api import classify

    evidence = {name: getattr(job, name) for name in ("x", "val_mask", "guesses", "class_shares")}
    settings: dict[str, Any] = {"depth": depth, "delta": delta, "device": device, "backend": backend, "seed": seed}
    result = classify(_graph(job, options), job.labels, num_classes=len(job.classes), **evidence, **settings)
    return _with_table(result, job, wanted)


def apply_table(
    fit: Fit,
    edges: Any,
    labels: Any = None,
    *,
    guesses: Any = None,
    features: Any = None,
    probabilities: bool = False,
    coverage: float | None = None,
    novelty: bool = False,
    reasons: int = 0,
    device: Any = None,
    backend: str = "auto",
    progress: Callable[[str], None] | None = None,
    **reading: Any,
) -> Result:
    """`fit.apply` for a graph whose nodes have ids of their own. The arguments are those of `classify_table`.

    `labels` are optional. The fit says whether the graph is directed, and which columns hold categories.
    """
    wanted = _Wanted(probabilities, coverage, novelty, _count(reasons))
    options = Options(**reading)
    if options.directed and not fit.schema.types.directed:
        raise ValueError("the fit was made without --directed: leave it out, or fit again with it")
    options = replace(options, directed=fit.schema.types.directed)
    say = progress or (lambda line: None)
    say("reading")
    job = read_for_fit(fit.schema, edges, labels, guesses, options, features)
    say(f"labelling {len(job.nodes):,} nodes")
    by_number = replace(fit, schema=fit.schema._replace(classes=None))
    graph = _graph(job, options)
    result = by_number.apply(graph, job.labels, x=job.x, guesses=job.guesses, device=device, backend=backend)
    return _with_table(replace(result, applied=fit), job, wanted)


@dataclass(frozen=True)
class _Wanted:
    """The further columns of the predictions."""

    probabilities: bool
    coverage: float | None
    novelty: bool
    reasons: int

    def __post_init__(self) -> None:
        if self.coverage is not None:
            check_coverage(self.coverage)


def _with_table(result: Result, job: NamedInput, wanted: _Wanted) -> Result:
    from wmp_torch.result.reasons import MOST_NAMED, in_words
    from wmp_torch.result.shortlist import shortlist
    from wmp_torch.result.summary import describe_sets
    from wmp_torch.result.table import predictions

    result = result.first_rows(len(job.nodes))
    notes = [*job.notes, *result.notes]
    if result.given.all():
        notes.append("every node already has a label, so there is nothing to predict; see the held-out scores")
    table = predictions(job.nodes, job.classes, result, wanted.probabilities or len(job.classes) == 2, wanted.coverage)
    if wanted.coverage is not None:
        notes += describe_sets(table["set_size"][table["source"] != "given"].to_numpy(), wanted.coverage)
    result = replace(result, table=table, ids=job.nodes, classes=job.classes.tolist(), notes=tuple(notes))
    if wanted.novelty:
        table["novelty"] = result.novelty.cpu().numpy()
    if wanted.reasons:
        rare, rows = shortlist(result, wanted.reasons)
        explanations = result.explain_rows(rows, MOST_NAMED, rare)
        table["reasons"] = pd.Series([in_words(one) for one in explanations], rows, "string")
    return result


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
    ranking = rank(_graph(job, options), job.labels == 1, device=device, backend=backend, seed=seed, **evidence)
    ranking = replace(ranking.first_rows(len(job.nodes)), ids=job.nodes, notes=tuple(job.notes))
    table = ranked_list(job.nodes, ranking)
    explanations = ranking.explain_rows(ranking.order[: _count(reasons)].cpu().numpy(), MOST_NAMED)
    table["reasons"] = pd.Series([in_words(one) for one in explanations], dtype="string")
    return replace(ranking, table=with_verdicts(table, ranking.order.cpu().numpy(), job, marks))


def _count(reasons: int) -> int:
    if reasons < 0:
        raise ValueError(f"reasons is a number of nodes to explain, from 0 up, got {reasons}")
    return reasons


def _graph(job: NamedInput, options: Options) -> Graph:
    """It takes the place of the job's edges, which are gigabytes on a large file, and is checked against the labels."""
    from wmp_torch.graph import Graph
    from wmp_torch.graph.edge_types import TypeNames
    from wmp_torch.result.summary import suspicion

    graph = Graph(
        job.edge_index,
        job.num_nodes,
        job.weights,
        directed=options.directed,
        edge_type=job.edge_type,
        node_type=job.node_type,
    )
    ids = {place: nodes.text for place, nodes in enumerate(job.kinds.values()) if place}
    graph.type_names = TypeNames(dict(enumerate(job.kinds)), job.edge_names, job.edge_titles, ids)
    del job.edge_index, job.weights, job.edge_type
    pa.default_memory_pool().release_unused()
    if job.labels is not None and job.guesses is None:
        component = graph.components[0].numpy()[: len(job.nodes)]
        unknown = job.labels[: len(job.nodes)] < 0
        linked = np.isin(component[unknown], component[~unknown], kind="table").sum()
        job.notes += suspicion(int(linked), int(unknown.sum()))
    return graph

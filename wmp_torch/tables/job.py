"""Classifying, for a user's own ids and class names. torch is imported late, so faults show at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, overload

import pandas as pd

from wmp_torch.fit.conformal import check_coverage
from wmp_torch.tables.job_graph import graph_of
from wmp_torch.tables.named import NamedInput, read_for_fit, read_named
from wmp_torch.tables.options import MultilabelOptions, Options, count_of_reasons, refuse
from wmp_torch.tables.targets import read_targets

if TYPE_CHECKING:
    from wmp_torch.result import Result
    from wmp_torch.result.multilabel import MultilabelResult
    from wmp_torch.reuse import Fit


@overload
def classify_table(edges: Any, labels: Any = None, *, multilabel: Literal[False] = False, **options: Any) -> Result: ...
@overload
def classify_table(
    edges: Any, labels: Any = None, *, multilabel: Literal[True], **options: Any
) -> MultilabelResult: ...
def classify_table(
    edges: Any,
    labels: Any = None,
    *,
    multilabel: bool = False,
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
) -> Result | MultilabelResult:
    """Classify a graph whose nodes and classes have names of their own.

    Where a table can be read in two ways, a ValueError says which option settles it, in the `wmp` command's spelling:
    `--label-column` is `label_column` here.

    Args:
        edges: a path, a data frame, a list of pairs, a square matrix, or a graph of networkx or igraph. In a list of
            paths or frames, each is a type of edge.
        labels: a path, data frame, Series or dict of trusted labels; or a list of them, in which a later one overrules
            an earlier. Left out, they are a node attribute of the graph.
        multilabel: whether a node may have several labels: in rows of their own, as a list in one cell (see the keyword
            `label_separator`), or as a column of 0 and 1 for each. The result is then a `MultilabelResult`.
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
    wanted = _Wanted(probabilities, coverage, novelty, count_of_reasons(reasons))
    settings: dict[str, Any] = {"depth": depth, "delta": delta, "device": device, "backend": backend, "seed": seed}
    say = progress or (lambda line: None)
    if multilabel:
        of_classes = {"guesses": guesses, "class_shares": class_shares, "delta": delta, "coverage": coverage}
        refuse(of_classes | {"novelty": novelty, "reasons": reasons}, "--multilabel")
        return _classify_targets(edges, labels, validation, features, MultilabelOptions(**reading), settings, say)
    if reading.pop("label_separator", None) is not None:
        raise ValueError("--label-separator is for several labels a node: pass --multilabel too")
    options = Options(**reading)
    say("reading")
    job = read_named(
        edges, labels, guesses, None if class_shares is None else dict(class_shares), options, validation, features
    )
    say(f"classifying {len(job.nodes):,} nodes")
    from wmp_torch.api import classify

    evidence = {name: getattr(job, name) for name in ("x", "val_mask", "guesses", "class_shares")}
    result = classify(graph_of(job, options), job.labels, num_classes=len(job.classes), **evidence, **settings)
    return _with_table(result, job, wanted)


def _classify_targets(
    edges: Any, labels: Any, validation: Any, features: Any, options: MultilabelOptions, settings: dict[str, Any],
    say: Callable[[str], None],
) -> MultilabelResult:  # fmt: skip
    say("reading")
    job, targets = read_targets(edges, labels, options, validation, features)
    say(f"classifying {len(job.nodes):,} nodes")
    from wmp_torch.api import classify

    frame = pd.DataFrame(targets, columns=job.classes, copy=False)
    result = classify(graph_of(job, options), frame, multilabel=True, x=job.x, val_mask=job.val_mask, **settings)
    result = replace(result.first_rows(len(job.nodes)), ids=job.nodes, notes=(*job.notes, *result.notes))
    return replace(result, table=result.table.iloc[: len(job.nodes)].assign(node=job.nodes))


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
    wanted = _Wanted(probabilities, coverage, novelty, count_of_reasons(reasons))
    options = Options(**reading)
    if options.directed and not fit.schema.types.directed:
        raise ValueError("the fit was made without --directed: leave it out, or fit again with it")
    options = replace(options, directed=fit.schema.types.directed)
    say = progress or (lambda line: None)
    say("reading")
    job = read_for_fit(fit.schema, edges, labels, guesses, options, features)
    say(f"labelling {len(job.nodes):,} nodes")
    by_number = replace(fit, schema=fit.schema._replace(classes=None))
    graph = graph_of(job, options)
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

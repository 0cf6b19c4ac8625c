"""`classify` for a user's own ids and class names."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from wmp_torch.tables.named import Options, read_named

if TYPE_CHECKING:
    import torch

    from wmp_torch.result import Result


def classify_table(
    edges: Any,
    labels: Any = None,
    *,
    guesses: Any = None,
    source: str | int | None = None,
    target: str | int | None = None,
    weight: str | int | bool | None = None,
    id_attribute: str | None = None,
    id_column: str | int | None = None,
    label_column: str | int | None = None,
    guess_column: str | int | None = None,
    unknown: Sequence[Any] | str | None = None,
    edge_header: bool | None = None,
    label_header: bool | None = None,
    encoding: str = "utf-8",
    exact: bool = False,
    class_shares: Mapping[Any, float] | None = None,
    probabilities: bool = False,
    depth: int | None = None,
    delta: float | None = None,
    device: torch.device | str | None = None,
    seed: int = 0,
    progress: Callable[[str], None] | None = None,
) -> Result:
    """Classify a graph whose nodes and classes have names of their own.

    Columns are given by name, or by number from 1. Where a table can be read in two ways, a ValueError says which
    option settles it, in the `wmp` command's spelling: `--label-column` is `label_column` here.

    Args:
        edges: a path (CSV, TSV, spaced text, Parquet, GML, GraphML, Pajek, Matrix Market), a data frame, a list of
            pairs or a networkx graph.
        labels: a path, data frame, Series or dict of trusted labels. Left out, they are a node attribute of the graph.
        guesses: a table of noisy labels, or of probabilities with one column for each class.
        source, target, weight: columns of `edges`. `weight=False` ignores weights.
        id_attribute: the node attribute that names the nodes of a graph file.
        id_column, label_column, guess_column: columns of `labels` and `guesses`; `label_column` may be an attribute.
        unknown: the values that mean "no label", beside an empty cell.
        edge_header, label_header: whether a text table's first row holds column names.
        encoding: of text files.
        exact: accept values that look like slips: the classes "red" and "Red", or an id like 1.23E+18.
        class_shares: each class's share of all nodes, by name, for labels that were not drawn at random.
        probabilities: add a column `p_<class>` for each class. With two classes they are always there.
        depth, delta, device, seed: as for `classify`.
        progress: called with a line of text as each stage begins.

    Returns:
        The result of `classify`. Its `table` is a data frame with the columns node, label, probability and source,
        whose row i is node i; `classes[j]` names column j of `proba`.
    """
    if unknown is not None:
        unknown = [str(value) for value in ([unknown] if np.isscalar(unknown) else unknown)]
    if class_shares is not None and not hasattr(class_shares, "items"):
        raise TypeError("class_shares must map each class's name to its share")
    say = progress or (lambda line: None)
    options = Options(
        source=source,
        target=target,
        weight=weight,
        id_attribute=id_attribute,
        id_column=id_column,
        label_column=label_column,
        guess_column=guess_column,
        unknown=unknown,
        edge_header=edge_header,
        label_header=label_header,
        encoding=encoding,
        exact=exact,
    )
    say("reading")
    problem = read_named(edges, labels, guesses, None if class_shares is None else dict(class_shares), options)
    say(f"classifying {len(problem.nodes):,} nodes")
    # Imported late, so that a fault in a file is reported without waiting for torch.
    from wmp_torch.api import classify
    from wmp_torch.graph import Graph
    from wmp_torch.result.table import predictions

    graph = Graph(problem.edge_index, len(problem.nodes), problem.weights)
    del problem.edge_index, problem.weights  # gigabytes, on a large file
    pa.default_memory_pool().release_unused()
    result = classify(
        graph,
        problem.labels,
        guesses=problem.guesses,
        num_classes=len(problem.classes),
        class_shares=problem.class_shares,
        depth=depth,
        delta=delta,
        device=device,
        seed=seed,
    )
    notes = [*problem.notes, *result.notes]
    if result.given.all():
        notes.append("every node already has a label, so there is nothing to predict; see the held-out scores")
    table = predictions(problem.nodes, problem.classes, result, probabilities or len(problem.classes) == 2)
    return replace(result, table=table, classes=problem.classes.tolist(), notes=tuple(notes))

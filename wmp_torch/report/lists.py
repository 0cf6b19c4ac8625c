"""The numbers in the report of a ranking, and of any list."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from wmp_torch.fit.problem import Features
from wmp_torch.report.groups import linked_groups
from wmp_torch.result.explain import Explanation
from wmp_torch.result.intervals import Interval
from wmp_torch.result.naming import OF_DATES, Names, cell_text
from wmp_torch.result.ranking import Ranking
from wmp_torch.result.reasons import MOST_NAMED, in_words

LISTED_NODES = 20
_MOST_ATTRIBUTES = 8
Row = dict[str, Any]


class Length(NamedTuple):
    """What to expect of the `top` of a list."""

    top: int
    recall: Interval
    precision: Interval | None


def describe_ranking(ranking: Ranking) -> Row:
    rows = ranking.order[:LISTED_NODES].cpu().numpy()
    values = [f"{ranking.score[row]:.1f}" if ranking.proba is None else f"{ranking.proba[row]:.0%}" for row in rows]
    if ranking.table is not None and "label" in ranking.table:
        verdicts = ranking.table["label"].fillna("")
        values = [value + (verdict and f", {verdict}") for value, verdict in zip(values, verdicts, strict=False)]
    explanations = ranking.explain_rows(rows, MOST_NAMED)
    lengths = []
    if (heldout := ranking.heldout) is not None:
        for top in heldout.lengths:
            precision = None if ranking.proba is None else heldout.precision_interval(top)
            lengths.append(Length(top, heldout.recall_interval(top), precision))
    return {
        "listed": len(ranking.order),
        "positives": len(ranking.positives),
        "negatives": len(ranking.negatives),
        "has_probability": ranking.proba is not None,
        "groups": grouped_list(Names(ranking.graph, ranking.ids), ranking.problem.x, rows, values, explanations),
    } | down_the_list(lengths)


def down_the_list(lengths: list[Length]) -> Row:
    """The headline is the shortest list that finds half of the positives, or else the longest."""
    enough = (length for length in lengths if length.recall.estimate >= 0.5)
    return {"lengths": lengths, "headline": next(enough, lengths[-1] if lengths else None)}


def grouped_list(
    names: Names, x: Features | None, rows: np.ndarray, values: Sequence[str], explanations: Sequence[Explanation]
) -> list[Row]:
    """Nodes that are linked to each other stand together, where the first of them would."""
    described = [
        {
            "place": place + 1,
            "node": names.node(row),
            "value": values[place],
            "reasons": explanations[place].reasons or [in_words(explanations[place])],
            "attributes": [] if x is None else _attributes(x, row),
        }
        for place, row in enumerate(rows.tolist())
    ]
    return [
        {"ties": group.ties, "rows": [described[place] for place in group.places]}
        for group in linked_groups(names, rows)
    ]


def _attributes(x: Features, row: int) -> list[tuple[str, str]]:
    """Of many columns, the first that hold anything."""
    values = x.values.index_select(0, torch.tensor([row], device=x.values.device)).to_dense()[0].cpu().numpy()
    columns = [column for column in range(len(values)) if not x.name(column).endswith(OF_DATES)]
    if len(columns) > _MOST_ATTRIBUTES:
        is_filled = ~np.isnan(values) & ((values != 0) | (x.category_counts > 0))
        columns = [column for column in columns if is_filled[column]][:_MOST_ATTRIBUTES]
    return [(x.name(column), cell_text(x, column, values[column])) for column in columns]

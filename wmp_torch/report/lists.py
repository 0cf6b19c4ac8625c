"""The numbers in the report of a ranking, and of any list."""

import math
from typing import Any

from wmp_torch.result.ranking import Ranking, Recovery
from wmp_torch.result.reasons import in_words

LISTED_NODES = 20
Row = dict[str, Any]


def describe_ranking(ranking: Ranking) -> Row:
    rows = ranking.order[:LISTED_NODES].cpu().numpy()
    nodes, reasons = rows if ranking.ids is None else ranking.ids[rows], ranking.explain_rows(rows, 3)
    values = (f"{ranking.score[row]:.1f}" if ranking.proba is None else f"{ranking.proba[row]:.0%}" for row in rows)
    return {
        "listed": len(ranking.order),
        "positives": len(ranking.positives),
        "negatives": len(ranking.negatives),
        "has_probability": ranking.proba is not None,
        "top": [
            {"node": node, "value": value, "why": in_words(why, False)}
            for node, value, why in zip(nodes, values, reasons, strict=True)
        ],
    } | down_the_list(ranking.heldout)


def down_the_list(recovery: Recovery | None) -> Row:
    """The headline is the shortest list that finds half of the positives, or else the longest."""
    rows: list[Row] = [
        {
            "top": top,
            "recall": recovery.recall(top),
            "error": recovery.recall_error(top),
            "precision": None if math.isnan(recovery.precision(top)) else recovery.precision(top),
        }
        for top in (recovery.lengths if recovery else ())
        if recovery
    ]
    return {
        "lengths": rows,
        "headline": next((row for row in rows if row["recall"] >= 0.5), rows[-1] if rows else None),
    }

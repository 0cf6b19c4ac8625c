"""The numbers in the report of a classification."""

from typing import Any

import numpy as np
import torch

from wmp_torch.engine import neighbour_sum
from wmp_torch.report.charts import calibration_chart, depth_chart
from wmp_torch.report.lists import LISTED_NODES, Row, down_the_list
from wmp_torch.result import Result
from wmp_torch.result.ranking import Recovery
from wmp_torch.result.reasons import in_words
from wmp_torch.result.shortlist import shortlist

MOST_CLASSES = 50


def describe_classes(result: Result) -> Row:
    proba, pred = _array(result.proba), _array(result.pred)
    classes = [str(name) for name in result.classes or range(proba.shape[1])]
    nodes = np.arange(len(pred)) if result.ids is None else result.ids.array
    given, inferred = _array(result.given), _array(result.reached & ~result.given)
    sizes = np.bincount(pred[given | inferred], minlength=len(classes))
    largest = np.sort(np.argsort(-sizes, kind="stable")[:MOST_CLASSES])
    (rare, rows), shared = shortlist(result, LISTED_NODES), _shared_neighbours(result, largest)
    values = [
        f"{classes[pred[row]]} {proba[row].max():.0%}" if rare is None else f"{proba[row, rare]:.0%}" for row in rows
    ]
    reasons = (in_words(one, True) for one in result.explain_rows(rows, 3, rare))
    suggested = _array(result.suggest_rows(LISTED_NODES))
    context: Row = {
        "num_classes": len(classes),
        "given": int(given.sum()),
        "inferred": int(inferred.sum()),
        "unreached": result.record.unreached,
        "depth": result.depth,
        "rare": None if rare is None else classes[rare],
        "top": [
            {"node": nodes[row], "value": value, "why": why}
            for row, value, why in zip(rows, values, reasons, strict=True)
        ],
        "classes": [classes[j] for j in largest],
        "two_kinds": shared is not None,
        "matrix": (_array(result.model.transition)[np.ix_(largest, largest)] if shared is None else shared).tolist(),
        "by_class": _by_class(result, pred[given], pred[inferred], classes, largest),
        "suggested": [
            _choices(nodes[row], proba[row], np.argsort(-proba[row], kind="stable")[:2], classes) for row in suggested
        ],
    } | down_the_list(None if rare is None else _recovery(result, rare))
    if result.heldout is not None:
        labels = _array(result.heldout.labels)
        beliefs = _array(result.heldout.proba)
        context["by_depth"] = depth_chart(result.heldout.accuracy_by_depth, result.depth)
        context["calibration"] = calibration_chart(beliefs.max(1), beliefs.argmax(1) == labels)
    return context | _doubtful(result, nodes, classes)


def _doubtful(result: Result, nodes: Any, classes: list[str]) -> Row:
    """The top of the audit, as far as another class is likelier than the label."""
    rows, labels = result.record.problem.labelled
    beliefs = result.cross_validated
    own = beliefs[np.arange(len(labels)), labels]
    order = np.argsort(own, kind="stable")
    worst = order[(own < beliefs.max(1))[order]][:LISTED_NODES]
    return {
        "audited": int(np.isfinite(own).sum()),
        "disputed": [_choices(nodes[rows[i]], beliefs[i], (labels[i], beliefs[i].argmax()), classes) for i in worst],
    }


def _choices(node: Any, proba: np.ndarray, shown: Any, classes: list[str]) -> Row:
    return {"node": node, "choices": [(classes[j], proba[j]) for j in shown]}


def _recovery(result: Result, rare: int) -> Recovery | None:
    """Where the rare class's hidden labels would have come among the unlabelled nodes."""
    listed = result.proba[result.record.problem.unlabelled[: len(result.proba)], rare]
    if result.heldout is None or not len(listed) or not (found := result.heldout.labels == rare).any():
        return None
    scores, held = _array(listed.sort(descending=True).values), _array(result.heldout.proba[found, rare])
    return Recovery.among(
        scores, _array(result.heldout.nodes[found]), held, len(listed) * float(result.model.shares[rare])
    )


def _shared_neighbours(result: Result, classes: np.ndarray) -> np.ndarray | None:
    """Where labels link only through other nodes, each class's mean mix of the other labels at its neighbours."""
    graph = result.graph
    nodes, labels = result.record.problem.trusted.on(graph.device)
    own = graph.strength.new_zeros(graph.num_nodes, len(classes))
    own[nodes] = (labels[:, None] == torch.from_numpy(classes).to(labels)).to(own)
    around = neighbour_sum(graph.with_weight(None), own)
    direct, by_chance = float(around[nodes].sum()), float(around.sum()) ** 2 / max(graph.num_arcs, 1)
    one_sided = result.heldout is not None and "one side" in (result.heldout.unlike or "")
    if not one_sided and (direct > 0.01 * by_chance or (graph.node_type is None and by_chance < 10)):
        return None
    share = around / (around.sum(1, keepdim=True) - 1).clamp(min=1)
    pairs = _array(share.T @ around - share.sum(0).diag()).clip(min=0)
    return pairs / pairs.sum(1, keepdims=True).clip(min=1e-9) if pairs.sum() > 0.5 else None


def _array(values: Any) -> np.ndarray:
    return values.detach().cpu().numpy() if hasattr(values, "detach") else np.asarray(values)


def _by_class(
    result: Result, given: np.ndarray, inferred: np.ndarray, names: list[str], shown: np.ndarray
) -> list[Row]:
    held = np.array([], int) if result.heldout is None else _array(result.heldout.labels)
    counts = [np.bincount(labels, minlength=len(names)) for labels in (given, inferred, held)]
    recall = np.zeros(len(names)) if result.heldout is None else _array(result.heldout.recall)
    return [
        {"name": names[j], "given": counts[0][j], "inferred": counts[1][j], "held": counts[2][j], "recall": recall[j]}
        for j in shown
    ]

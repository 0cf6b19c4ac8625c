"""The numbers in the report of a classification."""

from typing import Any

import numpy as np
import torch

from wmp_torch.engine import neighbour_sum
from wmp_torch.fit.profile import GOLDEN
from wmp_torch.report.charts import calibration_chart, depth_chart
from wmp_torch.report.lists import LISTED_NODES, Length, Row, down_the_list, grouped_list
from wmp_torch.result import Result
from wmp_torch.result.intervals import Interval, round_lengths
from wmp_torch.result.naming import Names
from wmp_torch.result.reasons import MOST_NAMED
from wmp_torch.result.shortlist import shortlist
from wmp_torch.result.summary import recall_intervals

MOST_CLASSES = 50


def describe_classes(result: Result) -> Row:
    proba, pred = _array(result.proba), _array(result.pred)
    classes = [str(name) for name in result.classes or range(proba.shape[1])]
    nodes = np.arange(len(pred)) if result.ids is None else result.ids.array
    given, inferred = _array(result.given), _array(result.reached & ~result.given)
    sizes = np.bincount(pred[given | inferred], minlength=len(classes))
    largest = np.sort(np.argsort(-sizes, kind="stable")[:MOST_CLASSES])
    rare, rows = shortlist(result, LISTED_NODES)
    shared = _shared_neighbours(result, largest)
    values = [
        f"{classes[pred[row]]} {proba[row].max():.0%}" if rare is None else f"{proba[row, rare]:.0%}" for row in rows
    ]
    explanations = result.explain_rows(rows, MOST_NAMED, rare)
    suggested = _array(result.suggest_rows(LISTED_NODES))
    context: Row = {
        "num_classes": len(classes),
        "given": int(given.sum()),
        "inferred": int(inferred.sum()),
        "unreached": result.record.unreached,
        "depth": result.depth,
        "rare": None if rare is None else classes[rare],
        "groups": grouped_list(Names(result.graph, result.ids), result.record.problem.x, rows, values, explanations),
        "classes": [classes[j] for j in largest],
        "two_kinds": shared is not None,
        "matrix": (_array(result.model.transition)[np.ix_(largest, largest)] if shared is None else shared).tolist(),
        "by_class": _by_class(result, pred[given], pred[inferred], classes, largest),
        "suggested": [
            _choices(nodes[row], proba[row], np.argsort(-proba[row], kind="stable")[:2], classes) for row in suggested
        ],
    } | down_the_list([] if rare is None else rare_class_lengths(result, rare))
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


def rare_class_lengths(result: Result, rare: int) -> list[Length]:
    """The hidden labels are listed among themselves. Other nodes' scores are means over runs, and vary less."""
    listed = int(result.record.problem.unlabelled.sum())
    if (heldout := result.heldout) is None or not listed or not (heldout.labels == rare).any():
        return []
    is_rare = _array(heldout.labels == rare)
    weight = _array(heldout.weight)
    order = np.lexsort((np.arange(len(weight)) * GOLDEN % 1, -_array(heldout.proba[:, rare])))
    places = np.empty(len(order))
    places[order] = (weight[order].cumsum() - weight[order] / 2) * listed
    # The classes are held out at different rates.
    odds = weight[is_rare].mean() / weight[~is_rare].mean() if not is_rare.all() else 1.0
    remaining = listed * weight[is_rare].sum()
    lengths = []
    for top in round_lengths(places[is_rare], listed):
        hits, misses = (int((places[side] <= top).sum()) for side in (is_rare, ~is_rare))
        recall = Interval.of_counts(hits, int(is_rare.sum()) - hits, among=remaining).around(hits / is_rare.sum())
        precision = Interval.of_counts(hits, misses, among=top).with_odds_times(odds)
        lengths.append(Length(top, Interval(*(min(share, top / remaining) for share in recall)), precision))
    return lengths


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
    recall = {} if result.heldout is None else recall_intervals(result.heldout)
    return [
        {
            "name": names[j],
            "given": counts[0][j],
            "inferred": counts[1][j],
            "held": counts[2][j],
            "recall": recall.get(j),
        }
        for j in shown
    ]

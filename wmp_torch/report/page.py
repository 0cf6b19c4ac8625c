"""The numbers of the report. The template escapes everything, so ids and class names stay text."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from wmp_torch import __version__
from wmp_torch.report.charts import calibration_chart, depth_chart

if TYPE_CHECKING:
    from wmp_torch.result import Result

LISTED_NODES = 20
MOST_CLASSES = 50
Row = dict[str, Any]


def render_report(result: Result) -> str:
    """The report of a result from `classify_table` or `classify`, as the text of an HTML file."""
    proba, pred = _array(result.proba), _array(result.pred)
    classes = [str(name) for name in result.classes or range(proba.shape[1])]
    nodes = np.arange(len(pred)) if result.table is None else result.table["node"].array
    given, inferred = _array(result.given), _array(result.reached & ~result.given)
    sizes = np.bincount(pred[given | inferred], minlength=len(classes))
    largest = np.sort(np.argsort(-sizes, kind="stable")[:MOST_CLASSES])

    context: Row = {
        "version": __version__,
        "summary": str(result),
        "num_nodes": len(pred),
        "num_classes": len(classes),
        "given": int(given.sum()),
        "inferred": int(inferred.sum()),
        "depth": result.depth,
        "classes": [classes[j] for j in largest],
        "matrix": _array(result.model.transition)[np.ix_(largest, largest)].tolist(),
        "by_class": _by_class(result, pred[given], pred[inferred], classes, largest),
        "uncertain": _least_certain(proba, np.flatnonzero(inferred), nodes, classes),
        "heldout": result.heldout,
    }
    if result.heldout is not None:
        held, labels, beliefs = (_array(getattr(result.heldout, name)) for name in ("nodes", "labels", "proba"))
        context["by_depth"] = depth_chart(result.heldout.accuracy_by_depth, result.depth)
        context["calibration"] = calibration_chart(beliefs.max(1), beliefs.argmax(1) == labels)
        context["disputed"] = _disputed(beliefs, labels, held, nodes, classes)

    pages = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"percent": "{:.1%}".format, "thousands": "{:,}".format}
    return pages.get_template("report.html").render(context)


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


def _lowest(values: np.ndarray) -> np.ndarray:
    """The positions of the lowest few, in order."""
    few = np.argpartition(values, LISTED_NODES)[:LISTED_NODES] if len(values) > LISTED_NODES else np.arange(len(values))
    return few[np.lexsort((few, values[few]))]


def _least_certain(proba: np.ndarray, candidates: np.ndarray, nodes: Any, classes: list[str]) -> list[Row]:
    rows = []
    for node in candidates[_lowest(proba.max(1)[candidates])]:
        best_two = np.argsort(-proba[node], kind="stable")[:2]
        rows.append({"node": nodes[node], "choices": [(classes[j], proba[node, j]) for j in best_two]})
    return rows


def _disputed(beliefs: np.ndarray, labels: np.ndarray, held: np.ndarray, nodes: Any, classes: list[str]) -> list[Row]:
    in_given = beliefs[np.arange(len(labels)), labels]
    margin = in_given - beliefs.max(1)
    return [
        {"node": nodes[held[i]], "choices": [(classes[j], beliefs[i, j]) for j in (labels[i], beliefs[i].argmax())]}
        for i in _lowest(margin)
        if margin[i] < 0
    ]

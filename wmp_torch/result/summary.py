"""The text that a result prints."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wmp_torch.blockmodel import BlockModel
from wmp_torch.engine.backends import obstacle_to_kernels
from wmp_torch.fit.applying import Applied
from wmp_torch.fit.metrics import Heldout
from wmp_torch.fit.record import Record
from wmp_torch.graph import Graph
from wmp_torch.result.intervals import Interval

_MOST_CLASSES_NAMED = 8
_EXTREMES = 3
_DIRECTED = "the input is directed, and its directions were not used: pass directed=True, or --directed, if they matter"
_NOTABLE_SHARE, _NOTABLE_THETA = 0.15, 0.2
# Columns are named if features lower the log-loss by so much, each from this share of what the splits gain.
_NOTABLE_GAIN = 0.01
_NOTABLE_COLUMN = 0.1
# So many held-out labels would show a gain of a twentieth of a nat.
_ENOUGH_TO_DENY = 100
# A kept fit remarks on labels whose plenty or balance is less.
_ENOUGH_SUPPLY = 0.8
# Labels that are linked to less than this share of the other nodes suggest a misread file.
SUSPECT, _FEW_REACHED = "suspect:", 0.02


def summarise(graph: Graph, record: Record, classes: Sequence[Any] | None, notes: Sequence[str]) -> str:
    model = record.model
    heldout = record.heldout
    flow = record.flow

    def origin(name: str) -> str:
        return "given" if name in record.given else "fitted"

    evidence = [count_of(record.size.labels, "trusted label")]
    if record.size.validation_labels:
        evidence.append(count_of(record.size.validation_labels, "validation label"))
    if record.size.guesses:
        strength = "" if record.delta is None else f" of strength delta {record.delta:.2f} ({origin('delta')})"
        evidence.append(count_of(record.size.guesses, "guess", "guesses") + strength)
    pattern = _pattern(model) if heldout is not None and heldout.signal else ""
    lines = [
        ("graph", describe_graph(graph)),
        ("evidence", f"{', '.join(evidence)}; {model.num_classes} classes"),
        (
            "model",
            f"theta {model.theta:.2f}, SNR {model.snr:.3g} ({origin('model')}){pattern}",
        ),
        *([("depth", f"{flow.depth} ({origin('depth')}), led by the {flow.name} flow")] if flow.depth else []),
        *_applied(record),
        *_heldout(heldout, record, classes, graph.all_nodes),
        *_remote(record),
        ("unreached", count_of(record.unreached, "node") + (", left at the class shares" if record.unreached else "")),
    ]
    return layout(graph, record.problem.backend, lines, notes)


def layout(graph: Graph, backend: str, lines: list[tuple[str, str]], notes: Sequence[str]) -> str:
    unused = [_DIRECTED] if graph.says_directed and not graph.directed else []
    if backend == "auto" and (obstacle := obstacle_to_kernels(graph.device)):
        unused.append(f"the slower, portable step was taken, as {obstacle}")
    return "\n".join(f"{title:<10} {text}" for title, text in [*lines, *(("note", note) for note in [*notes, *unused])])


def suspicion(linked: int, unknown: int) -> list[str]:
    cause = f"the labels are linked to only {linked:,} of {unknown:,} other nodes; check the columns and ids"
    return [f"{SUSPECT} {cause}"] if linked < _FEW_REACHED * unknown else []


def describe_sets(sizes: np.ndarray, coverage: float) -> list[str]:
    """From the `sizes` of the sets of the nodes that have no given label."""
    if not len(sizes):
        return []
    shares = (
        f"{np.mean(sizes == 1):.0%} hold one class, {np.mean(sizes > 1):.0%} several, {np.mean(sizes == 0):.0%} none"
    )
    return [f"of the sets at a coverage of {100 * coverage:g}%, {shares}"]


def _applied(record: Record) -> list[tuple[str, str]]:
    if not isinstance(record, Applied):
        return []
    lines = [("applied", "a kept fit; the model and the held-out labels are those of its own graph")]
    if not record.flow.depth:
        if not record.remote:
            lines.append(("warning", "there is no label, and the fit has no features, direction or types to go by"))
    elif min(record.supply) < _ENOUGH_SUPPLY:
        how = "thinner" if record.supply.plenty < record.supply.balance else "more lopsided"
        lines.append(("note", f"labels are far {how} than the fit's were, so they count less"))
    return lines


def _remote(record: Record) -> list[tuple[str, str]]:
    scored = f"{count_of(record.remote, 'node')} out of every label's reach, scored by features, degrees and types"
    return [("remote", scored)] if record.remote else []


def _pattern(model: BlockModel) -> str:
    alike, unlike = model.spectrum.theta.max() > _NOTABLE_THETA, model.spectrum.theta.min() < -_NOTABLE_THETA
    if alike and unlike:
        return ": some classes link to themselves, some to others"
    return ": like links to like" if alike else ": unlike classes link" if unlike else ""


def describe_graph(graph: Graph) -> str:
    edges = count_of(graph.all_arcs // 2, "edge" if graph.weight is None else "weighted edge")
    changes = [
        (graph.loops, "loop", "dropped"),
        (graph.zeros, "zero-weight arc", "dropped"),
        (graph.repeats, "repeat", "merged"),
        # An edge list gives every edge one way, and that is not worth a remark.
        (graph.one_way * (2 * graph.one_way < graph.all_arcs and not graph.directed), "one-way arc", "read both ways"),
    ]
    changed = ", ".join(f"{count_of(count, noun)} {fate}" for count, noun, fate in changes if count)
    return f"{count_of(graph.all_nodes, 'node')}, {edges}" + (f" ({changed})" if changed else "")


def _heldout(
    heldout: Heldout | None, record: Record, classes: Sequence[Any] | None, nodes: int
) -> list[tuple[str, str]]:
    if heldout is None:
        if {"model", "depth"} <= record.given:
            return [("held out", "none, as nothing was fitted")]
        return [("held out", "none: too few trusted labels to test on, so the accuracy is unknown")]
    if heldout.unlike:
        labels = count_of(heldout.count, "label")
        return [
            ("held out", f"the {labels} cannot tell how good the predictions are: {heldout.unlike}"),
            ("sets", "their guarantee of coverage does not hold, for the same reason"),
        ]
    gains = [f"{name} {gain:+.3f}" for name, gain in record.gains.items() if not math.isnan(gain)]
    auc = "" if math.isnan(heldout.auc) else f", AUC {heldout.auc:.2f}"
    lines = [
        (
            "held out",
            f"{heldout.accuracy:.1%} +/- {heldout.accuracy_error:.1%} right on {count_of(heldout.count, 'label')} "
            f"(majority class {heldout.majority_accuracy:.1%})",
        ),
        ("", f"log-loss {heldout.log_loss:.3f} (class shares alone {heldout.baseline_log_loss:.3f}){auc}"),
        ("recall", _recall(heldout, classes)),
    ]
    if gains:
        lines.append(("sources", f"each lowers the log-loss by: {', '.join(gains)}"))
    if record.gains.get("features", 0) > _NOTABLE_GAIN and (columns := record.scorer.sources["features"].columns):
        used = [f"{name} {share:.0%}" for name, share in columns.items() if share >= _NOTABLE_COLUMN]
        lines.append(("columns", f"the trees use most: {', '.join(used) or 'none stands out'}"))
    if untested := int(heldout.recall.isnan().sum()):
        classes_left = count_of(untested, "class", "classes")
        lines.append(("note", f"{classes_left} had too few labels to hold one out, which widens the error"))
    if record.size.guesses and not record.size.validation_labels:
        lines.append(
            ("note", "held-out nodes were scored without their own guess, which may have been trained on them")
        )
    if heldout.unreached / heldout.count > record.unreached / nodes + _NOTABLE_SHARE:
        beyond = f"{heldout.unreached:,} held-out nodes had no other label within the depth"
        lines.append(("note", f"{beyond}; other nodes are reached from further, so these scores are too low"))
    if not heldout.signal:
        few = heldout.count - heldout.unreached < _ENOUGH_TO_DENY
        verdict = "too few held-out labels to tell whether the graph helps" if few else "the graph adds nothing"
        lines.append(("warning", f"{verdict}: log-loss is not clearly below that of the class shares"))
    return lines


def recall_intervals(heldout: Heldout) -> dict[int, Interval]:
    """For each class that has a held-out label."""
    counts = heldout.labels.bincount(minlength=len(heldout.recall)).tolist()
    return {
        label: Interval.of_counts(round(recall * count), round((1 - recall) * count)).around(recall)
        for label, (recall, count) in enumerate(zip(heldout.recall.tolist(), counts, strict=True))
        if count
    }


def _recall(heldout: Heldout, classes: Sequence[Any] | None) -> str:
    known = list(recall_intervals(heldout).items())
    hidden = max(0, len(known) - _MOST_CLASSES_NAMED)
    if hidden:
        known = sorted(known, key=lambda pair: pair[1].estimate)[:_MOST_CLASSES_NAMED]
    text = ", ".join(f"{label if classes is None else classes[label]}: {recall}" for label, recall in known)
    return f"lowest {text}; {hidden} more in heldout.recall" if hidden else text


def extremes(names: Sequence[Any], aucs: Sequence[float]) -> list[tuple[str, str]]:
    """The held-out AUCs of many targets or sets: all of them, or the highest and the lowest."""
    falling = sorted(
        (pair for pair in zip(names, aucs, strict=True) if not math.isnan(pair[1])), key=lambda pair: -pair[1]
    )
    named = [f"{name}: {auc:.2f}" for name, auc in falling]
    if len(named) <= 2 * _EXTREMES:
        return [("AUC", ", ".join(named))] if named else []
    return [("best AUC", ", ".join(named[:_EXTREMES])), ("worst AUC", ", ".join(named[-_EXTREMES:]))]


def count_of(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"

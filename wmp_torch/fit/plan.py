"""How much of a problem is sampled, and how far each computation goes. Nothing else asks how large the graph is."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wmp_torch.engine.layout import padded

# Between these numbers of arcs, the fit goes from all that pays to about the time of one run of label propagation.
THOROUGH_ARCS, FRUGAL_ARCS = 400_000, 1_000_000
# Floats in one step of all runs together.
_STEP_FLOATS = 10_000_000
# This many held-out labels give an accuracy to a point.
HELD_LABELS = 2000
# With fewer held-out labels than this, held-out guesses help to calibrate.
FEW_HELD_OUT = 30
# With so few labels, a run that lacks a fifth of them would be unlike the run that answers.
_FEW_LABELS = 40
# From this many labels on, a tenth can be spared for most of a run. Three hundred of them are enough.
LATE_FROM, _LATE_LABELS = 500, 300
# This many pairs of labels for each class give θ to about 0.05.
_ENOUGH_PAIRS = 250
_WALK_LABELS, _WALK_FLOATS = 200_000, 1_000_000
# The weakest signal that depths allow for, and the most steps that it gets on a tree and with short cycles.
_WEAKEST_SNR, _TREE_DEPTH, _CYCLIC_DEPTH = 1.1, 30, 8


class Size(NamedTuple):
    """Counts over all ranks."""

    nodes: int
    arcs: int
    classes: int
    labels: int
    validation_labels: int = 0
    guesses: int = 0


@dataclass(frozen=True)
class Plan:
    """
    Attributes:
        calibrated: whether the terms are weighed. With a model and a depth given, each counts once.
        thoroughness: from 1 on a small graph to 0 on a large one.
        folds, blind_runs: the labels are dealt into `folds`, and the first `blind_runs` are each hidden from one run.
        late: whether one run does all, and its held-out fold joins too late to return to its own nodes.
        witnesses: how many unlabelled nodes are scored beside the held-out ones, to compare the two.
        walks_by_fold: whether each run gets its own K. If not, one K comes from labels that every run sees.
    """

    size: Size
    depth: int | None
    calibrated: bool
    thoroughness: float
    folds: int
    blind_runs: int
    late: bool
    witnesses: int
    walks_by_fold: bool
    walk_labels: int = _WALK_LABELS

    def between(self, frugal: float, thorough: float) -> int:
        return round(frugal + self.thoroughness * (thorough - frugal))

    def walk_length(self, labels: float) -> int:
        """The least ℓ from 3 to 6 at which two halves of the labels expect enough pairs, (labels/2)² dˡ / n."""
        nodes, arcs, classes = self.size[:3]
        enough = _ENOUGH_PAIRS * classes * self.between(1, 40) * nodes
        return next((length for length in (3, 4, 5) if labels**2 / 4 * (arcs / nodes) ** length >= enough), 6)

    def steps_to_spread(self, labels: float, growth: float) -> int:
        """A fifth more than it takes evidence that grows by `growth` a step to spread from the labels to all nodes."""
        return math.ceil(1.2 * math.log(max(self.size.nodes / max(labels, 1), 1)) / math.log(growth))

    def block_depth(self, labels: float, snr: np.ndarray, random_like: float) -> int:
        """For the weakest direction above the threshold. Below it evidence fades, and a few steps bring all."""
        above = snr[snr > _WEAKEST_SNR]
        steps = self.steps_to_spread(labels, above.min()) + self.between(2, 5) if len(above) else self.between(4, 20)
        return self.depth or max(4, min(steps, round(_CYCLIC_DEPTH + random_like * (_TREE_DEPTH - _CYCLIC_DEPTH))))

    def mean_field_steps(self, snr: float) -> int:
        """Far above the threshold, one step does nearly all that more can."""
        return self.between(1 if snr > 2.5 else 3, 6)

    def community_depth(self, mean_degree: float, ends: float, meeting: float) -> int:
        """The sparser a graph, the more steps it takes to cross, and the less each costs. Its weights add up to `ends`.

        Where most short walks meet although degrees are small, the graph lies in space, and evidence spreads slowly.
        """
        degree = max(mean_degree, (1 - self.thoroughness) * ends / self.size.nodes, 1)
        least = max(self.between(6, 12), round(12 * min(meeting / 0.7, 20 / degree, 1) ** 2))
        return self.depth or min(max(least, int(60 / degree)), self.between(16, 24))


def make_plan(size: Size, model_given: bool = False, depth: int | None = None) -> Plan:
    calibrated = not model_given or depth is None
    thoroughness = min(max(math.log(FRUGAL_ARCS / max(size.arcs, 1), FRUGAL_ARCS / THOROUGH_ARCS), 0), 1)
    folds = max(2, min(size.labels, 10)) if size.labels <= _FEW_LABELS and not size.guesses else 5
    affordable = int(_STEP_FLOATS * thoroughness) // ((size.arcs + 4 * size.nodes) * padded(size.classes)) - 1
    blind_runs = max(1, min(folds, affordable, HELD_LABELS * folds // max(size.labels, 1)))
    if size.validation_labels or not calibrated:
        folds, blind_runs = folds if calibrated else 1, 0
    late = bool(blind_runs) and not thoroughness and size.labels >= LATE_FROM and depth is None
    if late:
        folds = min(max(10, size.labels // _LATE_LABELS), 30)
    walks_by_fold = blind_runs > 1 or size.nodes * size.classes < _WALK_FLOATS * thoroughness
    witnesses = round(300 + 400 * thoroughness) if calibrated else 0
    return Plan(size, depth, calibrated, thoroughness, folds, blind_runs, late, witnesses, walks_by_fold)

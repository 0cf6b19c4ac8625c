"""What the held-out labels say about the predictions that were returned, and about each source."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.special import softmax

from wmp_torch.fit.calibration import Calibration
from wmp_torch.fit.estimates.selection import compare
from wmp_torch.fit.folds import Probes
from wmp_torch.fit.metrics import Heldout, score_heldout
from wmp_torch.fit.terms import Context, Propagation
from wmp_torch.fit.trial import Trial, weigh_on_labels
from wmp_torch.native.settings import plain_settings

# The standard deviation of an accuracy of which nothing is known.
_UNKNOWN = 12**-0.5
# Labels that miss this share of the predicted nodes do not speak for them.
_TOO_MANY = 0.25
# A smaller difference in stated probability is of little account, however sure it is.
_NOTABLE_GAP = 0.1


def assess(context: Context, trial: Trial, calibration: Calibration, flow: Propagation) -> Heldout | None:
    graph, probes, assumed = context.problem.graph, context.seeds.folds.probes, context.shares.held[-1]
    if not len(labels := probes.labels):
        return None
    informed, shares, blend = trial.informed[probes.held], calibration.shares, calibration.blend
    reweighted = context.shares.known is not None or context.shares.by_class > 0.5
    weight = (
        (shares.clip(min=1e-9) / np.bincount(labels, minlength=len(shares)).clip(min=1))[labels] if reweighted else None
    )
    own = np.eye(len(shares))[:, labels] * (context.shares.known is None)
    remote = np.maximum(calibration.unreached[:, None] - own, calibration.unreached[:, None] / 2)
    proba = np.where(informed, calibration.smoothing.of_logs(blend.held), remote / remote.sum(0))
    heldout = score_heldout(probes.nodes[probes.held], labels, proba.T, shares if reweighted else assumed, weight)

    # The witnesses show how sure the predictions are, and how many go to a class that no held-out label has.
    witnesses = blend.log_proba(trial.scores[..., probes.witnesses][..., trial.informed[probes.witnesses]])
    sure, held_sure = np.exp(witnesses.max(0)), softmax(blend.held, axis=0).max(0)[informed]
    confidence = compare(held_sure, sure, None if weight is None else weight[informed])
    matters = min(1, abs(held_sure.mean() - sure.mean()) / _NOTABLE_GAP) if confidence.missed else 0
    untested = float(np.isin(witnesses.argmax(0), labels, invert=True).sum() / max(len(sure), 1))
    degree, exposure = calibration.degree, calibration.exposure
    shifts = {
        "they have more edges" if degree.higher > degree.lower else "they have fewer edges": degree.unseen,
        "they lie close together" if exposure.higher > exposure.lower else "they lie apart": exposure.unseen,
        "they are easier" if confidence.higher > confidence.lower else "they are harder": confidence.unseen * matters,
    }
    unlike = next((reason for reason, unseen in shifts.items() if unseen > _TOO_MANY), None)
    if context.structure.one_sided and context.problem.scored is None:
        unlike = "they all lie on one side of a two-sided graph"
    # For the nodes that the labels miss, the stated probability is the only estimate that there is.
    unseen = 1 - (1 - max(shifts.values())) * (1 - untested)
    stated = (
        calibration.smoothing.of_logs(witnesses, max(degree.unseen, exposure.higher * exposure.missed)).max(0).mean()
        if len(sure)
        else heldout.accuracy
    )
    unseen *= unseen > 0.01

    assert flow.history is not None
    mine = int((probes.places < len(labels)).sum())
    history = flow.history.first(mine)
    chosen = torch.zeros_like(flow.history.conductance)
    chosen[:, :mine] = flow.compared(history).argmax(1).where(history.conductance > 0, int(assumed.argmax()))
    right = probes.gather(graph, chosen)[:, probes.held] == labels
    return replace(
        heldout,
        accuracy=heldout.accuracy + unseen * float(stated - heldout.accuracy),
        accuracy_error=math.hypot(heldout.accuracy_error, unseen * _UNKNOWN),
        unreached=int((~informed).sum()),
        accuracy_by_depth=dict(enumerate(np.average(right, 1, weight).tolist(), start=1)),
        unlike=unlike,
    )


@dataclass(frozen=True)
class Ledger:
    """Keeps the trial, so that each source's worth is found only when it is asked for.

    Attributes:
        names: of the terms, under the name of their source.
        shares: [k], among the held-out labels.
    """

    names: dict[str, list[str]]
    trial: Trial | None
    probes: Probes
    shares: np.ndarray
    smoothing: float
    outside: tuple[float, str]

    @cached_property
    @plain_settings
    def gains(self) -> dict[str, float]:
        """The fall in held-out log-loss as each source joins those before it; NaN where no label could test it."""
        labels, gains = self.probes.labels, dict.fromkeys(self.names, math.nan)
        if self.trial is None or not len(labels):
            return gains
        (prior, scores, informed), k, used = self.trial, len(self.shares), 0
        unreached, before = np.log(self.shares)[:, None].repeat(len(labels), 1), math.log(k)
        for source, names in self.names.items():
            used += len(names)
            held = weigh_on_labels(Trial(prior.of_first(used, k), scores[:used], informed), labels, unreached).held
            loss = -float(held[labels, np.arange(len(labels))].mean())
            if used == len(names) or scores[used - len(names) : used, :, self.probes.held].any():
                gains[source] = before - loss
            before = loss
        return gains
